// A task's files: each opens in place, as text or as a picture, or is downloaded.

import { request } from "../api.js";
import { h, patch } from "../dom.js";
import { icon } from "../icons.js";
import { attempt } from "../parts.js";

/** An SVG can hold script, so it is shown as text. */
const PICTURE = /\.(png|jpe?g|gif|webp)$/i;
const SHOWN_BYTES = 256 * 1024;

/**
 * @param {QueueFile[]} all
 * @param {string} version The task's version. When it changes, an open preview is discarded
 * @returns {Child}
 */
export function files(all, version) {
  return all.map(({ path, exists }) => {
    const name = [icon("file"), h("span.title", null, path)];
    if (!exists) return h("div.file.absent", null, name, h("span.hint", null, "not there yet"));
    const route = `files/${encodeURIComponent(path)}`;
    const ontoggle = (/** @type {{ target: HTMLDetailsElement }} */ { target }) => {
      const holder = /** @type {Element} */ (target.lastElementChild);
      return target.open && attempt(holder, async () => patch(holder, await preview(path, await content(route))));
    };
    return h(
      "details.file",
      { "data-key": `${path} ${version}`, ontoggle },
      h("summary", null, name, downloadButton(route, path)),
      h("div.preview", { "data-own-children": true }),
    );
  });
}

/**
 * @param {string} route
 * @param {string} path The file is saved under the last component of this path
 * @returns {HTMLElement}
 */
export function downloadButton(route, path) {
  const save = async () => {
    const href = URL.createObjectURL(await content(route));
    h("a", { href, download: path.split("/").pop() }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  const onclick = (/** @type {{ currentTarget: Element }} */ event) => attempt(event.currentTarget, save);
  return h("button.small", { type: "button", "data-key": "download", onclick }, "Download");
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
    h("pre.raw", null, text || "(empty)"),
    blob.size > SHOWN_BYTES && h("p.hint", null, "This is only its beginning."),
  ];
}
