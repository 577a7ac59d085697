// Line icons on a 24 by 24 grid.

import { s } from "./dom.js";

const PATHS = {
  board: "M4 4h4v16H4zM10 4h4v10h-4zM16 4h4v13h-4z",
  graph: "M3 10h5v4H3zM16 4h5v4h-5zM16 16h5v4h-5zM8 12h4M16 6h-4v12h4",
  needs: "M6 17v-6a6 6 0 0 1 12 0v6l1.5 1.5h-15zM10 21h4",
  agents:
    "M9 4a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM2.5 20a6.5 6.5 0 0 1 13 0M16 4.5a3.5 3.5 0 0 1 0 6M18 14.5a6.5 6.5 0 0 1 3.5 5.5",
  spending: "M4 4v16h16M9 16v-4M13.5 16V7M18 16v-6",
  ask: "M4 5h16v11H11l-4.5 4v-4H4z",
  batches: "M4 5h16v14H4zM4 10h16M4 14.5h16M10 5v14",
  flows: "M4 4h6v5H4zM14 15h6v5h-6zM7 9v5.5a3 3 0 0 0 3 3h4",
  report: "M6 3h12v18H6zM9 8h6M9 12h6M9 16h3",
  more: "M4 7h16M4 12h16M4 17h16",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5 20 20",
  add: "M12 5v14M5 12h14",
  theme: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM12 4v16M12 9l4-3M12 14l7-5M12 19l8-6",
  check: "M5 12.5 10 17l9-10",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  warning: "M12 4 2.5 20h19zM12 10v4.5M12 17v.5",
};

/** @typedef {keyof typeof PATHS} IconName */

/**
 * @param {IconName} name
 * @returns {SVGElement}
 */
export function icon(name) {
  return s("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, s("path", { d: PATHS[name] }));
}
