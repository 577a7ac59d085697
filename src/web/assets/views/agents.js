// The agents, and the tasks that each one holds.

import { address, get } from "../api.js";
import { h } from "../dom.js";
import { whole } from "../format.js";
import { empty, row, time } from "../parts.js";

/** @type {Record<string, [label: string, phase: string]>} What is known of an agent, with the most pressing first. */
const PRESENCES = {
  silent: ["silent past its lease", "silent"],
  paused: ["paused", "failed"],
  stopped: ["stopped", "failed"],
  holding: ["holding", "assigned"],
  unknown: ["holds nothing", "blocked"],
};

/** @type {View} */
export async function agents() {
  /** @type {Agent[]} */
  const all = await get("ui/agents");
  const advice = "A worker registers itself. To start one: `gitcrew work --can chat --model embedded`";
  const holding = all.filter((agent) => agent.presence === "holding").length;
  const rank = (/** @type {Agent} */ agent) => Object.keys(PRESENCES).indexOf(agent.presence);
  const note = `${holding} of ${all.length} at work. A worker with no task sends no sign of life, so it may or may not be running.`;
  return () => ({
    title: "Agents",
    tools: all.length > 0 && h("span.hint", null, note),
    body: all.length
      ? h("div.grid", null, all.toSorted((a, b) => rank(a) - rank(b)).map(tile))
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
  const [label, phase] = PRESENCES[agent.presence];
  const silence = "Its worker may have died. Any running worker takes its tasks over, or you can release them.";
  const trouble = { silent: silence, paused: agent.pause_reason, stopped: agent.stop_reason }[agent.presence];
  const unheard = agent.tasks.length ? "It hasn't registered" : "Never heard from";
  const more = agent.tasks.length - agent.cards.length;
  return h(
    "article.panel.agent",
    { "data-key": agent.id },
    h(
      "header",
      null,
      h("span.avatar", { "aria-hidden": "true" }, [...name][0]),
      h("h2", null, name),
      h("span.badge", { "data-phase": phase }, label),
    ),
    line && h("p.hint", null, line),
    trouble && h("p.error", null, trouble),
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
      h("span.hint", null, agent.last_seen ? ["Last heard ", time(agent.last_seen)] : unheard),
      h("a", { href: address("#/search", { agent: agent.id }) }, "Its tasks"),
    ),
  );
}
