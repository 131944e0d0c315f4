// What differs between the views: a draft's problems, its request, the `fields` of a response, its cards, and its code.

import { cards } from "./answers.js";
import { LANGUAGES, write } from "./code.js";
import { GRADE } from "./grade.js";
import { error, placeOf, problemsOf, requestOf } from "./request.js";

const ASK = {
  action: "Score",
  route: "/v1/systemone",
  fields: ["answers", "usage", "metadata"],
  problems: problemsOf,
  body(draft, model) {
    const request = requestOf(draft, model);
    if (Number(draft.rotations) > 1) request.get("options").set("return_logprobs", true);
    return write(request);
  },
  placeOf,
  cards,
  languages: Object.fromEntries(
    Object.entries(LANGUAGES).map(([name, code]) => [name, (draft, ...rest) => code(requestOf(draft), ...rest)]),
  ),
};

export const viewOf = ({ view }) => ({ ask: ASK, grade: GRADE })[view];

export const allProblems = (draft, fixed) => [
  ...(draft.rival && draft.rival === draft.model ? [error("rival", "Pick another model than the first.")] : []),
  ...viewOf(draft).problems(draft, fixed),
];

// The control for a server's refusal, and the part of the draft whose change may mend it.
export function placeFor(draft, refusal) {
  const [first] = refusal.steps;
  if (["key", "model"].includes(first)) return { path: first, about: first };
  const { path = "ask", about } = viewOf(draft).placeOf(draft, refusal);
  return { path, about };
}
