// Whether an element can be seen, and where.

/**
 * @param {Element} element
 * @returns {boolean}
 */
function isRendered(element) {
  if (element.checkVisibility({ visibilityProperty: true })) return true;
  // Such an element has no box, though its children do.
  const style = getComputedStyle(element);
  const parent = parentOf(element);
  const shown = style.display === 'contents' && style.visibility === 'visible';
  return shown && (parent === null || isRendered(parent));
}

/**
 * Whether the element is drawn and takes up room.
 * @param {Element} element
 */
function isVisible(element) {
  const { width, height } = element.getBoundingClientRect();
  return (
    isRendered(element) &&
    ((width > 0 && height > 0) || getComputedStyle(element).display === 'contents')
  );
}

/**
 * Whether it is drawn, or is an input that the page has hidden in order to draw its label instead.
 * @param {Element} element
 */
function isShown(element) {
  return isRendered(element) || (isRestylable(element) && labelElements(element).some(isVisible));
}

/** @param {Element} element */
function isRestylable(element) {
  return (
    element instanceof HTMLInputElement && ['checkbox', 'radio', 'file'].includes(element.type)
  );
}

/**
 * Whether it has been shrunk to a dot, which is how pages keep something for screen readers or for
 * a form alone.
 * @param {Element} element
 */
function isDot(element) {
  const { width, height } = element.getBoundingClientRect();
  const { position, clip, clipPath } = getComputedStyle(element);
  const isClippedAway = clipPath === 'inset(50%)' || /^rect\(([01]px,? ?){4}\)$/.test(clip);
  return position === 'absolute' && (isClippedAway || (width <= 1 && height <= 1));
}

/**
 * Whether it has been made transparent, as a notice is until it is needed, and is not fading in.
 * @param {Element} element
 */
function isTransparent(element) {
  const isFading = (/** @type {Animation} */ { playState, effect }) =>
    playState === 'running' &&
    effect instanceof KeyframeEffect &&
    effect.getKeyframes().some((it) => 'opacity' in it);
  return getComputedStyle(element).opacity === '0' && !element.getAnimations().some(isFading);
}

/**
 * Whether it is transparent, and not further on in the page, where it may fade in once it is
 * scrolled to.
 * @param {Element} element
 */
function isFadedOut(element) {
  if (!isTransparent(element)) return false;
  const { top, left } = element.getBoundingClientRect();
  return getComputedStyle(element).position === 'fixed' || (top < innerHeight && left < innerWidth);
}

/**
 * The layer over the whole viewport that lies before the element, as a dialog's backdrop does from
 * its first moment.
 * @param {Element} element
 */
function backdropOver(element) {
  const [box] = boxesInView(element);
  const hit = box && elementAt(pointIn(box, SPOTS[0]));
  if (!hit || holds(element, hit)) return undefined;
  const isBackdrop = (/** @type {Element} */ layer) => {
    const [seen] = boxesInView(layer);
    const isWhole =
      seen &&
      seen.right - seen.left >= 0.9 * innerWidth &&
      seen.bottom - seen.top >= 0.9 * innerHeight;
    return (
      Boolean(isWhole) &&
      ['fixed', 'absolute'].includes(getComputedStyle(layer).position) &&
      !holds(layer, element)
    );
  };
  // The dialog itself may be what is hit, with its backdrop beneath it.
  const { x, y } = pointIn(box, SPOTS[0]);
  const stack = document.elementsFromPoint(x, y);
  const above = stack.slice(
    0,
    Math.max(
      stack.findIndex((it) => holds(it, element)),
      0,
    ),
  );
  return nearest(hit, isBackdrop) ?? above.find(isBackdrop);
}

/**
 * Returns the problem with a field that takes no click, but that a person could not reach either.
 * @param {Element} field
 */
function checkUncovered(field) {
  if (boxesInView(field).length === 0)
    field.scrollIntoView({ block: 'nearest', inline: 'nearest', behavior: 'instant' });
  const modal = selectAnywhere('dialog:modal')?.at(-1);
  const cover = modal && !holds(modal, field) ? modal : backdropOver(field);
  if (cover) return covered(field, cover);
  const message = `the frame of ${mention(field)} is covered, so it was not used; close first what lies over it`;
  return around.covered
    ? problem('ELEMENT_NOT_VISIBLE', message, { element: describe(field) })
    : undefined;
}

/** @param {Element} element */
function isAriaHidden(element) {
  return isSet(element, 'aria-hidden');
}

/**
 * Whether a screen reader would be told of it.
 * @param {Element} element
 */
function isExposed(element) {
  const shown =
    element instanceof HTMLOptionElement ? (element.closest('select') ?? element) : element;
  return isShown(shown) && !nearest(element, isAriaHidden);
}

/**
 * Whether the page has put it aside: behind a dialog, or in a drawer beyond the page's edge.
 * @param {Element} element
 * @param {Element | undefined} modal
 */
function isOutOfReach(element, modal) {
  if (around.outOfReach || (modal && !holds(modal, element)) || backdropOver(element)) return true;
  if (nearest(element, (it) => it.hasAttribute('inert') || (it !== element && isAriaHidden(it))))
    return true;
  return isOffPage(element);
}

/**
 * Whether it lies where no scrolling leads, as a closed drawer does, or a text that is only there
 * to be measured.
 * @param {Element} element
 */
function isOffPage(element) {
  const { left, right, bottom, width } = element.getBoundingClientRect();
  const pageWidth = Math.max(document.documentElement.scrollWidth, innerWidth);
  const start =
    getComputedStyle(document.body ?? element).direction === 'rtl' ? innerWidth - pageWidth : 0;
  const isBeside = right + scrollX <= start || left + scrollX >= start + pageWidth;
  /** @type {(axis: 'x' | 'y') => boolean} */
  const isStuck = (axis) => !nearest(element, (it) => isScroller(it, axis));
  return width > 0 && ((isBeside && isStuck('x')) || (bottom + scrollY <= 0 && isStuck('y')));
}

/**
 * A grid that is painted on a canvas has its cells in there as elements too, for screen readers.
 * @param {Element} element
 */
function canvasAround(element) {
  return element.parentElement?.closest('canvas') ?? undefined;
}

/**
 * The rectangle is in the viewport of the document in which the job began.
 * @param {Element} element
 */
function rectOf(element) {
  const [box, { x, y, scale }] = [element.getBoundingClientRect(), around.origin];
  return {
    x: x + box.x * scale,
    y: y + box.y * scale,
    width: box.width * scale,
    height: box.height * scale,
  };
}

/**
 * Its edges cross if there is no such part.
 * @param {Element} element
 * @returns {Edges}
 */
function partInView(element) {
  const { x, y, width, height } = rectOf(element);
  const view = around.view ?? { left: 0, top: 0, right: innerWidth, bottom: innerHeight };
  return {
    left: Math.max(x, view.left),
    top: Math.max(y, view.top),
    right: Math.min(x + width, view.right),
    bottom: Math.min(y + height, view.bottom),
  };
}

/** @param {Element} element */
function isInView(element) {
  const { left, right, top, bottom } = partInView(element);
  return right > left && bottom > top;
}
