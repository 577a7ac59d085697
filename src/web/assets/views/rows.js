// A batch, or any other group, as a table whose rows can be retried or cancelled together.

import { address, get, post } from "../api.js";
import { confirmThat } from "../dialog.js";
import { h, redraw } from "../dom.js";
import { count, whole } from "../format.js";
import { badge, cardLink, columnChooser, offsetOf, pager, phaseOf, toast } from "../parts.js";
import { askNote, pauseButton } from "../steer.js";
import { words } from "../wording.js";
import { progress } from "./batches.js";
import { downloadButton } from "./files.js";
import { upload } from "./upload.js";

/**
 * @typedef {object} Page
 * @property {Counts} counts
 * @property {number} count
 * @property {string[]} columns
 * @property {{ card: Card, cells: string[] }[]} rows
 * @property {boolean} is_pass Whether its rows come from another batch
 * @property {import("./upload.js").Example | null} example
 */

const PAGE = 100;
/** A cell of up to this many characters stays on one line. */
const SHORT_CELL = 16;
/** The phases that each action applies to. The server checks them again, since a row may have moved on. */
const RETRIED = ["failed", "cancelled", "stale"];
const CANCELLED = ["ready", "blocked", "held", "assigned", "silent", "waiting", "reviewing", "suspended", "failed"];

/** The chosen rows by id, as they were last seen. They belong to one group and one filter. */
let choice = { scope: "", cards: /** @type {Map<string, Card>} */ (new Map()) };

addEventListener("drawn", () => {
  // A click sets `checked`, after which the attribute no longer does.
  for (const box of document.querySelectorAll(".sheet input")) Reflect.set(box, "checked", box.hasAttribute("checked"));
});

/** @type {View} */
export async function rows(route) {
  const [group, column] = [route.rest, route.query.get("column")];
  /** @type {Page} */
  const page = await get("ui/rows", { group, column, offset: offsetOf(route) });
  const scope = JSON.stringify([group, column]);
  if (choice.scope !== scope) choice = { scope, cards: new Map() };
  const shown = page.rows.map(({ card }) => card);
  for (const card of shown) if (choice.cards.has(card.id)) choice.cards.set(card.id, card);
  const exported = (/** @type {string[]} */ [format, text]) =>
    downloadButton(address("export", { group, format }), `${group.replaceAll("/", "-")}.${format}`, text);
  const formats = [
    ["xlsx", "Excel"],
    ["csv", "CSV"],
    ["jsonl", "JSON Lines"],
  ];
  return (frame) => ({
    title: group,
    tools: [
      columnChooser(route),
      h("button", { onclick: () => upload({ earlier: group }) }, "Ask more of each"),
      !page.is_pass && h("button", { onclick: () => upload({ group, example: page.example }) }, "Upload again"),
      pauseButton(frame, group),
    ],
    body: [
      h(
        "div.spread",
        null,
        progress(page.counts),
        h("div.buttons", null, h("span.hint", null, "Download"), formats.map(exported)),
      ),
      actions(group, column, page.count),
      page.rows.length ? h("div.sheet", { tabindex: 0 }, table(page)) : h("p.hint", null, "No row is in that state."),
      pager(route, page.count, PAGE),
    ],
  });
}

/**
 * @param {Page} page
 * @returns {HTMLElement}
 */
