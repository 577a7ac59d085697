// The server's messages are written for a terminal. Here they name the page's buttons in place of commands.

import { h } from "./dom.js";
import { moment } from "./format.js";

/** @type {Record<string, string>} The button for each command. */
const BUTTONS = {
  approve: "Approve",
  answer: "Answer",
  reject: "Send back",
  retry: "Retry",
  release: "Release",
  reset: "Start over",
  edit: "Edit",
  cancel: "Cancel",
  rm: "Remove",
  resume: "Resume",
  budget: "Set budget",
  list: "Search",
  "flow start": "Start",
  "flow retry": "Retry",
  "flow list": "Flows",
};
/** Without `gitcrew` before them, `rm` and the like count only alone: a task's own error may quote a command. */
const COMMAND = /^(?:gitcrew ((?:flow )?[a-z]+)\b.*|(retry)\b.*|([a-z]+))$/s;

/**
 * Renders a message from the server: text between backticks as code, and UTC times as local times.
 * @param {string} message
 * @returns {Child}
 */
export function words(message) {
  const local = message
    .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, moment)
    .replace("(assigned)", "(running)")
    .replace("(suspended)", "(in progress)")
    .replace(/, as with `gitcrew edit ID[^`]*`,/, " with `edit`");
  return local.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part));
}

/**
 * @param {string} text
 * @returns {HTMLElement}
 */
function code(text) {
  const [, full, withArguments, bare] = text.match(COMMAND) ?? [];
  // A bare `budget` is the task's field.
  const command = full ?? withArguments ?? (["budget", "list"].includes(bare) ? "" : bare);
  if (!Object.hasOwn(BUTTONS, command)) return h("code", null, text);
  return h("span", null, h("b", null, BUTTONS[command]), command === "budget" && " under Spending");
}
