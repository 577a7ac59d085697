// The tasks that wait for a person, each with the information needed to decide.

import { address, get } from "../api.js";
import { h } from "../dom.js";
import { count, whole } from "../format.js";
import { badge, cardLink, empty, prose, row, time, typed, words } from "../parts.js";
import { steerButtons, verdictForm } from "../steer.js";

export const WANTS = { start: "May it start?", answer: "Its agent has a question", review: "Its result waits for you" };

/** @type {View} */
export async function needs() {
  /** @type {{ count: number, items: Need[] }} */
  const { count: total, items } = await get("ui/needs");
  const advice = "Agents' questions, results to approve and tasks that are stuck will gather here.";
  const all = h("a.more", { href: address("#/search", { state: "waiting,held,stale" }) }, `Show all ${whole(total)}`);
  return () => ({
    title: "Needs you",
    tools: total > 0 && h("span.hint", null, count(total, "task")),
    body: total
      ? h("div.stack", null, items.map(item), total > items.length && all)
      : empty("check", "Nothing needs you", advice),
  });
}

/**
 * @param {Need} need
 * @param {number} place
 * @returns {HTMLElement}
 */
function item({ card, choices, input, result, is_partial, outputs, upstream }, place) {
  const matter = choices.question ?? (choices.wants === "start" ? input : choices.wants && result);
  const rest =
    is_partial || matter?.is_cut ? "the whole result" : outputs.length > 0 && count(outputs.length, "output file");
  return h(
    "article.panel.need",
    { "data-key": card.file, "data-phase": card.phase },
    h("header", null, h("h2", null, h("a", { href: cardLink(card) }, card.title)), badge(card.phase)),
    h(
      "p.hint",
      null,
      choices.wants ? WANTS[choices.wants] : words(card.why ?? ""),
      card.agent && ` · ${card.agent}`,
      card.updated_at && " · ",
      time(card.updated_at),
    ),
    matter && h("div.matter", { tabindex: 0 }, matter === input ? typed(input) : prose(matter)),
    upstream.length > 0 && h("div.rows", null, upstream.map(row)),
    choices.wants === "review" &&
      rest &&
      h("p.hint", null, h("a", { href: cardLink(card) }, `See ${rest}`), " before you decide."),
    verdictForm(card, choices, place) || h("div.buttons", null, steerButtons(card, choices)),
  );
}
