// Finds the element that a job names. A selector means the same here for every method.

/**
 * @typedef {{selector: string, nth?: number, partial?: boolean, kelpie?: boolean}} Selector
 * @typedef {Selector | {ref: string} | {annotation: number} | {locator: Step[]} | {frame: number} | {watch: string}
 *   | {focus: true}} Target
 * @typedef {'click' | 'read' | 'wait' | 'list' | 'field' | 'select' | 'box' | 'file' | 'frame'} Purpose
 * @typedef {{node: Node, rank: number[], isSpelledOut?: boolean}} Match Of two ranks, the one that is first lower wins.
 * @typedef {ReturnType<typeof entryOfMatch>} Entry
 */
/**
 * The best matches in a document and its frames.
 * @typedef {object} Gathered
 * @property {number[]} rank
 * @property {number} count
 * @property {Entry[]} entries The first of them.
 * @property {(Entry & {fit: number})[]} near What has the text, but does not match.
 */

const MAX_CANDIDATES = 10;
const [BY_CSS, BY_TEXT, NO_MATCH] = [0, 1, 2];

/** Some purposes need one kind of element. This says how to know it, and what to call it. */
const KINDS = new Map([
  ['field', { fits: isField, name: 'text field' }],
  [
    'select',
    {
      fits: (/** @type {Element} */ it) => it instanceof HTMLSelectElement,
      name: 'select element',
    },
  ],
  ['box', { fits: isBox, name: 'checkbox or radio button' }],
  [
    'file',
    { fits: (/** @type {Element} */ it) => it.matches('input[type=file]'), name: 'file input' },
  ],
  ['frame', { fits: isFrame, name: 'frame' }],
]);

/**
 * The element of the purpose's kind that the node stands for: the one it is in, its label's, or its
 * component's only.
 * @param {Node} node
 * @param {Purpose} purpose
 */
function controlFor(node, purpose) {
  const kind = KINDS.get(purpose);
  if (!kind) return undefined;
  const label = /** @type {HTMLLabelElement | undefined} */ (
    nearest(node, (it) => it.localName === 'label')
  );
  const own = nearest(node, kind.fits);
  if (own) return own;
  for (const host of [elementOf(node), label && (label.control ?? fieldBeside(label))]) {
    if (host && kind.fits(host)) return host;
    const inner = host?.shadowRoot ? elementsIn(host.shadowRoot).filter(kind.fits) : [];
    // A component often has a second field, which is hidden and only there to be sent with a form.
    const usable = inner.length > 1 ? inner.filter(isShown) : inner;
    if (usable.length === 1) return usable[0];
  }
  return undefined;
}

/**
 * What is transparent or off the page does not end a wait. A control does, since the pointer or the
 * focus may show it.
 * @param {Element} element
 * @param {Purpose} [purpose]
 */
function isVisibleFor(element, purpose) {
  if (purpose !== 'wait') return isVisible(element);
  const drawn = (isLaidOut(element) ? canvasAround(element) : undefined) ?? element;
  return (
    isVisible(drawn) && (isWidget(drawn) || !(isOffPage(drawn) || nearest(drawn, isTransparent)))
  );
}

/**
 * Details, Menu and Title are also the names of tags, but nobody writes those with a capital.
 * @param {string} selector
 */
function isText(selector) {
  return /^text=|^[A-Z][\w\s,-]*$/.test(selector);
}

/**
 * What one selector matches in this document. Its last part may be text, which is looked for within
 * the rest.
 * @param {Selector} target
 * @param {Purpose} purpose
 * @returns {{matches: Match[], near: Named[]}}
 */
