// The window: its measures, its frames and its address.

const UNDRAWN_FRAME_MS = 100;

function measureView() {
  const content = pageScroller();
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
    if (window !== top) later(() => resolve(null), UNDRAWN_FRAME_MS);
  });
}

/**
 * Unlike `setTimeout`, this also works in a frame that may run no scripts of its own.
 * @param {() => void} work
 * @param {number} [delay]
 */
function later(work, delay = 0) {
  scheduler.postTask(work, { delay });
}

/** It leaves no entry in the tab's history. */
function goBlank() {
  location.replace('about:blank');
  return null;
}

function readyState() {
  return document.readyState;
}

/** @param {PerformanceEntry} entry */
function timelineEntry(entry) {
  const { name, initiatorType, startTime, responseEnd, responseStatus } =
    /** @type {PerformanceResourceTiming} */ (entry);
  const [start, end] = [startTime, responseEnd].map(Math.round);
  return { url: cut(name, MAX_URL_CHARS), type: initiatorType, start, end, status: responseStatus };
}

function resourceTimeline() {
  const [page] = /** @type {PerformanceNavigationTiming[]} */ (
    performance.getEntriesByType('navigation')
  );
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
