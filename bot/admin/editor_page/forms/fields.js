/** A control for each type of field. It reports a value only when a person changes it, and a
 * value that its type cannot show is edited as JSON, so nothing is bent to fit. */

import { Refusal } from "../base/api.js";
import { button, fill, h } from "../base/dom.js";
import { iconButton } from "../base/icons.js";
import { asNumber, asText, isObject, own, parse, pretty, withKey } from "../base/json.js";
import { local, t } from "../base/words.js";
import { choiceLabel } from "../graph/choices.js";
import { entriesIn } from "../graph/graph.js";

/** @import { Field } from "../graph/catalogue.js" */
/** Undefined takes the value away. A list says which `part` of it was edited.
 * @typedef {(value: any, part?: string) => void} Change */
/** @typedef {HTMLInputElement | HTMLTextAreaElement} TextBox */

/** @type {Record<string, string>} */
const COLUMNS = { name: t("editor.name"), value: t("editor.value") };
/** @type {[RegExp, string][]} */
const CONTROLS = [
  [/^(number|float|int(eger)?)$/i, "number"],
  [/^bool(ean)?$/i, "boolean"],
  [/^(array|list|object|dict)$/i, "json"],
];

/** The type of field for a graph's input of this type. @param {string} [type] */
export function fieldType(type = "") {
  return CONTROLS.find(([kind]) => kind.test(type))?.[1] ?? "textarea";
}

/** A value in an input's new type. One that does not fit stays as it is.
 * @param {unknown} value @param {string} [type] */
export function converted(value, type = "any") {
  if (value === undefined || value === null || type === "any") return value;
  try {
    return fieldType(type) === "textarea" ? asText(value) : parse(asText(value));
  } catch {
    return value;
  }
}

/** @param {Field} field */
export function labelOf(field) {
  return local(field, "label") || field.name;
}

/** @param {string} label @param {HTMLElement} control @param {string} [about] */
export function labelled(label, control, about = "") {
  const named = control.matches("input, textarea, select") ? control : null;
  named?.setAttribute("aria-label", label);
  const frame = {
    class: "field",
    role: named ? undefined : "group",
    "aria-label": named ? undefined : label,
  };
  const hint = about && h("small", {}, about);
  return h(named ? "label" : "div", frame, h("span", {}, label), control, hint);
}

/** @param {Field} field @param {any} value @param {Change} change @returns {HTMLElement} */
export function control(field, value, change) {
  const unset = value === undefined || value === null;
  const plain = unset || typeof value !== "object" || !Number.isNaN(asNumber(value));
  if (field.type === "list" && (plain || Array.isArray(value))) return list(field, value, change);
  if (field.name === "answered_by" && field.options?.length && (plain || Array.isArray(value)))
    return answerers(field, value, change);
  if (!plain) return json(field, value, change);
  if (field.type === "boolean") return tick(field, value, change);
  if (field.type === "select") return select(field, value, change);
  if (["string", "textarea", "number"].includes(field.type)) return text(field, value, change);
  return json(field, value, change);
}

/** @param {Field} field @param {any} value @param {Change} change */
function text(field, value, change) {
  const shown = asText(value ?? "");
  const placeholder = asText(field.default ?? "");
  const long = field.type === "textarea" || shown.includes("\n");
  const box = h(long ? "textarea" : "input", { value: shown, placeholder, spellcheck: false });
  if (field.code) box.className = "code";
  return reading(box, value, change, (typed) =>
    field.type === "number" ? numberIn(typed) : typed || undefined,
  );
}

/** @param {string} typed */
function numberIn(typed) {
  const digits = typed.normalize("NFKC").trim();
  if (!digits) return undefined;
  if (/^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$/.test(digits)) return parse(digits);
  throw new Refusal(t("editor.want_number"));
}

/** @param {Field} field @param {any} value @param {Change} change */
function json(field, value, change) {
  const placeholder = field.default ? pretty(field.default) : "JSON";
  const box = h("textarea", {
    class: "json",
    value: pretty(value ?? undefined),
    placeholder,
    spellcheck: false,
  });
  return reading(box, value, change, (typed) => {
    try {
      return typed.trim() ? parse(typed) : undefined;
    } catch (error) {
      throw new Refusal(t("editor.want_json", { cause: /** @type {Error} */ (error).message }));
    }
  });
}

/** While a box's text is refused, the value is what it was before the typing began, and never the
 * part of the text that happened to be valid.
 * @param {TextBox} box @param {unknown} value @param {Change} change @param {(typed: string) => unknown} read */
function reading(box, value, change, read) {
  let [settled, now] = [value, value];
  box.addEventListener("input", () => {
    const last = now;
    try {
      now = read(box.value);
      objectTo(box, "");
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      now = settled;
      objectTo(box, error.message);
    }
    if (now !== last) change(now);
  });
  box.addEventListener("change", () => {
    settled = now;
  });
  return box;
}

