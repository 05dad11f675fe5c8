/** A graph as it is written, and the edits to it. An edit copies only what it changes, so unknown
 * keys stay, undo is a list of versions, and what is unchanged is the same object. */

import { asNumber, asText, isObject, own, withKey } from "../base/json.js";

/** @typedef {Record<string, any>} Json */
/** @typedef {{id: string, type: string} & Json} GraphNode */
/** @typedef {{source: string, sourceHandle: string, target: string, targetHandle: string}} Edge */
/** @typedef {{nodes: GraphNode[], edges: Edge[]} & Json} Graph */
/** @typedef {{x: number, y: number}} Point */

/** @returns {Graph} */
export function emptyGraph() {
  return { version: "2.0", name: "", description: "", nodes: [], edges: [] };
}

/** @param {GraphNode} node @returns {Json} */
export function configOf(node) {
  return { ...node.data, ...node.config };
}

/** @param {GraphNode} node @returns {Point | null} */
export function positionOf({ position }) {
  const [x, y] = [position?.x ?? position?.[0], position?.y ?? position?.[1]].map((each) =>
    typeof each === "string" ? Number.parseFloat(each) : asNumber(each),
  );
  return Number.isFinite(x + y) ? { x, y } : null;
}

/** The entries of `[{"name": "a"}]`, also when written `["a"]` or `"a, b"`.
 * @param {unknown} value @returns {any[]} */
export function entriesIn(value) {
  if (Array.isArray(value)) return value;
  const words = typeof value === "string" ? value.split(/[,，\n]/) : [];
  return words.map((word) => word.trim()).filter(Boolean);
}

/** The run's inputs: those declared, and those that only an Input node names.
 * @param {Graph} graph @returns {Map<string, Json>} */
export function inputsOf(graph) {
  const named = graph.nodes
    .filter((node) => node.type === "task_input")
    .flatMap((node) => entriesIn(configOf(node).global_vars))
    .map((entry) => (isObject(entry) ? entry : { name: entry }));
  const inputs = new Map();
  for (const { name, type, required } of named) {
    const word = asText(name ?? "").trim();
    if (word) inputs.set(word, { type: type || "any", required: required !== false });
  }
  for (const [name, entry] of Object.entries(graph.global_schema ?? {})) inputs.set(name, entry);
  return inputs;
}

/** Drops what a graph declares of the inputs that its Input nodes named `before`, and no longer do.
 * @param {Graph} graph @param {Graph} before @returns {Graph} */
export function undeclared(graph, before) {
  const [was, now] = [before, graph].map((each) => inputsOf({ ...each, global_schema: {} }));
  const entries = Object.entries(graph.global_schema ?? {});
  const kept = entries.filter(([name]) => now.has(name) || !was.has(name));
  if (kept.length === entries.length) return graph;
  return { ...graph, global_schema: Object.fromEntries(kept) };
}

/** @param {Graph} graph @param {string} id @param {(node: GraphNode) => GraphNode} edit */
export function withNode(graph, id, edit) {
  return { ...graph, nodes: graph.nodes.map((node) => (node.id === id ? edit(node) : node)) };
}

/** `config` may be called `data`; a value goes where the file keeps it.
 * @param {GraphNode} node @param {string} key @param {unknown} value */
export function configured(node, key, value) {
  const holders = ["config", "data"].filter((each) => own(node[each], key) !== undefined);
  if (!holders.length) holders.push(node.data && !node.config ? "data" : "config");
  let edited = node;
  for (const each of holders) edited = withKey(edited, each, withKey(node[each], key, value));
  return edited;
}

/** @param {Graph} graph @param {Map<string, Point>} places @returns {Graph} */
export function moved(graph, places) {
  const nodes = graph.nodes.map((node) => {
    const [to, from] = [places.get(node.id), positionOf(node)];
    if (!to || (to.x === from?.x && to.y === from.y)) return node;
    const { position } = node;
    const rest = Array.isArray(position) ? position.slice(2) : [];
    return {
      ...node,
      position: isObject(position) ? { ...position, ...to } : [to.x, to.y, ...rest],
    };
  });
  return nodes.some((node, index) => node !== graph.nodes[index]) ? { ...graph, nodes } : graph;
}

/** Takes the id, too. @param {string} wish @param {Set<string>} taken */
export function freeId(wish, taken) {
  const stem = wish.replace(/_\d+$/, "");
  let id = wish;
  for (let count = 2; taken.has(id); count++) id = `${stem}_${count}`;
  taken.add(id);
  return id;
}

/** @param {Graph} graph */
export function idsOf(graph) {
  return new Set(graph.nodes.map((node) => node.id));
}

/** @param {Edge} edge @param {Map<string, string>} names @returns {Edge} */
export function rejoined(edge, names) {
  const [source, target] = [edge.source, edge.target].map((id) => names.get(id) ?? id);
  return source === edge.source && target === edge.target ? edge : { ...edge, source, target };
}

/** @param {Graph} graph @param {string} id @param {string} to @returns {Graph} */
export function renamed(graph, id, to) {
  const edges = graph.edges.map((edge) => rejoined(edge, new Map([[id, to]])));
  return { ...withNode(graph, id, (node) => ({ ...node, id: to })), edges };
}

/** @param {Graph} graph @param {Set<string>} ids @param {Edge | null} [wire] @returns {Graph} */
export function without(graph, ids, wire) {
  /** @param {Edge} edge */
  const stays = (edge) => edge !== wire && !ids.has(edge.source) && !ids.has(edge.target);
  const nodes = graph.nodes.filter((node) => !ids.has(node.id));
  return undeclared({ ...graph, nodes, edges: graph.edges.filter(stays) }, graph);
}

/** A node and all that it leads to, or all that leads to it.
 * @param {Graph} graph @param {string} id @param {"down" | "up"} way */
export function reach(graph, id, way) {
  const next = Map.groupBy(graph.edges, (edge) => (way === "down" ? edge.source : edge.target));
  const found = new Set([id]);
  for (const node of found) {
    for (const edge of next.get(node) ?? []) found.add(way === "down" ? edge.target : edge.source);
  }
  return found;
}

/** @param {Edge} edge */
export function keyOf(edge) {
  return JSON.stringify([edge.source, edge.sourceHandle, edge.target, edge.targetHandle]);
}
