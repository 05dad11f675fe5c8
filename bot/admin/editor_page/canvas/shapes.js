/** What each node looks like and how large it is, worked out without measuring the page. */

import { own } from "../base/json.js";
import { local, t } from "../base/words.js";
import { configOf, positionOf } from "../graph/graph.js";
import { listOf } from "../graph/ports.js";
import { summaryOf, triesOf } from "../graph/summaries.js";
import { titleOf } from "../graph/titles.js";

/** @import { Catalogue, Port, Ports, Schema } from "../graph/catalogue.js" */
/** @import { Graph, GraphNode, Point } from "../graph/graph.js" */
/** A stray port is one that a wire uses and the node does not have. One that is `set` has a
 * value in the configuration, and one that is `fixed` belongs to every node of its type.
 * `tucked` inputs have no row on the card.
 * @typedef {{name: string, about: string, required: boolean, wired: boolean, stray: boolean,
 *   set?: boolean, fixed?: boolean}} Socket */
/** @typedef {{title: string, kind: string, type: string, summary: string, height: number,
 *   trigger: boolean, onError?: Socket, tries: string, tucked: Socket[], inputs: Socket[], outputs: Socket[], grows: {inputs: boolean, outputs: boolean}}} Face */
/** @typedef {Point & {node: GraphNode, face: Face, ports?: Ports, wiring: string, key: string}} Shape */
/** @typedef {{left: number, top: number, right: number, bottom: number}} Box */

// canvas.css has the same measures.
export const WIDTH = 208;
export const GRID = 8;
const HEAD = 48;
const FLOW = 38; // From the top to the middle of the row with `trigger`.
const ROW = 22;
const SUMMARY = 26;
const FOOT = 8;
const STARTED_BY = "started_by"; // Every Input node has it, and few wires are meant for it.
const FEW_ROWS = 4;
export const TRIGGER = "trigger";
export const ON_ERROR = "on_error";
/** Stands for a port that is made when a wire reaches it. */
export const NEW_PORT = "";

/** @type {Record<string, string>} */
const LABELS = {
  [NEW_PORT]: `+ ${t("editor.new_port")}`,
  [TRIGGER]: t("editor.trigger"),
  [ON_ERROR]: t("editor.on_error"),
};

/** @param {string} port @returns {string} */
export function portLabel(port) {
  return own(LABELS, port) ?? port;
}

/** A node that has not changed keeps its shape, and one that has only moved keeps its face.
 * @param {Graph} graph @param {Catalogue} catalogue @param {Map<string, Shape>} [before]
 * @param {boolean} [steady] Whether the wires and the catalogue are as they were `before`. */
export function shapesOf(graph, catalogue, before, steady = false) {
  const open = graph.nodes.filter((node) => !steady || before?.get(node.id)?.node !== node);
  const ids = new Set(open.map((node) => node.id));
  const edges = graph.edges.filter((edge) => ids.has(edge.source) || ids.has(edge.target));
  const into = Map.groupBy(edges, (edge) => edge.target);
  const outOf = Map.groupBy(edges, (edge) => edge.source);
  /** @type {Map<string, Shape>} */
  const shapes = new Map();
  for (const node of graph.nodes) {
    const old = before?.get(node.id);
    if (old && !ids.has(node.id)) {
      shapes.set(node.id, old);
      continue;
    }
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
  const config = configOf(node);
  /** @param {string} name */
  const isSet = (name) => (own(config, name) ?? "") !== "";
  // A port's second name is shown only where it is in use.
  const offered = ports?.inputs.filter(
    ({ name, alias }) => !alias || fed.includes(name) || isSet(name),
  );
  const all = sockets(offered, fed).filter((each) => each.name !== TRIGGER);
  for (const socket of all) {
    socket.set = isSet(socket.name);
    socket.fixed = schema?.inputs.some((port) => port.name === socket.name && !port.dynamic_rules);
  }
  const exits = sockets(ports?.outputs, feeding);
  const outputs = exits.filter((each) => each.name !== ON_ERROR);
  const tucked = tuckedOf(all, Math.max(FEW_ROWS, outputs.length));
  const inputs = all.filter((each) => !tucked.includes(each));
  const grows = { inputs: !!listOf(schema, "inputs"), outputs: !!listOf(schema, "outputs") };
  const about = t("editor.new_port_about");
  const unmade = { name: NEW_PORT, about, required: false, wired: false, stray: false };
  if (grows.inputs && !inputs.length) inputs.push(unmade);
  if (grows.outputs && !outputs.some((each) => each.name !== STARTED_BY)) outputs.unshift(unmade);
  const summary = summaryOf(node, schema, fed);
  const rows = Math.max(inputs.length + Math.sign(tucked.length), outputs.length);
  return {
    title: titleOf(node, schema),
    kind: schema ? local(schema, "name") : node.type,
    type: node.type,
    summary,
    height: HEAD + rows * ROW + FOOT + (summary ? SUMMARY : 0),
    trigger: fed.includes(TRIGGER),
    onError: exits.find((each) => each.name === ON_ERROR),
    tries: triesOf(node, schema),
    tucked,
    inputs,
    outputs,
    grows,
  };
}

/** The inputs to leave off a card that has too many: the last of those that the form can fill.
 * @param {Socket[]} inputs @param {number} rows */
function tuckedOf(inputs, rows) {
  const spare = inputs.filter((each) => each.fixed && !each.wired && (each.set || !each.required));
  return inputs.length > rows && spare.length > 1 ? spare.slice(rows - inputs.length - 1) : [];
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

/** Where a wire that is dropped on a node's body goes: never over a value or another wire. With
 * no such place, nowhere. @param {Face} face @param {"inputs" | "outputs"} side
 * @param {string} other The port at the wire's other end. */
export function landing(face, side, other) {
  const real = face[side].filter((each) => !each.stray);
  const free = real.filter((each) => !each.set && !each.wired && each.name !== STARTED_BY);
  const namesake = (side === "inputs" ? free : real).find((each) => each.name === other);
  if (namesake) return namesake.name;
  if (side === "inputs" && ["done", "sent"].includes(other)) return TRIGGER;
  const needed = free.find((each) => each.required || !each.fixed);
  // Of several settings, none is a safe guess.
  const best = needed ?? (free.length === real.length || free.length === 1 ? free[0] : undefined);
  if (best && (needed || !face.tucked.length)) return best.name;
  if (face.grows[side]) return NEW_PORT;
  if (side === "outputs") return real[0]?.name;
  return real.length ? undefined : TRIGGER;
}

/** @param {Shape} shape @param {"inputs" | "outputs"} side @param {string} port @returns {Point} */
export function anchor({ x, y, face }, side, port) {
  const row = face[side].findIndex((each) => each.name === port);
  return {
    x: side === "outputs" ? x + WIDTH : x,
    y: y + (row < 0 ? FLOW : HEAD + (row + 0.5) * ROW),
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
