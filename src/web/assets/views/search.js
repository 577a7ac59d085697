// Lists tasks by words, state, group and agent, and on request searches the history too.

import { address, get, request } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import {
  badge,
  cardLink,
  columnChooser,
  empty,
  groupChooser,
  offsetOf,
  pager,
  panel,
  phaseOf,
  taskLink,
  time,
} from "../parts.js";

const PAGE = 50;

/** @type {View} */
export async function search(route) {
  const asked = Object.fromEntries(route.query);
  const { q, group, agent, column } = asked;
  const [listed, hits] = await Promise.all([
    request(address("tasks", { q, group, agent, column, state: "all", offset: offsetOf(route), limit: PAGE })),
    q && asked.history ? get("search", { q }) : null,
  ]);
  /** @type {Card[]} */
  const cards = await listed.json();
  const total = Number(listed.headers.get("x-total-count"));
  const history = h("a.button", { href: address("#/search", { ...asked, history: 1 }) }, "Search the history too");
  const advice = "Every word must be in a task's name, input, result, files or last error. Quotes keep words together.";
  return (frame) => ({
    title: q ? `Search for “${q}”` : agent ? `Tasks of ${agent}` : "Tasks",
    tools: [h("span.hint", null, count(total, "task")), columnChooser(route), groupChooser(route, frame)],
    body: h(
      "div.stack",
      null,
      cards.length ? h("div.panel.rows", null, cards.map(line)) : !hits && empty("search", "No task matches", advice),
      pager(route, total, PAGE),
      q && !hits && h("div.buttons", null, history),
      hits &&
        panel(
          "In the history",
          hits.length ? h("div.rows", null, hits.map(hit)) : h("p.hint", null, "Nothing holds all of those words."),
        ),
    ),
  });
}

/**
 * A task with enough to tell it from others whose titles start alike.
 * @param {Card} card
 * @returns {HTMLElement}
 */
function line(card) {
  const facts = [card.id, card.group, card.agent ?? card.type].filter(Boolean).join(" · ");
  return h(
    "a.row.tall",
    { href: cardLink(card), "data-key": card.file },
    badge(phaseOf(card)),
    h("span.title", null, card.title),
    card.excerpt && h("span.under.excerpt", null, card.excerpt),
    h("span.under", null, facts, card.updated_at && " · ", time(card.updated_at)),
  );
}

/**
 * @param {Hit} found
 * @returns {HTMLElement}
 */
function hit(found) {
  return h(
    found.task ? "a.row.tall" : "div.row.tall",
    { href: found.task && taskLink(found.task) },
    h("span.chip", null, found.kind),
    h("span.title", null, found.snippet),
    h("span.under", null, found.task && `${found.task} · `, time(found.time)),
  );
}
