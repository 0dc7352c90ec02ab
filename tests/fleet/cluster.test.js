import assert from 'node:assert/strict';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { startNats, startPostgres } from '../harness/servers.js';

/** Relays are known by their homes, `a` to `c`. */
class Cluster extends Fleet {
  static async start(t, ...homes) {
    const cluster = new Cluster();
    t.after(() => cluster.stop());
    [cluster.postgres, cluster.nats] = await Promise.all([
      startPostgres(cluster),
      startNats(cluster),
    ]);
    for (const home of homes) await cluster.relay(home);
    return cluster;
  }

  address(home) {
    return `${this.host}:${28443 + 'abc'.indexOf(home)}`;
  }

  relay(home) {
    return this.serve(home, [
      'relay',
      '--listen',
      this.address(home),
      '--no-http',
      '--database',
      this.postgres.url,
      '--nats',
      this.nats.url,
    ]);
  }

  async at(home, ...args) {
    const answer = await this.attemptIn(home, ...args);
    assert.equal(answer.code, 0, JSON.stringify(answer));
    return answer;
  }

  async node(name, home) {
    assert.equal(
      (
        await this.serve(name, [
          'agent',
          '--name',
          name,
          '--join',
          (await this.at(home, 'invite')).token,
        ])
      ).relay,
      `https://${this.address(home)}`,
    );
  }

  async role(home) {
    return (await this.attemptIn(home, 'status')).relay.role;
  }

  knows(node, ...homes) {
    return eventually(`${node} knows the relays`, () =>
      homes.every((home) => this.read(`${node}/server/node.json`).includes(this.address(home))),
    );
  }

  ready(home, count) {
    return eventually(
      'the nodes are ready',
      async () => (await this.attemptIn(home, 'nodes', 'state=ready')).nodes?.length === count,
    );
  }
}

const outcomes = ({ results }) => results.map(({ node, outcome }) => `${node} ${outcome}`).sort();

test('relays that start together on an empty database are one fleet, and any serves any node', async (t) => {
  const cluster = await Cluster.start(t);
  const ready = await Promise.all(['a', 'b', 'c'].map((home) => cluster.relay(home)));
  assert.equal(new Set(ready.map((line) => line.ca_fingerprint)).size, 1);
  assert.deepEqual((await Promise.all(['a', 'b', 'c'].map((home) => cluster.role(home)))).sort(), [
    'follower',
    'follower',
    'leader',
  ]);
  for (const home of ['a', 'b', 'c']) await cluster.node(`n${home}`, home);
  for (const home of ['a', 'b', 'c']) {
    assert.deepEqual(
      (await cluster.at(home, 'run', 'all', '--', 'echo $DROVER_NODE')).results
        .map((it) => it.stdout)
        .sort(),
      ['na\n', 'nb\n', 'nc\n'],
    );
    assert((await cluster.at(home, 'nodes')).nodes.every((node) => node.transport === 'quic'));
  }
  assert.equal((await (await fetch(`${cluster.nats.monitor}/connz`)).json()).num_connections, 3);

  const [fresh] = (await cluster.at('b', 'rotate', 'ca')).ca_fingerprints;
  await cluster.at('c', 'rotate', 'tokens');
  await eventually('every relay has the new keys', () =>
    ['a', 'b', 'c'].every((home) => cluster.read(`${home}/sign-ins.json`).includes(fresh)),
  );

  const keyFiles = () =>
    new Set(['a', 'b', 'c'].map((home) => cluster.read(`${home}/relay/vault.key`)));
  await eventually('all have one key file', () => keyFiles().size === 1 && !keyFiles().has(''));
  assert.equal(
    (await cluster.run('b', 'drover', ['vault', 'add', 'passphrase'], 'long enough to pass')).code,
    0,
  );
  await cluster.at('b', 'vault', 'remove', 'key-file');
  await eventually('none has it', () => keyFiles().size === 1 && keyFiles().has(''));

  // PostgreSQL's text cannot hold a NUL.
  writeFileSync(cluster.path('nul.yaml'), 'title: "a\\0b"\nsteps:\n  - run: "true"\n');
  await cluster.at('b', 'apply', 'na', 'nul.yaml', '--yes');
  await cluster.at('c', 'audit', '--verify');
  // Nothing that a copy of the database holds of its relays lets anybody act as one.
  const ids = (
    await cluster.run('a', 'psql', [cluster.postgres.url, '-Atc', 'SELECT id FROM members'])
  ).stdout
    .trim()
    .split('\n');
  assert.equal(ids.length, 3);
  for (const secret of ['guess', ...ids]) {
    const pretender = await cluster.run('a', 'curl', [
      '-sk',
      '--http1.1',
      '-w',
      '%{http_code}',
      '-H',
      `drover-peer: ${secret}`,
      '-d',
      '"SignInOwner"',
      `https://${cluster.address('a')}/errand`,
    ]);
    assert.match(pretender.stdout, /does not know that relay.*503$/);
  }
});

