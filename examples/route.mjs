// Route a message with the JavaScript SDK. In this folder: npm install, then node route.mjs "MESSAGE"

import { TypeSafeClient } from "@typesafe-ai/sdk";

const client = new TypeSafeClient({
  baseURL: process.env.SCHEMA_HEAD_URL ?? "http://127.0.0.1:30171",
  apiKey: process.env.SCHEMA_HEAD_API_KEY ?? "any",
  timeout: 120_000,
});

const { answers } = await client.systemOne({
  state: process.argv[2] ?? "I was charged twice for one order.",
  questions: {
    team: {
      type: "choice",
      instructions: "Which team should take this?",
      criteria: { shipping: "Late or lost parcels", billing: "Charges and refunds", account: "Passwords and logins" },
    },
  },
});

const { choice, probabilities } = answers.team;
console.log(choice, probabilities[choice].toFixed(3));
