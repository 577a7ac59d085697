// The form for a new task.

import { post } from "./api.js";
import { checkbox, labelled, listed, openForm, select, suggest, suggested } from "./dialog.js";
import { field, h } from "./dom.js";
import { recall } from "./drafts.js";
import { createOnce } from "./once.js";
import { taskLink, toast } from "./parts.js";
import { picked, picker } from "./picker.js";
import { words } from "./wording.js";

const DRAFT = "new-task";

/** @type {[string, string][]} */
export const PRIORITIES = ["low", "normal", "high", "critical"].map((value) => [value, value]);
/** @type {[string, string][]} */
const APPROVALS = [
  ["", "None"],
  ["after", "Of its result"],
  ["before", "Before it starts"],
];

export function compose() {
  const input = h("textarea", {
    name: "input",
    rows: 4,
    placeholder: "If you leave this empty, the title is the task",
  });
  const body = [
    labelled("Title", h("input", { name: "title", required: true, autofocus: true })),
    labelled("Instructions", input),
    h(
      "div.pair",
      null,
      labelled("Type", suggested("type", "types", "A capability")),
      labelled("Agent", suggested("agent", "agents", "Anyone")),
      labelled("Priority", select("priority", PRIORITIES, "normal")),
      labelled("Approval", select("approval", APPROVALS)),
    ),
    picker(recall(DRAFT)?.depends_on ?? []),
    h(
      "div.switch",
      null,
      checkbox("is_code", "Work on code, in a checkout"),
      h(
        "div.pair",
        null,
        labelled("Repository", suggested("repo", "repos", "The queue's own")),
        labelled("Start from", h("input", { name: "base", placeholder: "The default branch" })),
        labelled("Check that must pass", suggested("check", "checks", "None")),
        labelled("Merge into, unasked", h("input", { name: "merge", placeholder: "Nothing: I review it first" })),
      ),
    ),
    h(
      "details",
      null,
      h("summary", null, "Files, review and budget"),
      h(
        "div.pair",
        null,
        labelled("Output files", h("input", { name: "outputs", placeholder: "docs/plan.md" })),
        labelled("Group", suggested("group", "groups", "")),
        labelled("Reviewed by", suggested("review", "types", "Nobody")),
        labelled("Budget in dollars", h("input", { name: "usd", type: "number", min: 0, step: "any" })),
      ),
    ),
  ];
  openForm({ title: "New task", body, buttons: [["add", "Add task"]], send: add, draft: DRAFT });
  suggest();
}

/**
 * @param {HTMLFormElement} filled
 * @returns {Promise<void>}
 */
async function add(filled) {
  const [fields, title] = [task(filled), field(filled, "title")];
  const { id, warnings } = await createOnce(DRAFT, title, fields, (id) => post("tasks", { id, ...fields }));
  const added = ["Added ", h("a", { href: taskLink(id) }, title)];
  toast(warnings.length ? "bad" : "good", [added, warnings.map((warning) => h("p", null, words(warning)))]);
}

/**
 * @param {HTMLFormElement} filled
 * @returns {object}
 */
function task(filled) {
  const value = (/** @type {string} */ name) => field(filled, name) || undefined;
  const some = (/** @type {string[]} */ items) => (items.length ? items : undefined);
  if (!value("title")) throw new Error("Give it a title.");
  if (!value("type") && !value("agent")) throw new Error("Give it a type or an agent, to say who can take it.");
  const code = { repo: value("repo"), base: value("base"), merge: value("merge") };
  return {
    title: value("title"),
    input: value("input"),
    type: value("type"),
    agent: value("agent"),
    group: value("group"),
    priority: value("priority") === "normal" ? undefined : value("priority"),
    approval: value("approval") === "after" || value("approval"),
    depends_on: some(picked(filled)),
    outputs: some(listed(field(filled, "outputs"))),
    review: value("review"),
    budget: value("usd") && { usd: Number(value("usd")) },
    code: value("is_code") && (Object.values(code).some(Boolean) ? code : true),
    check: value("is_code") && value("check"),
  };
}
