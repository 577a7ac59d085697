// One task: what it asks, what came of it, and all that happened on the way.

import { address, get, post, taskPath } from "../api.js";
import { confirmThat } from "../dialog.js";
import { h } from "../dom.js";
import { count, dollars, sentence, span } from "../format.js";
import { later } from "../later.js";
import { badge, groupLink, notice, panel, phaseOf, row, runLink, time } from "../parts.js";
import { steerButtons } from "../steer.js";
import { revealed, twoForms } from "../text.js";
import { verdictForm, WANTS } from "../verdict.js";
import { words } from "../wording.js";
import { changes, verdicts } from "./diff.js";
import { downloadButton, outputFiles } from "./files.js";
import { asked, resultOf } from "./matter.js";

/** The commits whose note is a person's or a reviewer's words, or why a merge sent the task back. */
const NOTED = ["retried", "rejected", "answered", "reopened"];

/** @type {View} */
export async function task(route) {
  const file = route.query.get("file") ?? `tasks/${route.rest}.json`;
  /** @type {TaskPage} */
  const page = await get("ui/task", { id: route.rest || "?" }).catch((error) =>
    get("ui/task", { id: file }).catch(() => Promise.reject(error)),
  );
  const { card, choices } = page;
  // Finding a task's commits reads the whole history.
  /** @type {(key: string) => { value?: any, error?: string }} */
  const past = (key) => later(key, card.file, choices.version, () => get(taskPath(card, key)));
  /** @type {{ value?: Commit[], error?: string }} */
  const commits = past("commits");
  /** @type {{ value?: TranscriptEntry[], error?: string }} */
  const transcript = page.has_transcript ? past("transcript") : {};

  const [form, result, judged] = [verdictForm(page), resultOf(page), verdicts(page)];
  const rejected = page.rejected && twoForms(`rejected ${card.id}`, page.rejected, "exact");
  const question = choices.question && twoForms(`question ${card.id}`, choices.question, "exact");
  const said = notes(page, commits.value ?? []);
  const download = downloadButton(taskPath(card, "result"), `${card.id.replaceAll("/", "-")}.txt`);
  const isExplained =
    !form || card.phase === "reviewing" || (choices.wants === "review" && !choices.verbs.includes("approve"));
  const queued = page.work?.merges.find((merge) => merge.status === "pending");
  const main = [
    isExplained && card.why && h("p.why", { "data-phase": queued ? "blocked" : card.phase }, words(card.why)),
    queued && unmerged(queued),
    panel("Input", asked(page)),
    said.length > 0 && panel("Notes", h("ol.attempts", null, said)),
    rejected && panel("The result that was sent back", rejected.body, rejected.button),
    page.result && panel("Result", result.body, [result.button, download]),
    page.outputs_stamp && panel("Output files", outputFiles(page)),
    page.work
      ? panel("Changes", [judged, changes(page)])
      : (page.verdicts.rounds.length > 0 || (page.verdicts.check && page.result)) && panel("Verdicts", judged),
    form &&
      h(
        "section.panel.need",
        { "data-key": "verdict", "data-phase": phaseOf(card) },
        h("header", null, h("h2", null, WANTS[choices.wants ?? "review"]), question?.button),
        question?.body,
        form,
      ),
    page.attempts.length > 0 && panel("Attempts", h("ol.attempts", null, page.attempts.map(attempt))),
    transcript.error && panel("Transcript", notice(transcript.error)),
    transcript.value?.length
      ? panel("Transcript", h("div.transcript", { tabindex: 0 }, transcript.value.map(entry)))
      : null,
  ];
  /** @type {(heading: string, cards: Card[]) => Child} */
  const related = (heading, cards) => cards.length > 0 && panel(heading, h("div.rows", null, cards.map(row)));
  const side = [
    panel("Details", details(page)),
    related("Part of", page.parent),
    related("Comes after", page.before),
    related("Comes before", page.downstream),
    related("Subtasks", page.subtasks),
    panel(
      "Commits",
      commits.value
        ? h("ol.commits", null, commits.value.map(commit))
        : h("p.hint", null, commits.error ?? "Reading the history…"),
    ),
  ];
  return () => ({
    title: card.title,
    tools: [badge(phaseOf(card)), steerButtons(page, choices.wants === "merge" ? ["edit", "remove"] : undefined)],
    body: h("div.split", null, h("div.stack", null, main), h("div.stack", null, side)),
  });
}

