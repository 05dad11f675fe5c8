/** The page's texts, from the service's two catalogues. */

const catalogues = await (await fetch("/editor/words.json")).json();

/** @type {"en" | "zh"} */
export const language =
  (localStorage.getItem("purrcat.language") ?? catalogues.language) === "zh" ? "zh" : "en";

/** @param {string} key @param {Record<string, string | number>} [values] @returns {string} */
export function t(key, values = {}) {
  /** @type {string} */
  const text = catalogues[language][key.replace("editor.", "")];
  return text.replace(/\{(\w+)\}/g, (_, name) => String(values[name]));
}

/** A schema's `name` or `description`, which may have a `-zh` twin.
 * @param {Record<string, any>} described @param {string} key @returns {string} */
export function local(described, key) {
  return (language === "zh" && described[`${key}-zh`]) || described[key] || "";
}

/** @param {number} milliseconds */
export function dated(milliseconds) {
  return new Date(milliseconds).toLocaleString(language, {
    dateStyle: "medium",
    timeStyle: "short",
  });
}

/** @param {number} milliseconds */
export function timed(milliseconds) {
  return new Date(milliseconds).toLocaleTimeString(language, { hourCycle: "h23" });
}

/** @param {string[]} names */
export function listed(names) {
  return new Intl.ListFormat(language).format(names.map((name) => `“${name}”`));
}

/** The service escapes names for a chat's Markdown. @param {string} message */
export function unescaped(message) {
  return message.replace(/\\([\\`*[\]<|~_])/g, "$1");
}

export function switchLanguage() {
  localStorage.setItem("purrcat.language", language === "zh" ? "en" : "zh");
  location.reload();
}
