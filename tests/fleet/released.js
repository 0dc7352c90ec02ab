// The last release's real programs beside today's. `tests/released` builds them and runs this.

import assert from 'node:assert/strict';
import { createHash, createHmac } from 'node:crypto';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { machine } from 'node:os';
import { join, resolve } from 'node:path';
import { test } from 'node:test';

import { BIN, eventually, Fleet, PASSWORD, servePages } from '../harness/fleet.js';
import { startPostgres } from '../harness/servers.js';

assert(process.env.DROVER_RELEASED_BIN, 'this test needs the release; run tests/released');
const RELEASED = resolve(process.env.DROVER_RELEASED_BIN);

const hashOf = (file) => createHash('sha256').update(readFileSync(file)).digest('hex');

/** What an authenticator app shows, this many steps from now. */
function totp(key, ahead) {
  const bits = [...key]
    .map((letter) =>
      'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567'.indexOf(letter).toString(2).padStart(5, '0'),
    )
    .join('');
  const step = new DataView(new ArrayBuffer(8));
  step.setUint32(4, Math.floor(Date.now() / 30_000) + ahead);
  const tag = createHmac(
    'sha1',
    Uint8Array.from(bits.match(/.{8}/g), (byte) => parseInt(byte, 2)),
  )
    .update(step)
    .digest();
  return String((tag.readUInt32BE(tag[19] % 16) % 2 ** 31) % 1e6).padStart(6, '0');
}

/** Starts a copy of the released agent as the node `web`. */
async function joinReleasedAgent(fleet, token) {
  mkdirSync(fleet.path('bin'));
  copyFileSync(join(RELEASED, 'drover-agent'), fleet.path('bin/drover-agent'));
  await fleet.launch('web', 'web', [
    fleet.path('bin/drover-agent'),
    '--json',
    '--name',
    'web',
    '--join',
    token,
  ]);
}

test("the released agent links to today's relay, runs a command and takes an upgrade", async (t) => {
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  mkdirSync(fleet.path('releases'));
  copyFileSync(join(BIN, 'drover-agent'), fleet.path(`releases/drover-agent-${machine()}`));
  await fleet.startRelay(['relay', '--releases', 'releases']);
  await joinReleasedAgent(fleet, (await fleet.drover('invite')).token);
  assert.equal((await fleet.drover('run', 'web', '--', 'echo old')).results[0].stdout, 'old\n');

  assert.equal(
    (await fleet.drover('file', 'web', 'write', fleet.path('motd'), '--content', 'x', '--yes'))
      .results[0].outcome,
    'succeeded',
  );
  assert.equal(
    (await fleet.attempt('package', 'web', 'install', 'cron', '--dry-run')).results[0].error.code,
    'agent_too_old',
  );

  // It cannot prove that its journal is whole, so what it has no record of is not called safe to
  // run again.
  fleet.processes.get('web').kill('SIGSTOP');
  const { job: unheard } = await fleet.drover('run', 'web', '--detach', '--', 'true');
  await fleet.end('web', 'SIGKILL');
  await fleet.launch('web', 'web', [fleet.path('bin/drover-agent'), '--json']);
  assert.equal((await fleet.attempt('job', unheard, '--wait')).results[0].outcome, 'uncertain');

  await fleet.addPerson('ada', 'viewer');
  const viewer = await fleet.as('ada');
  const look = async () => (await viewer('look', 'web', 'file', '/etc/passwd')).results[0];
  const refused = await look();
  assert.equal(refused.outcome, 'refused');
  assert.match(refused.error.message, /drover upgrade/);

  for (const words of [
    ['logs', '/etc/passwd'],
    ['services', '--failed'],
  ])
    assert.equal(
      (await fleet.attempt('look', 'web', ...words)).results[0].error.code,
      'agent_too_old',
    );
  assert.match(
    (await fleet.attempt('nodes', 'cores>0')).error.message,
    /facts of web .*drover upgrade/,
  );
  assert.match((await fleet.drover('nodes', 'web')).nodes[0].linked_from, /^127\./);

  assert.equal((await fleet.drover('upgrade', 'web', '--yes')).results[0].outcome, 'succeeded');
  await fleet.drover('nodes', 'cores>0');
  assert.equal(
    hashOf(`/proc/${fleet.processes.get('web').pid}/exe`),
    hashOf(join(BIN, 'drover-agent')),
  );
  assert.equal((await fleet.drover('run', 'web', '--', 'echo new')).results[0].stdout, 'new\n');
  assert.equal((await look()).outcome, 'succeeded');
});

