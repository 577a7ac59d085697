// Places a graph's nodes in layers, so that edges run one way and cross little.

/** @typedef {{ layer: number, slot: number, before: Point[], after: Point[] }} Point */

const SWEEPS = 4;
/** The room that an edge takes in a layer that it passes through, as a fraction of a node's room. */
const PASSAGE = 0.35;
/** The most points for edges passing through layers. Beyond that, long edges are drawn straight. */
const MOST_PASSAGES = 3000;

/**
 * Returns each node's layer and its position within the layer, and the points that each edge runs
 * through. Unconnected parts are placed side by side or, if `isNarrow`, one after another.
 * @param {number} size
 * @param {[from: number, to: number, ...unknown[]][]} edges
 * @param {boolean} isNarrow
 * @returns {{ points: Point[], paths: Point[][] }}
 */
export function layOut(size, edges, isNarrow) {
  /** @type {(layer: number) => Point} */
  const point = (layer) => ({ layer, slot: 0, before: [], after: [] });
  const points = layers(size, edges).map(point);
  let passages = 0;
  const paths = edges.map(([from, to]) => {
    const path = [points[from]];
    for (let layer = points[from].layer + 1; layer < points[to].layer && passages++ < MOST_PASSAGES; layer++) {
      path.push(point(layer));
    }
    path.push(points[to]);
    for (const [index, next] of path.slice(1).entries()) {
      path[index].after.push(next);
      next.before.push(path[index]);
    }
    return path;
  });
  const nodes = new Set(points);
  const placed = new Set();
  let [start, depth] = [0, 0];
  const isAlone = (/** @type {Point} */ each) => Number(each.before.length + each.after.length === 0);
  for (const first of points.toSorted((a, b) => isAlone(a) - isAlone(b))) {
    if (placed.has(first)) continue;
    const part = new Set([first]);
    for (const each of part) for (const other of [...each.after, ...each.before]) part.add(other);
    for (const each of part) placed.add(each);
    const breadth = arrange([...part], start, (each) => (nodes.has(each) ? 1 : PASSAGE));
    for (const each of part) {
      each.layer += depth;
      if (isNarrow && breadth < 2) each.slot += (2 - breadth) / 2;
    }
    if (isNarrow) depth = Math.max(...[...part].map((each) => each.layer)) + 1;
    else start += breadth;
  }
  return { points, paths };
}

/**
 * Each node's layer: the length of the longest path to it. A cycle is cut at the edge that closes it.
 * @param {number} size
 * @param {[from: number, to: number, ...unknown[]][]} edges
 * @returns {number[]}
 */
function layers(size, edges) {
  /** @type {number[][]} */
  const sources = Array.from({ length: size }, () => []);
  for (const [from, to] of edges) sources[to].push(from);
  /** @type {number[]} */
  const known = [];
  /** @type {(node: number) => number} */
  const layer = (node) => {
    if (known[node] === undefined) {
      known[node] = -1;
      known[node] = Math.max(-1, ...sources[node].map(layer)) + 1;
    }
    return known[node];
  };
  return sources.map((_, node) => layer(node));
}

/**
 * Sorts each layer by its neighbours' mean position, in alternating sweeps. Returns the part's breadth.
 * @param {Point[]} part
 * @param {number} start
 * @param {(point: Point) => number} room
 * @returns {number}
 */
function arrange(part, start, room) {
  /** @type {Point[][]} */
  const sparse = [];
  for (const each of part) {
    sparse[each.layer] ??= [];
    sparse[each.layer].push(each);
  }
  const rows = sparse.filter(Boolean);
  const breadthOf = (/** @type {Point[]} */ row) => row.reduce((sum, each) => sum + room(each), 0);
  const breadth = Math.max(...rows.map(breadthOf));
  const spread = (/** @type {Point[]} */ row) => {
    let edge = start + (breadth - breadthOf(row)) / 2;
    for (const each of row) {
      each.slot = edge + room(each) / 2;
      edge += room(each);
    }
  };
  rows.forEach(spread);
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const side = sweep % 2 ? "after" : "before";
    const pull = (/** @type {Point} */ each) =>
      each[side].length ? each[side].reduce((sum, other) => sum + other.slot, 0) / each[side].length : each.slot;
    for (const row of sweep % 2 ? [...rows].reverse() : rows) spread(row.sort((a, b) => pull(a) - pull(b)));
  }
  return breadth;
}
