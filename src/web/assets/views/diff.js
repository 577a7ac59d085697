// A task's changes to its code, with what its check and its reviewer made of them.

import { get, taskPath } from "../api.js";
import { h, patch, still } from "../dom.js";
import { count, whole } from "../format.js";
import { later } from "../later.js";
import { notice, row } from "../parts.js";
import { revealed } from "../text.js";
import { words } from "../wording.js";
import { downloadButton } from "./files.js";

/** Files past this many bytes of changes start out folded, so that the page stays quick. */
const OPEN_BYTES = 100_000;
/** @type {Record<string, string>} */
const KINDS = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };

/**
 * The changes of exactly the commit that `matter` names, once they have been loaded.
 * @param {Matter} matter
 * @returns {{ value?: Diff, error?: string }}
 */
export function diffOf({ card, work }) {
  const load = () => /** @type {Promise<Diff>} */ (get("ui/diff", { id: card.file }));
  const { value, error, isCurrent } = later("diff", card.file, `${work?.commit} ${card.status}`, load);
  return { value: isCurrent && value?.commit === work?.commit ? value : undefined, error };
}

/**
 * @param {Matter} matter
 * @returns {Child}
 */
export function changes(matter) {
  const { card, work } = matter;
  if (!work) return null;
  const { value: diff, error } = diffOf(matter);
  if (error) return notice(`Its changes can't be shown: ${error}`);
  if (!diff) return h("p.hint", null, "Loading its changes…");
  const total = (/** @type {"added" | "removed"} */ key) => diff.files.reduce((sum, file) => sum + file[key], 0);
  const build = () => {
    let bytes = 0;
    return diff.files.map((each) => {
      bytes += each.hunks.length;
      return file(each, bytes <= OPEN_BYTES);
    });
  };
  return [
    h(
      "div.line",
      null,
      h("strong", null, diff.files.length ? count(diff.files.length, "file") : "No file changed"),
      diff.files.length > 0 && stat(total("added"), total("removed")),
      h("span.hint.branch", null, work.commit && `${work.commit.slice(0, 7)} on ${work.branch}`),
      diff.files.length > 0 && downloadButton(taskPath(card, "diff"), `${card.id.replaceAll("/", "-")}.patch`),
    ),
    diff.was_refused && notice("It wasn't allowed to push these changes."),
    diff.moved_branch && notice(`Someone has pushed to ${diff.moved_branch} since, and that isn't shown.`),
    diff.files.length > 0 && still("div.diff", `${work.commit} ${diff.was_refused}`, build),
  ];
}

/**
 * @param {number} added
 * @param {number} removed
 * @returns {HTMLElement}
 */
export function stat(added, removed) {
  return h("span.stat", null, h("ins", null, `+${whole(added)}`), " ", h("del", null, `−${whole(removed)}`));
}

/**
 * @param {ChangedFile} changed
 * @param {boolean} isOpen
 * @returns {HTMLElement}
 */
function file({ path, remarks, added, removed, hunks, is_cut }, isOpen) {
  const body = () => [lines(hunks), is_cut && notice("This is only the beginning. The download has all of it.")];
  const holder = h("div.lines", null, isOpen && body());
  const remark = (/** @type {string} */ text) =>
    h("span.chip", null, revealed(text.replace("file mode 100644", "file").replace("file mode 120000", "link")));
  return h(
    "details.changed",
    { open: isOpen, ontoggle: () => holder.hasChildNodes() || patch(holder, body()) },
    h("summary", null, h("code.title", null, revealed(path)), remarks.map(remark), stat(added, removed)),
    holder,
  );
}

/**
 * @param {string} hunks
 * @returns {Child}
 */
function lines(hunks) {
  let [before, after] = [0, 0];
  const line = (/** @type {string} */ text) => {
    const kind = KINDS[text[0]] ?? "same";
    const [, from, to] = text.match(/^@@ -(\d+)\S* \+(\d+)/) ?? [];
    if (from) [before, after] = [Number(from), Number(to)];
    const numbers = {
      "data-before": ["same", "removed"].includes(kind) && before++,
      "data-after": ["same", "added"].includes(kind) && after++,
    };
    const isCrLf = text.endsWith("\r");
    const shown = [revealed(isCrLf ? text.slice(0, -1) : text), isCrLf && h("mark.unseen", null, "CR")];
    return h(`div.${kind}`, numbers, h("code", null, shown));
  };
  return hunks.split("\n").filter(Boolean).map(line);
}

/**
 * What the check and the reviewer said of the task's result, and how its merges went.
 * @param {Matter} matter
 * @returns {Child}
 */
export function verdicts({ card, work, verdicts: { check, has_passed, has_reviewer, rounds, current } }) {
  /** @type {(phase: string, text: string, notes?: string) => HTMLElement} */
  const verdict = (phase, text, notes) =>
    h("li", null, h("span.badge", { "data-phase": phase }, text), notes && h("p.typed", null, revealed(notes)));
  const round = (/** @type {Round} */ { round: number, task, approve, by = "its reviewer", notes }) => {
    const said = approve === undefined ? "No verdict yet" : `${approve ? "Passed" : "Turned down"} by ${by}`;
    const phase = task !== current || approve === undefined ? "blocked" : approve ? "completed" : "failed";
    return verdict(phase, `${said}${task === current ? "" : `, in an earlier round (${number})`}`, notes);
  };
  const isDue = card.status === "completed" || card.status === "waiting";
  const all = [
    check && has_passed && verdict("completed", `The check ${check} passed`),
    check && !has_passed && (isDue || work) && verdict("failed", `The check ${check} hasn't passed`),
    !check && work && verdict("blocked", "It has no check"),
    !has_reviewer && work && verdict("blocked", "It has no reviewer"),
    ...rounds.map(round),
  ];
  const merge = (/** @type {Card} */ step) => [row(step), step.why && h("p.hint", null, words(step.why))];
  return [
    all.some(Boolean) && h("ul.verdicts", null, all),
    work?.merges.length ? h("div.rows", null, work.merges.map(merge)) : null,
  ];
}
