// The tasks in columns, by where they stand.

import { address, get } from "../api.js";
import { compose } from "../compose.js";
import { h } from "../dom.js";
import { count, whole } from "../format.js";
import { badge, COLUMNS, cardLink, empty, groupChooser, groupLink, phaseOf, time } from "../parts.js";
import { pauseButton } from "../steer.js";
import { words } from "../wording.js";

/** @type {Record<string, string>} */
const NOTHING = {
  blocked: "Nothing waits for another task or a time",
  ready: "Nothing waits for a worker",
  running: "Nothing is running",
  needs: "Nothing waits for you",
  done: "Nothing has finished yet",
  stopped: "Nothing has failed or been cancelled",
};
/** @type {Record<string, string>} In place of the commands that would let such a task go on. */
const REASONS = {
  waiting: "Waits for your word",
  unmerged: "Its changes wait for your review",
  paused: "Waits for Resume",
};

/** How many cards a column shows on a narrow screen. */
const FEW = 4;

/** @type {View} */
export async function board(route) {
  const group = route.query.get("group");
  /** @type {Record<string, Column>} */
  const columns = await get("ui/board", { group });
  const total = Object.values(columns).reduce((sum, column) => sum + column.count, 0);
  const first = h("button.primary", { onclick: compose }, "Add the first task");
  const advice = "Add a task here, or upload a whole table under Batches.";
  const done = columns.done.count;
  return (frame) => ({
    title: "Board",
    tools: [
      total > 0 && h("span.hint", null, `${whole(done)} of ${count(total, "task")} done`),
      total > 0 && h("progress", { value: done, max: total, "aria-label": "Tasks done" }),
      groupChooser(route, frame),
      group && total > 0 && [h("a.button", { href: groupLink(group) }, "Table"), pauseButton(frame, group)],
    ],
    body: total
      ? h(
          "div.columns",
          null,
          Object.entries(columns).map(([name, each]) => column(name, each, group)),
        )
      : empty("board", group ? "No task is in this group" : "The queue is empty", advice, first),
  });
}

/**
 * @param {string} name
 * @param {Column} content
 * @param {string | null} group
 * @returns {HTMLElement}
 */
function column(name, { cards, count: total }, group) {
  const { heading, phase } = COLUMNS[name];
  const all = address("#/search", { column: name, group });
  // Ready tasks tend to share their reason, so only the first card shows it.
  const isExplained = (/** @type {number} */ index) => name !== "ready" || index === 0;
  return h(
    `section.column.${total ? "filled" : "vacant"}`,
    { "data-key": name, "data-phase": phase, "aria-label": heading },
    h("h2", null, h("a", { href: name === "needs" ? "#/needs" : all }, heading), h("span.tally", null, whole(total))),
    cards.map((each, index) => card(each, phase, isExplained(index))),
    total === 0 && h("p.nothing", null, NOTHING[name]),
    total > FEW && h(total > cards.length ? "a.more" : "a.more.on-phone", { href: all }, `Show all ${whole(total)}`),
  );
}

/**
 * @param {Card} task
 * @param {string} usualPhase
 * @param {boolean} isExplained
 * @returns {HTMLElement}
 */
function card(task, usualPhase, isExplained) {
  const phase = phaseOf(task);
  const why = REASONS[phase] ?? (isExplained && task.why);
  return h(
    "a.card",
    { href: cardLink(task), "data-key": task.file, "data-phase": phase },
    phase !== usualPhase && badge(phase),
    h("span.title", null, task.title),
    why && h("span.why", null, words(why)),
    h("span.facts", null, h("span.who", null, task.agent ?? task.type ?? task.id), time(task.updated_at)),
  );
}
