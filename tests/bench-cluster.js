// Measures a leader and a follower that holds every link. Prints a label, a value and a unit on
// each line.

import { setTimeout as sleep } from 'node:timers/promises';

import { idle, load, median, mib, NODES, say, seconds, untilLinked } from './bench-load.js';
import { Fleet } from './harness/fleet.js';
import { startNats, startPostgres } from './harness/servers.js';

const fleet = new Fleet();
try {
  const [postgres, nats] = [await startPostgres(fleet), await startNats(fleet)];
  const relay = [
    'relay',
    '--metrics-listen',
    '127.0.0.1:0',
    '--database',
    postgres.url,
    '--nats',
    nats.url,
  ];
  await fleet.serve('leader', [
    ...relay,
    '--listen',
    `${fleet.host}:28442`,
    '--no-http',
    '--public-url',
    `https://${fleet.host}:28443`,
  ]);
  await fleet.startRelay(relay);
  await load(fleet);

  const roles = { leader: 'leader', follower: 'home' };
  const shares = await Promise.all(Object.values(roles).map((name) => idle(fleet, name)));
  Object.entries(roles).forEach(([role, name], index) => {
    say(`${role}, idle, of one core`, shares[index], '%');
    say(`${role}, idle, resident`, mib(fleet, name, 'VmRSS'), 'MiB');
  });
  say(
    'true on all, whole call, median of 9',
    median(await seconds(fleet, 9, 'run', 'all', '--', 'true')),
    's',
  );

  await sleep(1000);
  const killed = performance.now();
  await fleet.end('leader', 'SIGKILL');
  await untilLinked(fleet, NODES);
  say('all are back after kill -9 of the leader', (performance.now() - killed) / 1000, 's');
} finally {
  await fleet.stop();
}
