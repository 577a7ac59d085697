// The frame around the views: routing, signing in, keyboard shortcuts, and live updates.

import { address, get, offerToken, Refusal, request } from "./api.js";
import { compose } from "./compose.js";
import { byId, field, h, patch, redraw } from "./dom.js";
import { forgetOld } from "./drafts.js";
import { whole } from "./format.js";
import { icon } from "./icons.js";
import { empty, notice, toast } from "./parts.js";
import { watchButtons } from "./settle.js";
import { pauseButton } from "./steer.js";
import { applyTheme, toggleTheme } from "./theme.js";
import { agents } from "./views/agents.js";
import { batches } from "./views/batches.js";
import { board } from "./views/board.js";
import { chat } from "./views/chat.js";
import { flows, run } from "./views/flows.js";
import { graph } from "./views/graph.js";
import { needs } from "./views/needs.js";
import { report } from "./views/report.js";
import { rows } from "./views/rows.js";
import { search } from "./views/search.js";
import { spending } from "./views/spending.js";
import { task } from "./views/task.js";
import { words } from "./wording.js";

/** @type {[name: import("./icons.js").IconName, text: string][]} */
const TABS = [
  ["board", "Board"],
  ["graph", "Graph"],
  ["needs", "Needs you"],
  ["agents", "Agents"],
  ["spending", "Spending"],
  ["ask", "Ask"],
  ["batches", "Batches"],
  ["flows", "Flows"],
  ["report", "Report"],
];
/** The tabs that a phone shows until More is pressed. */
const MAIN_TABS = ["board", "needs", "ask", "report"];
/** @type {Record<string, string>} The tab of a view that has none of its own. */
const UNDER = { rows: "batches", run: "flows" };
const VIEWS = new Map(
  Object.entries({ board, graph, needs, agents, spending, ask: chat, batches, rows, flows, run, report, search, task }),
);
/** The pause between redraws, since a busy queue commits many times a second. */
const PAUSE_MILLISECONDS = 400;
const RECONNECT_MILLISECONDS = 2000;
/** The server answers a long poll within 25 seconds, so after this long it hangs. */
const POLL_MILLISECONDS = 35_000;
const SHOWN_WARNINGS = 3;
/** The views that show warnings about paused agents and unreadable files. */
const WARNED = ["board", "needs"];

/** @type {Frame} */
let frame = { remote: "", branch: "", today: "", needs: 0, warnings: [], groups: [], paused: false, paused_groups: [] };
/** @type {string | null} Why what is shown may be out of date. */
let trouble = null;
/** @type {string | null} */
let shownAddress = null;
let draws = 0;
let [isMenuOpen, isTokenWrong] = [false, false];
/** @type {Promise<unknown>} A token from a link that is being tried. */
let signingIn = Promise.resolve();

/** @returns {Route} */
function currentRoute() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, ...rest] = path.split("/");
  // Unlike `decodeURIComponent`, this never throws.
  const decoded = new URLSearchParams(`rest=${rest.join("/").replace(/[+&]/g, encodeURIComponent)}`).get("rest");
  const parameters = new URLSearchParams(query.join("?"));
  if (!VIEWS.has(name)) return { name: "board", path: "#/board", rest: "", query: parameters };
  return { name, path: `#/${path}`, rest: decoded ?? "", query: parameters };
}

