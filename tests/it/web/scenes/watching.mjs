// Asking the team, the agents, searching, and the connection.

import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { expected, gitcrew, go, link, loseReply, origin, press, reload, see } from "./person.mjs";

export async function ask(page) {
  await go(page, "ask");
  const [box, last] = [page.locator(".composer textarea"), page.locator(".exchange").last()];
  await page.getByRole("link", { name: "Earlier requests" }).click();
  await page.getByText("Old 0", { exact: true }).first().waitFor();
  await page.getByRole("link", { name: "Later requests" }).click();

  await box.fill("Ideas on tea");
  await go(page, "board");
  await reload(page);
  await go(page, "ask");
  assert.equal(await box.inputValue(), "Ideas on tea");
  await loseReply(page, "/chat");
  await box.press("Enter");
  await see(page, "Send it again");
  await see(last, "Ideas on tea");
  await box.press("Enter");
  await page.waitForFunction(() => document.querySelector(".composer textarea").value === "");

  // The assistant asks, and then a step does.
  writeFileSync("plan", "");
  await see(last, "Green or 2*3*4 black?");
  await box.pressSequentially("Green\n");
  await see(last, "Which harvest?");
  await box.pressSequentially("Spring\n");
  await see(last.locator("header"), "running");
  await see(last.locator(".said"), "Green");
  assert.equal(await page.getByText("suspended").count(), 0);

  gitcrew("pause");
  writeFileSync("finish", "");
  await see(last.locator("header"), "stalled");
  await see(last, "Write it up: the queue is paused");
  await press(page, "Resume");
  await see(last, "Oolong at dawn.");
}

export async function agents(page) {
  await go(page, "agents");
  const badge = (id) => page.locator(`.agent[data-key=${id}] > header .badge`);
  await see(badge("killed"), "silent past its lease");
  await see(badge("by-hand"), "holding");
  await see(badge("quit"), "stopped");
  await see(badge("rested"), "holds nothing");
  assert.doesNotMatch(await page.locator("main").innerText(), /idle|busy/);

  await go(page, "board");
  const card = page.getByRole("region", { name: "Running" }).getByRole("link", { name: "Orphan" });
  await see(card, "takes it over, or Release does");
  await card.click();
  await press(page, "Release");
  await press(page.getByRole("dialog"), "Release");
  await see(page.locator(".tools"), "ready");
}

export async function search(page) {
  await page.setViewportSize({ width: 360, height: 740 });
  const find = async (typed) => {
    await page.getByRole("searchbox").fill(typed);
    await page.getByRole("searchbox").press("Enter");
    await page.getByRole("heading", { level: 1, name: `Search for “${typed}”`, exact: true }).waitFor();
    return (await page.locator("main .row").allInnerTexts()).join("\n");
  };
  assert.match(await find("zanzibar"), /result: ….* zanzibar\s+long ·/s);
  assert.match(await find("quokka"), /docs\/notes.md: A quokka/);
  assert.match(await find('"green tea"'), /^[^·]*\bphrase · [^·]*· [^·]*$/);
  assert.match(await find("creme brulee"), /Crème brûlée/);
  assert.match(await find("龙井，绿茶？"), /绿茶和龙井/);

  await find("translate");
  for (const [index, row] of (await page.locator("main .row").all()).entries()) {
    assert.match(await row.innerText(), /part [12]\s+part-[12] · /, `row ${index}`);
    assert.ok(await row.locator(".title").evaluate((title) => title.scrollWidth <= title.clientWidth), "it isn't cut");
  }
  assert.equal(await page.locator("main .row").count(), 2);
}

export async function connection(page) {
  expected.errors.push(/status of 401/);
  await page.goto(`${origin}/#token=0123456789abcdef`);
  await see(page, "You are still signed in");
  await reload(page);
  await see(page, "The queue is empty");

  writeFileSync("hang", "");
  await see(page, "This is out of date: the remote isn't answering");
  rmSync("hang");
  await page.getByText("This is out of date").waitFor({ state: "detached" });

  await page.evaluate(() => localStorage.clear());
  await page.goto(`${origin}/#token=0123456789abcdef`);
  await see(page, "That isn't this board's token");
  await page.getByLabel("Token").fill(link);
  await press(page, "Sign in");
  await see(page, "The queue is empty");
}
