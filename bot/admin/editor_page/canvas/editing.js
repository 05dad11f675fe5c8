/** The edits that the mouse, the keyboard and the buttons share. */

import { pick, toast } from "../base/dialogs.js";
import { t } from "../base/words.js";
import { freeId, idsOf, keyOf, moved, reach, rejoined, without } from "../graph/graph.js";
import { ENDS, withPort } from "../graph/ports.js";
import { givenName, stemOf, titled } from "../graph/titles.js";
import { layOut, WORTH_FOLDING } from "./layout.js";
import {
  boxAround,
  GRID,
  NEW_PORT,
  portLabel,
  snapped,
  TRIGGER,
  touches,
  WIDTH,
} from "./shapes.js";
import { LEGIBLE } from "./viewport.js";

/** @import { Canvas } from "./canvas.js" */
/** @import { Catalogue } from "../graph/catalogue.js" */
/** @import { Edge, Graph, Point } from "../graph/graph.js" */
/** @import { Shape } from "./shapes.js" */
/** @import { Store } from "../graph/store.js" */

const ROOM = { x: WIDTH + 64, y: 160 };
const MOST_READ = 30; // More nodes than this cannot be read on one screen, however they lie.

export class Editing {
  #store;
  #canvas;
  #catalogue;

  /** @param {Store} store @param {Canvas} canvas @param {Catalogue} catalogue */
  constructor(store, canvas, catalogue) {
    this.#catalogue = catalogue;
    this.#store = store;
    this.#canvas = canvas;
  }

  /** @param {string} type @param {Point} [place] */
  add(type, place = this.#freePlace()) {
    const { graph } = this.#store;
    const id = freeId(stemOf(type), idsOf(graph));
    const { x, y } = snapped(place);
    const node = titled(
      { id, type, position: [x, y], config: {} },
      this.#catalogue.types.get(type),
    );
    this.#store.commit({ ...graph, nodes: [...graph.nodes, node] });
    const { view, box } = this.#canvas;
    // All stays in view for as long as it can be read, so that the new node can be wired.
    if (!view.shows(box) && view.zoomFor(box) >= LEGIBLE) view.fit(box);
    this.#canvas.goTo(id);
  }

