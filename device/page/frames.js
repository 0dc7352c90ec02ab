// Joins a page's frames into one tree.
//
// A script cannot reach into a frame of another origin. So the device runs a function in each frame
// first, and gives their answers to the function that it then runs in the document around them.

/**
 * Where this document stands in the page, for the call that is running.
 * @typedef {object} Surroundings
 * @property {string} name Empty for the document in which the job began.
 * @property {string} selector What leads from there into this document.
 * @property {{x: number, y: number, scale: number}} origin Where this document's viewport lies in that one's.
 * @property {Edges | null} view The part of that viewport in which this document shows.
 * @property {string[]} rests What is left of the job's selector, where it names this frame.
 * @property {boolean} foreign It is of another origin.
 * @property {boolean} outOfReach A modal dialog, or the like, stands before it.
 * @property {boolean} covered A backdrop lies over it.
 * @property {boolean} focused
 * @property {Record<string, unknown>} answers Those of its own frames, by their names.
 * @property {number} [subject] The key of the node that the call is about.
 */
/** @typedef {{left: number, top: number, right: number, bottom: number}} Edges */

/** @type {Surroundings} */
const ALONE = {
  name: '',
  selector: '',
  origin: { x: 0, y: 0, scale: 1 },
  view: null,
  rests: [],
  foreign: false,
  outOfReach: false,
  covered: false,
  focused: true,
  answers: {},
};
let around = ALONE;

/** Keys start at random, so that one from an earlier document names nothing in this one. */
const FIRST_KEY = crypto.getRandomValues(new Uint32Array(1))[0] * 2 ** 20;
let nextKey = FIRST_KEY;
/** @type {WeakMap<Node, number>} */
const keys = new WeakMap();
/** @type {Map<number | undefined, WeakRef<Node>>} */
const keyedNodes = new Map();
const collectedNodes = new FinalizationRegistry((/** @type {number} */ key) =>
  keyedNodes.delete(key),
);

/**
 * Every call from the device comes through here. One that is about an element gets that as its
 * first argument.
 * @param {Partial<Surroundings>} given
 * @param {Function} work
 * @param {unknown} self
 * @param {unknown[]} values
 */
function serve(given, work, self, values) {
  around = { ...ALONE, ...given };
  if (around.subject === undefined) return work.apply(self, values);
  const node = subjectNode();
  if (!node?.isConnected)
    return problem('ELEMENT_NOT_FOUND', 'the element has left the page; look at the page again');
  return work(elementOf(node), ...values);
}

function subjectNode() {
  return keyedNodes.get(around.subject)?.deref();
}

/**
 * Returns the number by which the device names the node in later calls.
 * @param {Node} node
 */
function keyOf(node) {
  const known = keys.get(node);
  if (known !== undefined) return known;
  const key = nextKey++;
  keys.set(node, key);
  keyedNodes.set(key, new WeakRef(node));
  collectedNodes.register(node, key);
  return key;
}

/**
 * @param {Element} element
 * @returns {element is HTMLIFrameElement}
 */
function isFrame(element) {
  return element.localName === 'iframe' || element.localName === 'frame';
}

/** @param {Element} frame */
function frameName(frame) {
  return `${around.name}f${keyOf(frame) - FIRST_KEY}`;
}

/**
 * What the frame has answered. There is nothing for other elements, and for a frame that is hidden
 * or silent.
 * @param {Element} element
 * @returns {any}
 */
function answerOf(element) {
  return isFrame(element) ? (around.answers[frameName(element)] ?? undefined) : undefined;
}

/**
 * The entries of all elements, with the lists that the frames have answered in their places.
 * @template T
 * @param {(element: Element) => T | undefined} entryOf
 * @param {number} limit
 * @param {Scope} [scope]
 * @returns {T[]}
 */
