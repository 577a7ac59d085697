// Adding, watching and approving, on a desktop and on a phone.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { dialog, origin, press, stopTime } from "./person.mjs";

export async function gate(page) {
  const card = (column) => page.getByRole("region", { name: column }).getByText("Write the post");
  await page.getByRole("button", { name: "Add the first task" }).click();
  assert.ok(!page.url().includes("token"));
  await page.getByLabel("Title").fill("Write the post");
  await page.getByRole("button", { name: "Add task" }).click();
  await page.getByText("Give it a type or an agent").waitFor();
  await page.getByLabel("Type").fill("post");
  await page.getByLabel("Approval").selectOption("after");
  await page.getByRole("button", { name: "Add task" }).click();
  await card("Running").waitFor();
  writeFileSync("go", "");
  await card("Needs you").waitFor();
  assert.match(await page.title(), /^\(1\)/);

  await page.getByRole("navigation").getByText("Needs you").click();
  const note = page.getByRole("textbox", { name: "say what to change" });
  await note.fill("Shorter");
  // Half-typed text survives an update of the page.
  await page.evaluate(
    () =>
      new Promise((drawn) => {
        addEventListener("drawn", () => drawn(), { once: true });
        dispatchEvent(new Event("redraw"));
      }),
  );
  assert.equal(await page.evaluate(() => document.activeElement.value), "Shorter");
  await page.getByRole("heading", { name: "Write the post" }).getByRole("link").click();
  await page.locator(".commits").waitFor();
  assert.equal(await note.inputValue(), "Shorter");
  await page.goBack();
  await page.locator(".caption").waitFor();
  await press(page, "Send back");
  await page.getByText("**Draft** 2").waitFor();
  await page.getByRole("button", { name: "Show rendered" }).click();
  assert.equal(await page.locator(".prose strong").innerText(), "Draft");
  await press(page, "Approve");
  await page.getByText("Nothing needs you").waitFor();

  await page.getByRole("navigation").getByText("Board").click();
  await card("Done").click();
  await page.locator(".attempts").getByText("Rejected by tester: Shorter").waitFor();
  await page.locator(".commits").getByText("approved by tester").waitFor();
}

export async function twice(page) {
  await page.keyboard.press("3");
  await page.getByText("2*3*4").first().waitFor();
  const { x, y } = await page.getByRole("button", { name: "Approve", disabled: false }).first().boundingBox();
  const resume = await stopTime(page);
  await page.mouse.click(x + 5, y + 5);
  await page.getByRole("heading", { name: "First" }).waitFor({ state: "detached" });
  const posts = [];
  page.on("request", (request) => request.method() === "POST" && posts.push(request.url()));
  await page.mouse.click(x + 5, y + 5);
  assert.equal(await page.evaluate(() => document.activeElement.value), "approve");
  await resume();
  await page.getByRole("textbox").fill("Not yet");
  await press(page, "Reject");
  await page.getByText("Nothing needs you").waitFor();
  assert.deepEqual(posts, [`${origin}/tasks/tasks%2Fsecond.json/reject`]);
}

export async function markup(page) {
  const bad = "<img src=x onerror=window.ran=1><script>window.ran=1</script>";
  const views = {
    board: ".card",
    graph: ".node",
    needs: ".need > .matter",
    "search?q=script": ".row",
    "task/bad": "h1",
  };
  for (const [view, place] of Object.entries(views)) {
    await page.goto(`${origin}/#/${view}`);
    await page.locator(place).getByText(bad).first().waitFor();
    assert.equal(await page.locator("main :is(img, script, [onerror], [onload], [href^=javascript])").count(), 0);
  }
  await page.locator("[data-key=Result]").getByText(bad).waitFor();
  await page.getByText("docs/p.svg").click();
  await page.locator(".preview").getByText("<svg onload=window.ran=1>").waitFor();
  const download = page.waitForEvent("download");
  await page.locator(".file").getByText("Download").click();
  assert.equal((await download).suggestedFilename(), "p.svg");
  await page.locator("[data-key='Comes before'] a").click();
  await page.locator("dd").getByText(bad).first().waitFor();
  await page.getByText("waits for bad").waitFor();
  assert.equal(await page.evaluate(() => window.ran), undefined);
}

export async function phone(page) {
  await page.setViewportSize({ width: 360, height: 740 });
  const arrive = async (heading) => {
    await page.getByRole("heading", { level: 1, name: heading }).waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, heading);
  };
  await arrive("Board");
  await page.keyboard.press("6");
  await page.getByRole("textbox").pressSequentially("3 ideas on tea\n");
  await page.locator(".exchange").getByText("Oolong at dawn.").waitFor();
  await page.locator(".exchange").getByText("Find ideas").waitFor();
  await page.keyboard.press("Escape");
  const views = {
    Board: ".card",
    Graph: ".edge",
    "Needs you": ".empty",
    Agents: ".agent",
    Spending: ".chart rect",
    Ask: ".exchange",
    Batches: ".empty",
    Flows: ".empty",
    Report: ".headline",
  };
  for (const [index, [heading, part]] of Object.entries(views).entries()) {
    await page.keyboard.press(String(index + 1));
    await arrive(heading);
    await page.locator(part).first().waitFor({ state: "attached" });
  }
  await press(page, "More");
  await page.getByRole("navigation").getByText("Flows").click();
  await arrive("Flows");
  await page.keyboard.type("/titlea\n");
  await arrive("Search for");
  await page.locator(".row").press("Enter");
  await arrive("A title");
  for (const name of ["Cancel task", "Retry"]) {
    await page.locator("main").getByRole("button", { name, disabled: false }).press("Enter");
    await dialog(page).getByRole("button", { name }).press("Enter");
  }
  await page.locator(".commits").getByText("retried").waitFor();

  const colour = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await colour();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await colour(), light);
  await page.getByRole("button", { name: "Light or dark" }).click();
  assert.equal(await colour(), light);
}
