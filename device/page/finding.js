// The `find-*` methods. As in Kelpie's contract, any part of a text will do, and the best match is
// the answer.

/** @typedef {{found: boolean, element?: object, rank: number[]}} Finding */

/**
 * Returns the best of this document's own match and those of its frames.
 * @param {Match[]} matches
 * @param {(element: Element) => object} factsOf
 * @returns {Finding}
 */
function bestFinding(matches, factsOf) {
  const [best] = lowest(matches);
  const element = best && elementOf(best.node);
  const own = element
    ? {
        found: true,
        element: { ...factsOf(element), selector: selectorOf(element), rect: rectOf(element) },
        rank: best.rank,
      }
    : { found: false, rank: [FIT.none] };
  return lowest([own, .../** @type {Finding[]} */ (Object.values(around.answers))])[0];
}

/**
 * Of two that fit alike, the one in an open dialog is better than the one behind it.
 * @param {Element} element
 * @param {number} fit
 */
function rankOf(element, fit) {
  return [fit, Number(isOutOfReach(element, openModal())), Number(!isVisible(element))];
}

/** @param {Element} element */
function wordsOf(element) {
  const { tag, text, name } = describe(element);
  return { tag, text: text || cut(name, MAX_QUOTED_CHARS) };
}

/** @param {{text: string, role?: string, selector?: string, kelpie?: boolean}} params */
function findElement({ text, role, selector, kelpie }) {
  const phrase = new Phrase(text);
  if (role === undefined && selector === undefined) {
    return bestFinding(
      bestNamed([...calledBy(phrase, false), ...shownAs(phrase)], 'click'),
      wordsOf,
    );
  }
  const among =
    selector === undefined
      ? elementsIn(document)
      : matchHere({ selector, kelpie }, 'list').matches.map((it) => elementOf(it.node));
  if (selector !== undefined && among.length === 0 && isBadCss({ selector, kelpie }))
    return notSelector(selector);
  const matches = among.flatMap((element) => {
    if ((role !== undefined && fullRoleOf(element) !== role.toLowerCase()) || !isShown(element))
      return [];
    const fit = Math.min(
      ...[...namesOf(element), visibleText(element)].map((name) => phrase.fit(name)),
    );
    return fit === FIT.none ? [] : [{ node: element, rank: rankOf(element, fit) }];
  });
  return bestFinding(matches, wordsOf);
}

/** @param {{text: string}} params */
function findButton({ text }) {
  return findElement({ text, role: 'button' });
}

/** @param {{text: string}} params */
function findLink({ text }) {
  return findElement({ text, role: 'link' });
}

/** @param {{label?: string, placeholder?: string, name?: string}} params */
function findInput({ label, placeholder, name }) {
  const [labelled, hinted] = [label, placeholder].map((text) =>
    text === undefined ? undefined : new Phrase(text),
  );
  const matches = elementsIn(document).flatMap((field) => {
    if (!(isFormField(field) || isEditor(field)) || !isShown(field)) return [];
    if (name !== undefined && field.getAttribute('name')?.toLowerCase() !== name.toLowerCase())
      return [];
    const labelFit = labelled
      ? Math.min(FIT.none, ...namesOf(field).map((it) => labelled.fit(it)))
      : FIT.whole;
    const fit = Math.max(labelFit, hinted?.fit(field.getAttribute('placeholder')) ?? FIT.whole);
    return fit === FIT.none ? [] : [{ node: field, rank: rankOf(field, fit) }];
  });
  return bestFinding(matches, (field) => ({
    tag: field.localName,
    type: typeOf(field),
    name: field.getAttribute('name') ?? '',
  }));
}

/** @param {Element} field */
function typeOf(field) {
  return 'type' in field ? String(field.type) : 'text';
}
