// The queue's flows, the form that starts one, and each run apart.

import { address, get, post, request } from "../api.js";
import { confirmThat, labelled, openForm, select } from "../dialog.js";
import { h, redraw } from "../dom.js";
import { count } from "../format.js";
import { createOnce } from "../once.js";
import {
  attempt,
  chooser,
  empty,
  groupLink,
  notice,
  offsetOf,
  pager,
  panel,
  row,
  runLink,
  time,
  toast,
} from "../parts.js";
import { askNote, pauseButton } from "../steer.js";
import { words } from "../wording.js";

const PAGE = 30;
/** @type {Record<string, string>} The phase whose colour each state of a run has. */
const COLOURS = { active: "ready", running: "assigned", completed: "completed", failed: "failed" };

/** @type {View} */
export async function flows(route) {
  /** @type {[FlowFile[], Response]} */
  const [all, listed] = await Promise.all([
    get("flows"),
    request(address("runs", { flow: route.query.get("flow"), offset: offsetOf(route), limit: PAGE })),
  ]);
  /** @type {Run[]} */
  const runs = await listed.json();
  const advice = "A flow is a file of steps. Push one as `flows/NAME.yaml`, and start it here with its parameters.";
  /** @type {[string, string][]} */
  const names = all.map(({ name }) => [name, name]);
  const list = runs.length ? h("div.rows", null, runs.map(runRow)) : h("p.hint", null, "None yet.");
  return () => ({
    title: "Flows",
    body:
      all.length || runs.length
        ? [
            h("div.grid", null, all.map(tile)),
            panel("Runs", list, names.length > 1 && chooser(route, "flow", [["", "All flows"], ...names])),
            pager(route, Number(listed.headers.get("x-total-count")), PAGE),
          ]
        : empty("flows", "No flow yet", advice),
  });
}

/**
 * @param {FlowFile} listed
 * @returns {HTMLElement}
 */
function tile({ name, file, flow, error }) {
  return h(
    "article.panel.flow",
    { "data-key": file },
    h(
      "header",
      null,
      h("h2", null, name),
      flow && h("button.primary", { onclick: () => start(name, file, flow) }, "Start"),
    ),
    flow?.description && h("p", null, flow.description),
    flow ? h("p.hint", null, count(flow.steps.length, "step")) : notice(`It can't run: ${error}`),
  );
}

/**
 * @param {string} name
 * @param {string} file
 * @param {Flow} flow
 */
function start(name, file, flow) {
  const control = (/** @type {[string, Parameter]} */ [key, { description, required, default: usual }]) => {
    const box =
      typeof usual === "boolean"
        ? select(
            `given:${key}`,
            [
              ["true", "yes"],
              ["false", "no"],
            ],
            String(usual),
          )
        : h("textarea", { name: `given:${key}`, rows: 1, required }, usual === undefined ? "" : plain(usual));
    return labelled(key, box, description);
  };
  const parameters = Object.entries(flow.parameters);
  const draft = `flow/${file}`;
  /** @type {import("../dialog.js").Form["send"]} */
  const send = async (filled) => {
    const data = new FormData(filled);
    const typed = parameters.map(([key]) => [key, String(data.get(`given:${key}`)).replaceAll("\r\n", "\n")]);
    const given = Object.fromEntries(typed.filter(([key, text]) => text !== plain(flow.parameters[key].default)));
    const created = await createOnce(draft, name, given, (id) => post("runs", { flow: file, parameters: given, id }));
    const [warning] = created.warnings;
    toast(warning ? "bad" : "good", [`Started ${created.id}`, warning && h("p", null, words(warning))]);
    location.hash = runLink(created.id);
  };
  const steps = h("p.hint", null, `Its steps: ${flow.steps.map(({ id }) => id).join(", ")}`);
  openForm({
    title: `Start ${name}`,
    body: [parameters.map(control), steps],
    buttons: [["start", "Start the run"]],
    send,
    draft,
  });
}

