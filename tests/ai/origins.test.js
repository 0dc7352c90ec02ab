// A model that has read from servers cannot carry that to a site without a person's approval.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { onHttp, onStdio } from '../harness/mcp-client.js';
import { call, Model } from '../harness/model.js';

const LOOK = { nodes: 'web-1', at: 'system' };

/**
 * A site that notes each path which is asked of it.
 * @param {import('node:test').TestContext} t
 * @param {string} page
 * @param {string} [awayTo] Where `/away` redirects.
 * @returns {Promise<{url: string, reached: string[]}>}
 */
async function startSite(t, page, awayTo) {
  const reached = [];
  const server = createServer(({ url }, response) => {
    reached.push(url);
    if (url === '/away') response.writeHead(302, { location: awayTo }).end();
    else response.writeHead(200, { 'content-type': 'text/html' }).end(page);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, reached };
}

const browse = (client, method, params, rest) =>
  client.use('drover_browser', { method, params, ...rest });

test('after a look, each way to a new origin waits for a person or is blocked', async (t) => {
  const fleet = await Fleet.start(t, ['web-1'], ['kiosk']);
  const other = await startSite(t, '<input>');
  const shop = await startSite(
    t,
    `<img src="${other.url}/leak-pixel"><p>Kettles</p><a href="${other.url}/leak-link">Out</a>`,
    `${other.url}/leak-redirect`,
  );
  const client = await onStdio(t, fleet, '--allow', 'change,page-act,page-cookies');
  assert.equal((await browse(client, 'navigate', { url: other.url })).status, 'done');
  assert.equal((await client.use('drover_look', LOOK)).status, 'done');

  assert.equal(
    (await browse(client, 'fill', { selector: 'input', value: 'leak' })).isError,
    true,
    'the earlier tab is out of reach',
  );
  const url = `${other.url}/leak`;
  assert.equal(
    (await browse(client, 'navigate', { url: `data:text/html,<img src="${url}">` })).isError,
    true,
  );
  for (const [method, params, rest] of [
    ['navigate', { url }],
    ['navigate', { url }, { signed_in: true }],
    ['new-tab', { url }],
    ['control', { request: { version: 1, method: 'tabs.new', params: { url } } }],
    ['evaluate', { expression: `fetch('${url}')` }],
    ['download', { url }],
  ]) {
    const { status, job } = await browse(client, method, params, rest);
    assert.equal(status, 'pending', `${method} ${JSON.stringify(params)}`);
    await fleet.drover('deny', job);
  }

  const change = {
    nodes: 'web-1',
    steps: [{ step: 'write', path: fleet.path('note'), content: 'x' }],
  };
  const verified = await client.use('drover_change', { ...change, verify_url: url });
  assert.equal(verified.status, 'pending', 'a device would load the address to verify the change');
  await fleet.drover('deny', verified.job);
  assert.equal((await client.use('drover_change', change)).status, 'done');

  const first = await browse(client, 'navigate', { url: shop.url });
  assert.deepEqual([first.status, shop.reached], ['pending', []]);
  await fleet.drover('approve', first.job);
  assert.equal((await client.use('drover_job', { job: first.job, wait_s: 30 })).status, 'done');
  assert.match((await browse(client, 'get-page-text')).text, /Kettles/);
  await browse(client, 'click', { selector: 'a' });
  await browse(client, 'navigate', { url: `${shop.url}/away` });
  assert(shop.reached.includes('/away'));
  assert.deepEqual(
    other.reached.filter((path) => path.includes('leak')),
    [],
  );

  const waiting = await browse(client, 'evaluate', { expression: 'document.body.innerText' });
  await fleet.drover('browser', 'kiosk', 'navigate', '--url', `${other.url}/own-tab`);
  await fleet.end('home');
  await fleet.startRelay();
  await eventually(
    'the approval still holds',
    async () => (await browse(client, 'navigate', { url: `${shop.url}/again` })).status === 'done',
  );
  await fleet.drover('approve', waiting.job);
  assert.match(
    (await client.use('drover_job', { job: waiting.job, wait_s: 30 })).text,
    /Kettles/,
    'it still runs in the model’s own tab',
  );
  assert.equal((await browse(client, 'navigate', { url })).status, 'pending');
});

test('the rule for new origins holds over HTTP, at /mcp, after another session’s job, and for the assistant', async (t) => {
  const fleet = await Fleet.start(t, ['web-1'], ['kiosk']);
  const [named, other] = [await startSite(t, 'named'), await startSite(t, 'other')];
  const leak = { url: `${other.url}/leak` };
  const waits = async (client) => {
    const { status, job } = await browse(client, 'navigate', leak);
    assert.equal(status, 'pending');
    await fleet.drover('deny', job);
  };

  const fenced = await onStdio(t, fleet, '--origins', named.url);
  const { job: look } = await fenced.use('drover_look', LOOK);
  assert.equal((await browse(fenced, 'navigate', { url: named.url })).status, 'done');
  await fenced.close();

  const { mcp, key } = await fleet.serve('home', ['mcp', '--http', '--port', '0'], 'mcp');
  const local = await onHttp(t, mcp, key);
  assert.match((await local.use('drover_job', { job: look })).text, /kernel/i);
  await waits(local);
  await fleet.end('mcp');
  await fleet.drover('release', 'kiosk', '--force');

  const { token } = await fleet.drover('token', 'create', '--role', 'admin', '--for-model');
  await (await onHttp(t, `${fleet.url}/mcp`, token)).use('drover_look', LOOK);
  await waits(await onHttp(t, `${fleet.url}/mcp`, token));
  await fleet.drover('release', 'kiosk', '--force');

  const model = await Model.serving(t, fleet);
  model.script(
    call('drover_look', LOOK),
    call('drover_browser', { method: 'navigate', params: leak }),
  );
  const { code, entries } = await fleet.attempt('ask', 'web-1,kiosk', 'go', '--mode', 'auto');
  assert.deepEqual([code, entries.at(-1).tool, other.reached], [2, 'drover_browser', []]);
});
