// What was spent, day by day, and what is left of today's budgets.

import { get } from "../api.js";
import { h, s } from "../dom.js";
import { compact, count, dollars, whole } from "../format.js";
import { chooser, empty, panel, words } from "../parts.js";

/** @typedef {{ of: (row: UsageRow) => number, show: (figure: number) => string }} Unit */

/** @type {{ usd: Unit, tokens: Unit }} */
const UNITS = {
  usd: { of: (row) => row.usd + row.estimated_usd, show: dollars },
  tokens: { of: (row) => row.input_tokens + row.output_tokens + row.estimated_tokens, show: compact },
};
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
  /** @type {{ rows: UsageRow[], budgets: Budget[] }} */
  const usage = await get("usage", { since });
  return (frame) => {
    const days = Array.from({ length }, (_, index) =>
      day(Date.parse(frame.today) - (length - 1 - index) * DAY_MILLISECONDS),
    );
    const rows = usage.rows.filter((row) => row.day >= days[0]);
    const isPriced = sum(rows, UNITS.usd.of) > 0;
    const unit = isPriced && route.query.get("unit") !== "tokens" ? UNITS.usd : UNITS.tokens;
    const unpriced = sum(rows, (row) => row.unpriced_tokens);
    const advice = "When a model or a coding agent does a task, its tokens and cost appear here.";
    const noBudget = h(
      "p.hint",
      null,
      words(
        "None is set, so nothing caps the bill. Set `budgets` in `gitcrew.json` before you leave a fleet overnight.",
      ),
    );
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
        rows.length
          ? [
              h(
                "div.figures",
                null,
                figure(
                  "Today",
                  rows.filter((row) => row.day === frame.today),
                  isPriced,
                ),
                figure(`Last ${length} days`, rows, isPriced),
              ),
              unpriced > 0 &&
                h("p.hint", null, `${count(unpriced, "token")} had no price, so the dollars leave them out.`),
              panel(unit === UNITS.usd ? "Dollars a day" : "Tokens a day", chart(rows, days, unit)),
            ]
          : empty("spending", `Nothing was spent in the last ${length} days`, advice),
        panel("Today's budgets", usage.budgets.length ? usage.budgets.map(budget) : noBudget),
        rows.length > 0 && h("div.halves", null, table("agent", rows, unit), table("model", rows, unit)),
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
 * @param {boolean} isPriced
 * @returns {HTMLElement}
 */
function figure(heading, rows, isPriced) {
  const tokens = `${compact(sum(rows, UNITS.tokens.of))} tokens`;
  const attempts = count(
    sum(rows, (row) => row.attempts),
    "attempt",
  );
  return h(
    "div.panel",
    null,
    h("span.hint", null, heading),
    h("strong", null, isPriced ? dollars(sum(rows, UNITS.usd.of)) : tokens),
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
  const series = ranked(rows, "agent", unit);
  if (series.length > SERIES + 1) series.push(["others", series.splice(SERIES).flatMap(([, own]) => own)]);
  const stacks = days.map((date) =>
    series.map(([, own]) =>
      sum(
        own.filter((row) => row.day === date),
        unit.of,
      ),
    ),
  );
  const highest = Math.max(...stacks.map((stack) => stack.reduce((a, b) => a + b))) || 1;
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
        s(`rect.series-${place}`, box, s("title", null, `${days[index]}, ${series[place][0]}: ${unit.show(amount)}`))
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
      series.map(([name], place) => h(`span.series-${place}`, null, name)),
    ),
  ];
}

/**
 * @param {Budget} standing
 * @returns {Child}
 */
function budget({ agent, limit, spent, held, assumed }) {
  return /** @type {const} */ (["usd", "tokens"]).map((key) => {
    const [most, used, running, guessed] = [limit[key], spent[key] ?? 0, held[key], assumed[key]];
    if (most === undefined) return null;
    const show = key === "usd" ? dollars : (/** @type {number} */ tokens) => count(tokens, "token");
    const parts = [
      `${show(used)} of ${show(most)}`,
      running && `${show(running)} held by running tasks`,
      guessed && `${show(guessed)} assumed`,
    ];
    const name = agent ?? "The whole queue";
    return h(
      "div.budget",
      { "data-phase": used >= most ? "failed" : used > 0.8 * most ? "waiting" : "completed" },
      h("strong", null, name),
      h("span.hint", null, parts.filter(Boolean).join(" · ")),
      h("progress", { value: most ? used : 1, max: most || 1, "aria-label": name }),
    );
  });
}

/**
 * @param {"agent" | "model"} key
 * @param {UsageRow[]} rows
 * @param {Unit} unit
 * @returns {HTMLElement}
 */
function table(key, rows, unit) {
  const line = (/** @type {[string, UsageRow[]]} */ [name, own]) => {
    const [cost, isUnpriced] = [sum(own, UNITS.usd.of), own.some((row) => row.unpriced_tokens > 0)];
    const price = isUnpriced && !cost ? "no price" : `${dollars(cost)}${isUnpriced ? "+" : ""}`;
    const cells = [whole(sum(own, (row) => row.attempts)), compact(sum(own, UNITS.tokens.of)), price];
    return h(
      "tr",
      null,
      h("th", { scope: "row" }, name),
      cells.map((cell) => h("td", null, cell)),
    );
  };
  const head = h(
    "tr",
    null,
    h("td"),
    ["Attempts", "Tokens", "Cost"].map((text) => h("th", { scope: "col" }, text)),
  );
  return panel(
    `By ${key}`,
    h("table.sums", null, h("thead", null, head), h("tbody", null, ranked(rows, key, unit).map(line))),
  );
}
