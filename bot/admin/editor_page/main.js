/** Builds the page's parts and wires them together. */

import { Api, overlook, Refusal } from "./base/api.js";
import { retract, toast } from "./base/dialogs.js";
import { h } from "./base/dom.js";
import { keepsNumbers } from "./base/json.js";
import { language, t } from "./base/words.js";
import { Canvas } from "./canvas/canvas.js";
import { Editing } from "./canvas/editing.js";
import { followPointer } from "./canvas/pointer.js";
import { editView } from "./forms/edit_view.js";
import { Family } from "./frame/family.js";
import { followKeys } from "./frame/keys.js";
import { Palette } from "./frame/palette.js";
import { Panel } from "./frame/panel.js";
import { signIn } from "./frame/sign_in.js";
import { applyTheme, stage, toolbar } from "./frame/toolbar.js";
import { Catalogue } from "./graph/catalogue.js";
import { keepChecking } from "./graph/checker.js";
import { Drafts } from "./graph/drafts.js";
import { Files } from "./graph/files.js";
import { Store } from "./graph/store.js";
import { launcher } from "./runs/launch.js";
import { Repairs } from "./runs/repairs.js";
import { runView } from "./runs/run_view.js";
import { Watch } from "./runs/watch.js";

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
