// Creates a task or a run at most once, however often it is sent.

import { Refusal } from "./api.js";
import { forget, keep, recall } from "./drafts.js";

/**
 * Calls `send` with a new id, or with the same id as last time if that request got no clear answer.
 * @param {string} form Which form is being sent
 * @param {string} name The id starts with the first words of this
 * @param {unknown} content What the person has filled in
 * @param {(id: string) => Promise<{ warnings?: string[] }>} send
 * @returns {Promise<{ id: string, warnings: string[] }>}
 */
export async function createOnce(form, name, content, send) {
  const key = `unanswered/${form}`;
  /** @type {{ id: string, contents: string[] } | undefined} */
  const earlier = recall(key);
  const id = earlier?.id ?? newId(name);
  const contents = [...new Set([...(earlier?.contents ?? []), JSON.stringify(content)])];
  keep(key, { id, contents });
  try {
    const { warnings = [] } = await send(id);
    forget(key);
    return { id, warnings };
  } catch (error) {
    const { status, message } = error instanceof Refusal ? error : { status: 0, message: String(error) };
    if (status === 0 || status >= 500) throw new Error(`${message}. Send it again: that can't add it twice.`);
    if (earlier && status !== 409) keep(key, earlier);
    else forget(key);
    if (status !== 409) throw error;
    if (contents.length === 1) return { id, warnings: [] };
    throw new Error(
      `What you sent before did arrive, as ${id}, so nothing was added now. Send again only if you want both.`,
    );
  }
}

/**
 * @param {string} name
 * @returns {string}
 */
function newId(name) {
  const words = name.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ["task"];
  const start = [...words.slice(0, 4).join("-")].slice(0, 30);
  // A run's id takes 64 bytes at most.
  while (new Blob(start).size > 48) start.pop();
  const tail = [...crypto.getRandomValues(new Uint8Array(4))].map((byte) => byte.toString(16).padStart(2, "0"));
  return `${start.join("").replace(/-$/, "")}-${tail.join("")}`;
}
