// The buttons with which a person steers one task.

import { post, taskPath } from "./api.js";
import { field, h, redraw } from "./dom.js";
import { sentence } from "./format.js";
import { attempt, toast } from "./parts.js";

/** @type {Record<string, string>} */
const DONE = { approve: "Approved", reject: "Rejected", answer: "Answered", retry: "Retrying", cancel: "Cancelled" };

const PROMPTS = {
  start: "To reject it, say why",
  review: "To send it back, say what to change",
  answer: "Your answer",
};

/**
 * @param {Card} card
 * @param {Choices} choices
 * @param {string} verb
 * @param {string} text
 * @returns {Promise<void>}
 */
async function steer(card, choices, verb, text) {
  // A running task's file changes with each checkpoint, and stopping it is right whatever it says.
  const seen = verb === "cancel" ? "*" : `"${choices.version}"`;
  await post(taskPath(card, verb), { text }, { "if-match": seen }).finally(redraw);
  toast("good", `${DONE[verb]}: ${card.title}`);
}

/**
 * The form for a task that waits for a person.
 * @param {Card} card
 * @param {Choices} choices
 * @returns {Child}
 */
export function verdictForm(card, choices) {
  const order = choices.wants === "answer" ? ["answer", "approve", "reject"] : ["approve", "reject", "answer"];
  const verbs = order.filter((verb) => choices.verbs.includes(verb));
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    const verb = /** @type {HTMLButtonElement} */ (event.submitter).value;
    const text = field(form, "text");
    if (verb === "approve" && text)
      return toast("bad", "Approving sends no note. Clear it, or choose Answer or Reject.");
    return attempt(form, () => steer(card, choices, verb, text).then(() => form.reset()));
  };
  // By the second click of a double one, the next task's button may have moved under the pointer.
  const onclick = (/** @type {MouseEvent} */ event) => event.detail < 2;
  const prompt = PROMPTS[choices.wants ?? "review"];
  const button = (/** @type {string} */ verb, /** @type {number} */ index) =>
    h(
      index ? "button" : "button.primary",
      { value: verb, formnovalidate: verb === "approve", onclick },
      sentence(verb),
    );
  return (
    verbs.length > 0 &&
    h(
      "form.verdict",
      { onsubmit },
      h("textarea", { name: "text", rows: 2, required: true, placeholder: prompt, "aria-label": prompt }),
      h("div.buttons", null, verbs.map(button)),
    )
  );
}

/**
 * Retry and cancel, where they apply.
 * @param {Card} card
 * @param {Choices} choices
 * @returns {Child}
 */
export function steerButtons(card, choices) {
  /** @type {Record<string, string | false>} */
  const doubts = {
    cancel: "Cancel this task? If it is running, its work stops.",
    retry: card.phase === "completed" && "Run this task again? That replaces its result, and may cost money.",
  };
  const button = (/** @type {string} */ verb) => {
    const doubt = doubts[verb];
    const onclick = (/** @type {{ currentTarget: Element }} */ event) =>
      attempt(event.currentTarget, async () => (!doubt || confirm(doubt)) && steer(card, choices, verb, ""));
    return h("button", { type: "button", "data-key": verb, onclick }, verb === "cancel" ? "Cancel task" : "Retry");
  };
  return choices.verbs.filter((verb) => verb in doubts).map(button);
}
