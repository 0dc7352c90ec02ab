// The load generator, and what a monitor sees.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:tls';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';

const RELAY = ['relay', '--metrics-listen', '127.0.0.1:0'];

for (const transport of ['quic', 'tcp']) {
  test(`more simulated nodes than the lobby holds link over ${transport}, answer, and return after a crash`, async (t) => {
    const fleet = await Fleet.start(t, [], [], RELAY);
    const { token } = await fleet.drover('invite', '--uses', '400');
    const generator = [
      'bench',
      'fleet',
      '--nodes',
      '400',
      '--join',
      token,
      '--transport',
      transport,
    ];
    assert.equal((await fleet.serve('generator', generator)).nodes, 400);
    const { results } = await fleet.drover('run', 'sim-*', '--', 'true');
    assert.deepEqual(
      [results.length, results[0].node, results.at(-1).node],
      [400, 'sim-1', 'sim-400'],
    );
    assert.equal((await fleet.attempt('look', 'sim-1', 'system')).results[0].outcome, 'refused');
    assert.deepEqual(
      (await fleet.drover('jobs')).jobs.map((job) => job.outcomes),
      [{ refused: 1 }, { succeeded: 400 }],
    );
    const wanted = {
      jobs_total: 2,
      'outcomes_total{outcome="succeeded"}': 400,
      'nodes{kind="server",state="ready"}': 400,
      open_jobs: 0,
      ready: 1,
    };
    for (const [name, value] of Object.entries(wanted))
      assert.equal(await fleet.metric(name), value, name);

    await fleet.end('home', 'SIGKILL');
    await fleet.startRelay(RELAY);
    await eventually(
      'all are back',
      async () => (await fleet.metric(`links{transport="${transport}"}`)) === 400,
    );
    await fleet.end('generator');
    assert.equal((await fleet.serve('generator', generator)).nodes, 400);
    const { code, error } = await fleet.attempt(
      'bench',
      'fleet',
      '--nodes',
      '1',
      '--first',
      '401',
      '--join',
      token,
    );
    assert.deepEqual([code, error.code], [4, 'bad_token']);
  });
}

test('strangers who crowd in from one address keep no operator and no node out', async (t) => {
  const fleet = await Fleet.start(t, ['web-1'], [], RELAY);
  const knock = () =>
    connect({
      host: fleet.host,
      port: 28443,
      localAddress: '127.0.0.99',
      rejectUnauthorized: false,
    }).on('error', () => {});
  const crowd = Array.from({ length: 300 }, knock);
  t.after(() => crowd.forEach((socket) => socket.destroy()));
  await eventually(
    'the rest are turned away',
    async () => (await fleet.metric('turned_away_total')) === 300 - 256,
  );
  assert.equal(await fleet.metric('strangers'), 256);
  await fleet.join('web-2');
  await fleet.drover('run', 'all', '--', 'true');
  await eventually('one who has idled makes room', async () => {
    crowd.push(knock());
    return once(crowd.at(-1), 'secureConnect').then(
      () => true,
      () => false,
    );
  });
});

test('it says when it is ready, and logs JSON', async (t) => {
  const fleet = await Fleet.start(t, [], [], RELAY);
  assert.equal(await (await fetch(`${fleet.url}/ready`)).text(), 'ready\n');
  assert.equal((await fetch(new URL('/health', fleet.ready.metrics))).status, 200);
  assert.doesNotMatch(await (await fetch(`${fleet.url}/metrics`)).text(), /drover_nodes/);
  fleet.prefix = ['sh', '-c', 'DROVER_LOG_FORMAT=JSON exec "$@" 2> log', 'sh'];
  await fleet.join('web-1');
  const { level, message, timestamp } = JSON.parse(
    await eventually('it has logged', () => fleet.read('log').match(/.*linked.*/)?.[0]),
  );
  assert.deepEqual(
    [level, message.includes('as web-1'), Date.parse(timestamp) > 0],
    ['INFO', true, true],
  );
});
