// Keeps a click that is aimed at an element from landing on anything else.

const CLICK_EVENTS = [
  'pointermove',
  'pointerdown',
  'mousedown',
  'pointerup',
  'mouseup',
  'click',
  'auxclick',
  'dblclick',
];
/** A click that never came must not cost a person their next one. */
const CLICK_GUARD_MS = 5000;
const RIGHT_BUTTON = 2;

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

/** @param {Element} element */
function aimClick(element) {
  const surfaces = surfacesOf(element);
  if (surfaces.length === 0) return hidden(element);
  const label = nearest(element, (it) => it instanceof HTMLLabelElement);
  const field =
    label instanceof HTMLLabelElement && !nearest(element, isWidget) ? label.control : null;
  if (isDisabled(element) || (field && isDisabled(field))) return disabled(element);
  // `document.open()` removes all listeners.
  listenForClicks();
  const node = subjectNode();
  const text = node instanceof Text ? node : undefined;
  const found = findPoint(surfaces, text);
  if (!found) {
    const [box] = boxesInView(surfaces[0], text);
    const cover = box && elementAt(pointIn(box, SPOTS[0]));
    // That is how a page disables what the browser cannot.
    if (cover && holds(cover, element) && getComputedStyle(element).pointerEvents === 'none')
      return disabled(element);
    return cover ? covered(element, cover) : hidden(element);
  }
  const { surface, point } = found;
  aimed = {
    element: surface,
    place: placeKey(surface),
    frame: framesToJudge(surface),
    guardUntil: 0,
  };
  return point;
}

/** @param {Element} element */
function placeKey(element) {
  return JSON.stringify(element.getBoundingClientRect());
}

/**
 * An animation's first frame may show it where it began, so one that runs gets longer to show
 * itself.
 * @param {Element} element
 */
async function framesToJudge(element) {
  const animated = document.getAnimations().some(({ playState, effect }) => {
    return (
      playState === 'running' &&
      effect instanceof KeyframeEffect &&
      effect.target &&
      holds(effect.target, element)
    );
  });
  for (let frames = animated ? 3 : 1; frames > 0; frames--) await nextFrame();
  return null;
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
  if (astray || placeKey(aim.element) !== aim.place) {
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
    return problem('CLICK_INTERRUPTED', message, {
      element: describe(click.element),
      coveredBy: describe(click.releasedOn),
    });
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
    // A menu that opens at the press is the element's own answer to it, and with the right button,
    // or on a field, the press is all.
    const isFocusedField = isField(aimed.element) && focusedElement() === aimed.element;
    const isAnswered =
      aimed.answered ||
      isFocusedField ||
      (event instanceof MouseEvent && event.button === RIGHT_BUTTON);
    if (!isAnswered && !reaches(aimed.element, target)) aimed.releasedOn = target;
    else aimed.guardUntil = 0;
  }
  if (aimed.cover || aimed.releasedOn) {
    event.preventDefault();
    event.stopImmediatePropagation();
    if (event.type === 'click') aimed.guardUntil = 0;
  } else if (
    aimed.pressed &&
    event instanceof MouseEvent &&
    ['pointerdown', 'mousedown'].includes(event.type)
  ) {
    watchAnswer(aimed, event);
  }
}

/**
 * Notes whether the page's own listeners for the press have put something else under the pointer.
 * @param {Aim} aim
 * @param {MouseEvent} event
 */
function watchAnswer(aim, event) {
  const look = () =>
    (aim.answered ||= !reaches(aim.element, elementAt({ x: event.clientX, y: event.clientY })));
  const changes = new MutationObserver(() => event.eventPhase !== Event.NONE && look());
  for (const root of event
    .composedPath()
    .filter((it) => it instanceof ShadowRoot || it instanceof Document)) {
    changes.observe(root, { subtree: true, childList: true, attributes: true });
  }
  // A popover opens without any change to the DOM.
  addEventListener(event.type, look);
  later(() => {
    changes.disconnect();
    removeEventListener(event.type, look);
  });
}

// This runs before the page's own scripts, so these listeners hear each event first.
listenForClicks();
