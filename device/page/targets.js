// Finds the element that a job names.

/** @typedef {{selector: string} | {ref: string} | {annotation: number} | {locator: Step[]}} Target */

const CONTROLS = 'a[href], button, input, summary, label, [role=button], [role=link], [role=tab], [role=menuitem]';

/**
 * @param {Target} target
 * @param {boolean} orText Whether a selector that matches nothing may be the element's text.
 * @returns {Element | Problem}
 */
function findTarget(target, orText) {
  if ('ref' in target) {
    const element = references.get(target.ref)?.deref();
    return element?.isConnected ? element : problem('STALE_REFERENCE', 'the element is gone; take a new snapshot');
  }
  if ('annotation' in target) return annotated(target.annotation);
  if ('locator' in target) return locateOne(target.locator);
  const { selector } = target;
  // Details, Menu and Search are also the names of tags, but nobody writes those with a capital.
  const worded = orText && /^[A-Z][a-z]+$/.test(selector) ? findByText(selector) : undefined;
  if (worded) return worded;
  const matches = selectAnywhere(selector);
  const element = matches?.find(isRendered) ?? matches?.[0] ?? (orText ? findByText(selector) : undefined);
  if (element) return element;
  const shown = JSON.stringify(cut(selector, MAX_NAME_CHARS));
  if (!matches && !orText) return notSelector(selector);
  const message = `nothing matches ${shown}${orText ? ' as a selector or as text' : ''}; check it against the page`;
  return problem('ELEMENT_NOT_FOUND', message, { selector, url: cut(location.href, MAX_URL_CHARS) });
}

/**
 * The first match, or else the problem with the selector.
 * @param {string} selector
 */
function firstMatch(selector) {
  return selectAnywhere(selector)?.[0] ?? findTarget({ selector }, false);
}

/**
 * All matches, or the problem with a selector that is none.
 * @param {string} selector
 */
function allMatches(selector) {
  return selectAnywhere(selector) ?? notSelector(selector);
}

/** @param {string} selector */
function notSelector(selector) {
  const shown = JSON.stringify(cut(selector, MAX_NAME_CHARS));
  return problem('INVALID_PARAMS', `${shown} is not a CSS selector; correct it`);
}

/**
 * The innermost element that shows the text: all of it before part of it, a control before others.
 * @param {string} text
 */
function findByText(text) {
  const wanted = collapse(text).toLowerCase();
  if (!wanted || !document.body) return undefined;
  const tops = [document.body, ...shadowRoots(document).flatMap((root) => [...root.children])];
  const found = tops.flatMap((top) => showing(top, wanted));
  const whole = found.filter((element) => shownText(element) === wanted);
  const best = whole.length > 0 ? whole : found;
  return best.find((element) => element.closest(CONTROLS)) ?? best[0];
}

/**
 * @param {Element} element
 * @param {string} wanted
 * @returns {Element[]}
 */
function showing(element, wanted) {
  const shows = isRendered(element) && shownText(element).includes(wanted);
  // The words on an `input` are no part of its ancestors' text.
  if (!shows && !element.querySelector('input')) return [];
  const inner = [...element.children].flatMap((child) => showing(child, wanted));
  return inner.length === 0 && shows ? [element] : inner;
}

/** @param {Element} element */
function shownText(element) {
  const text = element instanceof HTMLElement ? element.innerText : element.textContent;
  return collapse(captionOf(element) || text).toLowerCase();
}

/** @param {Element} element */
function hidden(element) {
  const message = `${mention(element)} is not visible; do first whatever shows it`;
  return problem('ELEMENT_NOT_VISIBLE', message, { element: describe(element) });
}

/** @param {Element} element */
function disabled(element) {
  const message = `${mention(element)} is disabled or read-only; do first whatever enables it`;
  return problem('ELEMENT_DISABLED', message, { element: describe(element) });
}

/** @param {Target} target */
function describeTarget(target) {
  const element = findTarget(target, false);
  return 'problem' in element ? element : describe(element);
}
