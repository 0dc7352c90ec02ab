import assert from 'node:assert/strict';
import { test } from 'node:test';

import { eventually, Fleet, servePages } from '../harness/fleet.js';
import { HOSTILE, Person, SPELLED } from '../harness/person.js';

const SHOP = `<title>The shop</title><body style="margin: 0; height: 3000px; background: #08f; font: 40px sans-serif">
<input id=name style="position: absolute; left: 40%; top: 45vh; width: 20%; height: 10vh; font: inherit"
  onkeydown="event.key === 'Enter' && alert('Hello, ' + value)">
<script>console.error(${JSON.stringify(HOSTILE)}); fetch('/missing')</script>`;
const ODD = `<title>${HOSTILE.replaceAll('<', '&lt;')}</title><body style="background: #f00">`;

/** Waits until a picture's top left corner has a colour. */
function shows(canvas, [red, , blue]) {
  return eventually('the picture is of that page', async () => {
    const seen = await canvas.evaluate((picture) => {
      const copy = new OffscreenCanvas(9, 9).getContext('2d');
      copy.drawImage(picture, 0, 0);
      return [...copy.getImageData(8, 8, 1, 1).data];
    });
    return Math.abs(seen[0] - red) + Math.abs(seen[2] - blue) < 30;
  });
}

test('a device is watched and steered, with its tabs, console and network', async (t) => {
  const fleet = await Fleet.start(t, [], ['kiosk']);
  const site = await servePages(t, { '/shop': SHOP, '/odd': ODD });
  const read = async (expression) =>
    (await fleet.drover('browser', 'kiosk', 'evaluate', '--expression', expression)).results[0]
      .value.result;
  const person = await Person.ownerOverTls(t, fleet);
  const { page } = person;
  const [canvas, live] = [page.locator('canvas'), page.locator('canvas[data-live=true]')];
  await person.follow('kiosk');
  await live.waitFor();
  await person.fill('Address', `${site.replace('http://', '')}/shop`);
  await page.keyboard.press('Enter');
  await shows(canvas, [0, 136, 255]);
  await person.sees(SPELLED, person.role('tabpanel'));
  await person.press('Console', 'tab', 'ArrowRight');
  await person.role('row', /missing.*404/).waitFor();

  await person.press('Take control');
  await eventually(
    'it is in control',
    async () => (await fleet.drover('audit', '--action', 'attach')).entries.length >= 2,
  );
  await live.waitFor();
  await page.locator('.hands').click();
  await page.keyboard.type('Adx');
  await page.keyboard.press('Backspace');
  await page.keyboard.insertText('ä');
  await page.keyboard.press('Enter');
  await person.sees('Hello, Adä');
  await person.inspect('device');
  await page.keyboard.press('Shift+Escape');
  await person.press('Accept');
  await page.getByText('Hello, Adä').waitFor({ state: 'detached' });
  await page.locator('.hands').hover();
  // A turn of the wheel is dropped while the device is behind.
  await eventually('it has scrolled', async () => {
    await page.mouse.wheel(0, 500);
    return (await read('scrollY')) > 0;
  });

  await fleet.drover('browser', 'kiosk', 'new-tab', '--url', `${site}/odd`);
  await shows(canvas, [255, 0, 0]);
  await person.role('button', /^<img src=x/).waitFor();
  await page.keyboard.press('Shift+Escape');
  await person.press('The shop');
  await shows(canvas, [0, 136, 255]);

  await fleet.end('home', 'SIGKILL');
  await live.waitFor({ state: 'detached' });
  await fleet.startRelay();
  await live.waitFor();
  // The owner's Pause ends a view that is running, and the device does that itself.
  await fleet.run('kiosk', 'drover', ['pause']);
  await person.sees('kiosk is paused');
  await fleet.run('kiosk', 'drover', ['resume']);
  await live.waitFor();
  await person.follow('Fleet');
  await eventually('no view is left running', async () =>
    (await fleet.drover('jobs')).jobs.every((job) => job.finished),
  );
});

test('a view that only watches takes no gesture, whatever the page sends', async (t) => {
  const fleet = await Fleet.start(t, [], ['kiosk']);
  await fleet.addPerson('vic', 'viewer');
  const vic = await Person.arrive(t, fleet);
  await vic.page.addInitScript(() => {
    const send = WebSocket.prototype.send;
    WebSocket.prototype.send = function (data) {
      if (this.url.endsWith('Open')) window.viewSocket = this;
      send.call(this, data);
    };
  });
  await vic.go('/nodes/kiosk');
  await vic.signIn('vic');
  await vic.page.locator('canvas[data-live=true]').waitFor();
  assert.equal(await vic.page.getByRole('button', { name: 'Take control' }).count(), 0);
  // A frame of six bytes: a Flow whose gesture is the key `a`.
  await vic.page.evaluate(() =>
    window.viewSocket.send(Uint8Array.of(0, 0, 0, 0, 6, 0xaa, 1, 3, 0x32, 1, 0x61)),
  );
  await vic.sees('this view only watches');
});

test('the wall shows many devices, and sends one action to all', async (t) => {
  const fleet = await Fleet.start(t, [], ['phone-1', 'phone-2']);
  const site = await servePages(t, { '/shop': SHOP });
  const person = await Person.owner(t, fleet);
  await person.follow('Wall');
  await person.fill('URL', `${site}/shop`);
  await person.press('Send to 2 devices');
  await person.sees('2 succeeded');
  for (const name of ['phone-1', 'phone-2'])
    await shows(person.role('img', `The screen of ${name}`), [0, 136, 255]);
  await person.choose('Action', 'fill');
  await person.fill('Selector', '#name');
  await person.fill('Value', 'all of you');
  assert.equal((await fleet.run('home', 'bash', ['-c', await person.command()])).code, 0);
  await person.inspect('wall');
  await person.fill('Selector', '#absent');
  await person.press('Send to 2 devices');
  await person.sees('#absent', person.role('listitem'));
});
