// The live view is a browser that a person can use.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { DESK, HOSTILE, Person, SPELLED } from '../harness/person.js';

const STYLE =
  '<meta charset=utf-8><style>body > * { display: block; margin: 12px; font-size: 24px }</style>';
const FORM = `${STYLE}<input id=first value=Ada><input id=second>
<select id=size aria-label=Size><option>Small<option disabled>Medium<optgroup label=Big><option>Large<option>${HOSTILE.replaceAll('<', '&lt;')}</select>
<input id=day type=date aria-label=Day>
<button id=attach onclick="const input = Object.assign(document.createElement('input'), { type: 'file' });
  input.onchange = async () => (window.attached = [input.files[0].name, (await input.files[0].text()).length]); input.click()">Attach</button>
<button id=share onclick="navigator.clipboard.writeText('from the page')">Copy link</button>
<button id=ask onclick="window.answer = prompt('Name?', 'Nobody')">Ask</button>
<a id=help href=/help target=_blank>Help</a><div id=card draggable=true>Card</div><div id=bin ondragover="window.isOver = true; return false" ondrop="window.dropped = true">Bin</div>
<script>for (let n = 0; n < 60; n++) console.log(n, 'x'.repeat(300), 'end')</script>`;
const SLOW = `${STYLE}<input id=first><img src=/never>`;
const DRAFT = `${STYLE}<title>Draft</title><input id=first><script>onbeforeunload = () => 'unsaved'</script>`;