test('when the leader is killed its nodes and its operator move, and a running job, secrets and memory are kept', async (t) => {
  const cluster = await Cluster.start(t, 'a');
  await cluster.node('web', 'a');
  await cluster.relay('b');
  await cluster.knows('web', 'a', 'b');
  assert.equal(
    (await cluster.run('a', 'drover', ['secret', 'set', 'key', '--nodes', 'web'], 'hunter2hunter2'))
      .code,
    0,
  );
  mkdirSync(cluster.path('a/relay/memory/fleet'), { recursive: true, mode: 0o700 });
  writeFileSync(cluster.path('a/relay/memory/fleet/MEMORY.md'), 'web is old\n', { mode: 0o600 });
  await eventually('memory is stored', async () =>
    (await cluster.postgres.sql('SELECT path FROM files')).stdout.includes('MEMORY'),
  );
  await eventually('the sign-in knows both', () =>
    cluster.read('a/sign-ins.json').includes(cluster.address('b')),
  );

  const running = cluster.attemptIn(
    'a',
    'run',
    'web',
    '--',
    `echo ran >>${cluster.path('runs')}; until [ -e ${cluster.path('gate')} ]; do sleep 0.1; done; echo done`,
  );
  await eventually('it runs', () => cluster.read('runs'));
  await cluster.end('a', 'SIGKILL');
  writeFileSync(cluster.path('gate'), '');
  assert.deepEqual(
    [(await running).results[0].stdout, cluster.read('runs'), await cluster.role('b')],
    ['done\n', 'ran\n', 'leader'],
  );
  assert.match(
    (await cluster.run('b', 'drover', ['secret', 'reveal', 'key', '--node', 'web'])).stdout,
    /hunter2hunter2/,
  );
  assert.equal(cluster.read('b/relay/memory/fleet/MEMORY.md'), 'web is old\n');
});

test('a rollout whose relay freezes is finished by one other, and the first can write nothing when it wakes', async (t) => {
  const cluster = await Cluster.start(t, 'a', 'b', 'c');
  for (const [name, home] of [
    ['n1', 'a'],
    ['n2', 'b'],
    ['n3', 'c'],
  ])
    await cluster.node(name, home);
  await cluster.knows('n1', 'b', 'c');
  writeFileSync(
    cluster.path('plan.yaml'),
    `steps:\n  - run: echo $DROVER_NODE >>${cluster.path('runs')}; until [ -e ${cluster.path('gate')} ]; do sleep 0.1; done\n`,
  );
  const { job } = await cluster.at(
    'b',
    'apply',
    'all',
    'plan.yaml',
    '--yes',
    '--detach',
    '--batch',
    '1',
  );
  await eventually('the canary runs', () => cluster.read('runs'));
  const connections = async () =>
    (await cluster.postgres.sql("SELECT pid FROM pg_locks WHERE locktype = 'advisory'")).stdout
      .split('\n')
      .filter(Boolean);
  const before = await connections();

  cluster.processes.get('a').kill('SIGSTOP');
  t.after(() => cluster.processes.get('a').kill('SIGCONT'));
  cluster.partings.push(() => cluster.processes.get('a').kill('SIGCONT'));
  await eventually('another leads', async () =>
    [await cluster.role('b'), await cluster.role('c')].includes('leader'),
  );
  assert(before.length > 0 && !(await connections()).some((pid) => before.includes(pid)));
  writeFileSync(cluster.path('gate'), '');
  assert.deepEqual(outcomes(await cluster.at('b', 'job', job, '--wait')), [
    'n1 succeeded',
    'n2 succeeded',
    'n3 succeeded',
  ]);

  cluster.processes.get('a').kill('SIGCONT');
  await eventually('it follows', async () => (await cluster.role('a')) === 'follower');
  assert.deepEqual(outcomes(await cluster.at('a', 'job', job)), [
    'n1 succeeded',
    'n2 succeeded',
    'n3 succeeded',
  ]);
  assert.equal(cluster.read('runs'), 'n1\nn2\nn3\n');
  await cluster.at('a', 'audit', '--verify');
});

