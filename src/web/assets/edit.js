// The form that corrects a task. Only what the person has changed is sent.

import { get, post, taskPath } from "./api.js";
import { PRIORITIES } from "./compose.js";
import { labelled, listed, openForm, select, suggest, suggested } from "./dialog.js";
import { h } from "./dom.js";
import { recall } from "./drafts.js";
import { toast } from "./parts.js";
import { picked, picker } from "./picker.js";

/** The fields that have a control of their own, or that aren't for editing. The rest are edited as JSON. */
const APART = ["id", "title", "type", "agent", "priority", "depends_on", "outputs", "budget", "created_at", "row"];

/** @type {Record<string, string>} */
const CONSEQUENCES = {
  assigned: "It is running. Changing what it asks stops that attempt, and it starts again.",
  completed: "It has completed. Changing what it asks makes its result stale until you retry it.",
  waiting: "It waits for you. If you change what it asks, it has to run again.",
};

/**
 * @param {Card} card
 * @returns {Promise<void>}
 */
export async function edit(card) {
  /** @type {TaskSource} */
  const source = await get("ui/source", { id: card.file });
  const first = texts(source);
  const draft = `edit/${card.file}/${source.version}`;
  /** @type {(name: string, rows: number) => HTMLElement} */
  const area = (name, rows) =>
    h(
      "textarea",
      {
        name,
        rows,
        ...(name === "input"
          ? { placeholder: "If you leave this empty, the title is the task" }
          : { spellcheck: "false" }),
      },
      first[name],
    );
  const priorities = new Map([...PRIORITIES, [first.priority, first.priority]]);
  const body = [
    CONSEQUENCES[source.status] && h("p.hint", null, CONSEQUENCES[source.status]),
    labelled("Title", h("input", { name: "title", value: first.title })),
    labelled("Instructions", area("input", 7)),
    picker(recall(draft) ? (recall(draft).depends_on ?? []) : source.depends_on, card.id),
    h(
      "div.pair",
      null,
      labelled("Budget in dollars", h("input", { name: "usd", type: "number", min: 0, step: "any", value: first.usd })),
      labelled("Budget in tokens", h("input", { name: "tokens", type: "number", min: 0, value: first.tokens })),
      labelled("Type", suggested("type", "types", "", first.type)),
      labelled("Agent", suggested("agent", "agents", "Anyone", first.agent)),
      labelled("Priority", select("priority", [...priorities], first.priority)),
      labelled("Output files", h("input", { name: "outputs", value: first.outputs })),
    ),
    h(
      "details",
      null,
      h("summary", null, "Schema, context and other fields"),
      h(
        "div.stack",
        null,
        labelled("Schema", area("schema", 3), "The JSON Schema that the result must fit."),
        labelled("Context", area("context", 3)),
        others(source).map((key) => labelled(key, area(`json:${key}`, 1))),
        h(
          "div.pair",
          null,
          labelled(
            "Another field",
            h("input", { name: "new_key", placeholder: "max_retries", autocapitalize: "none" }),
          ),
          labelled("Its value", h("input", { name: "new_value", placeholder: "5", autocapitalize: "none" })),
        ),
      ),
    ),
  ];
  /** @type {[string, string][]} */
  const buttons = [["save", "Save"]];
  if (["completed", "failed", "cancelled"].includes(source.status)) buttons.push(["retry", "Save and retry"]);

  let seen = source;
  /** @type {import("./dialog.js").Form["send"]} */
  const send = async (filled, button) => {
    const json = `{${changes(filled, source).map(([key, value]) => `${JSON.stringify(key)}: ${value}`)}}`;
    // A running task's file changes at each checkpoint, which is no reason to refuse an edit.
    /** @type {TaskSource} */
    const now = await get("ui/source", { id: card.id }).catch(() => get("ui/source", { id: card.file }));
    const isAsSeen = JSON.stringify([now.fields, now.status]) === JSON.stringify([seen.fields, seen.status]);
    const keys = Object.keys({ ...seen.fields, ...now.fields }).filter((key) => now.fields[key] !== seen.fields[key]);
    const news = keys.map((key) => ` Its ${key} is now ${now.fields[key]?.slice(0, 500) ?? "gone"}.`);
    if (now.status !== seen.status) news.unshift(` It is ${now.status}.`);
    seen = now;
    if (!isAsSeen) throw new Error(`It has changed since you opened this.${news.join("")} Save again to go ahead.`);
    const current = { ...card, file: now.file };
    const edited = json === "{}" ? current : await post(taskPath(current, "edit"), json, now.version);
    if (button === "retry") await post(taskPath(edited, "retry"), {});
    toast("good", `${button === "retry" ? "Retrying" : json === "{}" ? "Unchanged" : "Saved"}: ${card.title}`);
  };
  openForm({ title: `Edit ${card.id}`, body, buttons, send, draft });
  suggest();
}

