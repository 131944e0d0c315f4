// The state, with the passages that decided an answer marked in it.

import { button, element, note, own } from "./dom.js";

const AROUND = 90; // The characters that stay in view on each side of a mark.

// A long stretch between marks is folded to a button.
function between(characters, afterMark, beforeMark) {
  const atWord = (at) => at + Math.max(0, characters.slice(at, at + 20).indexOf(" "));
  const [from, to] = [
    afterMark ? atWord(AROUND) : 0,
    beforeMark ? atWord(characters.length - AROUND) : characters.length,
  ];
  if (to - from < AROUND) return [characters.join("")];
  const [start, middle, end] = [[0, from], [from, to], [to]].map((range) => characters.slice(...range).join(""));
  return [start, button(`… ${to - from} more characters …`, ({ target }) => target.replaceWith(middle), "gap"), end];
}

function marked(text, passages) {
  const [characters, box] = [[...text], element("div", "passages")]; // Offsets count characters, and not UTF-16 units.
  let done = 0;
  for (const { start, end, rank, weight } of passages.toSorted((one, other) => one.start - other.start)) {
    const mark = element("mark", rank === 1 ? "first" : "", characters.slice(Math.max(start, done), end).join(""));
    mark.dataset.tag = `${rank}: ${Math.round(100 * weight)}%`;
    box.append(...between(characters.slice(done, start), done > 0, true), mark);
    done = Math.max(done, end);
  }
  box.append(...between(characters.slice(done), true, false));
  return box;
}

export function evidence(draft, passages) {
  if (!passages.length) return [note("No passage stands out as evidence.")];
  const state = draft.isJson ? JSON.parse(draft.state) : draft.state;
  const ranked = passages.map((passage, index) => ({ path: [], ...passage, rank: index + 1 }));
  const fields = [...Map.groupBy(ranked, ({ path }) => JSON.stringify(path)).values()].flatMap((found) => {
    const { path } = found[0];
    return [
      path.length && note("In ", own(path.join(" › ")), ":"),
      marked(
        path.reduce((part, step) => part[step], state),
        found,
      ),
    ];
  });
  return [...fields, note("The marks are the evidence. Each has its rank, and how far it moves the answer.")];
}
