// Reads forms: their fields, those of web components too, and whether they could be sent.

const FIELDS =
  'input:not([type=hidden]), textarea, select, [contenteditable]:not([contenteditable=false])';

/** @param {Element} element */
function isFormField(element) {
  return element.matches(
    'input:not([type=hidden], [type=button], [type=submit], [type=reset], [type=image]), textarea, select',
  );
}

/**
 * Many pages tie a label to its field only by putting the two in a box of their own.
 * @param {HTMLLabelElement} label One that has no control.
 */
function fieldBeside(label) {
  const group = label.parentElement ? elementsIn(label.parentElement) : [];
  const fields = group.filter(isFormField);
  return fields.length === 1 && group.filter((it) => it.localName === 'label').length === 1
    ? fields[0]
    : undefined;
}

/**
 * @param {Element} field A field of the browser's own, or a web component that takes part in forms.
 */
function describeField(field) {
  const isComponent = !isFormField(field);
  const inner = /** @type {HTMLInputElement | undefined} */ (
    isComponent ? elementsIn(field).find(isFormField) : field
  );
  // A component that does not take part in forms names the field that it draws.
  const named = nearest(field, (it) =>
    it === field ? it.hasAttribute('name') : it.shadowRoot !== null && it.hasAttribute('name'),
  );
  const required = field.hasAttribute('required') || inner?.required === true;
  const valid = !field.matches(':invalid');
  const value = inner && heldValue(inner);
  return {
    name: named?.getAttribute('name') ?? '',
    type: inner?.type ?? field.localName,
    selector: selectorOf(field),
    label: collapse(labelsOf(field).find(Boolean) ?? (inner && labelsOf(inner).find(Boolean))),
    value,
    required,
    valid,
    disabled: isDisabled(field),
    checked: flagsOf(inner ?? field).checked,
    placeholder: inner?.placeholder,
    readonly: inner?.readOnly,
    validationMessage: inner?.validationMessage,
    isMissing: !valid && (inner?.validity.valueMissing || (isComponent && !value)),
  };
}

/**
 * A field shadows the form's property of the same name, so none is read directly.
 * @param {HTMLFormElement} form
 */
function describeForm(form) {
  /** @param {string} name */
  const own = (name) => Reflect.get(HTMLFormElement.prototype, name, form);
  const listed = /** @type {Element[]} */ ([...own('elements')]);
  const components = listed.filter((it) => it.localName.includes('-'));
  const all = elementsIn(document);
  const controls = all.filter((it) => {
    if (listed.includes(it)) return true;
    const isDrawnByComponent =
      rootOf(it) !== rootOf(form) &&
      it.matches('input, textarea, select, button') &&
      holds(form, it);
    return isDrawnByComponent && !components.some((component) => holds(component, it));
  });
  const described = controls
    .filter((it) => isFormField(it) || components.includes(it))
    .map(describeField);
  const submit = controls.find(
    (it) => it.matches('input, button') && Reflect.get(it, 'type') === 'submit',
  );
  return {
    selector: selectorOf(form),
    action: own('action'),
    method: own('method').toUpperCase(),
    fields: described.map((field) => ({ ...field, isMissing: undefined })),
    isValid: described.every((field) => field.valid),
    emptyRequired: described
      .filter((field) => field.isMissing)
      .map((field) => field.name || field.selector),
    submitButton: submit
      ? { selector: selectorOf(submit), text: nameOf(submit), disabled: isDisabled(submit) }
      : null,
  };
}

/** @param {Scope} scope */
function formsIn(scope) {
  return listAcrossFrames(
    (it) => (it instanceof HTMLFormElement ? describeForm(it) : undefined),
    Infinity,
    scope,
  );
}

function frameForms() {
  return formsIn(document);
}

/**
 * Returns the forms in, at or around the element.
 * @param {Element} element
 */
function readForms(element) {
  const outer = nearest(parentOf(element), (it) => it instanceof HTMLFormElement);
  const forms = formsIn(outer ?? element);
  return { forms, formCount: forms.length };
}
