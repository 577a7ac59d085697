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

/**
 * Signs in with a token or a whole link. A wrong one never replaces the token that the browser has.
 * @param {string} typed
 * @returns {Promise<boolean>} Whether it was taken
 */
export async function offerToken(typed) {
  const offered = typed.replace(/^.*#token=/, "");
  // If the server can't be asked, it is the best that there is for a browser that has none.
  const isTaken = await request("changes", {}, offered).then(
    () => true,
    (error) => error.status !== 401 && !token(),
  );
  if (isTaken) localStorage.setItem(KEY, offered);
  return isTaken;
}

/** @returns {string} */
function token() {
  return localStorage.getItem(KEY) ?? "";
}

/**
 * @param {string} path
 * @param {RequestInit & { headers?: Record<string, string> }} [options]
 * @param {string} [bearer]
 * @returns {Promise<Response>}
 */
export async function request(path, options = {}, bearer = token()) {
  if (!/^[!-~]+$/.test(bearer)) throw new Refusal(401, "that isn't this board's token");
  const headers = { ...options.headers, authorization: `Bearer ${bearer}` };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Refusal(0, "the board's server didn't answer, so `gitcrew serve` may have stopped");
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
 * @param {object | string} body An object, or its JSON
 * @param {string} [version] The request is refused if its task is no longer in this version
 * @returns {Promise<any>}
 */
export async function post(path, body, version) {
  const headers = { "content-type": "application/json", "if-match": version ? `"${version}"` : "*" };
  const json = typeof body === "string" ? body : JSON.stringify(body);
  return (await request(path, { method: "POST", body: json, headers })).json();
}

/**
 * The API path of a task. It uses the task's file, which is unique even when two tasks share an id.
 * @param {{ file: string }} card
 * @param {string} rest
 * @returns {string}
 */
export function taskPath(card, rest) {
  return `tasks/${encodeURIComponent(card.file)}/${rest}`;
}
