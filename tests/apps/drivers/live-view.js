// The driver of ../driver.js for a person at the console's live view. All that it does, it does
// with the console's mouse and keyboard. Jobs that only read are its eyes: they say where on the
// picture a thing is.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';

import { DESK, Person } from '../../harness/person.js';
import { STEP_MS } from '../driver.js';

/** How long a person takes between two moves. */
const PACE_MS = 200;
/** The calendar's icon is this far from the right edge of a date field. */
const ICON_PIXELS = 10;

export async function startLiveView(t, drover) {
  const person = await Person.owner(t, drover.fleet);
  const { page } = person;
  await person.follow('lab-1');
  await person.click('Take control');
  await page.locator('canvas[data-live=true]').waitFor();
  const [hands, picker] = [
    page.locator('.hands'),
    page.getByRole('group', { name: 'The page’s picker' }),
  ];

  const isCss = ({ selector }) => /^[#.[]/.test(selector);
  const bySelector = ({ selector, nth }) => drover.call('query-selector', { selector, nth });
  const asThing = (target) =>
    isCss(target) || target.nth
      ? bySelector(target)
      : drover.call('find-element', { text: target.selector });
  const asField = (target) =>
    isCss(target) ? bySelector(target) : drover.call('find-input', { label: target.selector });

  async function onPicture(x, y) {
    const box = await hands.boundingBox();
    return [box.x + (x / DESK.width) * box.width, box.y + (y / DESK.height) * box.height];
  }

  /** Turns the wheel until the element is in view, and waits for it to be still. */
  async function spot(target, look) {
    let last;
    for (const deadline = Date.now() + STEP_MS; Date.now() < deadline; await sleep(PACE_MS)) {
      await drover.see(target);
      const { element, document } = await look(target);
      const middle = element && element.rect.y + element.rect.height / 2;
      if (middle < 0 || middle > DESK.height) {
        await page.mouse.move(...(await onPicture(element.rect.x + 1, DESK.height / 2)));
        await page.mouse.wheel(0, middle - DESK.height / 2);
      } else if (element && isDeepStrictEqual([element, document], last)) {
        return element;
      }
      last = [element, document];
    }
    return assert.fail(`${target.selector} did not come to rest in view`);
  }

  async function clickIn({ x, y, width, height }, fromRight = width / 2) {
    await page.mouse.click(...(await onPicture(x + width - fromRight, y + height / 2)));
    await sleep(PACE_MS);
  }

  async function press(key) {
    await page.keyboard.press(key);
    await sleep(PACE_MS);
  }

  async function type(text) {
    for (const [index, line] of text.split('\n').entries()) {
      if (index > 0) await page.keyboard.press('Enter');
      await page.keyboard.type(line);
    }
    await sleep(PACE_MS);
  }

  return {
    name: 'The live view',
    type,
    press,
    see: drover.see,
    async go(url) {
      const before = (await drover.call('get-current-url', {})).document;
      await person.role('textbox', 'Address').fill(url);
      await page.keyboard.press('Enter');
      for (
        const deadline = Date.now() + STEP_MS;
        (await drover.call('get-current-url', {})).document === before;
        await sleep(PACE_MS)
      ) {
        assert(Date.now() < deadline, `${url} did not open`);
        if (await person.role('button', 'Leave').isVisible()) await person.click('Leave');
      }
    },
    click: async (target) => clickIn((await spot(target, asThing)).rect),
    async fill(target, text) {
      await clickIn((await spot(target, asField)).rect, ICON_PIXELS * 6);
      await press('Control+a');
      await type(text);
    },
    async choose(target, option) {
      const list = await spot(target, asField);
      // A list of several lines is drawn by the page.
      if (list.attributes?.multiple !== undefined)
        return clickIn(
          (await spot({ selector: `${target.selector} >>> ${option}` }, bySelector)).rect,
        );
      await clickIn(list.rect);
      return picker.getByRole('option', { name: option, exact: true }).click();
    },
    async setDate(target, date) {
      const { rect } = await spot(target, asField);
      // A library pads its field, so a person looks for the icon further in.
      for (let fromRight = ICON_PIXELS; !(await picker.isVisible()); fromRight += ICON_PIXELS) {
        assert(fromRight < rect.width / 2, 'no calendar has opened');
        await clickIn(rect, fromRight);
        await picker.waitFor({ timeout: 5 * PACE_MS }).catch(() => {});
      }
      await picker.locator('input').fill(date);
      await picker.getByRole('button', { name: 'Set' }).click();
    },
    async tick(target, on) {
      const box = await spot(target, asThing);
      const { tree } = await drover.call('get-accessibility-tree', { interactableOnly: true });
      const within = (node) => [node, ...(node.children ?? []).flatMap(within)];
      const node = within(tree).find(
        ({ name, checked }) =>
          checked !== undefined && name?.replace(/[\s:*]+$/, '') === target.selector,
      );
      if (node.checked !== on) await clickIn(box.rect);
    },
    async upload(target, path) {
      await clickIn((await spot(target, asThing)).rect);
      const [chooser] = await Promise.all([
        page.waitForEvent('filechooser'),
        picker.locator('input').click(),
      ]);
      await chooser.setFiles(path);
      await picker.waitFor({ state: 'detached' });
    },
    miss: async ({ selector }) => assert.equal((await bySelector({ selector })).found, false),
  };
}