/**
 * @param {unknown} value
 * @returns {string}
 */
function plain(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/**
 * @param {Run} shown
 * @returns {HTMLElement}
 */
function state(shown) {
  return h(
    "span.badge",
    { "data-phase": COLOURS[shown.state] ?? "blocked" },
    shown.state === "active" ? "started" : shown.state,
  );
}

/**
 * @param {Run} shown
 * @returns {string}
 */
function steps({ progress, skipped }) {
  return `${progress.completed} of ${count(progress.total, "step")} done${skipped ? `, ${skipped} skipped` : ""}`;
}

/**
 * @param {Run} shown
 * @returns {HTMLElement}
 */
function runRow(shown) {
  const values = Object.entries(shown.parameters ?? {}).map(
    ([name, value]) => `${name}: ${plain(value).slice(0, 200)}`,
  );
  return h(
    "a.row.tall",
    { href: runLink(shown.id), "data-key": shown.id },
    state(shown),
    h("span.title", null, shown.id),
    h("span.under", null, steps(shown), " · ", time(shown.created_at)),
    values.length > 0 && h("span.under", null, values.join(" · ")),
  );
}

/** @type {View} */
export async function run(route) {
  /** @type {Run & { steps: { step: string, card: Card | null }[] }} */
  const shown = await get("ui/run", { id: route.rest || "?" });
  const { id } = shown;
  /** @type {(verb: string, text?: string) => Promise<void>} */
  const act = (verb, text) => post(`runs/${encodeURIComponent(id)}/${verb}`, { text }).finally(redraw);
  /** @type {(text: string, onclick: (event: { currentTarget: Element }) => unknown) => HTMLElement} */
  const button = (text, onclick) => h("button", { "data-key": text, "data-guard": `${text} ${id}`, onclick }, text);
  const isOpen = ["active", "running"].includes(shown.state);
  const canRetry = shown.steps.some(({ card }) => card && ["failed", "cancelled", "stale"].includes(card.phase));
  const kept = "Its failed, cancelled and stale steps run again. The others don't.";
  const buttons = [
    shown.state === "draft" && button("Start", (event) => attempt(event.currentTarget, () => act("start"))),
    canRetry && button("Retry", () => askNote(`Retry ${id}?`, kept, "Retry", (text) => act("retry", text))),
    (isOpen || shown.state === "draft") &&
      button("Cancel run", () =>
        confirmThat(`Cancel ${id}?`, "Its unfinished steps stop.", "Cancel run", () => act("cancel")),
      ),
  ];
  const step = (/** @type {{ step: string, card: Card | null }} */ { step: name, card }) =>
    h(
      "div.step",
      { "data-key": name },
      card
        ? row({ ...card, title: card.title.startsWith(name) ? card.title : `${name}: ${card.title}` })
        : h("p.row", null, name),
      card?.why &&
        card.status !== "completed" &&
        h("p.hint", null, card.status === "waiting" ? "Waits for your word" : words(card.why)),
    );
  const values = Object.entries(shown.parameters ?? {});
  const facts = [
    ["Flow", h("a", { href: address("#/flows", { flow: shown.flow }) }, shown.flow)],
    ["Created", time(shown.created_at)],
    ...values.map(([name, value]) => [name, h("span.typed", null, plain(value))]),
  ];
  const links = [
    h("a.button.small", { href: address("#/graph", { group: id }) }, "Graph"),
    h("a.button.small", { href: groupLink(id) }, "Table"),
    h("a.button.small", { href: address("#/report", { group: id }) }, "Report"),
  ];
  return (frame) => ({
    title: id,
    tools: [state(shown), buttons, isOpen && pauseButton(frame, id)],
    body: [
      shown.error !== null && notice(plain(shown.error)),
      panel(
        "Details",
        h(
          "dl",
          null,
          facts.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]),
        ),
      ),
      panel(steps(shown), h("div.rows", null, shown.steps.map(step)), shown.state !== "draft" && links),
    ],
  });
}
