// Draws a draft as the form, and applies the form's edits to a draft. Each control has its path in `data-path`.

import { byId, element } from "./dom.js";
import { BLANK, holderOf, question, valueAt } from "./draft.js";

const FOLDED = 12; // A longer list of options starts folded.
const WORDS = {
  choice: { unit: "option", placeholder: "Description (optional)" },
  noul: { placeholder: "What it means (optional)" },
  score: { unit: "level", placeholder: "Level, lowest first" },
};
const unfolded = new WeakSet();

const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
const part = (parent, name) => parent.querySelector(`.${name}`);
export const controlAt = (path) => document.querySelector(`[data-path="${path}"]`);

function tie(control, path, properties) {
  Object.assign(control, properties).dataset.path = path;
}

function tools(path, name, index, count) {
  const made = fromTemplate("tools");
  tie(part(made, "up"), `${path}:up`, { ariaLabel: `Move ${name} up`, ariaDisabled: index === 0 });
  tie(part(made, "down"), `${path}:down`, { ariaLabel: `Move ${name} down`, ariaDisabled: index === count - 1 });
  tie(part(made, "remove"), `${path}:remove`, { ariaLabel: `Remove ${name}` });
  return made;
}

function optionRow(type, path, index, count) {
  const row = fromTemplate("option");
  const name = { choice: `option ${index + 1}`, noul: ["true", "false"][index], score: `level ${index}` }[type];
  if (type === "choice") tie(part(row, "name"), `${path}.name`, { ariaLabel: `Name of ${name}` });
  else part(row, "name").replaceWith(element("span", "fixed", type === "noul" ? name : `${index}`));
  tie(part(row, "text"), `${path}.text`, { ariaLabel: `Text of ${name}`, placeholder: WORDS[type].placeholder });
  if (type !== "noul") row.append(tools(path, name, index, count));
  return row;
}

function questionBox(asked, index, { length }) {
  const [box, path, { unit }] = [fromTemplate("question"), `questions.${index}`, WORDS[asked.type]];
  for (const name of ["id", "type", "instructions"]) tie(part(box, name), `${path}.${name}`);
  part(box, "row").append(tools(path, `question ${index + 1}`, index, length));
  const [list, count] = [`${path}.${asked.type}`, asked[asked.type].length];
  let rows = asked[asked.type].map((_, at) => optionRow(asked.type, `${list}.${at}`, at, count));
  if (count > FOLDED) {
    const fold = element("details", "", element("summary", "", `${count} ${unit}s`), ...rows);
    rows = [
      Object.assign(fold, { open: unfolded.has(asked), ontoggle: () => unfolded[fold.open ? "add" : "delete"](asked) }),
    ];
  }
  part(box, "options").append(...rows);
  tie(part(box, "add"), `${list}:add`, { textContent: `Add ${unit}`, hidden: !unit });
  return box;
}

// `models` is null while they are unknown.
export function drawModels(draft, models) {
  const names = [...(models?.keys() ?? [])];
  for (const [path, none] of [
    ["model", []],
    ["rival", [["None", ""]]],
  ]) {
    const gone =
      draft[path] && !names.includes(draft[path]) ? [[draft[path] + (models ? " (not served)" : ""), draft[path]]] : [];
    const [select, entries] = [controlAt(path), [...none, ...names.map((name) => [name, name]), ...gone]];
    // Replacing equal options would close the list under the user's hand.
    if (JSON.stringify(entries) !== JSON.stringify([...select.options].map(({ label, value }) => [label, value]))) {
      select.replaceChildren(...entries.map(([label, value]) => Object.assign(new Option(label, value), { label })));
    }
    select.value = draft[path];
  }
  for (const option of controlAt("rival").options)
    option.disabled = Boolean(option.value) && option.value === draft.model;
  controlAt("rival").closest(".field").hidden = names.length < 2 && !draft.rival;
}

export function draw(draft, focus = document.activeElement?.dataset.path) {
  const top = scrollY;
  for (const section of document.querySelectorAll("[data-view]")) section.hidden = section.dataset.view !== draft.view;
  for (const tab of byId("views").children) tab.ariaPressed = tab.value === draft.view;
  byId("questions").replaceChildren(...draft.questions.map(questionBox));
  for (const control of byId("request").querySelectorAll("[data-path]:not(button, #key)")) {
    const value = valueAt(draft, control.dataset.path);
    if (control.type === "checkbox") control.checked = value;
    else
      Object.assign(control, typeof value === "string" ? { value } : { value: JSON.stringify(value), readOnly: true });
  }
  scrollTo(0, top);
  if (focus) reveal(controlAt(focus))?.focus();
}

export function reveal(control) {
  control?.closest("details")?.setAttribute("open", "");
  return control;
}

export function typed(draft, control) {
  const [holder, name] = holderOf(draft, control.dataset.path);
  holder[name] = control.type === "checkbox" ? control.checked : control.value;
}

function blankQuestion(questions) {
  let number = questions.length + 1;
  while (questions.some(({ id }) => id === `q${number}`)) number += 1;
  return question({ id: `q${number}` });
}

// Does what a button of the form says. Returns the path of the control that should then have the focus.
export function pressed(draft, control) {
  const [path, action] = control.dataset.path.split(":");
  const [holder, name] = holderOf(draft, path);
  if (action === "add") {
    const list = holder[name];
    list.push(name === "questions" ? blankQuestion(list) : { ...BLANK[name] });
    return `${path}.${list.length - 1}.${{ questions: "id", choice: "name", score: "text" }[name]}`;
  }
  const [list, index] = [path.slice(0, -name.length - 1), Number(name)];
  const [item] = holder.splice(index, 1);
  if (action === "remove") return index < holder.length ? `${path}:remove` : `${list}:add`;
  const to = Math.min(Math.max(index + (action === "up" ? -1 : 1), 0), holder.length);
  holder.splice(to, 0, item);
  return `${list}.${to}:${action}`;
}
