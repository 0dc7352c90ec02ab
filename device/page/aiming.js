// Finds a point at which a click reaches an element and nothing else.

/** @typedef {{x: number, y: number}} Point */

/**
 * These are the places to try in a box, as parts of its width and height. The middle comes first.
 */
const SPOTS = [0.5, 0.25, 0.75, 0.08, 0.92].flatMap((x) => [0.5, 0.2, 0.8].map((y) => ({ x, y })));
/** What a page draws in place of a checkbox is no larger than this. */
const MAX_SKIN_PIXELS = 120;

/**
 * The element and then, for an input that a page may have restyled, what a person would click in
 * its place.
 * @param {Element} element
 */
function surfacesOf(element) {
  if (element instanceof HTMLSelectElement && isDot(element))
    return [element.nextElementSibling ?? element].filter(isRendered);
  if (!isRestylable(element)) return [element].filter(isRendered);
  const { left, top, right, bottom } = element.getBoundingClientRect();
  const parent = parentOf(element);
  const over = [...(parent?.children ?? [])].filter((sibling) => {
    const box = sibling.getBoundingClientRect();
    return (
      sibling !== element &&
      box.left < right &&
      box.right > left &&
      box.top < bottom &&
      box.bottom > top
    );
  });
  const wrapper =
    parent && elementsIn(parent).every((it) => it === element || !isInteractable(it))
      ? [parent]
      : [];
  const skins = [...over, ...wrapper].filter((skin) => {
    const { width, height } = skin.getBoundingClientRect();
    return Math.max(width, height) <= MAX_SKIN_PIXELS && isVisible(skin);
  });
  const loose = [...(parent?.children ?? [])].filter(
    (it) => it instanceof HTMLLabelElement && !it.control && fieldBeside(it) === element,
  );
  return [...[element, ...labelElements(element), ...loose].filter(isRendered), ...skins];
}

/**
 * Scrolls if it must. That also brings an element out from under a sticky header or footer.
 * @param {Element[]} surfaces
 * @param {Node | undefined} text The words by which the element was named, if they are only a part of it.
 */
function findPoint(surfaces, text) {
  for (const block of /** @type {const} */ ([undefined, 'center', 'end', 'start'])) {
    for (const surface of surfaces) {
      if (block) surface.scrollIntoView({ block, inline: 'center', behavior: 'instant' });
      if (block && text && boxesInView(surface, text).length === 0) bringIntoView(text);
      const point = clearPoint(surface, text);
      if (point) return { surface, point };
    }
  }
  return undefined;
}

/**
 * The middle, unless another control lies there, as a link does in a label or Delete in a row.
 * @param {Element} surface
 * @param {Node | undefined} text
 */
function clearPoint(surface, text) {
  const boxes = boxesInView(surface, text);
  const points = SPOTS.flatMap((spot) => boxes.map((box) => pointIn(box, spot)));
  if (points.length === 0 || !reaches(surface, elementAt(points[0]))) return undefined;
  return points.find((point) => {
    const hit = elementAt(point);
    return hit && reaches(surface, hit) && !isOtherControl(surface, hit);
  });
}

/**
 * @param {Edges} box
 * @param {Point} spot
 */
function pointIn({ left, top, right, bottom }, { x, y }) {
  return { x: left + (right - left) * x, y: top + (bottom - top) * y };
}

/** @param {Node} node */
function contentsOf(node) {
  const contents = new Range();
  contents.selectNodeContents(node);
  return contents;
}

/** @param {Node} text */
function bringIntoView(text) {
  const { top } = contentsOf(text).getBoundingClientRect();
  const scroller = nearest(text, (it) => isScroller(it, 'y')) ?? window;
  scroller.scrollBy({ top: top - innerHeight / 2, behavior: 'instant' });
}

/**
 * A link that wraps has one for each line.
 * @param {Element} element
 * @param {Node} [text]
 * @returns {Edges[]}
 */
