// What a model may read on a server.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';

import { Fleet } from '../harness/fleet.js';

/**
 * Starts `drover mcp`, and resolves with a function that calls one of its tools.
 * @param {import('node:test').TestContext} t
 * @param {Fleet} fleet
 * @param {string[]} flags
 * @returns {Promise<(name: string, args: Record<string, unknown>) => Promise<{status: string, job: string, text: string}>>}
 */
async function startModel(t, fleet, ...flags) {
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(
    new StdioClientTransport({
      command: 'drover',
      args: ['mcp', ...flags],
      ...fleet.options('home'),
    }),
  );
  t.after(() => client.close());
  return async (name, args) => {
    const { content } = await client.callTool({ name, arguments: args });
    const [head, text] = /** @type {{text: string}[]} */ (content).map((block) => block.text);
    return { ...JSON.parse(head), text };
  };
}

test('a model reads a private file only if a person allows it', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const model = await startModel(t, fleet);
  const trusted = await startModel(t, fleet, '--allow', 'look-private');
  writeFileSync(fleet.path('config'), 'a password\n', { mode: 0o600 });
  const look = { nodes: 'web-1', at: 'file', argument: fleet.path('config') };
  assert.match((await model('drover_look', look)).text, /refused.*look-private/);
  assert.equal((await model('drover_look', { nodes: 'web-1', at: 'logs' })).status, 'pending');
  const asked = await model('drover_look', { ...look, private: true });
  assert.equal(asked.status, 'pending');
  await fleet.drover('approve', asked.job);
  assert.match((await model('drover_job', { job: asked.job, wait_s: 30 })).text, /a password/);
  const restarted = await startModel(t, fleet);
  assert.match((await restarted('drover_job', { job: asked.job })).text, /a password/);
  const unasked = await trusted('drover_look', look);
  assert.match(unasked.text, /a password/);

  // Other bounds, or another credential, make another model.
  const denied = await startModel(t, fleet, '--deny', 'look-private');
  const other = await startModel(t, fleet, '--nodes', 'web-*');
  for (const [reader, job] of [
    [denied, asked.job],
    [other, asked.job],
    [model, unasked.job],
  ]) {
    const answer = JSON.stringify(await reader('drover_job', { job }));
    assert.match(answer, /there is no job/);
    assert.doesNotMatch(answer, /a password/);
  }
});
