// Reads a page by what its elements mean: roles, names, links and forms.

const MAX_SHOWN = 200;
const FIELDS = 'input:not([type=hidden]), textarea, select, [contenteditable]:not([contenteditable=false])';
const WIDGET_ROLES = [
  'button', 'link', 'textbox', 'searchbox', 'checkbox', 'radio', 'combobox', 'listbox', 'option', 'slider',
  'spinbutton', 'switch', 'tab', 'menuitem', 'menuitemcheckbox', 'menuitemradio', 'treeitem',
];
/** Roles that are named by their author alone, never by all that is in them. */
const CONTAINER_ROLES = [
  'article', 'banner', 'complementary', 'contentinfo', 'dialog', 'form', 'group', 'list', 'main', 'navigation',
  'region', 'row', 'table',
];
/** The roles that a snapshot leaves out or simplifies. */
const FURTHER_ROLES = new Map([
  ['article', 'article'], ['aside', 'complementary'], ['dialog', 'dialog'], ['fieldset', 'group'], ['form', 'form'],
  ['header', 'banner'], ['footer', 'contentinfo'], ['hr', 'separator'], ['li', 'listitem'], ['ol', 'list'],
  ['ul', 'list'], ['option', 'option'], ['output', 'status'], ['p', 'paragraph'], ['progress', 'progressbar'],
  ['table', 'table'], ['td', 'cell'], ['th', 'columnheader'], ['tr', 'row'],
  ['input number', 'spinbutton'], ['input range', 'slider'], ['input search', 'searchbox'],
  ['select select-multiple', 'listbox'],
]);

/** @param {Element} element */
function fullRoleOf(element) {
  const typed = element instanceof HTMLInputElement || element instanceof HTMLSelectElement;
  const key = typed ? `${element.localName} ${element.type}` : element.localName;
  return (element.hasAttribute('role') ? undefined : FURTHER_ROLES.get(key)) ?? roleOf(element);
}

/** @param {Element} element */
function isExposed(element) {
  const shown = element instanceof HTMLOptionElement ? (element.closest('select') ?? element) : element;
  return isRendered(shown) && !element.closest('[aria-hidden=true]');
}

/** @param {Element} element */
function isInteractable(element) {
  return WIDGET_ROLES.includes(fullRoleOf(element)) || element.matches('[onclick], [tabindex]:not([tabindex^="-"])');
}

/**
 * What a field holds. A password is only said to be there.
 * @param {Element} element
 */
function heldValue(element) {
  if (!('value' in element) || !holdsInput(element)) return undefined;
  const value = String(element.value);
  return element.matches('input[type=password]') && value ? '••••' : value;
}

/** @param {Element | undefined} element */
function finding(element) {
  if (!element) return { found: false };
  const { tag, selector, text, name } = describe(element);
  return { found: true, element: { tag, text: text || cut(name, MAX_QUOTED_CHARS), selector, rect: rectOf(element) } };
}

/** @param {{text: string, role?: string, selector?: string}} params */
function findElement({ text, role, selector }) {
  if (role === undefined && selector === undefined) return finding(findByText(text));
  const among = selector === undefined ? elementsIn(document) : allMatches(selector);
  if ('problem' in among) return among;
  const fit = among.filter((it) => (role === undefined || fullRoleOf(it) === role.toLowerCase()) && isVisible(it));
  /** @param {(text: string) => boolean} test */
  const named = (test) => fit.find((element) => [nameOf(element), shownText(element)].some(test));
  const wanted = collapse(text).toLowerCase();
  return finding(named((name) => name.toLowerCase() === wanted) ?? named(matching(text)));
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
  const field = elementsIn(document).find((it) => {
    if (!it.matches(FIELDS) || roleOf(it) === 'button' || !isVisible(it)) return false;
    const labelled = label === undefined || [...labelsOf(it), nameOf(it)].some(matching(label));
    const hinted = placeholder === undefined || matching(placeholder)(it.getAttribute('placeholder'));
    return labelled && hinted && (name === undefined || it.getAttribute('name')?.toLowerCase() === name.toLowerCase());
  });
  if (!field) return { found: false };
  const facts = { tag: field.localName, type: typeOf(field), name: field.getAttribute('name') ?? '' };
  return { found: true, element: { ...facts, selector: selectorOf(field), rect: rectOf(field) } };
}

/** @param {Element} field */
function typeOf(field) {
  return 'type' in field ? String(field.type) : 'text';
}

/** @param {Element} element */
function statesOf(element) {
  const role = fullRoleOf(element);
  const ticks = ['checkbox', 'radio', 'switch'].includes(role);
  return {
    value: ticks || role === 'button' ? undefined : heldValue(element),
    level: role === 'heading' ? Number(element.getAttribute('aria-level') ?? element.localName[1]) || 2 : undefined,
    checked: ticks ? element.matches(':checked, [aria-checked=true]') : undefined,
    disabled: isDisabled(element) || undefined,
    required: element.matches(':required, [aria-required=true]') || undefined,
    focused: element.matches(':focus') || undefined,
  };
}

