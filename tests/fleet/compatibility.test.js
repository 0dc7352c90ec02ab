import assert from 'node:assert/strict';
import { readdirSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { startPostgres } from '../harness/servers.js';

const FOLDER = resolve('tests/compatibility');
const archives = readdirSync(FOLDER).filter((name) => name.endsWith('.tar.gz'));
assert(archives.length > 0);

/** `now`, without the fields that have been added since `then`. */
function asFarAs(now, then) {
  if (Array.isArray(now) && Array.isArray(then))
    return now.map((item, index) => asFarAs(item, then[index]));
  if (now && then && typeof then === 'object')
    return Object.fromEntries(Object.keys(then).map((key) => [key, asFarAs(now[key], then[key])]));
  return now;
}

const WAYS = {
  'as they are': async () => [],
  'from their backup': (fleet) => fleet.drover('restore', 'relay.backup', '--yes').then(() => []),
  'on PostgreSQL': async (fleet) => {
    const { url } = await startPostgres(fleet);
    await fleet.drover('move-database', url);
    return ['--database', url];
  },
};

for (const archive of archives) {
  for (const [way, prepare] of Object.entries(WAYS)) {
    test(`the homes of ${archive} open whole, ${way}`, async (t) => {
      const fleet = new Fleet();
      t.after(() => fleet.stop());
      assert.equal(
        (await fleet.run('home', 'tar', ['--no-same-owner', '-xzf', `${FOLDER}/${archive}`])).code,
        0,
      );
      const expected = JSON.parse(fleet.read('expected.json'));
      assert.match(JSON.stringify(await fleet.attemptIn('ada', 'context')), /:28443/);
      // The clock is put back to the day of the recording, or its history would have expired.
      const recorded = statSync(fleet.path('expected.json')).mtimeMs;
      fleet.env = {
        FAKETIME: `-${Math.max(0, Math.floor((Date.now() - recorded) / 1000) - 60)}`,
        FAKETIME_DONT_FAKE_MONOTONIC: '1',
        NO_FAKE_STAT: '1',
      };
      const flags = await prepare(fleet);
      fleet.prefix = ['env', 'LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1'];
      await fleet.startRelay(['relay', ...flags]);
      fleet.prefix = [];
      assert.equal(fleet.ready.ca_fingerprint, expected.fingerprint);

      const relay = ['--relay', `https://${fleet.host}:28443`];
      await Promise.all([
        fleet.serve('server', ['agent', ...relay]),
        fleet.serve('device', ['device', '--headless', ...relay]),
      ]);
      assert.deepEqual(
        asFarAs((await fleet.drover('nodes')).nodes, expected.nodes),
        expected.nodes,
      );
      assert.equal((await fleet.drover('nodes', 'own=yes,tier=server')).nodes[0].state, 'paused');
      await fleet.attemptIn('server', 'resume');
      await eventually(
        'it is ready',
        async () => (await fleet.drover('nodes', 'server')).nodes[0].state === 'ready',
      );
      for (const { words, answer } of expected.answers)
        assert.deepEqual(asFarAs(await fleet.attempt(...words), answer), answer, words.join(' '));
      await fleet.drover('audit', '--verify');
      assert.doesNotMatch(
        (await (await fleet.as('ada'))('run', 'server', '--', 'echo hunter2hunter2')).results[0]
          .stdout,
        /hunter2/,
      );
    });
  }
}