function matchSelector({ selector, partial, kelpie }, purpose) {
  const parts = selector.split(ENTER);
  const last = parts.pop() ?? '';
  const byCss = (kelpie || !isText(last) ? (selectAnywhere(selector) ?? []) : []).map((element) => {
    const node = controlFor(element, purpose) ?? element;
    const sight =
      purpose === 'list' || isVisibleFor(element, purpose) ? 0 : isShown(element) ? 1 : 2;
    return { node, rank: [BY_CSS, sight] };
  });
  // In Kelpie's contract only `click` takes text, and there any part of a text will do.
  const takesText = kelpie
    ? purpose === 'click' && (isText(last) || byCss.length === 0)
    : byCss.length === 0;
  const scopes =
    parts.length > 0 ? (selectAnywhere(parts.join(ENTER)) ?? []) : [document.documentElement];
  if (!takesText || scopes.length === 0) return { matches: byCss, near: [] };
  const phrase = new Phrase(last.replace(/^text=/, ''));
  const named = [...calledBy(phrase, purpose === 'file'), ...shownAs(phrase)];
  const within = named.filter(({ node }) => nearest(node, (it) => scopes.includes(it)));
  const matches = bestNamed(
    within.filter(({ fit }) => partial || kelpie || fit === FIT.whole),
    purpose,
  );
  return matches.length > 0 ? { matches, near: [] } : { matches: byCss, near: distinct(within) };
}

/**
 * Of the things that a phrase names, those that a person would mean. Only what is beyond doubt is
 * left out: a heading beside a button of the same words, or a button behind a dialog that has one
 * too.
 * @param {Named[]} named
 * @param {Purpose} purpose
 * @returns {Match[]}
 */
function bestNamed(named, purpose) {
  const modal = named.length > 0 ? openModal() : undefined;
  const ranked = named.flatMap((match) => {
    const node = KINDS.has(purpose) ? controlFor(match.node, purpose) : match.node;
    // What somebody has written in an editor is not that editor's name.
    if (!node || (purpose === 'field' && match.isShown && holdsInput(elementOf(match.node))))
      return [];
    const isLesser =
      purpose === 'click' ? !looksClickable(match.node) : purpose === 'read' && !match.isShown;
    const doubts = [
      isLesser,
      isOutOfReach(elementOf(match.node), modal),
      !match.isExact && purpose !== 'list',
    ];
    return [{ ...match, node, rank: [BY_TEXT, match.fit, ...doubts.map(Number)] }];
  });
  return distinct(lowest(ranked));
}

/**
 * @template {{rank: number[]}} T
 * @param {T[]} ranked
 * @returns {T[]}
 */
function lowest(ranked) {
  /** @type {(one: number[], other: number[]) => number} */
  const compare = (one, other) =>
    one.map((value, index) => value - (other[index] ?? 0)).find(Boolean) ?? 0;
  const best = ranked.reduce(
    (rank, it) => (compare(it.rank, rank) < 0 ? it.rank : rank),
    ranked[0]?.rank ?? [],
  );
  return ranked.filter(({ rank }) => compare(rank, best) === 0);
}

/**
 * @param {Target} target
 * @param {Purpose} purpose
 * @returns {{matches: Match[], near: Named[]}}
 */
function matchHere(target, purpose) {
  if ('selector' in target) {
    const inFrame = around.rests.map((selector) => matchSelector({ ...target, selector }, purpose));
    // A selector that starts at the root is one of a single document.
    if (
      around.name &&
      inFrame.length === 0 &&
      /^(html|body|:root)(?![\w-])/.test(target.selector)
    ) {
      return { matches: [], near: [] };
    }
    const spelledOut = inFrame
      .flatMap(({ matches }) => matches)
      .map((match) => ({ ...match, isSpelledOut: true }));
    return spelledOut.length > 0
      ? { matches: spelledOut, near: [] }
      : (inFrame[0] ?? matchSelector(target, purpose));
  }
  const elements = elementsMeant(target)
    .filter((it) => it instanceof Element)
    .filter((it) => it.isConnected);
  const isSpelledOut = !('focus' in target);
  const matches = elements.map((it) => ({
    node: controlFor(it, purpose) ?? it,
    rank: [BY_CSS],
    isSpelledOut,
  }));
  return { matches, near: [] };
}

/**
 * @param {Exclude<Target, Selector>} target
 * @returns {(Element | null | undefined)[]}
 */
