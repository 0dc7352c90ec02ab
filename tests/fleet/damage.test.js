// Damage, and a snapshot that is put back, are never taken for a clean state.

import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { damageJournal, machineMemory, snapshot } from '../harness/hazards.js';
import { startPostgres } from '../harness/servers.js';

const OVER_TCP = ['--transport', 'tcp'];

/** A relay and servers, each with a memory of its own. A node starts again with `start(name)`. */
async function scene(t, names, relayFlags = async () => []) {
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  const memories = Object.fromEntries(
    ['home', ...names].map((name) => [name, machineMemory(fleet, name)]),
  );
  const flags = await relayFlags(fleet);
  const start = (name, ...more) => {
    fleet.prefix = memories[name].words;
    return name === 'home'
      ? fleet.startRelay(['relay', ...flags])
      : fleet.serve(name, ['agent', ...OVER_TCP, ...more]);
  };
  await start('home');
  const { token } = await fleet.drover('invite', '--uses', '9');
  for (const name of names) await start(name, '--join', token, '--name', name);
  return {
    fleet,
    start,
    boot: (name) => memories[name].boot(),
    /** Starts a script that adds a line to the file `mark`. */
    submit: async (nodes, mark, more = 'true') =>
      (
        await fleet.drover(
          'run',
          nodes,
          '--detach',
          '--wait-online',
          '1h',
          '--',
          `echo >>${fleet.path(mark)}; ${more}`,
        )
      ).job,
    runs: (mark) => fleet.read(mark).length,
    outcomes: async (job) =>
      (await fleet.attempt('job', job, '--wait')).results.map(({ outcome }) => outcome).join(' '),
    gate: (name) =>
      `until [ -e ${fleet.path(name)} ] || [ ! -d ${fleet.dir} ]; do sleep 0.05; done`,
  };
}

/** Lets a command run on `web` without the relay hearing of it, and leaves both stopped. */
async function runUnheard({ fleet, submit, runs }, mark) {
  fleet.processes.get('web').kill('SIGSTOP');
  const job = await submit('web', mark);
  fleet.processes.get('home').kill('SIGSTOP');
  fleet.processes.get('web').kill('SIGCONT');
  await eventually('it has run', () => runs(mark) === 1);
  await Promise.all([fleet.end('web', 'SIGKILL'), fleet.end('home', 'SIGKILL')]);
  fleet.logs.web = '';
  return job;
}

test('a command whose record a node has lost is uncertain, and the log says why', async (t) => {
  const it = await scene(t, ['web']);
  const { fleet, start, boot, runs, outcomes } = it;
  const folder = fleet.path('web/server');
  for (const harm of ['flip', 'cut', 'flip and boot', 'put back', 'put back and boot']) {
    const putBack = snapshot(fleet, folder);
    const job = await runUnheard(it, harm.replaceAll(' ', '-'));
    if (harm.startsWith('put back')) putBack();
    else damageJournal(folder, harm === 'cut' ? 'cut' : 'flip', (bytes) => bytes.indexOf(job));
    if (harm.endsWith('boot')) boot('web');
    await start('home');
    await start('web');
    assert.deepEqual(
      [await outcomes(job), runs(harm.replaceAll(' ', '-'))],
      ['uncertain', 1],
      harm,
    );
    // A disk that has gone back while its machine booted looks like any other boot.
    assert.equal(
      /the journal in .* is damaged/.test(fleet.logs.web),
      harm !== 'put back and boot',
      harm,
    );
    await fleet.drover('run', 'web', '--wait-online', '30s', '--', 'true');
  }

  await fleet.attemptIn('web', 'pause');
  await fleet.end('web');
  damageJournal(folder, 'cut', () => 50);
  await start('web');
  const outcome = async () => (await fleet.attempt('run', 'web', '--', 'true')).results[0].outcome;
  assert.equal(await outcome(), 'refused');
  await fleet.end('web');
  for (const name of ['journal.0', 'journal.1']) rmSync(`${folder}/${name}`);
  await start('web');
  assert.equal(await outcome(), 'refused', 'the pause outlasts the whole journal');
  await fleet.attemptIn('web', 'resume');
  await fleet.end('web');
  await start('web');
  assert.equal(await outcome(), 'succeeded');
});

