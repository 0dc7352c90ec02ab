import assert from 'node:assert/strict';
import {
  appendFileSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { machine } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';

import { BIN, eventually, Fleet } from '../harness/fleet.js';

/**
 * A fleet whose node `web` has a copy of the agent to itself, and whose relay gives out
 * `releases/`.
 */
async function start(t, prepare = () => []) {
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  ['releases', 'bin'].forEach((folder) => mkdirSync(fleet.path(folder)));
  const agent = fleet.path('bin/drover-agent');
  copyFileSync(join(BIN, 'drover-agent'), agent);
  const flags = await prepare(fleet);
  await fleet.startRelay(['relay', '--releases', 'releases']);
  await fleet.launch('web', 'web', [
    agent,
    '--json',
    '--name',
    'web',
    '--new-identity',
    '--join',
    (await fleet.drover('invite')).token,
    ...flags,
  ]);
  const { pid } = fleet.processes.get('web');
  const upgrade = async (...flags) => {
    const { job, results, error } = await fleet.attempt('upgrade', 'web', '--yes', ...flags);
    return { job, ...(results?.[0] ?? { error }) };
  };
  /** How many bytes have been added to the program that is running. */
  const running = () =>
    statSync(`/proc/${pid}/exe`).size - statSync(join(BIN, 'drover-agent')).size;
  return { fleet, upgrade, running };
}

/** Bytes after its end make it another program, which works the same. */
function offer(fleet, program, added, byte = 'x') {
  const file = fleet.path(`releases/${program}-${machine()}`);
  rmSync(file, { force: true });
  copyFileSync(join(BIN, program), file);
  appendFileSync(file, byte.repeat(added));
}

test('an upgrade is previewed, lets a command run on, and can be undone', async (t) => {
  const { fleet, upgrade, running } = await start(t);
  assert.match((await upgrade()).error.message, /no drover-agent to give out/);
  offer(fleet, 'drover-agent', 0);
  assert.equal((await upgrade()).outcome, 'unchanged');
  offer(fleet, 'drover-agent', 1);
  assert.deepEqual([(await fleet.attempt('upgrade', 'web')).code, running()], [2, 0]);

  const { id } = (await fleet.drover('nodes')).nodes[0];
  const command = await fleet.drover(
    'run',
    'web',
    '--detach',
    '--',
    `echo ran >>${fleet.path('runs')}; until [ -e ${fleet.path('gate')} ]; do sleep 0.1; done; echo done`,
  );
  await eventually('it runs', () => fleet.read('runs'));
  await fleet.drover('rotate', 'releases');
  const { job, outcome } = await upgrade();
  assert.deepEqual(
    [outcome, running(), (await fleet.drover('nodes')).nodes.map((node) => node.id)],
    ['succeeded', 1, [id]],
  );
  writeFileSync(fleet.path('gate'), '');
  assert.deepEqual(
    [(await fleet.drover('job', command.job, '--wait')).results[0].stdout, fleet.read('runs')],
    ['done\n', 'ran\n'],
  );

  await fleet.drover('job', job, '--undo', '--yes');
  assert.equal(running(), 0);
  assert.deepEqual([(await upgrade('--check', 'false')).outcome, running()], ['rolled_back', 0]);
});

test('an agent that does not link is not kept', async (t) => {
  const { fleet, upgrade, running } = await start(t);
  for (const [program, why] of [
    ['#!/bin/sh\nexit 0', /ended without linking/],
    ['#!/bin/sh\nexec sleep 600', /did not link within 5/],
    ['\x7fELF for another machine', /cannot be started|ended without linking/],
  ]) {
    writeFileSync(fleet.path(`releases/drover-agent-${machine()}`), program);
    const { outcome, error } = await upgrade('--revert-after', '5s');
    assert.deepEqual(
      [outcome, running(), existsSync(fleet.path('bin/drover-agent.new'))],
      ['rolled_back', 0, false],
    );
    assert.match(error.message, why);
    await fleet.drover('run', 'web', '--', 'true');
  }
});

test('an agent that is killed during the trial comes back as it was, and says so', async (t) => {
  const { fleet, upgrade } = await start(t);
  writeFileSync(
    fleet.path(`releases/drover-agent-${machine()}`),
    `#!/bin/sh\necho >${fleet.path('tried')}; exec sleep 600`,
  );
  const upgrading = upgrade();
  await eventually('it is tried', () => fleet.read('tried'));
  await fleet.end('web', 'SIGKILL');
  await fleet.launch('web', 'web', [fleet.path('bin/drover-agent'), '--json']);
  assert.match((await upgrading).error.message, /keeps its old agent: the trial was interrupted/);
});

test('with a key that the relay does not have, only what that key signed is run', async (t) => {
  const sign = (fleet, key, ...flags) =>
    fleet.drover('sign-release', 'releases', '--key', key, ...flags);
  const { fleet, upgrade, running } = await start(t, async (fleet) => {
    offer(fleet, 'drover-agent', 1);
    await sign(fleet, 'offline.key');
    return [];
  });
  offer(fleet, 'drover-agent', 1, 'y');
  assert.equal((await upgrade()).error.code, 'bad_signature');
  offer(fleet, 'drover-agent', 2);
  await sign(fleet, 'stranger.key');
  assert.equal((await upgrade()).error.code, 'bad_signature');
  rmSync(fleet.path('releases/release.json'));
  assert.deepEqual([(await upgrade()).error.code, running()], ['bad_signature', 0]);
  await sign(fleet, 'offline.key', '--rotate');
  assert.deepEqual([(await upgrade()).outcome, running()], ['succeeded', 2]);
});

test('update replaces the local program by a signed one that runs', async (t) => {
  const { fleet } = await start(t);
  const own = fleet.path('bin/drover');
  copyFileSync(join(BIN, 'drover'), own);
  const update = async (home, ...flags) =>
    JSON.parse((await fleet.run(home, own, ['--json', 'update', ...flags])).stdout);
  const added = () => statSync(own).size - statSync(join(BIN, 'drover')).size;
  offer(fleet, 'drover', 1);
  assert.deepEqual([(await update('home', '--check')).available, added()], [true, 0]);
  assert.deepEqual(
    [(await update('home')).updated, added(), (await update('home')).updated],
    [true, 1, false],
  );

  offer(fleet, 'drover', 2);
  const { key } = await fleet.drover('sign-release', 'releases', '--key', 'offline.key');
  assert.equal((await update('home')).error.code, 'bad_signature');
  assert.match((await update('laptop', '--source', 'releases')).error.message, /give --key/);
  assert.deepEqual(
    [(await update('laptop', '--source', 'releases', '--key', key)).updated, added()],
    [true, 2],
  );

  const sign = () => fleet.drover('sign-release', 'releases', '--key', 'offline.key');
  writeFileSync(fleet.path(`releases/drover-${machine()}`), '#!/bin/sh\nexit 1');
  await sign();
  writeFileSync(fleet.path(`releases/drover-${machine()}`), '#!/bin/sh\nexit 2');
  assert.equal((await update('laptop')).error.code, 'bad_signature');
  await sign();
  assert.match(
    (await update('laptop', '--source', `${fleet.url}/releases`)).error.message,
    /does not run on this machine/,
  );
  assert.deepEqual([added(), existsSync(`${own}.new`)], [2, false]);
});
