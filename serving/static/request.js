// The request that a draft stands for, and what is wrong with it.

const MOST = { questions: 256, choice: 255, score: 10 };

// JSON as it was typed. Parsing and writing it again would round long numbers and hide repeated keys.
export class Verbatim {
  constructor(text) {
    this.text = text.trim();
  }
}

export const isBlank = (text) => typeof text === "string" && !text.trim();
const sent = (text) =>
  isBlank(text) ? null : typeof text === "string" || text === null ? text : new Verbatim(JSON.stringify(text));

function wire({ type, instructions, choice, noul, score }) {
  const question = new Map([["type", type]]);
  if (sent(instructions)) question.set("instructions", sent(instructions));
  if (type === "choice") question.set("criteria", new Map(choice.map(({ name, text }) => [name, sent(text)])));
  if (type === "score")
    question.set(
      "criteria",
      score.map(({ text }) => sent(text)),
    );
  const meanings = noul.map(({ text }, index) => [["true", "false"][index], sent(text)]).filter(([, text]) => text);
  if (type === "noul" && meanings.length) question.set("criteria", new Map(meanings));
  return question;
}

// It is made of Maps, which keep the order of names such as "2" and "1". An object would sort them.
export function requestOf(draft, model = draft.model) {
  const request = new Map([["state", draft.isJson ? new Verbatim(draft.state) : draft.state]]);
  request.set("questions", new Map(draft.questions.map((question) => [question.id, wire(question)])));
  if (model) request.set("model", model);
  const rotations = Number(draft.rotations);
  const options = new Map();
  if (rotations > 1) options.set("permutations", rotations);
  if (draft.evidence) options.set("evidence", true);
  if (draft.quick) options.set("read_all", false);
  if (options.size) request.set("options", options);
  return request;
}

// A hint points something out, but lets the request go.
export const error = (path, message) => ({ path, message, kind: "error" });
const hint = (path, message) => ({ path, message, kind: "hint" });

function* stateProblems({ state, isJson }) {
  if (isBlank(state))
    yield (isJson ? error : hint)("state", "The state is blank. Write or paste the text that the questions are about.");
  else if (isJson) {
    try {
      if (["number", "boolean"].includes(typeof JSON.parse(state)))
        yield error("state", "A JSON state is an object, a list or a string.");
    } catch ({ message }) {
      yield error("state", `This is not JSON. Mend it, or untick “Send as JSON”. ${message}`);
    }
  }
}

function* listProblems(list, path, unit, most, key) {
  if (!list.length) yield error(`${path}:add`, `Add at least one ${unit}.`);
  if (list.length > most) yield error(`${path}:add`, `There can be ${most} ${unit}s at most. Remove some.`);
  const seen = new Set();
  for (const [index, { [key]: name }] of key ? list.entries() : []) {
    if (isBlank(name)) yield error(`${path}.${index}.${key}`, `Each ${unit} needs a name.`);
    else if (seen.has(name)) yield error(`${path}.${index}.${key}`, `Another ${unit} has this name.`);
    seen.add(name);
  }
}

function* questionProblems({ type, instructions, choice, score }, path, fixed) {
  if (isBlank(instructions) && !fixed)
    yield hint(`${path}.instructions`, "The question is blank. Write what you want to know.");
  if (type === "choice") yield* listProblems(choice, `${path}.choice`, "option", MOST.choice, "name");
  if (type !== "score") return;
  yield* listProblems(score, `${path}.score`, "level", MOST.score);
  if (score.length === 1) yield hint(`${path}.score:add`, "One level always gets 100%. Add another.");
  for (const [index, { text }] of score.entries()) {
    if (isBlank(text)) yield hint(`${path}.score.${index}.text`, "This level is blank. Say what it means.");
  }
}

// A `fixed` model knows its questions by their ids, so they need no text.
export function problemsOf(draft, fixed) {
  const rotations = Number(draft.rotations);
  return [
    ...stateProblems(draft),
    ...listProblems(draft.questions, "questions", "question", MOST.questions, "id"),
    ...draft.questions.flatMap((question, index) => [...questionProblems(question, `questions.${index}`, fixed)]),
    ...(Number.isInteger(rotations) && rotations >= 1 && rotations <= 16
      ? []
      : [error("rotations", "Give a whole number from 1 to 16.")]),
  ];
}

// The paths of a question's texts, each with its length.
const textsOf = (question, path) => [
  [`${path}.instructions`, JSON.stringify(question.instructions).length],
  ...question[question.type].flatMap((option, at) =>
    Object.entries(option).map(([part, text]) => [
      `${path}.${question.type}.${at}.${part}`,
      JSON.stringify(text).length,
    ]),
  ),
];
const longest = (texts) => texts.reduce((best, one) => (one[1] > best[1] ? one : best))[0];

// The control for the field that a server's error names, and the part of the draft whose change may mend it.
// A refusal of a length names no single text, so it goes to the longest that it may mean.
export function placeOf(draft, { code, steps: [first, id, name] }) {
  const index = first === "questions" ? draft.questions.findIndex((question) => question.id === id) : -1;
  if (index >= 0) {
    const [about, question] = [`questions.${index}`, draft.questions[index]];
    if (name === "criteria" && question.type !== "noul") return { about, path: `${about}.${question.type}:add` };
    if (code === "unknown_question") return { about, path: `${about}.id` };
    return { about, path: name === "instructions" ? `${about}.${name}` : longest(textsOf(question, about)) };
  }
  if (code === "invalid_json") return { path: "state" }; // The page writes all other JSON itself.
  if (code !== "too_long") return { path: { state: "state", questions: "questions:add" }[first] };
  const texts = draft.questions.flatMap((question, at) => textsOf(question, `questions.${at}`));
  return { path: longest([["state", draft.state.length], ...texts]) };
}
