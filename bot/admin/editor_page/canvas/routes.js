/** The line that a wire takes: a curve, or a detour round the cards that a curve would cross. */

import { anchor, touches, WIDTH } from "./shapes.js";

/** @import { Edge, Point } from "../graph/graph.js" */
/** @import { Box, Shape } from "./shapes.js" */
/** A straight piece of a detour. Only wires from one output, which is its `net`, may share it.
 * @typedef {Box & {net: string}} Lane */
/** @typedef {{line: string, box: Box, lanes: Lane[]}} Route */

const CORNER = 10;
const CLEARANCE = 16;
const SPACING = 8;
const MOST_LANES = 8;
const PROBE = 12;
const MOST_PROBES = 200;
const MOST_LEVELS = 16;
const CROSSING = 2000; // How much longer a way may be to spare one card.

/** @param {Point} from @param {Point} to */
const pullOf = (from, to) => Math.max(32, Math.abs(to.x - from.x) / 2);

/** @param {Point} from @param {Point} to */
export function curve(from, to) {
  const pull = pullOf(from, to);
  return `M${from.x} ${from.y}C${from.x + pull} ${from.y} ${to.x - pull} ${to.y} ${to.x} ${to.y}`;
}

/** @param {Edge} edge @param {Shape} source @param {Shape} target
 * @param {Shape[]} shapes @param {Lane[]} taken By the other wires. @returns {Route} */
export function route(edge, source, target, shapes, taken) {
  const from = anchor(source, "outputs", edge.sourceHandle);
  const to = anchor(target, "inputs", edge.targetHandle);
  const box = spanning([from, to]);
  const between = shapes.filter((each) => touches(each, box) && each !== source && each !== target);
  if (to.x > from.x && !crosses(from, to, between))
    return { line: curve(from, to), box, lanes: [] };
  const net = `${edge.source}\n${edge.sourceHandle}`;
  const around = spanning([from, to], 2 * WIDTH);
  const cards = shapes.filter((each) => touches(each, around));
  const lanes = taken.filter((lane) => lane.net !== net && overlap(lane, around));
  const points = detour(from, to, cards, lanes);
  const pieces = [1, 2, 3].map((at) => ({ ...spanning(points.slice(at, at + 2)), net }));
  return { line: rounded(points), box: spanning(points), lanes: pieces };
}

/** @param {Point} from @param {Point} to @param {Shape[]} cards */
function crosses(from, to, cards) {
  if (!cards.length) return false;
  const pull = pullOf(from, to);
  const count = Math.min(MOST_PROBES, Math.hypot(to.x - from.x, to.y - from.y) / PROBE);
  for (let at = 0; at < 1; at += 1 / count) {
    const eased = at * at * (3 - 2 * at);
    const x = from.x + (to.x - from.x) * eased + 3 * pull * at * (1 - at) * (1 - 2 * at);
    const spot = spanning([{ x, y: from.y + (to.y - from.y) * eased }], 2);
    if (cards.some((card) => touches(card, spot))) return true;
  }
  return false;
}

/** Out to the right, along a level that is clear of cards, and in from the left.
 * @param {Point} from @param {Point} to @param {Shape[]} cards @param {Lane[]} lanes */
function detour(from, to, cards, lanes) {
  /** @param {Point[]} piece */
  const hits = (piece) => {
    const box = spanning(piece, 4);
    return cards.filter((card) => touches(card, box)).length;
  };
  /** The nearest free lane. @param {number} start @param {number} way @param {(at: number) => Point[]} piece */
  const lane = (start, way, piece) => {
    for (let at = start, tries = 0; tries < MOST_LANES; tries++, at += way * SPACING) {
      const box = spanning(piece(at), SPACING - 1);
      if (!lanes.some((each) => isUpright(each) === isUpright(box) && overlap(each, box)))
        return at;
    }
    return start;
  };
  /** @param {number} x @param {number} top @param {number} bottom */
  const upright = (x, top, bottom) => [top, bottom].map((y) => ({ x, y }));
  /** @param {number} level */
  const length = (level) => Math.abs(level - from.y) + Math.abs(level - to.y);
  const above = new Set(cards.map((card) => card.y - 1.5 * CLEARANCE));
  const below = new Set(cards.map((card) => card.y + card.face.height + CLEARANCE));
  const levels = [...above.union(below)].sort((a, b) => length(a) - length(b));
  const ways = levels.slice(0, MOST_LEVELS).map((level) => {
    const y = lane(level, above.has(level) ? -1 : 1, (y) => [from, to].map(({ x }) => ({ x, y })));
    const out = (/** @type {number} */ x) => upright(x, from.y, y);
    const back = (/** @type {number} */ x) => upright(x, y, to.y);
    const [right, left] = [lane(from.x + CLEARANCE, 1, out), lane(to.x - CLEARANCE, -1, back)];
    const corners = [...out(right), ...back(left)];
    const crossed = hits(out(right)) + hits(corners.slice(1, 3)) + hits(back(left));
    return { corners, cost: length(y) + crossed * CROSSING };
  });
  return [from, ...ways.sort((a, b) => a.cost - b.cost)[0].corners, to];
}

/** @param {Point[]} points @returns {Box} */
function spanning(points, margin = 0) {
  const box = { left: Infinity, top: Infinity, right: -Infinity, bottom: -Infinity };
  for (const { x, y } of points) {
    box.left = Math.min(box.left, x - margin);
    box.top = Math.min(box.top, y - margin);
    box.right = Math.max(box.right, x + margin);
    box.bottom = Math.max(box.bottom, y + margin);
  }
  return box;
}

/** @param {Box} a @param {Box} b */
export function overlap(a, b) {
  return a.left <= b.right && a.right >= b.left && a.top <= b.bottom && a.bottom >= b.top;
}

/** @param {Box} box */
function isUpright({ left, top, right, bottom }) {
  return bottom - top > right - left;
}

/** @param {Point[]} points Each is level with the next, or straight above or below it. */
function rounded(points) {
  /** @param {number} from @param {number} to */
  const step = (from, to) => from + Math.max(-CORNER, Math.min(CORNER, (to - from) / 2));
  /** @param {Point} corner @param {Point} other */
  const towards = ({ x, y }, other) => `${step(x, other.x)} ${step(y, other.y)}`;
  const steps = points.map((point, index) => {
    const [last, next] = [points[index - 1], points[index + 1]];
    if (!last || !next) return `${last ? "L" : "M"}${point.x} ${point.y}`;
    return `L${towards(point, last)}Q${point.x} ${point.y} ${towards(point, next)}`;
  });
  return steps.join("");
}
