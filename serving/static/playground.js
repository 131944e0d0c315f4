// Joins the form, its history and the server.

import { cards } from "./answers.js";
import { LANGUAGES, write } from "./code.js";
import { button, byId, element, own } from "./dom.js";
import { complete, fromFragment, fromWire, shown, signature, toFragment, valueAt } from "./draft.js";
import { EXAMPLES } from "./examples.js";
import { draw, drawModels, pressed, typed } from "./form.js";
import { History } from "./history.js";
import { goTo, showMessages } from "./messages.js";
import { placeOf, problemsOf, requestOf } from "./request.js";
import { Refusal, call, listModels, root } from "./server.js";

const steps = new History();
let draft;
let models = new Map();
let needsKey = false;
let pointedOut = new Set(); // Of the draft's problems, those that the last Score found. Others wait for the next.
let refusals = []; // Each stays while the part that it is `about` is as it `was`.
let answered; // The signature of the draft whose answers are shown.
let running;

const key = () => byId("key").value.trim();
const ownQuestions = () => models.get(draft.model) ?? models.get(draft.rival);
const formHas = (wire) => JSON.stringify(shown(fromWire(wire))) === JSON.stringify(shown(draft.questions));
const partNow = (about) =>
  about === "key" ? key() : JSON.stringify(about ? [valueAt(draft, about), draft.model, draft.rival] : draft);
const say = (text) => (byId("notice").textContent = text);

// Brings all but the form's own controls up to date.
function update() {
  const problems = problemsOf(draft, Boolean(ownQuestions()));
  const standing = problems.filter(({ path, message }) => pointedOut.has(path + message));
  pointedOut = new Set(standing.map(({ path, message }) => path + message));
  refusals = refusals.filter(({ about, was }) => partNow(about) === was);
  showMessages([...refusals, ...standing]);
  const stale = Boolean(answered) && answered !== signature(draft);
  byId("stale").hidden = !stale;
  byId("answers").classList.toggle("stale", stale);
  for (const direction of ["undo", "redo"]) byId(direction).ariaDisabled = !steps.can(direction);
  const trained = ownQuestions();
  byId("own-questions").hidden = !trained || formHas(trained);
  const error = problems.find(({ kind }) => kind === "error");
  byId("code").textContent = error
    ? `No code yet. ${error.message}`
    : LANGUAGES[byId("language").value](requestOf(draft), root, needsKey || Boolean(key()));
  byId("copy").disabled = Boolean(error);
  byId("copied").textContent = draft.rival ? "This asks the first model." : "";
}

function keep(path) {
  steps.add(draft, path);
  say(steps.save() ? "" : "The browser would not store this draft, so a reload will lose it.");
  update();
}

function show(next, focus) {
  draft = next;
  drawModels(draft, [...models.keys()]);
  draw(draft, focus);
  keep();
}

function loadOwnQuestions(questions) {
  show({ ...draft, questions: fromWire(questions) });
  say("The form now has this model's own questions. Undo brings back the others.");
}

async function refreshModels() {
  models = await listModels(key());
  if (!draft.model) {
    [draft.model] = models.keys();
    const isExample = Object.values(EXAMPLES).some(({ questions }) => formHas(questions));
    if (models.get(draft.model) && isExample) draft.questions = fromWire(models.get(draft.model));
    steps.amend(draft);
    steps.save();
    draw(draft);
  }
  drawModels(draft, [...models.keys()]);
  update();
}