test('a password that the released device repeats is not stored', async (t) => {
  const fleet = await Fleet.start(t);
  const { token } = await fleet.drover('invite');
  await fleet.launch('old', 'old', [
    join(RELEASED, 'drover'),
    '--json',
    'device',
    '--headless',
    '--name',
    'old',
    '--join',
    token,
  ]);
  const url = await servePages(t, { '/': '<input id=pw type=password>' });
  for (const words of [
    ['navigate', '--url', url.replace('//', '//ada:plain-hunter@')],
    ['fill', '--selector', '#pw', '--value', 'plain-hunter'],
    ['type', '--selector', '#pw', '--text', 'plain-hunter'],
  ]) {
    const { job } = await fleet.drover('browser', 'old', ...words);
    assert.doesNotMatch(JSON.stringify(await fleet.drover('job', job)), /plain-hunter/);
  }
  await fleet.end('home');
  assert(!fleet.read('home/relay/relay.db').includes('plain-hunter'));
});

test("today's relay takes over the released one's home, with its nodes, people and clients", async (t) => {
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  const released = async (home, args, input) => {
    const { code, stdout, stderr } = await fleet.run(
      home,
      join(RELEASED, 'drover'),
      ['--json', ...args],
      input,
    );
    assert.equal(code, 0, `${args.join(' ')}: ${stdout}${stderr}`);
    return JSON.parse(stdout);
  };
  const { relay, ca_fingerprint } = await fleet.launch('home', 'home', [
    join(RELEASED, 'drover'),
    '--json',
    'relay',
    '--listen',
    `${fleet.host}:28443`,
    '--no-http',
  ]);
  const login = [
    'login',
    relay,
    '--ca-fingerprint',
    ca_fingerprint,
    '--user',
    'ada',
    '--password-stdin',
  ];
  await joinReleasedAgent(fleet, (await released('home', ['invite'])).token);
  const unusedInvite = (await released('home', ['invite'])).token;
  await released('home', ['people', 'add', 'ada', '--password-stdin'], PASSWORD);
  await released('home', ['grant', 'ada', 'operator']);
  await released('ada', login, PASSWORD);
  const { secret } = await released('ada', ['totp', 'enrol']);
  await released('ada', ['totp', 'confirm', totp(secret, 0)]);
  writeFileSync(fleet.path('motd'), 'before\n');
  const { job } = await released('ada', [
    'file',
    'web',
    'write',
    fleet.path('motd'),
    '--content',
    'after\n',
    '--yes',
  ]);

  await fleet.end('home');
  await fleet.startRelay();
  await eventually(
    'the node is back',
    async () => (await fleet.drover('nodes', 'web')).nodes[0].state === 'ready',
  );
  assert.equal(
    (await released('ada', ['run', 'web', '--', 'echo still'])).results[0].stdout,
    'still\n',
  );
  await released('laptop', [...login, '--totp', totp(secret, 1)], PASSWORD);
  await fleet.serve('late', ['agent', '--name', 'late', '--join', unusedInvite]);
  await fleet.drover('audit', '--verify');

  await fleet.end('web');
  await fleet.serve('web', ['agent']);
  await fleet.drover('job', job, '--undo', '--yes');
  assert.equal(fleet.read('motd'), 'before\n');
});

test("today's relays take over the released cluster once that has stopped, and its shared secret lets nobody in", async (t) => {
  const fleet = new Fleet();
  t.after(() => fleet.stop());
  const { url } = await startPostgres(fleet);
  const flags = (port) => [
    'relay',
    '--listen',
    `${fleet.host}:${port}`,
    '--no-http',
    '--database',
    url,
  ];
  await fleet.launch('home', 'home', [join(RELEASED, 'drover'), '--json', ...flags(28443)]);
  await joinReleasedAgent(
    fleet,
    JSON.parse((await fleet.run('home', join(RELEASED, 'drover'), ['--json', 'invite'])).stdout)
      .token,
  );
  assert.match(
    (await fleet.attemptIn('second', ...flags(28444))).error.message,
    /if it is of an earlier release, stop it/,
  );

  await fleet.end('home');
  await fleet.serve('home', flags(28443));
  await fleet.serve('second', flags(28444));
  assert.equal(
    (await fleet.attemptIn('second', 'run', 'web', '--wait-online', '30s', '--', 'echo on'))
      .results[0].stdout,
    'on\n',
  );
  const keys = await fleet.run('home', 'psql', [
    url,
    '-Atc',
    "SELECT convert_from(contents, 'UTF8') FROM files WHERE path = 'keys.json'",
  ]);
  const errand = [
    '-sk',
    '--http1.1',
    '-H',
    `drover-peer: ${JSON.parse(keys.stdout).peer_secret.trim()}`,
    '-d',
    '"SignInOwner"',
  ];
  assert.match(
    (await fleet.run('home', 'curl', [...errand, `https://${fleet.host}:28443/errand`])).stdout,
    /does not know that relay/,
  );
});
