// What was spent, day by day, and what is left of today's budgets.

import { get } from "../api.js";
import { h, s } from "../dom.js";
import { compact, count, dollars, whole } from "../format.js";
import { chooser, empty, notice, panel } from "../parts.js";
import { budgets, waitingForMoney } from "./budgets.js";

/**
 * @typedef {object} Unit
 * @property {(row: UsageRow) => number} of What was reported
 * @property {(row: UsageRow) => number} assumed What the budgets count for work that reported nothing
 * @property {(figure: number) => string} show
 */

/** @type {{ usd: Unit, tokens: Unit }} */
const UNITS = {
  usd: { of: (row) => row.usd, assumed: (row) => row.estimated_usd, show: dollars },
  tokens: { of: (row) => row.input_tokens + row.output_tokens, assumed: (row) => row.estimated_tokens, show: compact },
};
const ASSUMED = "Assumed is what the budgets count for work that reported no cost, as after a crash. It isn't a bill.";
const SPANS = [14, 30, 90];
const DAY_MILLISECONDS = 86_400_000;
/** How many agents get a colour of their own in the chart. */
const SERIES = 5;
const [TOP, BOTTOM] = [18, 208];

/** @type {View} */
export async function spending(route) {
  const length = SPANS.find((days) => String(days) === route.query.get("days")) ?? SPANS[0];
  // Fetch an extra day: the queue's day may be one behind the UTC date.
  const since = day(Date.now() - (length + 1) * DAY_MILLISECONDS);
  /** @type {Spending} */
  const usage = await get("ui/spending", { since });
  return (frame) => {
    const days = Array.from({ length }, (_, index) =>
      day(Date.parse(frame.today) - (length - 1 - index) * DAY_MILLISECONDS),
    );
    const rows = (usage.rows ?? []).filter((row) => row.day >= days[0]);
    const isPriced = sum(rows, UNITS.usd.of) + sum(rows, UNITS.usd.assumed) > 0;
    const unit = isPriced && route.query.get("unit") !== "tokens" ? UNITS.usd : UNITS.tokens;
    const unpriced = sum(rows, (row) => row.unpriced_tokens);
    const advice = "When a model or a coding agent does a task, its tokens and cost appear here.";
    const hasAssumed = sum(rows, unit.assumed) > 0;
    return {
      title: "Spending",
      tools: [
        isPriced &&
          chooser(route, "unit", [
            ["usd", "Dollars"],
            ["tokens", "Tokens"],
          ]),
        chooser(
          route,
          "days",
          SPANS.map((each) => [String(each), `${each} days`]),
        ),
      ],
      body: h(
        "div.stack",
        null,
        usage.usage_flaw &&
          notice(`What was spent can't be read: ${usage.usage_flaw.replace(/, or leave it out.*/, "")}`),
        waitingForMoney(usage),
        rows.length > 0 && [
          h(
            "div.figures",
            null,
            figure(
              "Today",
              rows.filter((row) => row.day === frame.today),
              unit,
            ),
            figure(`Last ${length} days`, rows, unit),
          ),
          hasAssumed && h("p.hint", null, ASSUMED),
          unpriced > 0 && h("p.hint", null, `${count(unpriced, "token")} had no price, so the dollars leave them out.`),
        ],
        budgets(usage),
        rows.length
          ? [
              panel(unit === UNITS.usd ? "Dollars a day" : "Tokens a day", chart(rows, days, unit)),
              table("day", rows, unit),
              h("div.halves", null, table("agent", rows, unit), table("model", rows, unit)),
            ]
          : !usage.usage_flaw && empty("spending", `Nothing was spent in the last ${length} days`, advice),
      ),
    };
  };
}

/**
 * @param {number} milliseconds
 * @returns {string}
 */
function day(milliseconds) {
  return new Date(milliseconds).toISOString().slice(0, 10);
}

/**
 * @param {UsageRow[]} rows
 * @param {(row: UsageRow) => number} of
 * @returns {number}
 */
function sum(rows, of) {
  return rows.reduce((total, row) => total + of(row), 0);
}

/**
 * Groups the rows by agent or model, the most expensive group first.
 * @param {UsageRow[]} rows
 * @param {"agent" | "model"} key
 * @param {Unit} unit
 * @returns {[string, UsageRow[]][]}
 */
function ranked(rows, key, unit) {
  const groups = Map.groupBy(rows, (row) => row[key] ?? "unnamed");
  return [...groups].sort(([, a], [, b]) => sum(b, unit.of) - sum(a, unit.of));
}

/**
 * @param {string} heading
 * @param {UsageRow[]} rows
 * @param {Unit} unit
 * @returns {HTMLElement}
 */
