// Shows each message beside its control.

import { element } from "./dom.js";
import { controlAt, reveal } from "./form.js";

export function showMessages(messages) {
  for (const old of document.querySelectorAll(".message")) old.remove();
  for (const control of document.querySelectorAll("[data-path][aria-describedby]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
  for (const [index, { path, message, kind }] of messages.entries()) {
    const [control, id] = [reveal(controlAt(path)) ?? controlAt("ask"), `message-${index}`];
    control.closest(".field").append(Object.assign(element("p", `message ${kind}`, message), { id }));
    control.setAttribute("aria-describedby", id);
    if (kind === "error") control.setAttribute("aria-invalid", "true");
  }
}

// Moves to the first message of a kind, if there is one.
export function goTo(kind) {
  const first = document.querySelector(`.message.${kind}`);
  if (!first) return false;
  first.role = "alert";
  first.parentElement.querySelector("[aria-describedby]").focus({ preventScroll: true });
  if (!first.closest("#bar")) first.scrollIntoView({ block: "center" }); // The bar is always in view.
  return true;
}
