// What an element is and is called. The files of this folder share one scope, in an isolated world.

/** @typedef {{problem: {code: string, message: string, diagnostics?: object}}} Problem */

const MAX_NAME_CHARS = 256;
const MAX_QUOTED_CHARS = 100;

/** @type {Record<string, string | undefined>} */
const TAG_ROLES = {
  button: 'button', summary: 'button', textarea: 'textbox', select: 'combobox', img: 'img', nav: 'navigation',
  main: 'main', h1: 'heading', h2: 'heading', h3: 'heading', h4: 'heading', h5: 'heading', h6: 'heading',
};

/** @type {Record<string, string | undefined>} */
const INPUT_ROLES = {
  button: 'button', submit: 'button', reset: 'button', image: 'button', checkbox: 'checkbox', radio: 'radio',
};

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
  return text ? text.replace(/\s+/g, ' ').trim() : '';
}

/**
 * Never leaves half of a surrogate pair.
 * @param {string} text
 * @param {number} length
 */
function cut(text, length) {
  return text.length > length ? text.slice(0, length).replace(/[\ud800-\udbff]$/, '') : text;
}

/**
 * @param {Element} element
 * @returns {boolean}
 */
function isRendered(element) {
  if (element.checkVisibility({ visibilityProperty: true })) return true;
  // Such an element has no box, though its children do.
  const style = getComputedStyle(element);
  const parent = parentOf(element);
  const shown = style.display === 'contents' && style.visibility === 'visible';
  return shown && (parent === null || isRendered(parent));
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
 * The text in an element, without that of fields.
 * @param {Element} element
 * @returns {string}
 */
function ownText(element) {
  if (holdsInput(element)) return '';
  let text = '';
  for (const child of childrenOf(element)) {
    if (child instanceof Text) {
      text += child.data;
    } else if (child instanceof Element && isRendered(child) && child.getAttribute('aria-hidden') !== 'true') {
      const inline = child.localName !== 'br' && getComputedStyle(child).display === 'inline';
      text += inline ? ownText(child) : ` ${ownText(child)} `;
    }
    // Enough to fill a name and to show that it was cut.
    if (text.length > MAX_NAME_CHARS && collapse(text).length > MAX_NAME_CHARS) break;
  }
  return text;
}

/** @param {Element} element */
function roleOf(element) {
  const explicit = collapse(element.getAttribute('role')).split(' ')[0];
  if (explicit) return cut(explicit, MAX_QUOTED_CHARS);
  if (element instanceof HTMLInputElement) return INPUT_ROLES[element.type] ?? 'textbox';
  if (element.localName === 'a' && element.hasAttribute('href')) return 'link';
  if (holdsInput(element) && element.hasAttribute('contenteditable')) return 'textbox';
  return Object.hasOwn(TAG_ROLES, element.localName) ? (TAG_ROLES[element.localName] ?? '') : '';
}

/**
 * @param {Element} element
 * @returns {string}
 */
function labelledBy(element) {
  const ids = element.getAttribute('aria-labelledby');
  const labels = ids ? collapse(ids).split(' ').map((id) => rootOf(element).getElementById(id)) : [];
  return labels.map((label) => (label ? ownText(label) : '')).join(' ');
}

/**
 * The browser searches the whole document for these, so it is asked only if there can be any.
 * @param {Element} element
 */
function labelElements(element) {
  const mayHave = 'labels' in element && (element.hasAttribute('id') || element.closest('label'));
  return mayHave && element.labels instanceof NodeList ? /** @type {Element[]} */ ([...element.labels]) : [];
}

/** @param {Element} element */
function nameOf(element) {
  const titled = element.childElementCount > 0 && !holdsInput(element);
  return (
    collapse(labelledBy(element)) ||
    collapse(element.getAttribute('aria-label')) ||
    collapse(labelElements(element).map(ownText).join(' ')) ||
    collapse(element.getAttribute('alt')) ||
    collapse(element.getAttribute('placeholder')) ||
    collapse(titled ? element.querySelector(':scope > title, :scope > svg > title')?.textContent : '') ||
    collapse(captionOf(element) || ownText(element))
  );
}

/**
 * The words on an `input` that is a button. Its author wrote them, so they are no one's input.
 * @param {Element} element
 */
function captionOf(element) {
  return element instanceof HTMLInputElement && INPUT_ROLES[element.type] === 'button' ? element.value : '';
}

/**
 * A CSS selector that matches the element.
 * @param {Element} element
 * @returns {string}
 */
function selectorOf(element) {
  const id = `#${CSS.escape(element.getAttribute('id') ?? '')}`;
  const root = rootOf(element);
  const entry = root instanceof ShadowRoot ? `${selectorOf(root.host)} >>> ` : '';
  if (id !== '#' && root.querySelector(id) === element) return entry + id;
  const tag = CSS.escape(element.localName);
  const parent = element.parentElement;
  if (element === document.body || !(parent || entry)) return tag;
  const alike = [...(parent ?? root).children].filter((sibling) => sibling.localName === element.localName);
  const own = tag + (alike.length > 1 ? `:nth-of-type(${alike.indexOf(element) + 1})` : '');
  return `${parent ? selectorOf(parent) : `${entry}:host`} > ${own}`;
}

/** @param {Element} element */
function rectOf(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return { x, y, width, height };
}

/**
 * Whether the element is drawn and takes up room.
 * @param {Element} element
 */
function isVisible(element) {
  const { width, height } = element.getBoundingClientRect();
  return isRendered(element) && ((width > 0 && height > 0) || getComputedStyle(element).display === 'contents');
}

/** @param {Element} element */
function isDisabled(element) {
  return element.matches(':disabled') || element.closest('button:disabled, [aria-disabled=true]') !== null;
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
 * The element as an error message names it.
 * @param {Element} element
 */
function mention(element) {
  const { tag, selector, name } = describe(element);
  return `<${tag}> ${selector}${name ? ` (${JSON.stringify(cut(name, MAX_QUOTED_CHARS))})` : ''}`;
}