/** What there is to say of a text in the side panel that was not taken; blank if there is none. */
export function untaken() {
  /** @type {TextBox | null} */
  const box = document.querySelector(".panel [aria-invalid=true]");
  if (!box) return "";
  return t("editor.not_taken", {
    field: box.ariaLabel ?? "",
    text: box.value,
    why: box.validationMessage,
  });
}

/** Lets a box that is read only when it is left have its say. Refuses if a text is not taken. */
export async function finishTyping() {
  const box = document.activeElement;
  if (box?.matches(".panel input:not([type])")) {
    box.dispatchEvent(new Event("change"));
    await new Promise((resolve) => setTimeout(resolve));
  }
  if (untaken()) throw new Refusal(untaken());
}

/** Says under a box why its text is not taken.
 * @param {TextBox} box @param {string} why */
export function objectTo(box, why) {
  box.setCustomValidity(why);
  box.ariaInvalid = String(!!why);
  if (box.nextElementSibling?.matches(".fault")) box.nextElementSibling.remove();
  if (why) box.after(h("p", { class: "fault" }, why));
}

/** @param {Field} field @param {any} value @param {Change} change */
function tick(field, value, change) {
  const checked = asText(value ?? field.default).toLowerCase() === "true";
  const box = h("input", { type: "checkbox", checked, onchange: () => change(box.checked) });
  return box;
}

/** @param {Field} field @param {any} value @param {Change} change */
function select(field, value, change) {
  const options = (field.options ?? []).map((each) => (isObject(each) ? each : { value: each }));
  const now = value ?? field.default ?? undefined;
  if (!options.some((each) => asText(each.value) === asText(now))) options.unshift({ value: now });
  const rows = options.map((option) => {
    const value = asText(option.value);
    return h(
      "option",
      { value, selected: value === asText(now) },
      asText(local(option, "label") || choiceLabel(value)),
    );
  });
  const box = h("select", { onchange: () => change(options[box.selectedIndex].value) }, ...rows);
  return box;
}

/** One of the field's options, or else a list of people.
 * @param {Field} field @param {any} value @param {Change} change */
function answerers(field, value, change) {
  const options = field.options ?? [];
  const isOption = options.includes(value ?? field.default);
  let named = isOption ? [] : entriesIn(value);
  const people = list({ ...field, default: [] }, named, (edited, part) => {
    named = edited;
    change(edited, part);
  });
  people.hidden = isOption;
  const others = { label: t("editor.choice_people"), value: "people" };
  const choice = select(
    { ...field, options: [...options, others] },
    isOption ? value : others.value,
    (chosen) => {
      people.hidden = chosen !== others.value;
      change(people.hidden ? chosen : named);
    },
  );
  choice.ariaLabel = labelOf(field);
  return h("div", { class: "rows" }, choice, people);
}

/** @param {Field} field @param {any} value @param {Change} change */
function list(field, value, change) {
  const columns = field.item_schema ?? [];
  const single = typeof value === "string" && !columns.length;
  let entries = single ? [value] : entriesIn(value ?? field.default);
  const rows = h("div", { class: "rows" });
  /** @param {any[]} edited @param {string} part */
  const set = (edited, part) => {
    entries = edited;
    change(
      edited.filter((entry) => entry !== "" && pretty(entry) !== "{}"),
      part,
    );
  };
  /** @param {number} index */
  const cells = (index) => {
    if (!columns.length) {
      const cell = control({ name: field.name, type: "string" }, entries[index], (typed) =>
        set(entries.with(index, typed ?? ""), `${index}`),
      );
      cell.ariaLabel = `${labelOf(field)} ${index + 1}`;
      return [cell];
    }
    const entry = () => (isObject(entries[index]) ? entries[index] : { name: entries[index] });
    return columns.map((column) => {
      /** @type {Change} */
      const edit = (typed) =>
        set(entries.with(index, withKey(entry(), column.name, typed)), `${index} ${column.name}`);
      const cell = control(column, own(entry(), column.name), edit);
      const label = local(column, "label") || (own(COLUMNS, column.name) ?? column.name);
      cell.ariaLabel = `${labelOf(field)} ${index + 1} ${label}`;
      if (!cell.getAttribute("placeholder")) cell.setAttribute("placeholder", label);
      return cell.matches("[type=checkbox]")
        ? h("label", { class: "row hint" }, cell, label)
        : cell;
    });
  };
  const add = button(
    t("editor.add"),
    () => {
      entries = [...entries, columns.length ? {} : ""];
      show();
      /** @type {HTMLElement | undefined} */ (rows.lastElementChild?.firstElementChild)?.focus();
    },
    "dashed",
  );
  /** @param {number} index */
  const drop = (index) => {
    set(entries.toSpliced(index, 1), `row ${index} of ${entries.length}`);
    show();
    add.focus();
  };
  const show = () => {
    const made = entries.map((_, index) =>
      h(
        "div",
        { class: columns.length > 2 ? "row entry" : "row" },
        ...cells(index),
        iconButton("close", t("editor.remove"), () => drop(index)),
      ),
    );
    fill(rows, ...made);
  };
  show();
  return h("div", { class: "rows" }, rows, add);
}
