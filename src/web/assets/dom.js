// Builds elements and brings the page up to date. A string only ever becomes a text node.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

const EVENTS = /** @type {const} */ (["onclick", "onsubmit", "onchange", "oninput", "onkeydown", "ontoggle"]);

/** @type {WeakMap<Element, () => Child>} */
const unbuilt = new WeakMap();

/**
 * `h("a.card.done", { href }, "text")`
 * @param {string} selector
 * @param {Attributes | null} [attributes]
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function h(selector, attributes, ...children) {
  const [name, ...classes] = selector.split(".");
  return fill(document.createElement(name), classes, attributes, children);
}

/**
 * Like `h`, for an SVG element.
 * @param {string} selector
 * @param {Attributes | null} [attributes]
 * @param {...Child} children
 * @returns {SVGElement}
 */
export function s(selector, attributes, ...children) {
  const [name, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", name), classes, attributes, children);
}

/**
 * An element that is too large to build at every update. `build` runs only when one with this `key` enters the page.
 * @param {string} selector
 * @param {string} key
 * @param {() => Child} build
 * @returns {HTMLElement}
 */
export function still(selector, key, build) {
  const element = h(selector, { "data-key": key, "data-own-children": true });
  unbuilt.set(element, build);
  return element;
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {string[]} classes
 * @param {Attributes | null | undefined} attributes
 * @param {Child[]} children
 * @returns {T}
 */
function fill(element, classes, attributes, children) {
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value || value === 0) element.setAttribute(name, String(value));
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  return child || child === 0 ? [document.createTextNode(String(child))] : [];
}

/**
 * Updates `parent` to have these children. Existing nodes are reused where possible, matched by
 * `data-key` or else in order, so that focus, scrolling and half-typed text survive an update.
 * @param {Element} parent
 * @param {Child} children
 */
export function patch(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const old of [...parent.childNodes].reverse()) {
    const alike = spare.get(identity(old));
    if (alike) alike.push(old);
    else spare.set(identity(old), [old]);
  }
  const pairs = nodes(children).map((wanted) => ({ wanted, old: spare.get(identity(wanted))?.pop() }));
  for (const unused of [...spare.values()].flat()) unused.remove();
  let place = parent.firstChild;
  for (const { wanted, old } of pairs) {
    if (old && old === place) place = place.nextSibling;
    else parent.insertBefore(old ?? wanted, place);
    if (old) update(old, wanted);
    else if (wanted instanceof Element) build(wanted);
  }
}

/** @param {Element} added */
function build(added) {
  for (const element of [added, ...added.querySelectorAll("[data-own-children]")]) {
    for (const node of nodes(unbuilt.get(element)?.())) element.append(node);
    unbuilt.delete(element);
  }
}

/**
 * @param {Node} node
 * @returns {string}
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.getAttribute("data-key") ?? node.classList[0]}`;
}

/**
 * @param {Node} old
 * @param {Node} wanted
 */
function update(old, wanted) {
  if (!(old instanceof Element && wanted instanceof Element)) {
    if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
    return;
  }
  // The user sets `open`, and a request in flight sets `aria-busy`, so an update leaves both alone.
  const isOurs = (/** @type {string} */ name) => name !== "open" && name !== "aria-busy";
  for (const name of old.getAttributeNames().filter(isOurs)) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (isOurs(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of EVENTS) Reflect.set(old, name, Reflect.get(wanted, name));
  if (!wanted.hasAttribute("data-own-children")) patch(old, [...wanted.childNodes]);
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Makes the page reload its current view. */
export function redraw() {
  window.dispatchEvent(new Event("redraw"));
}

/**
 * @param {HTMLFormElement} form
 * @param {string} name
 * @returns {string}
 */
export function field(form, name) {
  return String(new FormData(form).get(name) ?? "").trim();
}