/**
 * @param {TaskSource} source
 * @returns {string[]}
 */
function others({ fields, input_key }) {
  return Object.keys(fields).filter((key) => ![...APART, "schema", "context", "input", input_key].includes(key));
}

/**
 * What each control starts with.
 * @param {TaskSource} source
 * @returns {Record<string, string>}
 */
function texts(source) {
  const { fields } = source;
  const text = (/** @type {string} */ key) =>
    fields[key]?.startsWith('"') ? JSON.parse(fields[key]) : (fields[key] ?? "");
  const budget = JSON.parse(fields.budget ?? "null");
  const figure = (/** @type {unknown} */ value) => String(value ?? "").replace(/[^\d.e-]/g, "");
  const all = {
    ...Object.fromEntries(others(source).map((key) => [`json:${key}`, fields[key]])),
    title: text("title").replace(/[\r\n]/g, ""),
    input: text(inputKey(source)),
    type: text("type"),
    agent: text("agent"),
    priority: text("priority") || "normal",
    outputs: source.outputs.join(", "),
    usd: figure(budget?.usd),
    tokens: figure(budget?.tokens),
    schema: fields.schema ?? "",
    context: text("context"),
  };
  // A text box has only one kind of line break.
  return Object.fromEntries(Object.entries(all).map(([name, value]) => [name, value.replace(/\r\n?/g, "\n")]));
}

/**
 * @param {TaskSource} source
 * @returns {string}
 */
function inputKey({ input_key }) {
  return input_key && input_key !== "title" ? input_key : "input";
}

/**
 * Each changed field, with its value as JSON. The JSON is never parsed and written again, which would round numbers.
 * @param {HTMLFormElement} filled
 * @param {TaskSource} source
 * @returns {[string, string][]}
 */
function changes(filled, source) {
  const [first, data] = [texts(source), new FormData(filled)];
  const typed = (/** @type {string} */ name) => String(data.get(name) ?? "").replace(/\r\n/g, "\n");
  const isChanged = (/** @type {string} */ name) => typed(name) !== first[name];
  const asText = (/** @type {string} */ text) => (text.trim() ? JSON.stringify(text) : "null");
  /** @type {(text: string, key: string) => string} */
  const asJson = (text, key) => {
    if (text.trim() && !isJson(text)) throw new Error(`The ${key} isn't valid JSON. Text needs "quotes" around it.`);
    return text.trim() || "null";
  };
  /** @type {Map<string, string>} */
  const changed = new Map();
  for (const name of ["title", "type", "agent", "priority"].filter(isChanged))
    changed.set(name, asText(typed(name).trim()));
  for (const name of ["input", "context"].filter(isChanged)) {
    const key = name === "input" ? inputKey(source) : name;
    const wasJson = /^[[{]/.test(source.fields[key] ?? "");
    const isStructured = /^\s*[[{]/.test(typed(name)) && (wasJson || (name === "context" && isJson(typed(name))));
    changed.set(key, isStructured ? asJson(typed(name), name) : asText(typed(name)));
  }
  if (isChanged("schema")) changed.set("schema", asJson(typed("schema"), "schema"));
  for (const key of others(source)) if (isChanged(`json:${key}`)) changed.set(key, asJson(typed(`json:${key}`), key));
  if (isChanged("outputs")) changed.set("outputs", JSON.stringify(listed(typed("outputs"))));
  if (isChanged("usd") || isChanged("tokens")) {
    const limits = ["usd", "tokens"].filter(typed).map((unit) => [unit, Number(typed(unit))]);
    changed.set("budget", limits.length ? JSON.stringify(Object.fromEntries(limits)) : "null");
  }
  const after = JSON.stringify(picked(filled));
  if (after !== JSON.stringify(source.depends_on)) changed.set("depends_on", after);
  const [key, value] = [typed("new_key").trim(), typed("new_value").trim()];
  if (key) changed.set(key, isJson(value) ? value : asText(value));
  if (!typed("title").trim() && !typed("input").trim() && (isChanged("title") || isChanged("input"))) {
    throw new Error("Give it a title or instructions.");
  }
  return [...changed];
}

/**
 * @param {string} text
 * @returns {boolean}
 */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
