import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { HOSTILE, Person, SPELLED } from '../harness/person.js';

test('a node shows its facts, looks, jobs and drift', async (t) => {
  const fleet = await Fleet.start(t, ['web-1', 'web-2']);
  await fleet.drover(
    'file',
    'web-*',
    'write',
    fleet.path('{{node}}.conf'),
    '--content',
    'port=80\n',
    '--yes',
  );
  await fleet.drover('run', 'web-2', '--', 'true');
  writeFileSync(fleet.path('web-1.conf'), 'port=81\n');
  const person = await Person.owner(t, fleet);
  await person.follow('web-1');
  await person.sees('Kernel');
  await person.role('table', 'Disks').waitFor();
  await person.inspect('node');
  await person.follow('Looks');
  await person.choose('Look at', 'ports');
  await person.role('row', /28480/).waitFor();
  await person.inspect('looks');
  await person.follow('Jobs');
  await person.role('link', /^write/).waitFor();
  assert.equal(await person.page.locator('tbody tr').count(), 1);

  await person.go('/nodes/web-1/drift');
  await person.sees('+port=81');
  await person.go('/drift');
  await person.press('Check');
  await person.sees('1 of 2 nodes that answered has drifted');
  await person.inspect('drift');
  await person.confirm('Put back', 'Preview');
  await person.confirm('Approve');
  await eventually(
    'it is put back',
    () => readFileSync(fleet.path('web-1.conf'), 'utf8') === 'port=80\n',
  );
});

test('files go up and come down whole, and one is edited and restored', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const [bytes, odd] = [randomBytes(3_000_000), HOSTILE.replaceAll('/', '')];
  mkdirSync(fleet.path('site'));
  writeFileSync(fleet.path('site', 'app.conf'), 'a=1\r\nb=2\r\n');
  writeFileSync(fleet.path('site', odd), HOSTILE);
  writeFileSync(fleet.path('site', 'server.key'), 'secret');
  const person = await Person.owner(t, fleet);
  await person.go(`/nodes/web-1/files?folder=${fleet.path('site')}`);
  const upload = async (name, buffer) => {
    const [chooser] = await Promise.all([
      person.page.waitForEvent('filechooser'),
      person.press('Upload'),
    ]);
    await chooser.setFiles({ name, buffer, mimeType: 'application/octet-stream' });
  };
  for (const [name, buffer, word] of [
    ['app.bin', bytes, 'is uploaded'],
    ['app.bin', bytes, 'is there already'],
    ['empty', Buffer.of(), 'is uploaded'],
  ]) {
    await upload(name, buffer);
    await person.sees(`${name} ${word}`);
    assert(buffer.equals(readFileSync(fleet.path('site', name))));
  }
  const [download] = await Promise.all([
    person.page.waitForEvent('download'),
    person.press('Download app.bin'),
  ]);
  assert(bytes.equals(readFileSync(await download.path())));
  await person.sees('app.bin is downloaded');
  await person.inspect('files');
  await person.press('Download server.key');
  await person.sees(/secret/, person.role('alert'));

  await person.follow(/^<img/);
  await person.sees(SPELLED, person.page.locator('pre'));
  await person.follow('site');
  await person.follow('app.conf');
  await person.press('Edit');
  await person.fill('Content', 'a=1\nb=3\n');
  await person.submit('Preview');
  await person.confirm('Approve');
  await person.sees('succeeded');
  assert.equal(readFileSync(fleet.path('site', 'app.conf'), 'utf8'), 'a=1\r\nb=3\r\n');
  await person.go(`/nodes/web-1/files?file=${fleet.path('site', 'app.conf')}`);
  await person.role('button', 'Restore').waitFor();
  await person.inspect('file');
  await person.confirm('Restore', 'Preview');
  await person.confirm('Approve');
  await person.sees('succeeded');
  assert.equal(readFileSync(fleet.path('site', 'app.conf'), 'utf8'), 'a=1\r\nb=2\r\n');
});

test('a terminal outlasts a reload and a restart of the relay, and is replayed from the audit log', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const person = await Person.ownerOverTls(t, fleet);
  const { page } = person;
  const screen = page.locator('.xterm-rows');
  const say = (line) => page.keyboard.type(`${line}\n`);
  await person.go('/nodes/web-1/terminal');
  await person.press('Open a shell');
  await person.sees(/[$#]/, screen);
  await say(
    String.raw`kept=$((6 * 7)); printf '\033]0;owned\007\033]52;c;b3duZWQ=\007\033[38;2;255;120;0m<b>%s</b>\033[0m\n' $kept`,
  );
  await person.sees('<b>42</b>', screen);
  assert.equal(
    await screen.getByText('<b>42</b>').evaluate((span) => getComputedStyle(span).color),
    'rgb(255, 120, 0)',
  );
  assert.equal(await page.title(), 'web-1 · Drover');
  assert.notEqual(await page.evaluate(() => navigator.clipboard.readText()), 'owned');
  await person.inspect('terminal');

  await page.reload();
  await person.sees('<b>42</b>', screen);
  await fleet.end('home', 'SIGKILL');
  await say('echo once >>typed; echo after-$kept');
  await person.sees('reconnecting');
  await fleet.startRelay();
  await person.sees('after-42', screen);
  assert.equal(readFileSync(fleet.path('typed'), 'utf8'), 'once\n');
  await page.keyboard.press('Shift+Escape');
  await person.press('Hang up');
  await person.sees('The shell has ended');

  await person.follow('Audit');
  await person.follow('Replay');
  await person.sees('checksum matches');
  await person.press('Position', 'slider', 'End');
  await person.sees('after-42', screen);
  await person.inspect('replay');
  await person.press('Position', 'slider', 'Home');
  await screen.getByText('after-42').waitFor({ state: 'detached' });
});
