/** Questions, lists to choose from, and passing notes. */

import { Refusal } from "./api.js";
import { button, fill, h, sendOnEnter } from "./dom.js";
import { iconButton } from "./icons.js";
import { t } from "./words.js";

/** @import { Child } from "./dom.js" */
/** If `act` is refused, the dialog says why and stays open.
 * @typedef {{label: string, look?: string, act?: () => unknown}} Answer */
/** @template T @typedef {{label: string, note: string, tag?: string, value: T}} Choice */

const NOTE_MS = 5000;
const MOST_CHOICES = 100;

/** @param {string} title @param {Child[]} content @param {() => void} closed */
function modal(title, content, closed) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), ...content);
  dialog.addEventListener("close", () => {
    dialog.remove();
    closed();
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Gives the index of the answer, or -1. Enter in a field gives the first answer.
 * @param {string} title @param {Child[]} content @param {Answer[]} answers
 * @param {string | null} [dismiss] With null, it has to be answered.
 * @returns {Promise<number>} */
export function ask(title, content, answers, dismiss = t("editor.cancel")) {
  const complaint = h("p", { class: "fault", role: "alert" });
  const buttons = answers.map(({ label, look = "primary" }) =>
    h("button", { class: `button ${look}` }, label),
  );
  const leave = dismiss !== null && button(dismiss, () => dialog.close());
  const form = h("form", {}, ...content, complaint, h("footer", {}, leave, ...buttons));
  const { promise, resolve } = Promise.withResolvers();
  const dialog = modal(title, [form], () => resolve(-1));
  if (dismiss === null) dialog.setAttribute("closedby", "none");
  sendOnEnter(form, buttons[0]);
  let busy = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (busy) return;
    const index = buttons.indexOf(/** @type {HTMLButtonElement} */ (event.submitter));
    busy = true;
    try {
      await answers[index].act?.();
      resolve(index);
      dialog.close();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      fill(complaint, error.message);
    } finally {
      busy = false;
    }
  });
  return promise;
}

/** @param {string} words @param {string} query Each of its words has to be there. */
export function matches(words, query) {
  const lowered = words.toLowerCase();
  return query
    .toLowerCase()
    .split(/\s+/)
    .every((word) => lowered.includes(word));
}

/** Arrow keys walk from a search field through its list; Enter in the field takes the first.
 * @param {HTMLInputElement} search @param {HTMLElement} list */
export function steer(search, list) {
  /** @param {KeyboardEvent} event */
  const press = (event) => {
    if (event.isComposing) return;
    /** @type {HTMLElement[]} */
    const stops = [search, ...list.querySelectorAll("button")];
    const at = stops.indexOf(/** @type {HTMLElement} */ (event.target));
    if (event.key === "Enter" && at === 0) stops[1]?.click();
    else if (event.key === "ArrowDown") stops[at + 1]?.focus();
    else if (event.key === "ArrowUp") stops[at - 1]?.focus();
    else return;
    event.preventDefault();
  };
  search.addEventListener("keydown", press);
  list.addEventListener("keydown", press);
}

/** It opens at once, so that what is typed while the choices are on their way goes to its search.
 * @template T @param {string} title @param {Choice<T>[] | Promise<Choice<T>[]>} coming
 * @returns {Promise<T | undefined>} */
export async function pick(title, coming) {
  /** @type {Choice<T>[]} */
  let choices = [];
  const { promise, resolve } = Promise.withResolvers();
  const label = t("editor.search");
  const search = h("input", {
    type: "text",
    placeholder: label,
    "aria-label": label,
  });
  const list = h("div", { class: "choices" }, h("p", { class: "hint" }, t("editor.loading")));
  function show() {
    const found = choices.filter((each) => matches(`${each.label} ${each.note}`, search.value));
    // What is called so comes before what only mentions it.
    found.sort((a, b) => +matches(b.label, search.value) - +matches(a.label, search.value));
    const rows = found.slice(0, MOST_CHOICES).map(({ label, note, tag, value }) => {
      const onclick = () => {
        dialog.close();
        resolve(value);
      };
      const name = h("b", {}, label, tag && h("span", { class: "chip" }, tag));
      return h("button", { class: "choice", onclick }, name, h("small", {}, note));
    });
    fill(list, ...rows, !rows.length && h("p", { class: "hint" }, t("editor.no_match")));
  }
  /** @type {string | undefined} */
  let entered;
  search.onkeydown = ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) entered = search.value;
  };
  const footer = h(
    "footer",
    {},
    button(t("editor.cancel"), () => dialog.close()),
  );
  const dialog = modal(title, [search, list, footer], () => resolve(undefined));
  try {
    choices = Array.isArray(coming) ? coming : await coming;
  } catch (error) {
    dialog.close();
    throw error;
  }
  show();
  steer(search, list);
  search.oninput = show;
  if (dialog.open && entered === search.value) list.querySelector("button")?.click();
  return promise;
}

/** A new note replaces the last. A bad or kept one stays until then, or until it is closed; a refusal also
 * goes when it is retracted. @param {string} message @param {"good" | "kept" | "bad" | "refused" | ""} [mood] */
export function toast(message, mood = "") {
  const close = iconButton("close", t("editor.close"), () => note.remove());
  const note = h("div", { class: `toast ${mood}` }, h("span", {}, message), close);
  document.querySelector(".toasts")?.replaceChildren(note);
  if (mood === "good" || !mood) setTimeout(() => note.remove(), NOTE_MS);
}

/** Takes back a refusal, when what it spoke of has changed. */
export function retract() {
  document.querySelector(".toast.refused")?.remove();
}
