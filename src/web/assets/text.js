// Shows what people and models have written: exactly, or rendered as Markdown.

import { h, redraw } from "./dom.js";

/** Characters that have no shape, or that reorder the text around them. A line break and a tab are left alone. */
const UNSEEN = /(\r(?!\n)|(?![\r\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u;
const CUT = "This is only its beginning.";

/** @type {Set<string>} The texts that a person has switched to their other form. */
const switched = new Set();

/**
 * `text` with a mark for each character that wouldn't be seen.
 * @param {string} text
 * @returns {Child}
 */
export function revealed(text) {
  const name = (/** @type {string} */ part) => (part.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  return text.split(UNSEEN).map((part, index) => (index % 2 ? h("mark.unseen", null, `U+${name(part)}`) : part));
}

/**
 * Every character of a text, as its agent gets it or gave it.
 * @param {Prose} content
 * @returns {Child}
 */
export function exact({ text, is_cut }) {
  const isCode = /^\s*[[{]/.test(text);
  return [h(isCode ? "pre.raw" : "p.typed", null, revealed(text)), is_cut && h("p.hint", null, CUT)];
}

/**
 * A text in one of its two forms, and the button that switches to the other. Markdown drops characters, as in
 * `2*3*4`, so what a person decides on starts out exact.
 * @param {string} key
 * @param {Prose} content
 * @param {"exact" | "rendered"} first
 * @returns {{ body: Child, button: Child }}
 */
export function twoForms(key, content, first) {
  const id = `${first} ${key}`;
  const isExact = !content.steps || (first === "exact") !== switched.has(id);
  const onclick = () => {
    if (!switched.delete(id)) switched.add(id);
    redraw();
  };
  const button = h("button.small", { type: "button", onclick }, isExact ? "Show rendered" : "Show raw");
  return { body: isExact ? exact(content) : rendered(content), button: content.steps && button };
}

/**
 * Renders untrusted Markdown. The server has parsed it into elements from a fixed list.
 * @param {Prose} content
 * @returns {Child}
 */
function rendered({ steps, is_cut }) {
  const open = [h("div.prose")];
  for (const step of steps ?? []) {
    const parent = open[open.length - 1];
    if ("close" in step) open.pop();
    else if ("text" in step) parent.append(step.text);
    else open.push(parent.appendChild(opened(step)));
  }
  return [open[0], is_cut && h("p.hint", null, CUT)];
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
