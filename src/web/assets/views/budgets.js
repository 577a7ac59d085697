// Today's budgets, the work that waits for them, and the form that sets them.

import { post } from "../api.js";
import { labelled, openForm, suggest, suggested } from "../dialog.js";
import { field, h } from "../dom.js";
import { count, dollars } from "../format.js";
import { cardLink, notice, panel, toast } from "../parts.js";
import { words } from "../wording.js";

/**
 * @param {Spending} spending
 * @returns {Child}
 */
export function waitingForMoney({ waiting, reasons }) {
  const reason = (/** @type {Spending["reasons"][0]} */ { why, count: total, first }) =>
    h(
      "p",
      null,
      h("a", { href: cardLink(first) }, first.title),
      total > 1 && ` and ${total - 1} more`,
      ": ",
      words(why),
    );
  const heading = `${count(waiting, "task")} ${waiting === 1 ? "waits" : "wait"} for money`;
  return (
    waiting > 0 && h("section.panel.need", { "data-phase": "waiting" }, h("h2", null, heading), reasons.map(reason))
  );
}

/**
 * @param {Spending} spending
 * @returns {HTMLElement}
 */
export function budgets(spending) {
  const { budgets: all, budgets_flaw, task } = spending;
  if (!all)
    return panel(
      "Today's budgets",
      notice(`They can't be read, and no paid task starts until that is corrected: ${budgets_flaw}`),
    );
  const limits = [
    task.usd !== undefined && dollars(task.usd),
    task.tokens !== undefined && count(task.tokens, "token"),
  ];
  const each = limits.filter(Boolean).join(" and ");
  const isCapped = all.some(({ agent }) => agent === null);
  const body = [
    !isCapped &&
      notice(all.length || each ? "The queue's day has no limit." : "The day has no limit, so nothing caps the bill."),
    all.map(budget),
    h("p.hint", null, `A task with no budget of its own may spend ${each || "what the day has left"}.`),
  ];
  return panel("Today's budgets", body, h("button", { onclick: () => setBudget(spending) }, "Set budget"));
}

/**
 * @param {Budget} standing
 * @returns {Child}
 */
function budget({ agent, limit, spent, held, assumed, default: isDefault }) {
  return /** @type {const} */ (["usd", "tokens"]).map((key) => {
    const [most, used, running, guessed] = [limit[key], spent[key] ?? 0, held[key], assumed[key] ?? 0];
    if (most === undefined) return null;
    const show = key === "usd" ? dollars : (/** @type {number} */ tokens) => count(tokens, "token");
    const parts = [
      `${show(Math.max(0, used - guessed))} spent`,
      guessed && `${show(guessed)} assumed`,
      running && `${show(running)} held by running tasks`,
    ];
    const name = agent ?? "The whole queue";
    return h(
      "div.budget",
      { "data-phase": used >= most ? "failed" : used > 0.8 * most ? "waiting" : "completed" },
      h("strong", null, name),
      h("span.hint", null, `${parts.filter(Boolean).join(", ")}, of ${show(most)}${isDefault ? " (the default)" : ""}`),
      h("progress", { value: most ? used : 1, max: most || 1, "aria-label": name }),
    );
  });
}

/** @param {Spending} spending */
function setBudget({ budgets: all, task }) {
  const first = {
    day: String(all?.find(({ agent }) => agent === null)?.limit.usd ?? "unlimited"),
    task: String(task.usd ?? "unlimited"),
  };
  const body = [
    h("p.hint", null, "Each is in dollars, or the word unlimited. All workers keep to them."),
    h(
      "div.pair",
      null,
      labelled("The queue, each day", h("input", { name: "day", value: first.day, required: true })),
      labelled("A task with none of its own", h("input", { name: "task", value: first.task, required: true })),
      labelled("One agent", suggested("agent", "agents", "Its id")),
      labelled("That agent, each day", h("input", { name: "agent_day" })),
    ),
  ];
  /** @type {import("../dialog.js").Form["send"]} */
  const send = async (filled) => {
    const changed = (/** @type {"day" | "task"} */ name) =>
      field(filled, name) === first[name] ? undefined : field(filled, name);
    const [agent, day] = [field(filled, "agent"), field(filled, "agent_day")];
    if (Boolean(agent) !== Boolean(day)) throw new Error("Give both the agent and its budget, or neither.");
    if (changed("day") || changed("task")) await post("budget", { day: changed("day"), task: changed("task") });
    if (agent) await post("budget", { agent, day });
    toast("good", "The budget is set.");
  };
  openForm({ title: "Set budget", body, buttons: [["save", "Save"]], send });
  suggest();
}
