// What kind of thing an element is, and what state it is in.

/** A snapshot uses these roles. */
const TAG_ROLES = new Map([
  ['button', 'button'],
  ['summary', 'button'],
  ['textarea', 'textbox'],
  ['select', 'combobox'],
  ['img', 'img'],
  ['nav', 'navigation'],
  ['main', 'main'],
  ['h1', 'heading'],
  ['h2', 'heading'],
  ['h3', 'heading'],
  ['h4', 'heading'],
  ['h5', 'heading'],
  ['h6', 'heading'],
]);
const INPUT_ROLES = new Map([
  ['button', 'button'],
  ['submit', 'button'],
  ['reset', 'button'],
  ['image', 'button'],
  ['file', 'button'],
  ['checkbox', 'checkbox'],
  ['radio', 'radio'],
]);
/** A snapshot leaves these roles out or simplifies them. */
const FURTHER_ROLES = new Map([
  ['article', 'article'],
  ['aside', 'complementary'],
  ['dialog', 'dialog'],
  ['fieldset', 'group'],
  ['form', 'form'],
  ['header', 'banner'],
  ['footer', 'contentinfo'],
  ['hr', 'separator'],
  ['li', 'listitem'],
  ['ol', 'list'],
  ['ul', 'list'],
  ['option', 'option'],
  ['output', 'status'],
  ['p', 'paragraph'],
  ['progress', 'progressbar'],
  ['table', 'table'],
  ['td', 'cell'],
  ['th', 'columnheader'],
  ['tr', 'row'],
  ['iframe', 'iframe'],
  ['frame', 'iframe'],
  ['input number', 'spinbutton'],
  ['input range', 'slider'],
  ['input search', 'searchbox'],
  ['select select-multiple', 'listbox'],
]);
/** The controls that are named by the text on them. */
const PRESSABLE_ROLES = [
  'button',
  'link',
  'checkbox',
  'radio',
  'option',
  'switch',
  'tab',
  'menuitem',
  'menuitemcheckbox',
  'menuitemradio',
  'treeitem',
];
const WIDGET_ROLES = [
  ...PRESSABLE_ROLES,
  'textbox',
  'searchbox',
  'combobox',
  'listbox',
  'slider',
  'spinbutton',
];
const TICKED_ROLES = ['checkbox', 'radio', 'switch', 'menuitemcheckbox', 'menuitemradio'];

/** @param {Element} element */
function roleOf(element) {
  const explicit = collapse(element.getAttribute('role')).split(' ')[0];
  if (explicit) return cut(explicit, MAX_QUOTED_CHARS);
  if (element instanceof HTMLInputElement) return INPUT_ROLES.get(element.type) ?? 'textbox';
  if (element.localName === 'a' && element.hasAttribute('href')) return 'link';
  return isEditor(element) ? 'textbox' : (TAG_ROLES.get(element.localName) ?? '');
}

/** @param {Element} element */
function fullRoleOf(element) {
  const typed = element instanceof HTMLInputElement || element instanceof HTMLSelectElement;
  const key = typed ? `${element.localName} ${element.type}` : element.localName;
  return (element.hasAttribute('role') ? undefined : FURTHER_ROLES.get(key)) ?? roleOf(element);
}

/**
 * Whether it is the outermost element of an editable region, which is the one that takes the focus.
 * @param {Element} element
 */
function isEditor(element) {
  if (
    !(element instanceof HTMLElement) ||
    !element.isContentEditable ||
    element === document.documentElement
  )
    return false;
  return element === document.body || !element.parentElement?.isContentEditable;
}

/** @param {Element} element */
function isWidget(element) {
  return WIDGET_ROLES.includes(fullRoleOf(element));
}

/** @param {Element} element */
function isPressable(element) {
  return (
    PRESSABLE_ROLES.includes(fullRoleOf(element)) ||
    (element instanceof HTMLLabelElement && element.control !== null)
  );
}

/** @param {Element} element */
function isInteractable(element) {
  return isWidget(element) || element.matches('[onclick], [tabindex]:not([tabindex^="-"])');
}

/**
 * Whether a person would take the node for something to click.
 * @param {Node} node
 */
function looksClickable(node) {
  if (node instanceof Element && isWidget(node)) return true;
  const pressable = nearest(
    node,
    (it) => isPressable(it) || (it !== document.body && it.hasAttribute('onclick')),
  );
  return pressable !== undefined || getComputedStyle(elementOf(node)).cursor === 'pointer';
}

/** @param {Element} element */
function isBox(element) {
  const isInput =
    element instanceof HTMLInputElement && ['checkbox', 'radio'].includes(element.type);
  return isInput || element.hasAttribute('aria-checked') || TICKED_ROLES.includes(roleOf(element));
}

/** @param {Element} box */
function isTicked(box) {
  return box instanceof HTMLInputElement ? box.checked : isSet(box, 'aria-checked');
}

/**
 * @param {Element} element
 * @param {string} attribute
 */
function isSet(element, attribute) {
  return element.getAttribute(attribute) === 'true';
}

/** @param {Element} element */
function isDisabled(element) {
  const disables = (/** @type {Element} */ it) =>
    isSet(it, 'aria-disabled') || (it instanceof HTMLButtonElement && it.disabled);
  return element.matches(':disabled') || nearest(element, disables) !== undefined;
}

/**
 * What a field holds. A password is only said to be there.
 * @param {Element} element
 */
function heldValue(element) {
  if (isEditor(element)) return cut(visibleText(element), MAX_URL_CHARS);
  if (!('value' in element) || !holdsInput(element)) return undefined;
  const value = String(element.value);
  return element.matches('input[type=password]') && value ? '••••' : value;
}

/**
 * Returns the states that tell two controls of one name apart, without anything that was typed.
 * @param {Element} element
 */
function flagsOf(element) {
  const isMixed = element.matches('[type=checkbox]:indeterminate, [aria-checked=mixed]');
  return {
    checked: isBox(element) ? !isMixed && isTicked(element) : undefined,
    mixed: isMixed || undefined,
    pressed: element.matches('[aria-pressed=true]') || undefined,
    selected: element.matches('option:checked, [aria-selected=true]') || undefined,
    expanded: element.matches('details[open] > summary, [aria-expanded=true]') || undefined,
    disabled: isDisabled(element) || undefined,
  };
}

/** @param {Element} element */
function statesOf(element) {
  const role = fullRoleOf(element);
  return {
    value: isBox(element) || captionOf(element) ? undefined : heldValue(element),
    level:
      role === 'heading'
        ? Number(element.getAttribute('aria-level') ?? element.localName[1]) || 2
        : undefined,
    ...flagsOf(element),
    required: element.matches(':required, [aria-required=true]') || undefined,
    focused: (around.focused && element === focusedElement()) || undefined,
  };
}
