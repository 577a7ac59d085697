// The tasks that wait for a person, each with the information needed to decide.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, cardLink, empty, offsetOf, pager, phaseOf, row, time } from "../parts.js";
import { steerButtons } from "../steer.js";
import { verdictForm, WANTS } from "../verdict.js";
import { words } from "../wording.js";
import { atStake } from "./matter.js";

const PAGE = 30;

/** @type {View} */
export async function needs(route) {
  /** @type {{ count: number, items: Matter[] }} */
  const { count: total, items } = await get("ui/needs", { offset: offsetOf(route) });
  const advice = "Agents' questions, results and code to approve, and tasks that are stuck will gather here.";
  return () => ({
    title: "Needs you",
    tools: total > 0 && h("span.hint", null, count(total, "task")),
    body: total
      ? h(
          "div.stack",
          null,
          items.map((matter) => need(matter)),
          pager(route, total, PAGE),
        )
      : empty("check", "Nothing needs you", advice),
  });
}

/**
 * @param {Matter} matter
 * @param {Child} [form] In place of the task's own
 * @returns {HTMLElement}
 */
export function need(matter, form) {
  const { card, choices, upstream = [] } = matter;
  // A result that can't be approved any more, or that its reviewer gave up on, has a reason.
  const [reason] = choices.wants === "review" && !choices.question ? (card.why ?? "").split("; its result waits") : [];
  const hasReason = reason && !reason.startsWith("its result waits");
  const blocker = (/** @type {Handle} */ other) =>
    h("div.with-buttons", { "data-key": other.card.file }, row(other.card), steerButtons(other, ["retry"]));
  return h(
    "article.panel.need",
    { "data-key": card.file, "data-phase": phaseOf(card) },
    h("header", null, h("h2", null, h("a", { href: cardLink(card) }, card.title)), badge(phaseOf(card))),
    h(
      "p.hint",
      null,
      choices.wants ? WANTS[choices.wants] : words(card.why ?? ""),
      card.agent && ` · ${card.agent}`,
      card.updated_at && " · ",
      time(card.updated_at),
    ),
    hasReason && h("p.hint.reason", null, words(reason)),
    atStake(matter),
    upstream.length > 0 && h("div.rows", null, upstream.map(blocker)),
    form ?? verdictForm(matter) ?? h("div.buttons", null, steerButtons(matter, ["retry", "release", "edit", "cancel"])),
  );
}
