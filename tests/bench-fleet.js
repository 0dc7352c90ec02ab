// Measures one relay under `drover bench fleet`. Prints a label, a value, a unit and a target on each line.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

import { Fleet } from './harness/fleet.js';

const NODES = Number(process.env.BENCH_NODES ?? 10_000);
/** Each of them has an open file for each node. */
const IN_ONE_GENERATOR = 12_500;
const RELAY = ['relay', '--metrics-listen', '127.0.0.1:0'];
const IDLE_S = 30;
const HISTORY = 1_000_000;

const fleet = new Fleet();
const say = (...fields) => console.log(fields.join('\t'));
const ofRelay = (file) => readFileSync(`/proc/${fleet.processes.get('home').pid}/${file}`, 'utf8');
const mib = (field) => Number(ofRelay('status').match(`${field}:\\s+(\\d+)`)[1]) / 1024;
// In hundredths of a second.
const cpu = () => ofRelay('stat').split(' ').slice(13, 15).reduce((user, system) => Number(user) + Number(system));
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function seconds(runs, ...args) {
  const times = [];
  while (times.length < runs) {
    const begun = performance.now();
    const { code, stdout, stderr } = await fleet.run('home', 'drover', args);
    assert.equal(code, 0, (stdout + stderr).slice(0, 2000));
    times.push((performance.now() - begun) / 1000);
  }
  return times;
}

try {
  await fleet.startRelay(RELAY);
  const { token } = await fleet.drover('invite', '--uses', String(NODES));
  const begun = performance.now();
  for (let first = 1; first <= NODES; first += IN_ONE_GENERATOR) {
    const count = Math.min(IN_ONE_GENERATOR, NODES - first + 1);
    await fleet.serve(`generator-${first}`, ['bench', 'fleet', '--nodes', String(count), '--first', String(first), '--join', token]);
  }
  say(`${NODES} nodes join`, (performance.now() - begun) / 1000, 's');
  await sleep(5000);
  const before = cpu();
  await sleep(IDLE_S * 1000);
  say('relay, idle, of one core', (cpu() - before) / IDLE_S, '%', 'most', 10);
  say('relay, idle, resident', mib('VmRSS'), 'MiB', 'most', 800);
  const lists = async () => ({ nodes: median(await seconds(9, 'nodes')), jobs: median(await seconds(21, 'jobs')) });
  const fresh = await lists();

  const runs = await seconds(Number(process.env.BENCH_RUNS ?? HISTORY / NODES), 'run', 'all', '--', 'true');
  say(`true on all, whole call, median of ${runs.length}`, median(runs), 's', 'most', 3);
  say('  the slowest', Math.max(...runs), 's');
  say('relay, at its peak, resident', mib('VmHWM'), 'MiB', 'most', 800);
  for (const [list, time] of Object.entries(await lists())) {
    say(`drover ${list}, with ${runs.length * NODES} attempts stored`, time * 1000, 'ms');
    say('  with those / with none', time / fresh[list], 'x', 'most', 2);
  }

  await fleet.join('real');
  const typist = [`${import.meta.dirname}/bench-echo.py`, 'drover shell real --', '--during', 'sh', '-ec', "for _ in 1 2 3; do drover run 'sim-*' -- true; done"];
  const typed = await fleet.run('home', 'python3', typist);
  assert.equal(typed.code, 0, typed.stderr);
  typed.stdout.split(' ').forEach((ms, index) => say(`a shell's echo during such jobs, ${['median', '99th percentile'][index]}`, Number(ms), 'ms'));
  await fleet.end('real');

  const killed = performance.now();
  await fleet.end('home', 'SIGKILL');
  await fleet.startRelay(RELAY);
  while ((await fleet.metric('links{transport="quic"}')) !== NODES) {
    assert(performance.now() - killed < 300_000, 'the fleet did not return within 5 minutes');
    await sleep(500);
  }
  say('all are back after kill -9 of the relay', (performance.now() - killed) / 1000, 's', 'most', 60);
} finally {
  await fleet.stop();
}
