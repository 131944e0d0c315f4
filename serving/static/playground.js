// Joins the form, its history and the server.

import { button, byId } from "./dom.js";
import { complete, fromFragment, fromWire, partsOf, shown, signature, toFragment, valueAt } from "./draft.js";
import { EXAMPLES } from "./examples.js";
import { draw, drawModels, pressed, typed } from "./form.js";
import { History } from "./history.js";
import { goTo, showMessages } from "./messages.js";
import { answered, drawResults, lookAtResults, unanswered, withdrawn } from "./results.js";
import { Refusal, STRANGE, call, listModels, root } from "./server.js";
import { allProblems, placeFor, viewOf } from "./views.js";

const steps = new History();
let draft;
let models = null; // Until the server has listed them.
let needsKey = false;
let pointedOut = new Set(); // Of the draft's problems, those that the last Score found. Others wait for the next.
let refusals = []; // Each stays while the part that it is `about` is as it `was`.
let running; // The AbortController of a Score that has not ended.

const key = () => byId("key").value.trim();
const ownQuestions = () => models?.get(draft.model) ?? models?.get(draft.rival);
const same = (one, other) => JSON.stringify(shown(one)) === JSON.stringify(shown(other));
const formHas = (wire) => same(fromWire(wire), draft.questions);
const partNow = (about) =>
  about === "key"
    ? key()
    : JSON.stringify(about ? [valueAt(draft, about), draft.view, draft.model, draft.rival] : draft);
const say = (text) => (byId("notice").textContent = text);
const isError = ({ kind }) => kind === "error";

function drawCode(error) {
  const [select, { languages }] = [byId("language"), viewOf(draft)];
  if (`${[...select.options].map(({ text }) => text)}` !== `${Object.keys(languages)}`)
    select.replaceChildren(...Object.keys(languages).map((name) => new Option(name, name.toLowerCase())));
  const code = languages[select.selectedOptions[0].text];
  byId("code").textContent = error ? `No code yet. ${error.message}` : code(draft, root, needsKey || Boolean(key()));
  byId("copy").disabled = Boolean(error);
  byId("copied").textContent = draft.rival ? "This asks the first model." : "";
}

// Brings all but the form's own controls up to date.
function update() {
  const trained = ownQuestions();
  const problems = allProblems(draft, Boolean(trained));
  const standing = problems.filter(({ path, message }) => pointedOut.has(path + message));
  pointedOut = new Set(standing.map(({ path, message }) => path + message));
  refusals = refusals.filter(({ about, was }) => partNow(about) === was);
  showMessages([...refusals, ...standing]);
  drawResults(draft, Boolean(running));
  for (const direction of ["undo", "redo"]) byId(direction).ariaDisabled = !steps.can(direction);
  byId("own-questions").hidden = !trained || formHas(trained);
  drawCode(problems.find(isError));
}

function keep(path) {
  steps.add(draft, path);
  say(steps.save() ? "" : "The browser would not store this draft, so a reload will lose it.");
  update();
}

function show(next, focus) {
  draft = next;
  drawModels(draft, models);
  draw(draft, focus);
  keep();
}

// Gives the form the questions of a fixed-label model that is picked, or the user's own again if none is.
function followModels() {
  const trained = ownQuestions();
  const { questions, aside } = draft;
  if (!trained) return show(aside ? { ...draft, questions: aside, aside: undefined } : draft);
  show({ ...draft, questions: fromWire(trained), aside: aside ?? questions });
  if (draft.view === "ask") say("The form now has this model's own questions. Yours come back with another model.");
}

async function refreshModels() {
  models = await listModels(key());
  if (!draft.model) {
    [draft.model] = models.keys();
    const isExample = Object.values(EXAMPLES).some(({ questions }) => questions && formHas(questions));
    if (models.get(draft.model) && isExample)
      [draft.aside, draft.questions] = [draft.questions, fromWire(models.get(draft.model))];
    steps.amend(draft);
    steps.save();
    draw(draft);
  }
  drawModels(draft, models);
  update();
}

// A fault that is no Refusal comes from reading a reply of another shape than ours.
function refuse(fault, asked, model) {
  const error = fault instanceof Refusal ? fault : new Refusal(STRANGE);
  const { path, about } = placeFor(asked, error);
  needsKey ||= path === "key";
  const message = asked.rival && model ? `${model}: ${error.message}` : error.message;
  refusals = refusals.filter((other) => other.path !== "key");
  if (path !== "key" && signature(asked) !== signature(draft))
    refusals.push({ path: "ask", message: `Before your last edit: ${message}`, kind: "error", was: partNow() });
  else
    refusals.push({
      path: path === "model" && model === asked.rival ? "rival" : path,
      message,
      kind: "error",
      about,
      was: partNow(about),
    });
}

// Asks the models in turn, so that neither's time includes a wait for the other.
async function ask(asked, signal) {
  const [{ route, fields, body }, responses] = [viewOf(asked), []];
  for (const model of [asked.model, asked.rival].filter(Boolean)) {
    const started = performance.now();
    try {
      const response = await call(route, key(), fields, { method: "POST", body: body(asked, model), signal });
      responses.push({ ...response, seconds: (performance.now() - started) / 1000 });
    } catch (error) {
      if (!signal.aborted) refuse(error, asked, model);
    }
  }
  return responses;
}

