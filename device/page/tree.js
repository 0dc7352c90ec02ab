// The tree of a document as it is drawn: through open shadow roots, and up to its frames.

/** @typedef {Document | ShadowRoot | Element} Scope */

/**
 * @param {Element} element
 * @returns {Document | ShadowRoot}
 */
function rootOf(element) {
  const root = element.getRootNode();
  return root instanceof ShadowRoot ? root : document;
}

/**
 * @param {Element} element
 * @returns {Element | null}
 */
function parentOf(element) {
  const parent = element.parentNode;
  return element.assignedSlot ?? (parent instanceof ShadowRoot ? parent.host : element.parentElement);
}

/**
 * @param {Element} element
 * @returns {Iterable<Node>}
 */
function childrenOf(element) {
  const assigned = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
  return assigned.length > 0 ? assigned : (element.shadowRoot ?? element).childNodes;
}

/**
 * @param {Element} outer
 * @param {Element | null} inner
 */
function holds(outer, inner) {
  while (inner && inner !== outer) inner = parentOf(inner);
  return inner !== null;
}

/**
 * Every element in the scope and in the shadow roots there, in document order.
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
  const [first, ...inner] = selector.split(' >>> ');
  let found = [...scope.querySelectorAll(first)].filter((element) => !isOverlay(element));
  for (const part of inner) found = found.flatMap((host) => [...(host.shadowRoot?.querySelectorAll(part) ?? [])]);
  return found;
}

/**
 * The matches in the document or, failing that, in its shadow roots. Null for text that is no selector.
 * @param {string} selector
 */
function selectAnywhere(selector) {
  try {
    const found = selectIn(document, selector);
    return found.length > 0 ? found : shadowRoots(document).flatMap((root) => selectIn(root, selector));
  } catch {
    return null;
  }
}

/**
 * @param {Element} element
 * @returns {element is HTMLIFrameElement}
 */
function isFrame(element) {
  return ['iframe', 'frame'].includes(element.localName);
}

/**
 * @param {HTMLIFrameElement} frame
 * @param {number} id
 */
function describeFrame(frame, id) {
  const { name, contentDocument } = frame;
  const place = { selector: selectorOf(frame), rect: rectOf(frame), visible: isVisible(frame) };
  return { id, src: cut(frame.src, MAX_URL_CHARS), name, ...place, crossOrigin: contentDocument === null };
}

function listFrames() {
  const iframes = elementsIn(document).filter(isFrame).map(describeFrame);
  return { iframes, count: iframes.length };
}

/** @param {Target | {frame: number}} target */
function findFrame(target) {
  if ('frame' in target) {
    const missing = `there is no frame ${target.frame}; \`get-iframes\` lists them`;
    return elementsIn(document).filter(isFrame)[target.frame] ?? problem('ELEMENT_NOT_FOUND', missing);
  }
  const found = findTarget(target, false);
  if ('problem' in found || isFrame(found)) return found;
  return problem('INVALID_PARAMS', `${mention(found)} is no frame; \`get-iframes\` lists them`);
}

/** @this {HTMLIFrameElement} */
function describeOwnFrame() {
  return describeFrame(this, elementsIn(document).filter(isFrame).indexOf(this));
}
