// A decision in Vercel's AI SDK. It needs Node 22. In this folder: npm install, then node with_ai_sdk.mjs

import { createTypeSafeAi } from "@ai-sdk/typesafe-ai";
import { experimental_decide } from "ai";

const provider = createTypeSafeAi({
  baseURL: `${process.env.SCHEMA_HEAD_URL ?? "http://127.0.0.1:30171"}/v1`,
  apiKey: process.env.SCHEMA_HEAD_API_KEY ?? "any",
});

const { answers } = await experimental_decide({
  model: provider.decisionModel("large"),
  state: "I was charged twice for one order.",
  questions: {
    team: {
      type: "choice",
      instructions: "Which team should take this?",
      criteria: { shipping: "Parcels", billing: "Charges" },
    },
  },
});
console.log(answers.team.choice);
