/** The line on a card that tells what its node does. */

import { asNumber, asText, own } from "../base/json.js";
import { t } from "../base/words.js";
import { choiceLabel } from "./choices.js";
import { configOf } from "./graph.js";

/** @import { Schema } from "./catalogue.js" */
/** @import { GraphNode } from "./graph.js" */
/** Gives a setting as text, or its port's name if a wire gives it.
 * @typedef {(name: string) => string} Setting */

const LONGEST = 80;

/** @type {Record<string, (setting: Setting) => string>} */
const SUMMARIES = {
  if_else_router(setting) {
    const test = setting("operator") || "==";
    return `${choiceLabel(test)} ${test.endsWith("_empty") ? "" : setting("var_b") || "“”"}`;
  },
  http_request: (setting) =>
    setting("url") && `${setting("method") || "GET"} ${setting("url").replace(/^https?:../, "")}`,
  mcp_call: (setting) => [setting("server"), setting("tool")].filter(Boolean).join(" › "),
  delay: (setting) =>
    setting("until") ||
    (Number(setting("seconds")) ? t("editor.seconds", { count: setting("seconds") }) : ""),
};

/** By default, the first text of its configuration that no wire overrides.
 * @param {GraphNode} node @param {Schema | undefined} schema @param {string[]} fed */
export function summaryOf(node, schema, fed) {
  const config = configOf(node);
  /** @type {Setting} */
  const setting = (name) => (fed.includes(name) ? name : asText(own(config, name) ?? ""));
  const text =
    own(SUMMARIES, node.type)?.(setting) ??
    schema?.config
      .filter((field) => field.type !== "select" && !/key|token|secret|password/i.test(field.name))
      .filter((field) => field.joins || !fed.includes(field.name))
      .map((field) => own(config, field.name))
      .find((value) => typeof value === "string" && value.trim());
  return String(text ?? "")
    .trim()
    .slice(0, LONGEST)
    .replace(/\s+/g, " ");
}

/** Its retries and its time limit, in a few signs. @param {GraphNode} node @param {Schema | undefined} schema */
export function triesOf(node, schema) {
  const [retries, timeout] = ["retries", "timeout"].map((name) =>
    schema?.config.some((field) => field.name === name && field.common)
      ? asNumber(own(configOf(node), name))
      : 0,
  );
  return [retries && `↻${retries}`, timeout && t("editor.seconds", { count: timeout })]
    .filter(Boolean)
    .join(" ");
}
