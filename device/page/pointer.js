// Finds where to click an element, and keeps that click from landing on anything else.

/** @typedef {{x: number, y: number}} Point */

const CLICK_EVENTS = ['pointerdown', 'mousedown', 'pointerup', 'mouseup', 'click'];
/** A click that never came must not cost a person their next one. */
const CLICK_GUARD_MS = 5000;

/** @type {{element: Element, guardUntil: number, onFrame?: boolean, cover?: Element} | undefined} */
let aimed;

/** @param {Target} target */
function aimClick(target) {
  const element = findTarget(target, true);
  if ('problem' in element) return element;
  if (!isRendered(element)) return hidden(element);
  if (element.closest('button:disabled') || element.matches(':disabled')) return disabled(element);
  let point = centreOf(element);
  // Scrolling also brings an element out from under a sticky header or footer.
  for (const block of /** @type {const} */ (['center', 'end', 'start'])) {
    if (point && reaches(element, elementAt(point))) break;
    element.scrollIntoView({ block, inline: 'center', behavior: 'instant' });
    point = centreOf(element);
  }
  if (!point) return hidden(element);
  aimed = { element, guardUntil: 0 };
  return checkReach(element, point) ?? { point, element: describe(element) };
}

/**
 * Looks once more with the pointer in place, then watches the click arrive.
 * @param {Point} point
 */
function guardClick(point) {
  if (!aimed) throw new Error('no click was aimed');
  const obstacle = checkReach(aimed.element, point);
  if (obstacle) return obstacle;
  aimed.guardUntil = performance.now() + CLICK_GUARD_MS;
  aimed.onFrame = elementAt(point)?.matches('iframe, frame, embed, object');
  // `document.open()` removes all listeners.
  listenForClicks();
  return null;
}

/** Whether the click was seen to arrive. A frame's events cannot be seen from here. */
function finishClick() {
  const click = aimed;
  aimed = undefined;
  if (click?.cover) return covered(click.element, click.cover);
  return click?.guardUntil === 0 || click?.onFrame === true;
}

function listenForClicks() {
  for (const type of CLICK_EVENTS) addEventListener(type, screenClick, { capture: true });
}

/** @param {Event} event */
function screenClick(event) {
  if (!aimed || !event.isTrusted || performance.now() > aimed.guardUntil) return;
  if (event.type === 'pointerdown' && event.target instanceof Element) {
    if (reaches(aimed.element, event.target)) aimed.guardUntil = 0;
    else aimed.cover = event.target;
  }
  if (aimed.cover) {
    event.preventDefault();
    event.stopImmediatePropagation();
    if (event.type === 'click') aimed.guardUntil = 0;
  }
}

/**
 * The middle of the part that is in view; of the first line, for a link that wraps.
 * @param {Element} element
 * @returns {Point | undefined}
 */
function centreOf(element) {
  const contents = new Range();
  contents.selectNodeContents(element);
  const boxes = element.getClientRects();
  for (const box of boxes.length > 0 ? boxes : contents.getClientRects()) {
    const [left, right] = [Math.max(box.left, 0), Math.min(box.right, innerWidth)];
    const [top, bottom] = [Math.max(box.top, 0), Math.min(box.bottom, innerHeight)];
    if (right > left && bottom > top) return { x: (left + right) / 2, y: (top + bottom) / 2 };
  }
  return undefined;
}

/** @param {Point} point */
function elementAt(point) {
  return document.elementFromPoint(point.x, point.y);
}

/**
 * Whether a click on `hit` is one on the element: on it, in it, on its label or on the button around it.
 * @param {Element} element
 * @param {Element | null} hit
 */
function reaches(element, hit) {
  if (!hit) return false;
  const around = element.closest('button, a[href]');
  return element.contains(hit) || hit === around || hit.closest('label')?.control === element;
}

/**
 * @param {Element} element
 * @param {Point} point
 */
function checkReach(element, point) {
  const hit = elementAt(point);
  if (reaches(element, hit)) return undefined;
  return hit && element.isConnected ? covered(element, hit) : hidden(element);
}

/**
 * @param {Element} element
 * @param {Element} cover
 */
function covered(element, cover) {
  const message = `${mention(element)} is covered by ${mention(cover)}, so nothing was clicked; close that first`;
  return problem('ELEMENT_NOT_VISIBLE', message, { element: describe(element), coveredBy: describe(cover) });
}

// This runs before the page's own scripts, so these listeners hear each event first.
listenForClicks();