function table({ columns, rows: all }) {
  const isStuck = (/** @type {Card} */ card) => ["stopped", "needs", "blocked"].includes(card.column);
  /** @type {<T>(cells: T[], why: T) => T[]} After the cell that tells the rows apart, where it is in view. */
  const withWhy = (cells, why) =>
    all.some(({ card }) => isStuck(card)) ? [...cells.slice(0, 1), why, ...cells.slice(1)] : cells;
  /** @type {(cards: Card[], label: string) => HTMLElement} */
  const box = (cards, label) => {
    const onchange = (/** @type {{ target: HTMLInputElement }} */ { target }) => {
      for (const card of cards) target.checked ? choice.cards.set(card.id, card) : choice.cards.delete(card.id);
      redraw();
    };
    const checked = cards.length > 0 && cards.every((card) => choice.cards.has(card.id));
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  };
  const line = (/** @type {Page["rows"][0]} */ { card, cells }) =>
    h(
      "tr",
      { "data-key": card.id },
      h("td.pick", null, box([card], `Select ${cells[0] || card.id}`)),
      h("td.state", null, h("a", { href: cardLink(card), title: card.id }, badge(phaseOf(card)))),
      withWhy(
        columns.map((_, at) =>
          h("td", null, h(cells[at]?.length > SHORT_CELL ? "div.cell.long" : "div.cell", null, cells[at])),
        ),
        h("td.hint", null, isStuck(card) && h("div.cell.long", null, words(card.why ?? ""))),
      ),
    );
  const cards = all.map(({ card }) => card);
  const head = h(
    "tr",
    null,
    h("th.pick", null, box(cards, "Select the rows on this page")),
    ["State", ...withWhy(columns, "Why")].map((name) => h("th", { scope: "col" }, name)),
  );
  return h("table", null, h("thead", null, head), h("tbody", null, all.map(line)));
}

/**
 * @param {string} group
 * @param {string | null} column
 * @param {number} total How many rows the filter leaves, on all pages
 * @returns {HTMLElement}
 */
function actions(group, column, total) {
  const chosen = [...choice.cards.values()];
  const having = (/** @type {string[]} */ phases) => chosen.filter((card) => phases.includes(card.phase));
  const [done, stoppable] = [having(["completed"]), having(CANCELLED)];
  const [again, phases] = done.length
    ? [having([...RETRIED, "completed"]), [...RETRIED, "completed"]]
    : [having(RETRIED), RETRIED];
  /** @type {(action: string, cards: Card[], states: string[], text?: string) => Promise<void>} */
  const act = async (action, cards, states, text) => {
    const { changed } = await post("steer", { action, ids: cards.map(({ id }) => id), state: states.join(","), text });
    choice.cards.clear();
    const ids = new Set(changed);
    const acted = cards.filter(({ id }) => ids.has(id));
    toast("good", `${action === "retry" ? "Retrying" : "Cancelled"} ${count(acted.length, "task")}`);
  };
  const retry = () => {
    const loss =
      done.length > 0 &&
      `That replaces the answers of ${count(done.length, "finished row")}, and may cost money. What was made from them turns stale.`;
    askNote(`Retry ${count(again.length, "row")}?`, loss, "Retry", (text) => act("retry", again, phases, text));
  };
  const cancel = () => {
    const consequence = "Those that are running stop. Finished rows keep their answers.";
    confirmThat(`Cancel ${count(stoppable.length, "row")}?`, consequence, "Cancel them", () =>
      act("cancel", stoppable, CANCELLED),
    );
  };
  const selectAll = async () => {
    /** @type {Card[]} */
    const cards = await get("tasks", { group, column, state: "all" });
    choice.cards = new Map(cards.map((card) => [card.id, card]));
    redraw();
  };
  /** @type {(text: string, cards: Card[], onclick: () => void) => HTMLElement} */
  const button = (text, cards, onclick) =>
    h(
      "button",
      { "data-key": text, disabled: !cards.length, onclick },
      cards.length ? `${text} ${whole(cards.length)}` : text,
    );
  return h(
    "div.buttons.selection",
    null,
    button("Retry", again, retry),
    button("Cancel", stoppable, cancel),
    h(
      "span.hint",
      null,
      chosen.length ? `${count(chosen.length, "row")} selected` : "Select rows to retry or cancel them",
    ),
    chosen.length < total && h("button.small", { onclick: selectAll }, `Select all ${whole(total)}`),
  );
}