/**
 * Workers don't say which branches they may merge into, so a merge that none will take looks like any other.
 * @param {Card} merge
 * @returns {Child}
 */
function unmerged(merge) {
  const cancel = () => post(taskPath(merge, "cancel"), {});
  const onclick = () =>
    confirmThat("Cancel the merge?", "Its changes wait for your review again.", "Cancel the merge", cancel);
  return notice(
    "Its merge waits for a worker that has that branch in the `merge` of its worker.toml.",
    h("button.small", { type: "button", onclick }, "Cancel the merge"),
  );
}

/**
 * What people have told the task, oldest first. Its file has only the latest note, and its commits have the rest.
 * @param {TaskPage} page
 * @param {Commit[]} commits
 * @returns {HTMLElement[]}
 */
function notes({ note, answered }, commits) {
  /** @type {(heading: Child, text: string) => HTMLElement} */
  const item = (heading, text) => h("li", null, h("p.hint", null, heading), h("p.typed", null, revealed(text)));
  const known = answered.map(([, answer]) => answer);
  const noted = commits.filter((made) => NOTED.includes(made.action) && made.note && !known.includes(made.note));
  const latest = noted[0]?.note === note ? noted.shift() : undefined;
  const whose = (/** @type {Commit} */ made) => [
    `${sentence(made.action)} by ${made.by ?? "hand"} · `,
    time(made.time),
  ];
  return [
    ...answered.map(([question, answer]) => item(`It asked: ${question}`, answer)),
    ...noted.reverse().map((made) => item(whose(made), made.note ?? "")),
    ...(note ? [item(["For its next attempt", latest && [" · ", whose(latest)]], note)] : []),
  ];
}

/**
 * @param {TaskPage} page
 * @returns {HTMLElement}
 */
function details(page) {
  const { card } = page;
  const cost = page.usd > 0 && `${dollars(page.usd)}${page.unpriced_tokens ? ", and tokens with no price" : ""}`;
  /** @type {[string, Child][]} */
  const facts = [
    ["Id", h("code", null, card.id)],
    ["Type", card.type],
    ["Agent", card.agent && h("a", { href: address("#/search", { agent: card.agent }) }, card.agent)],
    [
      page.run ? "Run" : "Group",
      card.group && h("a", { href: (page.run ? runLink : groupLink)(card.group) }, card.group),
    ],
    ["Priority", page.priority],
    ["Used", page.tokens > 0 && count(page.tokens, "token")],
    ["Cost", cost],
    ["Assumed", page.estimated_usd > 0 && `${dollars(page.estimated_usd)}, for work that reported no cost`],
    ["Created", time(page.created_at)],
    ["File", h("code", null, card.file)],
  ];
  return h(
    "dl",
    null,
    facts.map(([name, value]) => value && [h("dt", null, name), h("dd", null, value)]),
  );
}

/**
 * @param {Attempt} made
 * @returns {HTMLElement}
 */
function attempt({ agent, outcome, error, ended_at, run_seconds, code, gate }) {
  const facts = [run_seconds !== undefined && `ran ${span(run_seconds)}`, code && `on ${code.branch}`].filter(Boolean);
  return h(
    "li",
    null,
    h(
      "p.line",
      null,
      h("span.badge", { "data-phase": outcome === "completed" ? outcome : "failed" }, outcome.replace("_", " ")),
      h("strong", null, agent ?? "someone"),
      h(
        "span.hint",
        null,
        facts.map((fact) => `${fact} · `),
        time(ended_at),
      ),
    ),
    error && h("pre.raw", null, error),
    gate?.verdict &&
      h("p.verdict-given", null, `${sentence(gate.verdict)} by ${gate.by ?? "hand"}`, gate.note && `: ${gate.note}`),
  );
}

/**
 * @param {TranscriptEntry} told
 * @returns {HTMLElement}
 */
function entry({ kind, tool, text }) {
  const isSpeech = ["said", "thought", "note"].includes(kind);
  return h(
    "div.entry",
    { "data-kind": kind },
    h("span.hint", null, kind),
    h(isSpeech ? "p" : "pre", null, kind === "call" && h("strong", null, tool, " "), text),
  );
}

/**
 * @param {Commit} made
 * @returns {HTMLElement}
 */
function commit({ commit: hash, time: moment, action, by, note }) {
  return h(
    "li",
    { title: note },
    h("code", null, hash.slice(0, 7)),
    h("span.title", null, action.replaceAll("_", " "), by && ` by ${by}`),
    h("span.hint", null, time(moment)),
  );
}
