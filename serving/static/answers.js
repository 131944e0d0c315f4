// A response as bars.

import { element } from "./form.js";

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const winner = (shares) => shares.indexOf(Math.max(...shares));

// The server gives each rotation's log-probabilities before the model's temperature.
function byRotation(answer, names, metadata) {
  const temperature = metadata.temperature_by_type?.[answer.type] ?? 1;
  return answer.logprobs.map((logs) => {
    const highest = Math.max(...Object.values(logs));
    const weights = names.map((name) => Math.exp((logs[name] - highest) / temperature));
    const total = weights.reduce((sum, weight) => sum + weight);
    return weights.map((weight) => weight / total);
  });
}

function movement(rotations, top, label) {
  const own = rotations.map((shares) => shares[top]);
  const [low, high] = [Math.min(...own), Math.max(...own)].map(percent);
  if (low === high) return `All ${rotations.length} rotations give this answer.`;
  const wins = rotations.filter((shares) => winner(shares) === top).length;
  return `“${label}” wins ${wins} of ${rotations.length} rotations, with ${low} to ${high}. Each has a tick.`;
}

function shareRow(label, share, ticks, top) {
  const track = element("div", "track", element("div", "bar"));
  track.firstChild.style.width = percent(share);
  for (const tick of ticks) track.appendChild(element("div", "tick")).style.left = percent(tick);
  return element("div", top ? "share top" : "share", element("bdi", "label", label), track, element("span", "percent", percent(share)));
}

function card(id, question, answer, metadata) {
  const criteria = question.get("criteria");
  const names = answer.type === "noul" ? ["true", "false"] : [...criteria.keys()].map(String);
  const labels = answer.type === "score" ? criteria.map((level, index) => (level ? `${index}: ${level}` : `${index}`)) : names;
  const shares = answer.type === "noul" ? [answer.noul, 1 - answer.noul] : names.map((name) => answer.probabilities[name]);
  const rotations = answer.logprobs.length > 1 ? byRotation(answer, names, metadata) : [];
  const top = winner(shares);
  const notes = [
    answer.type === "score" && `Score ${answer.score.toFixed(2)}.`,
    answer.type !== "noul" && `Confidence ${answer.confidence.toFixed(2)} (how peaked the bars are).`,
    rotations.length && movement(rotations, top, labels[top]),
  ];
  return element(
    "article",
    "answer",
    element("h3", "", id),
    ...labels.map((label, n) => shareRow(label, shares[n], rotations.map((one) => one[n]), n === top)),
    element("p", "note", notes.filter(Boolean).join(" ")),
  );
}

export function cards(request, { answers, metadata }) {
  return [
    ...metadata.x_warnings.map((warning) => element("p", "warning", warning)),
    ...[...request.get("questions")].map(([id, question]) => card(id, question, answers[id], metadata)),
  ];
}