function boxesInView(element, text) {
  const own = text
    ? []
    : [...element.getClientRects()].filter((box) => box.width > 0 && box.height > 0);
  const boxes = own.length > 0 ? own : [...contentsOf(text ?? element).getClientRects()];
  return boxes
    .map(({ left, top, right, bottom }) => {
      return {
        left: Math.max(left, 0),
        top: Math.max(top, 0),
        right: Math.min(right, innerWidth),
        bottom: Math.min(bottom, innerHeight),
      };
    })
    .filter(({ left, top, right, bottom }) => right > left && bottom > top);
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
 * Whether a click on `hit` is one on the element: on it, in it, on its label or field, or on the
 * control around it.
 * @param {Element} element
 * @param {Element | null} hit
 */
function reaches(element, hit) {
  if (!hit) return false;
  // Text that is slotted into a shadow root counts as a hit on its host.
  const hasSlot = element.localName === 'slot' || element.querySelector('slot') !== null;
  if (holds(element, hit) || (hasSlot && holds(hit, element) && hit.shadowRoot !== null))
    return true;
  if (isHintUnder(element, hit) || isLabelOfShape(element, hit)) return true;
  const control = nearest(element, isPressable);
  if (control && control === nearest(hit, isPressable)) return true;
  return (
    labelElements(element).some((label) => holds(label, hit)) ||
    labelElements(hit).some((label) => holds(label, element))
  );
}

/**
 * Whether the element is the text that a drop-down shows through its own search box.
 * @param {Element} element
 * @param {Element} hit
 */
function isHintUnder(element, hit) {
  const isText = element.childElementCount === 0 && !isWidget(element);
  return (
    isText &&
    hit instanceof HTMLInputElement &&
    isField(hit) &&
    hit.parentElement === element.parentElement
  );
}

/**
 * Whether the element is a drawing's text that lets clicks through to a shape of its own group.
 * @param {Element} element
 * @param {Element} hit
 */
function isLabelOfShape(element, hit) {
  if (!(element instanceof SVGTextContentElement && hit.parentElement instanceof SVGGElement))
    return false;
  const isBeneath = (element.compareDocumentPosition(hit) & Node.DOCUMENT_POSITION_PRECEDING) !== 0;
  return (
    getComputedStyle(element).pointerEvents === 'none' &&
    isBeneath &&
    holds(hit.parentElement, element)
  );
}

/**
 * Whether the hit is on a control that has a purpose of its own. One that has all of the surface's
 * text has not.
 * @param {Element} surface
 * @param {Element} hit
 */
function isOtherControl(surface, hit) {
  const control = nearest(hit, isWidget);
  if (!control || holds(control, surface) || isHintUnder(surface, hit)) return false;
  if (labelElements(control).some((label) => holds(label, surface))) return false;
  if (!holds(surface, control)) return true;
  return (
    isPressable(control) &&
    collapse(ownText(surface)) !== collapse(ownText(control)) &&
    !isComponentOf(surface, control)
  );
}

/**
 * Whether the control is the only one in the host's shadow root, and so is what the host stands
 * for.
 * @param {Element} host
 * @param {Element} control
 */
function isComponentOf(host, control) {
  return (
    host.shadowRoot !== null &&
    elementsIn(host.shadowRoot)
      .filter(isWidget)
      .every((it) => it === control)
  );
}

/**
 * @param {Element} element
 * @param {Point | undefined} point
 */
function checkReach(element, point) {
  const hit = point && elementAt(point);
  if (hit && reaches(element, hit)) return undefined;
  return hit && element.isConnected ? covered(element, hit) : hidden(element);
}

/**
 * Takes a point in this frame's document to the document around it.
 * @this {Element}
 * @param {Point} inner
 */
function throughFrame(inner) {
  const outer = () => fromFrame(this, inner);
  if (!isRendered(this)) return hidden(this);
  if (elementAt(outer()) !== this)
    this.scrollIntoView({ block: 'center', inline: 'center', behavior: 'instant' });
  if (!elementAt(outer())) {
    scrollBy({
      left: outer().x - innerWidth / 2,
      top: outer().y - innerHeight / 2,
      behavior: 'instant',
    });
  }
  return checkReach(this, outer()) ?? outer();
}
