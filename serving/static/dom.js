// Makes elements. Text enters the page only through these and through `value`, so it is never read as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

export const button = (text, onclick, className = "") =>
  Object.assign(element("button", className, text), { type: "button", onclick });
export const note = (...parts) => element("p", "note", ...parts);
export const warning = (...parts) => element("p", "warning", ...parts);
export const own = (text) => element("bdi", "", text); // A user's text, whose direction must not turn its neighbours round.
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
