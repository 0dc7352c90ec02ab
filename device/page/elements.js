// What an element is called, and how replies describe it. The files of this folder share one scope,
// in an isolated world.

/** @typedef {{problem: {code: string, message: string, diagnostics?: object}}} Problem */

const MAX_NAME_CHARS = 256;
const MAX_QUOTED_CHARS = 100;
/** Soft hyphens and spaces of no width. They only say where a line may break. */
const NO_WIDTH = /[\u00ad\u200b\ufeff]/g;

/**
 * @param {string} code
 * @param {string} message
 * @param {object} [diagnostics]
 * @returns {Problem}
 */
function problem(code, message, diagnostics) {
  return { problem: { code, message, diagnostics } };
}

/** @param {string | null | undefined} text */
function collapse(text) {
  return text ? text.replace(NO_WIDTH, '').replace(/\s+/g, ' ').trim() : '';
}

/**
 * It never leaves half of a surrogate pair.
 * @param {string} text
 * @param {number} length
 */
function cut(text, length) {
  return text.length > length ? text.slice(0, length).replace(/[\ud800-\udbff]$/, '') : text;
}

/**
 * Whether what is inside the element was entered by someone, and may be a secret.
 * @param {Element} element
 */
function holdsInput(element) {
  const editable = element instanceof HTMLElement && element.isContentEditable;
  return editable || ['input', 'textarea', 'select'].includes(element.localName);
}

/**
 * Returns the text in an element, without that of fields.
 * @param {Element} element
 * @param {boolean} [withNames] A picture or an icon in it then counts as the words that stand for it.
 * @returns {string}
 */
function ownText(element, withNames = false) {
  if (holdsInput(element) || isFrame(element)) return '';
  let text = '';
  for (const child of childrenOf(element)) {
    if (child instanceof Text) {
      text += child.data;
    } else if (child instanceof Element && isRendered(child) && !isAriaHidden(child)) {
      // The items under an item of a tree are no part of its name.
      if (withNames && child.getAttribute('role') === 'group') continue;
      const name = withNames && !holdsInput(child) && (givenName(child) || svgTitle(child));
      const inline =
        child.localName !== 'br' &&
        ['inline', 'contents'].includes(getComputedStyle(child).display);
      const inner = name || ownText(child, withNames);
      text += inline ? inner : ` ${inner} `;
    }
    // This is enough to fill a name and to show that it was cut.
    if (text.length > MAX_NAME_CHARS && collapse(text).length > MAX_NAME_CHARS) break;
  }
  return text;
}

/**
 * Its text with any that its style adds, such as the star of a field that is required.
 * @param {Element} label
 */
function labelText(label) {
  const [before, after] = ['::before', '::after'].map(
    (part) => /^"(.*)"$/.exec(getComputedStyle(label, part).content)?.[1],
  );
  return [before, ownText(label, true), after].filter(Boolean).join(' ');
}

/** @param {Element} element */
function givenName(element) {
  return collapse(element.getAttribute('aria-label')) || collapse(element.getAttribute('alt'));
}

/** @param {Element} element */
function svgTitle(element) {
  return element instanceof SVGElement
    ? collapse(element.querySelector(':scope > title')?.textContent)
    : '';
}

/**
 * Returns the elements that its `aria-labelledby` names.
 * @param {Element} element
 */
function labellers(element) {
  const ids = element.getAttribute('aria-labelledby');
  return ids
    ? collapse(ids)
        .split(' ')
        .flatMap((id) => rootOf(element).getElementById(id) ?? [])
    : [];
}

/** @param {Element} element */
function labelledBy(element) {
  return labellers(element)
    .map((label) => givenName(label) || labelText(label))
    .join(' ');
}

/**
 * The browser searches the whole document for these, so it is asked only if there can be any.
 * @param {Element} element
 * @returns {Element[]}
 */
function labelElements(element) {
  // A web component that is a form's field has labels too, but does not list them.
  const isComponent = element.localName.includes('-');
  if (
    !('labels' in element || isComponent) ||
    !(element.hasAttribute('id') || element.closest('label'))
  )
    return [];
  if (isComponent)
    return [...rootOf(element).querySelectorAll('label')].filter(
      (label) => label.control === element,
    );
  return 'labels' in element && element.labels instanceof NodeList
    ? /** @type {Element[]} */ ([...element.labels])
    : [];
}

/** @param {Element} element */
function nameOf(element) {
  return (
    collapse(labelledBy(element)) ||
    collapse(element.getAttribute('aria-label')) ||
    collapse(labelElements(element).map(labelText).join(' ')) ||
    collapse(element.getAttribute('alt')) ||
    collapse(element.getAttribute('placeholder')) ||
    svgTitle(element) ||
    collapse(captionOf(element) || ownText(element, true)) ||
    collapse(element.getAttribute('title')) ||
    collapse(isPressable(element) ? element.querySelector('[title]')?.getAttribute('title') : '')
  );
}

/**
 * The words on an `input` that is a button. Its author or the browser wrote them, so they are no
 * one's input.
 * @param {Element} element
 */
function captionOf(element) {
  if (
    !(element instanceof HTMLInputElement) ||
    !['button', 'submit', 'reset'].includes(element.type)
  )
    return '';
  return element.getAttribute('value') ?? { submit: 'Submit', reset: 'Reset' }[element.type] ?? '';
}

/**
 * Returns a selector that matches the element, from the document in which the job began.
 * @param {Element} element
 */
function selectorOf(element) {
  return around.selector + localSelector(element);
}

/**
 * @param {Element} element
 * @returns {string}
 */
function localSelector(element) {
  const id = `#${CSS.escape(element.getAttribute('id') ?? '')}`;
  const root = rootOf(element);
  const entry = root instanceof ShadowRoot ? localSelector(root.host) + ENTER : '';
  if (id !== '#' && root.querySelector(id) === element) return entry + id;
  const tag = CSS.escape(element.localName);
  const parent = element.parentElement;
  if (element === document.body || !(parent || entry)) return tag;
  const alike = [...(parent ?? root).children].filter(
    (sibling) => sibling.localName === element.localName,
  );
  const own = tag + (alike.length > 1 ? `:nth-of-type(${alike.indexOf(element) + 1})` : '');
  return `${parent ? localSelector(parent) : `${entry}:host`} > ${own}`;
}

/** @param {Element} element */
function describe(element) {
  return {
    tag: cut(element.localName, MAX_QUOTED_CHARS),
    role: roleOf(element),
    name: cut(nameOf(element), MAX_NAME_CHARS),
    selector: cut(selectorOf(element), 4 * MAX_NAME_CHARS),
    text: cut(collapse(ownText(element)), MAX_QUOTED_CHARS),
  };
}

/**
 * Returns the element as an error message names it.
 * @param {Element} element
 */
function mention(element) {
  return spell(describe(element));
}

/** @param {ReturnType<typeof describe>} description */
function spell({ tag, selector, name }) {
  return `<${tag}> ${selector}${name ? ` (${JSON.stringify(cut(name, MAX_QUOTED_CHARS))})` : ''}`;
}
