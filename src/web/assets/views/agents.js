// The agents, and the tasks that each one holds.

import { address, get } from "../api.js";
import { h } from "../dom.js";
import { whole } from "../format.js";
import { empty, row, time } from "../parts.js";

/** @type {Record<string, string>} */
const COLOURS = { busy: "assigned", paused: "failed" };

/** @type {View} */
export async function agents() {
  /** @type {Agent[]} */
  const all = await get("ui/agents");
  const advice = "A worker registers itself. To start one: `gitcrew work --agent me --can chat --model embedded`";
  const busy = all.filter((agent) => agent.status === "busy").length;
  return () => ({
    title: "Agents",
    tools:
      all.length > 0 && h("span.hint", null, `${busy} of ${all.length} busy. An idle worker sends no sign of life.`),
    body: all.length
      ? h("div.grid", null, all.toSorted((a, b) => Number(b.status in COLOURS) - Number(a.status in COLOURS)).map(tile))
      : empty("agents", "No agent yet", advice),
  });
}

/**
 * @param {Agent} agent
 * @returns {HTMLElement}
 */
function tile(agent) {
  const name = typeof agent.name === "string" && agent.name ? agent.name : agent.id;
  const line = [name !== agent.id && agent.id, agent.role, agent.model, agent.duty].filter(Boolean).join(" · ");
  const status = agent.status === "idle" && !agent.last_seen ? "not started" : agent.status;
  const more = agent.tasks.length - agent.cards.length;
  return h(
    "article.panel.agent",
    { "data-key": agent.id },
    h(
      "header",
      null,
      h("span.avatar", { "aria-hidden": "true" }, [...name][0]),
      h("h2", null, name),
      h("span.badge", { "data-phase": COLOURS[agent.status] ?? "blocked" }, status),
    ),
    line && h("p.hint", null, line),
    agent.pause_reason && h("p.error", null, agent.pause_reason),
    h(
      "p.chips",
      null,
      agent.capabilities.map((kind) => h("span.chip", null, kind === "*" ? "any type" : kind)),
    ),
    agent.cards.length > 0 &&
      h("div.rows", null, agent.cards.map(row), more > 0 && h("p.hint", null, `and ${whole(more)} more`)),
    h(
      "footer",
      null,
      h("span.hint", null, agent.last_seen ? ["Last worked ", time(agent.last_seen)] : "It needs a running worker"),
      h("a", { href: address("#/search", { agent: agent.id }) }, "Its tasks"),
    ),
  );
}
