// Records a home of each role as this build leaves it, for later builds to open. Its keys serve
// nothing else.
//
// Usage: node tests/compatibility/record.js NAME

import assert from 'node:assert/strict';
import { existsSync, writeFileSync } from 'node:fs';

import { Fleet, PASSWORD } from '../harness/fleet.js';

const archive = `${import.meta.dirname}/${process.argv[2]}.tar.gz`;
assert(
  process.argv[2] && !existsSync(archive),
  'give a new name; what has been recorded is never replaced',
);

const fleet = new Fleet();
const feed = async (input, ...args) =>
  assert.equal((await fleet.run('home', 'drover', args, input)).code, 0, args.join(' '));
try {
  await fleet.startRelay();
  await fleet.join('server', 'agent', '--label', 'own=yes');
  await fleet.join('device', 'device', '--headless');
  await fleet.addPerson('ada', 'operator');
  await fleet.as('ada');
  await feed('hunter2hunter2', 'secret', 'set', 'key', '--nodes', 'server');
  await feed(`${PASSWORD}!`, 'vault', 'add', 'passphrase');
  await feed('The server is old.\n', 'memory', '--from', '-');
  await fleet.drover('policy', 'set', 'four-eyes', '--nodes', 'env=prod');
  await fleet.drover('token', 'create', '--role', 'viewer', '--name', 'ci');
  await fleet.drover(
    'browser',
    'device',
    'bookmarks-add',
    '--url',
    'https://example.com/',
    '--title',
    'Example',
  );
  writeFileSync(fleet.path('motd'), 'old\n');
  const jobs = [
    await fleet.attempt('run', 'server', '--', "printf 'a\\377b'; exit 3"),
    await fleet.drover(
      'file',
      'server',
      'write',
      fleet.path('motd'),
      '--content',
      '{{secret:key}}',
      '--yes',
    ),
  ];
  await fleet.drover('backup', 'relay.backup');

  const questions = [
    ...jobs.map(({ job }) => ['job', job]),
    ['grants'],
    ['policy', 'list'],
    ['secret', 'reveal', 'key', '--node', 'server'],
    ['vault'],
    ['memory'],
    ['look', 'server', 'backups'],
    ['browser', 'device', 'bookmarks-list'],
  ];
  const answers = [];
  for (const words of questions) {
    const { results, ...rest } = await fleet.attempt(...words);
    assert.equal(rest.error, undefined, words.join(' '));
    answers.push({
      words,
      answer:
        words[0] === 'job' || !results
          ? { ...rest, results }
          : { results: results.map(({ value }) => ({ value })) },
    });
  }
  const nodes = (await fleet.drover('nodes')).nodes.map(({ id, name }) => ({ id, name }));
  writeFileSync(
    fleet.path('expected.json'),
    JSON.stringify({ fingerprint: fleet.ready.ca_fingerprint, nodes, answers }, null, 2),
  );

  // The server is paused and killed, so that only its journal says so.
  await fleet.attemptIn('server', 'pause');
  await Promise.all([fleet.end('server', 'SIGKILL'), fleet.end('device')]);
  await fleet.end('home');
  writeFileSync(
    fleet.path('home/relay.toml'),
    'version = 1\nno_http = true\nkeep_history_mib = 100\n',
  );
  writeFileSync(fleet.path('server/agent.toml'), 'version = 1\nmax_commands = 4\n');
  const tar = [
    '--owner=0',
    '--group=0',
    '--exclude=chromium',
    '--exclude=*.sock',
    '-czf',
    archive,
    'home',
    'ada',
    'server',
    'device',
    'relay.backup',
    'expected.json',
  ];
  assert.equal((await fleet.run('home', 'tar', tar)).code, 0);
} finally {
  await fleet.stop();
}
