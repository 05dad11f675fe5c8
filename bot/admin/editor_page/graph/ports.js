/** Ports that a list in the configuration names: making one, and following its name. */

import { asText, isObject, own, withKey } from "../base/json.js";
import { configOf, configured, entriesIn, freeId, undeclared, withNode } from "./graph.js";

/** @import { Schema } from "./catalogue.js" */
/** @import { Edge, Graph, GraphNode } from "./graph.js" */
/** @typedef {"inputs" | "outputs"} Side */

/** @type {Record<Side, ["target", "targetHandle"] | ["source", "sourceHandle"]>} */
export const ENDS = { inputs: ["target", "targetHandle"], outputs: ["source", "sourceHandle"] };

/** The key of the list that names this side's ports, if there is one.
 * @param {Schema | undefined} schema @param {Side} side */
export function listOf(schema, side) {
  const rules = schema?.[side].map((port) => port.dynamic_rules);
  return rules?.find((rule) => rule?.method === "array_map")?.watch_config;
}

/** @param {unknown} list */
export function namesIn(list) {
  const names = entriesIn(list).map((entry) => (isObject(entry) ? entry.name : entry));
  return new Set(names.map((name) => asText(name ?? "").trim()).filter(Boolean));
}

/** Gives the graph with one more port, and what that is called.
 * @param {Graph} graph @param {GraphNode} node @param {Schema} schema @param {Side} side
 * @param {string} wish @returns {[Graph, string]} */
export function withPort(graph, node, schema, side, wish) {
  const key = listOf(schema, side) ?? "";
  const preset = schema.config.find((field) => field.name === key)?.default;
  const entries = entriesIn(own(configOf(node), key) ?? preset);
  const taken = new Set([...namesIn(entries), ...schema[side].map((port) => port.name), "trigger"]);
  const name = freeId(wish, taken);
  return [withNode(graph, node.id, (now) => configured(now, key, [...entries, { name }])), name];
}

/** Sets one key of a node's configuration. If that renames a port, its wires follow, and so does
 * what the graph declares of an input. If it removes one, they go too.
 * @param {Graph} graph @param {string} id @param {Schema | undefined} schema
 * @param {string} key @param {unknown} value @returns {Graph} */
export function reconfigured(graph, id, schema, key, value) {
  const edited = withNode(graph, id, (node) => configured(node, key, value));
  const sides = /** @type {Side[]} */ (["inputs", "outputs"]).filter(
    (side) => listOf(schema, side) === key,
  );
  const node = graph.nodes.find((each) => each.id === id);
  if (!node || !sides.length) return edited;
  const [before, after] = [namesIn(own(configOf(node), key)), namesIn(value)];
  const [gone, [added]] = [before.difference(after), after.difference(before)];
  const [from] = gone;
  const to = gone.size === 1 ? added : undefined;
  /** @param {Edge[]} edges @param {Side} side @returns {Edge[]} */
  const follow = (edges, side) => {
    const [end, port] = ENDS[side];
    return edges.flatMap((edge) => {
      if (edge[end] !== id || !gone.has(edge[port])) return edge;
      return to ? { ...edge, [port]: to } : [];
    });
  };
  /** @type {Graph} */
  const rewired = {
    ...edited,
    edges: gone.size ? sides.reduce(follow, edited.edges) : edited.edges,
  };
  const entry = node.type === "task_input" && own(graph.global_schema, from);
  if (to && entry && !own(graph.global_schema, to))
    rewired.global_schema = withKey(graph.global_schema, to, entry);
  return undeclared(rewired, graph);
}
