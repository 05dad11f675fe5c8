/** Pieces of the Run tab: values, a log, and a box to answer in. */

import { button, h, sendOnEnter, singleButton } from "../base/dom.js";
import { asNumber, asText, parse } from "../base/json.js";
import { t, timed } from "../base/words.js";
import { control, fieldType, labelled } from "../forms/fields.js";

/** @import { Json } from "../graph/graph.js" */
/** @import { FormField, Question } from "./watch.js" */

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

/** Where the tab keeps what has been typed and not yet sent. @param {unknown[]} about What it is for. */
const typedKey = (about) => `purrcat.typed.${JSON.stringify(about)}`;

/** The text stays if sending fails, and through a reload. @param {unknown[]} about What it is for.
 * @param {string} label @param {string} verb @param {(text: string) => Promise<unknown>} send */
export function composer(about, label, verb, send) {
  const key = typedKey(about);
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

/** A question's fields, which are sent as JSON after the option that is pressed.
 * They too stay through a reload. @param {unknown[]} about
 * @param {FormField[]} fields @param {string[]} options @param {(text: string) => Promise<unknown>} send */
function answerForm(about, fields, options, send) {
  const key = typedKey([...about, "form"]);
  const values = new Map(Object.entries(parse(sessionStorage.getItem(key) ?? "{}")));
  const filled = () => JSON.stringify(Object.fromEntries(values));
  const rows = fields.map((field) => {
    const { name, description, required } = field;
    const type = field.options.length ? "select" : fieldType(field.type);
    if (type === "boolean" && !values.has(name)) values.set(name, false);
    const options = field.options.map((value) => ({ label: value, value }));
    const box = control({ name, type, options }, values.get(name), (value) => {
      values.set(name, value);
      sessionStorage.setItem(key, filled());
    });
    box.toggleAttribute("required", required && type !== "boolean");
    return labelled(description || name, box);
  });
  const buttons = (options.length ? options : [""]).map((value) =>
    h("button", { class: "button", value }, value || t("editor.answer")),
  );
  // Enter in a field would press the first option, which is a decision.
  const guard = options.length > 0 && h("button", { disabled: true, hidden: true });
  const form = h(
    "form",
    { class: "slot" },
    guard,
    ...rows,
    h("div", { class: "row wrap" }, ...buttons),
  );
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const option = event.submitter?.getAttribute("value") ?? "";
    form.inert = true;
    await send(`${option} ${filled()}`.trim()).finally(() => form.removeAttribute("inert"));
    sessionStorage.removeItem(key);
  });
  return form;
}

/** @param {unknown[]} about @param {string} title @param {string | undefined} starter
 * @param {Question} question @param {(text: string) => Promise<unknown>} answer */
export function questionBox(about, title, starter, question, answer) {
  const { text, context, options, earlier, only_options, fields } = question;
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
    ...(fields?.length
      ? [answerForm(about, fields, options, answer)]
      : [
          choices.length > 0 && h("div", { class: "row wrap" }, ...choices),
          !(only_options && choices.length) &&
            composer(about, t("editor.your_answer"), t("editor.answer"), answer),
        ]),
  );
}
