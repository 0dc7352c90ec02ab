import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { test } from 'node:test';

import { Fleet } from '../harness/fleet.js';

const sorted = (_, value) =>
  value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;

test('it describes itself, signed in or not', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const { schemaVersion, mcp, tools, servers, relay } = await fleet.drover(
    'describe',
    '--include-tools',
    '--scan-timeout',
    '0',
  );
  assert.deepEqual(
    [
      schemaVersion,
      mcp.available,
      mcp.http.defaultPort,
      relay.available,
      servers.map(({ name }) => name),
    ],
    [1, true, 8421, true, ['web-1']],
  );
  assert.equal(
    tools.digest,
    `sha256:${createHash('sha256').update(JSON.stringify(tools.catalog, sorted)).digest('hex')}`,
  );
  const stranger = await fleet.run('new', 'drover', ['describe', '--json', '--scan-timeout', '0']);
  assert.deepEqual([stranger.code, JSON.parse(stranger.stdout).mcp.reason], [0, 'not_signed_in']);

  const help = async (...words) =>
    JSON.parse((await fleet.run('new', 'drover', [...words, '--llm-help'])).stdout);
  for (const { name, purpose } of (await help()).commands) {
    const own = await help(name);
    assert.deepEqual([own.command, own.purpose], [`drover ${name}`, purpose]);
  }
  assert.equal(
    (await help('browser', 'kiosk', 'click')).params.find(({ name }) => name === '--selector')
      .required,
    true,
  );
  assert.equal(
    (await fleet.drover('run', 'web-1', '--', 'echo', '--llm-help')).results[0].stdout,
    '--llm-help\n',
  );
  assert.match(
    (await fleet.run('new', 'drover', ['explain', 'Service'])).stdout,
    /Usage: drover service[^]*The step service/,
  );
  assert.equal((await fleet.attempt('explain', 'levitate')).code, 3);
});