function refuse(error, asked, model) {
  if (!(error instanceof Refusal)) throw error;
  const { path, about } = placeOf(asked, error.steps);
  needsKey ||= path === "key";
  const message = asked.rival && model ? `${model}: ${error.message}` : error.message;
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

async function ask(asked, model, signal) {
  const [request, started] = [requestOf(asked, model), performance.now()];
  if (Number(asked.rotations) > 1) request.get("options").set("return_logprobs", true);
  try {
    const response = await call("/v1/systemone", key(), { method: "POST", body: write(request), signal });
    return [{ ...response, seconds: (performance.now() - started) / 1000 }];
  } catch (error) {
    if (!signal.aborted) refuse(error, asked, model);
    return [];
  }
}

const report = ({ model, usage, seconds }) =>
  element("span", "", own(model), ` answered in ${seconds.toFixed(2)} s, and read ${usage.input_tokens} tokens. `);

async function score() {
  running?.abort();
  const { signal } = (running = new AbortController());
  refusals = [];
  byId("results").ariaBusy = true;
  byId("status").textContent = "Scoring…";
  const unlisted = await refreshModels().then(
    () => null,
    (error) => error,
  );
  if (signal.aborted) return;
  const [asked, problems] = [structuredClone(draft), problemsOf(draft, Boolean(ownQuestions()))];
  pointedOut = new Set(problems.map(({ path, message }) => path + message));
  if (unlisted) refuse(unlisted, asked);
  update();
  const names =
    unlisted || problems.some(({ kind }) => kind === "error") ? [] : [asked.model, asked.rival].filter(Boolean);
  const responses = (await Promise.all(names.map((model) => ask(asked, model, signal)))).flat();
  if (signal.aborted) return;
  answered = responses.length ? signature(asked) : undefined;
  byId("answers").replaceChildren(...cards(asked, responses));
  byId("status").replaceChildren(...(responses.length ? responses.map(report) : ["No answer. The form says why."]));
  byId("results").ariaBusy = false;
  update();
  // A user who has gone on editing keeps the focus.
  return signature(asked) === signature(draft) && !goTo("error") && !goTo("hint");
}

async function scoreAndLook() {
  if (await score())
    byId("heading").scrollIntoView({ block: matchMedia("(width < 60rem)").matches ? "start" : "nearest" });
}

// An example's questions need a model that takes any. On a server without one, only its state is used.
function example({ questions, ...rest }) {
  const isOpen = (name) => models.get(name) === null;
  const model =
    [draft?.model, ...models.keys()].find(isOpen) ?? [draft?.model, ...models.keys()].find((name) => models.has(name));
  const rival = isOpen(draft?.rival) && draft.rival !== model ? draft.rival : "";
  return complete({ ...rest, model, rival, questions: fromWire(models.get(model) ?? questions) });
}

// The fragment is then dropped, so that a reload does not undo later edits.
function followLink() {
  let linked;
  try {
    linked = fromFragment(location.hash);
  } catch {
    say("This link is damaged, or was cut short. The form is as it was.");
    return false;
  }
  if (!linked) return false;
  history.replaceState(null, "", location.pathname + location.search);
  show(linked);
  scoreAndLook();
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
byId("own-questions").onclick = () => loadOwnQuestions(ownQuestions());
byId("language").onchange = update;
byId("copy").onclick = async () =>
  (byId("copied").textContent = (await copy(byId("code").textContent, byId("code"))) || "Selected: press Ctrl+C.");
byId("link").onclick = async () => {
  if (await copy(new URL(toFragment(draft), location).href, byId("notice")))
    say("Copied a link to this request. It holds your text, but not the key.");
};

const refreshQuietly = () => refreshModels().catch(() => {}); // Score says what is wrong.
byId("key").onchange = byId("model").onfocus = byId("rival").onfocus = window.onfocus = refreshQuietly;
window.onhashchange = followLink;

byId("request").oninput = ({ target }) => {
  if (target.id === "key") return update();
  typed(draft, target);
  const trained = ["model", "rival"].includes(target.id) && models.get(target.value) && ownQuestions();
  if (trained) loadOwnQuestions(trained);
  else if (target.tagName === "SELECT") show(draft);
  else keep(target.type !== "checkbox" && target.dataset.path);
};
byId("request").onclick = ({ target }) => {
  if (target.dataset.path?.includes(":")) show(draft, pressed(draft, target));
};
byId("request").onsubmit = (event) => {
  event.preventDefault();
  scoreAndLook();
};
document.onkeydown = (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  const inText = event.target.matches("textarea, input:not([type=checkbox])"); // There, the browser's own undo applies.
  if (event.key === "Enter") scoreAndLook();
  else if (event.key.toLowerCase() === "z" && !inText) travel(event.shiftKey ? "redo" : "undo");
  else return;
  event.preventDefault();
};

const restored = steps.present;
show(restored ?? example(EXAMPLES.Routing));
if (!followLink()) {
  if (restored) refreshQuietly();
  else score();
}