/** @returns {Promise<void>} */
async function draw() {
  if (location.hash.startsWith("#token=")) {
    signingIn = tryToken(location.hash);
    history.replaceState(null, "", "#/board");
  }
  await signingIn;
  const [route, turn, place] = [currentRoute(), ++draws, location.hash];
  const view = VIEWS.get(route.name) ?? board;
  const [framed, loaded] = await Promise.allSettled([get("ui/frame"), view(route)]);
  if (turn !== draws) return;
  if (framed.status === "fulfilled") frame = framed.value;
  else if (framed.reason.status === 401) return signIn();
  if (isTokenWrong) toast("bad", "That link's token isn't this board's. You are still signed in.");
  isTokenWrong = false;
  const isNew = shownAddress !== place;
  const isOffline = loaded.status === "rejected" && loaded.reason.status === 0;
  if (isOffline && !isNew) return watchButtons(() => patch(byId("notices"), notices()));
  const page = loaded.status === "fulfilled" ? loaded.value(frame) : failure(loaded.reason);
  const before = document.querySelector("main");
  document.title = `${frame.needs ? `(${frame.needs}) ` : ""}${page.title} · gitcrew`;
  isMenuOpen &&= !isNew;
  const content = [
    sidebar(route),
    topBar(),
    h(
      `main.${route.name}-view`,
      { tabindex: -1, "data-key": `${route.name}/${route.rest}` },
      h("div.notices", { id: "notices" }, notices()),
      h("header.heading", null, h("h1", null, page.title), h("div.tools", null, page.tools)),
      page.body,
    ),
  ];
  // A new view is the person's own doing. Otherwise, a click on its way was meant for what was there before.
  if (isNew) patch(byId("app"), content);
  else watchButtons(() => patch(byId("app"), content));
  for (const list of byId("app").querySelectorAll("select")) list.value = list.dataset.value ?? list.value;
  shownAddress = place;
  const main = /** @type {HTMLElement} */ (document.querySelector("main"));
  if (isNew) scrollTo(0, 0);
  if (before && main !== before && !isTyping(document.activeElement)) main.focus({ preventScroll: true });
  window.dispatchEvent(new CustomEvent("drawn", { detail: { isNew } }));
}

/**
 * @param {Error} error
 * @returns {ReturnType<Awaited<ReturnType<View>>>}
 */
function failure(error) {
  const isMissing = error instanceof Refusal && error.status === 404;
  const back = h("a.button", { href: "#/board" }, "Back to the board");
  const body = empty("warning", isMissing ? "It isn't in this queue" : "It can't be shown", error.message, back);
  return { title: isMissing ? "Not found" : "Something went wrong", body };
}

/** @returns {Child} */
function notices() {
  const warnings = WARNED.includes(currentRoute().name) ? frame.warnings : [];
  const more = warnings.length > SHOWN_WARNINGS && "There are more; `gitcrew check` lists them all";
  const stale = trouble && `This is out of date: ${trouble}`;
  const groups = frame.paused ? [] : frame.paused_groups;
  return [
    [stale, ...warnings.slice(0, SHOWN_WARNINGS), more].map((text) => text && notice(text)),
    frame.paused && notice("The queue is paused, so no task starts.", pauseButton(frame)),
    groups.map((group) => notice(`The group ${group} is paused.`, pauseButton(frame, group))),
  ];
}

/**
 * @param {Route} route
 * @returns {HTMLElement}
 */
