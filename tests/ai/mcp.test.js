// With the official SDK as the client.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, request as send } from 'node:http';
import { resolve } from 'node:path';
import { test } from 'node:test';

import { auth } from '@modelcontextprotocol/sdk/client/auth.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';

import { eventually, Fleet, PASSWORD, servePages } from '../harness/fleet.js';
import { connect, onHttp, onStdio } from '../harness/mcp-client.js';
import { Person } from '../harness/person.js';

const writing = (fleet, nodes) => ({
  nodes,
  steps: [{ step: 'write', path: fleet.path('{{node}}.conf'), content: 'port 80\n' }],
});

test('a client lists, diagnoses and proposes, and a person approves in the CLI or the console', async (t) => {
  const fleet = await Fleet.start(t, ['web-1', 'web-2', 'db-1']);
  const client = await onStdio(t, fleet, '--nodes', 'web-*');
  const { tools } = await client.listTools();
  assert(JSON.stringify(tools).length <= 8000);
  const hints = (name) => tools.find((tool) => tool.name === name).annotations;
  assert.deepEqual(
    [hints('drover_look').readOnlyHint, hints('drover_run').destructiveHint],
    [true, true],
  );
  assert.match(
    (await client.use('drover_nodes')).text,
    /^web-\[1-2\] \(2\): server, ready[^\n]*\n$/,
  );
  assert.match(
    (await client.use('drover_nodes', { nodes: 'tier=web|db,cores>0', facts: true })).text,
    /^web-\[?1.*linked_from=127\..*kernel=.*memory=/,
  );
  await assert.rejects(client.use('drover_approve'), /there is no tool/);

  writeFileSync(fleet.path('app.log'), `${'an ordinary line\n'.repeat(3000)}bind failed\n`);
  const log = await client.use('drover_look', {
    nodes: 'all',
    at: 'file',
    argument: fleet.path('app.log'),
  });
  assert(log.text.length < 17_000 && log.text.includes('bind failed'));
  assert.match(
    (await client.use('drover_job', { job: log.job, offset: log.next_offset })).text,
    /^\s*an ordinary line/,
  );
  assert.equal(
    (await client.use('drover_look', { nodes: 'db-1', at: 'system' })).error.code,
    'no_match',
  );

  const change = await client.use('drover_change', writing(fleet, 'all'));
  assert.deepEqual(
    [change.status, change.link, fleet.read('web-1.conf')],
    ['pending', `${fleet.url}/jobs/${change.job}`, ''],
  );
  assert.match(change.text, /\+port 80/);
  assert.match(
    (await fleet.run('home', 'drover', ['approvals'])).stdout,
    /owner\/mcp.*proposed by a model/,
  );
  await fleet.drover('approve', change.job);
  assert.deepEqual((await client.use('drover_job', { job: change.job, wait_s: 30 })).outcomes, {
    succeeded: 'web-[1-2] (2)',
  });
  assert.deepEqual(
    ['web-2.conf', 'db-1.conf'].map((name) => fleet.read(name)),
    ['port 80\n', ''],
  );

  const [command, unwanted] = [
    await client.use('drover_run', { nodes: 'web-1', command: 'echo $((6 * 7))' }),
    await client.use('drover_run', { nodes: 'web-1', command: 'echo > ran' }),
  ];
  const person = await Person.owner(t, fleet);
  await person.page.goto(command.link);
  await person.sees('A model has proposed it.');
  await person.inspect('proposed');
  await person.confirm('Approve');
  assert.match((await client.use('drover_job', { job: command.job, wait_s: 30 })).text, /42/);
  await fleet.drover('deny', unwanted.job);
  assert.deepEqual(
    [(await client.use('drover_job', { job: unwanted.job })).isError, fleet.read('ran')],
    [true, ''],
  );

  await fleet.end('home');
  await fleet.startRelay();
  assert.equal((await client.use('drover_nodes')).nodes, 2);
});

test('a success that a rollout may yet take back is called provisional', async (t) => {
  const fleet = await Fleet.start(t, ['web-1', 'web-2']);
  const client = await onStdio(t, fleet);
  const check = `[ ! -e ${fleet.path('web-2.conf')} ] || { until [ -e ${fleet.path('gate')} ]; do sleep 0.1; done; false; }`;
  const { job } = await client.use('drover_change', {
    ...writing(fleet, 'all'),
    check,
    rollback: true,
  });
  const approving = fleet.attempt('approve', job);
  await eventually('the second node is changed', () => fleet.read('web-2.conf'));
  const during = await client.use('drover_job', { job, wait_s: 1 });
  assert.deepEqual([during.status, during.outcomes.succeeded], ['running', 'web-1 (1)']);
  assert.match(during.provisional, /undone if a later one fails/);

  writeFileSync(fleet.path('gate'), '');
  await approving;
  const after = await client.use('drover_job', { job, wait_s: 30 });
  assert.deepEqual(
    [after.outcomes, after.provisional],
    [{ rolled_back: 'web-[1-2] (2)' }, undefined],
  );
});

test('its flags narrow what a model may do', async (t) => {
  const fleet = await Fleet.start(t, ['web-1', 'web-2']);
  const client = await onStdio(
    t,
    fleet,
    '--allow',
    'change',
    '--deny',
    'command',
    '--max-nodes',
    '1',
    '--tools',
    'all',
  );
  const names = (await client.listTools()).tools.map((tool) => tool.name);
  assert(names.includes('kelpie_get_page_text') && names.length < 128, `${names.length} tools`);
  assert.equal(
    (await client.use('kelpie_extension_tools', { names: ['kelpie_toast'] })).value[0].name,
    'kelpie_toast',
  );
  assert.match(
    (await client.use('drover_change', writing(fleet, 'all'))).error.message,
    /may reach 1 nodes/,
  );
  assert.equal((await client.use('drover_change', writing(fleet, 'web-1'))).status, 'done');
  assert.equal(
    (await client.use('drover_run', { nodes: 'web-1', command: 'id' })).error.code,
    'not_allowed',
  );
  assert.equal(
    (await client.use('drover_change', { ...writing(fleet, 'web-2'), check: 'id' })).error.code,
    'not_allowed',
  );
  assert.deepEqual([fleet.read('web-1.conf'), fleet.read('web-2.conf')], ['port 80\n', '']);
  for (const flags of [
    ['--allow', 'shell'],
    ['--origins', 'a;b'],
    ['--nodes', 'state=ready'],
    ['--http', '--bind', '0.0.0.0'],
  ]) {
    assert.equal((await fleet.attempt('mcp', ...flags)).code, 2, flags.join(' '));
  }
});

test('a model browses in empty tabs of its own, within its origins, by Kelpie’s names too', async (t) => {
  const fleet = await Fleet.start(t, [], ['kiosk']);
  const reached = [];
  const elsewhere = createServer(({ url }, response) => response.end(String(reached.push(url))));
  await once(elsewhere.listen(0, '127.0.0.1'), 'listening');
  t.after(() => elsewhere.close().closeAllConnections());
  const outside = `http://127.0.0.1:${elsewhere.address().port}`;
  const site = await servePages(t, {
    '/login': '<title>Mine</title><script>document.cookie = "who=ada"</script>signed in',
    '/': `<img src="${outside}/pixel"><p id=who></p><button onclick="who.textContent = 'pressed'">Go</button><script>who.textContent = 'cookie: [' + document.cookie + ']'</script>`,
  });
  await fleet.drover('browser', 'kiosk', 'navigate', '--url', `${site}/login`);
  const client = await onStdio(t, fleet, '--origins', site);
  const browse = (method, params, rest) =>
    client.use('drover_browser', { method, params, ...rest });
  assert.equal((await browse('navigate', { url: site })).status, 'done');
  assert.match((await browse('get-page-text')).text, /cookie: \[\]/);
  assert.doesNotMatch((await browse('get-tabs')).text, /Mine/);
  const [{ id: tabId }] = (
    await fleet.drover('browser', 'kiosk', 'get-tabs')
  ).results[0].value.tabs.filter((tab) => tab.title === 'Mine');
  assert.equal((await browse('get-page-text', { tabId })).isError, true);
  assert.equal(
    (await client.use('kelpie_click', { selector: 'button', device: 'kiosk' })).ok,
    true,
  );
  assert.match(
    (await client.use('kelpie_extension', { name: 'kelpie_get_page_text', arguments: {} })).value
      .content,
    /pressed/,
  );
  assert.equal(
    (
      await client.use('kelpie_browser_control', {
        request: { version: 1, method: 'documentation' },
      })
    ).ok,
    true,
  );
  const { tabId: own } = (await client.use('kelpie_get_current_url')).value;
  const missed = await client.use('kelpie_browser_control', {
    request: {
      version: 1,
      method: 'locator.click',
      tabId: own,
      params: { locator: [{ kind: 'css', value: '#nowhere' }], timeoutMs: 2000 },
    },
  });
  assert.deepEqual([missed.version, missed.ok, missed.isError], [1, false, true]);
  assert.match(missed.text, /nowhere|no element|nothing/i);
  const { images } = await client.use('kelpie_screenshot');
  assert.equal(Buffer.from(images[0].data, 'base64').toString('latin1', 1, 4), 'PNG');
  assert.equal((await browse('navigate', { url: `${outside}/?leak` })).isError, true);
  assert.deepEqual(reached, []);

  // A sign-in that a person approves goes to the model's tab, and the device's own keeps what it
  // had.
  const approved = async (method, params) => {
    const { status, job } = await browse(method, params);
    assert.equal(status, 'pending', method);
    await fleet.drover('approve', job);
    return client.use('drover_job', { job, wait_s: 30 });
  };
  await fleet.drover('session', 'kiosk', 'save', 'shop');
  await approved('load-session', { session: '{{secret:session_shop}}' });
  await approved('set-cookie', { name: 'by', value: 'model' });
  await browse('reload');
  assert.match((await browse('get-page-text')).text, /cookie: \[who=ada; by=/);
  assert.deepEqual(
    (await fleet.drover('browser', 'kiosk', 'get-cookies')).results[0].value.cookies.map(
      ({ name }) => name,
    ),
    ['who'],
  );

  await fleet.addPerson('ada', 'operator');
  assert.match(
    (await (await fleet.as('ada'))('browser', 'kiosk', 'reload')).results[0].error.message,
    /owner\/mcp has leased it/,
  );
  const theirs = await browse('get-page-text', {}, { signed_in: true });
  assert.equal(theirs.status, 'pending');
  await fleet.drover('approve', theirs.job);
  assert.match((await client.use('drover_job', { job: theirs.job })).text, /signed in/);

  const typing = await browse(
    'set-storage',
    { key: 'k', value: 'to-be-seen' },
    { signed_in: true },
  );
  const shown = async () => JSON.stringify(await fleet.run('home', 'drover', ['job', typing.job]));
  assert.match(await shown(), /to-be-seen/, 'whoever may approve it sees the text');
  await fleet.drover('approve', typing.job);
  assert.equal((await client.use('drover_job', { job: typing.job })).status, 'done');
  assert.doesNotMatch(await shown(), /to-be-seen/);
  await client.close();
  const { results } = await (await fleet.as('ada'))('browser', 'kiosk', 'get-tabs');
  assert.deepEqual(
    results[0].value.tabs.map((tab) => tab.title),
    ['Mine'],
  );
});

test('with the relay down, a model browses on a paired device, in its own tabs and within its bounds', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const site = await servePages(t, {
    '/': '<body><script>document.body.append(`cookie: [${document.cookie}]`)</script>',
  });
  const { token } = await fleet.drover('invite');
  const { lan } = await fleet.serve('kiosk', [
    'device',
    '--join',
    token,
    '--name',
    'kiosk',
    '--headless',
    '--lan',
    '--port',
    '0',
    '--lan-address',
    '127.0.0.1',
  ]);
  const pairing = fleet.drover('pair', new URL(lan).host);
  await eventually(
    'the owner has let it in',
    async () => (await fleet.run('kiosk', 'drover', ['pairing', 'always'])).code === 0,
  );
  await pairing;
  await fleet.drover('browser', 'kiosk', 'navigate', '--url', site);
  await fleet.drover('browser', 'kiosk', 'set-cookie', '--name', 'who', '--value', 'ada');
  const browse = (client, method, params, rest) =>
    client.use('drover_browser', { method, params, ...rest });
  const reader = await onStdio(t, fleet);
  assert.equal((await browse(reader, 'get-tabs', {}, { device: 'kiosk' })).via, undefined);
  await reader.use('drover_look', { nodes: 'web-1', at: 'system' });
  await fleet.end('home');

  assert.match(
    (await browse(reader, 'navigate', { url: site })).error.message,
    /read from servers/,
  );
  const client = await onStdio(t, fleet, '--origins', site);
  assert.match((await client.use('drover_nodes')).text, /^kiosk \(1\): device, ready/);
  const { status, via, job } = await browse(client, 'navigate', { url: site });
  assert.deepEqual(
    [status, via, (await client.use('drover_job', { job })).status],
    ['done', 'lan', 'done'],
  );
  assert.equal(
    (await client.use('kelpie_get_page_text', { device: 'kiosk' })).value.content,
    'cookie: []',
  );
  assert.match(
    (await browse(client, 'navigate', { url: site.replace('127.0.0.1', 'localhost') })).text,
    /may reach only/,
  );
  for (const [method, rest] of [
    ['get-page-text', { signed_in: true }],
    ['get-cookies'],
    ['history-list'],
  ]) {
    assert.match(
      (await browse(client, method, {}, rest)).error.message,
      /no person can approve/,
      method,
    );
  }
  const [kiosk] = (await fleet.drover('nodes', '--via', 'lan')).nodes;
  assert.equal(kiosk.state, 'ready');
  const countTabs = async () =>
    (await fleet.drover('browser', 'kiosk', 'get-tabs')).results[0].value.count;
  const before = await countTabs();
  await client.close();
  assert.equal(await countTabs(), before - 1);

  // A home that has never had a relay.
  await fleet.run('home', 'rm', [fleet.path('home/sign-ins.json')]);
  const trusted = await onStdio(t, fleet, '--allow', 'page-read,page-act');
  await browse(trusted, 'reload', {}, { signed_in: true });
  assert.match((await browse(trusted, 'get-page-text', {}, { signed_in: true })).text, /who=ada/);
});

test('over HTTP it passes the conformance suite’s scenarios for a server of tools', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const { mcp, key, settings } = await fleet.serve('home', ['mcp', '--http', '--port', '0'], 'mcp');
  const { url, headers } = settings.mcpServers.drover;
  assert.deepEqual([url, headers, key.length], [mcp, { Authorization: `Bearer ${key}` }, 32]);
  assert.equal((await fetch(mcp, { method: 'POST' })).status, 401);
  // The suite cannot send a key, so this adds it, and passes all else on as it came.
  const bearer = createServer((request, response) => {
    const passed = send(
      mcp,
      { method: request.method, headers: { ...request.headers, ...headers } },
      (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(passed.on('error', () => response.destroy()));
  });
  await once(bearer.listen(0, '127.0.0.1'), 'listening');
  t.after(() => bearer.close().closeAllConnections());
  for (const scenario of ['server-initialize', 'ping', 'tools-list', 'dns-rebinding-protection']) {
    const { code, stdout, stderr } = await fleet.run(
      'home',
      resolve('node_modules/.bin/conformance'),
      ['server', '--url', `http://127.0.0.1:${bearer.address().port}/mcp`, '--scenario', scenario],
    );
    assert.equal(code, 0, stdout + stderr);
    assert.match(stdout, /Passed: ([1-9]\d*)\/\1, 0 failed/);
  }
  fleet.prefix = ['env', 'DROVER_MCP_KEY=0123456789abcdef'];
  const { mcp: locked, ...printed } = await fleet.serve(
    'home',
    ['mcp', '--http', '--port', '0'],
    'locked',
  );
  assert.doesNotMatch(JSON.stringify(printed), /0123456789abcdef/);
  await assert.rejects(onHttp(t, locked, 'wrong'), /DROVER_MCP_KEY/);
  assert.equal((await (await onHttp(t, locked, '0123456789abcdef')).use('drover_nodes')).nodes, 1);
});

test('the relay’s own /mcp signs a client in by OAuth, and no model’s credential approves', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const [serverUrl, kept] = [`${fleet.url}/mcp`, {}];
  const redirectUrl = `${await servePages(t, { '/callback': 'Signed in' })}/callback`;
  const authProvider = {
    redirectUrl,
    clientMetadata: { client_name: 'test', redirect_uris: [redirectUrl] },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
    redirectToAuthorization: (url) => void (kept.url = url),
  };
  const transport = () => new StreamableHTTPClientTransport(new URL(serverUrl), { authProvider });
  await assert.rejects(connect(t, transport()), /Unauthorized/);
  const person = await Person.arrive(t, fleet);
  person.elsewhere = redirectUrl;
  await person.page.goto(kept.url.href);
  await person.sees('Anything else will wait for your approval');
  await person.fill('User name', 'owner');
  await person.fill('Password', PASSWORD);
  await person.press('Sign in');
  await person.page.waitForURL(/callback\?/, { waitUntil: 'commit' });
  await auth(authProvider, {
    serverUrl,
    authorizationCode: new URL(person.page.url()).searchParams.get('code'),
  });
  const client = await connect(t, transport());
  assert.equal((await client.use('drover_look', { nodes: 'web-1', at: 'system' })).status, 'done');
  assert.equal(
    (await client.use('drover_run', { nodes: 'web-1', command: 'echo > ran' })).status,
    'pending',
  );
  await auth(authProvider, { serverUrl });
  const decide = {
    method: 'POST',
    body: new Uint8Array(5),
    headers: {
      'content-type': 'application/grpc-web',
      authorization: `Bearer ${kept.tokens.access_token}`,
    },
  };
  assert.match(
    decodeURIComponent(
      (await fetch(`${fleet.url}/web/drover.v1.Operator/Decide`, decide)).headers.get(
        'grpc-message',
      ),
    ),
    /a model's credential cannot/,
  );

  await assert.rejects(
    onHttp(t, serverUrl, (await fleet.drover('token', 'create', '--role', 'admin')).token),
    /only a model's credential/,
  );
  const { token } = await fleet.drover('token', 'create', '--role', 'admin', '--for-model');
  const { job, status } = await (
    await onHttp(t, serverUrl, token)
  ).use('drover_change', writing(fleet, 'web-1'));
  assert.equal(status, 'pending');
  const withToken = async (...args) =>
    (await fleet.run('ci', 'env', [`DROVER_TOKEN=${token}`, 'drover', ...args])).code;
  assert.equal(await withToken('approve', job), 4);
  assert.equal(
    await withToken('file', 'web-1', 'write', fleet.path('ran'), '--content', 'x', '--yes'),
    4,
  );
  assert.deepEqual([fleet.read('ran'), fleet.read('web-1.conf')], ['', '']);
});
