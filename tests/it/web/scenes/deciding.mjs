// Reviewing code, reading what is approved, and correcting a task.

import assert from "node:assert/strict";
import { dialog, download, expected, gitcrew, go, need, panel, press, see, stopTime, submit, task } from "./person.mjs";

export async function review(page) {
  await see(page.getByRole("region", { name: "Needs you" }), "Its changes wait for your review");
  assert.match(await page.title(), /^\(4\)/);
  assert.equal(await page.getByRole("region", { name: "Done" }).getByText("Greet", { exact: true }).count(), 0);

  // Nothing can be merged before its changes are on the page.
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  await page.route("**/ui/diff?*", (route) => released.then(() => route.continue()));
  await go(page, "needs");
  const [greet, signed] = [need(page, "Greet"), need(page, "Signed")];
  await see(signed, "Loading its changes");
  assert.equal(await page.locator("button[disabled]:is([value=merge], [value=approve])").count(), 4);
  release();

  for (const text of [
    "2 files",
    "+2 −1",
    "lib/茶 list.txt",
    "-one",
    "+2*3*4",
    "The check tests passed",
    "Passed by w",
    "Neat.",
  ]) {
    await see(greet, text);
  }
  assert.equal(String(await download(page, greet, "Download")), gitcrew("show", "greet", "--diff"));
  assert.equal(await greet.getByLabel("into").inputValue(), "main");
  await press(greet, "Merge");
  await see(signed, "+signed");
  await press(signed, "Approve and merge into main");

  await press(need(page, "Junk"), "Drop");
  await submit(page, "Drop");
  const rough = need(page, "Rough");
  await see(rough, "+try 1");
  await rough.getByRole("textbox", { name: "say what to change" }).fill("Once more");
  await press(rough, "Send back");
  await see(rough, "+try 2");

  await go(page, "task/greet");
  await see(page, "merged into main");
  await see(panel(page, "Changes"), "+2*3*4");
  assert.equal(await page.getByRole("button", { name: "Merge", exact: true }).count(), 0);
  await go(page, "task/rough");
  await see(panel(page, "Notes"), "Once more");
}

export async function stuck(page) {
  await go(page, "task/greet");
  await see(panel(page, "Changes"), "+hello");
  await press(page, "Merge");
  await see(page, "Its merge waits for a worker");
  await press(page, "Cancel the merge");
  await submit(page, "Cancel the merge");
  await see(page, "Its changes wait for your review");

  await go(page, "task/edited");
  await see(page, "edited after it gave its result");
  await press(page, "Run again");
  await see(page, "Running again");
  assert.equal(task("edited").state, "pending");
}

export async function exactly(page) {
  await go(page, "needs");
  const matter = (title) => need(page, title).locator("> .matter");
  await see(matter("Sum"), "2*3*4");
  assert.equal(
    await matter("Sum").textContent(),
    "2*3*4 and _a_\n\n    rm -rf build/*.o build/*.d <!-- [x](y) --> \\* U+202Eexe.txt",
  );
  await see(matter("Long"), "This is only its beginning");
  await press(matter("Long"), "Show all of it");
  await see(matter("Long"), "the very end");
  await go(page, "task/sum");
  await see(panel(page, "Result"), "rm -rf build/*.o build/*.d");
}

export async function outputs(page) {
  const files = panel(page, "Output files");
  await go(page, "task/first");
  await see(files, "as someone else has replaced it since");
  await files.getByText("docs/a.md").first().click();
  await see(files, "by first");
  assert.equal(String(await download(page, files.locator("details").first(), "Download")), "by first\n");
  await go(page, "task/never");
  await see(files, "not written yet");
  assert.equal(await files.getByRole("button").count(), 0);
}

export async function retryTwice(page) {
  await go(page, "needs");
  const posts = [];
  page.on("request", (request) => request.method() === "POST" && posts.push(request.url()));
  await need(page, "First").getByRole("button", { name: "Retry" }).dblclick();
  await see(dialog(page), "Retry “First”?");
  assert.deepEqual(posts, []);
  const { x, y } = await need(page, "First").getByRole("button", { name: "Retry" }).boundingBox();

  await stopTime(page);
  await dialog(page).getByRole("button", { name: "Retry" }).dblclick();
  await need(page, "First").waitFor({ state: "detached" });
  await page.mouse.click(x + 5, y + 5);
  assert.equal(await page.evaluate(() => document.activeElement.textContent), "Retry");
  assert.equal(await dialog(page).count(), 0);
  assert.equal(posts.length, 1);
}

export async function correct(page) {
  await go(page, "task/mood");
  const input = panel(page, "Input");
  for (const text of ["schema", '"required"', "context", "12345678901234567890123", "Its row", "很好喝"])
    await see(input, text);
  await see(panel(page, "The result that was sent back"), '"mood": "glum"');
  await see(panel(page, "Notes"), "Not glum");

  await press(page, "Edit");
  await dialog(page).getByLabel("Instructions").fill("Say the mood\n  of *this*");
  await dialog(page).getByLabel("Budget in dollars").fill("1.5");
  await dialog(page).getByLabel("After these tasks").fill("nowhere");
  await see(dialog(page), "No other task or group has such a name");
  await press(dialog(page), "Save");
  await see(dialog(page), "choose “nowhere” from the list");
  await dialog(page).getByLabel("After these tasks").fill("broken");
  await dialog(page).getByRole("button", { name: "Broken" }).click();
  gitcrew("edit", "mood", "--priority", "high");
  await see(panel(page, "Details"), "high");
  await press(dialog(page), "Save");
  await see(dialog(page), 'It has changed since you opened this. Its priority is now "high"');
  await submit(page, "Save");
  const { input: asked, depends_on, budget, priority } = task("mood");
  assert.deepEqual(
    [asked, depends_on, budget, priority],
    ["Say the mood\n  of *this*", ["broken"], { usd: 1.5 }, "high"],
  );

  // What is stuck has a button, and no command.
  await go(page, "needs");
  await see(need(page, "Mood"), "which is failed; Retry");
  await see(need(page, "Imported"), "Release lifts the hold");
  assert.equal(await page.locator("main code").count(), 0);
  await press(need(page, "Imported"), "Release");
  await press(need(page, "Mood"), "Retry");
  await dialog(page).getByLabel("Note for the next attempt").fill("Use the other door");
  await submit(page, "Retry");
  await see(page, "Nothing needs you");

  await go(page, "task/broken");
  await see(panel(page, "Notes"), "Use the other door");
  expected.errors.push(/status of 40[49]/);
  await press(page, "Remove");
  await press(dialog(page), "Remove");
  await see(dialog(page), "mood still needs broken");
  await press(dialog(page), "Close");
  await go(page, "task/spare");
  await see(page, "Spare");
  await press(page, "Remove");
  await submit(page, "Remove");
  await page.getByRole("heading", { level: 1, name: "Board" }).waitFor();
}
