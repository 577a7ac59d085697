// The buttons with which a person steers one task, or pauses many.

import { post, taskPath } from "./api.js";
import { confirmThat, labelled, openForm } from "./dialog.js";
import { field, h, redraw } from "./dom.js";
import { edit } from "./edit.js";
import { attempt, toast } from "./parts.js";

/** @type {Record<string, string>} */
const DONE = {
  approve: "Approved",
  reject: "Sent back",
  answer: "Answered",
  retry: "Retrying",
  cancel: "Cancelled",
  release: "Released",
  reset: "Starting over",
  remove: "Removed",
  merge: "Its merge is queued",
};
/** @type {Record<string, string>} */
const BUTTONS = {
  retry: "Retry",
  release: "Release",
  reset: "Start over",
  edit: "Edit",
  cancel: "Cancel task",
  remove: "Remove",
};

/**
 * Does `verb` to the task, unless it has changed since it was shown.
 * @param {Handle} handle
 * @param {string} verb
 * @param {object} [body]
 * @param {string} [done] What to call it afterwards
 * @returns {Promise<void>}
 */
export async function steer({ card, choices }, verb, body = {}, done = DONE[verb]) {
  await post(taskPath(card, verb), body, isForAnyVersion(card, verb) ? "" : choices.version).finally(redraw);
  toast("good", `${done}: ${card.title}`);
}

/**
 * A running task's file changes at each checkpoint, and stopping the task is right whatever the file says.
 * @param {Card} card
 * @param {string} verb
 * @returns {boolean}
 */
function isForAnyVersion(card, verb) {
  return card.status === "assigned" && ["cancel", "release"].includes(verb);
}

/**
 * The value of `data-guard` for a button that does `verb` to this version of the task.
 * @param {Handle} handle
 * @param {string} verb
 * @returns {string}
 */
export function guard({ card, choices }, verb) {
  return `${verb} ${card.file} ${card.status === "assigned" ? "" : choices.version}`;
}

/**
 * @param {Handle} handle
 * @param {string[]} [wanted] Only these verbs
 * @returns {Child}
 */
export function steerButtons(handle, wanted = Object.keys(BUTTONS)) {
  const button = (/** @type {string} */ verb) => {
    const onclick = (/** @type {{ currentTarget: Element }} */ event) =>
      attempt(event.currentTarget, async () => press(handle, verb));
    return h("button", { type: "button", "data-key": verb, "data-guard": guard(handle, verb), onclick }, BUTTONS[verb]);
  };
  return wanted.filter((verb) => handle.choices.verbs.includes(verb)).map(button);
}

/**
 * @param {Handle} handle
 * @param {string} verb
 * @returns {Promise<void> | void}
 */
function press(handle, verb) {
  const { card } = handle;
  const name = `“${card.title}”`;
  if (verb === "edit") return edit(card);
  if (verb === "retry") {
    const loss = card.status === "completed" && "That replaces its result, and may cost money.";
    return askNote(`Retry ${name}?`, loss, "Retry", (text) => steer(handle, verb, { text }));
  }
  if (verb === "release" && card.status !== "assigned") return steer(handle, verb);
  /** @type {Record<string, string>} */
  const consequences = {
    release: "Its attempt stops, and any worker may start it again.",
    reset: "It loses its saved progress and its attempts, and runs from the start. That may cost money.",
    cancel: "If it is running, its work stops. Tasks that depend on it can't start unless you retry it.",
    remove: "It leaves the queue. Its result stays in git's history, and its output files where they are.",
  };
  confirmThat(`${BUTTONS[verb].replace(" task", "")} ${name}?`, consequences[verb], BUTTONS[verb], async () => {
    await steer(handle, verb);
    if (verb === "remove" && location.hash.startsWith("#/task/")) location.hash = "#/board";
  });
}

/**
 * Asks before a retry, and takes a note for the next attempt.
 * @param {string} title
 * @param {Child} warning
 * @param {string} button
 * @param {(note: string) => Promise<unknown>} retry
 */
export function askNote(title, warning, button, retry) {
  const box = h("textarea", {
    name: "text",
    rows: 3,
    autofocus: true,
    placeholder: "What to do differently, if anything",
  });
  openForm({
    title,
    body: [warning && h("p", null, warning), labelled("Note for the next attempt", box)],
    buttons: [["retry", button]],
    send: (filled) => retry(field(filled, "text")),
  });
}

/**
 * Pauses the queue or a group, or resumes it if it is paused.
 * @param {Frame} frame
 * @param {string | null} [group]
 * @returns {Child}
 */
export function pauseButton(frame, group) {
  if (group && frame.paused) return null;
  const isPaused = group ? frame.paused_groups.includes(group) : frame.paused;
  const verb = isPaused ? "resume" : "pause";
  const act = async () => {
    await post(verb, { group: group ?? undefined }).finally(redraw);
    toast("good", isPaused ? "Work goes on." : "Paused. What is running finishes, and nothing new starts.");
  };
  const onclick = (/** @type {{ currentTarget: Element }} */ event) => attempt(event.currentTarget, act);
  const text = `${isPaused ? "Resume" : "Pause"}${group ? " group" : ""}`;
  return h("button", { type: "button", "data-key": "pause", "data-guard": `${verb} ${group}`, onclick }, text);
}
