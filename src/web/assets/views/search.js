// Lists tasks by words, state, group and agent, and on request searches the history too.

import { address, get, request } from "../api.js";
import { h } from "../dom.js";
import { count, whole } from "../format.js";
import { chooser, empty, groupChooser, panel, row, taskLink, time } from "../parts.js";

const PAGE = 50;
/** @type {[string, string][]} */
const STATES = [
  ["", "Any state"],
  ["blocked,suspended", "Blocked"],
  ["ready", "Ready"],
  ["assigned,reviewing", "Running"],
  ["waiting,held,stale", "Needs you"],
  ["completed,skipped", "Done"],
  ["failed,cancelled", "Stopped"],
];

/** @type {View} */
export async function search(route) {
  const asked = Object.fromEntries(route.query);
  const { q, group, agent } = asked;
  const offset = Number(asked.offset) || 0;
  const [listed, hits] = await Promise.all([
    request(address("tasks", { q, group, agent, state: asked.state || "all", offset, limit: PAGE })),
    q && asked.history ? get("search", { q }) : null,
  ]);
  /** @type {Card[]} */
  const cards = await listed.json();
  const total = Number(listed.headers.get("x-total-count"));
  /** @type {(text: string, changes: Record<string, number>) => HTMLElement} */
  const link = (text, changes) =>
    h("a.button", { href: address("#/search", { ...asked, ...changes }), "data-key": text }, text);
  const pager = h(
    "div.buttons",
    null,
    offset > 0 && link("Previous", { offset: Math.max(0, offset - PAGE) }),
    offset + PAGE < total && link("Next", { offset: offset + PAGE }),
    q && !hits && link("Search the history too", { history: 1 }),
  );
  const advice = "Every word must be in a task's id, title, group, input, result or last error.";
  const shown = total > PAGE ? `${whole(offset + 1)}–${whole(offset + cards.length)} of ` : "";
  return (frame) => ({
    title: q ? `Search for “${q}”` : agent ? `Tasks of ${agent}` : "Tasks",
    tools: [
      h("span.hint", null, shown, count(total, "task")),
      chooser(route, "state", STATES),
      groupChooser(route, frame),
    ],
    body: h(
      "div.stack",
      null,
      cards.length ? h("div.panel.rows", null, cards.map(row)) : !hits && empty("search", "No task matches", advice),
      pager,
      hits &&
        panel(
          "In the history",
          hits.length ? h("div.rows", null, hits.map(hit)) : h("p.hint", null, "Nothing holds all of those words."),
        ),
    ),
  });
}

/**
 * @param {Hit} found
 * @returns {HTMLElement}
 */
function hit(found) {
  return h(
    found.task ? "a.row" : "div.row",
    { href: found.task && taskLink(found.task) },
    h("span.chip", null, found.kind),
    h("span.title", null, found.snippet),
    h("span.aside", null, found.task && `${found.task} · `, time(found.time)),
  );
}
