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
  const form = exact ? plainForm : fold;
  const wanted = form(matcher).trim();
  return (text) =>
    text !== null && (exact ? form(text).trim() === wanted : form(text).includes(wanted));
}

/**
 * Returns all the text in an element, drawn or not.
 * @param {Element} element
 * @returns {string}
 */
function wholeText(element) {
  if (['script', 'style', 'head', 'noscript'].includes(element.localName)) return '';
  const parts = childrenOf(element).map((node) => {
    return node instanceof Element ? wholeText(node) : node instanceof Text ? node.data : '';
  });
  return captionOf(element) || parts.join('');
}

/** @param {Element} element */
function labelsOf(element) {
  return [
    element.getAttribute('aria-label'),
    ...labelElements(element).map((it) => ownText(it)),
    labelledBy(element) || null,
  ];
}

/**
 * @param {Exclude<Step, {kind: 'css' | 'nth' | 'filter'}>} step
 * @returns {(element: Element) => boolean}
 */
function testOf(step) {
  if (step.kind === 'role') {
    const named = matching(step.name ?? '', step.name !== undefined && step.exact);
    return (element) =>
      fullRoleOf(element) === step.role && isExposed(element) && named(nameOf(element));
  }
  const fits = matching(step.value, step.exact || step.kind === 'testId');
  if (step.kind === 'label') return (element) => labelsOf(element).some(fits);
  if (step.kind === 'placeholder') return (element) => fits(element.getAttribute('placeholder'));
  if (step.kind === 'testId') return (element) => fits(element.getAttribute('data-testid'));
  /** @param {Node} node */
  const shows = (node) => node instanceof Element && fits(wholeText(node));
  return (element) =>
    !element.closest('head') && shows(element) && !childrenOf(element).some(shows);
}

/**
 * @param {Scope[]} scopes
 * @param {Step} step
 * @returns {Element[]}
 */
function takeStep(scopes, step) {
  const found = () =>
    scopes.flatMap((scope) => (scope instanceof Element ? scope : elementsIn(scope)));
  switch (step.kind) {
    case 'nth':
      return [found().at(step.index)].filter((element) => element !== undefined);
    case 'filter': {
      const fits = matching(step.hasText ?? '');
      return found().filter(
        (it) => fits(wholeText(it)) && (step.visible ?? isVisible(it)) === isVisible(it),
      );
    }
    case 'css': {
      const own = scopes.flatMap((scope) =>
        scope instanceof Element && scope.shadowRoot ? scope.shadowRoot : [],
      );
      return [...scopes, ...own, ...scopes.flatMap(shadowRoots)].flatMap((scope) =>
        selectIn(scope, step.value),
      );
    }
    default:
      return scopes.flatMap(elementsIn).filter(testOf(step));
  }
}

/**
 * @param {Step[]} steps
 * @returns {Element[]}
 */
function locate(steps) {
  /** @type {Element[] | undefined} */
  let found;
  for (const step of steps) found = [...new Set(takeStep(found ?? [document], step))];
  return found ?? [document.documentElement];
}

/**
 * Tries the steps on an empty element, which shows whether their selectors and patterns can be
 * read.
 * @param {Target} target
 */
function badLocator(target) {
  try {
    for (const step of 'locator' in target ? target.locator : [])
      takeStep([document.createElement('div')], step);
    return undefined;
  } catch (error) {
    return problem(
      'INVALID_ARGUMENTS',
      `the locator has a bad selector or pattern (${error}); correct it`,
    );
  }
}

/** @param {{locator: Step[]}} target */
function countLocated(target) {
  return badLocator(target) ?? locate(target.locator).length;
}

/**
 * @param {Element} element
 * @param {'innerText' | 'textContent' | 'getAttribute' | 'isEnabled'} what
 * @param {string} name
 */
function readTarget(element, what, name) {
  if (what === 'getAttribute') return element.getAttribute(name);
  if (what === 'isEnabled') return !isDisabled(element);
  return what === 'innerText' ? visibleText(element) : element.textContent;
}
