// Keeps text from landing anywhere but in its field. A page may move the focus at any moment, and
// text follows the focus.

const TYPING_EVENTS = ['keydown', 'keypress', 'beforeinput', 'textInput'];
/** A box for one character of a code is narrower than this. */
const MAX_CODE_BOX_PIXELS = 80;

/**
 * @typedef {object} Typing
 * @property {HTMLElement | null} field None in a document that is to get no text at all.
 * @property {string} before What the field held.
 * @property {number} until A job that never ended must not cost a person their keyboard.
 * @property {boolean} [hasBegun]
 * @property {boolean} [landed] Of the latest text.
 */

/** @type {Typing | undefined} */
let typing;

/**
 * @param {HTMLElement | null} field
 * @param {number} durationMs
 */
function guardTyping(field, durationMs) {
  // `document.open()` removes all listeners.
  listenForTyping();
  typing = { field, before: field ? textIn(field) : '', until: performance.now() + durationMs };
  return null;
}

function endTyping() {
  typing = undefined;
  return null;
}

function listenForTyping() {
  for (const type of TYPING_EVENTS) addEventListener(type, screenTyping, { capture: true });
}

/** @param {Event} event */
function screenTyping(event) {
  if (!typing || !event.isTrusted || performance.now() > typing.until) return;
  const { field } = typing;
  const [target] = event.composedPath();
  if (field && target instanceof HTMLElement && typing.hasBegun && continuesIn(field, target))
    typing.field = target;
  if (typing.field && target instanceof Node && holds(editorOf(typing.field), target)) {
    typing.landed = true;
    return;
  }
  typing.landed = false;
  event.preventDefault();
  event.stopImmediatePropagation();
}

/**
 * Whether the page means the text to go on in another field: the next box of a code, or the same
 * field drawn anew.
 * @param {HTMLElement} field
 * @param {HTMLElement} next
 */
function continuesIn(field, next) {
  if (
    !(field instanceof HTMLInputElement && next instanceof HTMLInputElement) ||
    field.type !== next.type
  )
    return false;
  if (!field.isConnected) return field.id === next.id && field.name === next.name;
  const isCodeBox = field.value.length === 1 && field.offsetWidth < MAX_CODE_BOX_PIXELS;
  return isCodeBox || (field.maxLength > 0 && field.value.length >= field.maxLength);
}

/** Whether the latest text went into the field. If not, it went nowhere. */
function textLanded() {
  if (!typing?.field) throw new Error('no field is being typed in');
  const landed = typing.landed === true;
  typing.landed = false;
  typing.hasBegun ||= landed;
  return landed;
}

// This runs before the page's own scripts, so these listeners hear each event first.
listenForTyping();
