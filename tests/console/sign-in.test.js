import assert from 'node:assert/strict';
import { Buffer } from 'node:buffer';
import { request } from 'node:http';
import { test } from 'node:test';

import { eventually, Fleet, PASSWORD, servePages } from '../harness/fleet.js';
import { Person } from '../harness/person.js';

test('the link that up prints signs one browser in, once', async (t) => {
  const fleet = await Fleet.start(t, [], [], ['up', '--headless']);
  const [first, second] = [await Person.arrive(t, fleet), await Person.arrive(t, fleet)];
  const asked = [];
  first.page.on('request', (request) => asked.push(request.url()));
  const [, code] = fleet.ready.console.split('#code=');
  await first.page.goto(fleet.ready.console);
  await first.role('link', 'local').waitFor();
  assert.equal(first.page.url(), `${fleet.url}/`);
  assert.deepEqual(asked.slice(1).filter((url) => url.includes(code.split('.')[0])), []);

  await first.page.goto('about:blank');
  await first.page.goto(fleet.ready.console);
  await first.role('link', 'browser').waitFor();
  await second.page.goto(fleet.ready.console);
  await second.sees('has been used');
  await second.inspect('sign-in');
  // Two parties had the code, and the thief may have been first.
  await first.sees('used twice');

  const { stdout } = await fleet.run('home', 'drover', ['--json', 'browser', 'browser', 'navigate', '--url', fleet.url]);
  assert.match(stdout, /ACCESS_DENIED/);
});

test('a browser that drover open signed in ends with that sign-in', async (t) => {
  const fleet = await Fleet.start(t);
  const person = await Person.owner(t, fleet);
  await person.sees('No nodes yet');
  await person.inspect('fleet-empty');
  const unused = (await fleet.drover('open')).console;
  await fleet.drover('logout');
  await person.sees('ended by a logout');
  await person.page.goto(unused);
  await person.sees('has been used, or has expired');
});

test('what a page holds over plain HTTP works only there, and ends with the process of the relay', async (t) => {
  const fleet = await Fleet.start(t);
  const person = await Person.owner(t, fleet);
  const { access, refresh } = JSON.parse(await person.page.evaluate(() => localStorage['drover.tokens']));
  const headers = { authorization: `Bearer ${access}`, 'content-type': 'application/grpc-web+proto' };
  const refusal = async (url) => (await person.context.request.post(`${url}/web/drover.v1.Operator/WhoAmI`, { headers, data: Buffer.alloc(5) })).headers()['drover-code'];
  assert.deepEqual([await refusal(fleet.url), await refusal(fleet.ready.relay)], [undefined, 'not_signed_in']);
  const unused = (await fleet.drover('open')).console;

  await fleet.end('home', 'SIGKILL');
  await fleet.startRelay();
  assert.equal(await refusal(fleet.url), 'not_signed_in');
  const body = new URLSearchParams({ client_id: 'drover', grant_type: 'refresh_token', refresh_token: refresh });
  const renewed = await fetch(`${fleet.url}/oauth/token`, { method: 'POST', body, headers: { origin: fleet.url } });
  assert.equal((await renewed.json()).error, 'invalid_grant');
  await person.sees('it ended when the relay stopped');
  await person.page.goto('about:blank');
  await person.page.goto(unused);
  await person.sees('has been used, or has expired');
});

test('a password is changed only with the current one', async (t) => {
  const fleet = await Fleet.start(t);
  await fleet.drover('token', 'create', '--role', 'viewer');
  const person = await Person.owner(t, fleet);
  await person.go('/account');
  await person.press('Change the password');
  for (const label of ['Current password', 'New password', 'Again']) await person.fill(label, 'a new password');
  await person.press(/revoke the API tokens/, 'checkbox', 'Space');
  await person.press('Change it');
  await person.sees('current password is wrong');
  await person.fill('Current password', PASSWORD);
  await person.press('Change it');
  await person.sees('Your password is changed');
  await person.submit('Done');
  await person.follow('Access');
  await person.follow('Tokens');
  await person.sees('No tokens');
});

test('a password signs in by PKCE at either address, and tabs share one refresh', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  await fleet.addPerson('ada');
  const ada = await Person.arrive(t, fleet);
  await ada.page.goto(`${fleet.ready.relay}/nodes/web-1`);
  await ada.signIn('ada');
  await ada.sees('You have no role yet');
  await fleet.drover('grant', 'ada', 'viewer');
  await ada.role('heading', 'web-1').waitFor();
  await ada.sees('Kernel');

  await ada.go('/account');
  await ada.signIn('ada');
  await ada.sees('look, page-read');
  await ada.inspect('account');
  await ada.page.evaluate(() => (localStorage['drover.tokens'] = JSON.stringify({ ...JSON.parse(localStorage['drover.tokens']), access: 'old' })));
  let refreshes = 0;
  ada.context.on('request', (request) => (refreshes += request.url().endsWith('/oauth/token')));
  const tabs = await Promise.all([1, 2, 3, 4, 5, 6, 7].map(() => ada.context.newPage()));
  await Promise.all(tabs.map((tab) => tab.goto(fleet.url).then(() => ada.sees('web-1', tab))));
  assert.equal(refreshes, 1);

  await ada.page.bringToFront();
  await ada.press('Sign out');
  await ada.sees('Sign in to Drover', tabs[0]);
  await eventually('the relay has ended it', async () => (await fleet.drover('audit', '--by', 'ada', '--action', 'sign_out')).entries.length);
});

test('other sites can neither frame nor call the console', async (t) => {
  const fleet = await Fleet.start(t);
  const send = (path, headers, method = 'GET') =>
    new Promise((done, fail) => request(fleet.url + path, { method, headers }).on('response', (it) => done(it.resume())).on('upgrade', (it, socket) => socket.destroy() && done(it)).on('error', fail).end());
  const upgrade = { connection: 'upgrade', upgrade: 'websocket', 'sec-websocket-version': '13', 'sec-websocket-key': 'AAAAAAAAAAAAAAAAAAAAAA==' };
  const calls = [
    ['/', {}, 'GET', 200],
    ['/socket/drover.v1.Operator/Follow', upgrade, 'GET', 101],
    ['/web/drover.v1.Operator/WhoAmI', { 'content-type': 'application/grpc-web+proto' }, 'POST', 200],
  ];
  for (const [path, headers, method, usual] of calls) {
    const status = async (more) => (await send(path, { ...headers, ...more }, method)).statusCode;
    assert.equal(await status({ origin: fleet.url }), usual, path);
    for (const origin of ['https://other.example', 'null', `http://${fleet.host}:1`]) assert.equal(await status({ origin }), 403, path);
    assert.equal(await status({ host: 'other.example:28480', origin: 'http://other.example:28480' }), 421, path);
  }
  assert.equal((await send(...calls[2])).headers['drover-code'], 'not_signed_in');
  assert.equal((await send('/oauth/authorize', { host: 'other.example' })).statusCode, 421);
  const policy = (await send('/')).headers['content-security-policy'];
  assert.match(policy, /default-src 'none'; script-src 'self';/);
  assert.doesNotMatch(policy, /unsafe/);

  const site = await servePages(t, { '/': `<iframe src="${fleet.url}"></iframe>` });
  const person = await Person.owner(t, fleet);
  await person.page.goto(site);
  assert.match(person.page.frames()[1].url(), /^chrome-error:/);
  person.faults.length = 0;
});
