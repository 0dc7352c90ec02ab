import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { eventually, Fleet, servePages } from '../harness/fleet.js';
import { HOSTILE, Person, PHONE, SPELLED } from '../harness/person.js';

const WEB = ['web-1', 'web-2', 'web-3', 'web-4'];
const gate = (fleet, name = 'gate') =>
  `while [ -d ${fleet.dir} ] && [ ! -e ${fleet.path(name)} ]; do sleep 0.05; done`;

test('a command runs, its output folds and stays text, and the command shown does the same', async (t) => {
  const fleet = await Fleet.start(t, WEB);
  writeFileSync(fleet.path('odd'), HOSTILE);
  const person = await Person.owner(t, fleet);
  await person.follow('Run');
  await person.fill('Servers', 'web-*');
  await person.sees('4 nodes: web-[1-4]');
  await person.fill(
    'Command',
    `[ $DROVER_NODE != web-3 ] || { cat odd >&2; exit 3; }\necho 'it'"'s fine"`,
  );
  await person.inspect('run');
  assert.match(
    (await fleet.run('home', 'bash', ['-c', await person.command()])).stdout,
    /^web-\[1-2,4\] \(3\)\n {2}it's fine\n/,
  );
  await person.press('Run on 4 nodes');
  await person.sees("it's fine", person.role('article', 'web-[1-2,4]'));
  await person.sees(SPELLED, person.role('article', 'web-3'));
  await person.role('option', 'web-3 failed').waitFor();
  await person.inspect('results');

  await person.follow('Run on the failed');
  await person.sees('1 node: web-3');
  assert.match(await person.role('textbox', 'Command').inputValue(), /cat odd >&2; exit 3/);
  await person.fill('Command', `echo so-$((1 + 1))-far; ${gate(fleet)}`);
  await person.press('Run on 1 node');
  await person.sees('so-2-far');
  await person.confirm('Abort');
  await person.sees('cancelled');
});

test('a submission whose reply is lost runs once', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const person = await Person.owner(t, fleet);
  await person.page.route('**/Submit', (route) => route.fetch().then(() => route.abort()), {
    times: 2,
  });
  await person.go('/run?on=web-1');
  await person.fill('Command', 'echo ran >>count');
  await person.press('Run on 1 node');
  await person.sees('succeeded');
  assert.equal(readFileSync(fleet.path('count'), 'utf8'), 'ran\n');
});

test('a change is previewed, approved, paused, resumed, written up and undone', async (t) => {
  const fleet = await Fleet.start(t, WEB);
  const read = () =>
    WEB.map((name) => readFileSync(fleet.path(`${name}.conf`), 'utf8').match(/gzip (\w+)/)[1]).join(
      ' ',
    );
  WEB.forEach((name) =>
    writeFileSync(
      fleet.path(`${name}.conf`),
      `workers 4;\ngzip ${name === 'web-4' ? 'on' : 'off'};\nsendfile yes;\n`,
    ),
  );
  const person = await Person.owner(t, fleet);
  await person.go('/run/change?on=tier=web');
  await person.choose('Step 1', 'edit');
  await person.fill('Path', fleet.path('{{node}}.conf'));
  await person.fill('Old', 'gzip off');
  await person.fill('New', 'gzip on');
  await person.unfold('Checks and undo');
  await person.fill('Check', gate(fleet));
  await person.inspect('change');
  assert.match(
    (await fleet.run('home', 'bash', ['-c', `${await person.command()} --dry-run`])).stdout,
    /\+gzip on;/,
  );
  await person.press('Preview on 4 nodes');
  await person.sees('+gzip on;', person.role('article', 'web-[1-3]'));
  await person.sees('unchanged', person.role('article', 'web-4'));
  await person.sees(
    '3 nodes will change: 1 first, then 1 at a time, halting at the first failure.',
  );
  await person.inspect('preview');
  assert.equal(read(), 'off off off on');

  await person.confirm('Approve');
  await person.role('option', 'web-1 running').waitFor();
  await person.confirm('Pause');
  writeFileSync(fleet.path('gate'), '');
  await person.role('option', 'web-1 succeeded').waitFor();
  await person.inspect('rollout');
  assert.equal(read(), 'on off off on');
  await person.confirm('Resume');
  await person.sees('3 succeeded');
  assert.equal(read(), 'on on on on');

  await person.follow('History');
  await person.press(/^Choose edit/, 'checkbox', 'Space');
  await person.inspect('history');
  for (const [action, verb, part] of [
    ['Export', 'Make the plan', 'old: gzip off'],
    ['Report', 'Write it', 'Approved by owner'],
  ]) {
    await person.press(action);
    if (action === 'Report') await person.press(/^Also ask/, 'checkbox', 'Space');
    const { stdout } = await fleet.run('home', 'bash', ['-c', await person.command()]);
    await person.press(verb);
    const [download] = await Promise.all([
      person.page.waitForEvent('download'),
      person.press(/^Download/),
    ]);
    assert(stdout.includes(part), stdout);
    assert.equal(readFileSync(await download.path(), 'utf8'), stdout);
    await person.submit('Done');
  }
  await person.follow(/^edit/);
  await person.press('Report');
  await person.press('Write it');
  await person.sees('Ports listening now');
  await person.submit('Done');
  await person.confirm('Undo', 'Preview');
  await person.confirm('Approve');
  await eventually('it is undone', () => read() === 'off off off on');
  await person.follow('History');
  await person.sees('undone by j_');
});

