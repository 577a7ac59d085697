// What a person has typed and not yet sent. It survives a change of view, a reload and a closed tab.

const PREFIX = "gitcrew.draft/";
const KEPT_MILLISECONDS = 7 * 86_400_000;

/** @type {Map<string, unknown>} For a draft that the browser has no room to store. */
const unstored = new Map();

/**
 * @param {string} key
 * @returns {any}
 */
export function recall(key) {
  return unstored.get(key) ?? JSON.parse(localStorage.getItem(PREFIX + key) ?? "null")?.value;
}

/**
 * @param {string} key
 * @param {unknown} value
 */
export function keep(key, value) {
  forget(key);
  try {
    localStorage.setItem(PREFIX + key, JSON.stringify({ at: Date.now(), value }));
  } catch {
    unstored.set(key, value);
  }
}

/** @param {string} key */
export function forget(key) {
  unstored.delete(key);
  localStorage.removeItem(PREFIX + key);
}

export function forgetOld() {
  for (const key of Object.keys(localStorage).filter((each) => each.startsWith(PREFIX))) {
    if (Date.now() - JSON.parse(localStorage[key]).at > KEPT_MILLISECONDS) localStorage.removeItem(key);
  }
}
