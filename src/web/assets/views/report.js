// The morning's report: what happened, what it cost, and what needs a person.

import { get } from "../api.js";
import { h, redraw } from "../dom.js";
import { compact, count, dollars, moment, whole } from "../format.js";
import { chooser, empty, groupChooser, panel, taskLink } from "../parts.js";
import { words } from "../wording.js";
import { stat } from "./diff.js";

/** @type {Record<string, [heading: string, phase: string]>} */
const SECTIONS = {
  needs_you: ["Needs you", "waiting"],
  awaits_review: ["Awaits your review", "waiting"],
  failed: ["Failed", "failed"],
  merged: ["Merged", "completed"],
  completed: ["Completed", "completed"],
  unfinished: ["Not finished", "assigned"],
  dropped: ["Cancelled or skipped", "blocked"],
};
/** @type {[string, string][]} */
const SPANS = [
  ["12h", "Last 12 hours"],
  ["24h", "Last 24 hours"],
  ["3d", "Last 3 days"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
];
const SHOWN = 30;
/** A report reads the whole archive, so a busy queue's commits refresh it only this often. */
const FRESH_MILLISECONDS = 10_000;

/** @type {{ at: number, asked: Promise<QueueReport>, timer?: number } | null} */
let latest = null;
/** @type {Set<string>} */
const unfolded = new Set();

addEventListener("hashchange", () => {
  clearTimeout(latest?.timer);
  latest = null;
});

/** @type {View} */
export async function report(route) {
  const [since, group] = [route.query.get("since"), route.query.get("group")];
  if (!latest || Date.now() - latest.at >= FRESH_MILLISECONDS)
    latest = { at: Date.now(), asked: get("report", { since, group }) };
  else latest.timer ??= setTimeout(redraw, FRESH_MILLISECONDS);
  const made = await latest.asked;
  const sections = [...Map.groupBy(made.tasks, (item) => item.section)];
  const figure = (/** @type {[string, ReportItem[]]} */ [name, items]) =>
    h("span.badge", { "data-phase": SECTIONS[name][1] }, `${SECTIONS[name][0]}: ${whole(items.length)}`);
  const period = made.since ? ` since ${moment(made.since)}` : "";
  return (frame) => ({
    title: "Report",
    tools: [
      chooser(route, "since", [
        ["", group ? "All of it" : "Last 24 hours"],
        ...SPANS.filter(([span]) => group || span !== "24h"),
      ]),
      groupChooser(route, frame),
    ],
    body: made.tasks.length
      ? [
          h(
            "div.panel.headline",
            null,
            h("strong", null, `${count(made.tasks.length, "task")}${period}${cost(made) && `, for ${cost(made)}`}`),
            h("div.line", null, sections.map(figure)),
          ),
          sections.map(section),
        ]
      : empty("report", "Nothing to report", `No task has ended${period}, and none is open.`),
  });
}

/**
 * @param {Cost} spent
 * @returns {string}
 */
function cost({ usd, estimated_usd, tokens }) {
  const known = usd > 0 ? dollars(usd) : tokens > 0 && !estimated_usd && `${compact(tokens)} tokens`;
  return [known, estimated_usd > 0 && `${dollars(estimated_usd)} assumed`].filter(Boolean).join(" and ");
}

/**
 * @param {[string, ReportItem[]]} content
 * @returns {HTMLElement}
 */
function section([name, items]) {
  const shown = unfolded.has(name) ? items : items.slice(0, SHOWN);
  const onclick = () => {
    unfolded.add(name);
    redraw();
  };
  return panel(
    SECTIONS[name][0],
    [
      h("div.rows", null, shown.map(line)),
      shown.length < items.length && h("button.small", { onclick }, `Show all ${whole(items.length)}`),
    ],
    ["needs_you", "awaits_review"].includes(name) && h("a.button.small", { href: "#/needs" }, "Decide"),
  );
}

/**
 * @param {ReportItem} item
 * @returns {HTMLElement}
 */
function line(item) {
  const { id, title, why, answer, merged_into, passed_check, review, hook } = item;
  const facts = [
    id,
    merged_into && `into ${merged_into}`,
    item.stat && [`${count(item.stat.files, "file")} `, stat(item.stat.added, item.stat.removed)],
    passed_check && `${passed_check} passed`,
    review && `${review.approve ? "passed" : "turned down"} by ${review.by ?? "its reviewer"}`,
    cost(item),
  ].filter(Boolean);
  const remarks = [
    why && words(why),
    answer && `Its answer: ${answer}`,
    review?.notes && `Its reviewer: ${review.notes}`,
    hook,
  ];
  return h(
    "a.row.tall",
    { href: taskLink(id), "data-key": id },
    h("span.title", null, title || id),
    h(
      "span.under",
      null,
      facts.map((fact, index) => [index > 0 && " · ", fact]),
    ),
    remarks.map((remark) => remark && h("span.under", null, remark)),
  );
}
