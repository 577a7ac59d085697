// Figures and times in words.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/**
 * @param {number} n
 * @param {string} noun
 * @returns {string}
 */
export function count(n, noun) {
  return `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/**
 * @param {number} n
 * @returns {string}
 */
export function whole(n) {
  return n.toLocaleString("en");
}

/**
 * @param {number} n
 * @returns {string}
 */
export function compact(n) {
  return COMPACT.format(n);
}

/**
 * @param {number} usd
 * @returns {string}
 */
export function dollars(usd) {
  const digits = usd > 0 && usd < 0.1 ? 4 : 2;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: digits })}`;
}

/**
 * @param {number} seconds
 * @returns {string}
 */
export function span(seconds) {
  if (seconds < 10) return `${seconds.toFixed(1)}s`;
  if (seconds < 60) return `${Math.floor(seconds)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
  return seconds < 86400 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86400)}d`;
}

/**
 * @param {string} time
 * @returns {string}
 */
export function ago(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  return seconds >= 60 ? `${span(seconds)} ago` : "just now";
}

/**
 * @param {string} text
 * @returns {string}
 */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Formats a time in the browser's time zone, with the date unless that is today.
 * @param {string} time
 * @returns {string}
 */
export function moment(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return time;
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "short" });
}