function elementsMeant(target) {
  if ('ref' in target)
    return location.href === snapshotAddress ? [references.get(target.ref)?.deref()] : [];
  if ('frame' in target) return [elementsIn(document).filter(isFrame)[target.frame]];
  if ('watch' in target) return watches.has(target.watch) ? [document.documentElement] : [];
  if ('focus' in target)
    return around.focused ? [focusedElement()].filter((it) => it && takesKeys(it)) : [];
  return 'locator' in target ? locate(target.locator) : [];
}

/**
 * @param {Omit<Match, 'rank'>} match
 * @param {Purpose} [purpose]
 */
function entryOfMatch({ node, isSpelledOut }, purpose) {
  const element = elementOf(node);
  const sight = {
    tag: element.localName,
    classes: [...element.classList],
    visible: isVisibleFor(element, purpose),
    enabled: !isDisabled(element),
  };
  const isForeign = around.foreign && !isSpelledOut;
  return {
    frame: around.name,
    key: keyOf(node),
    isForeign,
    showsText: showsText(element),
    element: describe(element),
    sight,
  };
}

/**
 * @param {Target} target
 * @param {Purpose} purpose
 * @returns {Gathered}
 */
function gatherMatches(target, purpose) {
  const here = matchHere(target, purpose);
  const best = lowest(here.matches);
  const wanted =
    purpose === 'list'
      ? MAX_LISTED
      : Math.max(MAX_CANDIDATES, ('nth' in target ? (target.nth ?? 0) : 0) + 1);
  /** @type {(match: Match) => Entry} */
  const entryOf = (match) => ({
    ...entryOfMatch(match, purpose),
    ...(purpose === 'list' && { brief: briefOf(elementOf(match.node)) }),
  });
  const near = here.near.toSorted((one, other) => one.fit - other.fit).slice(0, MAX_CANDIDATES);
  const own = {
    rank: best[0]?.rank ?? [NO_MATCH],
    count: best.length,
    entries: best.slice(0, wanted).map(entryOf),
    near: near.map((it) => ({ ...entryOfMatch(it), fit: it.fit })),
  };
  // The page's own matches come before those of its frames.
  const all = [own, .../** @type {Gathered[]} */ (Object.values(around.answers))];
  const equals = lowest(all);
  return {
    rank: equals[0].rank,
    count: equals.reduce((sum, it) => sum + it.count, 0),
    entries: equals.flatMap((it) => it.entries).slice(0, wanted),
    near: all.flatMap((it) => it.near),
  };
}

/**
 * The one element that is meant, and how many match.
 * @param {Target} target
 * @param {Purpose} purpose
 */
function findTarget(target, purpose) {
  if ('annotation' in target) return annotated(target.annotation);
  const gathered = badLocator(target) ?? gatherMatches(target, purpose);
  if ('problem' in gathered) return gathered;
  const { rank, count, entries } = gathered;
  const nth =
    'selector' in target
      ? (target.nth ?? (target.kelpie || purpose === 'wait' ? 0 : undefined))
      : undefined;
  if (count > 1 && nth === undefined && (rank[0] === BY_TEXT || 'locator' in target))
    return ambiguous(target, gathered);
  const entry = entries[nth ?? 0];
  return entry ? { ...entry, matches: count } : missing(target, purpose, gathered);
}

/**
 * As `findTarget`. If the element is in this document, it goes on with the device's next call,
 * which saves that its way.
 * @param {Target} target
 * @param {Purpose} purpose
 * @param {string} next The name of a function that is about an element.
 * @param {unknown[]} values
 */
function findTargetThen(target, purpose, next, values) {
  const found = findTarget(target, purpose);
  if ('problem' in found || found.frame !== around.name) return found;
  const answer = serve(
    { ...around, subject: found.key },
    Reflect.get(globalThis, next),
    undefined,
    values,
  );
  return answer?.problem ? answer : { ...found, answers: [answer] };
}

/** @param {Selector} target */
function listMatches(target) {
  const { count, entries } = gatherMatches(target, 'list');
  if (count === 0 && isBadCss(target)) return notSelector(target.selector);
  return { count, elements: entries.map((entry) => Reflect.get(entry, 'brief')) };
}
