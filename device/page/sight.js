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
  return isRendered(element) && ((width > 0 && height > 0) || getComputedStyle(element).display === 'contents');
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
  return element instanceof HTMLInputElement && ['checkbox', 'radio', 'file'].includes(element.type);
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
  const shown = element instanceof HTMLOptionElement ? (element.closest('select') ?? element) : element;
  return isShown(shown) && !nearest(element, isAriaHidden);
}

/**
 * Whether the page has put it aside: behind a dialog, or in a drawer beyond the page's edge.
 * @param {Element} element
 * @param {Element | undefined} modal
 */
function isOutOfReach(element, modal) {
  if (around.outOfReach || (modal && !holds(modal, element))) return true;
  if (nearest(element, (it) => it.hasAttribute('inert') || (it !== element && isAriaHidden(it)))) return true;
  const { left, right, width } = element.getBoundingClientRect();
  const pageWidth = Math.max(document.documentElement.scrollWidth, innerWidth);
  const isBeyond = width > 0 && (right + scrollX <= 0 || left + scrollX >= pageWidth);
  return isBeyond && !nearest(element, (it) => isScroller(it, 'x'));
}

/**
 * In the viewport of the document in which the job began.
 * @param {Element} element
 */
function rectOf(element) {
  const [box, { x, y, scale }] = [element.getBoundingClientRect(), around.origin];
  return { x: x + box.x * scale, y: y + box.y * scale, width: box.width * scale, height: box.height * scale };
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
