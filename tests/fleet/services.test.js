// A cluster's connections to PostgreSQL, PgBouncer and NATS.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { call, Model } from '../harness/model.js';
import { natsCredentials } from '../harness/nats-credentials.js';
import { certify, startNats, startPgBouncer, startPostgres } from '../harness/servers.js';

/** @returns {Fleet} */
function emptyFleet(t) {
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  return fleet;
}

/**
 * Starts a relay that must not start.
 * @param {Fleet} fleet
 * @param {string[]} flags
 * @returns {Promise<string>} Its complaint.
 */
async function refusal(fleet, ...flags) {
  const { code, error } = await fleet.attempt(
    'relay',
    '--listen',
    `${fleet.host}:28443`,
    '--no-http',
    ...flags,
  );
  assert.notEqual(code, 0);
  return error.message;
}

test('a cluster works through PgBouncer, and memory that was acknowledged outlives the leader', async (t) => {
  const fleet = emptyFleet(t);
  const { sql } = await startPostgres(fleet);
  const database = await startPgBouncer(fleet);
  await fleet.startRelay(['relay', '--database', database]);
  await fleet.join('web');
  await fleet.serve('second', [
    'relay',
    '--listen',
    `${fleet.host}:28444`,
    '--no-http',
    '--database',
    database,
  ]);
  const stored = async (page) =>
    (
      await sql(
        `SELECT convert_from(contents, 'UTF8') FROM files WHERE path = 'memory/fleet/${page}.md'`,
      )
    ).stdout;
  const remember = (text) => fleet.run('home', 'drover', ['memory', '--from', '-'], text);

  const model = await Model.serving(t, fleet);
  model.script(call('memory_note', { page: 'backups', text: 'Nightly' }), async () =>
    JSON.stringify([await stored('backups'), await stored('MEMORY')]),
  );
  assert.match((await fleet.drover('ask', 'web', 'note it')).answer, /Nightly.*backups\.md/);

  await sql("ALTER TABLE files ADD CONSTRAINT picky CHECK (position('unwanted' IN contents) = 0)");
  assert.match((await remember('unwanted')).stderr, /did not reach the cluster's database/);
  assert.equal((await remember('The last word')).code, 0);
  await fleet.end('home', 'SIGKILL');
  await eventually(
    'the second leads',
    async () => (await fleet.attemptIn('second', 'status')).relay.role === 'leader',
  );
  assert.equal((await fleet.attemptIn('second', 'memory')).text.trim(), 'The last word');
});

test('a database that would lose text, commits or locks is refused or set right', async (t) => {
  const fleet = emptyFleet(t);
  const { url, sql } = await startPostgres(fleet, 'synchronous_commit=off');
  assert.match(
    await refusal(fleet, '--database', await startPgBouncer(fleet, 'transaction')),
    /set it to session mode/,
  );
  await sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
  assert.match(
    await refusal(fleet, '--database', url.replace(/postgres$/, 'latin')),
    /encoding is LATIN1/,
  );
  await sql('CREATE ROLE guest LOGIN');
  assert.match(
    await refusal(fleet, '--database', url.replace('drover@', 'guest@')),
    /: permission denied for schema public; make the role/,
  );

  await fleet.startRelay(['relay', '--database', url]);
  await sql(
    "ALTER TABLE audit ADD CONSTRAINT durable CHECK (current_setting('synchronous_commit') = 'on') NOT VALID",
  );
  await fleet.drover('invite');
  assert.match(
    (await sql("INSERT INTO audit SELECT 0, 0, '', '', '', '', '', ''")).stderr,
    /violates check constraint "durable"/,
  );
});

test('TLS to PostgreSQL verifies the server wherever a root is given', async (t) => {
  const fleet = emptyFleet(t);
  const [own, other] = [await certify(fleet, 'db'), await certify(fleet, 'other', 'other-ca')];
  const { url, sql } = await startPostgres(
    fleet,
    'ssl=on',
    `ssl_cert_file=${own.cert}`,
    `ssl_key_file=${own.key}`,
  );
  for (const mode of ['sslmode=require&', 'sslmode=verify-ca&', 'sslmode=verify-full&', '']) {
    assert.match(
      await refusal(fleet, '--database', `${url}?${mode}sslrootcert=${other.ca}`),
      /invalid peer certificate.*`sslrootcert` must hold/,
      mode,
    );
  }
  const misnamed = `postgres://drover@db.example:25432/postgres?hostaddr=${fleet.host}&sslmode=require&sslrootcert=${own.ca}`;
  assert.match(await refusal(fleet, '--database', misnamed), /not valid for name/);
  fleet.env = { PGSSLMODE: 'require', PGSSLROOTCERT: other.ca };
  assert.match(await refusal(fleet, '--database', url), /invalid peer certificate/);
  fleet.env = { HOME: fleet.path('user') };
  mkdirSync(fleet.path('user/.postgresql'), { recursive: true });
  copyFileSync(other.ca, fleet.path('user/.postgresql/root.crt'));
  assert.match(
    await refusal(fleet, '--database', `${url}?sslmode=require`),
    /invalid peer certificate/,
  );
  fleet.env = {};

  await fleet.startRelay([
    'relay',
    '--database',
    `${url}?sslmode=require&sslrootcert=${own.ca}&application_name=a+b&target_session_attrs=read-write&connect_timeout=5`,
  ]);
  await fleet.drover('nodes');
  assert.equal(
    (
      await sql(
        "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'a+b'",
      )
    ).stdout,
    't\n',
  );
  await fleet.end('home');
  await sql('ALTER DATABASE postgres SET default_transaction_read_only = on');
  assert.match(
    await refusal(fleet, '--database', `${url}?target_session_attrs=read-write`),
    /standby, or read-only/,
  );
});

test('each of libpq’s parameters and variables is honoured or refused', async (t) => {
  const fleet = emptyFleet(t);
  const silent = createServer((socket) => socket.resume());
  await once(silent.listen(0, fleet.host), 'listening');
  t.after(() => silent.close());
  const server = `${fleet.host}:${silent.address().port}`;
  const url = `postgres://drover:hunter2@${server}/drover`;
  for (const [address, env, complaint] of [
    [
      `${url}?channel_binding=require`,
      {},
      /`channel_binding` is supported only as disable or prefer/,
    ],
    [`${url}?target_session_attrs=standby`, {}, /`target_session_attrs` is supported only as/],
    [`${url}?sslcrl=revoked.pem`, {}, /`sslcrl` is not supported/],
    [`${url}?ssl=true`, {}, /give sslmode=verify-full or/],
    [`${url}?sslMode=require`, {}, /`sslmode` in lower case/],
    [`postgres://drover:1/hunter2@${server}/drover`, {}, /as %2F/],
    [`postgres://drover:a?hunter2@${server}/drover`, {}, /as %3F/],
    [url, { PGREQUIRESSL: '1' }, /give sslmode=verify-full or/],
    [`${url}?sslmdoe=require`, {}, /`sslmdoe` is not supported/],
    [`${url}?sslmode=prefer&sslrootcert=ca.pem`, {}, /would not use `sslrootcert`/],
    [`${url}?sslrootcert=missing.pem`, {}, /missing.pem is no file/],
    [`${url}?connect_timeout=soon`, {}, /whole number of seconds/],
    [`postgres://drover:hunter2@${server},${server}/drover`, {}, /takes one host/],
    [url, { PGSSLMODE: 'verify_full' }, /PGSSLMODE, is disable/],
    [url, { PGCHANNELBINDING: 'require' }, /PGCHANNELBINDING is supported only as/],
    [url, { PGSERVICE: 'drover' }, /PGSERVICE is not supported/],
  ]) {
    fleet.env = env;
    const message = await refusal(fleet, '--database', address);
    assert.match(message, complaint);
    assert.doesNotMatch(message, /hunter2/);
  }
  fleet.env = {};
  assert.match(await refusal(fleet, '--database', `${url}?connect_timeout=1`), /does not answer/);
});

test('NATS takes an encoded password, a credentials file and a CA, and a wrong CA is refused', async (t) => {
  const fleet = emptyFleet(t);
  const [own, other] = [await certify(fleet, 'mq'), await certify(fleet, 'other', 'other-ca')];
  const { url: database } = await startPostgres(fleet);
  const password = 'p@ss,w0rd /#9%';
  const { monitor } = await startNats(fleet, [
    '--user',
    'drover',
    '--pass',
    password,
    '--tls',
    '--tlscert',
    own.cert,
    '--tlskey',
    own.key,
  ]);
  const plain = `nats://${fleet.host}:24222`;
  const signed = `nats://drover:${encodeURIComponent(password).replace('%2C', ',')}@${fleet.host}:24222`;
  const subscriber = async () =>
    (await (await fetch(`${monitor}/connz?auth=true`)).json()).connections.find(
      (it) => it.name === 'drover' && it.subscriptions === 1,
    );

  await fleet.startRelay([
    'relay',
    '--database',
    database,
    '--nats',
    signed,
    '--nats-ca',
    other.ca,
  ]);
  await eventually('it says why', () =>
    /cannot use NATS.*certificate.*--nats-ca/.test(fleet.logs.home),
  );
  assert.equal(await subscriber(), undefined);
  await fleet.end('home');
  await fleet.startRelay(['relay', '--database', database, '--nats', signed, '--nats-ca', own.ca]);
  assert.equal((await eventually('it has subscribed', subscriber)).tls_version, '1.3');
  const shown = readFileSync(`/proc/${fleet.processes.get('home').pid}/cmdline`, 'utf8');
  assert.deepEqual([/--nats-ca/.test(shown), /w0rd|postgres:/.test(shown)], [true, false], shown);
  await fleet.end('home');

  await fleet.end('nats');
  const { config, credentials } = natsCredentials();
  writeFileSync(fleet.path('nats.conf'), config);
  writeFileSync(fleet.path('user.creds'), credentials);
  await startNats(fleet, ['--config', 'nats.conf']);
  await fleet.startRelay([
    'relay',
    '--database',
    database,
    '--nats',
    plain,
    '--nats-credentials',
    'user.creds',
  ]);
  assert.match((await eventually('it has subscribed', subscriber)).authorized_user, /^U/);
  await fleet.end('home');

  for (const [flags, complaint] of [
    [[signed, '--nats-credentials', 'user.creds'], /not in both/],
    [[signed, '--nats', `nats://ada:other@${fleet.host}:24222`], /different credentials/],
    [[plain, '--nats-credentials', 'nats.conf'], /cannot use nats.conf/],
    [[plain, '--nats-ca', 'nats.conf'], /holds no PEM certificate/],
    [[`ws://${fleet.host}:24222`], /no WebSocket/],
  ]) {
    assert.match(await refusal(fleet, '--database', database, '--nats', ...flags), complaint);
  }
});
