// What the benchmarks of a large fleet share.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export const NODES = Number(process.env.BENCH_NODES ?? 10_000);
/** Each of them has an open file for each node. */
const IN_ONE_GENERATOR = 10_000;
const IDLE_S = 30;

export const say = (...fields) => console.log(fields.join('\t'));
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const read = (fleet, name, file) =>
  readFileSync(`/proc/${fleet.processes.get(name).pid}/${file}`, 'utf8');
export const mib = (fleet, name, field) =>
  Number(read(fleet, name, 'status').match(`${field}:\\s+(\\d+)`)[1]) / 1024;

export async function load(fleet) {
  const { token } = await fleet.drover('invite', '--uses', String(NODES));
  const begun = performance.now();
  for (let first = 1; first <= NODES; first += IN_ONE_GENERATOR) {
    const count = Math.min(IN_ONE_GENERATOR, NODES - first + 1);
    await fleet.serve(`generator-${first}`, [
      'bench',
      'fleet',
      '--nodes',
      String(count),
      '--first',
      String(first),
      '--join',
      token,
    ]);
  }
  say(`${NODES} nodes join`, (performance.now() - begun) / 1000, 's');
  await sleep(5000);
}

/** In per cent of one core. */
export async function idle(fleet, name) {
  // In hundredths of a second.
  const cpu = () =>
    read(fleet, name, 'stat')
      .split(' ')
      .slice(13, 15)
      .reduce((user, system) => Number(user) + Number(system));
  const before = cpu();
  await sleep(IDLE_S * 1000);
  return (cpu() - before) / IDLE_S;
}

export async function seconds(fleet, runs, ...args) {
  const times = [];
  while (times.length < runs) {
    const begun = performance.now();
    const { code, stdout, stderr } = await fleet.run('home', 'drover', args);
    assert.equal(code, 0, (stdout + stderr).slice(0, 2000));
    times.push((performance.now() - begun) / 1000);
  }
  return times;
}

export async function untilLinked(fleet, count) {
  const begun = performance.now();
  while ((await fleet.metric('links{transport="quic"}')) !== count) {
    assert(performance.now() - begun < 300_000, 'the fleet did not return within 5 minutes');
    await sleep(500);
  }
}
