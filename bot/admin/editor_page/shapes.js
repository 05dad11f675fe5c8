/** What each node looks like and how large it is, worked out without measuring the page. */

import { configOf, positionOf, titleOf } from "./graph.js";
import { own } from "./json.js";
import { local } from "./words.js";

/** @import { Catalogue, Port, Ports, Schema } from "./catalogue.js" */
/** @import { Graph, GraphNode, Point } from "./graph.js" */
/** A stray port is one that a wire uses and the node does not have.
 * @typedef {{name: string, about: string, required: boolean, wired: boolean, stray: boolean}} Socket */
/** @typedef {{title: string, kind: string, type: string, summary: string, height: number,
 *   trigger: boolean, inputs: Socket[], outputs: Socket[]}} Face */
/** @typedef {Point & {node: GraphNode, face: Face, ports?: Ports, wiring: string, key: string}} Shape */
/** @typedef {{left: number, top: number, right: number, bottom: number}} Box */

// canvas.css has the same measures.
export const WIDTH = 208;
export const GRID = 8;
const HEAD = 48;
const ROW = 22;
const SUMMARY = 26;
const FOOT = 8;
export const TRIGGER = "trigger";

/** A node that has not changed keeps its shape, and one that has only moved keeps its face.
 * @param {Graph} graph @param {Catalogue} catalogue @param {Map<string, Shape>} [before] */
export function shapesOf(graph, catalogue, before) {
  const into = Map.groupBy(graph.edges, (edge) => edge.target);
  const outOf = Map.groupBy(graph.edges, (edge) => edge.source);
  /** @type {Map<string, Shape>} */
  const shapes = new Map();
  for (const node of graph.nodes) {
    const old = before?.get(node.id);
    const fed = into.get(node.id)?.map((edge) => edge.targetHandle) ?? [];
    const feeding = outOf.get(node.id)?.map((edge) => edge.sourceHandle) ?? [];
    const schema = catalogue.types.get(node.type);
    const kept = old?.node.type === node.type ? old.ports : undefined;
    const ports = catalogue.portsOf(node) ?? kept ?? schema;
    const wiring = `${fed.join("\n")}\0${feeding.join("\n")}`;
    if (old?.node === node && old.ports === ports && old.wiring === wiring) {
      shapes.set(node.id, old);
      continue;
    }
    const fresh = faceOf(node, schema, ports, fed, feeding);
    const key = JSON.stringify(fresh);
    const face = old?.key === key ? old.face : fresh;
    shapes.set(node.id, {
      ...(positionOf(node) ?? { x: 0, y: 0 }),
      node,
      face,
      ports,
      wiring,
      key,
    });
  }
  return shapes;
}

/** @param {GraphNode} node @param {Schema | undefined} schema @param {Ports | undefined} ports
 * @param {string[]} fed @param {string[]} feeding @returns {Face} */
function faceOf(node, schema, ports, fed, feeding) {
  const inputs = sockets(ports?.inputs, fed).filter((each) => each.name !== TRIGGER);
  const outputs = sockets(ports?.outputs, feeding);
  const summary = summaryOf(node, schema);
  const rows = Math.max(inputs.length, outputs.length);
  return {
    title: titleOf(node),
    kind: schema ? local(schema, "name") : node.type,
    type: node.type,
    summary,
    height: HEAD + rows * ROW + FOOT + (summary ? SUMMARY : 0),
    trigger: fed.includes(TRIGGER),
    inputs,
    outputs,
  };
}

/** @param {Port[] | undefined} ports @param {string[]} wired @returns {Socket[]} */
function sockets(ports, wired) {
  const real = new Map(
    ports?.filter((port) => !port.dynamic_rules).map((port) => [port.name, port]),
  );
  return [...new Set([...real.keys(), ...wired])].map((name) => ({
    name,
    about: local(real.get(name) ?? {}, "description"),
    required: !!real.get(name)?.required,
    wired: wired.includes(name),
    stray: !real.has(name),
  }));
}

/** The first text of its configuration. @param {GraphNode} node @param {Schema} [schema] */
function summaryOf(node, schema) {
  const config = configOf(node);
  const text = schema?.config
    .filter((field) => field.type !== "select" && !/key|token|secret|password/i.test(field.name))
    .map((field) => own(config, field.name))
    .find((value) => typeof value === "string" && value.trim());
  return String(text ?? "")
    .trim()
    .slice(0, 80)
    .replace(/\s+/g, " ");
}

/** @param {Shape} shape @param {"inputs" | "outputs"} side @param {string} port @returns {Point} */
export function anchor({ x, y, face }, side, port) {
  const row = face[side].findIndex((each) => each.name === port);
  return {
    x: side === "outputs" ? x + WIDTH : x,
    y: y + (row < 0 ? HEAD / 2 : HEAD + (row + 0.5) * ROW),
  };
}

/** @param {Shape[]} shapes @returns {Box} */
export function boxAround(shapes) {
  return {
    left: Math.min(...shapes.map((each) => each.x)),
    top: Math.min(...shapes.map((each) => each.y)),
    right: Math.max(...shapes.map((each) => each.x + WIDTH)),
    bottom: Math.max(...shapes.map((each) => each.y + each.face.height)),
  };
}

/** @param {Shape} shape @param {Box} box */
export function touches({ x, y, face }, box) {
  return x < box.right && x + WIDTH > box.left && y < box.bottom && y + face.height > box.top;
}

/** @param {Point} point @returns {Point} */
export function snapped({ x, y }) {
  return { x: Math.round(x / GRID) * GRID || 0, y: Math.round(y / GRID) * GRID || 0 };
}
