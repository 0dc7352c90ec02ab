// Files: nothing is lost or replaced without a word, and what is shown is what is there.

import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { Person } from '../harness/person.js';

/** Lets a test hold back all but the start of what the page sends to a node. */
function holdUploads() {
  const { send } = WebSocket.prototype;
  const held = [];
  let sent = 0;
  window.release = () => {
    sent = -Infinity;
    held.splice(0).forEach(([socket, data]) => send.call(socket, data));
  };
  window.hold = () => (sent = 0);
  window.release();
  WebSocket.prototype.send = function (data) {
    if (this.url.endsWith('Open') && (sent += data.length) > 200_000) held.push([this, data]);
    else send.call(this, data);
  };
}

test('files are replaced, edited and listed without loss', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const site = fleet.path('site');
  mkdirSync(site);
  const write = (name, content) => writeFileSync(fleet.path('site', name), content);
  const read = (name) => fleet.read(`site/${name}`);
  const parts = () => readdirSync(site).filter((name) => name.endsWith('.part'));
  const person = await Person.owner(t, fleet);
  const { page } = person;
  await page.evaluate(holdUploads);
  const openFolder = (path = site) => person.visit(`/nodes/web-1/files?folder=${path}`);
  const openFile = (name) => person.visit(`/nodes/web-1/files?file=${site}/${name}`);
  const approve = async () => {
    await person.confirm('Approve');
    await person.sees('succeeded');
  };

  await t.test('an upload asks before it replaces a file, and keeps a backup', async () => {
    write('logo.txt', 'old\n');
    await openFolder();
    await person.give('Upload', { 'logo.txt': 'new\n' });
    await person.sees('web-1 has another logo.txt there, so nothing was replaced.');
    assert.deepEqual([read('logo.txt'), parts()], ['old\n', []]);
    await person.inspect('upload-asks');
    await person.confirm('Replace');
    await person.sees('-old');
    await approve();
    assert.equal(read('logo.txt'), 'new\n');
    await fleet.drover('file', 'web-1', 'restore', `${site}/logo.txt`, '--yes');
    assert.equal(read('logo.txt'), 'old\n');

    await openFolder();
    await person.give('Upload', { 'logo.txt': 'newer\n' });
    await person.click('Replace');
    await person.click('Keep a backup', 'checkbox');
    await person.sees('what it holds now is gone for good');
    await person.submit('Replace');
    await person.sees('logo.txt is uploaded');
    assert.equal(read('logo.txt'), 'newer\n');
  });

  await t.test(
    'an upload goes on behind other screens, and a cancelled one leaves nothing',
    async () => {
      const content = randomBytes(3_000_000);
      const begin = async (name) => {
        await openFolder();
        await page.evaluate(() => window.hold());
        await person.give('Upload', { [name]: content });
        await eventually('it has begun', () => parts().length);
      };
      await begin('big.bin');
      await person.click('History', 'link');
      await person.role('progressbar', 'big.bin').waitFor();
      await person.inspect('upload-elsewhere');
      await page.evaluate(() => window.release());
      await person.sees('big.bin is uploaded');
      assert(content.equals(readFileSync(`${site}/big.bin`)));

      await begin('unwanted.bin');
      await person.click('Cancel');
      await page.evaluate(() => window.release());
      await person.sees('cancelled', person.role('alert'));
      await eventually('its part is gone', () => !parts().length);
      assert.equal(read('unwanted.bin'), '');

      await begin('late.bin');
      write('late.bin', 'somebody was quicker');
      await page.evaluate(() => window.release());
      await person.sees('web-1 has another late.bin');
      assert.deepEqual([read('late.bin'), parts()], ['somebody was quicker', []]);
      for (const name of ['late.bin', 'unwanted.bin']) await person.click(`Dismiss ${name}`);
    },
  );

  await t.test('a second edit starts from the first, and every line keeps its end', async () => {
    write('app.conf', '\ufeffa=1\r\n\nb=2\r\r\nc=3\n\r\nd=4\r\n');
    await openFile('app.conf');
    await person.confirm('Edit', 'Preview');
    await person.sees('unchanged');
    await page.goBack();
    for (const [old, now] of [
      ['a=1', 'a=9'],
      ['d=4', 'd=8'],
    ]) {
      await person.click('Edit');
      await person.fill(
        'Content',
        (await person.role('textbox', 'Content').inputValue()).replace(old, now),
      );
      await person.submit('Preview');
      await approve();
      await page.goBack();
      await person.sees(now, page.locator('pre'));
    }
    assert.equal(read('app.conf'), '\ufeffa=9\r\n\nb=2\r\r\nc=3\n\r\nd=8\r\n');
    const { job } = (await fleet.drover('jobs')).jobs.find(({ summary }) =>
      summary.startsWith('write'),
    );
    const { stdout: plan } = await fleet.run('home', 'drover', ['export', job]);
    assert(plan.includes('d=8') && !plan.includes('if_sha256'), plan);
  });

  await t.test(
    'an edit outlives Esc, and the node refuses it once the file has changed',
    async () => {
      write('motd', 'one\n');
      await openFile('motd');
      await person.click('Edit');
      await person.fill('Content', 'one\nmine\n');
      await page.keyboard.press('Escape');
      await person.click('Edit');
      await person.holds('Content', 'one\nmine\n');
      write('motd', 'one\ntheirs\n');
      const command = await person.command();
      await person.submit('Preview');
      await person.sees('has changed since this edit began');
      assert.match(
        (await fleet.run('home', 'bash', ['-c', `${command} --yes`])).stdout,
        /has changed since this edit began/,
      );
      assert.equal(read('motd'), 'one\ntheirs\n');

      await person.role('link', 'Open the file').waitFor();
      assert.equal(await page.getByRole('link', { name: 'Run on the failed' }).count(), 0);
      await person.click('Open the file', 'link');
      await person.click('Edit');
      await person.holds('Content', 'one\nmine\n');
      await person.inspect('edit-again');
      await person.click(/^Write over the newer content/, 'checkbox');
      await person.submit('Preview');
      await person.sees('-theirs');
      await approve();
      assert.equal(read('motd'), 'one\nmine\n');
    },
  );

  await t.test('a checksum is no way to test a guess at a secret file', async () => {
    write('server.key', 'a guess');
    for (const guess of ['a guess', 'another']) {
      const sum = createHash('sha256').update(guess).digest('hex');
      const { results } = await fleet.attempt(
        'file',
        'web-1',
        'write',
        `${site}/server.key`,
        '--content',
        'x',
        '--if-sha256',
        sum,
        '--dry-run',
      );
      assert.equal(results[0].error.code, 'secret_file');
    }
  });

  await t.test(
    'an open file follows a job from elsewhere, and drift follows Put back',
    async () => {
      await openFile('motd');
      await person.sees('mine', page.locator('pre'));
      await fleet.drover(
        'file',
        'web-1',
        'write',
        `${site}/motd`,
        '--content',
        'from a terminal\n',
        '--yes',
      );
      await person.sees('from a terminal', page.locator('pre'));
      await fleet.drover('drift', 'web-1', '--accept', '--yes');
      for (const path of ['/nodes/web-1/drift', '/drift']) {
        write('motd', 'by hand\n');
        await person.visit(path);
        if (path === '/drift') await person.click('Check');
        await person.confirm('Put back', 'Preview');
        await approve();
        await page.goBack();
        await person.sees('no drift');
      }
    },
  );

  await t.test('a check that is answered late leaves the next screen’s address alone', async () => {
    let answer;
    await page.route('**/Submit', (route) => void (answer = () => route.continue()), { times: 1 });
    await person.click('Check');
    await eventually('it is sent', () => answer);
    await person.click('History', 'link');
    await person.role('heading', 'History').waitFor();
    // The page lets go of the call once it has the job's id.
    await Promise.all([
      Promise.any(
        ['requestfinished', 'requestfailed'].map((end) =>
          page.waitForEvent(end, (it) => it.url().endsWith('/Submit')),
        ),
      ),
      answer(),
    ]);
    await page.evaluate(() => new Promise((done) => requestIdleCallback(done, { timeout: 2000 })));
    assert.equal(new URL(page.url()).search, '');
  });

  await t.test('every entry of a large folder can be reached', async () => {
    mkdirSync(`${site}/many`);
    for (let number = 1000; number < 1520; number++) write(`many/Log-${number}`, `entry ${number}`);
    await openFolder();
    await person.fill('Go to', 'many');
    await page.keyboard.press('Enter');
    await person.sees('Entries 1 to 500 of 520');
    await person.click('Next');
    await person.role('link', 'Log-1519').waitFor();
    await person.inspect('files-paged');
    await person.role('textbox', 'Name has').fill('log-150');
    await eventually('it is filtered', async () => (await page.locator('tbody tr').count()) === 10);
    assert.match(
      (await fleet.run('home', 'bash', ['-c', await person.command()])).stdout,
      /Log-1509/,
    );
    await person.fill('Go to', `${site}/many/Log-1510`);
    await page.keyboard.press('Enter');
    await person.sees('entry 1510');
  });

  await t.test('two files of one name in a plan stay two files', async () => {
    await person.visit('/run/plan?on=web-1');
    await person.fill(
      'Plan',
      ['a', 'b']
        .map((name) => `- write: ${site}/${name}.conf\n  from: ${name}/app.conf\n`)
        .join(''),
    );
    await person.give('Attach files that it names', { 'app.conf': 'for a' });
    await person.click('Preview on 1 node');
    await person.sees('a/app.conf and b/app.conf are two files');
    await person.give('Attach files that it names', { 'app.conf': 'for b' });
    await person.click('Preview on 1 node');
    await person.sees('two of the files are called app.conf');
    await person.fill('File 1', 'a/app.conf');
    await person.fill('File 2', './b/app.conf');
    await person.inspect('plan-files');
    await person.click('Preview on 1 node');
    await approve();
    assert.deepEqual([read('a.conf'), read('b.conf')], ['for a', 'for b']);
  });
});
