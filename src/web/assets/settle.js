// Keeps a click from landing on a button that has only just come under the pointer.
//
// Each button that changes something has `data-guard`, which says what it does to which version of what.

/** Enough for a double click, or a click already on its way. */
const SETTLING_MILLISECONDS = 900;

/** @type {Map<string, number>} Until when each button ignores clicks. */
const until = new Map();

/**
 * Runs `update`, and holds back the buttons that it moves or brings in.
 * @param {() => void} update
 */
export function watchButtons(update) {
  const before = new Set(buttons().map(position));
  update();
  hold(buttons().filter((button) => !before.has(position(button))));
}

/** Holds back every button, as when a dialog that covered them has closed. */
export function holdButtons() {
  hold(buttons());
}

/** @returns {HTMLElement[]} */
function buttons() {
  return /** @type {HTMLElement[]} */ ([...document.querySelectorAll("#app [data-guard]")]);
}

/**
 * @param {HTMLElement} button
 * @returns {string}
 */
function position(button) {
  const { x, y } = button.getBoundingClientRect();
  return `${Math.round(x)} ${Math.round(y)} ${button.dataset.guard}`;
}

/** @param {HTMLElement[]} moved */
function hold(moved) {
  for (const button of moved) until.set(button.dataset.guard ?? "", performance.now() + SETTLING_MILLISECONDS);
  if (moved.length) setTimeout(mark, SETTLING_MILLISECONDS + 20);
  mark();
}

function mark() {
  for (const [subject, time] of until) if (time <= performance.now()) until.delete(subject);
  for (const button of buttons()) button.ariaDisabled = until.has(button.dataset.guard ?? "") ? "true" : null;
}

/** @param {MouseEvent} event */
function onClick(event) {
  const button = event.target instanceof Element && event.target.closest("[data-guard]");
  if (!button || (event.detail < 2 && button.ariaDisabled !== "true")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", onClick, { capture: true });
