// Joins the form to the server.

import { cards } from "./answers.js";
import { LANGUAGES, write } from "./code.js";
import { EXAMPLES } from "./examples.js";
import { FieldError, addBlankQuestion, byId, clearError, controlAt, element, fill, read, showError } from "./form.js";

const root = new URL("..", import.meta.url).href.slice(0, -1); // A proxy may have put the server under a prefix.
let running;

async function call(path, init = {}) {
  const key = byId("key").value.trim();
  if (/[^ -~]/.test(key)) throw new FieldError(byId("key"), "A key is plain ASCII.");
  const response = await fetch(root + path, { ...init, headers: key ? { Authorization: `Bearer ${key}` } : {} });
  const body = await response.json();
  if (response.ok) return body;
  if (response.status === 401) throw new FieldError(byId("key"), key ? "The key is wrong." : "This server needs a key.");
  const steps = body.detail[0]?.loc.slice(1) ?? [body.error.field];
  throw new FieldError(controlAt(steps), body.error.message);
}

async function score() {
  running?.abort();
  const { signal } = (running = new AbortController());
  clearError();
  byId("status").textContent = "Scoring…";
  byId("answers").classList.add("stale");
  try {
    if (!byId("model").length) {
      const { data } = await call("/v1/models", { signal });
      byId("model").replaceChildren(...data.map(({ id }) => new Option(id, id)));
      showCode();
    }
    const request = read();
    const options = new Map(request.get("options")).set("return_logprobs", true);
    const started = performance.now();
    const response = await call("/v1/systemone", { method: "POST", body: write(request.set("options", options)), signal });
    const { model, usage, metadata } = response;
    const inModel = Math.round(metadata.prefill_ms + metadata.head_ms);
    const taken = Math.round(performance.now() - started);
    byId("answers").replaceChildren(...cards(request, response));
    byId("answers").classList.remove("stale");
    byId("status").textContent = `${model} read ${usage.input_tokens} tokens. ${taken} ms, ${inModel} of them in the model.`;
    return true;
  } catch (error) {
    if (signal.aborted) return false;
    byId("answers").replaceChildren();
    byId("status").textContent = "No answer: see the message in the form.";
    showError(error instanceof FieldError ? error : new FieldError(byId("ask"), `The server did not answer: ${error.message}`));
    return false;
  }
}

function showCode() {
  byId("copied").textContent = "";
  try {
    byId("code").textContent = LANGUAGES[byId("language").value](read(), root, Boolean(byId("key").value));
    byId("copy").disabled = false;
  } catch (error) {
    byId("code").textContent = error.message;
    byId("copy").disabled = true;
  }
}

async function copy() {
  try {
    await navigator.clipboard.writeText(byId("code").textContent);
    byId("copied").textContent = "Copied.";
  } catch {
    getSelection().selectAllChildren(byId("code")); // Browsers keep the clipboard from remote pages without HTTPS.
    byId("copied").textContent = "Selected: press Ctrl+C.";
  }
}

function open(example) {
  fill(example);
  score();
}

for (const [name, example] of Object.entries(EXAMPLES)) {
  byId("examples").append(Object.assign(element("button", "", name), { onclick: () => open(example) }));
}
byId("add-question").onclick = addBlankQuestion;
byId("language").onchange = showCode;
byId("copy").onclick = copy;
byId("request").oninput = () => {
  byId("answers").classList.add("stale");
  showCode();
};
byId("request").onsubmit = async (event) => {
  event.preventDefault();
  if (await score()) byId("status").scrollIntoView({ block: "center" }); // On a narrow screen it is below the form.
};
document.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    byId("request").requestSubmit();
  }
};
open(EXAMPLES.Routing);