/** @param {{root?: string, maxDepth?: number, interactableOnly?: boolean}} params */
function readTree({ root = 'body', maxDepth = 5, interactableOnly = false }) {
  const top = firstMatch(root);
  if ('problem' in top) return top;
  let [nodeCount, truncated] = [1, false];
  /** @type {(parent: Element, depth: number) => object[]} */
  const nodesIn = (parent, depth) => [...childrenOf(parent)].flatMap((element) => {
    if (!(element instanceof Element) || !isExposed(element)) return [];
    const role = fullRoleOf(element);
    if (!role || (interactableOnly && !isInteractable(element))) return nodesIn(element, depth);
    truncated ||= depth > maxDepth || nodeCount >= MAX_VISITED;
    if (depth > maxDepth || nodeCount >= MAX_VISITED) return [];
    nodeCount++;
    const name = CONTAINER_ROLES.includes(role) ? labelsOf(element).find(Boolean) : nameOf(element);
    const children = nodesIn(element, depth + 1);
    const named = { role, name: cut(collapse(name), MAX_NAME_CHARS) || undefined };
    return [{ ...named, ...statesOf(element), children: children.length > 0 ? children : undefined }];
  });
  const own = top === document.body ? { role: 'WebArea', name: pageTitle() } : { role: fullRoleOf(top) || 'generic' };
  return { tree: { ...own, children: nodesIn(top, 1) }, nodeCount, truncated };
}

/**
 * The visible elements that can be used and, unless only those are wanted, that say something.
 * @param {boolean} interactableOnly
 */
function notableElements(interactableOnly) {
  /** @param {Element} element */
  const speaks = (element) => {
    return element.localName === 'img' || [...element.childNodes].some((it) => it instanceof Text && it.data.trim());
  };
  return elementsIn(document).filter((it) => (isInteractable(it) || (!interactableOnly && speaks(it))) && isVisible(it));
}

/** @param {{interactableOnly?: boolean, includeText?: boolean}} params */
function listVisible({ interactableOnly = false, includeText = true }) {
  const elements = notableElements(interactableOnly).filter(isInView).slice(0, MAX_SHOWN).map((element) => {
    const { tag, selector, text, name } = describe(element);
    const [role, interactable] = [fullRoleOf(element) || undefined, isInteractable(element)];
    const seen = { tag, selector, text: includeText ? text || name : undefined, rect: rectOf(element), role, interactable };
    if (!element.matches(FIELDS)) return seen;
    const [given, placeholder] = ['name', 'placeholder'].map((key) => element.getAttribute(key) ?? undefined);
    return { ...seen, type: typeOf(element), name: given, placeholder, value: heldValue(element) };
  });
  return { viewport: { width: innerWidth, height: innerHeight, scrollX, scrollY }, elements, count: elements.length };
}

function listLinks() {
  const anchors = elementsIn(document).filter((it) => it instanceof HTMLAnchorElement).filter((it) => it.href);
  const links = anchors.slice(0, MAX_SHOWN).map((link) => {
    return { href: cut(link.href, MAX_URL_CHARS), text: cut(nameOf(link), MAX_NAME_CHARS) };
  });
  return { links, count: links.length };
}

/** @param {HTMLInputElement} field */
function describeField(field) {
  const { name, type, required, validationMessage } = field;
  return {
    name, type, selector: selectorOf(field), label: collapse(labelsOf(field).find(Boolean)), value: heldValue(field),
    required, valid: !field.willValidate || field.validity.valid, disabled: isDisabled(field),
    checked: statesOf(field).checked, placeholder: field.placeholder, readonly: field.readOnly, validationMessage,
  };
}

/**
 * A field shadows the form's property of the same name, so none is read directly.
 * @param {HTMLFormElement} form
 */
function describeForm(form) {
  /** @param {string} name */
  const own = (name) => Reflect.get(HTMLFormElement.prototype, name, form);
  const controls = /** @type {HTMLInputElement[]} */ ([...own('elements')]);
  const inputs = controls.filter((it) => it.matches(FIELDS) && roleOf(it) !== 'button');
  const fields = inputs.map(describeField);
  const submit = controls.find((it) => it.type === 'submit');
  return {
    selector: selectorOf(form), action: own('action'), method: own('method').toUpperCase(), fields,
    isValid: fields.every((field) => field.valid),
    emptyRequired: inputs.filter((it) => it.validity.valueMissing).map((it) => it.name || selectorOf(it)),
    submitButton: submit ? { selector: selectorOf(submit), text: nameOf(submit), disabled: isDisabled(submit) } : null,
  };
}

/** @param {{selector?: string}} params */
function readForms({ selector }) {
  const near = selector === undefined ? undefined : firstMatch(selector);
  if (near && 'problem' in near) return near;
  const all = elementsIn(document).filter((it) => it instanceof HTMLFormElement);
  const forms = all.filter((form) => !near || holds(near, form) || holds(form, near)).map(describeForm);
  return { forms, formCount: forms.length };
}
