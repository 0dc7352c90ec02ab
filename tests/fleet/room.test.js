// A relay on a small disk.

import assert from 'node:assert/strict';
import { existsSync, rmSync, statSync } from 'node:fs';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { smallDisk } from '../harness/hazards.js';

const MIB = 1 << 20;
const PRINT = 'head -c 250000 /dev/zero';

async function crampedRelay(t, size, mib, nodes) {
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  const disk = await smallDisk(fleet, 'home', size);
  const start = (mib) => {
    fleet.prefix = disk.inside;
    return fleet
      .startRelay(['relay', '--keep-history-mib', String(mib)])
      .finally(() => (fleet.prefix = []));
  };
  await start(mib);
  const drover = await fleet.as('owner');
  const { token } = await drover('invite', '--uses', '9');
  for (let n = 0; n < nodes; n++)
    await fleet.serve(`n${n}`, ['agent', '--join', token, '--name', `n${n}`]);
  const inside = (program, ...words) =>
    fleet.run('home', disk.inside[0], [...disk.inside.slice(1), program, ...words]);
  const print = async (times) => {
    const jobs = [];
    for (let n = 0; n < times; n++) {
      const { code, job, results } = await drover('run', 'all', '--', PRINT);
      assert.deepEqual(
        [code, results.map(({ stdout }) => stdout.length)],
        [0, Array(nodes).fill(250_000)],
      );
      jobs.push(job);
    }
    return jobs;
  };
  return {
    fleet,
    disk,
    drover,
    start,
    inside,
    print,
    databaseBytes: () => statSync(`${disk.path}/relay/relay.db`).size,
  };
}

test('history keeps to its cap as it is written, and status fails while the relay cannot write', async (t) => {
  const { disk, drover, inside, print, databaseBytes } = await crampedRelay(t, '24m', 2, 4);
  const jobs = await print(30);
  assert(databaseBytes() < 6 * MIB, `${databaseBytes()} bytes`);
  assert.deepEqual(
    [(await drover('job', jobs[0])).code, (await drover('job', jobs.at(-1))).code],
    [3, 0],
  );

  assert.equal((await inside('drover', 'status')).code, 0);
  disk.fill();
  const { code, stdout } = await inside('drover', 'status');
  assert.equal(code, 5);
  assert.match(stdout, /cannot write its database/);
  disk.free();
  await eventually('it can write again', async () => (await inside('drover', 'status')).code === 0);

  // Nobody frees the disk this time, and the command that would must still be able to run.
  disk.fill();
  await eventually(
    'it has given up its reserve',
    async () =>
      (await drover('run', 'all', '--', PRINT)).code === 0 &&
      !existsSync(`${disk.path}/relay/reserve`),
  );
});

for (const isFromFirstRelease of [false, true]) {
  test(`a full relay frees itself when its cap is lowered${isFromFirstRelease ? ', with no reserve and a file that cannot shrink' : ''}`, async (t) => {
    const { fleet, disk, drover, start, inside, print, databaseBytes } = await crampedRelay(
      t,
      '48m',
      4096,
      4,
    );
    const jobs = await print(12);
    await fleet.end('home', 'SIGKILL');
    if (isFromFirstRelease) {
      const script =
        'import sqlite3; sqlite3.connect("home/relay/relay.db").executescript("PRAGMA auto_vacuum = NONE; VACUUM")';
      assert.equal((await inside('python3', '-c', script)).code, 0);
      rmSync(`${disk.path}/relay/reserve`);
    }
    disk.fill();
    await start(3);
    assert(databaseBytes() < 5 * MIB, `${databaseBytes()} bytes`);
    assert.deepEqual(
      [(await drover('job', jobs[0])).code, (await drover('job', jobs.at(-1))).code],
      [3, 0],
    );
    await print(1);
    assert.equal((await drover('audit', '--verify')).code, 0);
  });
}
