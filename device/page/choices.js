// Fields that are picked from rather than typed into: boxes, lists and files.

/** @typedef {string | {value?: string, label?: string, index?: number}} Choice */

/**
 * @param {Target} target
 * @param {boolean} wanted
 */
function tickOf(target, wanted) {
  const box = findControl(target);
  if ('problem' in box) return box;
  const isInput = box instanceof HTMLInputElement && ['checkbox', 'radio'].includes(box.type);
  if (!isInput && !box.hasAttribute('aria-checked')) {
    return problem('INVALID_PARAMS', `${mention(box)} is no checkbox or radio button; name one`);
  }
  const ticked = isInput ? box.checked : box.getAttribute('aria-checked') === 'true';
  if (ticked && !wanted && roleOf(box) === 'radio') {
    return problem('INVALID_PARAMS', `${mention(box)} is a radio button; check another of its group instead`);
  }
  // A box that its page has restyled is often hidden, and clicked through its label.
  const label = isInput && !isVisible(box) ? [...(box.labels ?? [])].find(isVisible) : undefined;
  return { ticked, label: label ? selectorOf(label) : null };
}

/**
 * @param {Target} target
 * @param {Choice[]} choices
 * @param {boolean} apply Otherwise it only sees that it could.
 */
function selectOptions(target, choices, apply) {
  const list = findControl(target);
  if ('problem' in list) return list;
  if (!(list instanceof HTMLSelectElement) || (choices.length > 1 && !list.multiple)) {
    return problem('INVALID_PARAMS', `${mention(list)} is no select element that takes so many options; name one`);
  }
  if (isDisabled(list)) return disabled(list);
  const options = [...list.options];
  /** @type {HTMLOptionElement[]} */
  const picked = [];
  for (const choice of choices) {
    const option = typeof choice === 'string'
      ? options.find((it) => it.value === choice) ?? options.find((it) => it.label === choice)
      : options.find((it) => Object.entries(choice).every(([key, value]) => Reflect.get(it, key) === value));
    if (!option) {
      const available = options.slice(0, 50).map(({ value, label }) => ({ value, text: label }));
      const shown = cut(JSON.stringify(choice), MAX_NAME_CHARS);
      return problem('ELEMENT_NOT_FOUND', `${mention(list)} has no option ${shown}; choose another`, { available });
    }
    if (isDisabled(option)) return disabled(option);
    picked.push(option);
  }
  if (apply) {
    list.selectedIndex = -1;
    for (const option of picked) option.selected = true;
    announceChange(list);
  }
  return picked.map(({ value, label }) => ({ value, text: label }));
}

/**
 * @param {Target} target
 * @param {number} count
 */
function chooseFileInput(target, count) {
  const input = findControl(target);
  if ('problem' in input) return input;
  if (!(input instanceof HTMLInputElement) || input.type !== 'file' || (count > 1 && !input.multiple)) {
    return problem('INVALID_PARAMS', `${mention(input)} is no file input, or takes only one file`);
  }
  if (isDisabled(input)) return disabled(input);
  chosenField = input;
  return null;
}

/** @param {{name: string, data: string, mimeType: string}[]} files */
function giveFiles(files) {
  const [input, transfer] = [/** @type {HTMLInputElement} */ (currentField()), new DataTransfer()];
  for (const { name, data, mimeType } of files) {
    const text = atob(data);
    const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
    transfer.items.add(new File([bytes], name, { type: mimeType }));
  }
  input.files = transfer.files;
  const given = [...transfer.files].map(({ name, size, type }) => ({ name, size, type }));
  announceChange(input);
  return { files: given };
}

/** @param {Target} target */
function focusTarget(target) {
  const element = findControl(target);
  if ('problem' in element) return element;
  if (element instanceof HTMLElement || element instanceof SVGElement) element.focus();
  return element.matches(':focus-within') ? null : hidden(element);
}
