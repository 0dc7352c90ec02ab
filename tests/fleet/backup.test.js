import assert from 'node:assert/strict';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';

test('a restored relay sends nothing old, voids credentials, and gets its nodes back', async (t) => {
  const fleet = await Fleet.start(t, ['web', 'away']);
  await fleet.addPerson('ada', 'operator');
  const [ada, invite, { token }] = [
    await fleet.as('ada'),
    await fleet.drover('invite'),
    await fleet.drover('token', 'create', '--role', 'viewer'),
  ];
  assert.equal(
    (
      await fleet.run(
        'home',
        'drover',
        ['secret', 'set', 'key', '--nodes', 'web'],
        'hunter2hunter2',
      )
    ).code,
    0,
  );
  mkdirSync(fleet.path('home/relay/memory/fleet'), { recursive: true, mode: 0o700 });
  writeFileSync(fleet.path('home/relay/memory/fleet/MEMORY.md'), 'web is old\n');
  const done = await fleet.drover('run', 'web', '--', 'echo kept');
  await fleet.end('away');
  const queued = await fleet.drover(
    'run',
    'away',
    '--detach',
    '--wait-online',
    '1h',
    '--',
    `echo ran >>${fleet.path('runs')}`,
  );
  writeFileSync(fleet.path('plan.yaml'), `steps:\n  - run: echo planned >>${fleet.path('runs')}\n`);
  assert.equal((await fleet.attempt('apply', 'web', 'plan.yaml')).code, 2);
  const [pending] = (await fleet.drover('jobs')).jobs;

  await fleet.drover('backup', 'relay.backup');
  assert.equal(statSync(fleet.path('relay.backup')).mode & 0o777, 0o600);
  await fleet.serve('away', ['agent']);
  await fleet.drover('job', queued.job, '--wait');
  assert.deepEqual(
    [await fleet.drover('down'), await fleet.drover('down'), (await fleet.drover('status')).relay],
    [{ stopped: true }, { stopped: false }, { running: false }],
  );

  // On another host, a fresh relay is running already.
  const flags = ['relay', '--listen', `${fleet.host}:28443`, '--no-http'];
  await fleet.serve('other', flags);
  const there = (...args) => fleet.attemptIn('other', ...args);
  assert.equal((await there('restore', 'relay.backup')).code, 2);
  const restored = await there('restore', 'relay.backup', '--yes');
  assert.deepEqual([restored.code, restored.uncertain_jobs, restored.restarted], [0, 2, true]);
  assert.match(restored.warnings[0], /revoked after/);
  await eventually('the nodes are back', async () => (await there('status')).relay.linked === 2);

  assert.equal((await there('run', 'all', '--', 'true')).code, 0);
  assert.equal((await there('job', done.job)).results[0].stdout, 'kept\n');
  for (const job of [queued.job, pending.job])
    assert.equal((await there('job', job, '--wait')).results[0].outcome, 'uncertain');
  assert.notEqual((await there('approve', pending.job)).code, 0);
  assert.equal(fleet.read('runs'), 'ran\n');
  assert.match(
    JSON.stringify(await there('secret', 'reveal', 'key', '--node', 'web')),
    /hunter2hunter2/,
  );
  assert.equal(fleet.read('other/relay/memory/fleet/MEMORY.md'), 'web is old\n');
  assert.equal((await there('audit', '--verify')).code, 0);

  assert.equal((await ada('nodes')).code, 4);
  assert.equal((await fleet.attemptIn('late', 'agent', '--join', invite.token)).code, 4);
  fleet.env.DROVER_TOKEN = token;
  assert.equal((await fleet.attemptIn('script', 'nodes')).code, 4);
  fleet.env = {};
  assert.equal((await (await fleet.as('ada'))('nodes')).code, 0);
  assert(readdirSync(fleet.path('other/relay')).some((name) => name.startsWith('before-restore')));
});

