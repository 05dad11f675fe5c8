/** Making elements. A string only ever becomes a text node. */

/** @typedef {Node | string | false | null | undefined} Child */

/** `class`, `role`, `aria-*` and `data-*` are attributes; the rest are properties.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Record<string, unknown>} [properties] @param {...Child} children */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (value === undefined) continue;
    if (/^(class|role|aria-.*|data-.*)$/.test(key)) element.setAttribute(key, String(value));
    else Object.assign(element, { [key]: value });
  }
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren(
    ...children.filter((child) => child !== false).map((child) => child ?? ""),
  );
}

/** @template {keyof SVGElementTagNameMap} K
 * @param {K} tag @param {Record<string, string>} [attributes] @param {...Node} children */
export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

/** @param {string} label @param {() => unknown} onclick @param {string} [look] */
export function button(label, onclick, look = "") {
  return h("button", { type: "button", class: `button ${look}`, onclick: () => onclick() }, label);
}

/** A button that ignores the second click of a double one, which may have been meant for another
 * that stood in its place. @param {string} label @param {() => unknown} onclick */
export function singleButton(label, onclick) {
  /** @param {MouseEvent} event */
  const once = (event) => event.detail > 1 || onclick();
  return h("button", { type: "button", class: "button", onclick: once }, label);
}

/** Sets an attribute only if that changes it, since any write restyles the element.
 * @param {Element} element @param {string} name @param {string | undefined} value */
export function mark(element, name, value) {
  if ((element.getAttribute(name) ?? undefined) === value) return;
  if (value === undefined) element.removeAttribute(name);
  else element.setAttribute(name, value);
}

/** A place that is rebuilt only when what it shows has changed, so focus and typing survive. */
export class Slot {
  element = h("div", { class: "slot" });
  #shown = "";

  /** @param {unknown} key @param {() => Child[]} build */
  show(key, build) {
    const shown = JSON.stringify([key]);
    if (shown !== this.#shown) fill(this.element, ...build());
    this.#shown = shown;
  }
}

/** Enter sends, as in a chat, and Shift with it adds a line.
 * @param {HTMLFormElement} form @param {HTMLButtonElement | undefined} submit */
export function sendOnEnter(form, submit) {
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (!within(event, "textarea")) return;
    event.preventDefault();
    submit?.click();
  });
}

/** @param {Event} event @param {string} selector @returns {HTMLElement | null} */
export function within(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}