test('a crash of the agent and the relay, with no damage, leaves nothing uncertain', async (t) => {
  const { fleet, start, submit, runs, outcomes } = await scene(t, ['web', 'away']);
  await fleet.end('away');
  await fleet.drover('run', 'web', '--', 'true');
  fleet.processes.get('web').kill('SIGSTOP');
  const [unheard, queued] = [await submit('web', 'unheard'), await submit('away', 'queued')];
  await Promise.all([fleet.end('web', 'SIGKILL'), fleet.end('home', 'SIGKILL')]);
  await start('home');
  await Promise.all([start('web'), start('away')]);
  assert.deepEqual([await outcomes(unheard), await outcomes(queued)], ['undelivered', 'succeeded']);
  assert.deepEqual(['unheard', 'queued'].map(runs), [0, 1]);
  assert.doesNotMatch(fleet.logs.web + fleet.logs.home, /damaged|put back/);
});

for (const isBooted of [false, true]) {
  test(`a relay that is put back to a snapshot runs nothing twice, ${isBooted ? 'when only its nodes can tell' : 'when its machine can tell'}`, async (t) => {
    const { fleet, start, boot, submit, runs, outcomes, gate } = await scene(t, [
      'stays',
      'restarts',
      'busy',
    ]);
    const [sent, lasting] = [
      await submit('busy', 'sent', gate('first')),
      await submit('busy', 'lasting', gate('last')),
    ];
    writeFileSync(fleet.path('plan.yaml'), `steps:\n  - run: echo >>${fleet.path('planned')}\n`);
    const { job: change } = await fleet.attempt('apply', 'stays,restarts', 'plan.yaml');
    await eventually(
      'it awaits approval',
      async () => (await fleet.drover('approvals')).approvals.length === 1,
    );
    await Promise.all([fleet.end('stays'), fleet.end('restarts')]);
    const queued = await submit('stays,restarts', 'queued');
    await fleet.end('home', 'SIGKILL');
    const putBack = snapshot(fleet, fleet.path('home/relay'));

    await start('home');
    await Promise.all([start('stays'), start('restarts')]);
    writeFileSync(fleet.path('first'), '');
    await fleet.drover('approve', change);
    assert.deepEqual(
      [await outcomes(queued), await outcomes(sent), await outcomes(change)],
      ['succeeded succeeded', 'succeeded', 'succeeded succeeded'],
    );
    await eventually(
      'the result is acknowledged',
      async () => (await fleet.attemptIn('busy', 'status')).nodes[0].unacknowledged === 0,
    );
    await Promise.all([fleet.end('home', 'SIGKILL'), fleet.end('restarts')]);
    putBack();
    if (isBooted) boot('home');
    await start('home');
    await start('restarts');

    assert.deepEqual(
      [await outcomes(queued), await outcomes(sent), await outcomes(change)],
      ['uncertain uncertain', 'uncertain', 'uncertain uncertain'],
    );
    assert.notEqual((await fleet.attempt('approve', change)).code, 0);
    // A node that still has the work gives its true result.
    writeFileSync(fleet.path('last'), '');
    assert.equal(await outcomes(lasting), 'succeeded');
    await fleet.drover('run', 'all', '--wait-online', '30s', '--', 'true');
    assert.deepEqual(['queued', 'sent', 'lasting', 'planned'].map(runs), [2, 1, 1, 2]);
    assert.match((await fleet.drover('status')).relay.warnings[0], /put back to an earlier state/);
    assert.match((await fleet.run('home', 'drover', ['audit'])).stdout, /went_back/);
  });
}

