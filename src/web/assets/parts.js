// The pieces that several views are made of.

import { address } from "./api.js";
import { byId, h } from "./dom.js";
import { ago, sentence, whole } from "./format.js";
import { icon } from "./icons.js";
import { words } from "./wording.js";

/** @type {Record<string, { heading: string, phase: string }>} The board's columns, each with its usual phase. */
export const COLUMNS = {
  blocked: { heading: "Blocked", phase: "blocked" },
  ready: { heading: "Ready", phase: "ready" },
  running: { heading: "Running", phase: "assigned" },
  needs: { heading: "Needs you", phase: "waiting" },
  done: { heading: "Done", phase: "completed" },
  stopped: { heading: "Stopped", phase: "failed" },
};
/** @type {Record<string, string>} */
const LABELS = { assigned: "running", waiting: "needs you", unmerged: "to review", suspended: "in progress" };
const TOAST_MILLISECONDS = { good: 4000, bad: 12000 };

/**
 * @param {string} name A task's id or file
 * @returns {string}
 */
export function taskLink(name) {
  return `#/task/${encodeURIComponent(name)}`;
}

/**
 * The link to a task's page. The id survives archiving, and the file tells apart two tasks with the same id.
 * @param {Card} card
 * @returns {string}
 */
export function cardLink(card) {
  return address(taskLink(card.id), { file: card.file === `tasks/${card.id}.json` ? null : card.file });
}

/**
 * @param {string} group
 * @returns {string}
 */
export function groupLink(group) {
  return `#/rows/${encodeURIComponent(group)}`;
}

/**
 * @param {string} id
 * @returns {string}
 */
export function runLink(id) {
  return `#/run/${encodeURIComponent(id)}`;
}

/**
 * The task's phase, with code that awaits review and paused tasks told apart.
 * @param {Card} card
 * @returns {string}
 */
export function phaseOf({ phase, column }) {
  if (phase === "completed" && column === "needs") return "unmerged";
  return phase === "held" && column === "blocked" ? "paused" : phase;
}

/**
 * @param {string} phase
 * @returns {HTMLElement}
 */
export function badge(phase) {
  return h("span.badge", { "data-phase": phase }, LABELS[phase] ?? phase);
}

/**
 * @param {string | null | undefined} when
 * @returns {Child}
 */
export function time(when) {
  return when && h("time", { datetime: when, title: new Date(when).toLocaleString() }, ago(when));
}

/**
 * @param {string} message
 * @param {Child} [button]
 * @returns {HTMLElement}
 */
export function notice(message, button) {
  return h("p.notice", null, icon("warning"), h("span.message", null, words(message)), button);
}

/**
 * A task on one line.
 * @param {Card} card
 * @returns {HTMLElement}
 */
export function row(card) {
  return h(
    "a.row",
    { href: cardLink(card), "data-key": card.file },
    badge(phaseOf(card)),
    h("span.title", null, card.title),
    h("span.aside", null, card.agent ?? card.type),
  );
}

/**
 * @param {import("./icons.js").IconName} picture
 * @param {string} heading
 * @param {string} advice
 * @param {Child} [more]
 * @returns {HTMLElement}
 */
export function empty(picture, heading, advice, more) {
  return h("div.empty", null, icon(picture), h("h2", null, heading), h("p", null, words(sentence(advice))), more);
}

/**
 * @param {string} heading
 * @param {Child} body
 * @param {Child} [tools]
 * @returns {HTMLElement}
 */
export function panel(heading, body, tools) {
  return h("section.panel", { "data-key": heading }, h("header", null, h("h2", null, heading), tools), body);
}

/**
 * A drop-down list that sets one query parameter of the route.
 * @param {Route} route
 * @param {string} parameter
 * @param {[value: string, text: string][]} options
 * @param {string} [label]
 * @returns {HTMLElement}
 */
export function chooser(route, parameter, options, label = sentence(parameter)) {
  const chosen = route.query.get(parameter) ?? options[0][0];
  const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  const onchange = (/** @type {{ target: HTMLSelectElement }} */ event) => {
    const query = { ...Object.fromEntries(route.query), offset: null, [parameter]: event.target.value };
    location.hash = address(route.path, query);
  };
  return h(
    "select",
    { "aria-label": label, "data-key": parameter, "data-value": chosen, onchange },
    all.map(([value, text]) => h("option", { value: value || true, "data-key": value }, text)),
  );
}

/**
 * @param {Route} route
 * @param {Frame} frame
 * @returns {Child}
 */
export function groupChooser(route, frame) {
  /** @type {[string, string][]} */
  const groups = frame.groups.map((group) => [group, group]);
  return (groups.length > 0 || route.query.has("group")) && chooser(route, "group", [["", "All groups"], ...groups]);
}

/**
 * @param {Route} route
 * @returns {HTMLElement}
 */
export function columnChooser(route) {
  /** @type {[string, string][]} */
  const columns = Object.entries(COLUMNS).map(([name, { heading }]) => [name, heading]);
  return chooser(route, "column", [["", "Any state"], ...columns], "State");
}

/**
 * @param {Route} route
 * @returns {number} How many items come before the page that is shown
 */
export function offsetOf(route) {
  return Math.max(0, Math.floor(Number(route.query.get("offset")))) || 0;
}

/**
 * @param {Route} route
 * @param {number} total
 * @param {number} size Items on a page
 * @returns {Child}
 */
export function pager(route, total, size) {
  const offset = offsetOf(route);
  /** @type {(text: string, to: number) => HTMLElement} */
  const link = (text, to) =>
    h(
      "a.button",
      { href: address(route.path, { ...Object.fromEntries(route.query), offset: to }), "data-key": text },
      text,
    );
  const range = offset < total && `${whole(offset + 1)}–${whole(Math.min(total, offset + size))} of ${whole(total)}`;
  const links = [
    offset > 0 && link("Previous", Math.max(0, offset - size)),
    offset + size < total && link("Next", offset + size),
  ];
  return links.some(Boolean) && h("div.buttons.pager", null, links, h("span.hint", null, range));
}

/**
 * @param {"good" | "bad"} mood
 * @param {Child} message
 */
export function toast(mood, message) {
  const note = h(`div.toast.${mood}`, null, icon(mood === "good" ? "check" : "warning"), h("div", null, message));
  byId("toasts").replaceChildren(note);
  setTimeout(() => note.remove(), TOAST_MILLISECONDS[mood]);
}

/**
 * Runs `work` unless `element` is already busy with a request, and reports a failure through `complain`.
 * @param {Element} element
 * @param {() => Promise<unknown>} work
 * @param {(why: Child) => void} [complain]
 * @returns {Promise<void>}
 */
export async function attempt(element, work, complain = (why) => toast("bad", why)) {
  if (element.hasAttribute("aria-busy")) return;
  element.setAttribute("aria-busy", "true");
  try {
    await work();
  } catch (error) {
    complain(words(/** @type {Error} */ (error).message));
  } finally {
    element.removeAttribute("aria-busy");
  }
}
