// Responses as bars: a card for each question, with a column for each model.

import { element, note, own, percent, warning } from "./dom.js";
import { evidence } from "./evidence.js";

const IN_ORDER = 10; // More options than this are sorted, and all but the likeliest are folded.
const LIKELIEST = 5;
const OUT_OF_SCOPE =
  "Out of scope: this text is unlike those that the model was trained on, so do not trust the answer.";

const winner = (shares) => shares.indexOf(Math.max(...shares));

// The options' names on the wire, and as they are shown.
function optionsOf({ type, choice, score }) {
  if (type !== "score")
    return (type === "noul" ? ["true", "false"] : choice.map(({ name }) => name)).map((name) => [name, name]);
  return score.map(({ text }, index) => [
    `${index}`,
    `${index}: ${typeof text === "string" ? text.trim() || "(blank)" : JSON.stringify(text)}`,
  ]);
}

const sharesOf = (answer, options) =>
  answer.type === "noul" ? [answer.noul, 1 - answer.noul] : options.map(([name]) => answer.probabilities[name]);

// The server gives each rotation's log-probabilities before the model's temperature.
function byRotation(answer, options, metadata) {
  const temperature = metadata.temperature_by_type?.[answer.type] ?? 1;
  return answer.logprobs.map((logs) => {
    const highest = Math.max(...Object.values(logs));
    const weights = options.map(([name]) => Math.exp((logs[name] - highest) / temperature));
    const total = weights.reduce((sum, weight) => sum + weight);
    return weights.map((weight) => weight / total);
  });
}

function movement(rotations, top) {
  const shares = rotations.map((one) => one[top]);
  const [low, high] = [Math.min(...shares), Math.max(...shares)].map(percent);
  if (low === high) return `All ${rotations.length} rotations give this answer.`;
  const wins = rotations.filter((one) => winner(one) === top).length;
  return `The answer wins ${wins} of ${rotations.length} rotations, with ${low} to ${high}. Each has a tick.`;
}

function shareRow(label, share, ticks, top) {
  const track = element("div", "track", element("div", "bar"));
  track.firstChild.style.width = percent(share);
  for (const tick of ticks) track.appendChild(element("div", "tick")).style.left = percent(tick);
  return element(
    "div",
    top ? "share top" : "share",
    element("span", "label", own(label)),
    element("span", "percent", percent(share)),
    track,
  );
}

function bars(options, shares, rotations) {
  const [top, order] = [winner(shares), [...shares.keys()]];
  const row = (at) =>
    shareRow(
      options[at][1],
      shares[at],
      rotations.map((one) => one[at]),
      at === top,
    );
  if (options.length <= IN_ORDER) return order.map(row);
  const rows = order.sort((one, other) => shares[other] - shares[one]).map(row);
  const rest = rows.splice(LIKELIEST);
  return [...rows, element("details", "", element("summary", "", `The other ${rest.length} options`), ...rest)];
}

const prefixOf = (id) => `questions.${id}: `;

function column(draft, question, { model, answers, metadata }) {
  const [answer, options, prefix] = [answers[question.id], optionsOf(question), prefixOf(question.id)];
  const [shares, escalated] = [sharesOf(answer, options), (answer.x_model ?? model) !== model];
  const [several, ordered] = [answer.logprobs?.length > 1, answer.type === "score"];
  const rotations = several && !ordered && !escalated ? byRotation(answer, options, metadata) : [];
  const notes = [
    answer.type === "score" && `Score ${answer.score.toFixed(2)}.`,
    answer.type !== "noul" && `Confidence ${answer.confidence.toFixed(2)} (how peaked the bars are).`,
    rotations.length && movement(rotations, winner(shares)),
    several && ordered && "Levels keep their order, so a score is not rotated.",
  ];
  return element(
    "div",
    "column",
    draft.rival && element("h4", "", own(model)),
    answer.x_out_of_scope && warning(OUT_OF_SCOPE),
    ...metadata.x_warnings
      .filter((text) => text.startsWith(prefix))
      .map((text) => warning(`Warning: ${text.slice(prefix.length)}`)),
    ...bars(options, shares, rotations),
    note(notes.filter(Boolean).join(" ")),
    answer.x_model &&
      (escalated
        ? note(own(model), " was unsure, so ", own(answer.x_model), " was asked too.")
        : metadata.x_routed_from
          ? note("Answered by ", own(model), ", since ", own(metadata.x_routed_from), " cannot read this.")
          : note("Answered by ", own(model), " alone.")),
    ...(answer.x_evidence ? evidence(draft, answer.x_evidence) : []),
  );
}

function card(draft, question, responses) {
  const tops = new Set(responses.map(({ answers }) => winner(sharesOf(answers[question.id], optionsOf(question)))));
  const columns = responses.map((response) => column(draft, question, response));
  const title = element("h3", "", own(question.id));
  return element(
    "article",
    "answer",
    title,
    tops.size > 1 && warning("The models disagree."),
    element("div", "columns", ...columns),
  );
}

// `draft` is as it was when it was sent.
export function cards(draft, responses) {
  const general = responses.flatMap(({ model, metadata }) =>
    metadata.x_warnings
      .filter((text) => !draft.questions.some(({ id }) => text.startsWith(prefixOf(id))))
      .map((text) =>
        warning(
          ...(draft.rival ? ["Warning from ", own(model)] : ["Warning"]),
          `: ${text.replace(/^state: /, "about the state: ")}`,
        ),
      ),
  );
  return [...general, ...draft.questions.map((question) => card(draft, question, responses))];
}
