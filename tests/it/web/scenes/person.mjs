// What the scenes have in common.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";

export const link = process.argv[3];
export const { origin } = new URL(link);
/** The errors that the browser may log, and how often the page is loaded. */
export const expected = { errors: [], loads: 1 };

/** Runs a command on the scene's queue, as someone else would meanwhile. */
export function gitcrew(...args) {
  return execFileSync(process.env.GITCREW, args, { encoding: "utf8", stdio: "pipe" });
}

export function task(id) {
  return JSON.parse(gitcrew("show", id, "--json"));
}

export function go(page, view) {
  return page.goto(`${origin}/#/${view}`);
}

export function reload(page) {
  expected.loads++;
  return page.reload();
}

export function see(place, text) {
  return place.getByText(text).locator("visible=true").first().waitFor();
}

/** Presses again if the button had only just moved, and so ignored the click. */
export async function press(place, name) {
  const button = place.getByRole("button", { name, exact: true });
  const page = button.page();
  await page.evaluate(() => {
    const note = ({ target }) => {
      window.wasIgnored = target.closest("[aria-disabled=true]") !== null;
    };
    if (!("wasIgnored" in window)) addEventListener("click", note, { capture: true });
    window.wasIgnored = false;
  });
  do await button.click();
  while (await page.evaluate(() => window.wasIgnored));
}

/** Stops the page's stopwatch, so that whatever comes next is sure to come just after. Returns what starts it again. */
export async function stopTime(page) {
  await page.evaluate(() => {
    const now = performance.now();
    performance.now = () => now;
  });
  return () =>
    page.evaluate(() => {
      Reflect.deleteProperty(performance, "now");
      dispatchEvent(new Event("redraw"));
    });
}

export function dialog(page) {
  return page.getByRole("dialog");
}

/** Presses a button of the dialog, and waits for the dialog to close. */
export async function submit(page, name) {
  await press(dialog(page), name);
  await dialog(page).waitFor({ state: "hidden" });
}

export function panel(page, heading) {
  return page.locator(`section[data-key="${heading}"]`);
}

/** The card under Needs you. */
export function need(page, title) {
  return page.locator("article.need").filter({ has: page.getByRole("heading", { name: title, exact: true }) });
}

export async function download(page, place, name) {
  const [file] = await Promise.all([page.waitForEvent("download"), press(place, name)]);
  return readFileSync(await file.path());
}

/** The next POST to `path` reaches the server, and its reply is lost. */
export function loseReply(page, path) {
  expected.errors.push(/ERR_FAILED|status of 409/);
  const lose = async (route) => {
    await route.fetch();
    await route.abort();
  };
  return page.route((url) => url.pathname === path && !url.search, lose, { times: 1 });
}
