// Browser-control's locators: chains of steps, each of which narrows what the last has found.

/** @typedef {string | {source: string, flags?: string}} Matcher */
/**
 * @typedef {{kind: 'role', role: string, name?: Matcher, exact?: boolean}
 *   | {kind: 'label' | 'text' | 'placeholder' | 'testId', value: Matcher, exact?: boolean}
 *   | {kind: 'css', value: string} | {kind: 'nth', index: number}
 *   | {kind: 'filter', hasText?: Matcher, visible?: boolean}} Step
 */

/**
 * Plain text matches in part and in any case, unless it is to be exact.
 * @param {Matcher} matcher
 * @param {boolean} [exact]
 * @returns {(text: string | null) => boolean}
 */
function matching(matcher, exact) {
  if (typeof matcher !== 'string') {
    const pattern = new RegExp(matcher.source, matcher.flags);
    return (text) => text !== null && collapse(text).search(pattern) >= 0;
  }
  const wanted = collapse(matcher);
  if (exact) return (text) => text !== null && collapse(text) === wanted;
  return (text) => text !== null && collapse(text).toLowerCase().includes(wanted.toLowerCase());
}

/**
 * All the text in an element, drawn or not.
 * @param {Element} element
 * @returns {string}
 */
function wholeText(element) {
  if (['script', 'style', 'head', 'noscript'].includes(element.localName)) return '';
  const parts = [...childrenOf(element)].map((node) => {
    return node instanceof Element ? wholeText(node) : node instanceof Text ? node.data : '';
  });
  return captionOf(element) || parts.join('');
}

/** @param {Element} element */
function labelsOf(element) {
  return [element.getAttribute('aria-label'), ...labelElements(element).map(ownText), labelledBy(element) || null];
}

/**
 * @param {Exclude<Step, {kind: 'css' | 'nth' | 'filter'}>} step
 * @returns {(element: Element) => boolean}
 */
function testOf(step) {
  if (step.kind === 'role') {
    const named = matching(step.name ?? '', step.name !== undefined && step.exact);
    return (element) => fullRoleOf(element) === step.role && isExposed(element) && named(nameOf(element));
  }
  const fits = matching(step.value, step.exact || step.kind === 'testId');
  if (step.kind === 'label') return (element) => labelsOf(element).some(fits);
  if (step.kind === 'placeholder') return (element) => fits(element.getAttribute('placeholder'));
  if (step.kind === 'testId') return (element) => fits(element.getAttribute('data-testid'));
  /** @param {Node} node */
  const shows = (node) => node instanceof Element && fits(wholeText(node));
  return (element) => !element.closest('head') && shows(element) && ![...childrenOf(element)].some(shows);
}

/**
 * @param {Scope[]} scopes
 * @param {Step} step
 * @returns {Element[]}
 */
function takeStep(scopes, step) {
  const found = () => scopes.flatMap((scope) => (scope instanceof Element ? scope : elementsIn(scope)));
  switch (step.kind) {
    case 'nth':
      return [found().at(step.index)].filter((element) => element !== undefined);
    case 'filter': {
      const fits = matching(step.hasText ?? '');
      return found().filter((it) => fits(wholeText(it)) && (step.visible ?? isVisible(it)) === isVisible(it));
    }
    case 'css': {
      const own = scopes.flatMap((scope) => (scope instanceof Element && scope.shadowRoot ? scope.shadowRoot : []));
      return [...scopes, ...own, ...scopes.flatMap(shadowRoots)].flatMap((scope) => selectIn(scope, step.value));
    }
    default:
      return scopes.flatMap(elementsIn).filter(testOf(step));
  }
}

/**
 * @param {Step[]} steps
 * @returns {Element[] | Problem}
 */
function locate(steps) {
  /** @type {Element[] | undefined} */
  let found;
  try {
    for (const step of steps) found = [...new Set(takeStep(found ?? [document], step))];
  } catch (error) {
    return problem('INVALID_ARGUMENTS', `the locator has a bad selector or pattern (${error}); correct it`);
  }
  return found ?? [document.documentElement];
}

/**
 * @param {Step[]} steps
 * @returns {Element | Problem}
 */
function locateOne(steps) {
  const found = locate(steps);
  if ('problem' in found) return found;
  if (found.length > 1) {
    const some = found.slice(0, 3).map(mention).join(', ');
    return problem('AMBIGUOUS_LOCATOR', `the locator matches ${found.length} elements (${some}); narrow it, or add nth`);
  }
  return found[0] ?? problem('ELEMENT_NOT_FOUND', 'nothing matches the locator; check it against the page');
}

/** @param {{locator: Step[]}} target */
function countLocated({ locator }) {
  const found = locate(locator);
  return 'problem' in found ? found : found.length;
}

/**
 * @param {Target} target
 * @param {'innerText' | 'textContent' | 'getAttribute' | 'isEnabled'} what
 * @param {string} name
 */
function readTarget(target, what, name) {
  const element = findTarget(target, false);
  if ('problem' in element) return element;
  if (what === 'getAttribute') return element.getAttribute(name);
  if (what === 'isEnabled') return !isDisabled(element);
  return what === 'innerText' ? visibleText(element) : element.textContent;
}

/**
 * Null if there is no such element.
 * @param {Target} target
 */
function sightOf(target) {
  const element = findTarget(target, false);
  if ('problem' in element) return element.problem.code === 'ELEMENT_NOT_FOUND' ? null : element;
  const [visible, enabled] = [isVisible(element), !isDisabled(element)];
  return { tag: element.localName, classes: [...element.classList], visible, enabled };
}
