/** Following a pressed pointer until it is let go. */

/** @import { Point } from "../graph/graph.js" */

const SLACK = 4;

/** `move` is called once the pointer has left the spot, with how far it is from there. `end` is
 * given the release, or nothing if the drag was called off, and whether the pointer had moved.
 * @param {PointerEvent} press
 * @param {(event: PointerEvent, by: Point) => void} move
 * @param {(event: PointerEvent | null, moved: boolean) => void} end */
export function drag(press, move, end) {
  const over = new AbortController();
  const options = { signal: over.signal, capture: true };
  let moved = false;
  /** @param {PointerEvent | null} event */
  const finish = (event) => {
    over.abort();
    end(event, moved);
  };
  /** @param {PointerEvent} event */
  const follow = (event) => {
    if (event.pointerId !== press.pointerId) return;
    const by = { x: event.x - press.x, y: event.y - press.y };
    moved ||= Math.hypot(by.x, by.y) > SLACK;
    if (moved) move(event, by);
  };
  addEventListener("pointermove", follow, options);
  addEventListener("pointerup", finish, options);
  addEventListener("pointercancel", () => finish(null), options);
  addEventListener("keydown", (event) => event.key === "Escape" && finish(null), options);
}
