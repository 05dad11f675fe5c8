/** The line that a wire takes. */

import { anchor } from "./shapes.js";

/** @import { Edge, Point } from "./graph.js" */
/** @import { Shape } from "./shapes.js" */

const CORNER = 12;
const CLEARANCE = 20;
const LANE = 5;

/** @param {Point} from @param {Point} to */
export function curve(from, to) {
  const pull = Math.max(32, Math.abs(to.x - from.x) / 2);
  return `M${from.x} ${from.y}C${from.x + pull} ${from.y} ${to.x - pull} ${to.y} ${to.x} ${to.y}`;
}

/** A wire that leads back to the left goes round its nodes, each port's in a lane of its own.
 * @param {Edge} edge @param {Shape} source @param {Shape} target */
export function route(edge, source, target) {
  const from = anchor(source, "outputs", edge.sourceHandle);
  const to = anchor(target, "inputs", edge.targetHandle);
  if (to.x > from.x) return curve(from, to);
  const row = target.face.inputs.findIndex((each) => each.name === edge.targetHandle) + 1;
  const room = CLEARANCE + row * LANE;
  const [sourceFoot, targetFoot] = [source, target].map((each) => each.y + each.face.height);
  let y = Math.max(sourceFoot, targetFoot) + room;
  if (target.y - sourceFoot > room + CORNER) y = target.y - room;
  else if (source.y - targetFoot > room + CORNER) y = targetFoot + room;
  const lower = source.face.outputs
    .toReversed()
    .findIndex(({ name }) => name === edge.sourceHandle);
  const [right, left] = [from.x + CLEARANCE + lower * LANE, to.x - room];
  const corners = [
    { x: right, y: from.y },
    { x: right, y },
    { x: left, y },
    { x: left, y: to.y },
  ];
  return rounded([from, ...corners, to]);
}

/** @param {Point[]} points Each is level with the next, or straight above or below it. */
function rounded(points) {
  /** @param {Point} corner @param {Point} other */
  const towards = ({ x, y }, other) =>
    `${x + Math.sign(other.x - x) * CORNER} ${y + Math.sign(other.y - y) * CORNER}`;
  const steps = points.map((point, index) => {
    const [last, next] = [points[index - 1], points[index + 1]];
    if (!last || !next) return `${last ? "L" : "M"}${point.x} ${point.y}`;
    return `L${towards(point, last)}Q${point.x} ${point.y} ${towards(point, next)}`;
  });
  return steps.join("");
}
