// Debian's own PostgreSQL, PgBouncer, NATS, nginx and pebble, each on its fleet's address.
// tests/run unpacks them.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join, resolve } from 'node:path';

import { eventually } from './fleet.js';

const SERVERS = resolve(process.env.CARGO_TARGET_DIR ?? 'target', 'servers');

function program(name) {
  assert(existsSync(join(SERVERS, name)), `${SERVERS}/${name} is missing; run ./tests/run`);
  return join(SERVERS, name);
}

function listens(host, port) {
  return new Promise((done) => {
    const socket = connect(port, host, () => done(Boolean(socket.destroy()))).on('error', () =>
      done(false),
    );
  });
}

async function start(fleet, name, [command, ...words], isUp, env = {}) {
  const child = spawn(command, words, {
    cwd: fleet.dir,
    env: { PATH: process.env.PATH, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  fleet.processes.set(name, child);
  fleet.logs[name] = '';
  for (const output of [child.stdout, child.stderr])
    output.on('data', (text) => (fleet.logs[name] += text));
  await eventually(
    `${name} is up`,
    () => assert.equal(child.exitCode, null, fleet.logs[name]) ?? isUp(),
  );
}

// PostgreSQL and PgBouncer refuse to run as root.
const as = process.getuid() === 0 ? ['unshare', '--map-user=65534'] : ['env'];

/** `settings` are such as `ssl=on`. */
export async function startPostgres(fleet, ...settings) {
  const made = await fleet.run('home', as[0], [
    ...as.slice(1),
    program('initdb'),
    '--no-sync',
    '--auth=trust',
    '--username=drover',
    '--encoding=UTF8',
    '--locale=C',
    'postgres',
  ]);
  assert.equal(made.code, 0, made.stderr);
  const url = `postgres://drover@${fleet.host}:25432/postgres`;
  const sql = (statement) => fleet.run('home', 'psql', [url, '-qAtc', statement]);
  const words = [
    ...as,
    program('postgres'),
    '-D',
    'postgres',
    '-h',
    fleet.host,
    '-p',
    '25432',
    '-k',
    '',
    '-c',
    'jit=off',
    ...settings.flatMap((setting) => ['-c', setting]),
  ];
  const server = {
    url,
    sql,
    start: () => start(fleet, 'postgres', words, async () => (await sql('SELECT 1')).code === 0),
  };
  // At SIGTERM it would wait for its clients.
  fleet.partings.push(() => fleet.end('postgres', 'SIGQUIT'));
  await server.start();
  return server;
}

/** Before the fleet's PostgreSQL. Returns its address. */
export async function startPgBouncer(fleet, mode = 'session') {
  writeFileSync(fleet.path('pgbouncer.users'), '"drover" ""\n');
  const settings = [
    `listen_addr = ${fleet.host}`,
    'listen_port = 26432',
    'unix_socket_dir =',
    `pool_mode = ${mode}`,
    'default_pool_size = 40',
    'auth_type = trust',
    'auth_file = pgbouncer.users',
  ];
  writeFileSync(
    fleet.path('pgbouncer.ini'),
    ['[databases]', `* = host=${fleet.host} port=25432`, '[pgbouncer]', ...settings, ''].join('\n'),
  );
  await start(fleet, 'pgbouncer', [...as, program('pgbouncer'), 'pgbouncer.ini'], () =>
    listens(fleet.host, 26432),
  );
  fleet.partings.push(() => fleet.end('pgbouncer', 'SIGKILL'));
  return `postgres://drover@${fleet.host}:26432/postgres`;
}

/** `flags` take the place of its usual user and password. */
export async function startNats(fleet, flags = ['--user', 'drover', '--pass', 'secret']) {
  const words = [
    program('nats-server'),
    '--addr',
    fleet.host,
    '--port',
    '24222',
    '--http_port',
    '28222',
    ...flags,
  ];
  const server = {
    url: `nats://drover:secret@${fleet.host}:24222`,
    monitor: `http://${fleet.host}:28222`,
    start: () => start(fleet, 'nats', words, () => listens(fleet.host, 24222)),
  };
  await server.start();
  return server;
}

/** `server` is a server block. */
export async function startNginx(fleet, port, server) {
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi']
    .map((use) => `${use}_temp_path ${use};`)
    .join(' ');
  writeFileSync(
    fleet.path('nginx.conf'),
    `daemon off; master_process off; pid nginx.pid; events {} http { access_log off; ${temporary} ${server} }`,
  );
  await start(
    fleet,
    'nginx',
    [program('nginx'), '-p', fleet.dir, '-c', 'nginx.conf', '-e', 'stderr'],
    () => listens(fleet.host, port),
  );
}

/**
 * An ACME authority, which validates on `tlsPort` of localhost and shows the certificate `own`.
 * Returns its directory.
 */
export async function startPebble(fleet, own, tlsPort, seconds) {
  const pebble = {
    listenAddress: `${fleet.host}:24000`,
    managementListenAddress: `${fleet.host}:25000`,
    certificate: own.cert,
    privateKey: own.key,
    httpPort: 1,
    tlsPort,
    certificateValidityPeriod: seconds,
  };
  writeFileSync(fleet.path('pebble.json'), JSON.stringify({ pebble }));
  await start(
    fleet,
    'pebble',
    [program('pebble'), '-config', 'pebble.json'],
    () => listens(fleet.host, 24000),
    { PEBBLE_VA_NOSLEEP: '1', PEBBLE_AUTHZREUSE: '0' },
  );
  return `https://${fleet.host}:24000/dir`;
}

/**
 * Makes a certificate for the fleet's address, from the CA `ca`, which is made if need be. The
 * chain ends with that.
 */
export async function certify(fleet, name, ca = 'ca') {
  const key = '-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2';
  const { code, stderr } = await fleet.run('home', 'sh', [
    '-ec',
    `
    [ -e ${ca}.pem ] || openssl req -x509 ${key} -subj /CN=${ca} -keyout ${ca}.key -out ${ca}.pem
    openssl req -x509 ${key} -subj /CN=${name} -keyout ${name}.key -out ${name}.pem -CA ${ca}.pem -CAkey ${ca}.key \\
      -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:${fleet.host}
    cat ${ca}.pem >>${name}.pem`,
  ]);
  assert.equal(code, 0, stderr);
  return {
    cert: fleet.path(`${name}.pem`),
    key: fleet.path(`${name}.key`),
    ca: fleet.path(`${ca}.pem`),
  };
}
