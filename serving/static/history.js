// The drafts that Undo and Redo go between. The browser keeps them: each tab its own, and a new tab the latest.

import { complete } from "./draft.js";

const KEY = `schema-head:${location.pathname}`;
const STEPS = 200;
const KEPT_CHARACTERS = 500_000;
const PAUSE_MS = 1500;
const REDO_KEY = `${KEY}:redo`; // Only in a tab's own storage.

function stored(key) {
  try {
    const texts = JSON.parse(sessionStorage.getItem(key) ?? localStorage.getItem(key));
    return texts.map((text) => JSON.stringify(complete(JSON.parse(text))));
  } catch {
    return []; // Nothing is there, or the browser allows no storage.
  }
}

// The last step whatever its size, and as many before it as there is room for.
function kept(texts) {
  let room = KEPT_CHARACTERS;
  return JSON.stringify(texts.slice(texts.slice(0, -1).findLastIndex((text) => (room -= text.length) < 0) + 1));
}

export class History {
  #past = stored(KEY); // As JSON. The last is the present.
  #future = stored(REDO_KEY);
  #typing = {};
  #edited = false; // Since the last save. Only then is this tab's draft the latest.

  get present() {
    return this.#past.length ? JSON.parse(this.#past.at(-1)) : null;
  }

  can(direction) {
    return direction === "undo" ? this.#past.length > 1 : this.#future.length > 0;
  }

  go(direction) {
    const [from, to] = direction === "undo" ? [this.#past, this.#future] : [this.#future, this.#past];
    if (this.can(direction)) to.push(from.pop());
    [this.#typing, this.#edited] = [{}, true];
    return this.present;
  }

  // Typing at one path without a pause is one step.
  add(draft, path) {
    const text = JSON.stringify(draft);
    if (text === this.#past.at(-1)) return;
    if (path && path === this.#typing.path && Date.now() < this.#typing.until) this.#past.pop();
    this.#past = [...this.#past, text].slice(-STEPS);
    [this.#future, this.#edited] = [[], true];
    this.#typing = { path, until: Date.now() + PAUSE_MS };
  }

  // Changes the present without a step, for what the user did not do.
  amend(draft) {
    this.#edited = this.#past.length === 1;
    this.#past.splice(-1, 1, JSON.stringify(draft));
  }

  // Whether the browser took it.
  save() {
    try {
      sessionStorage.setItem(KEY, kept(this.#past));
      sessionStorage.setItem(REDO_KEY, kept(this.#future));
      if (this.#edited) localStorage.setItem(KEY, kept(this.#past));
      this.#edited = false;
      return true;
    } catch {
      return false;
    }
  }
}