for (const isBooted of [false, true]) {
  test(`what was revoked after a snapshot stays void, ${isBooted ? 'once a node tells' : 'when the machine can tell'}`, async (t) => {
    const { fleet, start, boot } = await scene(t, ['web', 'late']);
    await fleet.addPerson('ada', 'admin');
    const [ada, invite] = [await fleet.as('ada'), (await fleet.drover('invite')).token];
    const newToken = async () =>
      (await fleet.drover('token', 'create', '--role', 'admin', '--expires', '1h')).token;
    const withToken = async (token) =>
      (await fleet.run('robot', 'env', [`DROVER_TOKEN=${token}`, 'drover', 'nodes'])).code;
    const token = await newToken();
    assert.deepEqual([(await ada('nodes')).code, await withToken(token)], [0, 0]);
    fleet.processes.get('home').kill('SIGSTOP');
    const putBack = snapshot(fleet, fleet.path('home/relay'));
    fleet.processes.get('home').kill('SIGCONT');
    await fleet.drover('people', 'sign-out', 'ada');
    await fleet.drover('token', 'revoke', (await fleet.drover('token', 'list')).tokens[0].id);
    await fleet.drover('run', 'all', '--', 'true');
    await Promise.all([fleet.end('home', 'SIGKILL'), fleet.end('web'), fleet.end('late')]);
    putBack();
    if (isBooted) boot('home');
    await start('home');
    if (isBooted) {
      await start('web');
      await eventually('it has ended the sign-ins', async () =>
        /ended \d+ sign-ins/.test((await fleet.run('home', 'drover', ['audit'])).stdout),
      );
    }
    assert.match((await ada('nodes')).error.message, /put back to an earlier state/);
    assert.equal(await withToken(token), 4);
    assert.match(
      (await fleet.attemptIn('new', 'agent', '--join', invite, '--name', 'new')).error.message,
      /revoked/,
    );

    // A node that brings the same news later, even after a restart, costs nobody their new
    // credentials.
    const [renewed, fresh] = [await fleet.as('ada'), await newToken()];
    await fleet.end('home');
    await start('home');
    await start('late');
    await fleet.drover('run', 'late', '--', 'true');
    assert.deepEqual([(await renewed('nodes')).code, await withToken(fresh)], [0, 0]);
  });
}

test('a job that was cancelled after a snapshot is not sent, though its node links first, and the warning lasts', async (t) => {
  const { fleet, start, boot, submit, runs, outcomes } = await scene(t, ['idle', 'away']);
  await fleet.end('away');
  const job = await submit('away', 'cancelled');
  fleet.processes.get('home').kill('SIGSTOP');
  const putBack = snapshot(fleet, fleet.path('home/relay'));
  fleet.processes.get('home').kill('SIGCONT');
  assert.equal((await fleet.attempt('job', job, '--cancel')).results[0].outcome, 'undelivered');
  await fleet.end('home');
  await fleet.end('idle');
  putBack();
  boot('home');
  await start('home');
  await start('away');
  await start('idle');
  assert.deepEqual([await outcomes(job), runs('cancelled')], ['uncertain', 0]);
  await Promise.all([fleet.end('home'), fleet.end('idle')]);
  await start('home');
  assert.match((await fleet.drover('status')).relay.warnings[0], /put back to an earlier state/);
});

test('a command that loses a rollout before its end calls no node succeeded that may yet be rolled back', async (t) => {
  const { fleet, runs, gate } = await scene(t, ['a', 'b', 'c']);
  const check = `test {{node}} = a || { echo >>${fleet.path('checking')}; ${gate('go')}; rm ${fleet.path('go')}; false; }`;
  writeFileSync(
    fleet.path('plan.json'),
    JSON.stringify({ check, steps: [{ run: 'true', undo: 'true' }] }),
  );
  const cases = [
    ['--json', true, 'uncertain'],
    ['--jsonl', true, 'uncertain'],
    ['--jsonl', false, 'rolled_back'],
  ];
  for (const [index, [format, isLost, outcome]] of cases.entries()) {
    const { token } = await fleet.drover(
      'token',
      'create',
      '--role',
      'admin',
      '--name',
      `ci-${index}`,
    );
    const applying = fleet.run('robot', 'env', [
      `DROVER_TOKEN=${token}`,
      'drover',
      format,
      'apply',
      'all',
      'plan.json',
      '--yes',
      '--rollback',
    ]);
    await eventually('the second node is being checked', () => runs('checking') === index + 1);
    if (isLost) await Promise.all([fleet.drover('token', 'revoke', `ci-${index}`), applying]);
    writeFileSync(fleet.path('go'), '');
    const lines = (await applying).stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const results = (lines[0].results ?? lines).filter(({ node }) => node === 'a');
    assert.deepEqual(
      results.map((result) => result.outcome),
      [outcome],
    );
    assert.equal(
      (await fleet.attempt('job', lines[0].job, '--wait')).results[0].outcome,
      'rolled_back',
    );
  }
});

