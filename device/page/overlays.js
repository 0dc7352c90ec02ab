// What is drawn over a page for people to see. It takes no input and stays out of what jobs read.

const OVERLAY_TAG = 'drover-overlay';
const TOAST_MS = 3000;
const LABEL_STYLE =
  'color:#fff;font:600 16px/1.4 sans-serif;border-radius:8px;white-space:pre-wrap';

/** @type {{host: HTMLElement, root: ShadowRoot, parts: Map<string, HTMLElement>} | undefined} */
let overlay;

/** @param {Node} node */
function isOverlay(node) {
  return node instanceof Element && node.localName === OVERLAY_TAG;
}

/**
 * @param {string} style
 * @param {string} [text]
 */
function box(style, text = '') {
  const element = /** @type {HTMLElement} */ (
    document.createElementNS('http://www.w3.org/1999/xhtml', 'div')
  );
  element.style.cssText = `position:absolute;box-sizing:border-box;${style}`;
  element.textContent = text;
  return element;
}

/**
 * @param {{x: number, y: number, width: number, height: number}} rect
 * @param {string} style
 */
function boxAt({ x, y, width, height }, style) {
  return box(`left:${x}px;top:${y}px;width:${width}px;height:${height}px;${style}`);
}

/**
 * The place is in the page's coordinates.
 * @param {{x: number, y: number, width: number, height: number}} rect
 * @param {number} [padding]
 */
function placeOf({ x, y, width, height }, padding = 0) {
  const [left, top] = [x + scrollX - padding, y + scrollY - padding];
  return { x: left, y: top, width: width + 2 * padding, height: height + 2 * padding };
}

/**
 * Shows a part in place of any other of that name; with no time, until it is removed.
 * @param {string} name
 * @param {HTMLElement} part
 * @param {number} [durationMs]
 */
function showPart(name, part, durationMs = 0) {
  removePart(name);
  if (!overlay?.host.isConnected) {
    const host = /** @type {HTMLElement} */ (
      document.createElementNS('http://www.w3.org/1999/xhtml', OVERLAY_TAG)
    );
    host.style.cssText = 'all:initial;position:absolute;left:0;top:0;pointer-events:none';
    [host.popover, host.ariaHidden] = ['manual', 'true'];
    overlay = { host, root: host.attachShadow({ mode: 'closed' }), parts: new Map() };
    document.documentElement.append(host);
    // The top layer is above even a modal dialog.
    host.showPopover();
  }
  overlay.root.append(part);
  overlay.parts.set(name, part);
  if (durationMs > 0)
    setTimeout(() => overlay?.parts.get(name) === part && removePart(name), durationMs);
}

/** @param {string} name */
function removePart(name) {
  overlay?.parts.get(name)?.remove();
  overlay?.parts.delete(name);
  if (overlay?.parts.size === 0) overlay.host.remove();
  return {};
}

/** @param {string} color */
function checkColor(color) {
  const message = `${JSON.stringify(cut(color, MAX_QUOTED_CHARS))} is no CSS colour; write one like #EF4444`;
  return CSS.supports('color', color) ? undefined : problem('INVALID_PARAMS', message);
}

/**
 * @param {string} text
 * @param {string} place
 */
function caption(text, place) {
  const frame =
    'position:fixed;left:50%;width:max-content;max-width:90vw;padding:10px 16px;background:#111d';
  return box(`${frame};translate:-50% 0;${LABEL_STYLE};${place}`, text);
}

/** @param {{message: string}} params */
function showToast({ message }) {
  showPart('toast', caption(message, 'bottom:96px'), TOAST_MS);
  return { message };
}

/** @param {{text: string, position?: 'top' | 'center' | 'bottom', durationMs?: number}} params */
function showCommentary({ text, position = 'bottom', durationMs = 3000 }) {
  const place = { top: 'top:24px', center: 'top:50%;translate:-50% -50%', bottom: 'bottom:24px' }[
    position
  ];
  showPart('commentary', caption(text, place), durationMs);
  return { text, position, durationMs };
}