test('a form is filled in through the live view', async (t) => {
  const pages = { '/form': FORM, '/slow': SLOW, '/draft': DRAFT, '/help': '<title>Help</title>' };
  const server = createServer(
    ({ url }, response) =>
      url === '/never' || response.writeHead(200, { 'content-type': 'text/html' }).end(pages[url]),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  const site = `http://127.0.0.1:${server.address().port}`;
  const fleet = await Fleet.start(t, [], ['kiosk']);
  const call = async (...words) =>
    (await fleet.drover('browser', 'kiosk', ...words)).results[0].value;
  const read = async (expression) => (await call('evaluate', '--expression', expression)).result;
  const becomes = (expression, value) =>
    eventually(
      `${expression} is ${value}`,
      async () => String(await read(expression)) === String(value),
    );
  await call('resize-viewport', '--width', DESK.width, '--height', DESK.height);
  await call('navigate', '--url', `${site}/form`);
  const places = await read(
    'Object.fromEntries([...document.querySelectorAll("[id]")].map((it) => [it.id, it.getBoundingClientRect().toJSON()]))',
  );

  const person = await Person.owner(t, fleet);
  const { page } = person;
  const picker = person.role('group', 'The page’s picker');
  await person.follow('kiosk');
  await person.click('Take control');
  await eventually(
    'it is in control',
    async () => (await fleet.drover('audit', '--action', 'attach')).entries.length > 0,
  );
  await page.locator('canvas[data-live=true]').waitFor();
  async function place(id) {
    await page.locator('.browser').evaluate((it) => it.scrollIntoView());
    const [box, { right, y, height }] = [await page.locator('.hands').boundingBox(), places[id]];
    return [
      box.x + ((right - 15) / DESK.width) * box.width,
      box.y + ((y + height / 2) / DESK.height) * box.height,
    ];
  }
  const click = async (id) => page.mouse.click(...(await place(id)));
  const go = async (path) => {
    await person.role('textbox', 'Address').fill(site + path);
    await page.keyboard.press('Enter');
  };

  await t.test('with a drop-down, a date, an upload and a drag', async () => {
    await click('size');
    await picker.getByRole('option', { name: SPELLED }).waitFor();
    await person.inspect('picker');
    await picker.getByRole('option', { name: 'Large' }).click();
    await becomes('size.value', 'Large');
    await click('size');
    await picker.waitFor();
    await page.keyboard.press('Escape');
    await becomes('[size.matches(":open"), size.value]', [false, 'Large']);
    await click('day');
    await picker.getByLabel('Day').fill('2031-02-03');
    await person.click('Set');
    await becomes('day.value', '2031-02-03');
    await click('attach');
    await picker.locator('input').setInputFiles({
      name: 'big.txt',
      mimeType: 'text/plain',
      buffer: Buffer.alloc(700_000, 'a'),
    });
    await becomes('window.attached', ['big.txt', 700_000]);
    await page.mouse.move(...(await place('card')));
    await page.mouse.down();
    await eventually('the card is over the bin', async () => {
      await page.mouse.move(...(await place('card')), { steps: 3 });
      await page.mouse.move(...(await place('bin')), { steps: 3 });
      return read('window.isOver');
    });
    await page.mouse.up();
    await becomes('window.dropped', true);
  });

  await t.test('with whatever was copied last, on either side', async () => {
    const pasteInSecond = async (expected) => {
      await click('second');
      await page.keyboard.press('Control+a');
      await page.keyboard.press('Control+v');
      await becomes('second.value', expected);
    };
    await page.evaluate(() => navigator.clipboard.writeText('private'));
    await click('first');
    await page.keyboard.press('Control+a');
    await page.keyboard.press('Control+x');
    await pasteInSecond('Ada');
    await eventually(
      'it is on this clipboard too',
      async () => (await page.evaluate(() => navigator.clipboard.readText())) === 'Ada',
    );
    await click('share');
    await eventually(
      'the link is too',
      async () => (await page.evaluate(() => navigator.clipboard.readText())) === 'from the page',
    );
    await pasteInSecond('from the page');
    await page.evaluate(() => navigator.clipboard.writeText('from a button here'));
    await pasteInSecond('from a button here');
    await person.role('textbox', 'Address').fill('mine');
    await page.keyboard.press('Control+a');
    await page.keyboard.press('Control+c');
    await pasteInSecond('mine');
  });

  await t.test('with an empty answer to a prompt, and the whole of its log', async () => {
    await click('ask');
    await person.role('textbox', 'Answer').fill('');
    await click('first');
    await person.sees('That did not reach the page');
    await person.click('Accept');
    await page.getByText('Name?').waitFor({ state: 'detached' });
    assert.equal(await read('answer'), '');
    await person.sees('These are the newest 50 of 60. Long ones are cut.');
    await person.click('Show all in full');
    await person.sees(/^0 x+ end$/);
  });

  await t.test('with a link to a new tab', async () => {
    await click('help');
    await becomes('document.title', 'Help');
    await person.click('Close Help');
    await becomes('location.pathname', '/form');
    // Until the view has caught up, what is typed in the address bar belongs to the closed tab.
    await eventually(
      'the address is the form’s',
      async () => (await person.role('textbox', 'Address').inputValue()) === `${site}/form`,
    );
  });

  await t.test('while it is still loading', async () => {
    await go('/slow');
    await person.role('img', 'The page is loading').waitFor();
    await eventually(
      'the page is there',
      async () => (await call('get-current-url')).url === `${site}/slow`,
    );
    await eventually('keys have arrived', async () => {
      await click('first');
      await page.keyboard.type('x');
      return (
        (
          await fleet.run('home', 'drover', [
            'browser',
            'kiosk',
            'wait-for-element',
            '--selector',
            ':focus',
            '--timeout',
            '500',
          ])
        ).code === 0
      );
    });
    await person.click('Stop loading');
    await person.role('img', 'The page is loading').waitFor({ state: 'detached' });
    assert.match(await eventually('they are typed', () => read('first.value')), /^x+$/);
    await go(':1');
    const error = await person.role('alert').boundingBox();
    assert(error.y + error.height < DESK.height, 'the error is below the fold');
  });

  await t.test(
    'at an address that once cut another page short, each time that it is asked for',
    async () => {
      await go('/slow');
      await person.role('button', 'Stop loading').waitFor();
      await go('/help');
      await eventually(
        'the page is there',
        async () => (await call('get-current-url')).url === `${site}/help`,
      );
      await person.role('button', 'Reload').waitFor();
      await read('window.isOld = true');
      const loads = async () =>
        (await fleet.drover('jobs', '--limit', '500')).jobs.filter((job) =>
          job.summary.includes(`${site}/help`),
        );
      await go('/help');
      await eventually(
        'it is loaded again',
        async () => (await loads()).filter((job) => job.finished).length === 2,
      );
      assert.equal(await read('Boolean(window.isOld)'), false);
    },
  );

  await t.test('and is left only if the person agrees', async () => {
    await go('/draft');
    await person.role('button', 'Draft').waitFor();
    // A page has its title before it is painted, and takes no click until then.
    await eventually('the field has the keyboard', async () => {
      await click('first');
      return (await read('document.activeElement.id')) === 'first';
    });
    await page.keyboard.type('unsaved');
    await becomes('first.value', 'unsaved');
    for (const leave of [() => go('/form'), () => person.click('Close Draft')]) {
      await leave();
      await person.click('Stay');
      await person.role('button', 'Stay').waitFor({ state: 'detached' });
      assert.equal(await read('first.value'), 'unsaved');
    }
    await person.role('textbox', 'Address').fill('half-typed');
    const before = (await call('get-tabs')).count;
    await person.role('button', 'New tab').dblclick();
    await eventually(
      'the address is the new tab’s',
      async () => (await person.role('textbox', 'Address').inputValue()) !== 'half-typed',
    );
    await person.click('Close Draft');
    await person.click('Leave');
    await person.role('button', 'Draft').waitFor({ state: 'detached' });
    assert.equal((await call('get-tabs')).count, before);
  });

  await t.test('and not while its owner has paused it', async () => {
    // The Pause overtakes a key that is still on its way.
    await page.evaluate(() => {
      const { send } = WebSocket.prototype;
      WebSocket.prototype.send = function (data) {
        if (typeof data === 'string' || !new TextDecoder().decode(data).includes('PageDown'))
          send.call(this, data);
      };
    });
    await page.locator('.hands').press('PageDown');
    await fleet.run('kiosk', 'drover', ['pause']);
    await person.sees('kiosk is paused');
    await person.sees('Your last keys or clicks may not have reached the page');
    const isOnTop = await page.locator('.missed').evaluate((notice) => {
      notice.scrollIntoView({ block: 'center' });
      notice.style.pointerEvents = 'auto';
      const { x, y, width, height } = notice.getBoundingClientRect();
      return notice.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    });
    assert(isOnTop, 'the veil hides the notice');
    assert.equal(await page.getByText('In control').count(), 0);
    await fleet.run('kiosk', 'drover', ['resume']);
    await person.role('button', 'In control').waitFor();
    assert.equal(await page.getByRole('alert').count(), 0);
  });

  await t.test('or while somebody else has leased it', async () => {
    await page.locator('canvas[data-live=true]').waitFor();
    await call('set-clipboard', '--text', 'the owner’s');
    await fleet.drover('lease', 'kiosk', '--for', '5m');
    await person.sees('a lease on the device has begun or ended');
    assert.equal(await page.locator('.hands').count(), 0);
    await call('set-clipboard', '--text', 'the holder’s');
    await fleet.drover('release', 'kiosk');
    assert.equal((await call('get-clipboard')).text, 'the owner’s');
  });

  await t.test('and under a lease of one’s own, in that lease’s tabs alone', async () => {
    await call('new-tab', '--url', `${site}/draft`);
    await call('new-tab', '--url', `${site}/form`);
    await person.follow('Overview');
    await person.confirm('Lease');
    await person.follow('Live');
    await page.locator('canvas[data-live=true]').waitFor();
    await eventually(
      'the strip has one tab',
      async () => (await page.locator('.browser-tab').count()) === 1,
    );
  });
});
