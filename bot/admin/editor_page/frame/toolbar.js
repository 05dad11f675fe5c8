/** The bar across the top, and the tools that float on the canvas. */

import { button, fill, h } from "../base/dom.js";
import { iconButton } from "../base/icons.js";
import { switchLanguage, t } from "../base/words.js";

/** @import { Parts } from "../main.js" */

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("purrcat.theme") ?? "";
}

/** Going back to the system's theme follows the system again. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem("purrcat.theme") === other) localStorage.removeItem("purrcat.theme");
  else localStorage.setItem("purrcat.theme", other);
  applyTheme();
}

/** @param {Parts} parts @param {() => unknown} help */
export function toolbar({ api, store, files, family, launch }, help) {
  const named = { placeholder: t("editor.untitled"), "aria-label": t("editor.graph_name") };
  const name = h("input", { class: "name", spellcheck: false, maxLength: 64, ...named });
  name.addEventListener("input", () => store.file(name.value.trim()));
  const chooser = h("input", { type: "file", accept: ".json,application/json", hidden: true });
  chooser.addEventListener("change", () => {
    const file = chooser.files?.[0];
    chooser.value = "";
    if (file) files.import(file);
  });
  const standing = h("span", { class: "standing" });
  const discard = button(t("editor.discard"), () => files.discard(), "quiet");
  const offline = h(
    "span",
    { class: "chip", "data-state": "ERROR", role: "alert", hidden: true },
    t("editor.offline"),
  );
  const run = button(t("editor.run"), launch);

  const remove = iconButton("trash", t("editor.delete_graph"), () => files.remove());

  const back = button("", () => family.back(), "quiet");
  back.hidden = true;
  family.addEventListener("trail", () => {
    const last = family.trail.at(-1);
    back.hidden = !last;
    fill(back, t("editor.back_to", { name: last?.label || t("editor.untitled") }));
  });

  let shown = "";
  function show() {
    const { dirty, base } = store;
    if (name.value.trim() !== store.name) name.value = store.name;
    const now = JSON.stringify([dirty, base.name, base.bundled, store.name]);
    if (now === shown) return;
    shown = now;
    fill(
      standing,
      dirty
        ? t("editor.unsaved")
        : base.name && (base.bundled ? t("editor.bundled") : t("editor.saved")),
    );
    remove.toggleAttribute("disabled", !base.name || !!base.bundled);
    fill(run, dirty ? t("editor.deploy_and_run") : t("editor.run"));
    standing.classList.toggle("dirty", dirty);
    discard.hidden = !dirty;
    document.title = `${dirty ? "• " : ""}${store.name || t("editor.untitled")} · PurrCat`;
  }
  store.on(["graph", "file", "opened"], show);
  api.addEventListener("connection", () => offline.toggleAttribute("hidden", api.online));

  return h(
    "header",
    { class: "toolbar" },
    h("img", { src: "/editor/cat.svg", alt: "PurrCat", width: 26, height: 26 }),
    iconButton("folder", t("editor.open"), () => files.choose()),
    iconButton("plus", t("editor.new"), () => files.open("", "")),
    iconButton("import", t("editor.import"), () => chooser.click()),
    iconButton("export", t("editor.export"), () => files.export()),
    remove,
    h("hr"),
    back,
    name,
    standing,
    discard,
    offline,
    h("span", { class: "spring" }),
    button(t("editor.other_language"), switchLanguage, "quiet"),
    iconButton("theme", t("editor.theme"), switchTheme),
    iconButton("help", t("editor.help"), help),
    h("hr"),
    run,
    button(t("editor.deploy"), () => files.deploy(), "primary"),
    chooser,
  );
}

/** @param {Parts} parts */
export function stage({ store, canvas, editing, files, palette, panel }) {
  const { view } = canvas;
  const undo = iconButton("undo", t("editor.undo"), () => store.undo());
  const redo = iconButton("redo", t("editor.redo"), () => store.redo());
  const zoom = button("100%", () => view.zoomBy(1 / view.zoom), "quiet zoom");
  const listFaults = () => {
    store.select([]);
    panel.show("edit");
  };
  const faults = button("", listFaults, "tally");
  const fold = button(t("editor.fold"), () => editing.tidy(), "fold");
  fold.hidden = true;
  canvas.addEventListener("fitting", () => palette.makeRoom());
  canvas.addEventListener("fitted", () => fold.toggleAttribute("hidden", !editing.gainsByTidying));
  const welcome = h(
    "div",
    { class: "welcome" },
    h("h2", {}, t("editor.welcome")),
    h("p", {}, t("editor.welcome_about")),
    button(t("editor.open"), () => files.choose()),
  );
  store.on(["graph"], () => {
    fold.hidden = true;
    undo.toggleAttribute("disabled", !store.past.length);
    redo.toggleAttribute("disabled", !store.future.length);
    welcome.toggleAttribute("hidden", store.graph.nodes.length > 0);
  });
  store.on(["faults"], () => {
    faults.hidden = !store.faults.length;
    fill(faults, t("editor.faults", { count: store.faults.length }));
  });
  files.addEventListener("faults", listFaults);
  view.addEventListener("zoom", () => fill(zoom, `${Math.round(view.zoom * 100)}%`));
  const tools = h(
    "div",
    { class: "tools" },
    iconButton("sidebar", t("editor.toggle_palette"), () => palette.toggle()),
    h("hr"),
    undo,
    redo,
    h("hr"),
    iconButton("minus", t("editor.zoom_out"), () => view.zoomBy(0.8)),
    zoom,
    iconButton("plus", t("editor.zoom_in"), () => view.zoomBy(1.25)),
    iconButton("fit", t("editor.fit"), () => canvas.fit()),
    iconButton("layout", t("editor.tidy"), () => editing.tidy()),
  );
  const toasts = h("div", { class: "toasts", role: "status" });
  return h("main", { class: "stage" }, canvas.element, welcome, faults, fold, tools, toasts);
}
