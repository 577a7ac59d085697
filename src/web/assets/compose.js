// The form for a new task.

import { get, post, randomTail } from "./api.js";
import { byId, field, h, patch, redraw } from "./dom.js";
import { attempt, taskLink, toast } from "./parts.js";

/** The new task's id suffix. It is kept until the add succeeds, so that a resend can't add a duplicate. */
let tail = randomTail();

/** @returns {Promise<void>} */
export async function compose() {
  const dialog = /** @type {HTMLDialogElement} */ (byId("compose"));
  const draw = (/** @type {Pick<Frame, "types" | "agents" | "groups">} */ frame) => patch(dialog, form(dialog, frame));
  draw({ types: [], agents: [], groups: [] });
  dialog.showModal();
  await get("ui/frame").then(draw, () => {});
}

/**
 * @param {HTMLDialogElement} dialog
 * @param {Pick<Frame, "types" | "agents" | "groups">} frame
 * @returns {HTMLElement}
 */
function form(dialog, frame) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const filled = /** @type {HTMLFormElement} */ (event.target);
    const complain = (/** @type {Child} */ why) => patch(byId("compose-error"), why);
    const add = async () => {
      const added = await post("tasks", task(filled));
      tail = randomTail();
      filled.reset();
      dialog.close();
      toast("good", ["Added ", h("a", { href: taskLink(added.id) }, added.title)]);
      redraw();
    };
    complain(null);
    return attempt(filled, add, complain);
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) dialog.querySelector("form")?.requestSubmit();
  };
  const priorities = ["low", "normal", "high", "critical"].map((value) =>
    h("option", { selected: value === "normal" }, value),
  );
  const approvals = [
    ["", "None"],
    ["after", "Of its result"],
    ["before", "Before it starts"],
  ].map(([value, text]) => h("option", { value: value || true }, text));
  return h(
    "form",
    { onsubmit, onkeydown, autocomplete: "off" },
    h("h2", { id: "compose-title" }, "New task"),
    labelled("Title", h("input", { name: "title", required: true, autofocus: true })),
    labelled(
      "Instructions",
      h("textarea", { name: "input", rows: 5, placeholder: "If you leave this empty, the title is the task" }),
    ),
    h(
      "div.pair",
      null,
      labelled("Type", suggested("type", frame.types, "A capability")),
      labelled("Agent", suggested("agent", frame.agents, "Anyone")),
      labelled("Priority", h("select", { name: "priority" }, priorities)),
      labelled("Approval", h("select", { name: "approval" }, approvals)),
    ),
    h(
      "details",
      null,
      h("summary", null, "Order, files and budget"),
      h(
        "div.pair",
        null,
        labelled("After these tasks", h("input", { name: "depends_on", placeholder: "Ids, with commas between" })),
        labelled("Output files", h("input", { name: "outputs", placeholder: "docs/plan.md" })),
        labelled("Group", suggested("group", frame.groups, "")),
        labelled("Budget in dollars", h("input", { name: "usd", type: "number", min: 0, step: "any" })),
      ),
    ),
    h("p.error", { id: "compose-error", role: "alert" }),
    h(
      "div.buttons",
      null,
      h("button.primary", null, "Add task"),
      h("button", { type: "button", onclick: () => dialog.close() }, "Close"),
    ),
  );
}

/**
 * @param {HTMLFormElement} filled
 * @returns {object}
 */
function task(filled) {
  const value = (/** @type {string} */ name) => field(filled, name) || undefined;
  const list = (/** @type {string} */ name) =>
    value(name)
      ?.split(/[,，]/)
      .map((item) => item.trim())
      .filter(Boolean);
  if (!value("title")) throw new Error("Give it a title.");
  if (!value("type") && !value("agent")) throw new Error("Give it a type or an agent, to say who can take it.");
  const start = field(filled, "title")
    .toLowerCase()
    .match(/[\p{L}\p{N}]+/gu) ?? ["task"];
  return {
    id: `${[...start.slice(0, 4).join("-")].slice(0, 30).join("")}-${tail}`,
    title: value("title"),
    input: value("input"),
    type: value("type"),
    agent: value("agent"),
    group: value("group"),
    priority: value("priority") === "normal" ? undefined : value("priority"),
    approval: value("approval") === "after" || value("approval"),
    depends_on: list("depends_on"),
    outputs: list("outputs"),
    budget: value("usd") && { usd: Number(value("usd")) },
  };
}

/**
 * @param {string} text
 * @param {Child} control
 * @returns {HTMLElement}
 */
function labelled(text, control) {
  return h("label", null, h("span", null, text), control);
}

/**
 * @param {string} name
 * @param {string[]} values
 * @param {string} placeholder
 * @returns {Child}
 */
function suggested(name, values, placeholder) {
  const id = `compose-${name}`;
  const options = values.map((value) => h("option", { value }));
  return [h("input", { name, list: id, placeholder, autocapitalize: "none" }), h("datalist", { id }, options)];
}