function sidebar(route) {
  const tabs = TABS.map(([name, text], index) =>
    h(
      MAIN_TABS.includes(name) ? "a.tab" : "a.tab.minor",
      {
        href: `#/${name}`,
        "aria-current": name === (UNDER[route.name] ?? route.name) && "page",
        title: `${text} (${index + 1})`,
      },
      icon(name),
      h("span.name", null, text),
      name === "needs" && frame.needs > 0 && h("span.tally", null, whole(frame.needs)),
    ),
  );
  const toggleMenu = () => {
    isMenuOpen = !isMenuOpen;
    redraw();
  };
  const more = h("button.tab.menu", { "aria-expanded": String(isMenuOpen), onclick: toggleMenu }, icon("more"), "More");
  const name = frame.remote.replace(/(\.git)?\/*$/, "").replace(/^.*[/:]/, "");
  return h(
    "aside.sidebar",
    null,
    h("a.brand", { href: "#/board" }, h("img", { src: "assets/icon.svg", alt: true }), "gitcrew"),
    h("nav", { "aria-label": "Views" }, tabs, more),
    h("p.whereabouts", { title: frame.remote }, h("strong", null, name), h("span", null, frame.branch)),
  );
}

/** @returns {HTMLElement} */
function topBar() {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    location.hash = address("#/search", { q: field(/** @type {HTMLFormElement} */ (event.target), "q") });
  };
  const box = h("input", { id: "find", name: "q", type: "search", placeholder: "Search", "aria-label": "Search" });
  return h(
    "header.top",
    null,
    h("form.find", { role: "search", onsubmit }, icon("search"), box, h("kbd", null, "/")),
    h("button.plain", { "aria-label": "Light or dark", title: "Light or dark", onclick: toggleTheme }, icon("theme")),
    !frame.paused && pauseButton(frame),
    h(
      "button.primary",
      { title: "New task (n)", "aria-label": "New task", onclick: compose },
      icon("add"),
      h("span.name", null, "New task"),
    ),
  );
}

/**
 * @param {string} typed
 * @returns {Promise<void>}
 */
async function tryToken(typed) {
  isTokenWrong = !(await offerToken(typed));
}

function signIn() {
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    await tryToken(field(/** @type {HTMLFormElement} */ (event.target), "token"));
    draw();
  };
  shownAddress = null;
  document.title = "Sign in · gitcrew";
  const box = h("input", {
    name: "token",
    type: "password",
    required: true,
    "aria-label": "Token",
    placeholder: "Token",
  });
  const form = h(
    "form.panel",
    { onsubmit },
    h("img", { src: "assets/icon.svg", alt: true }),
    h("h1", null, "Sign in to the board"),
    h(
      "p",
      null,
      words(
        "Open the link that `gitcrew serve` printed, or paste its token. If `GITCREW_TOKEN` is set, that is the token.",
      ),
    ),
    box,
    isTokenWrong && h("p.error", { role: "alert" }, "That isn't this board's token."),
    h("button.primary", null, "Sign in"),
  );
  patch(byId("app"), h("main.sign-in", null, form));
}

/**
 * Redraws at each commit, and when the long poll times out, since time alone can change a task's phase.
 * @returns {Promise<never>}
 */
async function follow() {
  /** @type {string | null} */
  let commit = null;
  for (;;) {
    // A browser opens only six connections to a server, so a background tab doesn't long-poll.
    /** @type {Error | { commit: string, trouble: string | null }} */
    const news = await request(
      address("changes", { since: document.hidden ? null : commit, trouble: String(trouble !== null) }),
      {
        signal: AbortSignal.timeout(POLL_MILLISECONDS),
      },
    )
      .then((answer) => answer.json())
      .catch((error) => error);
    const isLost = news instanceof Error;
    const isSignedOut = news instanceof Refusal && news.status === 401;
    trouble = isSignedOut ? null : isLost ? news.message : news.trouble;
    commit = news instanceof Error ? null : news.commit;
    // A server that hangs would never let the view load.
    if (isLost && shownAddress !== null) watchButtons(() => patch(byId("notices"), notices()));
    await draw().catch(reportError);
    const pause = document.hidden ? 10 * RECONNECT_MILLISECONDS : isLost ? RECONNECT_MILLISECONDS : PAUSE_MILLISECONDS;
    await new Promise((resume) => {
      setTimeout(resume, pause);
      document.onvisibilitychange = resume;
    });
  }
}

/**
 * @param {EventTarget | null} target
 * @returns {boolean}
 */
function isTyping(target) {
  return target instanceof Element && target.closest("input, textarea, select, dialog[open]") !== null;
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key, target } = event;
  if (key === "Escape" && target instanceof HTMLElement && !target.closest("dialog")) target.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || isTyping(target) || shownAddress === null) return;
  const tab = TABS[Number(key) - 1];
  if (tab) location.hash = `#/${tab[0]}`;
  else if (key === "/") byId("find").focus();
  else if (key === "n") compose();
  else return;
  event.preventDefault();
}

applyTheme();
forgetOld();
addEventListener("hashchange", draw);
addEventListener("redraw", draw);
addEventListener("keydown", onKey);
draw().finally(follow);
