import assert from 'node:assert/strict';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer as createHttpsServer } from 'node:https';
import { createServer, connect as dial } from 'node:net';
import { once } from 'node:events';
import { test } from 'node:test';
import { connect } from 'node:tls';

import { eventually, Fleet, PASSWORD } from '../harness/fleet.js';
import { certify, startNginx, startPebble } from '../harness/servers.js';

/** What a client that has pinned nothing is shown. */
async function shown(fleet) {
  const socket = connect({ host: fleet.host, port: 28443, rejectUnauthorized: false });
  await once(socket, 'secureConnect');
  return [socket.getPeerCertificate(), socket.destroy()][0];
}

const links = (fleet, node) => fleet.logs[node].match(/linked to/g).length;

function emptyFleet(t) {
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  return fleet;
}

test('a given certificate is reloaded without dropping a link, and a broken one is not', async (t) => {
  const fleet = emptyFleet(t);
  const [first, second] = [await certify(fleet, 'first'), await certify(fleet, 'second')];
  await fleet.startRelay(['relay', '--cert', first.cert, '--key', first.key]);
  await fleet.join('web');
  copyFileSync(second.cert, first.cert);
  await eventually('it sees the mismatch', () =>
    fleet.logs.home.includes('keeping the old certificate'),
  );
  assert.equal((await shown(fleet)).subject.CN, 'first');
  copyFileSync(second.key, first.key);
  await eventually(
    'it shows the new one',
    async () => (await shown(fleet)).subject.CN === 'second',
  );
  await fleet.drover('run', 'web', '--', 'true');
  assert.equal(links(fleet, 'web'), 1);
});

test('ACME gets a certificate, keeps it over a restart and renews it, and nodes from before stay', async (t) => {
  const fleet = await Fleet.start(t, ['web']);
  // The authority looks `localhost` up, and the relay has an address of its own.
  const door = createServer((near) =>
    near
      .pipe(dial(28443, fleet.host).on('error', () => {}))
      .pipe(near)
      .on('error', () => {}),
  );
  await once(door.listen(0, '127.0.0.1'), 'listening');
  t.after(() => door.close());
  const own = await certify(fleet, 'authority');
  const flags = [
    'relay',
    '--public-url',
    `https://localhost:${door.address().port}`,
    '--acme',
    '--acme-email',
    'admin@example.com',
  ];
  flags.push('--acme-directory', await startPebble(fleet, own, door.address().port, 30));
  fleet.env.SSL_CERT_FILE = own.ca;
  const restart = () => fleet.end('home').then(() => fleet.startRelay(flags));

  await restart();
  const first = await eventually('it has one', () =>
    shown(fleet).then((it) => it.issuer.CN.startsWith('Pebble') && it),
  );
  assert.equal(first.subjectaltname, 'DNS:localhost');
  await restart();
  assert.equal((await shown(fleet)).serialNumber, first.serialNumber);
  await fleet.drover('run', 'web', '--wait-online', '30s', '--', 'true');
  const before = links(fleet, 'web');
  await eventually(
    'it is renewed',
    async () => (await shown(fleet)).serialNumber !== first.serialNumber,
  );
  assert.equal(links(fleet, 'web'), before);

  const root = await fleet.run('home', 'curl', [
    '-fsS',
    '--cacert',
    own.ca,
    '-o',
    'root.pem',
    `https://${fleet.host}:25000/roots/0`,
  ]);
  const health = await fleet.run('home', 'curl', [
    '-fsS',
    '--cacert',
    'root.pem',
    `${flags[2]}/health`,
  ]);
  assert.equal(root.stderr + health.stderr + health.stdout, 'ok\n');

  // Pebble forgets its accounts when it stops. The kept certificate is for another name, so a new
  // one is due at once.
  await Promise.all([fleet.end('home'), fleet.end('pebble')]);
  const kept = fleet.path('home/relay/acme.json');
  writeFileSync(
    kept,
    JSON.stringify({ ...JSON.parse(readFileSync(kept, 'utf8')), host: 'old.example' }),
  );
  await restart();
  await eventually('status warns', async () =>
    /cannot get a certificate/.test((await fleet.drover('status')).relay.warnings),
  );
  await startPebble(fleet, own, door.address().port, 30);
  await restart();
  await eventually('it has one again', async () =>
    (await shown(fleet)).issuer.CN.startsWith('Pebble'),
  );
});

test('ACME renews in the window that the authority suggests, and backs off after a failure', async (t) => {
  const fleet = emptyFleet(t);
  const door = createServer((near) =>
    near
      .pipe(dial(28443, fleet.host).on('error', () => {}))
      .pipe(near)
      .on('error', () => {}),
  );
  await once(door.listen(0, '127.0.0.1'), 'listening');
  t.after(() => door.close());
  const own = await certify(fleet, 'authority');
  const pebble = await startPebble(fleet, own, door.address().port, 90 * 86_400);
  const directory = JSON.parse(
    (await fleet.run('home', 'curl', ['-fsS', '--cacert', own.ca, pebble])).stdout,
  );

  // Debian's pebble has no ARI, so this adds it to pebble's directory. The first certificate is due
  // in 3 s.
  const asked = [];
  const base = `https://${fleet.host}:24001`;
  const ari = createHttpsServer(
    { cert: readFileSync(own.cert), key: readFileSync(own.key) },
    ({ url }, response) => {
      if (url === '/dir')
        return response.end(JSON.stringify({ ...directory, renewalInfo: `${base}/ari` }));
      asked.push(BigInt(`0x${Buffer.from(url.split('.')[1], 'base64url').toString('hex')}`));
      const start = Date.now() + (asked.length === 1 ? 3000 : 86_400_000);
      const suggestedWindow = { start: new Date(start), end: new Date(start + 1000) };
      response.writeHead(200, { 'retry-after': '21600' }).end(JSON.stringify({ suggestedWindow }));
    },
  );
  await once(ari.listen(24001, fleet.host), 'listening');
  t.after(() => ari.close().closeAllConnections());
  fleet.env.SSL_CERT_FILE = own.ca;
  const flags = [
    'relay',
    '--public-url',
    `https://localhost:${door.address().port}`,
    '--acme',
    '--acme-directory',
    `${base}/dir`,
  ];
  await fleet.startRelay(flags);
  await eventually('it asks about its second certificate', () => asked.length === 2);
  assert.notEqual(asked[0], asked[1]);
  assert.equal(BigInt(`0x${(await shown(fleet)).serialNumber}`), asked[1]);

  await fleet.end('home');
  await fleet.end('pebble');
  await fleet.startRelay([...flags.slice(0, -1), pebble]);
  await eventually('it backs off', () => /trying again in 60s/.test(fleet.logs.home));
  await fleet.end('home');
  assert.match(
    (
      await fleet.attempt(
        'relay',
        '--listen',
        `${fleet.host}:28443`,
        '--acme-email',
        'admin@example.com',
      )
    ).error.message,
    /need --acme/,
  );
});

