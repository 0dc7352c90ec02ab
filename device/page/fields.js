// Readies a field for the text that the browser then enters, and sees what came of it.

const TEXT_INPUTS = ['text', 'search', 'url', 'tel', 'email', 'password'];
/** Fields whose value is picked rather than typed. */
const PICKED_INPUTS = ['date', 'time', 'datetime-local', 'month', 'week', 'color', 'range'];
/** How long a page may take to show a value that it was given. */
const VALUE_WAIT_MS = 500;
/** Nobody could read what is in a narrower one. */
const MIN_FIELD_PIXELS = 20;

/** @param {Element} element */
function isField(element) {
  return element instanceof HTMLElement && takesText(element, false);
}

/**
 * @param {HTMLElement} field
 * @param {boolean} append
 */
function takesText(field, append) {
  if (!(field instanceof HTMLInputElement))
    return field instanceof HTMLTextAreaElement || field.isContentEditable || isKeyCatcher(field);
  return (
    TEXT_INPUTS.includes(field.type) ||
    field.type === 'number' ||
    (!append && PICKED_INPUTS.includes(field.type))
  );
}

/**
 * Whether it is known to show what is typed into it. A terminal's catcher of keys may take a
 * password, and so may a closed shadow root.
 * @param {Element} element
 */
function showsText(element) {
  return (
    element instanceof HTMLElement &&
    isField(element) &&
    !isKeyCatcher(element) &&
    !isPassword(element)
  );
}

/**
 * A page may draw the dots itself, or have a button that takes them away.
 * @param {HTMLElement} field
 */
function isPassword(field) {
  return (
    field.matches('[type=password], [autocomplete*=password i]') ||
    getComputedStyle(field).getPropertyValue('-webkit-text-security') !== 'none'
  );
}

/**
 * Whether it only catches keys for a code editor, which draws the text elsewhere. It holds a scrap
 * of that at most.
 * @param {HTMLElement} field
 */
function isKeyCatcher(field) {
  if (!(field instanceof HTMLTextAreaElement))
    return !field.isContentEditable && Boolean(Reflect.get(field, 'editContext'));
  const { opacity, zIndex } = getComputedStyle(field);
  const isClippedAway =
    field.parentElement?.clientHeight === 0 &&
    getComputedStyle(field.parentElement).overflow === 'hidden';
  return (
    isRendered(field) &&
    (opacity === '0' || Number(zIndex) < 0 || field.offsetWidth < MIN_FIELD_PIXELS || isClippedAway)
  );
}

/**
 * An editor indents and closes brackets for text that is typed, and takes a paste as it is. This
 * one never touches the clipboard. Says whether the editor took it.
 * @param {HTMLElement} catcher
 * @param {string} text
 */
function pasteInto(catcher, text) {
  const clipboardData = new DataTransfer();
  clipboardData.setData('text/plain', text);
  return !catcher.dispatchEvent(
    new ClipboardEvent('paste', { clipboardData, bubbles: true, cancelable: true }),
  );
}

/** @param {HTMLElement} catcher */
function editorAround(catcher) {
  return (
    nearest(parentOf(catcher), (it) => it.clientHeight > 0 && it.clientWidth >= MIN_FIELD_PIXELS) ??
    catcher
  );
}

/**
 * Whether the editor around a key catcher has come to show the text's last line, where its caret
 * now is.
 * @param {HTMLElement} catcher
 * @param {string} text
 */
async function checkEditor(catcher, text) {
  const last = lettersOf(text.trimEnd().split('\n').at(-1) ?? '').slice(-MAX_QUOTED_CHARS);
  // An editor numbers its lines, so digits cannot tell whether it had this very text before.
  const [had, wanted] = [typing?.before ?? '', text].map((it) => lettersOf(it).replace(/\d/g, ''));
  const isShown = (/** @type {string} */ now) =>
    lettersOf(now).includes(last) && (now !== typing?.before || had === wanted);
  if (await soon(() => isShown(textIn(catcher)))) return null;
  return problem(
    'WEBVIEW_ERROR',
    `${mention(catcher)} was given the text, and its editor does not show it; look at the page`,
  );
}

/** @param {string} text */
function lettersOf(text) {
  return fold(text).replace(/[^\p{L}\p{N}]/gu, '');
}

/**
 * Whether keys would write something while this has the focus. A component's closed shadow root may
 * hide a field.
 * @param {Element} element
 */
function takesKeys(element) {
  const isClosed =
    element.localName.includes('-') && !element.shadowRoot && !element.hasAttribute('tabindex');
  const writes = isField(element) || element instanceof HTMLSelectElement;
  return (isClosed || writes) && !element.matches('[readonly]');
}

/**
 * Gives the field the focus, if it can take the text. Says how the text is to go in.
 * @param {Element} field
 * @param {string} text
 * @param {boolean} append
 * @param {number} guardMs
 */