// `look` brings the results into view, which on a narrow screen lie below the form.
async function score(look = lookAtResults) {
  running?.abort();
  const { signal } = (running = new AbortController());
  refusals = [];
  update();
  let asked = draft;
  try {
    await refreshModels();
    if (signal.aborted) return;
    const problems = allProblems((asked = structuredClone(draft)), Boolean(ownQuestions()));
    pointedOut = new Set(problems.map(({ path, message }) => path + message));
    update();
    if (!problems.length) look();
    const responses = problems.some(isError) ? [] : await ask(asked, signal);
    if (signal.aborted) return;
    if (responses.length) answered(asked, responses);
    else unanswered(asked);
  } catch (error) {
    if (signal.aborted) return;
    refuse(error, asked);
    unanswered(asked);
  }
  running = null;
  update();
  // A user who has gone on editing keeps the focus.
  if (signature(asked) === signature(draft) && !goTo("error") && !goTo("hint")) look();
}

function scoreAgain() {
  say("");
  score();
}

// A draft for one view, which leaves the other's parts as they are.
const beside = (given) =>
  complete({ ...given, ...partsOf(draft ?? complete({}), given.view === "grade" ? "ask" : "grade") });

// An example needs a model that takes any question. On a server without one, only its state is used.
function example({ questions = {}, ...rest }) {
  const [names, isOpen] = [[draft?.model, ...(models?.keys() ?? [])], (name) => models?.get(name) === null];
  const model = names.find(isOpen) ?? names.find((name) => models?.has(name));
  const rival = isOpen(draft?.rival) && draft.rival !== model ? draft.rival : "";
  return beside({ ...rest, model, rival, questions: fromWire(models?.get(model) ?? questions) });
}

// The fragment is then dropped, so that a reload does not undo later edits.
function followLink() {
  const { hash } = location;
  if (!hash) return false;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    show(beside(fromFragment(hash)));
    score();
  } catch {
    running?.abort();
    running = null;
    withdrawn(draft, "This link is damaged, or was cut short. The form is as it was, and nothing was scored.");
    update();
    lookAtResults();
    refreshQuietly();
  }
  return true;
}

function travel(direction) {
  show(steps.go(direction));
}

// Browsers keep the clipboard from remote pages without HTTPS. The text is then selected in `holder`.
async function copy(text, holder) {
  try {
    await navigator.clipboard.writeText(text);
    return "Copied.";
  } catch {
    holder.textContent = text;
    getSelection().selectAllChildren(holder);
    return "";
  }
}

for (const [name, given] of Object.entries(EXAMPLES)) {
  byId("examples").append(
    button(name, () => {
      show(example(given));
      say("Undo brings back what the form held.");
      score();
    }),
  );
}
for (const direction of ["undo", "redo"]) byId(direction).onclick = () => travel(direction);
for (const tab of byId("views").children) tab.onclick = () => show({ ...draft, view: tab.value });
byId("own-questions").onclick = followModels;
byId("language").onchange = update;
byId("copy").onclick = async () =>
  (byId("copied").textContent = (await copy(byId("code").textContent, byId("code"))) || "Selected: press Ctrl+C.");
byId("link").onclick = async () => {
  if (await copy(new URL(toFragment(draft), location).href, byId("notice")))
    say("Copied a link to this request. It holds your text, but not the key.");
};

// Of what may be wrong, only the key is pointed out. Score says the rest.
function refreshQuietly() {
  const tried = key();
  refreshModels().catch((error) => {
    if (error.steps?.[0] === "key" && tried === key()) refuse(error, draft);
    update();
  });
}
byId("key").onchange = byId("model").onfocus = byId("rival").onfocus = window.onfocus = refreshQuietly;
window.onhashchange = followLink;

byId("request").oninput = ({ target }) => {
  if (target.id === "key") return update();
  typed(draft, target);
  if (["model", "rival"].includes(target.id)) followModels();
  else if (target.tagName === "SELECT") show(draft);
  else keep(target.type !== "checkbox" && target.dataset.path);
};
byId("request").onclick = ({ target, detail }) => {
  // The second click of a double one would fall on the next item's button.
  if (target.matches(".remove") && detail > 1) return;
  if (target.dataset.path?.includes(":")) show(draft, pressed(draft, target));
};
byId("request").onsubmit = (event) => {
  event.preventDefault();
  scoreAgain();
};
document.onkeydown = (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  const inText = event.target.matches("textarea, input:not([type=checkbox])"); // There, the browser's own undo applies.
  if (event.key === "Enter") scoreAgain();
  else if (event.key.toLowerCase() === "z" && !inText) travel(event.shiftKey ? "redo" : "undo");
  else return;
  event.preventDefault();
};

const restored = steps.present;
show(restored ?? example(EXAMPLES.Routing));
if (!followLink()) {
  if (restored) refreshQuietly();
  else score(() => {});
}