test('a plan names its mistakes, brings its files, and shows what a browser saw', async (t) => {
  const fleet = await Fleet.start(t, ['web-1', 'web-2'], ['kiosk']);
  const site = await servePages(t, {
    '/web-1': '<h1>Welcome</h1>',
    '/web-2': '<body style="font: 40px sans-serif"><h1>502 Bad Gateway</h1>',
  });
  const person = await Person.owner(t, fleet);
  await person.go('/run/plan');
  await person.fill('Plan', 'steps:\n  - write: /x\n    colour: red');
  await person.press('Preview');
  await person.sees(/line 3: .*has no field/);
  await person.fill(
    'Plan',
    `nodes: web-*\nsteps:\n  - write: ${fleet.path('x')}\n    from: ${fleet.path('home/relay/ca.key')}`,
  );
  await person.press('Preview');
  await person.sees('did not come with the plan');
  await person.inspect('plan');

  await person.fill('Plan', '');
  const plan = `\ufeffnodes: web-*\r\nverify_url: ${site}/{node}\r\nverify_text: Welcome\r\nsteps:\r\n  - write: ${fleet.path('{{node}}.html')}\r\n    from: files/index.html\r\n`;
  const [chooser] = await Promise.all([
    person.page.waitForEvent('filechooser'),
    person.press('Open a plan and its files'),
  ]);
  await chooser.setFiles(
    Object.entries({ 'index.html': 'new\n', 'site.yaml': plan }).map(([name, text]) => ({
      name,
      buffer: Buffer.from(text),
      mimeType: 'text/plain',
    })),
  );
  await person.role('button', 'Attach files that it names').waitFor();
  await person.press('Preview');
  await person.role('heading', 'apply site.yaml').waitFor();
  await person.confirm('Approve');
  await person.role('option', 'web-2 rolled back').waitFor();
  await eventually('the screenshot is shown', () =>
    person.role('img', /for web-2/).evaluate((image) => image.naturalWidth),
  );
  await person.inspect('verified');
  assert.deepEqual(
    [readFileSync(fleet.path('web-1.html'), 'utf8'), existsSync(fleet.path('web-2.html'))],
    ['new\n', false],
  );
});

test('somebody paged at night approves a fix from a phone, and watches it land', async (t) => {
  const fleet = await Fleet.start(t, ['web-1', 'web-2']);
  await fleet.addPerson('bob', 'operator');
  await fleet.drover('policy', 'set', 'prod', '--nodes', 'tier=web');
  const [owner, bob] = [
    await Person.owner(t, fleet),
    await Person.arrive(t, fleet, { viewport: PHONE, hasTouch: true, isMobile: true }),
  ];
  await bob.go('/approvals');
  await bob.signIn('bob');
  await bob.sees('Nothing is waiting');

  await owner.go('/run/change?on=all');
  await owner.choose('Step 1', 'write');
  await owner.fill('Path', fleet.path('{{node}}.fix'));
  await owner.fill('Content', 'fixed\n');
  await owner.press('Preview on 2 nodes');
  await owner.role('button', 'Ask for approval').waitFor();
  await bob.go(new URL(owner.page.url()).pathname);
  await bob.sees('owner has not agreed to it yet');
  assert.equal(await bob.page.getByRole('button', { name: 'Approve' }).count(), 0);
  await bob.go('/approvals');
  await bob.sees('Nothing is waiting');
  await owner.confirm('Ask for approval');
  await owner.sees('awaits a second person');
  assert.equal(await owner.page.getByRole('button', { name: 'Approve' }).count(), 0);

  await bob.role('link', /Approvals 1/).waitFor();
  await bob.inspect('approvals');
  await bob.role('link', /^Review/).tap();
  await bob.sees('+fixed');
  await bob.inspect('review');
  await bob.role('button', 'Approve').tap();
  await bob.sees('drover approve');
  await bob.role('button', 'Approve').tap();
  await Promise.all([bob.sees('2 succeeded'), owner.sees('approved by bob')]);
  assert.equal(readFileSync(fleet.path('web-2.fix'), 'utf8'), 'fixed\n');

  await fleet.drover('run', 'web-1', '--detach', '--', 'touch unwanted');
  await bob.role('link', /^Approvals/).tap();
  await bob.role('link', /^Review run/).tap();
  await bob.sees('argv: touch unwanted');
  await bob.confirm('Deny');
  await bob.sees('bob denied the job');
  assert(!existsSync(fleet.path('unwanted')));
  await bob.role('button', 'More').tap();
  await bob.role('menuitem', 'Drift').tap();
  await bob.role('heading', 'Drift').waitFor();
});
