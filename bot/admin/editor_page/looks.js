/** The group, and so the colour, and the icon of each node type. */

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { t } from "./words.js";

export const GROUPS = {
  ends: t("editor.group_ends"),
  minds: t("editor.group_minds"),
  data: t("editor.group_data"),
  branches: t("editor.group_branches"),
  files: t("editor.group_files"),
  code: t("editor.group_code"),
  own: t("editor.group_own"),
};

/** @type {[string, keyof typeof GROUPS, import("./icons.js").IconName][]} */
const LOOKS = [
  ["task_input", "ends", "enter"],
  ["task_output", "ends", "leave"],
  ["string", "ends", "text"],
  ["env_loader", "ends", "braces"],
  ["agent_loop", "minds", "spark"],
  ["human_intervention", "minds", "person"],
  ["template_renderer", "data", "text"],
  ["message_card_builder", "data", "text"],
  ["appender", "data", "plus"],
  ["json_builder", "data", "braces"],
  ["json_extractor", "data", "braces"],
  ["skill_info", "data", "box"],
  ["mcp_info", "data", "box"],
  ["if_else_router", "branches", "branch"],
  ["switch_router", "branches", "branch"],
  ["file_writer", "files", "file"],
  ["text_file_reader", "files", "file"],
  ["file_reader", "files", "file"],
  ["html_viewer", "files", "picture"],
  ["image_generator", "files", "picture"],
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

/** @param {string} state */
export function stateChip(state) {
  return h("span", { class: "chip", "data-state": state }, STATES[state]);
}
