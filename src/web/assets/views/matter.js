// What a task asks and what it gave, laid out for a person who has to decide about it.

import { request, taskPath } from "../api.js";
import { h, redraw } from "../dom.js";
import { later } from "../later.js";
import { cardLink, notice } from "../parts.js";
import { exact, twoForms } from "../text.js";
import { changes, verdicts } from "./diff.js";
import { inputFiles, outputFiles } from "./files.js";

/** @type {Set<string>} The versions of tasks whose whole result a person has asked for. */
const unfolded = new Set();

/**
 * The task's input, and all else that reaches its prompt or limits it.
 * @param {Matter} matter
 * @returns {Child}
 */
export function asked({ input, row, asks, inputs, choices }) {
  /** @type {(pairs: [string, Prose][]) => HTMLElement} */
  const list = (pairs) =>
    h(
      "dl.asks",
      null,
      pairs.map(([name, value]) => [h("dt", null, name), h("dd", null, exact(value))]),
    );
  return [
    exact(input),
    inputFiles(inputs, choices.version),
    row.length > 0 && [h("h3", null, "Its row"), list(row)],
    asks.length > 0 && [h("h3", null, "Its other fields"), list(asks)],
  ];
}

/**
 * The result, with a button for the rest if it is long.
 * @param {Matter} matter
 * @returns {{ body: Child, button: Child }}
 */
export function resultOf({ card, choices, result, is_partial }) {
  if (!result?.text) return { body: h("p.hint", null, "It is empty."), button: null };
  const version = `${card.file} ${choices.version}`;
  const load = async () => (await request(taskPath(card, "result"))).text();
  const all = unfolded.has(version) ? later("result", card.file, version, load) : null;
  if (all?.isCurrent && all.value)
    return { body: exact({ text: all.value, is_cut: false, steps: null }), button: null };
  const { body, button } = twoForms(
    `result ${card.id}`,
    { ...result, is_cut: false },
    choices.wants ? "exact" : "rendered",
  );
  const onclick = () => {
    unfolded.add(version);
    redraw();
  };
  const more = h("button.small", { type: "button", onclick }, "Show all of it");
  return {
    body: [(is_partial || result.is_cut) && notice(all?.error ?? "This is only its beginning.", more), body],
    button,
  };
}

/**
 * All that the decision is about, for a list.
 * @param {Matter} matter
 * @returns {Child}
 */
export function atStake(matter) {
  const { card, choices, input, work } = matter;
  /** @type {(shown: { body: Child, button?: Child }, heading: string) => Child} */
  const framed = ({ body, button }, heading) => [
    h("div.caption", null, h("h3", null, heading), button),
    h("div.matter", { tabindex: 0 }, body),
  ];
  if (choices.question) return framed(twoForms(`question ${card.id}`, choices.question, "exact"), "Question");
  if (choices.wants === "start") {
    const rest = input.is_cut && notice("Its input is long.", h("a", { href: cardLink(card) }, "See more of it"));
    return [framed({ body: asked(matter) }, "What it asks"), rest];
  }
  if (!choices.wants) return null;
  return [
    h("details.brief", null, h("summary.hint", null, "What it was asked"), h("div.matter", null, asked(matter))),
    (matter.result?.text || !work) && framed(resultOf(matter), "Result"),
    outputFiles(matter),
    verdicts(matter),
    changes(matter),
  ];
}
