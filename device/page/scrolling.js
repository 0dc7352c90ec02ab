// Scrolls what a person would: the page or, where that stands still, the largest part of it that
// moves.

/** @typedef {'x' | 'y'} Axis */
/** @typedef {{frame: string, key: number, area: number}} Scroller */

/** So many frames without a scroll event count as rest, and at most so many are waited for. */
const QUIET_FRAMES = 3;
const MAX_SCROLL_FRAMES = 60;
/** A page that scrolls by less than this only has a margin too many. */
const MIN_PAGE_RANGE = 64;

/**
 * @param {Element} element
 * @param {Axis} axis
 */
function rangeOf(element, axis) {
  return axis === 'x'
    ? element.scrollWidth - element.clientWidth
    : element.scrollHeight - element.clientHeight;
}

/**
 * @param {Element} element
 * @param {Axis} axis
 */
function overflowOf(element, axis) {
  return getComputedStyle(element)[axis === 'x' ? 'overflowX' : 'overflowY'];
}

function pageScroller() {
  return document.scrollingElement ?? document.documentElement;
}

/**
 * The element whose overflow is the viewport's: the root or, if that has no say, the body.
 * @param {Axis} axis
 */
function viewportOwner(axis) {
  const root = document.documentElement;
  return overflowOf(root, axis) === 'visible' ? (document.body ?? root) : root;
}

/**
 * Whether it is a part of the page that scrolls by itself.
 * @param {Element} element
 * @param {Axis} axis
 */
function isScroller(element, axis) {
  const scrolls =
    rangeOf(element, axis) > 1 && ['auto', 'scroll'].includes(overflowOf(element, axis));
  return scrolls && element !== viewportOwner(axis);
}

/**
 * Of a part that is covered, as by a dialog, nothing counts.
 * @param {Element} element
 */
function areaInView(element) {
  const [box] = boxesInView(element);
  const isReached = box && SPOTS.some((spot) => holds(element, elementAt(pointIn(box, spot))));
  return isReached ? (box.right - box.left) * (box.bottom - box.top) : 0;
}

/**
 * @param {{deltaX?: number, deltaY?: number}} params
 * @returns {Scroller | null}
 */
function largestScroller({ deltaX, deltaY }) {
  const axis = deltaX && !deltaY ? 'x' : 'y';
  const page = pageScroller();
  const pageMoves =
    rangeOf(page, axis) >= MIN_PAGE_RANGE &&
    !['hidden', 'clip'].includes(overflowOf(viewportOwner(axis), axis));
  const whole = pageMoves
    ? { frame: around.name, key: keyOf(page), area: innerWidth * innerHeight }
    : null;
  const modal = openModal();
  if (whole && !modal) return whole;
  const parts = (
    modal ? [modal, ...elementsIn(modal), ...ancestorsOf(modal)] : elementsIn(document)
  ).flatMap((element) => {
    const own = isScroller(element, axis) && element.localName !== 'textarea';
    /** @type {Scroller | undefined} */
    const part = own
      ? { frame: around.name, key: keyOf(element), area: Infinity }
      : answerOf(element);
    return part ? [{ ...part, area: Math.min(part.area, areaInView(element)) }] : [];
  });
  return parts.reduce(
    (best, part) => (part.area > (best === whole ? 0 : (best?.area ?? 0)) ? part : best),
    whole,
  );
}

/** @param {Element} element */
function ancestorsOf(element) {
  const ancestors = [];
  for (let parent = parentOf(element); parent; parent = parentOf(parent)) ancestors.push(parent);
  return ancestors;
}

/** @param {{deltaX?: number, deltaY?: number}} params */
function findScroller(params) {
  return largestScroller(params) ?? { frame: around.name, key: keyOf(pageScroller()) };
}

/**
 * Scrolls at once, whatever the page's style asks for.
 * @param {Element} scroller
 * @param {number} left
 * @param {number} top
 */
function scrollPart(scroller, left, top) {
  const before = [scroller.scrollLeft, scroller.scrollTop];
  scroller.scrollTo({ left, top, behavior: 'instant' });
  const [scrollX, scrollY] = [scroller.scrollLeft, scroller.scrollTop];
  const isPage = scroller === pageScroller() && !around.name;
  const moved = scrollX !== before[0] || scrollY !== before[1];
  return {
    scrollX,
    scrollY,
    maxScrollY: rangeOf(scroller, 'y'),
    moved,
    within: isPage ? undefined : selectorOf(scroller),
  };
}

/**
 * @param {Element} scroller
 * @param {{deltaX?: number, deltaY?: number}} params
 */
function scrollAlong(scroller, { deltaX = 0, deltaY = 0 }) {
  return scrollPart(scroller, scroller.scrollLeft + deltaX, scroller.scrollTop + deltaY);
}

/**
 * @param {Element} scroller
 * @param {{x?: number, y: number}} params
 */
function scrollToPlace(scroller, { x = 0, y }) {
  return scrollPart(scroller, x, y);
}

/**
 * A list that grows from the bottom, as a chat does, counts its positions below zero.
 * @param {Element} scroller
 */
function scrollToTop(scroller) {
  return scrollPart(scroller, scroller.scrollLeft, -scroller.scrollHeight);
}

/** @param {Element} scroller */
function scrollToBottom(scroller) {
  return scrollPart(scroller, scroller.scrollLeft, scroller.scrollHeight);
}

/** @param {Element} scroller */
async function pageDown(scroller) {
  scrollAlong(scroller, { deltaY: scroller.clientHeight });
  return scrollingEnds();
}

/**
 * @param {Element} element
 * @param {{position?: 'top' | 'center' | 'bottom'}} params
 */
function scrollToElement(element, { position = 'center' }) {
  if (!isRendered(element)) return hidden(element);
  const block = /** @type {const} */ ({ top: 'start', center: 'center', bottom: 'end' })[position];
  element.scrollIntoView({ block, behavior: 'instant' });
  // The frames around one of another origin follow a moment later.
  return around.name ? scrollingEnds() : null;
}

/** @param {Element} element */
function describePlace(element) {
  return {
    tag: element.localName,
    visible: isVisible(element) && isInView(element),
    rect: rectOf(element),
  };
}

/** The browser acknowledges a turn of the wheel before the page has moved. */
async function scrollingEnds() {
  let quiet = 0;
  const moved = () => (quiet = 0);
  addEventListener('scroll', moved, { capture: true });
  for (let frame = 0; frame < MAX_SCROLL_FRAMES && quiet++ < QUIET_FRAMES; frame++)
    await nextFrame();
  removeEventListener('scroll', moved, { capture: true });
  return null;
}
