// Steady jobs under seeded faults. Each command appends its mark to a file on its node, and those files are then held
// against what the relay has recorded. The seed fixes the faults, their targets and their lengths, but not the races.

import { once } from 'node:events';
import { appendFileSync, mkdirSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

import { eventually, Fleet } from '../harness/fleet.js';
import { startNats, startPostgres } from '../harness/servers.js';

const SUBMITTERS = 3;
const LONGER_THAN_A_TERM_MS = 7000;
/** How often a command with each outcome may have run. This one never fails by itself. */
const RUNS = { succeeded: [1], undelivered: [0], refused: [0], uncertain: [0, 1] };
// A small disk of its own, which lasts as long as this process. It is reached through /proc.
const DISK = ['unshare', '--map-root-user', '--mount', 'sh', '-c', 'mount -t tmpfs -o size=$0 none $1 && echo "{}" && exec sleep infinity'];

export function judge(jobs, marksByNode) {
  const [wrong, outcomes] = [[], {}];
  for (const [node, marks] of Object.entries(marksByNode)) {
    const runs = new Map();
    for (const mark of marks) runs.set(mark, (runs.get(mark) ?? 0) + 1);
    for (const { job, mark, results } of jobs) {
      const [outcome, count] = [results.find((result) => result.node === node)?.outcome ?? 'lost', runs.get(mark) ?? 0];
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
      if (!RUNS[outcome]?.includes(count)) wrong.push(`${job} on ${node} is ${outcome}, and ran ${count} times`);
      runs.delete(mark);
    }
    wrong.push(...[...runs.keys()].map((mark) => `${node} ran ${mark}, of which there is no record`));
  }
  return { wrong, outcomes };
}

/** A TCP proxy to the relay. While it is cut, it swallows everything. */
async function wire(t, fleet) {
  const line = { isCut: false, sockets: new Set() };
  const server = createServer((near) => {
    const far = connect(28443, fleet.host);
    for (const [from, to] of [[near, far], [far, near]]) {
      line.sockets.add(from.setNoDelay());
      from.on('data', (bytes) => line.isCut || to.write(bytes)).on('error', () => {});
      from.on('close', () => line.sockets.delete(from) && to.destroy());
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  return Object.assign(line, { url: `https://127.0.0.1:${server.address().port}` });
}

async function smallDisk(fleet, home, size) {
  mkdirSync(fleet.path(home));
  await fleet.launch(`disk of ${home}`, home, [...DISK, size, home]);
  const { pid } = fleet.processes.get(`disk of ${home}`);
  const inside = ['nsenter', '--target', String(pid), '--user', '--mount', '--preserve-credentials', `--wd=${fleet.dir}`];
  return { inside, filler: `/proc/${pid}/root${fleet.path(home, 'filler')}` };
}

/** With more than one relay they are a cluster, and the nodes and the operator begin at the first. */
export async function campaign(t, { seed, nodes, attempts, faults, relays = 1 }) {
  const random = (below) => (seed = (seed * 48_271) % 0x7fffffff) % below;
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  const names = Array.from({ length: nodes }, (_, n) => `n${n}`);
  const [wired, cramped] = [names.filter((_, n) => n % 3 === 1), names.slice(0, 1)];
  const [line, disks] = [await wire(t, fleet), { home: await smallDisk(fleet, 'home', '256m'), n0: await smallDisk(fleet, 'n0', '16m') }];
  const homes = ['home', ...Array.from({ length: relays - 1 }, (_, n) => `relay${n + 1}`)];
  const servers = relays > 1 ? { postgres: await startPostgres(fleet), nats: await startNats(fleet) } : {};
  const cluster = relays > 1 ? ['--database', servers.postgres.url, '--nats', servers.nats.url] : [];
  const start = (name, ...flags) => {
    if (servers[name]) return servers[name].start();
    const way = wired.includes(name) ? ['--relay', line.url, '--transport', 'tcp'] : [];
    const role = homes.includes(name) ? ['relay', '--listen', `${fleet.host}:${28443 + homes.indexOf(name)}`, '--no-http', ...cluster] : ['agent', ...way, ...flags];
    return fleet.launch(name, name, [...(disks[name]?.inside ?? []), 'drover', '--json', ...role]);
  };
  for (const home of homes) fleet.ready = await start(home);
  const drover = await fleet.as('owner');
  const { token } = await drover('invite', '--uses', String(nodes));
  for (const name of names) await start(name, '--join', token, '--name', name);

  const end = (signal) => async (name, ms) => {
    await fleet.end(name, signal);
    await sleep(ms);
    await start(name);
  };
  const freeze = async (name, ms) => {
    fleet.processes.get(name).kill('SIGSTOP');
    await sleep(ms);
    fleet.processes.get(name).kill('SIGCONT');
  };
  const fill = async (name, ms) => {
    try {
      for (;;) appendFileSync(disks[name].filler, Buffer.alloc(1 << 22));
    } catch (error) {
      if (error.code !== 'ENOSPC') throw error;
    }
    await sleep(ms);
    rmSync(disks[name].filler);
  };
  const cut = async (_, ms) => {
    line.isCut = true;
    await sleep(ms);
    line.sockets.forEach((socket) => socket.destroy());
    line.isCut = false;
  };
  const kinds = [
    ['kill a relay', end('SIGKILL'), homes],
    ['freeze a relay', freeze, homes],
    ['fill a relay’s disk', fill, ['home']],
    ['kill an agent', end('SIGKILL'), names],
    ['freeze an agent', freeze, names],
    ['fill an agent’s disk', fill, cramped],
    ['cut links', cut, wired],
  ];
  if (relays > 1) {
    const freezeLeader = async (_, ms) => {
      const roles = await Promise.all(homes.map(async (home) => (await fleet.attemptIn(home, 'status')).relay?.role));
      await freeze(homes[roles.indexOf('leader')] ?? 'home', ms + LONGER_THAN_A_TERM_MS);
    };
    // At SIGQUIT PostgreSQL stops as in a crash, and recovers at its next start.
    kinds.push(['freeze the leader', freezeLeader, homes], ['drain a relay', end('SIGTERM'), homes], ['crash PostgreSQL', end('SIGQUIT'), ['postgres']], ['kill NATS', end('SIGKILL'), ['nats']]);
  }

  const [marks, done] = [new Map(), {}];
  let [submitted, isCalm] = [0, false];
  const submit = async () => {
    while (!isCalm || marks.size * nodes < attempts) {
      const mark = `m${++submitted}`;
      const answer = await drover('run', 'all', '--', `echo ${mark} >> ${fleet.path('$DROVER_NODE')}.marks`);
      const job = answer.job ?? answer.error.message.match(/j_\w+/)?.[0];
      if (job) marks.set(job, { mark, told: answer.results ?? [], isAccepted: 'job' in answer });
      else await sleep(200);
    }
  };
  const inflict = async () => {
    for (let count = 0; count < faults; count++) {
      // They are spread over the jobs. Each kind comes once before any comes again.
      await eventually('jobs go on', () => marks.size * nodes >= (attempts * count) / faults);
      const [kind, fault, targets] = kinds[count < kinds.length ? count : random(kinds.length)];
      await sleep(random(400));
      // One in 25 outlasts a link's silence.
      await fault(targets[random(targets.length)], random(25) || faults < 50 ? random(2000) : 17_000);
      done[kind] = (done[kind] ?? 0) + 1;
    }
  };
  await Promise.all([inflict().finally(() => (isCalm = true)), ...Array.from({ length: SUBMITTERS }, submit)]);

  await eventually('every node is back', async () => (await drover('nodes', 'state=ready')).nodes?.length === nodes);
  const [jobs, revised] = [[], []];
  for (const [job, { mark, told, isAccepted }] of marks) {
    const { results } = await drover('job', job, '--wait');
    if (results || isAccepted) jobs.push({ job, mark, results: results ?? [] });
    const isRevised = ({ node, outcome }) => RUNS[outcome]?.length === 1 && results?.find((it) => it.node === node)?.outcome !== outcome;
    revised.push(...told.filter(isRevised).map(({ node, outcome }) => `${job} on ${node} was reported ${outcome}, and is no longer`));
  }
  const { wrong, outcomes } = judge(jobs, Object.fromEntries(names.map((name) => [name, fleet.read(`${name}.marks`).split('\n').filter(Boolean)])));
  return { wrong: [...wrong, ...revised], outcomes, faults: done };
}
