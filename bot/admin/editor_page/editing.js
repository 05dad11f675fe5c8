/** The edits that the mouse, the keyboard and the buttons share. */

import { pick, toast } from "./dialogs.js";
import { freeId, idsOf, keyOf, moved, reach, rejoined, without } from "./graph.js";
import { layOut } from "./layout.js";
import { boxAround, GRID, snapped, TRIGGER, touches, WIDTH } from "./shapes.js";
import { t } from "./words.js";

/** @import { Canvas } from "./canvas.js" */
/** @import { Edge, Point } from "./graph.js" */
/** @import { Shape } from "./shapes.js" */
/** @import { Store } from "./store.js" */

const ROOM = { x: WIDTH + 64, y: 160 };

export class Editing {
  #store;
  #canvas;

  /** @param {Store} store @param {Canvas} canvas */
  constructor(store, canvas) {
    this.#store = store;
    this.#canvas = canvas;
  }

  /** @param {string} type @param {Point} [place] */
  add(type, place = this.#freePlace()) {
    const { graph } = this.#store;
    const id = freeId(type.replace(/^task_/, "").split("_")[0] || type, idsOf(graph));
    const { x, y } = snapped(place);
    const node = { id, type, position: [x, y], config: {} };
    this.#store.commit({ ...graph, nodes: [...graph.nodes, node] });
    this.#canvas.goTo(id);
  }

  /** @param {Edge} edge */
  connect(edge) {
    const { graph } = this.#store;
    if (reach(graph, edge.target, "down").has(edge.source)) toast(t("editor.cycle"), "bad");
    else if (graph.edges.map(keyOf).includes(keyOf(edge))) toast(t("editor.wired_already"));
    else this.#store.commit({ ...graph, edges: [...graph.edges, edge] });
  }

  /** Wires the selected node by choosing from lists. */
  async wire() {
    const { node, graph } = this.#store;
    const { shapes } = this.#canvas;
    const outputs = shapes.get(node?.id ?? "")?.face.outputs.filter((each) => !each.stray) ?? [];
    if (!node || !outputs.length) return toast(t("editor.nothing_to_wire"));
    const ports = outputs.map(({ name, about }) => ({ label: name, note: about, value: name }));
    const output = ports.length > 1 ? await pick(t("editor.wire_from"), ports) : ports[0].value;
    if (output === undefined) return;
    const upstream = reach(graph, node.id, "up");
    const inputs = [...shapes]
      .filter(([id]) => !upstream.has(id))
      .flatMap(([target, { face }]) =>
        [...face.inputs.filter((each) => !each.stray).map((each) => each.name), TRIGGER].map(
          (targetHandle) => ({
            label: `${face.title} › ${targetHandle}`,
            note: `${face.kind} · ${target}`,
            value: { target, targetHandle },
          }),
        ),
      );
    const end = await pick(t("editor.wire_to", { port: output }), inputs);
    if (end) this.connect({ source: node.id, sourceHandle: output, ...end });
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
      return { ...node, id: names.get(node.id) ?? "", position: [x, y + down] };
    });
    const inner = graph.edges.filter((edge) => names.has(edge.source) && names.has(edge.target));
    const edges = [...graph.edges, ...inner.map((edge) => rejoined(edge, names))];
    this.#store.commit({ ...graph, nodes: [...graph.nodes, ...nodes], edges });
    this.#store.select(names.values());
    this.#canvas.view.reveal(boxAround(this.chosen));
    this.#canvas.focus();
  }

  tidy() {
    const { graph } = this.#store;
    this.#store.commit(moved(graph, layOut(graph, this.#canvas.shapes)));
    this.#canvas.fit();
  }

  /** To the right of the selection, else in the middle of the view; lower if that is taken. */
  #freePlace() {
    const { view, shapes } = this.#canvas;
    const [[last], middle] = [this.chosen, view.placeAt(view.middle)];
    const place = last
      ? { x: last.x + ROOM.x, y: last.y }
      : { x: middle.x - WIDTH / 2, y: middle.y - ROOM.y / 2 };
    for (const shape of [...shapes.values()].sort((a, b) => a.y - b.y)) {
      const box = { left: place.x, top: place.y, right: place.x + WIDTH, bottom: place.y + ROOM.y };
      if (touches(shape, box)) place.y = shape.y + shape.face.height + 4 * GRID;
    }
    return place;
  }
}
