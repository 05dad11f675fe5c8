/** Signing in, with the link's one-time code or else the admin token. */

import { Refusal } from "../base/api.js";
import { ask } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { t } from "../base/words.js";
import { labelled } from "../forms/fields.js";

/** @param {import("../base/api.js").Api} api @param {string | null} [code] */
export async function signIn(api, code) {
  let why = "";
  try {
    if (code) await api.signIn(code);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    why = error.message;
  }
  while (!api.signedIn) {
    const box = h("input", { type: "password", required: true, autocomplete: "off" });
    const act = () =>
      api.signInWithToken(box.value.trim()).catch((error) => {
        throw error.status === 401 ? new Refusal(t("editor.wrong_token")) : error;
      });
    const content = [
      why && h("p", { class: "fault mild" }, why),
      h("p", {}, t("editor.sign_in_about")),
      labelled(t("editor.token"), box, t("editor.token_about")),
    ];
    await ask(t("editor.sign_in"), content, [{ label: t("editor.sign_in"), act }], null);
  }
}
