// Measures one relay under `drover bench fleet`. Prints a label, a value, a unit and a target on
// each line.

import assert from 'node:assert/strict';

import { idle, load, median, mib, NODES, say, seconds, untilLinked } from './bench-load.js';
import { Fleet } from './harness/fleet.js';

const RELAY = ['relay', '--metrics-listen', '127.0.0.1:0'];
const HISTORY = 1_000_000;

const fleet = new Fleet();
try {
  await fleet.startRelay(RELAY);
  await load(fleet);
  say('relay, idle, of one core', await idle(fleet, 'home'), '%', 'most', 10);
  say('relay, idle, resident', mib(fleet, 'home', 'VmRSS'), 'MiB', 'most', 800);
  const lists = async () => ({
    nodes: median(await seconds(fleet, 9, 'nodes')),
    jobs: median(await seconds(fleet, 21, 'jobs')),
  });
  const fresh = await lists();

  const runs = await seconds(
    fleet,
    Number(process.env.BENCH_RUNS ?? HISTORY / NODES),
    'run',
    'all',
    '--',
    'true',
  );
  say(`true on all, whole call, median of ${runs.length}`, median(runs), 's', 'most', 3);
  say('  the slowest', Math.max(...runs), 's');
  say('relay, at its peak, resident', mib(fleet, 'home', 'VmHWM'), 'MiB', 'most', 800);
  for (const [list, time] of Object.entries(await lists())) {
    say(`drover ${list}, with ${runs.length * NODES} attempts stored`, time * 1000, 'ms');
    say('  with those / with none', time / fresh[list], 'x', 'most', 2);
  }

  await fleet.join('real');
  const typist = [
    `${import.meta.dirname}/bench-echo.py`,
    'drover shell real --',
    '--during',
    'sh',
    '-ec',
    "for _ in 1 2 3; do drover run 'sim-*' -- true; done",
  ];
  const typed = await fleet.run('home', 'python3', typist);
  assert.equal(typed.code, 0, typed.stderr);
  typed.stdout
    .split(' ')
    .forEach((ms, index) =>
      say(
        `a shell's echo during such jobs, ${['median', '99th percentile'][index]}`,
        Number(ms),
        'ms',
      ),
    );
  await fleet.end('real');

  const killed = performance.now();
  await fleet.end('home', 'SIGKILL');
  await fleet.startRelay(RELAY);
  await untilLinked(fleet, NODES);
  say(
    'all are back after kill -9 of the relay',
    (performance.now() - killed) / 1000,
    's',
    'most',
    60,
  );
} finally {
  await fleet.stop();
}
