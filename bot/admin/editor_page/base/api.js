/** Requests to the admin API, and whether they get through. */

import { parse } from "./json.js";
import { language, t, unescaped } from "./words.js";

/** @typedef {{node: string | null, message: string}} Fault */
/** @typedef {{body?: BodyInit, headers?: Record<string, string>, bearer?: string}} Sending */

const PASS = "purrcat.pass";
const PATIENCE_MS = 30_000;

/** A failure that a person can mend. Its status is 0 if no answer came. */
export class Refusal extends Error {
  /** @param {string} message @param {number} [status] @param {Fault[]} [faults] */
  constructor(message, status = 0, faults = []) {
    super(unescaped(message));
    this.status = status;
    this.faults = faults;
  }
}

/** For work in the background, which is tried again. @param {unknown} error */
export function overlook(error) {
  if (!(error instanceof Refusal)) throw error;
}

/** Joins a path, with each value escaped.
 * @param {TemplateStringsArray} parts @param {...string} values */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** Dispatches `connection` when `online` changes, `signedin`, and `signedout`. */
export class Api extends EventTarget {
  online = true;

  get signedIn() {
    return sessionStorage.getItem(PASS) !== null;
  }

  /** @param {string} code */
  async signIn(code) {
    const { data } = await this.send("POST", "/editor/pass", { bearer: code });
    sessionStorage.setItem(PASS, data.pass);
    this.dispatchEvent(new Event("signedin"));
  }

  /** The token is used once, and not kept. @param {string} token */
  async signInWithToken(token) {
    const { data } = await this.send("POST", "/api/editor/code", { bearer: token });
    await this.signIn(data.code);
  }

  /** @param {string} url */
  async get(url) {
    return (await this.send("GET", url)).data;
  }

  /** @param {string} url @param {unknown} [body] */
  async post(url, body = {}) {
    return (await this.send("POST", url, { body: JSON.stringify(body) })).data;
  }

  /** @param {string} method @param {string} url @param {Sending} [sending] */
  async send(method, url, { body, headers, bearer } = {}) {
    const key = bearer ?? sessionStorage.getItem(PASS);
    if (key === null || /[^ -~]/.test(key)) throw new Refusal(t("editor.signed_out"), 401);
    const all = { ...headers, Authorization: `Bearer ${key}`, "PurrCat-Language": language };
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const { response, text } = await fetch(url, {
      method,
      body,
      headers: all,
      signal,
      cache: "no-store",
    })
      .then(async (response) => ({ response, text: await response.text() }))
      .catch(() => ({ response: null, text: "" }));
    // A tunnel or proxy answers 502 to 504 for a service that is away.
    const reached = !!response && ![502, 503, 504].includes(response.status);
    if (reached !== this.online) {
      this.online = reached;
      this.dispatchEvent(new Event("connection"));
    }
    if (!response || !reached) throw new Refusal(t("editor.unreachable"));
    if (response.status === 401 && bearer === undefined && key === sessionStorage.getItem(PASS)) {
      sessionStorage.removeItem(PASS);
      this.dispatchEvent(new Event("signedout"));
    }
    const data = response.status === 304 ? null : answerIn(text, response.status);
    if (response.status >= 400)
      throw new Refusal(data.error.message, response.status, data.error.faults);
    const bundled = response.headers.get("PurrCat-Bundled") === "true";
    return { data, stamp: response.headers.get("ETag") ?? "", bundled };
  }
}

/** @param {string} text @param {number} status */
function answerIn(text, status) {
  try {
    return parse(text);
  } catch (error) {
    throw new Refusal(t("editor.odd_answer", { cause: String(error) }), status);
  }
}
