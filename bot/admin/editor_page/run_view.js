/** The side panel's second tab: the graph's runs, or the watched run and its selected node. */

import { ask } from "./dialogs.js";
import { button, h, Slot, singleButton } from "./dom.js";
import { iconButton } from "./icons.js";
import { asNumber, own } from "./json.js";
import { stateChip } from "./looks.js";
import { composer, logList, questionBox, valueList } from "./run_parts.js";
import { language, t, unescaped } from "./words.js";

/** @import { Canvas } from "./canvas.js" */
/** @import { Catalogue } from "./catalogue.js" */
/** @import { Files } from "./files.js" */
/** @import { Store } from "./store.js" */
/** @import { Listed, Run, Standing, Watch } from "./watch.js" */

/** @param {Store} store @param {Catalogue} catalogue @param {Canvas} canvas @param {Watch} watch
 * @param {Files} files */
export function runView(store, catalogue, canvas, watch, files) {
  const [head, failures, about, repairs, values, log] = Array.from({ length: 6 }, () => new Slot());
  const questions = h("div", { class: "slot" });
  /** Kept while they are open, with what has been typed. @type {Map<string, HTMLElement>} */
  const asked = new Map();
  /** @param {string} id */
  const titleOf = (id) => canvas.shapes.get(id)?.face.title ?? id;

  /** @param {Listed} run */
  function listed({ id, title, state, created }) {
    const when = new Date(asNumber(created) * 1000).toLocaleString(language, {
      dateStyle: "medium",
      timeStyle: "short",
    });
    const row = { class: "choice", "data-run": id, onclick: () => watch.follow(id) };
    return h("button", row, h("b", {}, `${title} · ${id}`, stateChip(state)), h("small", {}, when));
  }

  /** @param {Run} run */
  function heading({ id, title, state, outdated }) {
    const leave = iconButton("close", t("editor.stop_watching"), () => watch.follow(""));
    const open = state === "RUNNING" || state === "WAITING";
    return [
      h(
        "div",
        { class: "row", role: "status" },
        h("h2", {}, `${title} · ${id}`),
        stateChip(state),
        leave,
      ),
      outdated && h("p", { class: "fault mild" }, t("editor.outdated")),
      open &&
        h(
          "div",
          { class: "row" },
          button(t("editor.cancel_run"), () => watch.stop()),
        ),
    ];
  }

  /** @param {[string, Standing]} failed */
  function failure([id, { error = "" }]) {
    const retry = h(
      "div",
      { class: "row" },
      singleButton(store.dirty ? t("editor.deploy_and_retry") : t("editor.retry"), async () => {
        const attempt = watch.run?.attempt;
        if (!store.dirty || (await files.deploy())) await watch.reset(id, attempt);
      }),
    );
    return h(
      "div",
      { class: "box failure" },
      h("b", {}, titleOf(id)),
      h("p", {}, unescaped(error)),
      retry,
    );
  }

  /** @param {string} run @param {[string, Standing][]} nodes */
  function showQuestions(run, nodes) {
    const stale = new Map(asked);
    for (const [id, { question }] of nodes) {
      const key = JSON.stringify([run, id, question?.number]);
      if (!question || stale.delete(key)) continue;
      const box = questionBox([key], titleOf(id), watch.run?.starter, question, (text) =>
        watch.submit(id, text, question.number),
      );
      asked.set(key, box);
      questions.append(box);
    }
    for (const [key, box] of stale) {
      box.remove();
      asked.delete(key);
    }
  }

  /** @param {string} id */
  async function rollBack(id) {
    const attempt = watch.run?.attempt;
    const answer = { label: t("editor.roll_back"), act: () => watch.reset(id, attempt) };
    const warning = h("p", {}, t("editor.roll_back_about", { node: titleOf(id) }));
    const edited = store.dirty || watch.run?.outdated;
    const version = h(
      "p",
      { class: edited ? "fault mild" : "hint" },
      t("editor.roll_back_version"),
    );
    await ask(t("editor.roll_back"), [warning, version], [answer]);
  }

  /** @param {string} id @param {Standing} standing */
  function nodeHeading(id, { state, seconds, tokens }) {
    const cost = [
      t("editor.seconds", { count: asNumber(seconds).toFixed(1) }),
      tokens && t("editor.tokens", { count: tokens }),
    ];
    const back =
      !["READY", "ERROR"].includes(state) && button(t("editor.roll_back"), () => rollBack(id));
    return [
      h("div", { class: "row ruled" }, h("h2", {}, titleOf(id)), stateChip(state)),
      h(
        "div",
        { class: "row" },
        h("span", { class: "hint" }, cost.filter(Boolean).join(" · ")),
        back,
      ),
    ];
  }

  function show() {
    const { run, runs } = watch;
    const nodes = Object.entries(run?.nodes ?? {});
    const failed = nodes.filter(([, each]) => each.state === "ERROR");
    const { id = "", type = "" } = store.node ?? {};
    /** @type {Standing | undefined} */
    const standing = own(run?.nodes, id);
    const detail = standing && watch.detail?.node === id ? watch.detail : null;
    const heeds = standing && !standing.question && catalogue.types.get(type)?.takes_instructions;
    head.show(run ? [run.id, run.state, run.outdated] : runs, () => {
      if (run) return heading(run);
      return [
        runs.length
          ? h("div", {}, ...runs.map(listed))
          : h("p", { class: "hint" }, t("editor.no_runs")),
      ];
    });
    showQuestions(run?.id ?? "", nodes);
    failures.show([run?.id, failed, store.dirty], () => failed.map(failure));
    about.show([run?.id, id, standing], () => {
      if (standing) return nodeHeading(id, standing);
      return [run && h("p", { class: "hint" }, t("editor.pick_node"))];
    });
    repairs.show([run?.id, id, heeds], () => [
      heeds &&
        composer([run?.id, id], t("editor.instruction"), t("editor.inject"), (text) =>
          watch.submit(id, text),
        ),
    ]);
    const [inputs, outputs] = standing ? [detail?.inputs, detail?.outputs] : [{}, run?.outputs];
    values.show([inputs, outputs], () => [
      ...valueList(t("editor.inputs"), inputs ?? {}),
      ...valueList(t("editor.outputs"), outputs ?? {}),
    ]);
    log.show(detail?.log, () => logList(detail?.log ?? []));
  }

  watch.addEventListener("run", show);
  store.on(["selection", "graph", "file"], show);
  const below = [failures, about, repairs, values, log].map((slot) => slot.element);
  return h("div", { class: "slot" }, head.element, questions, ...below);
}
