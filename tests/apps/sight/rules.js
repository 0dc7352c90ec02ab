// Where Drover is meant to differ from Playwright. Each rule has its reason, and a run counts how
// often it applied. A rule `applies` to some entries of the census, and gives the `change` that
// makes them what Drover should see.

export const CONTROL_RULES = [
  {
    reason: 'Playwright gives a <summary> no role, though a person presses it as a button',
    applies: ({ role, tag }) => !role && tag === 'summary',
    change: { role: 'button' },
  },
  {
    reason:
      'Playwright gives an editable element no role, though a person writes in it as in a textbox',
    applies: ({ role, tag }) => !role && tag !== 'summary',
    change: { role: 'textbox' },
  },
  {
    reason:
      'a snapshot has simple roles: an <input> for a search, a number or a range is a textbox',
    applies: ({ tag, type, hasOwnRole }) =>
      tag === 'input' && !hasOwnRole && ['search', 'number', 'range'].includes(type),
    change: { snapshotRole: 'textbox' },
  },
  {
    reason: 'a snapshot has simple roles: every <select> is a combobox',
    applies: ({ tag, role, hasOwnRole }) => tag === 'select' && !hasOwnRole && role === 'listbox',
    change: { snapshotRole: 'combobox' },
  },
  {
    reason: 'a snapshot never has the content of a <select>',
    applies: ({ tag }) => tag === 'option',
    change: { snapshotRole: null },
  },
];

export const TEXT_RULES = [
  {
    reason: 'Playwright judges the element, and is wrong about text in a slot that is hidden',
    applies: ({ visible, drawn, tag }) =>
      visible && !drawn && !['option', 'textarea'].includes(tag),
    change: { visible: false },
  },
  {
    reason:
      'Playwright takes text with an opacity of 0 for visible; a person does not, though it may still name a control',
    applies: ({ visible, drawn, transparent }) => visible && drawn && transparent,
    change: { isLeftOut: true },
  },
  {
    reason:
      'Playwright takes text above or left of the page for visible; a person does not, unless a part scrolls to it',
    applies: ({ visible, drawn, parked }) => visible && drawn && parked,
    change: { isLeftOut: true },
  },
  {
    reason:
      "the text of an <option> or a <textarea> is a field's value, which the browser draws in its own way",
    applies: ({ tag }) => ['option', 'textarea'].includes(tag),
    change: { isLeftOut: true },
  },
];

/** Returns the entries as the rules change them, and adds to the `counts` of their reasons. */
export function applyRules(rules, entries, counts) {
  return entries.map((entry) => {
    const fitting = rules.filter(({ applies }) => applies(entry));
    for (const { reason } of fitting) counts.add(reason);
    return Object.assign({ ...entry }, ...fitting.map(({ change }) => change));
  });
}
