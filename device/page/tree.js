// The tree of a document as it is drawn: through open shadow roots, and up to its frames.

/** @typedef {Document | ShadowRoot | Element} Scope */

/** In a selector, this enters a shadow root or a frame. */
const ENTER = ' >>> ';

/**
 * @param {Element} element
 * @returns {Document | ShadowRoot}
 */
function rootOf(element) {
  const root = element.getRootNode();
  return root instanceof ShadowRoot ? root : document;
}

/**
 * The node itself, or the element in which a text is written.
 * @param {Node} node
 * @returns {Element}
 */
function elementOf(node) {
  if (node instanceof Element) return node;
  return node.parentElement ?? /** @type {ShadowRoot} */ (node.parentNode).host;
}

/**
 * @param {Node} node
 * @returns {Element | null}
 */
function parentOf(node) {
  const [parent, slot] = [node.parentNode, /** @type {Element} */ (node).assignedSlot];
  return slot ?? (parent instanceof ShadowRoot ? parent.host : node.parentElement);
}

/**
 * @param {Element} element
 * @returns {Node[]}
 */
function childrenOf(element) {
  const assigned = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
  if (assigned.length > 0) return assigned;
  // This is several times quicker than going through `childNodes`.
  const children = [];
  for (let child = (element.shadowRoot ?? element).firstChild; child; child = child.nextSibling)
    children.push(child);
  return children;
}

/**
 * Returns the nearest element, at or around the node, that passes the test.
 * @param {Node | null} node
 * @param {(element: Element) => boolean} test
 * @returns {Element | undefined}
 */
function nearest(node, test) {
  for (; node; node = parentOf(node)) {
    if (node instanceof Element && test(node)) return node;
  }
  return undefined;
}

/**
 * @param {Element} outer
 * @param {Node | null} inner
 */
function holds(outer, inner) {
  return nearest(inner, (element) => element === outer) !== undefined;
}

/**
 * Returns every element in the scope and in the shadow roots there, in document order.
 * @param {Scope} scope
 * @returns {Element[]}
 */
function elementsIn(scope) {
  const own = scope instanceof Element && scope.shadowRoot ? elementsIn(scope.shadowRoot) : [];
  for (const element of scope.querySelectorAll('*')) {
    if (!isOverlay(element)) own.push(element);
    if (element.shadowRoot) for (const inner of elementsIn(element.shadowRoot)) own.push(inner);
  }
  return own;
}

/** @param {Scope} scope */
function shadowRoots(scope) {
  return elementsIn(scope).flatMap((element) => element.shadowRoot ?? []);
}

/**
 * Each `>>>` enters the shadow roots of what has matched so far.
 * @param {Scope} scope
 * @param {string} selector
 */
function selectIn(scope, selector) {
  const [first, ...inner] = selector.split(ENTER);
  let found = [...scope.querySelectorAll(first)].filter((element) => !isOverlay(element));
  for (const part of inner)
    found = found.flatMap((host) => [...(host.shadowRoot?.querySelectorAll(part) ?? [])]);
  return found;
}

/**
 * The matches in the document, and after them those in its shadow roots. Null for text that is no
 * selector.
 * @param {string} selector
 */
function selectAnywhere(selector) {
  try {
    return [document, ...shadowRoots(document)].flatMap((scope) => selectIn(scope, selector));
  } catch {
    return null;
  }
}

function focusedElement() {
  let focused = document.activeElement;
  while (focused?.shadowRoot?.activeElement) focused = focused.shadowRoot.activeElement;
  return focused;
}

/** Returns the uppermost dialog that shuts the rest of the page out. */
function openModal() {
  return selectAnywhere('dialog:modal, [aria-modal=true]')?.findLast(isVisible);
}
