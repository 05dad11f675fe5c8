/** The words for the values that the built-in forms offer. */

import { own } from "../base/json.js";
import { t } from "../base/words.js";

const LABELS = {
  "==": t("editor.choice_equals"),
  "!=": t("editor.choice_differs"),
  ">": t("editor.choice_more"),
  "<": t("editor.choice_less"),
  ">=": t("editor.choice_at_least"),
  "<=": t("editor.choice_at_most"),
  contains: t("editor.choice_contains"),
  not_contains: t("editor.choice_not_contains"),
  startswith: t("editor.choice_startswith"),
  endswith: t("editor.choice_endswith"),
  is_empty: t("editor.choice_is_empty"),
  not_empty: t("editor.choice_not_empty"),
  regex_match: t("editor.choice_regex_match"),
  starter: t("editor.choice_starter"),
  owner: t("editor.choice_owner"),
  admins: t("editor.choice_admins"),
  anyone: t("editor.choice_anyone"),
  user: t("editor.choice_user"),
  system: t("editor.choice_system"),
  assistant: t("editor.choice_assistant"),
  any: t("editor.choice_any"),
  string: t("editor.choice_string"),
  number: t("editor.choice_number"),
  integer: t("editor.choice_integer"),
  boolean: t("editor.choice_boolean"),
  array: t("editor.choice_array"),
  object: t("editor.choice_object"),
  true: t("editor.choice_true"),
  false: t("editor.choice_false"),
};

/** @param {string} value @returns {string} */
export function choiceLabel(value) {
  return own(LABELS, value) ?? value;
}