test('a command whose job the relay forgets says that it may have run', async (t) => {
  const { fleet, runs, gate } = await scene(t, ['a']);
  const { token } = await fleet.drover('token', 'create', '--role', 'admin', '--name', 'ci');
  await fleet.drover('backup', 'early.backup');
  const command = [
    'drover',
    '--jsonl',
    'run',
    'a',
    '--',
    `echo >>${fleet.path('ran')}; ${gate('go')}`,
  ];
  const following = [
    fleet.run('home', 'env', command),
    fleet.run('robot', 'env', [`DROVER_TOKEN=${token}`, ...command]),
  ];
  await eventually('both have begun', () => runs('ran') === 2);
  await fleet.drover('restore', 'early.backup', '--yes');
  const told = (await Promise.all(following)).map(({ code, stdout }) => {
    const [result, last] = stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    return [code, result.outcome, last.error.code, last.job === result.job];
  });
  writeFileSync(fleet.path('go'), '');
  assert.deepEqual(told, [
    [1, 'uncertain', 'job_lost', true],
    [4, 'uncertain', 'not_signed_in', true],
  ]);
});

test('a job with a flipped bit is not sent, and a damaged page or journal is named', async (t) => {
  const { fleet, start, submit, runs, outcomes } = await scene(t, ['web']);
  await fleet.end('web');
  const [flipped, sound] = [await submit('web', 'mark-1'), await submit('web', 'sound')];
  await fleet.end('home');
  const database = fleet.path('home/relay/relay.db');
  const ask = async (sql) =>
    (
      await fleet.run('home', 'python3', [
        '-c',
        'import sqlite3, sys; print(sqlite3.connect(sys.argv[1], isolation_level=None).execute(sys.argv[2]).fetchone())',
        database,
        sql,
      ])
    ).stdout;
  await ask("UPDATE jobs SET body = CAST(replace(body, 'mark-1', 'mark-9') AS BLOB)");
  await start('home');
  await start('web');
  assert.deepEqual([await outcomes(flipped), await outcomes(sound)], ['uncertain', 'succeeded']);
  assert.deepEqual(['mark-1', 'mark-9', 'sound'].map(runs), [0, 0, 1]);

  await Promise.all([fleet.end('home'), fleet.end('web')]);
  const [page] = (
    await ask("SELECT rootpage FROM sqlite_schema WHERE name = 'recording_pieces'")
  ).match(/\d+/);
  writeFileSync(database, readFileSync(database).fill(0, (page - 1) * 4096, page * 4096));
  await start('home');
  assert.match(
    (await fleet.attempt('backup', 'relay.backup')).error.message,
    /is damaged.*drover restore/,
  );
  const { code, relay } = await fleet.attempt('status');
  assert.deepEqual([code, /is damaged.*drover restore/.test(relay.trouble)], [5, true]);

  for (const number of ['0', '1'])
    writeFileSync(fleet.path(`web/server/journal.${number}`), 'not a journal');
  const doctor = await fleet.run('web', 'drover-agent', ['doctor']);
  assert.deepEqual(
    [doctor.code, /FAIL +agent .*is damaged/.test(doctor.stdout)],
    [1, true],
    doctor.stdout,
  );
});

test('after a boot, queued work goes on where its node confirms that nothing was lost', async (t) => {
  const { fleet, start, boot, submit, runs, outcomes } = await scene(t, ['sound', 'blank', 'gone']);
  await Promise.all([fleet.end('sound'), fleet.end('blank')]);
  const [confirmed, doubted, cancelled] = [
    await submit('sound', 'confirmed'),
    await submit('blank', 'doubted'),
    await submit('sound', 'cancelled'),
  ];
  const { job: change } = await fleet.drover(
    'file',
    'sound',
    'write',
    fleet.path('changed'),
    '--content',
    'x',
    '--yes',
    '--detach',
    '--wait-online',
    '1h',
  );
  // The relay waits a while for this one, which was linked and never returns.
  await fleet.end('home', 'SIGKILL');
  await fleet.end('gone');
  boot('home');
  await start('home');
  // A sound restart in between must not make it forget.
  await fleet.end('home');
  await start('home');
  for (const job of [cancelled, change])
    assert.equal((await fleet.attempt('job', job, '--cancel')).results[0].outcome, 'uncertain');

  // Like the first release's agent, a node with a new journal has no mark to give.
  for (const name of ['journal.0', 'journal.1']) rmSync(fleet.path('blank/server', name));
  await Promise.all([start('sound'), start('blank')]);
  assert.deepEqual(
    [await outcomes(confirmed), await outcomes(doubted), await outcomes(cancelled)],
    ['succeeded', 'uncertain', 'undelivered'],
  );
  assert.deepEqual(
    [await outcomes(change), ...['confirmed', 'doubted', 'cancelled', 'changed'].map(runs)],
    ['skipped', 1, 0, 0, 0],
  );
  assert.deepEqual((await fleet.drover('status')).relay.warnings, []);
});

