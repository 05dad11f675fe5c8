/** What a node is called. One that nobody has named is called after its type, in the page's language. */

import { local } from "../base/words.js";
import { configOf } from "./graph.js";

/** @import { Schema } from "./catalogue.js" */
/** @import { GraphNode } from "./graph.js" */

/** What a new node's id begins with. @param {string} type */
export function stemOf(type) {
  return type === "for_each" ? type : type.replace(/^task_/, "").split("_")[0] || type;
}

/** The name that a person gave it; blank if none. @param {GraphNode} node @param {Schema} [schema] */
export function givenName(node, schema) {
  const name = node.name || configOf(node).name;
  if (typeof name !== "string") return "";
  const isUsual = [schema?.name, schema?.["name-zh"]].some(
    (each) => each && name === numbered(each, node),
  );
  return isUsual && isNumbered(node) ? "" : name;
}

/** @param {GraphNode} node @param {Schema} [schema] @returns {string} */
export function titleOf(node, schema) {
  const usual = schema && isNumbered(node) && numbered(local(schema, "name"), node);
  return givenName(node, schema) || usual || node.id;
}

/** A new node or a copy with its title written down, since a chat would show only its id.
 * @param {GraphNode} node @param {Schema | undefined} schema @param {string} [given] */
export function titled(node, schema, given = "") {
  return given || !isNumbered(node)
    ? node
    : { ...node, name: titleOf({ ...node, name: "" }, schema) };
}

/** Whether its id is one that the page makes. @param {GraphNode} node */
function isNumbered({ id, type }) {
  return id.replace(/_\d+$/, "") === stemOf(type);
}

/** @param {string} name @param {GraphNode} node */
function numbered(name, { id }) {
  return name && name + (id.match(/_\d+$/)?.[0].replace("_", " ") ?? "");
}
