/** Laying a graph out in columns, so that wires run to the right and seldom cross. A long graph is
 * folded into rows, as text is. */

import { snapped, WIDTH } from "./shapes.js";
import { LEGIBLE } from "./viewport.js";

/** @import { Graph, Point } from "../graph/graph.js" */
/** @import { Shape } from "./shapes.js" */
/** @typedef {{id: string, column: number, y: number, height: number, before: Cell[], after: Cell[]}} Cell */

const PITCH = WIDTH + 72;
const GAP = 40;
const ROW_GAP = 88;
const SWEEPS = 5;
/** About what a laptop's screen leaves for the canvas. */
const SCREEN = { width: 870, height: 570 };
export const WORTH_FOLDING = 1.25;

/** @param {Graph} graph @param {Map<string, Shape>} shapes @returns {Map<string, Point>} */
export function layOut(graph, shapes) {
  /** @type {Map<string, Cell>} */
  const cells = new Map();
  for (const [id, { face }] of shapes) {
    cells.set(id, { id, column: 0, y: 0, height: face.height, before: [], after: [] });
  }
  for (const edge of graph.edges) {
    const [from, to] = [cells.get(edge.source), cells.get(edge.target)];
    if (from && to && from !== to && !from.after.includes(to)) link(from, to);
  }
  const nodes = [...cells.values()];
  rank(nodes);
  const grouped = Map.groupBy(nodes, (cell) => cell.column);
  const columns = [...grouped].sort(([a], [b]) => a - b).map(([, column]) => column);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const side = sweep % 2 ? "after" : "before";
    for (const column of sweep % 2 ? columns.toReversed() : columns) settle(column, side);
  }
  const strip = folded(columns, columns.length);
  if (strip.zoom >= LEGIBLE) return strip.places;
  const folds = columns.slice(2).map((_, index) => folded(columns, index + 2));
  const [best] = folds.sort((a, b) => b.zoom - a.zoom);
  return (best?.zoom > strip.zoom * WORTH_FOLDING ? best : strip).places;
}

/** The places with `count` columns in a row, and the zoom at which they would fit a screen.
 * @param {Cell[][]} columns @param {number} count */
function folded(columns, count) {
  /** @type {Map<string, Point>} */
  const places = new Map();
  let top = 0;
  for (let first = 0; first < columns.length; first += count) {
    const row = columns.slice(first, first + count);
    const cells = row.flat();
    const shift = top - Math.min(...cells.map((cell) => cell.y));
    for (const [index, column] of row.entries()) {
      for (const { id, y } of column) places.set(id, snapped({ x: index * PITCH, y: y + shift }));
    }
    top = Math.max(...cells.map((cell) => cell.y + cell.height)) + shift + ROW_GAP;
  }
  return {
    places,
    zoom: Math.min(SCREEN.width / ((count - 1) * PITCH + WIDTH), SCREEN.height / (top - ROW_GAP)),
  };
}

/** @param {Cell} from @param {Cell} to */
function link(from, to) {
  from.after.push(to);
  to.before.push(from);
}

/** Each comes after all that feed it; one that nothing feeds stands just before its first use.
 * A cycle, which only a file can bring, is entered at its first node. @param {Cell[]} cells */
function rank(cells) {
  const waiting = new Map(cells.map((cell) => [cell, cell.before.length]));
  const sources = cells.filter((cell) => !cell.before.length);
  const done = new Set();
  for (const start of [...sources, ...cells]) {
    const ready = done.has(start) ? [] : [start];
    for (const cell of ready) {
      done.add(cell);
      for (const next of cell.after.filter((each) => !done.has(each))) {
        next.column = Math.max(next.column, cell.column + 1);
        waiting.set(next, (waiting.get(next) ?? 0) - 1);
        if (!waiting.get(next)) ready.push(next);
      }
    }
  }
  for (const cell of sources.filter((each) => each.after.length)) {
    cell.column = Math.min(...cell.after.map((next) => next.column)) - 1;
  }
}

/** Puts each cell as near to the middle of its neighbours as the others leave room for.
 * @param {Cell[]} column @param {"before" | "after"} side */
function settle(column, side) {
  /** @param {number[]} values */
  const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
  const wishes = column.map((cell) => {
    const near = cell[side].length ? cell[side] : [cell];
    return { cell, middle: mean(near.map((each) => each.y + each.height / 2)) };
  });
  let floor = -Infinity;
  for (const { cell, middle } of wishes.sort((a, b) => a.middle - b.middle)) {
    cell.y = Math.max(floor, middle - cell.height / 2);
    floor = cell.y + cell.height + GAP;
  }
  const drift = mean(wishes.map(({ cell, middle }) => cell.y + cell.height / 2 - middle));
  for (const cell of column) cell.y -= drift;
}
