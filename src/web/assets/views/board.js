// The tasks in columns, by where they stand.

import { address, get } from "../api.js";
import { compose } from "../compose.js";
import { h } from "../dom.js";
import { count, whole } from "../format.js";
import { badge, cardLink, empty, groupChooser, time, words } from "../parts.js";

/** @type {Record<string, [heading: string, phase: string, nothing: string]>} */
const COLUMNS = {
  blocked: ["Blocked", "blocked", "Nothing waits for another task or a time"],
  ready: ["Ready", "ready", "Nothing waits for a worker"],
  running: ["Running", "assigned", "Nothing is running"],
  needs: ["Needs you", "waiting", "Nothing waits for you"],
  done: ["Done", "completed", "Nothing has finished yet"],
  failed: ["Stopped", "failed", "Nothing has failed or been cancelled"],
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
  const advice = "Add one here, run `gitcrew add`, or push a file as `tasks/NAME.json`. It appears at once.";
  const done = columns.done.count;
  return (frame) => ({
    title: "Board",
    tools: [
      total > 0 && h("span.hint", null, `${whole(done)} of ${count(total, "task")} done`),
      total > 0 && h("progress", { value: done, max: total, "aria-label": "Tasks done" }),
      groupChooser(route, frame),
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
function column(name, { cards, count: total, states }, group) {
  const [heading, phase, nothing] = COLUMNS[name];
  const all = address("#/search", { state: states, group });
  // Ready tasks tend to share their reason, so only the first card shows it.
  const isExplained = (/** @type {number} */ index) => name !== "done" && (name !== "ready" || index === 0);
  return h(
    `section.column.${total ? "filled" : "vacant"}`,
    { "data-key": name, "data-phase": phase, "aria-label": heading },
    h("h2", null, h("a", { href: name === "needs" ? "#/needs" : all }, heading), h("span.tally", null, whole(total))),
    cards.map((each, index) => card(each, phase, isExplained(index))),
    total === 0 && h("p.nothing", null, nothing),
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
  const why = task.phase === "waiting" ? "Waits for your word" : isExplained && task.why;
  return h(
    "a.card",
    { href: cardLink(task), "data-key": task.file, "data-phase": task.phase },
    task.phase !== usualPhase && badge(task.phase),
    h("span.title", null, task.title),
    why && h("span.why", { title: why }, words(why)),
    h("span.facts", null, h("span.who", null, task.agent ?? task.type ?? task.id), time(task.updated_at)),
  );
}
