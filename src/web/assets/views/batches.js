// The batches, each with how far it has come.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, whole } from "../format.js";
import { COLUMNS, empty, groupLink } from "../parts.js";
import { upload } from "./upload.js";

/** @type {View} */
export async function batches() {
  /** @type {{ group: string, counts: Counts }[]} */
  const all = await get("ui/batches");
  const advice =
    "Upload a spreadsheet or some documents, ask one question of each row, and download the answers as one table.";
  const add = () => h("button.primary", { onclick: () => upload() }, "New batch");
  const line = (/** @type {{ group: string, counts: Counts }} */ { group, counts }) =>
    h("a.panel.batch", { href: groupLink(group), "data-key": group }, h("h2", null, group), progress(counts));
  return () => ({
    title: "Batches",
    tools: all.length > 0 && add(),
    body: all.length ? h("div.grid", null, all.map(line)) : empty("batches", "No batch yet", advice, add()),
  });
}

/**
 * @param {Counts} counts
 * @returns {Child}
 */
export function progress(counts) {
  const total = Object.values(counts).reduce((sum, each) => sum + each, 0);
  const part = (/** @type {[string, typeof COLUMNS[string]]} */ [name, { heading, phase }]) =>
    name !== "done" &&
    counts[name] > 0 &&
    h("span.badge", { "data-phase": phase }, `${whole(counts[name])} ${heading.toLowerCase()}`);
  return h(
    "div.line",
    null,
    h("progress", { value: counts.done ?? 0, max: total, "aria-label": "Rows done" }),
    h("span.hint", null, `${whole(counts.done ?? 0)} of ${count(total, "row")} done`),
    Object.entries(COLUMNS).map(part),
  );
}