test('a relay drains on SIGTERM and hands over at once, and the cluster outlasts NATS and a restart of PostgreSQL', async (t) => {
  const cluster = await Cluster.start(t);
  cluster.env.DROVER_DRAIN = '2s';
  await cluster.relay('a');
  cluster.env = {};
  await cluster.relay('b');
  await cluster.node('web', 'a');
  await cluster.knows('web', 'b');
  const probe = async (home) =>
    (await cluster.run(home, 'curl', ['-sk', `https://${cluster.address(home)}/ready`])).stdout;
  assert.deepEqual([await probe('a'), await probe('b')], ['ready\n', 'ready\n']);

  const ending = cluster.end('a');
  await eventually('it says so', async () => (await probe('a')).includes('shutting down'));
  await cluster.at('a', 'nodes');
  await ending;
  assert.equal(cluster.processes.get('a').exitCode, 0);
  assert.notEqual(
    (await cluster.postgres.sql('SELECT epoch = 1 AND until > now() FROM leadership')).stdout,
    't\n',
  );
  await cluster.ready('b', 1);

  await cluster.end('nats', 'SIGKILL');
  await cluster.relay('c');
  await cluster.end('postgres', 'SIGQUIT');
  await eventually('it is not ready', async () => (await probe('c')) !== 'ready\n');
  await cluster.postgres.start();
  await cluster.ready('c', 1);
  await cluster.at('c', 'run', 'web', '--', 'true');
});

test('one command moves a relay to PostgreSQL, whole, and a backup of that restores to SQLite', async (t) => {
  const fleet = await Fleet.start(t, ['web']);
  const { url, sql } = await startPostgres(fleet);
  await fleet.addPerson('ada', 'operator');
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
  const [ada, { job }] = [
    await fleet.as('ada'),
    await fleet.drover('run', 'web', '--', "printf 'a\\377b'"),
  ];
  const state = async () => [
    await fleet.drover('job', job),
    (await fleet.drover('jobs')).jobs.at(-1),
    await fleet.drover('secret', 'reveal', 'key', '--node', 'web'),
  ];
  const before = await state();

  assert.match((await fleet.attempt('move-database', url)).error.message, /drover down/);
  await fleet.drover('down');
  assert.match(
    (await fleet.attempt('relay', '--listen', `${fleet.host}:28443`, '--database', url)).error
      .message,
    /move-database/,
  );
  assert((await fleet.drover('move-database', url)).rows > 10);
  assert.match(
    (await fleet.attempt('relay', '--listen', `${fleet.host}:28443`)).error.message,
    /has moved to PostgreSQL/,
  );
  await fleet.startRelay(['relay', '--database', url]);
  assert.deepEqual(await state(), before);
  assert.equal((await ada('run', 'web', '--wait-online', '30s', '--', 'true')).code, 0);
  await fleet.drover('audit', '--verify');
  assert(!existsSync(fleet.path('home/relay/relay.db')));

  await fleet.drover('backup', 'relay.backup');
  await fleet.drover('down');
  await sql("INSERT INTO _sqlx_migrations VALUES (9999, '', now(), TRUE, '', 0)");
  assert.match(
    (await fleet.attempt('relay', '--listen', `${fleet.host}:28443`, '--database', url)).error
      .message,
    /newer version/,
  );
  await fleet.drover('restore', 'relay.backup', '--yes');
  await fleet.startRelay();
  assert.deepEqual(await state(), before);
});

test('a database that cannot be used is named, without its password', async (t) => {
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  for (const [database, complaint] of [
    [`postgres://ada:hunter2@${fleet.host}:1/fleet`, /fleet at .*refused/],
    ['mysql://ada:hunter2@db', /not a PostgreSQL address/],
  ]) {
    const { error } = await fleet.attempt(
      'relay',
      '--listen',
      `${fleet.host}:28443`,
      '--database',
      database,
    );
    assert.match(error.message, complaint);
    assert.doesNotMatch(error.message, /hunter2/);
  }
});
