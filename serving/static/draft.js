// A draft is all that the form holds but the key, as plain data. Links and the browser's storage hold drafts too.

const TYPES = ["choice", "noul", "score"];
const SETTINGS = {
  ask: { state: "", isJson: false, rotations: "1", evidence: false, quick: false },
  grade: { context: "", answer: "", asked: "" },
};
export const BLANK = { choice: { name: "", text: "" }, score: { text: "" } };

function expect(value, fallback) {
  if (value === undefined) return fallback;
  if (value?.constructor !== fallback.constructor) throw new TypeError("This is not a draft.");
  return value;
}

// Each type has a list of its own, so a change of type never gives a text another meaning.
// A text that is not a string comes from a fixed-label model, and is sent back as it is.
export function question({ id, type = "noul", instructions = "", choice, noul, score }) {
  if (!TYPES.includes(type)) throw new TypeError("This is not a draft.");
  const text = ({ text = "" }) => ({ text });
  return {
    id: expect(id, ""),
    type,
    instructions,
    choice: expect(choice, [{}, {}]).map((option) => ({ name: expect(option.name, ""), ...text(option) })),
    noul: [0, 1].map((index) => text(expect(noul, [])[index] ?? {})),
    score: expect(score, [{}, {}]).map(text),
  };
}

// Fills in what is absent, and throws if the rest has the wrong shape.
export function complete(given) {
  const settings = { view: "ask", model: "", rival: "", ...SETTINGS.ask, ...SETTINGS.grade };
  const draft = Object.fromEntries(Object.entries(settings).map(([name, usual]) => [name, expect(given[name], usual)]));
  if (!Object.hasOwn(SETTINGS, draft.view)) throw new TypeError("This is not a draft.");
  // `aside` holds the user's own questions while the form has those of a fixed-label model.
  return { ...draft, questions: expect(given.questions, []).map(question), aside: given.aside?.map(question) };
}

// The parts of a draft that belong to one view.
export const partsOf = (draft, view) => ({
  ...Object.fromEntries(Object.keys(SETTINGS[view]).map((name) => [name, draft?.[name]])),
  ...(view === "ask" && { questions: draft.questions, aside: draft.aside }),
});

// From a request's `questions`.
export function fromWire(questions) {
  return Object.entries(questions).map(([id, { type, instructions, criteria }]) => {
    const options = {
      choice: () => Object.entries(criteria).map(([name, text]) => ({ name, text: text ?? "" })),
      noul: () => ["true", "false"].map((name) => ({ text: criteria?.[name] ?? "" })),
      score: () => criteria.map((text) => ({ text })),
    };
    return question({ id, type, instructions: instructions ?? "", [type]: options[type]() });
  });
}

// Without the lists that the form does not show.
export const shown = (questions) =>
  questions.map(({ id, type, instructions, ...lists }) => ({ id, type, instructions, [type]: lists[type] }));

// A path, such as "questions.0.choice.2.name", leads to a part of a draft, and names its control.
export const valueAt = (draft, path) => path.split(".").reduce((part, step) => part?.[step], draft);

export function holderOf(draft, path) {
  const cut = path.lastIndexOf(".");
  return [cut < 0 ? draft : valueAt(draft, path.slice(0, cut)), path.slice(cut + 1)];
}

// What the form shows of a draft, as JSON.
export function signature(draft) {
  const { questions, aside, ...rest } = partsOf(draft, draft.view);
  const { view, model, rival } = draft;
  return JSON.stringify({ view, model, rival, ...rest, questions: questions && shown(questions) });
}

export const toFragment = (draft) => `#${new URLSearchParams({ draft: signature(draft) })}`;

// It throws if the link is damaged.
export const fromFragment = (fragment) => complete(JSON.parse(new URLSearchParams(fragment.slice(1)).get("draft")));
