// The form: filling it, editing it, reading it, and marking what is wrong in it.

export const byId = (id) => document.getElementById(id);

// Text enters the page only through this and through `value`, so it is never read as markup.
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export class FieldError extends Error {
  constructor(control, message) {
    super(message);
    this.control = control;
  }
}

const DESCRIPTIONS = { choice: "Description (optional)", noul: "What it means (optional)", score: "Level, lowest first" };
const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
const part = (parent, name) => parent.querySelector(`.${name}`);
const boxes = () => [...byId("questions").children];
const rows = (box) => [...part(box, "options").children];
const shownRows = (box) => rows(box).filter((row) => !row.hidden);
const changed = () => byId("request").dispatchEvent(new Event("input"));

function addOption(box, name = "", description = "") {
  const row = fromTemplate("option");
  part(row, "name").value = row.dataset.name = name;
  part(row, "name").oninput = (event) => (row.dataset.name = event.target.value);
  part(row, "description").value = description;
  part(row, "remove").onclick = () => {
    row.remove();
    arrange(box);
    part(box, "add").focus();
    changed();
  };
  part(box, "options").append(row);
  return row;
}

// A change of type hides what the new type has no use for, and a change back shows it again.
function arrange(box) {
  const type = part(box, "type").value;
  while (type === "noul" && rows(box).length < 2) addOption(box);
  rows(box).forEach((row, index) => {
    const name = { choice: row.dataset.name, noul: ["true", "false"][index] ?? "", score: index }[type];
    const label = { choice: `Option ${index + 1}`, noul: name, score: `Level ${index}` }[type];
    row.hidden = type === "noul" && index > 1;
    Object.assign(part(row, "name"), { value: name, disabled: type !== "choice", ariaLabel: `${label} name` });
    Object.assign(part(row, "description"), { placeholder: DESCRIPTIONS[type], ariaLabel: `${label} description` });
    Object.assign(part(row, "remove"), { hidden: type === "noul", ariaLabel: `Remove ${label}` });
  });
  Object.assign(part(box, "add"), { hidden: type === "noul", textContent: type === "score" ? "Add level" : "Add option" });
}

function addQuestion({ id, type, instructions, options }) {
  const box = fromTemplate("question");
  for (const [name, value] of Object.entries({ id, type, instructions })) part(box, name).value = value;
  part(box, "type").oninput = () => arrange(box);
  part(box, "remove").onclick = () => {
    box.remove();
    byId("add-question").focus();
    changed();
  };
  part(box, "add").onclick = () => {
    const row = addOption(box);
    arrange(box);
    row.querySelector("input:enabled").focus();
    changed();
  };
  for (const option of options) addOption(box, ...option);
  arrange(box);
  byId("questions").append(box);
  return box;
}

export function addBlankQuestion() {
  const taken = boxes().map((box) => part(box, "id").value);
  let number = taken.length + 1;
  while (taken.includes(`q${number}`)) number += 1;
  part(addQuestion({ id: `q${number}`, type: "noul", instructions: "", options: [] }), "id").focus();
  changed();
}

export function fill({ state, isJson = false, questions }) {
  byId("state").value = state;
  byId("is-json").checked = isJson;
  byId("questions").replaceChildren();
  questions.forEach(addQuestion);
  changed();
}

// JSON as it was typed. Parsing and writing it again would round long numbers and hide repeated keys.
export class Verbatim {
  constructor(text) {
    this.text = text.trim();
  }
}

function readState() {
  const text = byId("state").value;
  if (!byId("is-json").checked) return text;
  try {
    JSON.parse(text);
  } catch (error) {
    throw new FieldError(byId("state"), `This is not JSON: ${error.message}`);
  }
  return new Verbatim(text);
}

// A Map keeps the order of names such as "2" and "1", which an object would sort.
function named(entries, what) {
  const map = new Map();
  for (const [input, value] of entries) {
    if (!input.value.trim()) throw new FieldError(input, `Each ${what} needs a name.`);
    if (map.has(input.value)) throw new FieldError(input, `Another ${what} has this name.`);
    map.set(input.value, value);
  }
  return map;
}

function readQuestion(box) {
  const type = part(box, "type").value;
  const question = new Map([["type", type]]);
  if (part(box, "instructions").value) question.set("instructions", part(box, "instructions").value);
  const options = shownRows(box).map((row) => [part(row, "name"), part(row, "description").value || null]);
  if (type === "score") question.set("criteria", options.map(([, level]) => level));
  else if (type === "choice" || options.some(([, text]) => text)) question.set("criteria", named(options, "option"));
  return question;
}

// The request, as Maps and arrays, or a FieldError.
export function read() {
  const request = new Map([["state", readState()]]);
  request.set("questions", named(boxes().map((box) => [part(box, "id"), readQuestion(box)]), "question"));
  if (byId("model").value) request.set("model", byId("model").value);
  const rotations = byId("rotations");
  if (!rotations.value || !rotations.validity.valid) throw new FieldError(rotations, "Give a whole number from 1 to 16.");
  if (rotations.valueAsNumber > 1) request.set("options", new Map([["permutations", rotations.valueAsNumber]]));
  return request;
}

// The control for the steps of an error's field.
export function controlAt([first, id, name]) {
  const box = first === "questions" && boxes().find((one) => part(one, "id").value === id);
  if (box) return part(box, { criteria: "add", instructions: "instructions" }[name] ?? "id");
  return byId({ state: "state", questions: "add-question", model: "model", options: "rotations" }[first] ?? "ask");
}

export function clearError() {
  byId("error")?.remove();
  for (const control of document.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}

export function showError({ control, message }) {
  clearError();
  control.closest(".field").append(Object.assign(element("p", "error", message), { id: "error", role: "alert" }));
  control.setAttribute("aria-invalid", "true");
  control.setAttribute("aria-describedby", "error");
  control.focus();
}
