/** Laying a graph out in columns, so that wires run to the right and seldom cross. */

import { snapped, WIDTH } from "./shapes.js";

/** @import { Graph, Point } from "./graph.js" */
/** @import { Shape } from "./shapes.js" */
/** One with no id keeps room for a wire that passes through its column.
 * @typedef {{id?: string, column: number, y: number, height: number, before: Cell[], after: Cell[]}} Cell */

const PITCH = WIDTH + 72;
const GAP = 32;
const SWEEPS = 5;
const LONGEST_LANE = 12;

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
  const grouped = Map.groupBy([...nodes, ...lanes(nodes)], (cell) => cell.column);
  const columns = [...grouped].sort(([a], [b]) => a - b).map(([, column]) => column);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const side = sweep % 2 ? "after" : "before";
    for (const column of sweep % 2 ? columns.toReversed() : columns) settle(column, side);
  }
  return new Map([...cells].map(([id, { column, y }]) => [id, snapped({ x: column * PITCH, y })]));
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

/** @param {Cell[]} cells */
function lanes(cells) {
  /** @type {Cell[]} */
  const made = [];
  for (const from of cells) {
    for (const to of [...from.after]) {
      const span = to.column - from.column;
      if (span < 2 || span > LONGEST_LANE) continue;
      from.after = from.after.filter((each) => each !== to);
      to.before = to.before.filter((each) => each !== from);
      let last = from;
      for (let column = from.column + 1; column < to.column; column++) {
        const lane = { column, y: 0, height: 0, before: [], after: [] };
        link(last, lane);
        made.push(lane);
        last = lane;
      }
      link(last, to);
    }
  }
  return made;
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
