/** The group, and so the colour, and the icon of each node type. */

import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { t } from "../base/words.js";

export const GROUPS = {
  ends: t("editor.group_ends"),
  minds: t("editor.group_minds"),
  branches: t("editor.group_branches"),
  code: t("editor.group_code"),
  data: t("editor.group_data"),
  files: t("editor.group_files"),
  own: t("editor.group_own"),
};

/** @type {[string, keyof typeof GROUPS, import("../base/icons.js").IconName][]} */
const LOOKS = [
  ["task_input", "ends", "enter"],
  ["task_output", "ends", "leave"],
  ["string", "ends", "text"],
  ["env_loader", "ends", "braces"],
  ["agent_loop", "minds", "spark"],
  ["llm_call", "minds", "speech"],
  ["human_intervention", "minds", "person"],
  ["send_message", "minds", "send"],
  ["template_renderer", "data", "text"],
  ["message_card_builder", "data", "text"],
  ["appender", "data", "plus"],
  ["json_builder", "data", "braces"],
  ["json_extractor", "data", "braces"],
  ["skill_info", "data", "box"],
  ["mcp_info", "data", "box"],
  ["if_else_router", "branches", "branch"],
  ["switch_router", "branches", "branch"],
  ["for_each", "branches", "repeat"],
  ["subgraph", "branches", "layout"],
  ["delay", "branches", "clock"],
  ["file_writer", "files", "file"],
  ["text_file_reader", "files", "file"],
  ["file_reader", "files", "file"],
  ["table_reader", "files", "file"],
  ["table_writer", "files", "file"],
  ["html_viewer", "files", "picture"],
  ["image_generator", "files", "picture"],
  ["http_request", "code", "globe"],
  ["mcp_call", "code", "box"],
  ["python_runner", "code", "code"],
  ["command", "code", "code"],
];

/** @param {string} type */
export function lookOf(type) {
  const rank = LOOKS.findIndex(([each]) => each === type);
  return { rank, group: LOOKS[rank]?.[1] ?? "own", icon: LOOKS[rank]?.[2] ?? "box" };
}

/** @param {string} type */
export function emblem(type) {
  const look = lookOf(type);
  return h("span", { class: "emblem", "data-group": look.group }, icon(look.icon));
}

/** @type {Record<string, string>} */
export const STATES = {
  READY: t("editor.state_ready"),
  RUNNING: t("editor.state_running"),
  WAITING: t("editor.state_waiting"),
  COMPLETED: t("editor.state_completed"),
  ERROR: t("editor.state_error"),
  SKIPPED: t("editor.state_skipped"),
  CANCELLED: t("editor.state_cancelled"),
};

/** @param {string} state @param {string} [words] */
export function stateChip(state, words = STATES[state]) {
  return h("span", { class: "chip", "data-state": state }, words);
}

/** The state that a node is shown in, and the words for it.
 * @param {import("../runs/watch.js").Standing} standing @returns {[string, string]} */
export function shownState({ state, error, children }) {
  if (state === "COMPLETED" && error) return ["HANDLED", t("editor.state_handled")];
  if (!children || children.total < 2) return [state, STATES[state]];
  const { done, total } = children;
  return [state, `${STATES[state]} · ${t("editor.done_of", { done, total })}`];
}
