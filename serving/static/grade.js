// The Grade view: an answer's claims, each checked against a context. `views.js` says what a view offers.

import { keyNote, lines } from "./code.js";
import { element, note, own, percent, warning } from "./dom.js";
import { error, isBlank } from "./request.js";

const quote = JSON.stringify;
const rowOf = ({ context, answer, asked }) => ({ context, answer, ...(asked.trim() && { question: asked }) });

function* problems({ context, answer }, fixed) {
  if (fixed) yield error("model", "A fixed-label model cannot grade. Pick another model.");
  if (isBlank(context)) yield error("context", "Paste the text that the answer should keep to.");
  if (isBlank(answer)) yield error("answer", "Paste the answer to check.");
}

const isSupported = ({ probability }) => probability > 0.5;
const marked = (claim, text) => element("mark", isSupported(claim) ? "supported" : "unsupported", text);

function markedAnswer(answer, claims) {
  const [characters, box] = [[...answer], element("div", "passages")]; // Offsets count characters.
  let done = 0;
  for (const claim of claims) {
    const start = Math.max(claim.start, done);
    box.append(characters.slice(done, start).join(""), marked(claim, characters.slice(start, claim.end).join("")));
    done = Math.max(done, claim.end);
  }
  box.append(characters.slice(done).join(""));
  return box;
}

function claimRow(claim) {
  const verdict = isSupported(claim) ? "✓ Supported" : "✗ Not supported";
  const [passage] = claim.evidence;
  return element(
    "div",
    "claim",
    element("p", "", marked(claim, own(claim.text))),
    note(`${verdict}. The chance that the context backs it is ${percent(claim.probability)}.`),
    passage && element("blockquote", "", own(passage.text)),
  );
}

function column(draft, { model, probability, claims, skipped, warnings }) {
  const failing = claims.filter((claim) => !isSupported(claim)).length;
  return element(
    "div",
    "column",
    draft.rival && element("h4", "", own(model)),
    element("h3", "", probability > 0.5 ? "The answer passes" : "The answer fails"),
    note(
      `The chance that all of it is backed is ${percent(probability)}. Claims not supported: ${failing} of ${claims.length}.`,
    ),
    ...warnings.map((text) => warning(`Warning: ${text}`)),
    markedAnswer(draft.answer, claims),
    skipped.length && note("What is not marked claims nothing, or only introduces the claims."),
    ...claims.map(claimRow),
  );
}

const python = (draft, root, keyed) =>
  lines(
    keyNote("#", keyed),
    "import schema_head",
    "",
    `grader = schema_head.Grader(schema_head.load(${quote(root)}${draft.model && `, served_model=${quote(draft.model)}`}))`,
    "result = grader.faithfulness(",
    ...Object.entries(rowOf(draft)).map(([name, text]) => `    ${name}=${quote(text)},`),
    ")",
    "print(result.passed, result.probability)",
    "for claim in result.claims:",
    "    print(claim.supported, claim.text, [passage.text for passage in claim.evidence])",
  );

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const shell = (draft, root, keyed) =>
  lines(
    keyNote("#", keyed),
    "# A log has such a line for each answer.",
    'folder="$(mktemp -d)"',
    `cat > "$folder/log.jsonl" <<'JSON'`,
    quote(rowOf(draft)),
    "JSON",
    `eval-head "$folder/log.jsonl" --grader faithfulness --evidence --output "$folder/run" \\`,
    `  --url ${shellWord(root)}${draft.model && ` --model=${shellWord(draft.model)}`}`,
  );

export const GRADE = {
  action: "Grade",
  route: "/playground/grade",
  fields: ["claims", "skipped", "warnings", "usage"],
  problems: (draft, fixed) => [...problems(draft, fixed)],
  body: (draft, model) => quote({ ...rowOf(draft), model }),
  placeOf: (_, { steps: [first] }) => ({ path: { state: "context", questions: "answer", answer: "answer" }[first] }),
  cards: (draft, responses) => [
    element("article", "answer", element("div", "columns", ...responses.map((one) => column(draft, one)))),
  ],
  languages: { Python: python, Shell: shell },
};