  /** @param {Edge} edge @param {Edge} [old] The wire that it replaces. */
  connect(edge, old) {
    if (old && keyOf(old) === keyOf(edge)) return;
    const rest = without(this.#store.graph, new Set(), old);
    if (reach(rest, edge.target, "down").has(edge.source))
      return toast(t("editor.cycle"), "refused");
    if (rest.edges.map(keyOf).includes(keyOf(edge))) return toast(t("editor.wired_already"));
    const face = this.#canvas.shapes.get(edge.target)?.face;
    const port = face?.inputs.concat(face.tucked).find((each) => each.name === edge.targetHandle);
    const field = this.#catalogue.types
      .get(face?.type ?? "")
      ?.config.find((each) => each.name === port?.name);
    const [graph, made] = this.#withPorts(rest, { ...old, ...edge });
    this.#store.commit({ ...graph, edges: [...graph.edges, made] });
    if (port?.set && !port.wired && !field?.joins)
      toast(t("editor.overrides", { port: port.name }));
  }

  /** Asks which input a wire is meant for.
   * @param {string} source @param {string} sourceHandle @param {string[]} targets @param {Edge} [old] */
  async offer(source, sourceHandle, targets, old) {
    const upstream = reach(this.#store.graph, source, "up");
    const open = targets.filter((id) => !upstream.has(id));
    if (targets.length && !open.length) return toast(t("editor.cycle"), "refused");
    const inputs = open.flatMap((target) => {
      const { face } = /** @type {Shape} */ (this.#canvas.shapes.get(target));
      const names = [...face.inputs, ...face.tucked]
        .filter((each) => !each.stray)
        .map((each) => each.name);
      return [...new Set([...names, ...(face.grows.inputs ? [NEW_PORT] : []), TRIGGER])].map(
        (targetHandle) => ({
          label: `${face.title} › ${portLabel(targetHandle)}`,
          note: `${face.kind} · ${target}`,
          value: { target, targetHandle },
        }),
      );
    });
    const end = await pick(t("editor.wire_to", { port: portLabel(sourceHandle) }), inputs);
    if (end) this.connect({ source, sourceHandle, ...end }, old);
  }

  /** Wires the selected node by choosing from lists. */
  async wire() {
    const { node } = this.#store;
    const { shapes } = this.#canvas;
    const face = shapes.get(node?.id ?? "")?.face;
    const outputs = face?.outputs.concat(face.onError ?? []).filter((each) => !each.stray) ?? [];
    if (!node || !outputs.length) return toast(t("editor.nothing_to_wire"));
    const ports = outputs.map(({ name, about }) => ({ label: name, note: about, value: name }));
    const output = ports.length > 1 ? await pick(t("editor.wire_from"), ports) : ports[0].value;
    if (output === undefined) return;
    const others = [...shapes.keys()].filter((id) => id !== node.id);
    await this.offer(node.id, output, others);
  }

  /** @param {Shape[]} shapes As they were when the move began.
   * @param {Point} by @param {unknown} cause */
  move(shapes, by, cause) {
    const step = snapped(by);
    const places = new Map(
      shapes.map(({ node, x, y }) => [node.id, { x: x + step.x, y: y + step.y }]),
    );
    this.#store.commit(moved(this.#store.graph, places), cause);
  }

  get chosen() {
    return [...this.#store.selected].flatMap((id) => this.#canvas.shapes.get(id) ?? []);
  }

  remove() {
    const { graph, selected, wire } = this.#store;
    if (selected.size || wire) this.#store.commit(without(graph, selected, wire));
    this.#canvas.focus();
  }

  duplicate() {
    const [{ graph }, { chosen }] = [this.#store, this];
    if (!chosen.length) return;
    const taken = idsOf(graph);
    const names = new Map(chosen.map(({ node }) => [node.id, freeId(node.id, taken)]));
    const { top, bottom } = boxAround(chosen);
    const down = snapped({ x: 0, y: bottom - top + 4 * GRID }).y;
    const nodes = chosen.map(({ node, x, y }) => {
      const schema = this.#catalogue.types.get(node.type);
      const copy = { ...node, id: names.get(node.id) ?? "", position: [x, y + down] };
      return titled(copy, schema, givenName(node, schema));
    });
    const inner = graph.edges.filter((edge) => names.has(edge.source) && names.has(edge.target));
    const edges = [...graph.edges, ...inner.map((edge) => rejoined(edge, names))];
    this.#store.commit({ ...graph, nodes: [...graph.nodes, ...nodes], edges });
    this.#store.select(names.values());
    this.#canvas.view.reveal(boxAround(this.chosen));
    this.#canvas.focus();
  }

  /** Whether the graph is too small to read, and would be much larger if it were laid out. */
  get gainsByTidying() {
    const { view, shapes } = this.#canvas;
    if (view.zoom >= LEGIBLE || shapes.size > MOST_READ) return false;
    const places = layOut(this.#store.graph, shapes);
    const laid = [...shapes].map(([id, shape]) => ({ ...shape, ...places.get(id) }));
    return view.zoomFor(boxAround(laid)) > view.zoom * WORTH_FOLDING;
  }

  tidy() {
    const { graph } = this.#store;
    this.#store.commit(moved(graph, layOut(graph, this.#canvas.shapes)));
    this.#canvas.fit();
  }

  /** Makes the ports that a wire lacks, and names them after its other end.
   * @param {Graph} graph @param {Edge} edge @returns {[Graph, Edge]} */
  #withPorts(graph, edge) {
    const wish = edge.sourceHandle || edge.targetHandle || "value";
    let [grown, made] = [graph, edge];
    for (const side of /** @type {const} */ (["inputs", "outputs"])) {
      const [end, port] = ENDS[side];
      const node = graph.nodes.find((each) => each.id === edge[end]);
      const schema = this.#catalogue.types.get(node?.type ?? "");
      if (edge[port] !== NEW_PORT || !node || !schema) continue;
      const [next, name] = withPort(grown, node, schema, side, wish);
      [grown, made] = [next, { ...made, [port]: name }];
    }
    return [grown, made];
  }

  /** To the right of the selection, or in a new row once a row would not fit the view. With no
   * selection, at the view's top left; lower if that is taken. */
  #freePlace() {
    const { view, shapes } = this.#canvas;
    const [[last], corner] = [this.chosen, view.corner];
    let place = last ? { x: last.x + ROOM.x, y: last.y } : corner;
    const { left, bottom } = this.#canvas.box;
    if (last && (place.x + WIDTH - left) * LEGIBLE > view.room.width)
      place = { x: left, y: bottom + 10 * GRID };
    for (const shape of [...shapes.values()].sort((a, b) => a.y - b.y)) {
      const box = { left: place.x, top: place.y, right: place.x + WIDTH, bottom: place.y + ROOM.y };
      if (touches(shape, box)) place.y = shape.y + shape.face.height + 4 * GRID;
    }
    return place;
  }
}
