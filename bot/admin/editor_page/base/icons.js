/** Line icons, on a grid of 16. */

import { h, svg } from "./dom.js";

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2z";
const PATHS = {
  undo: "M5.5 3 2.5 6l3 3M2.5 6H10a3.5 3.5 0 0 1 0 7H7",
  redo: "m10.5 3 3 3-3 3m3-3H6a3.5 3.5 0 0 0 0 7h3",
  layout: "M1.5 6h4v4h-4zm9-4h4v4h-4zm0 8h4v4h-4zm-5-2H8m2.5-4H8v8h2.5",
  fit: "M2.5 6V2.5H6m4 0h3.5V6m0 4v3.5H10m-4 0H2.5V10",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  close: "m4 4 8 8m0-8-8 8",
  check: "m3 8.5 3.5 3.5L13 4.5",
  help: `${RING}M6.3 6.5a1.7 1.7 0 1 1 2.5 1.5Q8 8.4 8 9m0 2.2v.1`,
  theme: `${RING}M8 2v12m0-9h5M8 8h6m-6 3h5`,
  folder: "M2 3.5h4L7.5 5H14v8H2z",
  import: "M8 2v8M5 7l3 3 3-3M2.5 11v2.5h11V11",
  export: "M8 10V2M5 5l3-3 3 3m-8.5 6v2.5h11V11",
  sidebar: "M2 3h12v10H2zm4 0v10",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2m-6 0 .7 9h6.6l.7-9",
  copy: "M5.5 5.5h8v8h-8zm-3 5v-8h8",
  enter: "M2 8h8M7 5l3 3-3 3m3-8.5h3.5v11H10",
  leave: "M6 8h8m-3-3 3 3-3 3M6 2.5H2.5v11H6",
  text: "M3 4h10M3 8h10M3 12h6",
  braces: "M6 2.5q-2 0-2 2T2.5 8Q4 9.5 4 11.5t2 2m4-11q2 0 2 2T13.5 8Q12 9.5 12 11.5t-2 2",
  branch: "M2 8h4l4-4h4M6 8l4 4h4M12 2l2 2-2 2m0 4 2 2-2 2",
  person: "M8 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM3 13.5q.5-4 5-4t5 4",
  spark: "M8 2q.8 5.2 6 6-5.2.8-6 6-.8-5.2-6-6 5.2-.8 6-6z",
  file: "M3.5 2H9l3.5 3.5V14h-9zM9 2v3.5h3.5",
  picture: "M2 3h12v10H2zm0 8 4-4 4 4 1.5-1.5L14 12m-3-6v.1",
  code: "m5 4.5-3.5 3.5L5 11.5m6-7L14.5 8 11 11.5M9 3 7 13",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zm3.2 7.7 3.3 3.3",
  speech: "M2 3h12v8H7l-3 2.5V11H2zm3 4h6",
  send: "M14 2 2 7l4.5 2.5L9 14zm0 0L6.5 9.5",
  repeat: "M2.5 7.5V7a3 3 0 0 1 3-3H13m-2-2 2 2-2 2m2.5 2.5V9a3 3 0 0 1-3 3H3m2 2-2-2 2-2",
  clock: `${RING}M8 4.5V8l2.5 1.5`,
  globe: `${RING}M2 8h12M8 2q-5 6 0 12 5-6 0-12`,
  box: "m8 2 5.5 3v6L8 14l-5.5-3V5zM2.5 5 8 8l5.5-3M8 8v6",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const frame = { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", frame, svg("path", { d: PATHS[name] }));
}

/** @param {IconName} name @param {string} label @param {() => unknown} onclick */
export function iconButton(name, label, onclick) {
  const named = { type: "button", class: "button quiet square", title: label, "aria-label": label };
  return h("button", { ...named, onclick: () => onclick() }, icon(name));
}
