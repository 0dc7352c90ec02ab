// What the browser does outside the page's picture, and a live view must therefore do itself:
// pickers and the clipboard.

/** With these a picker fits in one message. */
const MAX_PICKER_OPTIONS = 1000;
const MAX_OPTION_CHARS = 60;
/** A change of the clipboard that is older than this was not the viewer's doing. */
const RECENT_COPY_MS = 3000;

/** @type {{at: number, event?: Event} | undefined} A copy of nothing counts only if the page has answered its event. */
let lastCopy;

/** @param {Event} event */
function noteCopy(event) {
  if (!event.isTrusted || focusedElement()?.matches('[type=password]')) return;
  const hasCopied = event.type === 'clipboardchange' || String(getSelection()) !== '';
  lastCopy = { at: performance.now(), event: hasCopied ? undefined : event };
}

function listenForCopies() {
  for (const type of ['copy', 'cut']) addEventListener(type, noteCopy, { capture: true });
  // This alone tells of a page's own button for copying. Only a secure page has a `clipboard`.
  navigator.clipboard?.addEventListener('clipboardchange', noteCopy);
}

/** @param {HTMLSelectElement | HTMLInputElement} field */
function describePicker(field) {
  const common = { name: cut(nameOf(field), MAX_QUOTED_CHARS), rect: rectOf(field) };
  if (field instanceof HTMLInputElement) {
    const [min, max, step] = [field.min, field.max, field.step].map((text) =>
      cut(text, MAX_QUOTED_CHARS),
    );
    return { ...common, kind: field.type, value: field.value, min, max, step };
  }
  const shown = [...field.options].filter((option) => getComputedStyle(option).display !== 'none');
  const options = shown.slice(0, MAX_PICKER_OPTIONS).map((option) => ({
    value: String(option.index),
    label: cut(collapse(option.label), MAX_OPTION_CHARS),
    group: cut(option.closest('optgroup')?.label ?? '', MAX_OPTION_CHARS / 2) || undefined,
    disabled: option.matches(':disabled') || undefined,
  }));
  return {
    ...common,
    kind: 'select',
    value: String(field.selectedIndex),
    options,
    more: shown.length - options.length,
  };
}

/**
 * The picker that is open in this document or its frames, and whether something was copied there
 * since the last look.
 * @returns {{picker?: {frame: string, key: number, shown: object}, hasCopied: boolean}}
 */
function lookForPrompts() {
  // `document.open()` removes all listeners.
  listenForCopies();
  const isRecent = lastCopy !== undefined && performance.now() - lastCopy.at < RECENT_COPY_MS;
  const hasCopied = isRecent && lastCopy?.event?.defaultPrevented !== false;
  lastCopy = undefined;
  // With this appearance the page draws the list itself.
  const field = selectAnywhere('select:open, input:open')?.find(
    (it) => getComputedStyle(it).appearance !== 'base-select',
  );
  const isPicked =
    field instanceof HTMLSelectElement ||
    (field instanceof HTMLInputElement && PICKED_INPUTS.includes(field.type));
  const picker = isPicked
    ? { frame: around.name, key: keyOf(field), shown: describePicker(field) }
    : undefined;
  const all = [
    { picker, hasCopied },
    .../** @type {ReturnType<typeof lookForPrompts>[]} */ (Object.values(around.answers)),
  ];
  return { picker: all.find((it) => it.picker)?.picker, hasCopied: all.some((it) => it.hasCopied) };
}

/** @param {Element} field */
function isPickerOpen(field) {
  return field.matches(':open');
}

/**
 * As with the browser's own picker, the page hears nothing unless the value changes.
 * @param {HTMLSelectElement | HTMLInputElement} field
 * @param {string} value For a list, the option's index.
 */
function answerPicker(field, value) {
  if (field instanceof HTMLInputElement) {
    if (!acceptsValue(field, value))
      return problem('INVALID_PARAMS', 'the field cannot hold that value');
    return field.value === value ? null : pickValue(field, value);
  }
  const option = field.options[Number(value)];
  if (!option || option.matches(':disabled'))
    return problem('INVALID_PARAMS', 'the list no longer has that option');
  if (option.selected) return null;
  option.selected = true;
  announceChange(field);
  return null;
}

/**
 * @this {HTMLInputElement}
 * @param {Parameters<typeof giveFiles>[1]} files None if the viewer has cancelled.
 */
function answerFileChooser(files) {
  if (files.length > 0) giveFiles(this, files);
  else this.dispatchEvent(new Event('cancel', { bubbles: true }));
  return null;
}

listenForCopies();
