// The window: its measures, its frames and its address.

/** Frames without a scroll event that count as rest, and the most to wait for that. */
const QUIET_FRAMES = 3;
const MAX_SCROLL_FRAMES = 60;
const UNDRAWN_FRAME_MS = 100;

function measureView() {
  const content = document.scrollingElement ?? document.documentElement;
  return {
    width: innerWidth,
    height: innerHeight,
    scrollX,
    scrollY,
    contentWidth: Math.max(content?.scrollWidth ?? 0, innerWidth),
    contentHeight: Math.max(content?.scrollHeight ?? 0, innerHeight),
    devicePixelRatio,
  };
}

/** @returns {Promise<null>} */
function nextFrame() {
  return new Promise((resolve) => {
    requestAnimationFrame(() => resolve(null));
    // A frame that is out of view may not be drawn at all.
    if (window !== top) setTimeout(resolve, UNDRAWN_FRAME_MS, null);
  });
}

/** The browser acknowledges a turn of the wheel before the page has moved. */
async function scrollingEnds() {
  let quiet = 0;
  const moved = () => (quiet = 0);
  addEventListener('scroll', moved, { capture: true });
  for (let frame = 0; frame < MAX_SCROLL_FRAMES && quiet++ < QUIET_FRAMES; frame++) await nextFrame();
  removeEventListener('scroll', moved, { capture: true });
  return null;
}

/** Leaves no entry in the tab's history. */
function goBlank() {
  location.replace('about:blank');
  return null;
}

/**
 * Scrolls at once, whatever the page's style asks for.
 * @param {number} left
 * @param {number} top
 */
function scrollPage(left, top) {
  scrollTo({ left, top, behavior: 'instant' });
  return { scrollX, scrollY, maxScrollY: measureView().contentHeight - innerHeight };
}

/** @param {{deltaX?: number, deltaY?: number}} params */
function scrollAlong({ deltaX = 0, deltaY = 0 }) {
  return scrollPage(scrollX + deltaX, scrollY + deltaY);
}

/** @param {{x?: number, y: number}} params */
function scrollToPlace({ x = 0, y }) {
  return scrollPage(x, y);
}

function scrollToTop() {
  return scrollPage(scrollX, 0);
}

function scrollToBottom() {
  return scrollPage(scrollX, measureView().contentHeight);
}

/** @param {{selector: string, position?: 'top' | 'center' | 'bottom', maxScrolls?: number}} params */
async function scrollToElement({ selector, position = 'center', maxScrolls = 10 }) {
  let scrollsPerformed = 0;
  while (selectAnywhere(selector)?.length === 0 && scrollsPerformed < maxScrolls) {
    scrollAlong({ deltaY: innerHeight });
    scrollsPerformed++;
    await scrollingEnds();
  }
  const element = findTarget({ selector }, false);
  if ('problem' in element) return element;
  const block = /** @type {const} */ ({ top: 'start', center: 'center', bottom: 'end' })[position];
  element.scrollIntoView({ block, behavior: 'instant' });
  return {
    element: { tag: element.localName, visible: isVisible(element) && isInView(element), rect: rectOf(element) },
    scrollsPerformed: scrollsPerformed + 1,
    viewport: { width: innerWidth, height: innerHeight },
  };
}

/** @param {Element} element */
function isInView(element) {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  return right > 0 && bottom > 0 && left < innerWidth && top < innerHeight;
}

function readyState() {
  return document.readyState;
}

/** @param {PerformanceEntry} entry */
function timelineEntry(entry) {
  const { name, initiatorType, startTime, responseEnd, responseStatus } = /** @type {PerformanceResourceTiming} */ (entry);
  const [start, end] = [startTime, responseEnd].map(Math.round);
  return { url: cut(name, MAX_URL_CHARS), type: initiatorType, start, end, status: responseStatus };
}

function resourceTimeline() {
  const [page] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType('navigation'));
  return {
    pageUrl: location.href,
    status: page?.responseStatus ?? 0,
    navigationStart: new Date(performance.timeOrigin).toISOString(),
    domContentLoaded: Math.round(page?.domContentLoadedEventEnd ?? 0),
    domComplete: Math.round(page?.domComplete ?? 0),
    loadEvent: Math.round(page?.loadEventEnd ?? 0),
    resources: performance.getEntriesByType('resource').map(timelineEntry),
  };
}
