// What lies at a point, and which events input there sets off.

const LOGGED_EVENTS = ['pointerdown', 'pointerup', 'touchstart', 'touchend', 'click', 'scroll'];
const MAX_LOGGED_EVENTS = 1000;

/** @type {{type: string, target: Element | null, x?: number, y?: number, trusted: boolean}[]} */
let eventLog = [];

/**
 * @param {Element | null} element
 * @param {string | undefined} expected
 */
function isExpected(element, expected) {
  return expected === undefined
    ? undefined
    : (selectAnywhere(expected) ?? []).some((it) => holds(it, element));
}

/** @param {Point & {label?: string, expectedSelector?: string}} point */
function inspectPoint(point) {
  const hit = elementAt(point);
  return {
    ...point,
    pageX: point.x + scrollX,
    pageY: point.y + scrollY,
    elementFromPoint: hit && describe(hit),
    elementsFromPoint: document.elementsFromPoint(point.x, point.y).slice(0, 10).map(describe),
    matchesExpected: isExpected(hit, point.expectedSelector),
  };
}

/** @param {Event} event */
function logEvent(event) {
  const [target] = event.composedPath();
  const place = event instanceof MouseEvent ? { x: event.clientX, y: event.clientY } : {};
  const entry = {
    type: event.type,
    target: target instanceof Element ? target : null,
    trusted: event.isTrusted,
  };
  if (eventLog.length < MAX_LOGGED_EVENTS) eventLog.push({ ...entry, ...place });
}

function startEventLog() {
  eventLog = [];
  for (const type of LOGGED_EVENTS)
    addEventListener(type, logEvent, { capture: true, passive: true });
  return null;
}

/** @param {string | null} expected */
async function endEventLog(expected) {
  await scrollingEnds();
  for (const type of LOGGED_EVENTS) removeEventListener(type, logEvent, { capture: true });
  const events = eventLog.map((entry) => ({
    ...entry,
    target: entry.target && selectorOf(entry.target),
  }));
  return {
    events,
    matchesExpected: isExpected(eventLog[0]?.target ?? null, expected ?? undefined),
  };
}

function inspectViewport() {
  const { width, height, offsetLeft, offsetTop, scale } = visualViewport ?? {};
  const visual = { width, height, offsetLeft, offsetTop, scale };
  return {
    width: innerWidth,
    height: innerHeight,
    scrollX,
    scrollY,
    devicePixelRatio,
    visualViewport: visual,
  };
}
