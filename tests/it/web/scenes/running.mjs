// Batches, flows, pauses, budgets and the report.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { dialog, download, expected, gitcrew, go, loseReply, panel, press, reload, see, submit } from "./person.mjs";

export async function table(page) {
  expected.errors.push(/status of 400/);
  await go(page, "batches");
  await press(page, "New batch");
  const form = dialog(page);
  await form.getByLabel("A table, or documents").setInputFiles("reviews.csv");
  await see(form, "4 rows");
  await form.getByLabel("What to ask of each").fill("Judge {{ revue }}");
  await press(form, "Preview");
  await see(form.getByRole("alert"), "revue");
  await form.getByLabel("What to ask of each").fill("Judge ");
  await press(form, "评论");
  await form.getByLabel("Fields of the answer").fill("mood");
  assert.equal(await form.getByRole("button", { name: "Add the batch" }).count(), 0);
  await press(form, "Preview");
  for (const text of ["Judge 很好喝", "Would add 4 rows to the group reviews", /tokens of input .* \$\d/])
    await see(form, text);
  assert.equal(gitcrew("list", "--json").trim(), "[]");
  await submit(page, "Add the batch");

  const row = (text) => page.getByRole("row").filter({ hasText: text });
  await see(page, "0 of 4 rows done");
  await row("skip").getByRole("checkbox").check();
  await press(page, "Cancel 1");
  await submit(page, "Cancel them");
  await press(page, "Resume");
  await see(page, "1 of 4 rows done");
  await see(page, "3 stopped");
  await see(row("很好喝"), "=fine");
  await see(row("bad one"), "no such tea");

  writeFileSync("mended", "");
  await page.getByLabel("State").selectOption("stopped");
  await press(page, "Select all 3");
  await see(page, "3 rows selected");
  await row("skip").getByRole("checkbox").uncheck();
  await press(page, "Retry 2");
  await submit(page, "Retry");
  await see(page, "3 of 4 rows done");
  gitcrew("export", "--group", "reviews", "--output", "by-command.csv");
  assert.deepEqual(await download(page, page, "CSV"), readFileSync("by-command.csv"));
  writeFileSync("downloaded.xlsx", await download(page, page, "Excel"));

  await page.getByLabel("State").selectOption("running");
  await see(page, "No row is in that state");
  await page.getByLabel("State").selectOption("done");
  await see(row("很好喝"), "=fine");
  await press(page, "Upload again");
  assert.equal(await form.getByLabel("What to ask of each").inputValue(), "Judge {{ 评论 }}");
  assert.equal(await form.getByLabel("Fields of the answer").inputValue(), "mood");
  await submit(page, "Close");
  // Another browser doesn't know the template.
  await page.evaluate(() => {
    for (const key of Object.keys(localStorage)) if (key.includes("asked/")) localStorage.removeItem(key);
  });
  await press(page, "Upload again");
  await see(form, "Judge 很好喝");
  assert.deepEqual(JSON.parse(await form.getByLabel("Fields of the answer").inputValue()).required, ["mood"]);
}

export async function documents(page) {
  await go(page, "batches");
  await press(page, "New batch");
  const form = dialog(page);
  await form.getByLabel("Or a folder of documents").setInputFiles("contracts");
  await see(form, "2 documents");
  await form.getByLabel("What to ask of each").fill("When does it end?");
  await form.getByLabel("Name of the batch").fill("terms");
  await press(form, "Preview");
  await see(form, /hosting.docx \(\d+ bytes, attached\)/);
  await submit(page, "Add the batch");
  await see(page.getByRole("table"), "contracts/cleaning.pdf");

  await press(page, "Ask more of each");
  await form.getByLabel("What to ask of each").fill("Is {{ result }} soon?");
  await form.getByLabel("Name of the batch").fill("soon");
  await press(form, "Preview");
  await submit(page, "Add the batch");
  await page.getByRole("heading", { level: 1, name: "soon" }).waitFor();
  assert.equal(await page.getByRole("button", { name: "Upload again" }).count(), 0);
  await go(page, "batches");
  await see(page.getByRole("link", { name: "terms" }), "0 of 2 rows done");
}

