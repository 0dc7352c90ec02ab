// Finds the elements that a phrase names, by the text that they show or by what they are called.

/**
 * @typedef {object} Named
 * @property {Node} node An element, or the one text that holds the phrase.
 * @property {number} fit
 * @property {boolean} isExact Its closing punctuation is the same too, and its control has no further text.
 * @property {boolean} isShown The phrase is text on the page, rather than a name.
 */

/** The last is where rich-text editors keep theirs. */
const PLACEHOLDERS = ['placeholder', 'aria-placeholder', 'data-placeholder'];
const NAMING_ATTRIBUTES = ['aria-label', 'aria-labelledby', 'alt', 'title'];

/**
 * @param {Phrase} phrase
 * @param {boolean} hiddenToo
 * @returns {Named[]}
 */
function calledBy(phrase, hiddenToo) {
  return elementsIn(document).flatMap((element) => {
    const mayHaveName = isWidget(element) || element.localName === 'svg';
    if (!mayHaveName && !NAMING_ATTRIBUTES.some((name) => element.hasAttribute(name))) return [];
    if (!hiddenToo && (!isVisible(element) || isOptionOfDot(element))) return [];
    const names = namesOf(element);
    const fit = Math.min(FIT.none, ...names.map((name) => phrase.fit(name)));
    if (fit === FIT.none) return [];
    return [
      { node: element, fit, isExact: names.some((name) => phrase.isExactly(name)), isShown: false },
    ];
  });
}

/** @param {Element} element */
function isOptionOfDot(element) {
  return element instanceof HTMLOptionElement && isDot(element.closest('select') ?? element);
}

/**
 * Returns all that a person might call the element.
 * @param {Element} element
 */
function namesOf(element) {
  const labels = [
    ...labelElements(element),
    ...labellers(element).filter((it) => it.localName === 'label'),
  ];
  const written = ['aria-label', 'alt', 'title', ...PLACEHOLDERS].map(
    (name) => element.getAttribute(name) ?? '',
  );
  const content = isWidget(element)
    ? [captionOf(element), ownText(element), nameOf(element)]
    : [svgTitle(element)];
  return [
    labelledBy(element),
    ...labels.map((label) => ownText(label)),
    ...written,
    ...content,
  ].filter(Boolean);
}

/**
 * @param {Phrase} phrase
 * @returns {Named[]}
 */
function shownAs(phrase) {
  const { text, starts } = foldedPage();
  let index = 0;
  /**
   * Places are asked for in order, so the search goes on from the last.
   * @param {number} at
   */
  const nodeAt = (at) => {
    while (index + 1 < starts.length && starts[index + 1].start <= at) index++;
    return starts[index].node;
  };
  return phrase.placesIn(text).map(({ start, end, fit }) => {
    const [first, last] = [nodeAt(start), nodeAt(end - 1)];
    const node =
      first === last ? first : (nearest(first, (element) => holds(element, last)) ?? first);
    const [before, after] = [restOfLine(text, start - 1, -1), restOfLine(text, end, 1)];
    if (fit === FIT.part || !standsAlone(node, phrase, before, after))
      return { node, fit, isExact: false, isShown: true };
    const control = nearest(node, isPressable);
    const isExact = phrase.isExactly(
      control ? wordsOn(control) : phrase.core + after.replaceAll(INLINE_EDGE, ''),
    );
    return { node, fit: FIT.whole, isExact, isShown: true };
  });
}

/**
 * The text from a place to the start or the end of its line or box, as far as it can matter.
 * @param {string} text
 * @param {number} from
 * @param {1 | -1} step
 */
function restOfLine(text, from, step) {
  let rest = '';
  for (
    let at = from;
    text[at] !== undefined && text[at] !== '\n' && text[at] !== BOX_EDGE;
    at += step
  ) {
    rest += text[at];
    if (rest.length > MAX_NAME_CHARS) break;
  }
  return rest;
}

/**
 * Whether the phrase is a whole line, or the whole of an element within one. The "Book 1" that a
 * search has marked in "Book 10" is neither, and nor is one bold word of a link, or one line of a
 * button.
 * @param {Node} node
 * @param {Phrase} phrase
 * @param {string} before The rest of the line, nearest first.
 * @param {string} after
 */
function standsAlone(node, phrase, before, after) {
  const element = elementOf(node);
  const [left, right] = [before, after].map((side) => side.replaceAll(INLINE_EDGE, ''));
  if (element.localName === 'mark' && element.parentElement) {
    return phrase.fit(visibleText(element.parentElement)) === FIT.whole;
  }
  const control = nearest(node, isPressable);
  if (control && phrase.fit(wordsOn(control)) === FIT.whole) return true;
  const isLine = !left.trim() && [...right].every((it) => `${CLOSING} `.includes(it));
  if (isLine && !control) return true;
  if (
    !(isLine || before.trimStart().startsWith(INLINE_EDGE)) ||
    phrase.fit(wordsOn(element)) !== FIT.whole
  )
    return false;
  if (!LETTER.test(left + right)) return true;
  const isJoined =
    runsOn(phrase.core + right, phrase.core.length) ||
    (left !== '' && runsOn(left[0] + phrase.core, 1));
  const parent = parentOf(element);
  return !isJoined && !(parent && looksClickable(parent));
}

/**
 * The words that a person reads on it, without icons and without what is there only for screen
 * readers.
 * @param {Element} element
 */
function wordsOn(element) {
  return visibleText(
    element,
    (inner) => isDot(inner) || /^[^,]*(icon|symbols)/i.test(getComputedStyle(inner).fontFamily),
  );
}

/**
 * Leaves one match for each thing. A button, the text on it and its label are one thing, and so are
 * a dialog and the heading after which it is named.
 * @template {Named} T
 * @param {T[]} matches
 * @returns {T[]}
 */
function distinct(matches) {
  const controls = matches
    .filter((it) => !it.isShown)
    .map((it) => elementOf(it.node))
    .filter(isWidget);
  const taken = new Set(
    controls.flatMap((control) => [control, ...labelElements(control), ...labellers(control)]),
  );
  const kept = matches.filter(
    (it) =>
      !it.isShown ||
      controls.includes(/** @type {Element} */ (it.node)) ||
      !nearest(it.node, (outer) => taken.has(outer)),
  );
  /** @type {Set<Element>} */
  const outer = new Set();
  for (const { node } of kept) {
    for (let parent = parentOf(node); parent && !outer.has(parent); parent = parentOf(parent))
      outer.add(parent);
  }
  /** @type {Map<Node, T>} */
  const byNode = new Map();
  for (const match of kept) {
    if (!outer.has(/** @type {Element} */ (match.node)) && !byNode.has(match.node))
      byNode.set(match.node, match);
  }
  if (byNode.size < 2) return [...byNode.values()];
  const order = readingOrder();
  const place = (/** @type {T} */ { node }) => order.get(node) ?? 0;
  return [...byNode.values()].sort((one, other) => place(one) - place(other));
}