function figure(heading, rows, unit) {
  const tokens = `${compact(sum(rows, UNITS.tokens.of))} tokens`;
  const attempts = count(
    sum(rows, (row) => row.attempts),
    "attempt",
  );
  const [isPriced, assumed] = [unit === UNITS.usd, sum(rows, unit.assumed)];
  return h(
    "div.panel",
    { "data-key": heading },
    h("span.hint", null, heading),
    h("strong", null, isPriced ? dollars(sum(rows, unit.of)) : tokens),
    assumed > 0 && h("span.assumed", null, `and ${unit.show(assumed)} assumed`),
    h("span.hint", null, isPriced && `${tokens} · `, attempts),
  );
}

/**
 * A chart with one bar per day, stacked by agent.
 * @param {UsageRow[]} rows
 * @param {string[]} days
 * @param {Unit} unit
 * @returns {Child}
 */
function chart(rows, days, unit) {
  const agents = ranked(rows, "agent", unit).filter(([, own]) => sum(own, unit.of) > 0);
  if (agents.length > SERIES + 1) agents.push(["others", agents.splice(SERIES).flatMap(([, own]) => own)]);
  const series = agents.map(([name, own], place) => ({ name, own, of: unit.of, style: `series-${place}` }));
  if (sum(rows, unit.assumed) > 0)
    series.push({ name: "assumed", own: rows, of: unit.assumed, style: "series-assumed" });
  const stacks = days.map((date) =>
    series.map(({ own, of }) =>
      sum(
        own.filter((row) => row.day === date),
        of,
      ),
    ),
  );
  const highest = Math.max(...stacks.map((stack) => stack.reduce((a, b) => a + b, 0))) || 1;
  const power = 10 ** Math.floor(Math.log10(highest));
  const ceiling = power * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((times) => times * power >= highest) ?? 10);
  const y = (/** @type {number} */ amount) => BOTTOM - ((BOTTOM - TOP) * amount) / ceiling;
  const x = (/** @type {number} */ index) => `${(100 * index) / days.length}%`;
  const rules = [0, ceiling / 2, ceiling];
  const bars = stacks.map((stack, index) => {
    let below = 0;
    return stack.map((amount, place) => {
      below += amount;
      const box = { x: x(index + 0.15), width: x(0.7), y: y(below), height: BOTTOM - y(amount) };
      return (
        amount > 0 &&
        s(
          `rect.${series[place].style}`,
          box,
          s("title", null, `${days[index]}, ${series[place].name}: ${unit.show(amount)}`),
        )
      );
    });
  });
  const every = Math.ceil(days.length / 5);
  const dates = days.map((date, index) => {
    const text = new Date(date).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
    return (days.length - 1 - index) % every === 0 && s("text.date", { x: x(index + 0.5), y: BOTTOM + 18 }, text);
  });
  return [
    h(
      "div.chart",
      null,
      s(
        "svg",
        { height: BOTTOM + 24, role: "img", "aria-label": "Spending by day and agent" },
        rules.map((amount) => s("line", { x1: 0, x2: "100%", y1: y(amount), y2: y(amount) })),
        rules.map((amount) => s("text.scale", { x: -8, y: y(amount) + 4 }, unit.show(amount))),
        bars,
        dates,
      ),
    ),
    h(
      "p.legend",
      null,
      series.map(({ name, style }) => h(`span.${style}`, null, name)),
    ),
  ];
}

/**
 * @param {"day" | "agent" | "model"} key
 * @param {UsageRow[]} rows
 * @param {Unit} unit
 * @returns {HTMLElement}
 */
function table(key, rows, unit) {
  const hasAssumed = sum(rows, unit.assumed) > 0;
  const line = (/** @type {[string, UsageRow[]]} */ [name, own]) => {
    const [cost, isUnpriced] = [sum(own, UNITS.usd.of), own.some((row) => row.unpriced_tokens > 0)];
    const price = isUnpriced && !cost ? "no price" : `${dollars(cost)}${isUnpriced ? "+" : ""}`;
    const cells = [whole(sum(own, (row) => row.attempts)), compact(sum(own, UNITS.tokens.of)), price];
    const assumed = sum(own, unit.assumed);
    return h(
      "tr",
      null,
      h("th", { scope: "row" }, name),
      cells.map((cell) => h("td", null, cell)),
      hasAssumed && h("td.assumed", null, assumed > 0 && unit.show(assumed)),
    );
  };
  const names = ["Attempts", "Tokens", "Cost", ...(hasAssumed ? ["Assumed"] : [])];
  const head = h(
    "tr",
    null,
    h("td"),
    names.map((text) => h("th", { scope: "col" }, text)),
  );
  const groups = key === "day" ? [...Map.groupBy(rows, (row) => row.day)].reverse() : ranked(rows, key, unit);
  const total = key === "day" && h("tfoot", null, line(["Total", rows]));
  return panel(`By ${key}`, h("table.sums", null, h("thead", null, head), h("tbody", null, groups.map(line)), total));
}
