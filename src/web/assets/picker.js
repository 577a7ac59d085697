// Chooses the tasks and groups that a task comes after, out of those that exist.

import { get } from "./api.js";
import { field, h, patch } from "./dom.js";
import { badge, phaseOf } from "./parts.js";

const TYPING_MILLISECONDS = 150;

/**
 * @param {string[]} first The names that are chosen at the start
 * @param {string} [own] The id of the task itself, which isn't offered
 * @returns {HTMLElement}
 */
export function picker(first, own) {
  const chosen = new Set(first);
  const [chips, offers] = [h("div.chips"), h("div.offers")];
  let turn = 0;
  const drawChips = () => {
    const chip = (/** @type {string} */ name) =>
      h(
        "span.chip",
        { "data-key": name },
        h("input", { type: "hidden", name: "depends_on", value: name }),
        name,
        h("button", { type: "button", "aria-label": `Take out ${name}`, onclick: () => toggle(name) }, "×"),
      );
    patch(chips, [...chosen].map(chip));
  };
  const toggle = (/** @type {string} */ name) => {
    if (!chosen.delete(name)) chosen.add(name);
    turn++;
    box.value = "";
    drawChips();
    patch(offers, null);
    chips.dispatchEvent(new Event("input", { bubbles: true }));
  };
  /** @type {(name: string, ...shown: Child[]) => Child} */
  const offer = (name, ...shown) =>
    !chosen.has(name) &&
    name !== own &&
    h("button.row", { type: "button", "data-key": name, onclick: () => toggle(name) }, shown);
  const look = async () => {
    const mine = ++turn;
    await new Promise((resume) => setTimeout(resume, TYPING_MILLISECONDS));
    if (mine !== turn) return;
    /** @type {{ tasks: Card[], groups: string[] } | Error} */
    const found = await get("ui/pick", { q: box.value }).catch((error) => error);
    if (mine !== turn) return;
    if (found instanceof Error) return patch(offers, h("p.error", null, found.message));
    const all = [
      ...found.tasks.map((card) =>
        offer(card.id, badge(phaseOf(card)), h("span.title", null, card.title), h("span.aside", null, card.id)),
      ),
      ...found.groups.map((group) => offer(group, h("span.chip", null, "whole group"), h("span.title", null, group))),
    ];
    patch(offers, all.some(Boolean) ? all : h("p.hint", null, "No other task or group has such a name."));
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.isComposing || event.ctrlKey || event.metaKey || !["Enter", "ArrowDown"].includes(event.key)) return;
    event.preventDefault();
    offers.querySelector("button")?.focus();
  };
  const box = /** @type {HTMLInputElement} */ (
    h("input", { name: "unpicked", placeholder: "Find a task or a group", oninput: look, onclick: look, onkeydown })
  );
  drawChips();
  return h("div.picker", null, h("label", null, h("span", null, "After these tasks"), box), chips, offers);
}

/**
 * @param {HTMLFormElement} form
 * @returns {string[]}
 */
export function picked(form) {
  const left = field(form, "unpicked");
  if (left) throw new Error(`Under “After these tasks”, choose “${left}” from the list, or clear it.`);
  return new FormData(form).getAll("depends_on").map(String);
}
