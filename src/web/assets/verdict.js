// The form in which a person answers a task, or decides on its result or its code.

import { checkbox, confirmThat } from "./dialog.js";
import { field, h } from "./dom.js";
import { forget, keep, recall } from "./drafts.js";
import { attempt, toast } from "./parts.js";
import { guard, steer } from "./steer.js";
import { diffOf } from "./views/diff.js";

/** @type {Record<string, string>} */
export const WANTS = {
  start: "May it start?",
  answer: "Its agent has a question",
  review: "Its result waits for you",
  merge: "Its changes wait for your review",
};
/** @type {Record<string, string>} The text box's placeholder. */
const PROMPTS = {
  start: "To reject it, say why",
  answer: "Your answer",
  review: "To send it back, say what to change",
  merge: "To send it back, say what to change",
};
/** The verbs that send no note. */
const SILENT = ["approve", "merge", "merged", "cancel"];
const EDITED = "The task has been edited. Do it as it now stands.";

/**
 * @param {Matter} matter
 * @returns {Child}
 */
export function verdictForm(matter) {
  const { card, choices, work } = matter;
  const offered = buttons(matter);
  if (!offered.length) return null;
  const draft = `note/${card.id}`;
  const diff = work && choices.wants !== "start" && !choices.question ? diffOf(matter) : null;
  const isLoading = Boolean(diff && !diff.value && !diff.error);

  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    const verb = /** @type {HTMLButtonElement | null} */ (event.submitter)?.value ?? "answer";
    const [text, into] = [field(form, "text"), field(form, "into")];
    const send = async () => {
      if (verb === "merge") await steer(matter, verb, { into });
      else if (verb === "merged") await steer(matter, "merge", { into, done: true }, "Recorded as merged");
      else if (verb === "cancel") await steer(matter, verb, {}, "Dropped");
      else if (verb === "again") await steer(matter, "reject", { text: text || EDITED }, "Running again");
      else if (verb === "retry") await steer(matter, verb, { text }, "Sent back");
      else {
        const remember = verb === "reject" && Boolean(field(form, "remember"));
        const isNo = verb === "reject" && choices.wants !== "review";
        await steer(matter, verb, { text, remember }, isNo ? "Rejected" : undefined);
      }
      forget(draft);
      form.querySelector("textarea")?.replaceChildren();
      form.reset();
    };
    if (["approve", "merge"].includes(verb) && text) {
      return toast("bad", "That button sends no note. Clear the note, or send it with another button.");
    }
    if (verb.startsWith("merge") && !into) return toast("bad", "Say which branch it goes into.");
    const name = `“${card.title}”`;
    if (verb === "cancel") {
      return confirmThat(
        `Drop ${name}?`,
        "Its changes aren't merged, and what was built on them turns stale.",
        "Drop",
        send,
      );
    }
    if (verb === "merged") {
      const consequence = `Nothing is merged now. The queue records that its changes are in ${into}.`;
      return confirmThat(`Have you merged ${name} yourself?`, consequence, "Record it", send);
    }
    if (SILENT.includes(verb) && diff && (diff.error || diff.value?.files.some((file) => file.is_cut))) {
      return confirmThat(`Accept ${name} unseen?`, "This page hasn't shown you all of its changes.", "Go ahead", send);
    }
    return attempt(form, send);
  };
  const oninput = (/** @type {{ target: HTMLTextAreaElement }} */ event) => keep(draft, event.target.value);
  const onkeydown = (/** @type {KeyboardEvent & { target: HTMLTextAreaElement }} */ event) => {
    const isSending = event.key === "Enter" && (event.ctrlKey || event.metaKey);
    if (isSending && choices.wants === "answer") event.target.form?.querySelector("button")?.click();
  };
  const prompt = PROMPTS[choices.wants ?? "review"];
  const box = { name: "text", rows: 2, required: true, placeholder: prompt, "aria-label": prompt, oninput, onkeydown };
  const button = (/** @type {string[]} */ [verb, text], /** @type {number} */ index) => {
    const attributes = {
      value: verb,
      formnovalidate: SILENT.includes(verb) || verb === "again",
      disabled: isLoading && ["approve", "merge"].includes(verb),
      "data-key": verb,
      "data-guard": guard(matter, verb),
    };
    return h(index ? (verb === "merged" ? "button.plain" : "button") : "button.primary", attributes, text);
  };
  const [first, ...rest] = offered.map(button);
  const branch = h("input", { name: "into", value: diff?.value?.into ?? work?.merge, autocapitalize: "none" });
  return h(
    "form.verdict",
    { onsubmit },
    h("textarea", box, recall(draft)),
    h(
      "div.buttons",
      null,
      first,
      choices.wants === "merge" && h("label.into", null, "into", branch),
      rest,
      choices.wants === "review" && !choices.question && checkbox("remember", "Remember the note for later tasks"),
      choices.wants === "start" && h("span.hint", null, "Reject cancels the task."),
    ),
  );
}

/**
 * Each button's verb and text, with the usual one first.
 * @param {Matter} matter
 * @returns {string[][]}
 */
function buttons({ choices, work }) {
  const approve = work?.merge && work.stat?.files ? `Approve and merge into ${work.merge}` : "Approve";
  /** @type {Record<string, string[][]>} */
  const all = {
    start: [
      ["approve", "Approve"],
      ["reject", "Reject"],
    ],
    answer: [
      ["answer", "Answer"],
      ["approve", "Say yes"],
      ["reject", "Say no"],
    ],
    review: [["approve", approve], ["reject", "Send back"], work ? ["cancel", "Drop"] : ["answer", "Answer"]],
    merge: [
      ["merge", "Merge"],
      ["retry", "Send back"],
      ["cancel", "Drop"],
      ["merged", "I merged it myself"],
    ],
  };
  if (choices.wants === "merge") return all.merge;
  if (!choices.verbs.includes("reject")) return [];
  const offered = all[choices.wants ?? "review"].filter(([verb]) => choices.verbs.includes(verb));
  // A result can't be approved once its task has been edited.
  const isOutdated = choices.wants === "review" && !choices.verbs.includes("approve");
  return isOutdated ? [["again", "Run again"], ...offered] : offered;
}
