// A task's files: each opens in place, as text or as a picture, or is downloaded.

import { get, request, taskPath } from "../api.js";
import { h, patch } from "../dom.js";
import { icon } from "../icons.js";
import { later } from "../later.js";
import { attempt, notice } from "../parts.js";
import { revealed } from "../text.js";

/** An SVG can hold script, so it is shown as text. */
const PICTURE = /\.(png|jpe?g|gif|webp)$/i;
const SHOWN_BYTES = 256 * 1024;

/**
 * @param {QueueFile[]} all
 * @param {string} version The task's version. When it changes, an open preview is discarded
 * @returns {Child}
 */
export function inputFiles(all, version) {
  return all.map(({ path, exists }) =>
    exists ? file(path, inQueue(path), version) : absent(path, "not in the queue"),
  );
}

/**
 * The files as this task wrote them, whatever is at their paths by now.
 * @param {Matter} matter
 * @returns {Child}
 */
export function outputFiles({ card, outputs_stamp: stamp }) {
  if (!stamp) return null;
  const load = () => /** @type {Promise<Output[]>} */ (get(taskPath(card, "outputs")));
  const { value, error, isCurrent } = later("outputs", card.file, stamp, load);
  if (error) return notice(`Its files can't be shown: ${error}`);
  if (!value || !isCurrent) return h("p.hint", null, "Loading its files…");
  const hasResult = ["completed", "waiting"].includes(card.status);
  return value.map(({ path, written, replaced }) => {
    if (!written) return absent(path, hasResult ? "it didn't write this" : "not written yet");
    return [
      file(path, taskPath(card, `outputs/${encodeURIComponent(path)}`), stamp, !hasResult && "from an earlier attempt"),
      replaced && h("div.newer", null, file(path, inQueue(path), stamp, "as someone else has replaced it since")),
    ];
  });
}

/**
 * @param {string} path
 * @returns {string}
 */
function inQueue(path) {
  return `files/${encodeURIComponent(path)}`;
}

/**
 * @param {string} path
 * @param {string} why
 * @returns {HTMLElement}
 */
function absent(path, why) {
  return h("div.absent", null, icon("file"), h("span.title", null, path), h("span.hint", null, why));
}

/**
 * @param {string} path
 * @param {string} route
 * @param {string} version
 * @param {string | false} [remark]
 * @returns {HTMLElement}
 */
function file(path, route, version, remark) {
  const ontoggle = (/** @type {{ target: HTMLDetailsElement }} */ { target }) => {
    const holder = /** @type {Element} */ (target.lastElementChild);
    return target.open && attempt(holder, async () => patch(holder, await preview(path, await content(route))));
  };
  const name = h("span.title", null, path, remark && h("span.hint", null, ` ${remark}`));
  return h(
    "details.file",
    { "data-key": `${route} ${version}`, ontoggle },
    h("summary", null, icon("file"), name, downloadButton(route, path)),
    h("div.preview", { "data-own-children": true }),
  );
}

/**
 * @param {string} route
 * @param {string} path The file is saved under the last component of this path
 * @param {string} [text]
 * @returns {HTMLElement}
 */
export function downloadButton(route, path, text = "Download") {
  const save = async () => {
    const href = URL.createObjectURL(await content(route));
    h("a", { href, download: path.split("/").pop() }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  const onclick = (/** @type {{ currentTarget: Element }} */ event) => attempt(event.currentTarget, save);
  return h("button.small", { type: "button", "data-key": text, onclick }, text);
}

/**
 * Fetches a file as a blob, with a type that no browser renders as a page.
 * @param {string} route
 * @returns {Promise<Blob>}
 */
async function content(route) {
  return new Blob([await (await request(route)).blob()], { type: "application/octet-stream" });
}

/**
 * @param {string} path
 * @param {Blob} blob
 * @returns {Promise<Child>}
 */
async function preview(path, blob) {
  if (PICTURE.test(path)) return h("img", { src: URL.createObjectURL(blob), alt: path });
  const text = await blob.slice(0, SHOWN_BYTES).text();
  if (text.includes("\0")) return h("p.hint", null, "It isn't text. Download it to open it.");
  return [
    blob.size > SHOWN_BYTES && notice("This is only its beginning. The download has all of it."),
    h("pre.raw", null, revealed(text || "(empty)")),
  ];
}
