// Finds where to click an element, and keeps that click from landing on anything else.

/** @typedef {{x: number, y: number}} Point */

const CLICK_EVENTS = ['pointermove', 'pointerdown', 'mousedown', 'pointerup', 'mouseup', 'click', 'auxclick', 'dblclick'];
/** A click that never came must not cost a person their next one. */
const CLICK_GUARD_MS = 5000;

/**
 * @typedef {object} Aim
 * @property {Element} element
 * @property {string} place Where it was when it was aimed at.
 * @property {Promise<null>} frame Settles once the page has had the chance to move it.
 * @property {number} guardUntil
 * @property {boolean} [hovered]
 * @property {boolean} [onFrame]
 * @property {Element} [cover]
 * @property {boolean} [pressed]
 * @property {boolean} [answered]
 * @property {Element} [releasedOn] What came between the press and the release.
 */

/** @type {Aim | undefined} */
let aimed;

/** @param {Target} target */
function aimClick(target) {
  const element = findTarget(target, true);
  if ('problem' in element) return element;
  if (!isRendered(element)) return hidden(element);
  if (isDisabled(element)) return disabled(element);
  // `document.open()` removes all listeners.
  listenForClicks();
  let point = centreOf(element);
  // Scrolling also brings an element out from under a sticky header or footer.
  for (const block of /** @type {const} */ (['center', 'end', 'start'])) {
    if (point && reaches(element, elementAt(point))) break;
    element.scrollIntoView({ block, inline: 'center', behavior: 'instant' });
    point = centreOf(element);
  }
  if (!point) return hidden(element);
  aimed = { element, place: JSON.stringify(rectOf(element)), frame: framesToJudge(element), guardUntil: 0 };
  return checkReach(element, point) ?? { point, element: describe(element) };
}

/**
 * An animation's first frame may show it where it began, so one that runs gets longer to show itself.
 * @param {Element} element
 */
async function framesToJudge(element) {
  const animated = document.getAnimations().some(({ playState, effect }) => {
    return playState === 'running' && effect instanceof KeyframeEffect && effect.target && holds(effect.target, element);
  });
  for (let frames = animated ? 3 : 1; frames > 0; frames--) await nextFrame();
  return null;
}

/**
 * Takes a point in this frame's document to the document around it.
 * @this {Element}
 * @param {Point} inner
 */
function throughFrame(inner) {
  const outer = () => {
    const [box, style] = [this.getBoundingClientRect(), getComputedStyle(this)];
    const scale = this instanceof HTMLElement && this.offsetWidth ? box.width / this.offsetWidth : 1;
    const x = box.left + (this.clientLeft + parseFloat(style.paddingLeft) + inner.x) * scale;
    return { x, y: box.top + (this.clientTop + parseFloat(style.paddingTop) + inner.y) * scale };
  };
  if (!isRendered(this)) return hidden(this);
  if (elementAt(outer()) !== this) this.scrollIntoView({ block: 'center', inline: 'center', behavior: 'instant' });
  if (!elementAt(outer())) {
    scrollBy({ left: outer().x - innerWidth / 2, top: outer().y - innerHeight / 2, behavior: 'instant' });
  }
  return checkReach(this, outer()) ?? outer();
}

/**
 * Looks once more with the pointer in place, then watches the click arrive.
 * @param {Point} point
 */
async function guardClick(point) {
  const aim = aimed;
  if (!aim) throw new Error('no click was aimed');
  await aim.frame;
  const obstacle = checkReach(aim.element, point);
  if (obstacle) return obstacle;
  aim.onFrame = elementAt(point)?.matches('iframe, frame, embed, object');
  // A frame learns from the pointer's arrival that it is where the browser believes it to be.
  const astray = window !== top && !aim.hovered && !aim.onFrame;
  if (astray || JSON.stringify(rectOf(aim.element)) !== aim.place) {
    const message = `${mention(aim.element)} is moving, so nothing was clicked; allow a longer timeout`;
    return problem('ELEMENT_NOT_STILL', message, { element: describe(aim.element) });
  }
  aim.guardUntil = performance.now() + CLICK_GUARD_MS;
  return null;
}

/** Whether the click was seen to arrive. A frame's events cannot be seen from here. */
function finishClick() {
  const click = aimed;
  aimed = undefined;
  if (click?.cover) return covered(click.element, click.cover);
  if (click?.releasedOn) {
    const message = `${mention(click.element)} was pressed, but ${mention(click.releasedOn)} covered it before the release, so it got no click; look at the page before you try again`;
    return problem('CLICK_INTERRUPTED', message, { element: describe(click.element), coveredBy: describe(click.releasedOn) });
  }
  return click?.pressed === true || click?.onFrame === true;
}

function listenForClicks() {
  for (const type of CLICK_EVENTS) addEventListener(type, screenClick, { capture: true });
}

/** @param {Event} event */
function screenClick(event) {
  if (!aimed || !event.isTrusted) return;
  aimed.hovered = true;
  if (performance.now() > aimed.guardUntil) return;
  const [target] = event.composedPath();
  if (event.type === 'pointerdown' && target instanceof Element) {
    if (reaches(aimed.element, target)) aimed.pressed = true;
    else aimed.cover = target;
  }
  if (event.type === 'pointerup' && aimed.pressed && target instanceof Element) {
    // A menu that opens at the press is the element's own answer to it.
    if (!aimed.answered && !reaches(aimed.element, target)) aimed.releasedOn = target;
    else aimed.guardUntil = 0;
  }
  if (aimed.cover || aimed.releasedOn) {
    event.preventDefault();
    event.stopImmediatePropagation();
    if (event.type === 'click') aimed.guardUntil = 0;
  } else if (aimed.pressed && event instanceof MouseEvent && ['pointerdown', 'mousedown'].includes(event.type)) {
    watchAnswer(aimed, event);
  }
}

/**
 * Notes whether the page's own listeners for the press have put something else under the pointer.
 * @param {Aim} aim
 * @param {MouseEvent} event
 */
function watchAnswer(aim, event) {
  const look = () => (aim.answered ||= !reaches(aim.element, elementAt({ x: event.clientX, y: event.clientY })));
  const changes = new MutationObserver(() => event.eventPhase !== Event.NONE && look());
  changes.observe(document, { subtree: true, childList: true, attributes: true });
  setTimeout(() => changes.disconnect());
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
  let hit = document.elementFromPoint(point.x, point.y);
  while (hit?.shadowRoot) {
    const inner = hit.shadowRoot.elementFromPoint(point.x, point.y);
    if (!inner || inner === hit) break;
    hit = inner;
  }
  return hit;
}

/**
 * Whether a click on `hit` is one on the element: on it, in it, on its label or on the button around it.
 * @param {Element} element
 * @param {Element | null} hit
 */
function reaches(element, hit) {
  if (!hit) return false;
  const around = element.closest('button, a[href]');
  // Text that is slotted into a shadow root counts as a hit on its host.
  const slotted = element.querySelector('slot') !== null && rootOf(element) === hit.shadowRoot;
  return holds(element, hit) || slotted || hit === around || hit.closest('label')?.control === element;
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
