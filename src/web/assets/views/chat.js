// Requests to the team: what was asked, the steps that were planned, and the report.

import { address, get, post } from "../api.js";
import { field, h, redraw } from "../dom.js";
import { forget, keep, recall } from "../drafts.js";
import { createOnce } from "../once.js";
import { attempt, badge, cardLink, empty, offsetOf, phaseOf, row, time, toast } from "../parts.js";
import { steer, steerButtons } from "../steer.js";
import { revealed, twoForms } from "../text.js";
import { words } from "../wording.js";
import { need } from "./needs.js";

const PAGE = 30;
/** The draft is `{ text, to }`: `to` is the question that was open when the typing began, or "" if none was. */
const DRAFT = "ask";

let wasAtEnd = false;

addEventListener("drawn", (event) => {
  const { isNew } = /** @type {CustomEvent} */ (event).detail;
  if (document.querySelector(".ask-view") && (isNew || wasAtEnd)) scrollTo(0, document.body.scrollHeight);
});

/** @type {View} */
export async function chat(route) {
  const offset = offsetOf(route);
  /** @type {{ assistant: string | null, obstacle: string | null, exchanges: Exchange[], count: number }} */
  const { assistant, obstacle, exchanges, count } = await get("ui/chat", { offset });
  wasAtEnd = scrollY + innerHeight > document.body.scrollHeight - 40;
  const advice = `Say what you want. \`${assistant}\` plans tasks for the others, and reports back here.`;
  const opening = obstacle
    ? empty("ask", "There is no team to ask yet", obstacle)
    : empty("ask", "Ask the team", advice);
  const hasBox = !obstacle && !offset;
  const open = exchanges.flatMap(({ needs }) => needs).filter(({ choices }) => choices.verbs.includes("answer"));
  const asking = hasBox ? open.at(-1) : undefined;
  /** @type {(text: string, to: number) => HTMLElement} */
  const link = (text, to) => h("a.more", { href: address("#/ask", { offset: to }), "data-key": text }, text);
  return () => ({
    title: "Ask",
    body: [
      h(
        "div.thread",
        null,
        offset + PAGE < count && link("Earlier requests", offset + PAGE),
        exchanges.map((each) => exchange(each, asking)),
        offset > 0 && link("Later requests", Math.max(0, offset - PAGE)),
        (obstacle || !count) && opening,
      ),
      hasBox && composer(exchanges, asking),
    ],
  });
}

/**
 * @param {Exchange} content
 * @param {Matter | undefined} asking The task that the box at the bottom answers
 * @returns {HTMLElement}
 */
function exchange(content, asking) {
  const { card, handle, message, answered, steps, needs, report, is_partial } = content;
  const { phase, why } = standing(content);
  const shown = report && twoForms(`result ${card.id}`, report, "rendered");
  const below = h("p.hint", null, "Answer in the box below.");
  const own = needs.find((matter) => matter.card.file === card.file);
  return h(
    "article.exchange",
    { "data-key": card.id },
    h("p.said", null, message),
    answered.map(([question, answer]) => [h("p.panel.typed", null, revealed(question)), h("p.said", null, answer)]),
    (!own || steps.length > 0) &&
      h(
        "div.panel",
        null,
        h(
          "header",
          null,
          h("h2", null, h("a", { href: cardLink(card) }, card.agent ?? card.id)),
          h("span.hint", null, time(card.updated_at)),
          shown?.button,
          badge(phase),
        ),
        steps.length > 0 && h("div.rows", null, steps.map(row)),
        why && h("p.hint.reason", null, words(why)),
        shown?.body,
        is_partial && h("a", { href: cardLink(card) }, "Read the whole report"),
        handle && h("div.buttons", null, steerButtons(handle, ["retry", "cancel"])),
      ),
    needs.map((matter) => need(matter, matter === asking && matter.choices.wants === "answer" ? below : undefined)),
  );
}

/**
 * How a request is getting on. While its steps are at work, they say that.
 * @param {Exchange} content
 * @returns {{ phase: string, why: string | null }}
 */
function standing({ card, steps, needs }) {
  if (card.status !== "suspended") return { phase: phaseOf(card), why: card.status === "completed" ? null : card.why };
  const first = (/** @type {string} */ column) => steps.find((step) => step.column === column);
  if (steps.some((step) => ["assigned", "reviewing"].includes(step.phase))) return { phase: "assigned", why: null };
  if (needs.length) return { phase: "waiting", why: null };
  const blocked = steps.filter((step) => step.column === "blocked");
  const next =
    first("running") ?? first("ready") ?? blocked.find((step) => !step.why?.startsWith("waits for")) ?? blocked[0];
  return { phase: "stalled", why: next ? `${next.title}: ${next.why}` : card.why };
}

/**
 * The box answers the latest open question, if there is one. Otherwise it goes on from the last report.
 * @param {Exchange[]} exchanges
 * @param {Matter | undefined} asking
 * @returns {HTMLElement}
 */
function composer(exchanges, asking) {
  const after = exchanges.filter(({ card }) => card.phase === "completed").at(-1)?.card.id;
  const to = asking ? `${asking.card.file} ${asking.choices.version}` : "";
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    const [message, pressed] = [
      field(form, "message"),
      /** @type {HTMLButtonElement | null} */ (event.submitter)?.value,
    ];
    // With Enter, nothing says whether the person has noticed that the box now does something else.
    if (!pressed && (recall(DRAFT)?.to ?? to) !== to) {
      const change = asking ? "A question has come" : "The question is no longer open";
      return toast("bad", `${change} since you began to type. Press the button for what you mean.`);
    }
    return attempt(form, async () => {
      if (asking && pressed !== "request") await steer(asking, "answer", { text: message });
      else await createOnce(DRAFT, "ask", message, (id) => post("chat", { message, id, after, wait_seconds: 0 }));
      forget(DRAFT);
      form.querySelector("textarea")?.replaceChildren();
      form.reset();
      scrollTo(0, document.body.scrollHeight);
      redraw();
    });
  };
  const oninput = (/** @type {{ target: HTMLTextAreaElement }} */ { target }) =>
    target.value ? keep(DRAFT, { text: target.value, to: recall(DRAFT)?.to ?? to }) : forget(DRAFT);
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
  };
  const prompt = asking ? `Your answer to ${asking.card.agent ?? asking.card.title}` : "What should the team do?";
  const box = {
    name: "message",
    rows: 2,
    required: true,
    placeholder: prompt,
    "aria-label": prompt,
    oninput,
    onkeydown,
  };
  /** @type {(selector: string, value: string, text: string) => HTMLElement} */
  const button = (selector, value, text) =>
    h(selector, { value, "data-key": value, "data-guard": `${value} ${to}` }, text);
  return h(
    "form.composer",
    { onsubmit },
    h("textarea", box, recall(DRAFT)?.text),
    h(
      "div.buttons",
      null,
      asking
        ? [button("button.primary", "answer", "Answer"), button("button", "request", "New request")]
        : button("button.primary", "request", "Send"),
    ),
  );
}
