// Loads what may take long, such as a diff or a task's history, while the rest of the view is already shown.

import { redraw } from "./dom.js";

/** @typedef {{ stamp: string, value?: any, error?: string, isLoading: boolean, failedAt: number }} Load */

const MOST_KEPT = 200;
const RETRY_MILLISECONDS = 15_000;

/** @type {Map<string, Load>} */
const loads = new Map();
/** @type {Map<string, Promise<unknown>>} One request of each kind at a time, since a browser opens only six. */
const lines = new Map();

/**
 * What is known so far. Loads it, and then redraws, whenever `stamp` is new.
 * @template T
 * @param {string} kind
 * @param {string} name
 * @param {string} stamp
 * @param {() => Promise<T>} fetch
 * @returns {{ value?: T, error?: string, isCurrent: boolean }} `value` is of an earlier stamp unless `isCurrent`
 */
export function later(kind, name, stamp, fetch) {
  const key = `${kind} ${name}`;
  /** @type {Load} */
  const load = loads.get(key) ?? { stamp: "", isLoading: false, failedAt: 0 };
  loads.delete(key);
  loads.set(key, load);
  if (loads.size > MOST_KEPT) loads.delete(loads.keys().next().value ?? "");
  const isDue = load.stamp !== stamp || (load.error && Date.now() - load.failedAt > RETRY_MILLISECONDS);
  if (isDue && !load.isLoading) {
    load.isLoading = true;
    const done = (/** @type {Partial<Load>} */ outcome) => {
      Object.assign(load, { value: undefined, error: undefined, stamp, isLoading: false }, outcome);
      redraw();
    };
    const turn = (lines.get(kind) ?? Promise.resolve()).then(fetch);
    const failed = (/** @type {Error} */ error) => done({ error: error.message, failedAt: Date.now() });
    lines.set(
      kind,
      turn.then((value) => done({ value }), failed),
    );
  }
  const isCurrent = load.stamp === stamp;
  return { value: load.value, error: isCurrent ? load.error : undefined, isCurrent };
}
