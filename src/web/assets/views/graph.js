// The dependencies, drawn.

import { get } from "../api.js";
import { h, redraw, s } from "../dom.js";
import { count, whole } from "../format.js";
import { layOut } from "../layout.js";
import { badge, cardLink, empty, groupChooser, phaseOf } from "../parts.js";

/** @typedef {{ nodes: Card[], edges: [number, number, boolean][], linked: number, total: number }} Graph */

const HEIGHT = 74;
const [NARROWEST, WIDEST] = [150, 220];
const GAP = 44;
const MARGIN = 20;
/** The width in pixels of the sidebar, the padding and a scroll bar. */
const AROUND = 262;
const narrow = matchMedia("(max-width: 760px)");
narrow.onchange = redraw;

addEventListener("drawn", (event) => {
  const busy =
    document.querySelector('.node[data-phase="assigned"]') ?? document.querySelector('.node[data-phase="waiting"]');
  if (/** @type {CustomEvent} */ (event).detail.isNew) busy?.scrollIntoView({ block: "nearest", inline: "center" });
});

/** @type {View} */
export async function graph(route) {
  /** @type {Graph} */
  const drawn = await get("ui/graph", { group: route.query.get("group") });
  const { nodes, linked, total } = drawn;
  const part =
    nodes.length < linked
      ? `${nodes.length} of ${whole(linked)} linked tasks, around those that are under way. A group narrows it.`
      : nodes.length < total && `${count(total - nodes.length, "task")} with no link left out`;
  const advice =
    "Have a task come after another, or start a flow, and the order of the work is drawn here as it happens.";
  return (frame) => ({
    title: "Graph",
    tools: [nodes.length > 0 && part && h("span.hint", null, part), groupChooser(route, frame)],
    body: nodes.length
      ? h("div.canvas", { tabindex: 0, role: "group", "aria-label": "Dependencies" }, picture(drawn))
      : empty("graph", "No task depends on another", advice),
  });
}

/**
 * Draws the graph from left to right, or downwards on a phone.
 * @param {Graph} drawn
 * @returns {SVGElement}
 */
function picture({ nodes, edges }) {
  const isDown = narrow.matches;
  const { points, paths } = layOut(nodes.length, edges, isDown);
  const layers = Math.max(...points.map((point) => point.layer)) + 1;
  const room = (innerWidth - AROUND - 2 * MARGIN + GAP) / layers - GAP;
  const width = isDown ? NARROWEST : Math.floor(Math.max(NARROWEST, Math.min(WIDEST, room)));
  const [length, gap, step] = isDown ? [HEIGHT, GAP, width + 10] : [width, GAP, HEIGHT + 18];
  /** @type {(point: import("../layout.js").Point, along: number) => number[]} */
  const at = (point, along) => {
    const place = [MARGIN + point.layer * (length + gap) + along, MARGIN / 2 + point.slot * step];
    return isDown ? place.reverse() : place;
  };
  const lines = paths.map((path, index) => {
    const curves = path.slice(1).map((next, from) => {
      const end = from === path.length - 2 ? at(next, -3) : [at(next, 0), "L", at(next, length)].join(" ");
      return `C ${at(path[from], length + gap / 2)} ${at(next, -gap / 2)} ${end}`;
    });
    const [source, , isParent] = edges[index];
    const kind = isParent ? "subtask" : nodes[source].phase === "completed" ? "met" : "open";
    return s(`path.edge.${kind}`, { d: `M ${at(path[0], length)} ${curves.join(" ")}`, "marker-end": "url(#tip)" });
  });
  const order = [...nodes.keys()].sort((a, b) => points[a].layer - points[b].layer || points[a].slot - points[b].slot);
  const boxes = order.map((index) => {
    const [x, y] = at(points[index], length / 2);
    const box = { x: x - width / 2, y: y - HEIGHT / 2, width, height: HEIGHT, "data-key": nodes[index].file };
    return s("foreignObject", box, node(nodes[index]));
  });
  const corners = [...points, ...paths.flat()].map((point) => at({ ...point, slot: point.slot + 0.5 }, length));
  const [right, bottom] = [0, 1].map(
    (axis) => corners.reduce((most, corner) => Math.max(most, corner[axis]), 0) + MARGIN / 2,
  );
  const tip = { id: "tip", viewBox: "0 0 8 8", refX: 6, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" };
  return s("svg", { width: right, height: bottom }, s("marker", tip, s("path", { d: "M0 0 8 4 0 8z" })), lines, boxes);
}

/**
 * @param {Card} card
 * @returns {HTMLElement}
 */
function node(card) {
  return h(
    "a.node",
    { href: cardLink(card), "data-phase": phaseOf(card), title: card.title },
    h("span.title", null, card.title),
    h("span.facts", null, badge(phaseOf(card)), h("span.who", null, card.agent ?? card.type)),
  );
}
