// A relay whose clock is stepped, under libfaketime.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { fakeClock, tidyAfterFakeClock } from '../harness/hazards.js';

const DAY = 86_400;

async function relayAt(t, seconds) {
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  const clock = fakeClock(fleet, 'home');
  const start = (seconds) => {
    clock.set(seconds);
    fleet.prefix = clock.words;
    return fleet.startRelay().finally(() => {
      fleet.prefix = [];
      tidyAfterFakeClock(fleet.processes.get('home'));
    });
  };
  await start(seconds);
  await fleet.join('web', 'agent', '--transport', 'tcp');
  const withToken = async (token, ...args) => {
    const { code, stdout } = await fleet.run('script', 'env', [
      `DROVER_TOKEN=${token}`,
      'drover',
      '--json',
      ...args,
    ]);
    return { ...JSON.parse(stdout), code };
  };
  return { fleet, clock, start, withToken };
}

test('times and expiries follow a clock that is stepped, and waits keep their length', async (t) => {
  const { fleet, clock, withToken } = await relayAt(t, -DAY);
  const { token } = await fleet.drover('token', 'create', '--role', 'viewer', '--expires', '1h');
  await fleet.end('web');
  const { job } = await fleet.drover('run', 'web', '--detach', '--wait-online', '1h', '--', 'true');
  assert.equal((await withToken(token, 'nodes')).code, 0);

  clock.set(0);
  await eventually(
    'the token has expired',
    async () => (await withToken(token, 'nodes')).code === 4,
  );
  await fleet.serve('web', ['agent']);
  await fleet.drover('job', job, '--wait');
  const { entries } = await fleet.drover('audit', '--about', job);
  const daysAgo = (action) =>
    Math.abs(
      Math.round(
        (Date.now() - Date.parse(entries.find((entry) => entry.action === action).at)) / 1000 / DAY,
      ),
    );
  assert.deepEqual([daysAgo('job'), daysAgo('job_end')], [1, 0]);

  // With the clock a day back, a job for a node that has just gone must still give up within
  // seconds.
  await fleet.end('web', 'SIGKILL');
  clock.set(-DAY);
  await eventually('the clock is back', async () => (await withToken(token, 'nodes')).code === 0);
  await eventually(
    'the node is offline',
    async () => (await fleet.drover('nodes')).nodes[0].state === 'offline',
  );
  assert.equal((await fleet.attempt('run', 'web', '--', 'true')).results[0].outcome, 'undelivered');
});

test('a sign-in that is used while the clock is far ahead works again once it is right', async (t) => {
  const { fleet, clock } = await relayAt(t, 0);
  clock.set(400 * DAY);
  await eventually('it is refused', async () =>
    /has just jumped ahead/.test((await fleet.attempt('nodes')).error?.message),
  );
  clock.set(0);
  await eventually('it works', async () => (await fleet.attempt('nodes')).code === 0);
});

test('a jump ahead deletes nothing, and status and doctor name it', async (t) => {
  const { fleet, start, withToken } = await relayAt(t, 0);
  const { job } = await fleet.drover('run', 'web', '--', 'echo kept');
  const [{ token }, invite] = [
    await fleet.drover('token', 'create', '--role', 'viewer', '--expires', '1h'),
    await fleet.drover('invite'),
  ];
  const said = async (command) => (await fleet.run('home', 'drover', [command])).stdout;
  // The second start shows that it remembers the jump.
  for (let starts = 0; starts < 2; starts++) {
    await fleet.end('home');
    await start(40 * DAY);
    await fleet.drover('run', 'web', '--', 'true');
    assert.match(await said('status'), /clock jumped (39|40)d ahead/);
    assert.match(await said('doctor'), /clock +the relay's clock jumped (39|40)d ahead/);
  }

  await fleet.end('home');
  await start(0);
  assert.equal((await withToken(token, 'nodes')).code, 0);
  assert.equal((await fleet.drover('job', job)).results[0].stdout, 'kept\n');
  await fleet.serve('late', ['agent', '--join', invite.token, '--name', 'late']);
  assert.doesNotMatch((await said('status')) + (await said('doctor')), /jumped/);
});
