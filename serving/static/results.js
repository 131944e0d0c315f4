// Shows each view's last answers, and what has become of the last request.

import { byId, element, own } from "./dom.js";
import { signature } from "./draft.js";
import { viewOf } from "./views.js";

const last = {}; // By view: the signature of the draft that was answered, its cards, and its status.

const report = ({ model, usage, seconds }) =>
  element("span", "", own(model), ` answered in ${seconds.toFixed(2)} s, and read ${usage.input_tokens} tokens. `);

export function answered(draft, responses) {
  const cards = viewOf(draft).cards(draft, responses);
  last[draft.view] = { signature: signature(draft), cards, status: responses.map(report) };
}

export function unanswered({ view }) {
  const text = last[view]?.cards.length
    ? "No new answer: the form says why. These are the last ones."
    : "No answer. The form says why.";
  last[view] = { cards: [], ...last[view], status: [text] };
}

export const withdrawn = ({ view }, why) => (last[view] = { cards: [], status: [element("span", "error", why)] });

function fill(box, parts) {
  // Replacing equal parts would fold what the user has unfolded.
  if (
    parts.length !== box.childNodes.length ||
    parts.some((part, at) => part !== box.childNodes[at] && part !== box.childNodes[at].data)
  )
    box.replaceChildren(...parts);
}

export function drawResults(draft, busy) {
  const { action } = viewOf(draft);
  const { signature: was, cards = [], status = [`Press ${action}, or Ctrl+Enter.`] } = last[draft.view] ?? {};
  const stale = Boolean(was) && was !== signature(draft);
  fill(byId("answers"), cards);
  fill(byId("status"), busy ? ["Scoring…"] : status);
  byId("ask").textContent = busy ? "Scoring…" : action;
  byId("stale").hidden = !stale;
  byId("answers").classList.toggle("stale", stale);
  byId("results").ariaBusy = busy;
}

export const lookAtResults = () =>
  byId("heading").scrollIntoView({ block: matchMedia("(width < 60rem)").matches ? "start" : "nearest" });