export async function flows(page) {
  const start = async (subject) => {
    await go(page, "flows");
    await press(page, "Start");
    assert.equal(await dialog(page).getByLabel("words").inputValue(), "50");
    await dialog(page).getByLabel("subject").fill(subject);
  };
  await start("潮汐");
  await loseReply(page, "/runs");
  await press(dialog(page), "Start the run");
  await see(dialog(page), "Send it again");
  await submit(page, "Start the run");
  await see(page, "2 of 2 steps done");
  await see(page, "Write 50 words on 潮汐");

  await press(page, "Pause");
  await see(page, "The queue is paused");
  await start("tea");
  await dialog(page).getByLabel("words").fill("7");
  await submit(page, "Start the run");
  await see(page, "the queue is paused; Resume lets work go on");
  assert.doesNotMatch(await page.title(), /^\(/);
  await press(page, "Cancel run");
  await submit(page, "Cancel run");
  await press(page, "Resume");
  await go(page, "flows");
  const run = (text) => panel(page, "Runs").getByRole("link").filter({ hasText: text });
  await see(run("subject: 潮汐"), "completed");
  await see(run("subject: tea"), "cancelled");
  assert.equal(await run("essay").count(), 2);
  await run("subject: tea").click();
  await press(page, "Retry");
  await submit(page, "Retry");
  await see(page, "2 of 2 steps done");

  await go(page, "report");
  await see(page, /4 tasks since .*, for \$1.00/);
  await see(panel(page, "Completed"), "Write 7 words on tea");
}

export async function form(page) {
  await press(page, "New task");
  const form = dialog(page);
  await form.getByLabel("Title").fill("Fix the login");
  await form.getByLabel("Type").fill("code");
  await form.getByLabel("Work on code").check();
  await form.getByLabel("Check that must pass").fill("tests");
  await form.getByLabel("Merge into").fill("night/a");
  await form.getByLabel("After these tasks").fill("plan");
  await form.getByRole("button", { name: "Make a plan" }).click();
  await reload(page);
  await press(page, "New task");
  assert.equal(await form.getByLabel("Title").inputValue(), "Fix the login");
  await loseReply(page, "/tasks");
  await press(form, "Add task");
  await see(form, "Send it again");
  await submit(page, "Add task");

  // A text that was changed after a lost reply isn't silently taken for the first, nor added beside it.
  await press(page, "New task");
  await form.getByLabel("Title").fill("Second");
  await form.getByLabel("Type").fill("job");
  await loseReply(page, "/tasks");
  await press(form, "Add task");
  await see(form, "Send it again");
  await form.getByLabel("Title").fill("Second, reworded");
  await press(form, "Add task");
  await see(form, "What you sent before did arrive");
}

export async function money(page) {
  await go(page, "spending");
  await see(page, "1 task waits for money");
  await see(page, "Set budget under Spending");
  const today = page.locator(".figures [data-key=Today]");
  assert.equal(await today.locator("strong").innerText(), "$0.25");
  await see(today, "and $0.75 assumed");
  await see(panel(page, "Today's budgets"), "$0.25 spent, $0.75 assumed, of $1.00");
  const total = await panel(page, "By day").getByRole("row").last().innerText();
  assert.match(total, /^Total\s+2\s+10\s+\$0.25\s+\$0.75$/);

  await press(page, "Set budget");
  await dialog(page).getByLabel("The queue, each day").fill("$40");
  await dialog(page).getByLabel("A task with none").fill("2");
  await submit(page, "Save");
  await see(page, "of $40.00");
  assert.equal(await page.getByText("waits for money").count(), 0);
  assert.deepEqual(JSON.parse(gitcrew("budget", "--json")).task, { usd: 2 });
}

export async function unreadable(page) {
  await go(page, "spending");
  await see(panel(page, "Today's budgets"), /no paid task starts .* gitcrew.json, line 1/);
  assert.equal(await page.getByText("nothing caps").count(), 0);
}