test('the CA and the signing keys rotate, and no node joins again', async (t) => {
  const fleet = await Fleet.start(t, ['online', 'offline', 'forgotten']);
  const [laptop, old] = [await fleet.as('owner'), fleet.ready.ca_fingerprint];
  const pins = (node) => JSON.parse(fleet.read(`${node}/server/node.json`)).trust;
  await Promise.all([fleet.end('offline'), fleet.end('forgotten')]);
  assert.equal((await fleet.attempt('rotate', 'ca', '--retire')).code, 2);

  const [fresh] = (await fleet.drover('rotate', 'ca')).ca_fingerprints;
  await eventually('the linked node knows', () => pins('online').includes(fresh));
  assert.equal(links(fleet, 'online'), 1);
  await fleet.serve('offline', ['agent']);
  assert.deepEqual(pins('offline'), [fresh, old]);
  await fleet.drover('rotate', 'tokens');
  const token = () => fleet.read('owner/sign-ins.json').match(/"access_token": ?"(.*?)"/)[1];
  const stale = token();
  assert.equal((await laptop('nodes')).code, 0);
  assert.notEqual(token(), stale);

  assert.deepEqual((await fleet.drover('rotate', 'ca', '--retire')).ca_fingerprints, [fresh]);
  await fleet.end('home');
  await fleet.startRelay();
  assert.equal(fleet.ready.ca_fingerprint, fresh);
  assert.equal(
    (await laptop('run', 'online,offline', '--wait-online', '30s', '--', 'true')).code,
    0,
  );
  assert.deepEqual(pins('online'), [fresh]);
  assert.match((await fleet.run('forgotten', 'drover', ['doctor'])).stdout, /pinned CA/);
});

test('behind nginx, set up as the docs say, nodes link and people work under their own addresses', async (t) => {
  const fleet = emptyFleet(t);
  const [own, url] = [await certify(fleet, 'proxy'), `https://${fleet.host}:28444`];
  const documented = readFileSync('docs/reference/certificates.md', 'utf8').match(
    /```nginx\n(.*?)```/s,
  )[1];
  const server = documented
    .replace('443', `${fleet.host}:28444`)
    .replaceAll('127.0.0.1:8480', `${fleet.host}:28480`)
    .replace(/\S*fullchain.pem/, own.cert)
    .replace(/\S*privkey.pem/, own.key);
  await startNginx(fleet, 28444, server);
  await fleet.startRelay([
    'relay',
    '--public-url',
    url,
    '--proxy',
    '127.0.0.1',
    '--proxy-ca',
    own.ca,
  ]);
  await fleet.join('web');
  assert.equal((await fleet.drover('nodes')).nodes[0].transport, 'tcp');

  const login = ['login', url, '--ca-fingerprint', fleet.ready.ca_fingerprint, '--password-stdin'];
  assert.equal((await fleet.run('laptop', 'drover', login, PASSWORD)).code, 0);
  assert.equal(
    (await fleet.run('laptop', 'drover', ['run', 'web', '--raw', '--', 'wc -c'], 'x'.repeat(5e6)))
      .stdout,
    '5000000\n',
  );
  const curl = async (...words) =>
    (
      await fleet.run('laptop', 'curl', [
        '-s',
        '-m',
        '2',
        '--cacert',
        own.ca,
        '--interface',
        '127.9.9.9',
        ...words,
      ])
    ).stdout;
  assert.match(await curl(url), /<title>/);
  const upgrade = [
    'Connection: Upgrade',
    'Upgrade: websocket',
    'Sec-WebSocket-Version: 13',
    'Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==',
  ].flatMap((header) => ['-H', header]);
  assert.match(
    await curl('-i', '--http1.1', ...upgrade, `${url}/socket/drover.v1.Operator/Follow`),
    /^HTTP\/1.1 101/,
  );

  const form =
    'client_id=drover&response_type=code&scope=operator&state=s&code_challenge_method=S256&code_challenge=E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM&redirect_uri=http://127.0.0.1:1/callback&password=wrong';
  await curl(
    '-H',
    'X-Forwarded-For: 192.0.2.1',
    '-d',
    `${form}&user=proxied`,
    `${url}/oauth/authorize`,
  );
  await curl(
    '-H',
    'X-Forwarded-For: 192.0.2.1',
    '-d',
    `${form}&user=direct`,
    `${fleet.url}/oauth/authorize`,
  );
  for (const user of ['proxied', 'direct'])
    assert.match(fleet.logs.home, new RegExp(`sign-in as ${user} from 127.9.9.9`));
});