test('what is not a whole backup changes nothing', async (t) => {
  const fleet = await Fleet.start(t, ['web']);
  await fleet.drover('run', 'web', '--', 'echo kept');
  await fleet.drover('backup', 'whole');
  const whole = readFileSync(fleet.path('whole'));
  const flipped = Buffer.from(whole);
  flipped[whole.indexOf('echo kept')] ^= 1;
  Object.entries({
    empty: '',
    text: 'hello\n'.repeat(999),
    cut: whole.subarray(0, whole.length / 2),
    flipped,
    trimmed: whole.subarray(0, -1),
  }).forEach(([name, bytes]) => writeFileSync(fleet.path(name), bytes));
  copyFileSync(fleet.path('home/relay/relay.db'), fleet.path('bare'));
  for (const file of ['empty', 'text', 'cut', 'flipped', 'trimmed', 'bare', 'missing']) {
    const { code, error } = await fleet.attempt('restore', file, '--yes');
    assert.equal(code, 2, `${file}: ${error?.message}`);
  }
  await fleet.drover('run', 'web', '--', 'true');
  assert(!readdirSync(fleet.path('home/relay')).some((name) => /restore|backup/.test(name)));
});

test('a vault key that opens nothing makes no backup, and the earlier one stays', async (t) => {
  const fleet = await Fleet.start(t);
  await fleet.drover('backup', 'nightly');
  const [good, key] = [readFileSync(fleet.path('nightly')), fleet.read('home/relay/vault.key')];
  for (const contents of [`${key.slice(0, -2)}!`, '', undefined]) {
    if (contents === undefined) rmSync(fleet.path('home/relay/vault.key'));
    else writeFileSync(fleet.path('home/relay/vault.key'), contents);
    assert.match(
      (await fleet.attempt('backup', 'nightly')).error.message,
      /does not open the vault.*--without-vault-key/,
    );
    assert(readFileSync(fleet.path('nightly')).equals(good));
  }
  await fleet.drover('backup', 'keyless', '--without-vault-key');
  await fleet.drover('restore', 'nightly', '--yes');
  assert.equal(fleet.read('home/relay/vault.key'), key);
});

test('settings come from the file, under the environment, under flags', async (t) => {
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  mkdirSync(fleet.path('home'));
  const template = (await fleet.run('home', 'drover', ['config', 'relay'])).stdout;
  writeFileSync(
    fleet.path('home/relay.toml'),
    `${template}\nlisten = "${fleet.host}:28443"\nno_http = true\npublic_url = "file.example"\n`,
  );
  const starts = async (...flags) => {
    const ready = await fleet.serve('home', ['relay', ...flags]);
    await fleet.end('home');
    return ready;
  };
  assert.equal((await starts()).relay, 'https://file.example:8443');
  fleet.env.DROVER_PUBLIC_URL = 'variable.example';
  assert.equal((await starts()).relay, 'https://variable.example:8443');
  const ready = await starts(
    '--public-url',
    'flag.example',
    '--http-listen',
    `${fleet.host}:28480`,
  );
  assert.deepEqual([ready.relay, ready.console], ['https://flag.example:8443', `${fleet.url}/`]);

  fleet.env.DROVER_KEEP_HISTORY = 'long';
  assert.match((await fleet.attempt('relay')).error.message, /^DROVER_KEEP_HISTORY: /);
  writeFileSync(fleet.path('agent.toml'), '\n\nmax_commands = 0\n');
  for (const [program, ...words] of [
    ['drover', 'agent', '--config'],
    ['drover-agent', '--config'],
    ['drover', 'config', 'agent', '--check'],
  ]) {
    const { code, stderr } = await fleet.run('node', program, [...words, 'agent.toml']);
    assert.deepEqual([code, /agent.toml, line 3: max_commands: /.test(stderr)], [2, true], stderr);
  }
});

test('cleanup asks, waits for what runs, and leaves what is not its own', async (t) => {
  const fleet = await Fleet.start(t, ['web']);
  writeFileSync(fleet.path('web/notes.txt'), 'mine');
  assert.equal((await fleet.attemptIn('web', 'cleanup')).code, 2);
  assert.equal((await fleet.attemptIn('web', 'cleanup', '--yes')).error.code, 'home_in_use');
  await fleet.end('web');
  assert.deepEqual((await fleet.attemptIn('web', 'cleanup', '--yes')).removed, [
    fleet.path('web/server'),
  ]);
  assert.deepEqual(readdirSync(fleet.path('web')), ['notes.txt']);

  mkdirSync(fleet.path('project/server'), { recursive: true });
  assert.deepEqual((await fleet.attemptIn('project', 'cleanup', '--yes')).removed, []);
  await fleet.end('home');
  await fleet.drover('cleanup', '--yes');
  assert(!existsSync(fleet.path('home')));
});
