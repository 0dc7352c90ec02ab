// One press acts once.

import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { eventually, Fleet, servePages } from '../harness/fleet.js';
import { Model, NAME } from '../harness/model.js';
import { Person } from '../harness/person.js';

const SOURCES = new URL('../../relay/console/web/src/', import.meta.url);
/** A live view's jobs follow the hands of whoever steers it. */
const LIVE_VIEW = /^screens\/device\/(?!Wall\.|TabChat\.)/;
/** How many places in each file send a job. Whoever adds one adds its button to the test below. */
const SENDING = {
  'api/transfers.ts': 2,
  'screens/Drift.tsx': 1,
  'screens/device/TabChat.tsx': 2,
  'screens/device/Wall.tsx': 1,
  'screens/job/WriteUps.tsx': 2,
  'screens/node/Shell.tsx': 1,
  'screens/node/Transfers.tsx': 1,
  'screens/run/ChangeAction.tsx': 1,
  'screens/run/Run.tsx': 1,
};

/** How often the pattern occurs in each file that has it. */
function occurrences(pattern) {
  const names = readdirSync(SOURCES, { recursive: true }).filter(
    (name) => /\.tsx?$/.test(name) && !LIVE_VIEW.test(name),
  );
  const counts = names.map((name) => [
    name,
    readFileSync(new URL(name, SOURCES), 'utf8').match(pattern)?.length,
  ]);
  return Object.fromEntries(counts.filter(([, count]) => count));
}

test('a job is submitted only by the sender that useSubmitOnce gives a form', () => {
  const files = (pattern) => Object.keys(occurrences(pattern)).sort();
  assert.deepEqual(files(/\.submit\b|\bSubmitRequest|\/Submit\b/g), ['api/jobs.ts']);
  assert.deepEqual(files(/new Sender\b/g), ['api/jobs.ts', 'ui/press.ts']);
  assert.deepEqual(
    files(/import (\{[^}]*\b(start|carryOut|ask)\b[^}]*\}|\* as \w+) from '[^']*\/jobs'/g),
    ['api/looks.ts'],
  );
  // A look is a job too, so a button asks for it again through `Again`.
  assert.deepEqual(files(/\.refetch\(/g), []);
  assert.deepEqual(
    occurrences(/\.(start|carryOut|ask)(<\w+>)?\((?!order\))|sender\.(start|carryOut|ask)\(/g),
    SENDING,
  );
});

