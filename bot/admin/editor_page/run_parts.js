/** Pieces of the Run tab: values, a log, and a box to answer in. */

import { button, h, sendOnEnter, singleButton } from "./dom.js";
import { asNumber, asText } from "./json.js";
import { t, timed } from "./words.js";

/** @import { Json } from "./graph.js" */
/** @import { Question } from "./watch.js" */

const LONGEST = 20_000;

/** @param {string} text */
export function excerpt(text) {
  const shown = h("pre", { tabIndex: 0 }, text.slice(0, LONGEST));
  const rest = button(t("editor.show_all", { count: text.length }), () => {
    shown.textContent = text;
    shown.focus();
    rest.remove();
  });
  return h("div", { class: "rows" }, shown, text.length > LONGEST && rest);
}

/** @param {Json} values */
export function valueRows(values) {
  return Object.entries(values).map(([name, value]) =>
    h("div", { class: "field" }, h("span", {}, name), excerpt(asText(value))),
  );
}

/** @param {string} title @param {Json} values */
export function valueList(title, values) {
  const rows = valueRows(values);
  return rows.length ? [h("h3", {}, title), ...rows] : [];
}

/** @param {{at: number, text: string}[]} lines */
export function logList(lines) {
  const rows = lines.map(({ at, text }) =>
    h("div", {}, h("time", {}, timed(asNumber(at) * 1000)), text),
  );
  return rows.length ? [h("h3", {}, t("editor.log")), h("div", { class: "log" }, ...rows)] : [];
}

/** The text stays if sending fails, and through a reload. @param {unknown[]} about What it is for.
 * @param {string} label @param {string} verb @param {(text: string) => Promise<unknown>} send */
export function composer(about, label, verb, send) {
  const key = `purrcat.typed.${JSON.stringify(about)}`;
  const value = sessionStorage.getItem(key) ?? "";
  const box = h("textarea", { value, placeholder: label, "aria-label": label, required: true });
  box.addEventListener("input", () => sessionStorage.setItem(key, box.value));
  const submit = h("button", { class: "button primary" }, verb);
  const form = h("form", { class: "composer" }, box, submit);
  sendOnEnter(form, submit);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    submit.disabled = true;
    await send(box.value).finally(() => submit.removeAttribute("disabled"));
    box.value = "";
    sessionStorage.removeItem(key);
  });
  return form;
}

/** @param {unknown[]} about @param {string} title @param {string | undefined} starter
 * @param {Question} question @param {(text: string) => Promise<unknown>} answer */
export function questionBox(about, title, starter, { text, context, options, earlier }, answer) {
  const choices = options.map((option) => singleButton(option, () => answer(option)));
  const before =
    earlier && t("editor.earlier_answer", { again: earlier.cleared_by, text: earlier.text });
  return h(
    "div",
    { class: "box question", role: "group", "aria-label": title },
    h("b", {}, title),
    starter && h("p", { class: "hint" }, t("editor.started_by", { who: starter })),
    before && h("p", { class: "fault mild" }, before),
    h("p", {}, text),
    context && excerpt(context),
    choices.length > 0 && h("div", { class: "row wrap" }, ...choices),
    composer(about, t("editor.your_answer"), t("editor.answer"), answer),
  );
}