test('PostgreSQL that is put back under a running relay runs nothing twice', async (t) => {
  let postgres;
  const { fleet, start, submit, runs, outcomes } = await scene(t, ['web'], async (fleet) => [
    '--database',
    (postgres = await startPostgres(fleet)).url,
  ]);
  const whileStopped = async (work) => {
    await fleet.end('postgres', 'SIGINT');
    const result = work();
    await postgres.start();
    await eventually('the relay is ready', async () => (await fleet.attempt('invite')).code === 0);
    return result;
  };
  await fleet.end('web');
  const queued = await submit('web', 'queued');
  const putBack = await whileStopped(() => snapshot(fleet, fleet.path('postgres')));
  await start('web');
  assert.equal(await outcomes(queued), 'succeeded');
  await fleet.end('web');
  await fleet.end('postgres', 'SIGINT');
  putBack();
  await postgres.start();
  await eventually('the sign-in has ended', async () =>
    /put back/.test((await fleet.attempt('nodes')).error?.message),
  );
  await fleet.end('home');
  assert.match(fleet.logs.home, /this machine shows that the relay's database was put back/);
  await start('home');
  await start('web');
  assert.deepEqual([await outcomes(queued), runs('queued')], ['uncertain', 1]);

  // A restore does not reach PostgreSQL, so that must not be served as if it had.
  await fleet.drover('backup', 'relay.backup');
  await fleet.end('home');
  assert.match(
    (await fleet.drover('restore', 'relay.backup', '--yes')).warnings.at(-1),
    /that database is unchanged/,
  );
  const { error } = await fleet.attempt(
    'relay',
    '--listen',
    '127.0.0.1:0',
    '--no-http',
    '--database',
    postgres.url,
  );
  assert.match(error.message, /a backup was restored into this home/);
});

test('a relay that once led tells a new leader that PostgreSQL has been put back', async (t) => {
  let postgres;
  const { fleet, start, submit, runs } = await scene(t, ['web'], async (fleet) => [
    '--database',
    (postgres = await startPostgres(fleet)).url,
  ]);
  await fleet.end('web');
  const job = await submit('web', 'cancelled');
  await fleet.end('home');
  await fleet.end('postgres', 'SIGINT');
  const putBack = snapshot(fleet, fleet.path('postgres'));
  await postgres.start();
  await start('home');
  await fleet.attempt('job', job, '--cancel');
  await fleet.end('home');
  await fleet.end('postgres', 'SIGINT');
  putBack();
  await postgres.start();
  await fleet.serve('other', [
    'relay',
    '--listen',
    `${fleet.host}:28444`,
    '--no-http',
    '--database',
    postgres.url,
  ]);
  await start('home');
  await eventually('the leader knows', () => /another relay shows that/.test(fleet.logs.other));
  await start('web');
  assert.deepEqual(
    [(await fleet.attemptIn('other', 'job', job, '--wait')).results[0].outcome, runs('cancelled')],
    ['uncertain', 0],
  );
});

test('a home that has served and has lost its database is refused, and can be restored', async (t) => {
  const fleet = await Fleet.start(t, ['web']);
  await fleet.drover('backup', 'relay.backup');
  await fleet.end('home');
  assert.equal(
    fleet.read('home/relay/relay.db-wal'),
    '',
    'a stopped relay has all of its data in the one file',
  );
  const [database, ca] = [fleet.path('home/relay/relay.db'), fleet.read('home/relay/ca.pem')];
  const header = readFileSync(database).subarray(0, 4096);
  for (const contents of [
    undefined,
    '',
    'not a database, but long enough to be read as one\n'.repeat(99),
    header,
  ]) {
    for (const suffix of ['', '-wal', '-shm']) rmSync(database + suffix, { force: true });
    if (contents !== undefined) writeFileSync(database, contents);
    const { code, error } = await fleet.attempt('relay', '--listen', '127.0.0.1:0', '--no-http');
    assert.equal(code, 1);
    assert.match(error.message, /drover restore/);
    assert.equal(fleet.read('home/relay/ca.pem'), ca);
    assert.deepEqual(
      existsSync(database) ? readFileSync(database) : undefined,
      contents === undefined ? undefined : Buffer.from(contents),
    );
  }
  await fleet.drover('restore', 'relay.backup', '--yes');
  await fleet.startRelay();
  await fleet.drover('run', 'web', '--', 'true');
  assert.deepEqual((await fleet.drover('status')).relay.warnings, []);
});
