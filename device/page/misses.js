// Says why a job's target was not found, or could not be used.

/** @param {string} text */
function quote(text) {
  return JSON.stringify(cut(text, MAX_NAME_CHARS));
}

/**
 * Whether the selector was surely meant as CSS, and is not valid as that.
 * @param {Selector} target
 */
function isBadCss({ selector, kelpie }) {
  const looksLikeCss =
    /^[#.[/<>]|^[a-z][\w-]*(?:[#.[:=]\S|\s>\s)/.test(selector) && !selector.startsWith('text=');
  const last = selector.split(ENTER).at(-1) ?? '';
  return (kelpie || (looksLikeCss && !isText(last))) && selectAnywhere(selector) === null;
}

/** @param {string} selector */
function notSelector(selector) {
  const message = `${quote(selector)} is not a CSS selector; correct it, or put text= before it if it is text`;
  return problem('INVALID_PARAMS', message);
}

/**
 * @param {Target} target
 * @param {Gathered} gathered
 */
function ambiguous(target, { count, entries }) {
  const candidates = entries.map(({ element }, nth) => ({ nth, ...element }));
  const listed =
    candidates.map((it) => `${it.nth}: ${spell(it)}`).join(', ') +
    (count > entries.length ? ', …' : '');
  if (!('selector' in target)) {
    return problem(
      'AMBIGUOUS_LOCATOR',
      `the locator matches ${count} elements (${listed}); narrow it, or add nth`,
    );
  }
  const message = `${quote(target.selector)} matches ${count} elements (${listed}); pick one with \`nth\`, or give its selector`;
  return problem('AMBIGUOUS_SELECTOR', message, {
    selector: target.selector,
    matches: count,
    candidates,
  });
}

/**
 * @param {Target} target
 * @param {Purpose} purpose
 * @param {Gathered} gathered
 */
function missing(target, purpose, { count, near }) {
  if ('ref' in target)
    return problem('STALE_REFERENCE', 'the element is gone; take a new snapshot');
  if ('watch' in target) return noSuchWatch();
  if ('frame' in target)
    return problem(
      'ELEMENT_NOT_FOUND',
      `there is no frame ${target.frame}; \`get-iframes\` lists them`,
    );
  if ('focus' in target) {
    return problem(
      'ELEMENT_NOT_FOUND',
      'no field has the focus, so nothing was typed; name one in `selector`, or use `press-key`',
    );
  }
  if (!('selector' in target))
    return problem('ELEMENT_NOT_FOUND', 'nothing matches the locator; check it against the page');
  const { selector } = target;
  if (count === 0 && isBadCss(target) && !(target.kelpie && purpose === 'click'))
    return notSelector(selector);
  const candidates = near.slice(0, MAX_CANDIDATES).map((it) => it.element);
  const showsWords = near.some((it) => it.fit <= FIT.words);
  const facts = {
    selector,
    url: cut(location.href, MAX_URL_CHARS),
    matches: count,
    candidates,
    showsWords,
  };
  const subject = KINDS.has(purpose) ? `no ${KINDS.get(purpose)?.name}` : 'nothing';
  let message = `${subject} matches ${quote(selector)}; check it against the page`;
  if (count > 0) {
    message = `${quote(selector)} has ${count} matches, and \`nth\` counts them from 0; give a lower one`;
  } else if (near[0]?.fit === FIT.whole) {
    const hint =
      purpose === 'select'
        ? 'if it is a drop-down, click it and then its option'
        : 'give the selector of one';
    message = `${quote(selector)} is ${spell(candidates[0])}, which is ${subject}; ${hint}`;
  } else if (candidates.length > 0) {
    const hint = target.partial
      ? 'give a selector'
      : 'give its whole text or a selector, or allow a part with `partial`';
    message = `${subject} is called just ${quote(selector)}, though that is in ${candidates.map(spell).join(', ')}; ${hint}`;
  }
  return problem('ELEMENT_NOT_FOUND', message, facts);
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

/**
 * @param {Element} element
 * @param {Element} cover
 */
function covered(element, cover) {
  const message = `${mention(element)} is covered by ${mention(cover)}, so it was not used; close that first`;
  return problem('ELEMENT_NOT_VISIBLE', message, {
    element: describe(element),
    coveredBy: describe(cover),
  });
}
