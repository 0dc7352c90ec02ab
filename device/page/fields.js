// Readies a field for the text that the browser then enters.

const TEXT_INPUTS = ['text', 'search', 'url', 'tel', 'email', 'password'];
/** Fields whose value is picked rather than typed. */
const PICKED_INPUTS = ['date', 'time', 'datetime-local', 'month', 'week', 'color', 'range'];

/** @type {HTMLElement | undefined} */
let chosenField;

/**
 * A label stands for its control.
 * @param {Target} target
 */
function findControl(target) {
  const found = findTarget(target, false);
  return found instanceof HTMLLabelElement ? (found.control ?? found) : found;
}

/**
 * Changes nothing.
 * @param {Target} target
 * @param {string} text
 * @param {boolean} append
 */
function chooseField(target, text, append) {
  const field = findControl(target);
  if ('problem' in field) return field;
  if (!(field instanceof HTMLElement) || !takesText(field, append)) {
    return problem('INVALID_PARAMS', `${mention(field)} takes no text this way; name a text field`);
  }
  if (!isRendered(field)) return hidden(field);
  if (field.matches(':disabled, input[readonly], textarea[readonly]')) return disabled(field);
  const type = field instanceof HTMLInputElement ? field.type : '';
  const picked = PICKED_INPUTS.includes(type);
  if ((picked || type === 'number') && !acceptsValue(field, text)) {
    return problem('INVALID_PARAMS', `${mention(field)} is a ${type} field and cannot hold that value; correct it`);
  }
  chosenField = field;
  return { picked };
}

/**
 * @param {HTMLElement} field
 * @param {boolean} append
 */
function takesText(field, append) {
  if (!(field instanceof HTMLInputElement)) return field instanceof HTMLTextAreaElement || field.isContentEditable;
  return TEXT_INPUTS.includes(field.type) || (!append && ['number', ...PICKED_INPUTS].includes(field.type));
}

/**
 * Tries the value on a copy, since the browser alters one that does not suit the field.
 * @param {HTMLElement} field
 * @param {string} text
 */
function acceptsValue(field, text) {
  const copy = /** @type {HTMLInputElement} */ (field.cloneNode());
  copy.value = text;
  return copy.value.toLowerCase() === text.toLowerCase();
}

function currentField() {
  if (!chosenField) throw new Error('no field was chosen');
  return chosenField;
}

/**
 * Selects the field's text, or puts the caret after it.
 * @param {boolean} append
 */
function focusField(append) {
  const field = currentField();
  // Within an editable region only the outermost element takes focus.
  let host = field;
  while (field.isContentEditable && host.parentElement?.isContentEditable) host = host.parentElement;
  host.focus();
  if (rootOf(host).activeElement !== host) {
    const message = `${mention(field)} does not take the focus, so nothing was entered; close any dialog over it`;
    return problem('ELEMENT_NOT_VISIBLE', message, { element: describe(field) });
  }
  if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) {
    field.select();
    // Email fields have no `setSelectionRange`.
    if (append) getSelection()?.modify('move', 'forward', 'documentboundary');
  } else {
    getSelection()?.selectAllChildren(field);
    if (append) getSelection()?.collapseToEnd();
  }
  return null;
}

/**
 * A framework that watches the `value` property does so in the page's world, so it sees this as it
 * would a person's choice.
 * @param {string} text
 */
function pickValue(text) {
  const field = /** @type {HTMLInputElement} */ (currentField());
  field.value = text;
  announceChange(field);
  return null;
}

/** @param {Element} field */
function announceChange(field) {
  field.dispatchEvent(new Event('input', { bubbles: true, composed: true }));
  field.dispatchEvent(new Event('change', { bubbles: true }));
}

function fieldValue() {
  const field = currentField();
  return field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement ? field.value : field.innerText;
}