function listAcrossFrames(entryOf, limit, scope = document) {
  /** @type {T[]} */
  const entries = [];
  for (const element of scope instanceof Element
    ? [scope, ...elementsIn(scope)]
    : elementsIn(scope)) {
    if (entries.length >= limit) break;
    const entry = entryOf(element);
    if (entry !== undefined) entries.push(entry);
    entries.push(...(answerOf(element) ?? []));
  }
  return entries.slice(0, limit);
}

/**
 * Returns the frames to ask, each with its surroundings.
 * @param {{selector?: string}} [params] The job's. A frame that its selector names is asked even if it is hidden.
 */
function framesToAsk(params) {
  const frames = elementsIn(document).filter(isFrame);
  const selectors = params?.selector ? [params.selector, ...around.rests] : [];
  const modal = frames.length > 0 ? openModal() : undefined;
  return frames.flatMap((frame) => {
    const rests = selectors.flatMap((selector) => restsAfter(frame, selector));
    if (rests.length === 0 && !isVisible(frame)) return [];
    const { x, y } = fromFrame(frame, { x: 0, y: 0 });
    const { origin } = around;
    const surroundings = {
      name: frameName(frame),
      selector: `${selectorOf(frame)} >>> `,
      origin: {
        x: origin.x + x * origin.scale,
        y: origin.y + y * origin.scale,
        scale: origin.scale * scaleOf(frame),
      },
      view: partInView(frame),
      rests,
      foreign: around.foreign || frame.contentDocument === null,
      outOfReach: isOutOfReach(frame, modal),
      covered: around.covered || backdropOver(frame) !== undefined,
      focused: around.focused && focusedElement() === frame,
    };
    return [{ key: keyOf(frame), selector: selectorOf(frame), surroundings }];
  });
}

/**
 * Returns what follows each `>>>` before which the selector names the frame.
 * @param {Element} frame
 * @param {string} selector
 */
function restsAfter(frame, selector) {
  const parts = selector.split(ENTER);
  const rests = [];
  for (let at = 1; at < parts.length; at++) {
    if (selectAnywhere(parts.slice(0, at).join(ENTER))?.includes(frame))
      rests.push(parts.slice(at).join(ENTER));
  }
  return rests;
}

/** @param {Element} frame */
function scaleOf(frame) {
  return frame instanceof HTMLElement && frame.offsetWidth
    ? frame.getBoundingClientRect().width / frame.offsetWidth
    : 1;
}

/**
 * Takes a point in a frame's document to this one.
 * @param {Element} frame
 * @param {Point} inner
 */
function fromFrame(frame, inner) {
  const [box, style, scale] = [
    frame.getBoundingClientRect(),
    getComputedStyle(frame),
    scaleOf(frame),
  ];
  return {
    x: box.left + (frame.clientLeft + parseFloat(style.paddingLeft) + inner.x) * scale,
    y: box.top + (frame.clientTop + parseFloat(style.paddingTop) + inner.y) * scale,
  };
}

/**
 * @param {HTMLIFrameElement} frame
 * @param {number} id
 */
function describeFrame(frame, id) {
  const { name, contentDocument } = frame;
  const place = { selector: selectorOf(frame), rect: rectOf(frame), visible: isVisible(frame) };
  return {
    id,
    src: cut(frame.src, MAX_URL_CHARS),
    name,
    ...place,
    crossOrigin: contentDocument === null,
  };
}

function listFrames() {
  const iframes = elementsIn(document).filter(isFrame).map(describeFrame);
  return { iframes, count: iframes.length };
}

/** @param {Element} element */
function asFrame(element) {
  return isFrame(element)
    ? element
    : problem('INVALID_PARAMS', `${mention(element)} is no frame; \`get-iframes\` lists them`);
}

/** @this {HTMLIFrameElement} */
function describeOwnFrame() {
  return describeFrame(this, elementsIn(document).filter(isFrame).indexOf(this));
}

function bodyKey() {
  return keyOf(document.body ?? document.documentElement);
}