function readyField(field, text, append, guardMs) {
  if (!(field instanceof HTMLElement) || !takesText(field, append)) {
    const inner = elementsIn(field).filter(isField).find(isRendered);
    const other = inner ? `name a text field, such as ${selectorOf(inner)}` : 'name a text field';
    const hint = field instanceof HTMLSelectElement ? 'use `select-option`' : other;
    return problem('INVALID_PARAMS', `${mention(field)} takes no text this way; ${hint}`);
  }
  if (!isRendered(field)) return hidden(field);
  if (field.matches(':disabled, input[readonly], textarea[readonly]')) return disabled(field);
  const type = field instanceof HTMLInputElement ? field.type : '';
  const picked = PICKED_INPUTS.includes(type);
  if ((picked || type === 'number') && !acceptsValue(field, text)) {
    const { min, max, step } = /** @type {HTMLInputElement} */ (field);
    const hint =
      type === 'range'
        ? `give ${min || 0} to ${max || 100}, in steps of ${step || 1}`
        : 'correct it';
    return problem(
      'INVALID_PARAMS',
      `${mention(field)} is a ${type} field and cannot hold that value; ${hint}`,
    );
  }
  const kind = picked
    ? isRedrawnSlider(field)
      ? 'slider'
      : 'picked'
    : isKeyCatcher(field)
      ? 'catcher'
      : 'plain';
  return (
    checkUncovered(kind === 'catcher' ? editorAround(field) : field) ??
    focusField(field, append, guardMs) ??
    kind
  );
}

/**
 * Whether the page draws a slider of its own, and keeps this one out of sight for the keyboard.
 * @param {HTMLElement} field
 */
function isRedrawnSlider(field) {
  return field.matches('[type=range]') && nearest(field, isDot) !== undefined;
}

/**
 * Returns the keys that move a slider one step away and back.
 * @param {HTMLInputElement} slider
 */
function keysThereAndBack(slider) {
  return slider.valueAsNumber > Number(slider.min)
    ? ['ArrowDown', 'ArrowUp']
    : ['ArrowUp', 'ArrowDown'];
}

/**
 * The caret stays where it is, and the text comes as keys whatever kind of field it is.
 * @param {HTMLElement} field
 * @param {number} guardMs
 */
function readyFocusedField(field, guardMs) {
  guardTyping(field, guardMs);
  return 'plain';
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

/**
 * Within an editable region only the outermost element takes the focus.
 * @param {HTMLElement} field
 */
function editorOf(field) {
  return field.isContentEditable
    ? /** @type {HTMLElement} */ (nearest(field, isEditor) ?? field)
    : field;
}

/**
 * Guards the field, and selects its text or puts the caret after it.
 * @param {HTMLElement} field
 * @param {boolean} append
 * @param {number} guardMs
 */
function focusField(field, append, guardMs) {
  guardTyping(field, guardMs);
  editorOf(field).focus();
  if (focusedElement() !== editorOf(field)) {
    const message = `${mention(field)} does not take the focus, so nothing was entered; close any dialog over it`;
    return problem('ELEMENT_NOT_VISIBLE', message, { element: describe(field) });
  }
  if (isKeyCatcher(field)) return null;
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
 * @param {HTMLInputElement} field
 * @param {string} text
 */
function pickValue(field, text) {
  field.value = text;
  announceChange(field);
  return null;
}

/** @param {Element} field */
function announceChange(field) {
  field.dispatchEvent(new Event('input', { bubbles: true, composed: true }));
  field.dispatchEvent(new Event('change', { bubbles: true }));
}

/** @param {HTMLElement} field */
function textIn(field) {
  if (isKeyCatcher(field)) return visibleText(editorAround(field));
  const isPlain = field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement;
  return isPlain ? field.value : visibleText(field).replaceAll('\u00a0', ' ').replace(/\n$/, '');
}

/**
 * Waits a little for a page that shows a new value only once it has drawn itself again.
 * @param {() => boolean} isSo
 */
async function soon(isSo) {
  const deadline = performance.now() + VALUE_WAIT_MS;
  while (!isSo() && performance.now() < deadline) await nextFrame();
  return isSo();
}

/**
 * Whether the latest text has landed and, if that completes a replacement of the field's own, what
 * the field holds now.
 * @param {string | null} replacement
 * @param {boolean} cameAtOnce It came without a key.
 */
async function seeTyping(replacement, cameAtOnce) {
  if (!textLanded()) return { landed: false };
  if (cameAtOnce) {
    // A phone's keyboard ends its text so too. A date picker takes the text only then, and else
    // discards it later.
    const release = {
      key: 'Unidentified',
      keyCode: 229,
      which: 229,
      bubbles: true,
      composed: true,
    };
    typing?.field?.dispatchEvent(new KeyboardEvent('keyup', release));
  }
  const held = replacement === null ? null : await filledValue(replacement);
  return typeof held === 'object' && held !== null ? held : { landed: true, held };
}

/**
 * What the field holds after it was given this text in place of its own. A page may reformat that,
 * but not refuse it.
 * @param {string} wanted
 */
async function filledValue(wanted) {
  if (!typing?.field) throw new Error('no field is being typed in');
  const { field, before } = typing;
  const isSame = () =>
    wanted === ''
      ? lettersOf(textIn(field)) === ''
      : textIn(field) !== '' && lettersOf(textIn(field)) === lettersOf(wanted);
  if (await soon(() => textIn(field) !== before || isSame() || !field.isConnected)) {
    // An editor makes a paragraph of each line, and paragraphs are read with a blank line between
    // them.
    const lines = (/** @type {string} */ text) => text.replace(/\n+/g, '\n');
    return field.isContentEditable && lines(textIn(field)) === lines(wanted)
      ? wanted
      : textIn(field);
  }
  return problem(
    'WEBVIEW_ERROR',
    `${mention(field)} was given the text, and the page kept it as it was; check what the field takes`,
  );
}
