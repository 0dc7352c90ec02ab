// Steady commands and changes under seeded faults. Each appends its mark to a file on its node, and
// those files are then held against what the relay has recorded. The seed fixes the faults, their
// targets and their lengths, but not the races.

import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

import { eventually, Fleet, PASSWORD } from '../harness/fleet.js';
import {
  damageJournal,
  fakeClock,
  machineMemory,
  smallDisk,
  snapshot,
  tidyAfterFakeClock,
} from '../harness/hazards.js';
import { startNats, startPostgres } from '../harness/servers.js';
import { judge } from './judge.js';

const COMMAND_SUBMITTERS = 3;
const LONGER_THAN_A_TERM_MS = 7000;
const CLOCK_OFFSETS = [-2 * 86_400, -3600, 0, 3600, 40 * 86_400];
/**
 * Before this offset a flipped bit can read as a newer format, which an agent rightly refuses to
 * open.
 */
const JOURNAL_VERSION_END = 20;

/** A TCP proxy to the relay. While it is cut, it swallows everything. */
async function wire(t, fleet) {
  const line = { isCut: false, sockets: new Set() };
  const server = createServer((near) => {
    const far = connect(28443, fleet.host);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      line.sockets.add(from.setNoDelay());
      from.on('data', (bytes) => line.isCut || to.write(bytes)).on('error', () => {});
      from.on('close', () => line.sockets.delete(from) && to.destroy());
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  return Object.assign(line, { url: `https://127.0.0.1:${server.address().port}` });
}

/**
 * Runs commands with a token, which outlasts a step of the clock. A relay that has gone back voids
 * it, so the next command gets a new one.
 */
async function operator(fleet) {
  const login = [
    'login',
    `https://${fleet.host}:28443`,
    '--ca-fingerprint',
    fleet.ready.ca_fingerprint,
    '--user',
    'owner',
    '--password-stdin',
  ];
  const newToken = () =>
    eventually('the owner has made a token', async () => {
      await fleet.run('owner', 'drover', login, PASSWORD);
      return (
        await fleet.attemptIn('owner', 'token', 'create', '--role', 'admin', '--expires', '90d')
      ).token;
    });
  let token = newToken();
  return async (...args) => {
    const used = token;
    const { code, stdout } = await fleet.run('operator', 'env', [
      `DROVER_TOKEN=${await used}`,
      'drover',
      '--json',
      ...args,
    ]);
    const answer = { ...JSON.parse(stdout), code };
    if (answer.error?.code === 'not_signed_in' && token === used) token = newToken();
    return answer;
  };
}

/**
 * With more than one relay they are a cluster, and the nodes and the operator begin at the first.
 */
export async function campaign(t, { seed, nodes, attempts, faults, relays = 1 }) {
  const random = (below) => (seed = (seed * 48_271) % 0x7fffffff) % below;
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  const names = Array.from({ length: nodes }, (_, n) => `n${n}`);
  const [wired, cramped] = [names.filter((_, n) => n % 3 === 1), names.slice(0, 1)];
  const [line, disks] = [
    await wire(t, fleet),
    { home: await smallDisk(fleet, 'home', '256m'), n0: await smallDisk(fleet, 'n0', '16m') },
  ];
  const homes = ['home', ...Array.from({ length: relays - 1 }, (_, n) => `relay${n + 1}`)];
  const servers =
    relays > 1 ? { postgres: await startPostgres(fleet), nats: await startNats(fleet) } : {};
  const cluster =
    relays > 1 ? ['--database', servers.postgres.url, '--nats', servers.nats.url] : [];
  const memories = Object.fromEntries(
    [...homes, ...names].map((name) => [name, machineMemory(fleet, name)]),
  );
  const clocks = Object.fromEntries(
    [...homes, names.at(-1)].map((name) => [name, fakeClock(fleet, name)]),
  );
  const start = async (name, ...flags) => {
    if (servers[name]) return servers[name].start();
    const way = wired.includes(name) ? ['--relay', line.url, '--transport', 'tcp'] : [];
    const role = homes.includes(name)
      ? [
          'relay',
          '--listen',
          `${fleet.host}:${28443 + homes.indexOf(name)}`,
          '--no-http',
          ...cluster,
        ]
      : ['agent', ...way, ...flags];
    const surroundings = [
      ...(disks[name]?.inside ?? []),
      ...memories[name].words,
      ...(clocks[name]?.words ?? []),
    ];
    const ready = fleet.launch(name, name, [...surroundings, 'drover', '--json', ...role]);
    if (clocks[name]) tidyAfterFakeClock(fleet.processes.get(name));
    return ready;
  };
  for (const home of homes) fleet.ready = await start(home);
  const drover = await operator(fleet);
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
    disks[name].fill();
    await sleep(ms);
    disks[name].free();
  };
  const damage = async (name, ms) => {
    const [how, back, isBooted] = [random(2) ? 'flip' : 'cut', random(1500), random(2)];
    await fleet.end(name, 'SIGKILL');
    // Near the end lie the records that still matter.
    damageJournal(fleet.path(name, 'server'), how, (bytes) =>
      Math.max(JOURNAL_VERSION_END, bytes.lastIndexOf('j_') - back),
    );
    if (isBooted) memories[name].boot();
    await sleep(ms);
    await start(name);
  };
  /** The stretches of time that the relay's store has lost. */
  const lostTimes = [];
  const putBack = (folderOf) => async (name, ms) => {
    const [from, isBooted] = [Date.now(), random(2)];
    fleet.processes.get(name).kill('SIGSTOP');
    const restore = snapshot(fleet, folderOf(name));
    fleet.processes.get(name).kill('SIGCONT');
    await sleep(ms);
    await fleet.end(name, 'SIGKILL');
    if (homes.includes(name)) lostTimes.push([from, Date.now()]);
    restore();
    if (isBooted) memories[name].boot();
    await start(name);
  };
  const putPostgresBack = async (name, ms) => {
    const from = Date.now();
    await fleet.end(name, 'SIGQUIT');
    const restore = snapshot(fleet, fleet.path(name));
    await start(name);
    await eventually(
      'the cluster works again',
      async () => (await drover('nodes', 'state=ready')).nodes?.length > 0,
    );
    await sleep(ms);
    await fleet.end(name, 'SIGQUIT');
    lostTimes.push([from, Date.now()]);
    restore();
    await start(name);
  };
  const stepClock = async (name, ms) => {
    clocks[name].set(CLOCK_OFFSETS[random(CLOCK_OFFSETS.length)]);
    await sleep(ms);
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
    ['step a relay’s clock', stepClock, homes],
    ['step an agent’s clock', stepClock, names.slice(-1)],
    ['damage a journal', damage, names.slice(1)],
    ['put a node back', putBack((name) => fleet.path(name, 'server')), names.slice(1)],
    relays > 1
      ? ['put PostgreSQL back', putPostgresBack, ['postgres']]
      : ['put the relay back', putBack(() => `${disks.home.path}/relay`), homes],
  ];
  if (relays > 1) {
    const freezeLeader = async (_, ms) => {
      const roles = await Promise.all(
        homes.map(async (home) => (await fleet.attemptIn(home, 'status')).relay?.role),
      );
      await freeze(homes[roles.indexOf('leader')] ?? 'home', ms + LONGER_THAN_A_TERM_MS);
    };
    // At SIGQUIT PostgreSQL stops as in a crash, and recovers at its next start.
    kinds.push(
      ['freeze the leader', freezeLeader, homes],
      ['drain a relay', end('SIGTERM'), homes],
      ['crash PostgreSQL', end('SIGQUIT'), ['postgres']],
      ['kill NATS', end('SIGKILL'), ['nats']],
    );
  }

  const [submissions, done] = [[], {}];
  const marks = (node) => `${fleet.path(node)}.marks`;
  let [submitted, accepted, isCalm] = [0, 0, false];
  const command = (mark) => drover('run', 'all', '--', `echo ${mark} >> ${marks('$DROVER_NODE')}`);
  let changes = 0;
  const change = (mark) => {
    // Every other change fails its check on one node, and is then rolled back on those before it.
    const failing = ++changes % 2 ? names[changes % nodes] : 'none';
    const step = {
      run: `echo ${mark} >> ${marks('{{node}}')}`,
      undo: `echo undo-${mark} >> ${marks('{{node}}')}`,
    };
    writeFileSync(
      fleet.path('plan.json'),
      JSON.stringify({ check: `test {{node}} != ${failing}`, steps: [step] }),
    );
    return drover('apply', 'all', 'plan.json', '--yes', '--rollback', '--batch', '50%');
  };
  const submit = async (work) => {
    while (!isCalm || accepted * nodes < attempts) {
      const [mark, began] = [`m${++submitted}`, Date.now()];
      const answer = await work(mark);
      const job = answer.job ?? answer.error.message.match(/j_\w+/)?.[0];
      submissions.push({
        mark,
        job,
        isChange: work === change,
        told: answer.results ?? [],
        isAccepted: 'job' in answer,
        began,
        ended: Date.now(),
      });
      if (job) accepted++;
      else await sleep(200);
    }
  };
  const inflict = async () => {
    for (let count = 0; count < faults; count++) {
      // They are spread over the jobs. Each kind comes once before any comes again.
      await eventually('jobs go on', () => accepted * nodes >= (attempts * count) / faults);
      const [kind, fault, targets] = kinds[count < kinds.length ? count : random(kinds.length)];
      await sleep(random(400));
      // One in 25 outlasts a link's silence.
      await fault(
        targets[random(targets.length)],
        random(25) || faults < 50 ? random(2000) : 17_000,
      );
      done[kind] = (done[kind] ?? 0) + 1;
    }
  };
  const submitters = [change, ...Array(COMMAND_SUBMITTERS).fill(command)];
  await Promise.all([inflict().finally(() => (isCalm = true)), ...submitters.map(submit)]);

  await eventually(
    'every node is back',
    async () => (await drover('nodes', 'state=ready')).nodes?.length === nodes,
  );
  for (const submission of submissions) {
    if (submission.job)
      submission.results = (await drover('job', submission.job, '--wait')).results;
    // A submitter that lost the relay has not seen its job end.
    const ended = submission.isAccepted ? submission.ended : Infinity;
    submission.isInLostTime = lostTimes.some(
      ([from, to]) => submission.began <= to && ended >= from,
    );
  }
  const marksByNode = Object.fromEntries(
    names.map((name) => [name, fleet.read(`${name}.marks`).split('\n').filter(Boolean)]),
  );
  return { ...judge(submissions, marksByNode), faults: done };
}
