// The drafts that Undo and Redo go between. The browser keeps them: each tab its own, and a new tab the latest.

import { complete } from "./draft.js";

const KEY = `schema-head:${location.pathname}`;
const STEPS = 200;
const KEPT_CHARACTERS = 500_000; // Of earlier steps. The present one is kept whatever its size.
const PAUSE_MS = 1500;

function stored() {
  try {
    const texts = JSON.parse(sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY));
    return texts.map((text) => JSON.stringify(complete(JSON.parse(text))));
  } catch {
    return []; // Nothing is there, or the browser allows no storage.
  }
}

export class History {
  #past = stored(); // As JSON. The last is the present.
  #future = [];
  #typing = {};

  get present() {
    return this.#past.length ? JSON.parse(this.#past.at(-1)) : null;
  }

  can(direction) {
    return direction === "undo" ? this.#past.length > 1 : this.#future.length > 0;
  }

  go(direction) {
    const [from, to] = direction === "undo" ? [this.#past, this.#future] : [this.#future, this.#past];
    if (this.can(direction)) to.push(from.pop());
    this.#typing = {};
    return this.present;
  }

  // Typing at one path without a pause is one step.
  add(draft, path) {
    const text = JSON.stringify(draft);
    if (text === this.#past.at(-1)) return;
    if (path && path === this.#typing.path && Date.now() < this.#typing.until) this.#past.pop();
    this.#past = [...this.#past, text].slice(-STEPS);
    this.#future = [];
    this.#typing = { path, until: Date.now() + PAUSE_MS };
  }

  // Changes the present without a step, for what the user did not do.
  amend(draft) {
    this.#past.splice(-1, 1, JSON.stringify(draft));
  }

  // Whether the browser took it.
  save() {
    let room = KEPT_CHARACTERS;
    const first = this.#past.slice(0, -1).findLastIndex((text) => (room -= text.length) < 0) + 1;
    const kept = JSON.stringify(this.#past.slice(first));
    try {
      for (const storage of [sessionStorage, localStorage]) storage.setItem(KEY, kept);
      return true;
    } catch {
      return false;
    }
  }
}
