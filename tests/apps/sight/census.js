// Has Playwright list the controls and the texts of a page, through its shadow roots and its
// frames.

import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';

import { eventually } from '../../harness/fleet.js';

export const CONTROL_ROLES = [
  'button',
  'checkbox',
  'combobox',
  'link',
  'listbox',
  'menuitem',
  'menuitemcheckbox',
  'menuitemradio',
  'option',
  'radio',
  'searchbox',
  'slider',
  'spinbutton',
  'switch',
  'tab',
  'textbox',
  'treeitem',
];

const PAUSE_MS = 200;

/**
 * Reads again and again until two readings agree, since a menu or a dialog takes a moment to open.
 */
export async function settled(read) {
  let last = await read();
  await eventually('the page has stopped changing', async () => {
    await sleep(PAUSE_MS);
    const before = last;
    last = await read();
    return isDeepStrictEqual(before, last);
  });
  return last;
}

/**
 * Resolves with `controls`, `texts`, and the `labels` that attributes give to visible elements of
 * any kind.
 *
 * A control is whatever `getByRole` finds, or a summary or an editable element. It has a role, a
 * name, `checked`, `disabled`, `visible` if it takes up room, and the selectors of the `frames`
 * that it is in. A text is a text node. It has its `words`, `visible` if its element is, and
 * `whole` if that element has no other text. Both also have the facts that rules.js asks for.
 */
export async function takeCensus(page) {
  await settled(() => page.ariaSnapshot({ mode: 'ai', boxes: true }));
  const census = { controls: [], texts: [], labels: [] };
  await addFrame(census, page.mainFrame(), []);
  return census;
}

async function addFrame(census, frame, frames) {
  census.controls.push(...(await controlsIn(frame)).map((control) => ({ ...control, frames })));
  for (const visible of [true, false]) {
    const texts = await frame.locator('body, body *').filter({ visible }).evaluateAll(ownTexts);
    census.texts.push(...texts.map((text) => ({ ...text, visible })));
  }
  census.labels.push(
    ...(await frame.locator('body *').filter({ visible: true }).evaluateAll(labelsOf)),
  );
  for (const child of frame.childFrames()) {
    const element = await child.frameElement();
    if (await element.isVisible())
      await addFrame(census, child, [...frames, `#${await element.getAttribute('id')}`]);
  }
}

/** Every node of these trees. */
export const flatten = (nodes = []) => nodes.flatMap((node) => [node, ...flatten(node.children)]);

async function controlsIn(frame) {
  const nodes = flatten(await frame.locator('html').ariaSnapshotJSON({ boxes: true })).filter(
    ({ role }) => CONTROL_ROLES.includes(role),
  );
  const controls = [];
  for (const alike of groupBy(nodes, ({ role, name }) => `${role} ${name}`).values()) {
    const { role, name = '' } = alike[0];
    const facts = await frame
      .getByRole(role, { name: name || /^$/, exact: true })
      .evaluateAll(factsOf);
    for (const [index, { checked, disabled, box }] of alike.entries()) {
      controls.push({
        role,
        name,
        checked: checked === true,
        disabled: disabled === true,
        visible: box.width > 0 && box.height > 0,
        ...facts[index],
      });
    }
  }
  return [
    ...controls,
    ...(await frame
      .locator('summary, [contenteditable=true]')
      .filter({ visible: true })
      .evaluateAll(rolelessControls)),
  ];
}

export function groupBy(list, keyOf) {
  const groups = new Map();
  for (const item of list) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item]);
  return groups;
}

// The functions from here on run in the page.

function factsOf(elements) {
  return elements.map((element) => ({
    tag: element.localName,
    type: element.type,
    hasOwnRole: element.hasAttribute('role'),
  }));
}

function labelsOf(elements) {
  return elements.flatMap((element) =>
    ['aria-label', 'title', 'alt', 'placeholder'].flatMap(
      (name) => element.getAttribute(name) ?? [],
    ),
  );
}

function rolelessControls(elements) {
  return elements
    .filter((element) => !element.hasAttribute('role'))
    .map((element) => {
      const text = element.isContentEditable ? '' : element.textContent.replace(/\s+/g, ' ').trim();
      const name = element.getAttribute('aria-label') ?? text;
      return { name, checked: false, disabled: false, visible: true, tag: element.localName };
    });
}

function ownTexts(elements) {
  const tidy = (text) => text.replace(/\s+/g, ' ').trim();
  return elements
    .filter((element) => !element.matches('script, style'))
    .flatMap((element) => {
      const nodes = [...element.childNodes, ...(element.shadowRoot?.childNodes ?? [])];
      return nodes
        .filter((node) => node.nodeType === Node.TEXT_NODE && /[\p{L}\p{N}]/u.test(node.data))
        .map((node) => {
          const range = document.createRange();
          range.selectNode(node);
          const { width, height, right, bottom } = range.getBoundingClientRect();
          let holder = node.assignedSlot ?? element;
          const shown = getComputedStyle(holder).visibility === 'visible';
          while (getComputedStyle(holder).display === 'contents')
            holder = holder.assignedSlot ?? holder.parentElement ?? holder.getRootNode().host;
          const drawn = width > 0 && height > 0 && shown && holder.checkVisibility();
          const words = tidy(node.data);
          return {
            words,
            drawn,
            parked: right + scrollX <= 0 || bottom + scrollY <= 0,
            transparent: !holder.checkVisibility({ opacityProperty: true }),
            tag: element.localName,
            whole: !element.shadowRoot && tidy(element.textContent) === words,
          };
        });
    });
}
