// A person at the board: `node browser.mjs FILE/SCENE LINK` runs one function of a file under `scenes/`.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { expected, link, origin } from "./scenes/person.mjs";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const [file, name] = process.argv[2].split("/");
const scenes = await import(`./scenes/${file}.mjs`);

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
try {
  const page = await browser.newPage();
  const [faults, loads] = [[], []];
  page.setDefaultTimeout(90_000);
  page.on("pageerror", (error) => faults.push(error));
  page.on(
    "console",
    (message) => message.type() === "error" && faults.push(`${message.text()} at ${message.location().url}`),
  );
  page.on("request", (request) => request.url().includes(origin) || faults.push(request.url()));
  page.on("load", () => loads.push(page.url()));
  await page.goto(link);
  await page.getByRole("navigation").waitFor();
  await scenes[name](page).catch(async (error) => {
    console.error(faults, await page.locator("body").innerText());
    throw error;
  });
  assert.deepEqual(
    faults.filter((fault) => !expected.errors.some((error) => error.test(fault))),
    [],
  );
  assert.equal(loads.length, expected.loads, "the page never loads itself again");
} finally {
  await browser.close();
}
