// Talks to the server. The token is sent in a header and never as a cookie, so no other page can use it.

const KEY = "gitcrew.token";

export class Refusal extends Error {
  /**
   * @param {number} status 0 if the server didn't answer
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} token */
export function keepToken(token) {
  localStorage.setItem(KEY, token.replace(/^.*#token=/, ""));
}

/** @returns {string} */
export function token() {
  return localStorage.getItem(KEY) ?? "";
}

/**
 * @param {string} path
 * @param {RequestInit & { headers?: Record<string, string> }} [options]
 * @returns {Promise<Response>}
 */
export async function request(path, options = {}) {
  if (!/^[!-~]+$/.test(token())) throw new Refusal(401, "that isn't this board's token");
  const headers = { ...options.headers, authorization: `Bearer ${token()}` };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Refusal(0, "the board's server doesn't answer; is `gitcrew serve` running?");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.error ?? `the server answered ${response.status}`);
}

/**
 * `path` with a query string of the parameters that have a value.
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} parameters
 * @returns {string}
 */
export function address(path, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return query ? `${path}?${query}` : path;
}

/**
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} [parameters]
 * @returns {Promise<any>}
 */
export async function get(path, parameters = {}) {
  return (await request(address(path, parameters))).json();
}

/**
 * @param {string} path
 * @param {object} body
 * @param {Record<string, string>} [headers]
 * @returns {Promise<any>}
 */
export async function post(path, body, headers = {}) {
  const all = { ...headers, "content-type": "application/json" };
  return (await request(path, { method: "POST", body: JSON.stringify(body), headers: all })).json();
}

/**
 * The API path of a task. It uses the task's file, which is unique even when two tasks share an id.
 * @param {Card} card
 * @param {string} rest
 * @returns {string}
 */
export function taskPath(card, rest) {
  return `tasks/${encodeURIComponent(card.file)}/${rest}`;
}

/** @returns {string} Six random hex digits. */
export function randomTail() {
  return [...crypto.getRandomValues(new Uint8Array(3))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}
