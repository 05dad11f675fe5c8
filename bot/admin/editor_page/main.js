/** Builds the page's parts and wires them together. */

import { Api, overlook, Refusal } from "./api.js";
import { Canvas } from "./canvas.js";
import { Catalogue } from "./catalogue.js";
import { keepChecking } from "./checker.js";
import { retract, toast } from "./dialogs.js";
import { h } from "./dom.js";
import { Drafts } from "./drafts.js";
import { editView } from "./edit_view.js";
import { Editing } from "./editing.js";
import { Family } from "./family.js";
import { Files } from "./files.js";
import { keepsNumbers } from "./json.js";
import { followKeys } from "./keys.js";
import { launcher } from "./launch.js";
import { Palette } from "./palette.js";
import { Panel } from "./panel.js";
import { followPointer } from "./pointer.js";
import { Repairs } from "./repairs.js";
import { runView } from "./run_view.js";
import { signIn } from "./sign_in.js";
import { Store } from "./store.js";
import { applyTheme, stage, toolbar } from "./toolbar.js";
import { Watch } from "./watch.js";
import { language, t } from "./words.js";

/** @typedef {ReturnType<typeof assemble>} Parts */

function assemble() {
  const [api, store] = [new Api(), new Store()];
  const catalogue = new Catalogue(api);
  const watch = new Watch(api, store);
  const canvas = new Canvas(store, catalogue, watch);
  const editing = new Editing(store, canvas, catalogue);
  const drafts = new Drafts(store);
  const files = new Files(api, store, catalogue, drafts);
  const family = new Family(store, catalogue, files, drafts, watch);
  const palette = new Palette(catalogue, canvas, editing);
  /** @type {Repairs} */
  const repairs = new Repairs(store, canvas, watch, files, (inputs) => launch(inputs));
  const views = [
    editView(store, catalogue, canvas, editing, family),
    runView(store, catalogue, canvas, watch, repairs, family),
  ];
  const panel = new Panel(views[0], views[1], watch);
  const launch = launcher(api, store, files, watch, panel);
  return { api, store, catalogue, canvas, editing, files, family, palette, panel, launch };
}

/** The address names the open graph, so that a reload opens it again. @param {string} graph */
function showInAddress(graph) {
  const hash = graph && `#${new URLSearchParams({ graph })}`;
  if (hash !== location.hash) history.replaceState(null, "", location.pathname + hash);
}

/** @param {URLSearchParams} link */
async function start(link) {
  const parts = assemble();
  const { api, store, catalogue, canvas, editing, files, palette, panel } = parts;
  const help = followKeys(parts);
  const recheck = keepChecking(api, store, catalogue);
  followPointer(store, canvas, editing, parts.family);
  document.body.append(toolbar(parts, help), palette.element, stage(parts), panel.element);
  store.open(store.base, store.graph, "");
  store.on(["opened", "file"], () => showInAddress(store.base.name));

  store.on(["graph"], retract);
  api.addEventListener("connection", () => api.online && retract());

  await signIn(api, link.get("code"));
  api.addEventListener("signedout", () => signIn(api).then(recheck));
  api.addEventListener("connection", () => api.online && catalogue.load().catch(overlook));
  // A pass from before a reload may have ended.
  await catalogue.load().catch(async (error) => {
    if (error.status !== 401) throw error;
    await new Promise((resolve) => api.addEventListener("signedin", resolve));
    await catalogue.load();
  });
  files.keepUp();
  await files.open(link.get("graph") ?? "").catch(async (error) => {
    await files.open("");
    throw error;
  });
  canvas.focus();
}

const link = new URLSearchParams(location.hash.slice(1));
showInAddress(link.get("graph") ?? "");
document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
applyTheme();
addEventListener("hashchange", () => location.reload());
// Whatever a person asked for and the service refused ends here.
addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof Refusal)) return;
  event.preventDefault();
  toast(event.reason.message, "refused");
});
if (keepsNumbers) start(link);
else document.body.append(h("p", { class: "fault" }, t("editor.old_browser")));
