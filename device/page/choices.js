// Fields that are picked from rather than typed into: boxes, lists and files.

/** @typedef {string | {value?: string, label?: string, index?: number}} Choice */

/**
 * Whether the box is ticked, unless a click cannot make it as it is wanted.
 * @param {Element} box
 * @param {boolean} wanted
 */
function tickOf(box, wanted) {
  if (!isBox(box))
    return problem('INVALID_PARAMS', `${mention(box)} is no checkbox or radio button; name one`);
  if (isTicked(box) && !wanted && ['radio', 'menuitemradio'].includes(roleOf(box))) {
    return problem(
      'INVALID_PARAMS',
      `${mention(box)} is a radio button; check another of its group instead`,
    );
  }
  return isTicked(box);
}

/**
 * @param {Element} box
 * @param {boolean} wanted
 */
function hasTick(box, wanted) {
  return isTicked(box) === wanted;
}

/**
 * It changes nothing.
 * @param {Element} list
 * @param {Choice[]} choices
 * @param {boolean} add
 */
function findOptions(list, choices, add) {
  if (!(list instanceof HTMLSelectElement)) {
    return problem(
      'INVALID_PARAMS',
      `${mention(list)} is no select element; if it is a drop-down, click it and then its option`,
    );
  }
  if (choices.length > 1 && !list.multiple)
    return problem('INVALID_PARAMS', `${mention(list)} takes one option; give one`);
  if (add && !list.multiple)
    return problem('INVALID_PARAMS', `${mention(list)} takes one option; leave out \`add\``);
  if (isDisabled(list)) return disabled(list);
  // A page that draws a drop-down of its own hides the real one beside that.
  if (!isRendered(list) && !(list.parentElement && isVisible(list.parentElement)))
    return hidden(list);
  const obstacle = checkUncovered(isVisible(list) ? list : (list.parentElement ?? list));
  if (obstacle) return obstacle;
  const options = [];
  for (const choice of choices) {
    const fitting = optionsFor(list, choice);
    const shown = cut(JSON.stringify(choice), MAX_NAME_CHARS);
    if (fitting.length === 0) {
      const available = [...list.options].slice(0, 50).map(describeOption);
      return problem(
        'ELEMENT_NOT_FOUND',
        `${mention(list)} has no option ${shown}; choose another`,
        { available },
      );
    }
    if (fitting.some((it) => it.value !== fitting[0].value)) {
      const values = fitting
        .slice(0, MAX_CANDIDATES)
        .map((it) => quote(it.value))
        .join(', ');
      return problem(
        'AMBIGUOUS_SELECTOR',
        `${mention(list)} has several options ${shown}; give one of their values: ${values}`,
      );
    }
    if (isDisabled(fitting[0])) return disabled(fitting[0]);
    options.push(describeOption(fitting[0]));
  }
  return options;
}

/**
 * @param {HTMLSelectElement} list
 * @param {Choice} choice
 */
function optionsFor(list, choice) {
  const options = [...list.options];
  if (typeof choice !== 'string') {
    return options.filter((it) =>
      Object.entries(choice).every(([key, value]) => Reflect.get(it, key) === value),
    );
  }
  const phrase = new Phrase(choice);
  /** @type {((option: HTMLOptionElement) => boolean)[]} */
  const tests = [
    (it) => it.value === choice,
    (it) => it.label === choice,
    (it) => phrase.fit(it.label) === FIT.whole,
  ];
  return tests.map((test) => options.filter(test)).find((fitting) => fitting.length > 0) ?? [];
}

/** @param {HTMLOptionElement} option */
function describeOption({ value, label }) {
  return { value, text: label };
}

/** @param {HTMLSelectElement} list */
function chosenValues(list) {
  return JSON.stringify([...list.selectedOptions].map((it) => it.value).sort());
}

/** This is what the list that was last chosen from had before, and was to have. */
let lastChoice = { before: '', wanted: '' };

/**
 * False if the page has put the earlier choice back. A list of commands returns to its empty
 * heading, and that is no refusal.
 * @param {HTMLSelectElement} list
 */
function hasChosen(list) {
  const now = chosenValues(list);
  return now === lastChoice.wanted || now !== lastChoice.before || now === '[""]';
}

/**
 * Gives the options that a list of several choices has lost by it.
 * @param {HTMLSelectElement} list
 * @param {Choice[]} choices
 * @param {boolean} add
 */
function selectOptions(list, choices, add) {
  const found = findOptions(list, choices, add);
  if ('problem' in found) return found;
  const [before, earlier] = [chosenValues(list), [...list.selectedOptions]];
  if (!add) list.selectedIndex = -1;
  for (const choice of choices) optionsFor(list, choice)[0].selected = true;
  lastChoice = { before, wanted: chosenValues(list) };
  const lost = list.multiple
    ? earlier.filter((option) => !option.selected).map(describeOption)
    : [];
  announceChange(list);
  return lost;
}

/**
 * @param {Element} input
 * @param {number} count
 */
function checkFileInput(input, count) {
  if (
    !(input instanceof HTMLInputElement) ||
    input.type !== 'file' ||
    (count > 1 && !input.multiple)
  ) {
    return problem('INVALID_PARAMS', `${mention(input)} is no file input, or takes only one file`);
  }
  return isDisabled(input) ? disabled(input) : null;
}

/**
 * @param {HTMLInputElement} input
 * @param {{name: string, data: string, mimeType: string}[]} files
 */
function giveFiles(input, files) {
  const transfer = new DataTransfer();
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

/** @param {Element} element */
function focusTarget(element) {
  const control =
    controlFor(element, 'field') ??
    (element instanceof HTMLLabelElement ? element.control : null) ??
    element;
  if (control instanceof HTMLElement || control instanceof SVGElement) control.focus();
  return control.matches(':focus-within') ? null : hidden(control);
}
