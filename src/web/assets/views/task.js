// One task: what it asks, what came of it, and all that happened on the way.

import { address, get, taskPath } from "../api.js";
import { h, redraw } from "../dom.js";
import { count, dollars, sentence, span } from "../format.js";
import { badge, panel, prose, row, time, typed, words } from "../parts.js";
import { steerButtons, verdictForm } from "../steer.js";
import { downloadButton, files } from "./files.js";
import { WANTS } from "./needs.js";

/** @typedef {{ transcript?: TranscriptEntry[], commits?: Commit[], error?: string }} Past */

/** Finding a task's commits reads the whole history, so this loads in the background, once per version. */
let past = { file: "", version: "", isLoading: false, found: /** @type {Past} */ ({}) };
let isRaw = false;

/** @type {View} */
export async function task(route) {
  const file = route.query.get("file") ?? `tasks/${route.rest}.json`;
  /** @type {TaskPage} */
  const page = await get("ui/task", { id: route.rest || "?" }).catch((error) =>
    get("ui/task", { id: file }).catch(() => Promise.reject(error)),
  );
  const { card, choices, input, result } = page;
  const found = recall(page);
  const toggle = () => {
    isRaw = !isRaw;
    redraw();
  };
  const resultTools = [
    result?.steps && h("button.small", { onclick: toggle }, isRaw ? "Show rendered" : "Show raw"),
    downloadButton(taskPath(card, "result"), `${card.id.replaceAll("/", "-")}.txt`),
  ];
  const form = verdictForm(card, choices, -1);
  /** @type {(heading: string, cards: Card[]) => Child} */
  const related = (heading, cards) => cards.length > 0 && panel(heading, h("div.rows", null, cards.map(row)));
  const main = [
    !form && card.why && h("p.why", { "data-phase": card.phase }, words(card.why)),
    panel("Input", [typed(input), files(page.inputs, choices.version)]),
    result && panel("Result", result.text ? prose(result, isRaw) : h("p.hint", null, "It is empty."), resultTools),
    page.outputs.length > 0 && panel("Output files", files(page.outputs, choices.version)),
    form &&
      h(
        "section.panel.need",
        { "data-key": "verdict", "data-phase": card.phase },
        h("header", null, h("h2", null, WANTS[choices.wants ?? "review"])),
        choices.question && prose(choices.question),
        form,
      ),
    page.attempts.length > 0 && panel("Attempts", h("ol.attempts", null, page.attempts.map(attempt))),
    found.transcript &&
      found.transcript.length > 0 &&
      panel("Transcript", h("div.transcript", { tabindex: 0 }, found.transcript.map(entry))),
  ];
  const side = [
    panel("Details", details(page)),
    related("Part of", page.parent),
    related("Comes after", page.upstream),
    related("Comes before", page.downstream),
    related("Subtasks", page.subtasks),
    panel(
      "Commits",
      found.commits
        ? h("ol.commits", null, found.commits.map(commit))
        : h("p.hint", null, found.error ?? "Reading the history…"),
    ),
  ];
  return () => ({
    title: card.title,
    tools: [badge(card.phase), steerButtons(card, choices)],
    body: h("div.split", null, h("div.stack", null, main), h("div.stack", null, side)),
  });
}

/**
 * The cached transcript and commits of the task. If they are out of date, reloads them and then redraws.
 * @param {TaskPage} page
 * @returns {Past}
 */
function recall({ card, choices, has_transcript }) {
  if (past.file !== card.file) past = { file: card.file, version: "", isLoading: false, found: {} };
  const own = past;
  /** @type {(key: "transcript" | "commits") => Promise<void>} */
  const load = async (key) => {
    await get(taskPath(card, key)).then(
      (value) => Object.assign(own.found, { [key]: value }),
      (error) => Object.assign(own.found, { error: error.message }),
    );
    redraw();
  };
  if (own.version !== choices.version && !own.isLoading) {
    Object.assign(own, { version: choices.version, isLoading: true });
    if (!has_transcript) own.found.transcript = [];
    Promise.all([has_transcript && load("transcript"), load("commits")]).then(() => {
      own.isLoading = false;
      redraw();
    });
  }
  return own.found;
}

/**
 * @param {TaskPage} page
 * @returns {HTMLElement}
 */
function details(page) {
  const { card } = page;
  /** @type {(key: string, value: string | null) => Child} */
  const filter = (key, value) =>
    value && h("a", { href: address(key === "group" ? "#/board" : "#/search", { [key]: value }) }, value);
  const cost = page.usd > 0 && `${dollars(page.usd)}${page.unpriced_tokens ? ", and tokens with no price" : ""}`;
  /** @type {[string, Child][]} */
  const facts = [
    ["Id", h("code", null, card.id)],
    ["Type", card.type],
    ["Agent", filter("agent", card.agent)],
    ["Group", filter("group", card.group)],
    ["Priority", page.priority],
    ["Used", page.tokens > 0 && count(page.tokens, "token")],
    ["Cost", cost],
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
