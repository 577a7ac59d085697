// A person at the board: `node browser.mjs SCENE LINK`. `browser.rs` sets the queue up.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const [scene, link] = process.argv.slice(2);
const { origin } = new URL(link);

const scenes = {
  async gate(page) {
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
    await page.locator(".matter").waitFor();
    await page.getByRole("button", { name: "Reject" }).click();
    await page.getByText("Draft 2").waitFor();
    assert.equal(await page.locator(".prose strong").innerText(), "Draft");
    await page.getByRole("button", { name: "Approve" }).click();
    await page.getByText("Nothing needs you").waitFor();

    await page.getByRole("navigation").getByText("Board").click();
    await card("Done").click();
    await page.getByText("Rejected by tester: Shorter").waitFor();
    await page.locator(".commits").getByText("approved by tester").waitFor();
  },

  async twice(page) {
    await page.clock.install();
    await page.keyboard.press("3");
    await page.getByText("2*3*4").first().waitFor();
    await page.clock.pauseAt(Date.now() + 600_000);
    const { x, y } = await page.getByRole("button", { name: "Approve" }).first().boundingBox();
    await page.mouse.click(x + 5, y + 5);
    await page.getByRole("heading", { name: "First" }).waitFor({ state: "detached" });
    const posts = [];
    page.on("request", (request) => request.method() === "POST" && posts.push(request.url()));
    await page.mouse.click(x + 5, y + 5);
    assert.equal(await page.evaluate(() => document.activeElement.value), "approve");
    await page.clock.resume();
    await page.getByRole("textbox").fill("Not yet");
    await page.getByRole("button", { name: "Reject" }).click();
    await page.getByText("Nothing needs you").waitFor();
    assert.deepEqual(posts, [`${origin}/tasks/tasks%2Fsecond.json/reject`]);
  },

  async markup(page) {
    const bad = "<img src=x onerror=window.ran=1><script>window.ran=1</script>";
    const views = { board: ".card", graph: ".node", needs: ".matter", "search?q=script": ".row", "task/bad": "h1" };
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
  },

  async phone(page) {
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
    const views = { Board: ".card", Graph: ".edge", "Needs you": ".empty", Agents: ".agent", Spending: ".chart rect" };
    for (const [index, [heading, part]] of Object.entries(views).entries()) {
      await page.keyboard.press(String(index + 1));
      await arrive(heading);
      await page.locator(part).first().waitFor({ state: "attached" });
    }
    await page.keyboard.type("/titlea\n");
    await arrive("Search for");
    await page.locator(".row").press("Enter");
    await arrive("A title");
    page.on("dialog", (doubt) => doubt.accept());
    await page.getByRole("button", { name: "Cancel task" }).press("Enter");
    await page.getByRole("button", { name: "Retry" }).press("Enter");
    await page.locator(".commits").getByText("retried").waitFor();

    const colour = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await colour();
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await colour(), light);
    await page.getByRole("button", { name: "Light or dark" }).click();
    assert.equal(await colour(), light);
  },
};

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
try {
  const page = await browser.newPage();
  const [faults, loads] = [[], []];
  page.setDefaultTimeout(90_000);
  page.on("pageerror", (error) => faults.push(error));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().includes(origin) || faults.push(request.url()));
  page.on("load", () => loads.push(page.url()));
  await page.goto(link);
  await page.getByRole("navigation").waitFor();
  await scenes[scene](page);
  assert.deepEqual(faults, []);
  assert.equal(loads.length, 1, "the page was never loaded again");
} finally {
  await browser.close();
}
