import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { test } from 'node:test';

import { Fleet } from '../harness/fleet.js';

/** Such as `4 dns:ok tcp:failed`, and all that it said. */
async function doctor(fleet, home, args = [], env = []) {
  const { code, stdout } = await fleet.run(home, 'env', [
    ...env,
    'drover',
    'doctor',
    '--json',
    ...args,
  ]);
  const { checks } = JSON.parse(stdout).reports[0];
  return [
    `${code} ${checks.map(({ name, verdict }) => `${name}:${verdict}`).join(' ')}`,
    checks.map(({ message }) => message).join('\n'),
  ];
}

async function listen(t, onSocket) {
  const server = createServer((socket) => onSocket(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  return `127.0.0.1:${server.address().port}`;
}

test('it names a token, a key or a sign-in that is no good, and uses none up', async (t) => {
  const fleet = await Fleet.start(t);
  const [way, { token }] = ['dns:ok tcp:ok udp:ok certificate:ok', await fleet.drover('invite')];
  assert.equal((await doctor(fleet, 'home'))[0], `0 ${way} token:ok`);
  assert.equal((await doctor(fleet, 'web-1', ['--join', token]))[0], `0 ${way} token:ok`);
  await fleet.serve('web-1', ['agent', '--join', token, '--name', 'web-1']);
  assert.match(
    (await doctor(fleet, 'web-2', ['--join', token])).join(),
    /^4 .*token:failed[^]*is used up/,
  );
  assert.match(
    (await fleet.run('web-1', 'drover-agent', ['doctor'])).stdout,
    /ok +token +the relay knows this node's key/,
  );
  await fleet.drover('revoke', 'web-1');
  assert.match((await doctor(fleet, 'web-1')).join(), /^4 .*token:failed[^]*has been revoked/);
  await fleet.addPerson('eve');
  await fleet.as('eve');
  assert.match((await doctor(fleet, 'eve')).join(), /^4 .*token:failed[^]*has no role/);
  assert.match(
    (await doctor(fleet, 'new', [`https://${fleet.host}:28443`])).join(),
    new RegExp(`^0 .*certificate:warning[^]*${fleet.ready.ca_fingerprint}`),
  );
  assert.equal((await fleet.attemptIn('new', 'doctor')).code, 2);
});

test('it tells blocked UDP, a portal, a proxy, a wrong certificate and a dead relay apart', async (t) => {
  const [fleet, other] = [await Fleet.start(t), await Fleet.start(t)];
  const { token } = await fleet.drover('invite');
  const onlyTcp = ({ host }) =>
    listen(t, (socket) => socket.pipe(connect(28443, host).on('error', () => {})).pipe(socket));
  const answering = (text) =>
    listen(t, (socket) => socket.once('data', () => socket.end(`HTTP/1.1 ${text}\r\n\r\n`)));
  const at = async (address, env) =>
    (await doctor(fleet, 'new', ['--join', token, `https://${await address}`], env)).join();
  const proxy = `HTTPS_PROXY=http://me:hunter2@${await answering('407 Proxy Authentication Required')}`;
  const [blocked, portal, proxied, inspected, wrong] = await Promise.all([
    at(onlyTcp(fleet)),
    at(answering('302 Found\r\nLocation: http://hotel.test/\x1b[2J')),
    at(onlyTcp(fleet), [proxy]),
    at(onlyTcp(other)),
    at(`${other.host}:28443`),
  ]);
  assert.match(blocked, /^0 dns:ok tcp:ok udp:warning certificate:ok token:ok/);
  assert.match(portal, /^5 .*portal:failed[^]*hotel\.test/);
  assert.match(proxied, /^5 proxy:ok dns:ok tcp:failed[^]*proxy's address and password/);
  assert(!proxied.includes('hunter2'));
  assert.match(inspected, /^5 .*certificate:failed[^]*inspects TLS/);
  assert.match(wrong, /^5 dns:ok tcp:ok udp:ok certificate:failed[^]*another relay/);

  // With no network of its own, it asks no name server.
  const { code, stdout } = await fleet.run('new', 'unshare', [
    '--map-root-user',
    '--net',
    'drover',
    'doctor',
    'https://relay.invalid',
  ]);
  assert.deepEqual([code, /FAIL +dns/.test(stdout)], [5, true]);
  await fleet.end('home');
  assert.match(
    (await doctor(fleet, 'home')).join(),
    /^5 dns:ok tcp:failed udp:failed[^]*relay is running/,
  );
});
