/** JSON that comes out as it went in: a number that JavaScript would respell keeps its text. */

const exact = /** @type {any} */ (JSON);

export const keepsNumbers = "rawJSON" in JSON;

/** @param {string} text @returns {any} */
export function parse(text) {
  /** @param {string} _ @param {unknown} value @param {{source: string}} context */
  const revive = (_, value, context) =>
    typeof value === "number" && String(value) !== context.source
      ? exact.rawJSON(context.source)
      : value;
  return exact.parse(text, keepsNumbers ? revive : undefined);
}

/** @param {unknown} value @returns {string} */
export function pretty(value) {
  return JSON.stringify(value, null, 2) ?? "";
}

/** @param {unknown} value */
export function asText(value) {
  return typeof value === "string" ? value : pretty(value);
}

/** NaN for what is no number. @param {any} value @returns {number} */
export function asNumber(value) {
  return typeof value === "number" ? value : Number(value?.rawJSON);
}

/** @param {unknown} value @returns {value is Record<string, any>} */
export function isObject(value) {
  return !!value && typeof value === "object" && !Array.isArray(value) && !exact.isRawJSON(value);
}

/** A copy with one key set, or without it if the value is undefined.
 * @template {Record<string, any>} T
 * @param {T} object @param {string} key @param {unknown} value @returns {T} */
export function withKey(object, key, value) {
  const copy = { ...object, [key]: value };
  if (value === undefined) delete copy[key];
  return copy;
}

/** What an object holds itself: a key may be called `constructor`.
 * @param {Record<string, any> | undefined} object @param {string} key */
export function own(object, key) {
  return object && Object.hasOwn(object, key) ? object[key] : undefined;
}
