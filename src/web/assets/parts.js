// The pieces that several views are made of.

import { address } from "./api.js";
import { byId, h } from "./dom.js";
import { ago, moment, sentence } from "./format.js";
import { icon } from "./icons.js";

/** @type {Record<string, string>} */
const LABELS = { assigned: "running", waiting: "needs you" };
const CUT = "This is only its beginning.";
const TOAST_MILLISECONDS = { good: 3000, bad: 12000 };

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
 * @param {string} phase
 * @returns {string}
 */
export function label(phase) {
  return LABELS[phase] ?? phase;
}

/**
 * @param {string} phase
 * @returns {HTMLElement}
 */
export function badge(phase) {
  return h("span.badge", { "data-phase": phase }, label(phase));
}

/**
 * @param {string | null | undefined} when
 * @returns {Child}
 */
export function time(when) {
  return when && h("time", { datetime: when, title: new Date(when).toLocaleString() }, ago(when));
}

/**
 * Renders a message from the server: text between backticks as code, and UTC times as local times.
 * @param {string} message
 * @returns {Child}
 */
export function words(message) {
  const local = message.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, moment).replace("(assigned)", "(running)");
  return local.split("`").map((part, index) => (index % 2 ? h("code", null, part) : part));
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
    badge(card.phase),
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
 * @returns {HTMLElement}
 */
export function chooser(route, parameter, options) {
  const chosen = route.query.get(parameter) ?? options[0][0];
  const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  const onchange = (/** @type {{ target: HTMLSelectElement }} */ event) => {
    const query = { ...Object.fromEntries(route.query), offset: null, [parameter]: event.target.value };
    location.hash = address(`#/${route.name}`, query);
  };
  return h(
    "select",
    { "aria-label": sentence(parameter), "data-key": parameter, "data-value": chosen, onchange },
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
 * Renders untrusted Markdown. The server has parsed it into elements from a fixed list.
 * @param {Prose} content
 * @param {boolean} [isRaw]
 * @returns {Child}
 */
export function prose(content, isRaw) {
  const cut = content.is_cut && h("p.hint", null, CUT);
  if (isRaw || !content.steps) return [h("pre.raw", null, content.text), cut];
  const open = [h("div.prose")];
  for (const step of content.steps) {
    const parent = open[open.length - 1];
    if ("close" in step) open.pop();
    else if ("text" in step) parent.append(step.text);
    else open.push(parent.appendChild(opened(step)));
  }
  return [open[0], cut];
}

/**
 * Renders a task's input verbatim, as its agent gets it.
 * @param {Prose} content
 * @returns {Child}
 */
export function typed(content) {
  return content.steps ? [h("p.typed", null, content.text), content.is_cut && h("p.hint", null, CUT)] : prose(content);
}

/**
 * @param {{ open: string } | { link: string } | { list: number }} step
 * @returns {HTMLElement}
 */
function opened(step) {
  if ("open" in step) return h(step.open);
  if ("list" in step) return h("ol", { start: step.list });
  return h("a", { href: step.link, title: step.link, target: "_blank", rel: "noopener noreferrer" });
}

/**
 * @param {"good" | "bad"} mood
 * @param {Child} message
 */
export function toast(mood, message) {
  const note = h(`div.toast.${mood}`, null, icon(mood === "good" ? "check" : "warning"), h("span", null, message));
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
