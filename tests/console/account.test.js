// People, their second factors, and edits of what is there.

import assert from 'node:assert/strict';
import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { test } from 'node:test';

import { eventually, Fleet, PASSWORD } from '../harness/fleet.js';
import { Person } from '../harness/person.js';

/** As an app shows it, `steps` of 30 s from now (RFC 6238). */
function codeOf(key, steps) {
  const bits = [...key]
    .map((letter) =>
      'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567'.indexOf(letter).toString(2).padStart(5, '0'),
    )
    .join('');
  const counter = Buffer.alloc(8);
  counter.writeBigInt64BE(BigInt(Math.floor(Date.now() / 30_000) + steps));
  const tag = createHmac('sha1', Buffer.from(bits.match(/.{8}/g).map((byte) => parseInt(byte, 2))))
    .update(counter)
    .digest();
  return String((tag.readUInt32BE(tag[19] & 15) & 0x7fffffff) % 1e6)
    .padStart(6, '0')
    .replace(/.../, '$& ');
}

test('an admin looks after their account, and edits what is there', async (t) => {
  const fleet = await Fleet.start(t, ['web-1', 'db-1']);
  await fleet.addPerson('ada', 'admin');
  const ada = await Person.arrive(t, fleet);
  const { page } = ada;
  await ada.go('/account');
  await ada.signIn('ada');

  await t.test('a second factor is set up, and a wrong code costs no password', async () => {
    await ada.sees('Your password is enough to sign in.');
    await ada.click('Set up an app');
    await ada.role('img', 'The key as a QR code').scrollIntoViewIfNeeded();
    await ada.inspect('second-factor');
    const key = await ada.role('group', 'The key').locator('code').textContent();
    await ada.fill('A code from the app', codeOf(key, 0));
    await ada.click('Switch on');
    await ada.sees('Signing in needs a code from your app.');

    await ada.click('Sign out');
    await ada.signIn('ada');
    await ada.sees('also needs the code');
    await ada.fill('One-time code', 'wrong');
    await ada.click('Sign in');
    await ada.sees('the one-time code is wrong');
    assert(!(await page.content()).includes(PASSWORD));
    const [action, form] = await page
      .locator('form')
      .evaluate((form) => [form.action, Object.fromEntries(new FormData(form))]);
    await ada.fill('One-time code', codeOf(key, 1));
    await ada.click('Sign in');
    await ada.sees('Signing in needs a code from your app.');
    const again = await ada.context.request.post(action, {
      form: { ...form, totp: codeOf(key, 1) },
    });
    assert.match(await again.text(), /has lapsed; give your password again/);
  });

  await t.test('a role is edited rule by rule', async () => {
    const rules = async () =>
      (await fleet.drover('role', 'list')).roles.find(({ name }) => name === 'deployer').rules;
    await fleet.drover('role', 'set', 'deployer', '--allow', 'look');
    await fleet.drover(
      'role',
      'set',
      'deployer',
      '--add',
      '--allow',
      'command',
      '--nodes',
      'tier=web',
      '--as',
      'deploy',
    );
    const [first, second] = await rules();
    await ada.visit('/access/roles');
    await ada.click('Edit the role deployer');
    await ada.holds('Rule 2 on nodes', 'tier=web');
    await ada.inspect('edit-role');
    await ada.role('group', 'Rule 2 allows').getByLabel('shell').check();
    await ada.submit('Save');
    assert.deepEqual(await rules(), [first, { ...second, classes: ['command', 'shell'] }]);

    await ada.sees('command, shell on tier=web');
    await ada.click('Edit the role deployer');
    await fleet.drover('role', 'set', 'deployer', '--allow', 'audit');
    await ada.click('Save');
    await ada.sees('has been changed to “audit on all” since this edit began');
    await ada.submit('Cancel');
  });

  await t.test('a policy keeps the webhook that the page is never shown', async () => {
    const heard = [];
    const receiver = createServer((socket) =>
      socket.once(
        'data',
        (request) => heard.push(String(request)) && socket.end('HTTP/1.1 204 No Content\r\n\r\n'),
      ),
    );
    await once(receiver.listen(0, '127.0.0.1'), 'listening');
    t.after(() => receiver.close());
    await fleet.drover(
      'policy',
      'set',
      'prod',
      '--on',
      'command',
      '--nodes',
      'tier=web',
      '--webhook',
      `http://127.0.0.1:${receiver.address().port}/private/path`,
    );
    await ada.visit('/access/policies');
    await ada.click('Edit the policy prod');
    await ada.holds('On nodes', 'tier=web');
    await ada.fill('On nodes', 'tier=db');
    await ada.inspect('edit-policy');
    await ada.submit('Save');
    await ada.role('row', /prod command tier=db/).waitFor();
    await fleet.drover('run', 'db-1', '--detach', '--', 'true');
    assert.match(await eventually('the webhook is told', () => heard[0]), /^POST \/private\/path /);
  });

  await t.test('a secret moves to other nodes, or takes a new value', async () => {
    await fleet.run(
      'home',
      'drover',
      ['secret', 'set', 'api_key', '--nodes', 'tier=web'],
      'the first value',
    );
    await ada.visit('/secrets');
    for (const [label, text, value] of [
      ['For nodes', 'tier=db', 'the first value'],
      ['New value', 'the second value', 'the second value'],
    ]) {
      await ada.click('Edit api_key');
      await ada.fill(label, text);
      await ada.click('Save');
      await page.getByRole('button', { name: 'Save' }).waitFor({ state: 'detached' });
      await page.keyboard.press('Escape');
      await ada.role('row', /api_key tier=db db-1/).waitFor();
      assert.equal((await fleet.drover('secret', 'list')).secrets.length, 1);
      assert.equal((await fleet.drover('secret', 'reveal', 'api_key')).value, value);
    }
  });

  await t.test('resetting says what ends, and one’s own password is shown beforehand', async () => {
    await ada.visit('/access/people');
    await ada.click('Manage ada');
    await ada.choose('What to do', 'reset-totp');
    await ada.sees('Their sign-ins stay');
    await ada.submit('Do it');
    await ada.role('row', /ada.*a password 1/).waitFor();

    await ada.click('Manage ada');
    await ada.choose('What to do', 'reset-password');
    const password = await ada.role('group', 'The password').locator('code').textContent();
    await ada.inspect('own-reset');
    await ada.click('I have saved this password', 'checkbox');
    await ada.submit('Do it');
    await ada.signIn('ada', password);
    await ada.role('heading', 'Access').waitFor();
  });
});

test('while its usual port is taken, the console keeps one address across restarts', async (t) => {
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  const squatter = createServer();
  await once(squatter.listen(8480, fleet.host), 'listening');
  t.after(() => squatter.close());
  const start = async () => {
    await fleet.serve('home', ['relay', '--listen', `${fleet.host}:28443`]);
    const { port } = new URL((await fleet.drover('open')).console);
    await fleet.end('home');
    return port;
  };
  const port = await start();
  assert.notEqual(port, '8480');
  assert.equal(await start(), port);
});
