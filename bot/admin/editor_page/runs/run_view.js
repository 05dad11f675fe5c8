/** The side panel's second tab: the graph's runs, or the watched run and its selected node. */

import { button, h, Slot, singleButton } from "../base/dom.js";
import { iconButton } from "../base/icons.js";
import { asNumber, own } from "../base/json.js";
import { dated, listed, t, unescaped } from "../base/words.js";
import { shownState, stateChip } from "../canvas/looks.js";
import { composer, logList, questionBox, valueList, valueRows } from "./run_parts.js";

/** @import { Canvas } from "../canvas/canvas.js" */
/** @import { Catalogue } from "../graph/catalogue.js" */
/** @import { Family } from "../frame/family.js" */
/** @import { Repairs } from "./repairs.js" */
/** @import { Store } from "../graph/store.js" */
/** @import { Listed, Output, Run, Standing, Watch } from "./watch.js" */

const MOST_CHILDREN = 100;

/** @param {Store} store @param {Catalogue} catalogue @param {Canvas} canvas @param {Watch} watch
 * @param {Repairs} repairs @param {Family} family */
export function runView(store, catalogue, canvas, watch, repairs, family) {
  const [head, result, failures, waits, about, children, instructions, values, log] = Array.from(
    { length: 9 },
    () => new Slot(),
  );
  const questions = h("div", { class: "slot" });
  /** Kept while they are open, with what has been typed. @type {Map<string, HTMLElement>} */
  const asked = new Map();
  const { titleOf } = canvas;

  /** @param {Listed} run */
  function runRow({ id, title, state, created }) {
    const when = dated(asNumber(created) * 1000);
    const row = { class: "choice", "data-run": id, onclick: () => watch.follow(id) };
    return h("button", row, h("b", {}, `${title} · ${id}`, stateChip(state)), h("small", {}, when));
  }

  /** @param {Run} run */
  function heading({ id, title, state, outdated, parent }) {
    const leave = iconButton("close", t("editor.stop_watching"), () => watch.follow(""));
    const open = state === "RUNNING" || state === "WAITING";
    return [
      parent &&
        h(
          "div",
          { class: "row" },
          button(
            t("editor.parent_run", { id: parent.id }),
            () => family.visit(parent.id, parent.node),
            "quiet",
          ),
        ),
      h(
        "div",
        { class: "row", role: "status" },
        h("h2", {}, `${title} · ${id}`),
        stateChip(state),
        leave,
      ),
      outdated && h("p", { class: "fault mild" }, t("editor.outdated")),
      h(
        "div",
        { class: "row" },
        open
          ? singleButton(t("editor.cancel_run"), () => watch.stop())
          : singleButton(t("editor.run_again"), () => repairs.runAgain()),
      ),
    ];
  }

  /** @param {string} id @param {string} label For when there is nothing to deploy. */
  function retryButton(id, label) {
    return singleButton(repairs.deploys ? t("editor.deploy_and_retry") : label, () =>
      repairs.retry(id),
    );
  }

  /** @param {string} id */
  function remark(id) {
    return h("p", { class: "fault", role: "alert" }, repairs.remarkOn(id));
  }

  /** @param {[string, Standing]} failed */
  function failure([id, { error = "", children }]) {
    const retry = h(
      "div",
      { class: "row wrap" },
      retryButton(id, t("editor.retry")),
      children && button(t("editor.show_children"), () => showChildren(id)),
    );
    return h(
      "div",
      { class: "box failure" },
      h("b", {}, titleOf(id)),
      h("p", {}, unescaped(error)),
      remark(id),
      retry,
    );
  }

  /** @param {string} id */
  async function showChildren(id) {
    canvas.goTo(id);
    await watch.refresh();
    about.element.scrollIntoView();
  }

  /** A node that waits for a time, for certain people or for other runs. @param {[string, Standing]} waiting */
  function wait([id, standing]) {
    const { people = [], closes } = standing.question ?? {};
    const names = people.map((each) => each.name || each.identity);
    const more = standing.children && button(t("editor.show_children"), () => showChildren(id));
    return h(
      "div",
      { class: "box wait" },
      h("div", { class: "row" }, h("b", {}, titleOf(id)), stateChip(...shownState(standing))),
      standing.note && h("p", { class: "hint" }, unescaped(standing.note)),
      names.length > 0 &&
        h("p", { class: "hint" }, t("editor.waits_for", { names: listed(names) })),
      !!closes &&
        h("p", { class: "hint" }, t("editor.closes", { when: dated(asNumber(closes) * 1000) })),
      more && h("div", { class: "row" }, more),
    );
  }

  /** Those that need someone come first. @param {Listed[]} runs */
  function childList(runs) {
    /** @param {Listed} run */
    const calm = ({ state }) => Number(!["ERROR", "WAITING"].includes(state));
    const rows = runs
      .toSorted((a, b) => calm(a) - calm(b))
      .slice(0, MOST_CHILDREN)
      .map(({ id, title, state }) => {
        const row = { class: "choice", "data-run": id, onclick: () => family.visit(id) };
        return h("button", row, h("b", {}, `${title} · ${id}`, stateChip(state)));
      });
    const count = runs.length - rows.length;
    if (!rows.length) return [];
    return [
      h("h3", {}, t("editor.child_runs")),
      h("div", { class: "choices" }, ...rows),
      count > 0 && h("p", { class: "hint" }, t("editor.more_children", { count })),
    ];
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

  /** @param {Output[]} empty */
  function whySkipped(empty) {
    const lines = empty.map(({ node, port }) =>
      t("editor.gave_nothing", { node: titleOf(node), port }),
    );
    return lines.join("\n");
  }

  /** @param {Run} run */
  function resultBox({ outputs, skipped_by, error }) {
    if (skipped_by?.length) {
      const why = h("p", {}, whySkipped(skipped_by));
      return h("div", { class: "box unanswered" }, h("b", {}, t("editor.no_result")), why);
    }
    if (error) return h("p", { class: "fault mild" }, unescaped(error));
    const rows = valueRows(outputs);
    return (
      rows.length > 0 && h("div", { class: "box result" }, h("b", {}, t("editor.result")), ...rows)
    );
  }

  /** @param {string} id @param {Standing} standing */
  function nodeHeading(id, standing) {
    const { state, seconds, tokens, retried, error, children } = standing;
    const cost = [
      t("editor.seconds", { count: asNumber(seconds).toFixed(1) }),
      tokens && t("editor.tokens", { count: tokens }),
      retried && t("editor.retried", { count: retried }),
    ];
    const back =
      !["READY", "ERROR"].includes(state) &&
      button(t("editor.roll_back"), () => repairs.rollBack(id));
    return [
      h(
        "div",
        { class: "row ruled" },
        h("h2", {}, titleOf(id)),
        stateChip(...shownState(standing)),
      ),
      state !== "ERROR" && error && h("p", { class: "fault mild" }, unescaped(error)),
      ...(state === "COMPLETED" && children?.failed
        ? [remark(id), retryButton(id, t("editor.retry_failed", { count: children.failed }))]
        : []),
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
          ? h("div", {}, ...runs.map(runRow))
          : h("p", { class: "hint" }, t("editor.no_runs")),
      ];
    });
    result.show([run?.outputs, run?.skipped_by, run?.error], () => [run && resultBox(run)]);
    showQuestions(run?.id ?? "", nodes);
    failures.show([run?.id, run?.attempt, failed, repairs.deploys], () => failed.map(failure));
    const waiting = nodes.filter(([, { state, question, note, children }]) =>
      question
        ? question.people?.length || question.closes
        : ["WAITING", "RUNNING"].includes(state) && (note || children),
    );
    waits.show([run?.id, waiting], () => waiting.map(wait));
    children.show(detail?.children, () => childList(detail?.children ?? []));
    about.show([run?.id, run?.attempt, id, standing, repairs.deploys], () => {
      if (standing) return nodeHeading(id, standing);
      return [run && h("p", { class: "hint" }, t("editor.pick_node"))];
    });
    instructions.show([run?.id, id, heeds], () => [
      heeds &&
        composer([run?.id, id], t("editor.instruction"), t("editor.inject"), (text) =>
          watch.submit(id, text),
        ),
    ]);
    const { inputs, outputs, skipped_by } = detail ?? {};
    values.show([inputs, outputs, skipped_by], () => [
      skipped_by && h("p", { class: "fault mild" }, whySkipped(skipped_by)),
      ...valueList(t("editor.inputs"), inputs ?? {}),
      ...valueList(t("editor.outputs"), outputs ?? {}),
    ]);
    log.show(detail?.log, () => logList(detail?.log ?? []));
  }

  watch.addEventListener("run", show);
  store.on(["selection", "graph", "file"], show);
  const below = [failures, waits, about, children, instructions, values, log].map(
    (slot) => slot.element,
  );
  return h("div", { class: "slot" }, head.element, result.element, questions, ...below);
}