test('every button that starts a job, double-clicked on a slowed CPU, starts one', async (t) => {
  const fleet = await Fleet.start(t, ['web-1'], ['kiosk']);
  const model = await Model.serving(t, fleet);
  const site = await servePages(t, { '/': '<title>Shop</title>' });
  const file = fleet.path('site', 'app.conf');
  mkdirSync(fleet.path('site'));
  const { job } = await fleet.drover(
    'file',
    'web-1',
    'write',
    file,
    '--content',
    'port=80\n',
    '--yes',
  );
  writeFileSync(file, 'port=81\n');
  const person = await Person.owner(t, fleet);
  const { page } = person;
  const devtools = await person.context.newCDPSession(page);
  const type = (label, text) => person.role('textbox', label).fill(text);
  const jobs = async () => (await fleet.drover('jobs', '--limit', '500')).jobs;
  const sending = new Set();
  page.on('request', (request) => request.url().endsWith('/Submit') && sending.add(request));
  for (const end of ['response', 'requestfailed'])
    page.on(end, (it) => sending.delete(it.request?.() ?? it));

  /**
   * The page has handled every event so far, and the relay has answered all that it has submitted.
   */
  async function settle() {
    await page.evaluate(() => new Promise((done) => requestIdleCallback(done, { timeout: 2000 })));
    await eventually('the relay has answered', () => sending.size === 0);
  }

  /**
   * Double-clicks, expects one more job of each of these summaries, and waits for `sign`. If the
   * button `stays`, one more double click follows, whose second half comes only when the first
   * one's work is over.
   */
  async function startsOne(name, summaries, { stays = false, sign, meanwhile } = {}) {
    const button = person.role('button', name);
    await button.waitFor();
    await settle();
    const count = async () => {
      const all = await jobs();
      return [summaries]
        .flat()
        .map((summary) => all.filter((job) => summary.test(job.summary)).length);
    };
    const before = await count();
    async function expect(more) {
      await eventually(`${name} has started its job`, async () =>
        (await count()).every((now, at) => now >= before[at] + more),
      );
      if (sign) await person.sees(sign);
      if (stays) await button.and(page.locator(':not([data-pending])')).waitFor();
      await settle();
      assert.deepEqual(
        await count(),
        before.map((count) => count + more),
        String(name),
      );
    }
    await devtools.send('Emulation.setCPUThrottlingRate', { rate: 6 });
    await Promise.all([meanwhile?.(), button.dblclick()]);
    await expect(1);
    await devtools.send('Emulation.setCPUThrottlingRate', { rate: 1 });
    if (!stays) return;
    await button.click();
    await expect(2);
    await button.hover();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await expect(2);
  }

  async function chooseFile() {
    const chooser = await page.waitForEvent('filechooser');
    await chooser.setFiles({
      name: 'app.conf',
      mimeType: 'text/plain',
      buffer: Buffer.from('port=82\n'),
    });
  }

  async function previewsOne(path, name, summary, fill) {
    await person.visit(path);
    await person.click(name);
    await fill?.();
    await startsOne('Preview', summary, { sign: 'What was asked' });
  }

  await t.test('on Run', async () => {
    await person.visit('/run/command?on=web-1');
    await type('Command', 'echo ran >>count');
    await startsOne('Run on 1 node', /^run/, { sign: 'succeeded' });
    assert.equal(fleet.read('count'), 'ran\n');
    await person.visit('/run/look?on=web-1');
    await startsOne('Look on 1 node', /^look disks/, { sign: 'What was asked' });
    await person.visit('/run/change?on=web-1');
    await type('Service', 'absent');
    await startsOne('Preview on 1 node', /^service/, { sign: 'What was asked' });
    await person.visit('/run/plan?on=web-1');
    await type('Plan', `- folder: ${fleet.path('new')}`);
    await startsOne('Preview on 1 node', /^apply/, { sign: 'What was asked' });
  });

  await t.test('on a job, and on drift', async () => {
    await previewsOne(`/jobs/${job}`, 'Undo', /^revert/);
    await previewsOne(`/jobs/${job}`, 'Restore a file', /^restore/);
    await person.visit(`/jobs/${job}`);
    await person.click('Report');
    await startsOne('Write it', [/^drift/, /^look ports/], { sign: 'Ports listening now' });
    await person.click('Done');
    await person.visit('/drift');
    await startsOne('Check', /^drift/, { stays: true, sign: '+port=81' });
    await previewsOne('/nodes/web-1/drift', 'Put back', /^put_back/);
    await previewsOne('/nodes/web-1/drift', 'Accept', /^accept/);
    await person.visit('/nodes/web-1/drift');
    await person.sees('+port=81');
    await startsOne('Check again', /^drift/, { stays: true });
  });

  await t.test('on a server', async () => {
    await person.visit('/nodes/web-1/looks?at=processes');
    await person.role('table', 'Processes').waitFor();
    await type('Part of a name', 'drover');
    await startsOne('Look', /^look processes/);
    await startsOne('Look at processes again', /^look processes/, { stays: true });
    await person.visit(`/nodes/web-1/files?folder=${fleet.path('absent')}`);
    await startsOne('Try again', /^look folder/, { sign: 'there is no folder' });
    await type('Go to', fleet.path('site'));
    await startsOne('Go', /^look folder/, { sign: 'app.conf' });
    await startsOne('Download app.conf', /^download/, {
      stays: true,
      sign: 'app.conf is downloaded',
    });
    await startsOne('Upload', /^upload/, { meanwhile: chooseFile, sign: 'nothing was replaced' });
    await person.click('Replace');
    await page.getByRole('dialog').waitFor();
    await startsOne('Replace', /^write/, { sign: '+port=82' });
    await previewsOne(`/nodes/web-1/files?file=${file}`, 'Edit', /^write/, () =>
      type('Content', 'port=83\n'),
    );
    await previewsOne(`/nodes/web-1/files?file=${file}`, 'Restore', /^restore/);
    await person.visit('/nodes/web-1/terminal');
    await startsOne('Open a shell', /^shell/, { sign: 'Hang up' });
    await person.click('Hang up');
    await person.sees('The shell has ended');
  });

  await t.test('on the wall, and in a tab’s chat', async () => {
    await person.visit('/wall');
    await type('URL', site);
    await startsOne('Send to 1 device', /^navigate/, { stays: true, sign: '1 succeeded' });
    await person.visit('/nodes/kiosk');
    await person.click('Chat', 'tab');
    await startsOne('Look again', /^ai-status/, { stays: true });
    await fleet.drover(
      'browser',
      'kiosk',
      'ai-load',
      '--model',
      `ollama:${NAME}`,
      '--ollamaEndpoint',
      model.url,
    );
    await person.click('Look again');
    model.script('24 euros.', { text: 'Let me see', hangs: true });
    await type('Message', 'How much?');
    await startsOne('Send', /^ai-infer/, { sign: '24 euros.' });
    await type('Message', 'And two?');
    await person.click('Send');
    await eventually('the model is asked', () => model.heard.includes('And two?'));
    await startsOne('Stop', /^ai-cancel/);
  });

  await t.test('in a conversation', async () => {
    await person.visit('/assistant?on=web-1');
    model.script(
      { calls: [['drover_look', { at: 'software', argument: 'bash' }]] },
      'It is there.',
    );
    await type('Question', 'Is bash there?');
    await person.role('combobox', 'Mode').selectOption('auto');
    await startsOne('Ask', /^look software/, { sign: 'It is there.' });
    model.script({ calls: [['drover_look', { at: 'system' }]] }, 'It is Linux.');
    await type('Message', 'Which system?');
    await startsOne('Send', /^look system/, { sign: 'It is Linux.' });
    await startsOne('Attach', /^upload/, { meanwhile: chooseFile, sign: 'is uploaded' });
    rmSync((await person.role('textbox', 'Message').inputValue()).match(/Attached: (\S+)/)[1]);
    assert.equal((await fleet.drover('chat', '--list')).conversations.length, 1);
  });

  await t.test(
    'and so does a press that is repeated because the relay never answered',
    async () => {
      await page.clock.install();
      await person.visit('/run/command?on=web-1');
      await type('Command', 'echo ran >>unanswered');
      await page.route('**/Submit', (route) => route.fetch().then(() => route.abort()));
      await person.click('Run on 1 node');
      await eventually('the page gives up', async () => {
        await page.clock.fastForward(10_000);
        return page.getByText('may or may not have the job').count();
      });
      await page.unrouteAll({ behavior: 'wait' });
      await person.click('Run on 1 node');
      await person.sees('succeeded');
      assert.equal(fleet.read('unanswered'), 'ran\n');
    },
  );
});
