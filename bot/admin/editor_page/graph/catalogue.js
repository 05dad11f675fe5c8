/** The node types, and each node's ports. Those that follow a configuration are asked of the
 * service, which alone knows a template's variables. */

import { overlook } from "../base/api.js";
import { asText, own } from "../base/json.js";
import { configOf } from "./graph.js";

/** @import { Api } from "../base/api.js" */
/** @import { Graph, GraphNode, Json } from "./graph.js" */
/** @typedef {{name: string, required?: boolean, dynamic_rules?: {watch_config: string, method: string, unless?: string}} & Json} Port */
/** @typedef {{name: string, type: string, options?: any[], item_schema?: Field[]} & Json} Field */
/** @typedef {{inputs: Port[], outputs: Port[]}} Ports */
/** @typedef {Ports & {type: string, config: Field[], takes_instructions: boolean} & Json} Schema */

/** @typedef {{graphs: Record<string, string>, models: string[], servers: Record<string, string[]>}} Names */

/** Dispatches `types`, `ports` and `names` when it has learnt more. */
export class Catalogue extends EventTarget {
  /** @type {Map<string, Schema>} */
  types = new Map();
  /** What the forms offer. @type {Names} */
  names = { graphs: {}, models: [], servers: {} };
  #api;
  #listed = "";
  /** By question. @type {Map<string, Ports | null>} */
  #answers = new Map();
  /** @type {WeakMap<GraphNode, string>} */
  #questions = new WeakMap();

  /** @param {Api} api */
  constructor(api) {
    super();
    this.#api = api;
  }

  async load() {
    this.loadNames().catch(overlook); // Not awaited: an MCP server may still be starting.
    /** @type {Schema[]} */
    const schemas = await this.#api.get("/api/graphs/nodes");
    if (JSON.stringify(schemas) === this.#listed) return;
    this.#listed = JSON.stringify(schemas);
    this.types = new Map(schemas.map((schema) => [schema.type, schema]));
    this.#answers.clear();
    this.#questions = new WeakMap();
    this.dispatchEvent(new Event("types"));
  }

  async loadNames() {
    const names = await this.#api.get("/api/graphs/draft/names");
    if (JSON.stringify(names) === JSON.stringify(this.names)) return;
    this.names = names;
    // A graph that a node runs may have other inputs and outputs now.
    for (const question of this.#answers.keys())
      if (graphField(this.types.get(JSON.parse(question).type))) this.#answers.delete(question);
    this.dispatchEvent(new Event("names"));
  }

  /** The graph that a node runs; blank if there is none of that name. @param {GraphNode} node */
  childOf(node) {
    const name = asText(own(configOf(node), graphField(this.types.get(node.type)) ?? "") ?? "");
    return (
      Object.keys(this.names.graphs).find(
        (each) => each.toLowerCase() === name.trim().toLowerCase(),
      ) ?? ""
    );
  }

  /** Undefined until the service has answered, and for a type that it does not have.
   * @param {GraphNode} node @returns {Ports | undefined} */
  portsOf(node) {
    const question = this.#questionOf(node);
    return question ? (this.#answers.get(question) ?? undefined) : this.types.get(node.type);
  }

  /** Asks about the nodes whose ports are not known yet. @param {Graph} graph */
  async learn(graph) {
    const wanted = new Set(graph.nodes.map((node) => this.#questionOf(node)));
    const open = [...wanted].filter((question) => question && !this.#answers.has(question));
    if (!open.length) return;
    const body = `{"nodes": [${open.join(",")}]}`;
    const answer = await this.#api
      .send("POST", "/api/graphs/draft/ports", { body })
      .catch(overlook);
    if (!answer) return;
    for (const [index, question] of open.entries()) this.#answers.set(question, answer.data[index]);
    this.dispatchEvent(new Event("ports"));
  }

  /** All that a node's ports depend on; blank if they are fixed. @param {GraphNode} node */
  #questionOf(node) {
    let question = this.#questions.get(node);
    if (question === undefined) {
      const { inputs = [], outputs = [] } = this.types.get(node.type) ?? {};
      const watched = [...inputs, ...outputs].flatMap(({ dynamic_rules: rule }) => {
        if (!rule) return [];
        return [
          rule.watch_config,
          ...(rule.method === "graph" && rule.unless ? [rule.unless] : []),
        ];
      });
      const config = Object.fromEntries(watched.map((key) => [key, own(configOf(node), key)]));
      question = watched.length ? JSON.stringify({ type: node.type, config }) : "";
      this.#questions.set(node, question);
    }
    return question;
  }
}

/** The field that names the graph which a node of this type runs. @param {Schema | undefined} schema */
export function graphField(schema) {
  return schema?.inputs.find((port) => port.dynamic_rules?.method === "graph")?.dynamic_rules
    ?.watch_config;
}