function hideCommentary() {
  return removePart('commentary');
}

/**
 * @param {Parameters<typeof placeOf>[0]} target
 * @param {{selector: string, color?: string, thickness?: number, padding?: number, animation?: string,
 *   durationMs?: number}} params
 */
function showHighlight(
  target,
  { selector, color = '#EF4444', thickness = 2, padding = 4, animation, durationMs = 2000 },
) {
  const badColor = checkColor(color);
  if (badColor) return badColor;
  const rect = placeOf(target, padding);
  const frame = boxAt(rect, `border:${thickness}px solid;border-radius:4px`);
  frame.style.color = color;
  showPart('highlight', frame, durationMs);
  if (animation === 'draw') frame.animate({ clipPath: ['inset(0 100% 0 0)', 'inset(0)'] }, 400);
  return { selector, rect, color };
}

function hideHighlight() {
  return removePart('highlight');
}

/** @type {Point | undefined} */
let lastMark;

/**
 * Marks where a click lands.
 * @param {Point} point
 * @param {{color: string, radius: number, durationMs: number, glideMs: number}} mark
 */
function showMark(point, { color, radius, durationMs, glideMs }) {
  const rect = { x: point.x - radius, y: point.y - radius, width: 2 * radius, height: 2 * radius };
  const dot = boxAt(rect, 'position:fixed;border-radius:50%;opacity:.6;background:currentcolor');
  dot.style.color = color;
  showPart('mark', dot, durationMs + glideMs);
  const from = lastMark ?? point;
  dot.animate(
    { translate: [`${from.x - point.x}px ${from.y - point.y}px`, '0 0'] },
    { duration: glideMs, easing: 'ease' },
  );
  lastMark = point;
  return null;
}

/** @type {{id: string, url: string, elements: {frame: string, key: number}[]} | undefined} */
let annotations;

/** @param {{fullPage?: boolean, interactableOnly?: boolean}} params */
function annotationEntries({ fullPage = false, interactableOnly = true }) {
  return listAcrossFrames((element) => {
    if (!isNotable(element, interactableOnly) || !(fullPage || isInView(drawnAs(element))))
      return undefined;
    const { name, selector } = describe(element);
    const facts = {
      role: fullRoleOf(element) || element.localName,
      name,
      selector,
      rect: rectOf(drawnAs(element)),
    };
    return { frame: around.name, key: keyOf(element), element: describe(element), facts };
  }, MAX_SHOWN);
}

/** @param {{fullPage?: boolean, interactableOnly?: boolean, labelStyle?: string}} params */
function drawAnnotations({ labelStyle = 'numbered', ...params }) {
  const elements = annotationEntries(params);
  const sheet = box('');
  for (const [index, element] of elements.entries()) {
    const place = placeOf(element.facts.rect);
    if (labelStyle === 'numbered') sheet.append(boxAt(place, 'border:2px solid #e11d48'));
    const corner = `left:${Math.max(place.x - 6, scrollX)}px;top:${Math.max(place.y - 12, scrollY)}px`;
    sheet.append(
      box(
        `${corner};${LABEL_STYLE};font-size:12px;padding:0 5px;background:#e11d48`,
        String(index),
      ),
    );
  }
  showPart('annotations', sheet);
  annotations = { id: `ann_${randomName()}`, url: location.href, elements };
  return {
    annotations: elements.map(({ facts }, index) => ({ index, ...facts })),
    annotationSessionId: annotations.id,
    validUntil: 'next_navigation',
    hint: 'Give an index to click-annotation or fill-annotation.',
  };
}

function hideAnnotations() {
  return removePart('annotations');
}

/** @param {number} index */
function annotated(index) {
  if (annotations?.url !== location.href) {
    const message =
      'the page has changed since it was numbered; take another `screenshot-annotated`';
    return problem('ANNOTATION_EXPIRED', message, { annotationSessionId: annotations?.id ?? null });
  }
  const message = `no element has the number ${index}; take another \`screenshot-annotated\``;
  return annotations.elements[index] ?? problem('ELEMENT_NOT_FOUND', message);
}
