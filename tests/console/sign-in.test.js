import assert from 'node:assert/strict';
import { Buffer } from 'node:buffer';
import { createHash } from 'node:crypto';
import { request } from 'node:http';
import { test } from 'node:test';

import { eventually, Fleet, PASSWORD, servePages } from '../harness/fleet.js';
import { Person } from '../harness/person.js';

/** The tokens that a page is given next. */
async function nextGrant(page) {
  return (await page.waitForResponse('**/oauth/token')).json();
}

/**
 * Chromium tells a tab only later of what others write to localStorage. With this, it never does.
 */
function lagBehind() {
  if (location.protocol === 'about:') return;
  const { getItem, setItem } = Storage.prototype;
  const copy = { ...localStorage };
  Storage.prototype.getItem = function (key) {
    return this === localStorage ? (copy[key] ?? null) : getItem.call(this, key);
  };
  Storage.prototype.setItem = function (key, value) {
    if (this === localStorage) copy[key] = value;
    setItem.call(this, key, value);
  };
}

/**
 * Opens tabs that all wait for their turn at the tokens before any has it, and counts their
 * requests for tokens.
 */
async function openTogether(person, count, url) {
  const { page, context } = person;
  let grants = 0;
  context.on('request', (request) => (grants += request.url().endsWith('/oauth/token')));
  await context.addInitScript(lagBehind);
  await page.evaluate(
    () =>
      new Promise((held) =>
        navigator.locks.request(
          'drover.tokens',
          () => new Promise((release) => held(void (window.release = release))),
        ),
      ),
  );
  const tabs = [];
  while (tabs.length < count) {
    tabs.push(await context.newPage());
    await tabs.at(-1).goto(url);
  }
  const waiting = () =>
    page.evaluate(
      async () => new Set((await navigator.locks.query()).pending.map((it) => it.clientId)).size,
    );
  await eventually('each tab waits', async () => (await waiting()) >= count);
  await page.evaluate(() => window.release());
  for (const tab of tabs) await person.sees('web-1', tab);
  return { tabs, grants };
}

test('the link that up prints signs one browser in, once', async (t) => {
  const fleet = await Fleet.start(t, [], [], ['up', '--headless']);
  const [first, second] = [await Person.arrive(t, fleet), await Person.arrive(t, fleet)];
  const asked = [];
  first.page.on('request', (request) => asked.push(request.url()));
  const [, code] = fleet.ready.console.split('#code=');
  await first.page.goto(fleet.ready.console);
  await first.role('link', 'local').waitFor();
  assert.equal(first.page.url(), `${fleet.url}/`);
  assert.deepEqual(
    asked.slice(1).filter((url) => url.includes(code.split('.')[0])),
    [],
  );

  await first.page.goto('about:blank');
  await first.page.goto(fleet.ready.console);
  await first.role('link', 'browser').waitFor();
  await second.page.goto(fleet.ready.console);
  await second.sees('has been used');
  await second.inspect('sign-in');
  // Two parties had the code, and the thief may have been first.
  await first.sees('used twice');

  const { stdout } = await fleet.run('home', 'drover', [
    '--json',
    'browser',
    'browser',
    'navigate',
    '--url',
    fleet.url,
  ]);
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
  const person = await Person.arrive(t, fleet);
  const link = (await fleet.drover('open')).console;
  const [{ access_token: access, refresh_token: refresh }] = await Promise.all([
    nextGrant(person.page),
    person.page.goto(link),
  ]);
  await person.role('heading', 'Fleet').waitFor();
  const headers = {
    authorization: `Bearer ${access}`,
    'content-type': 'application/grpc-web+proto',
  };
  const refusal = async (url) =>
    (
      await person.context.request.post(`${url}/web/drover.v1.Operator/WhoAmI`, {
        headers,
        data: Buffer.alloc(5),
      })
    ).headers()['drover-code'];
  assert.deepEqual(
    [await refusal(fleet.url), await refusal(fleet.ready.relay)],
    [undefined, 'not_signed_in'],
  );
  const unused = (await fleet.drover('open')).console;

  await fleet.end('home', 'SIGKILL');
  await fleet.startRelay();
  assert.equal(await refusal(fleet.url), 'not_signed_in');
  const body = new URLSearchParams({
    client_id: 'drover',
    grant_type: 'refresh_token',
    refresh_token: refresh,
  });
  const renewed = await fetch(`${fleet.url}/oauth/token`, {
    method: 'POST',
    body,
    headers: { origin: fleet.url },
  });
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
  for (const label of ['Current password', 'New password', 'Again'])
    await person.fill(label, 'a new password');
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
  const [{ access_token: access }] = await Promise.all([nextGrant(ada.page), ada.signIn('ada')]);
  await ada.sees('look, page-read');
  await ada.inspect('account');
  // The relay now refuses that token, as it would after an hour.
  await ada.context.route('**/web/**', (route) => {
    const headers = route.request().headers();
    return route.continue(
      headers.authorization === `Bearer ${access}`
        ? { headers: { ...headers, authorization: 'Bearer old' } }
        : {},
    );
  });
  const { tabs, grants } = await openTogether(ada, 7, fleet.url);
  assert.equal(grants, 1);

  await ada.page.bringToFront();
  await ada.press('Sign out');
  await ada.sees('Sign in to Drover', tabs[0]);
  await eventually(
    'the relay has ended it',
    async () => (await fleet.drover('audit', '--by', 'ada', '--action', 'sign_out')).entries.length,
  );
});

test('tabs take up what an earlier console kept, and follow one link once', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const person = await Person.arrive(t, fleet);
  const { page } = person;
  const former = (await fleet.drover('open')).console;
  const [, link] = former.split('#code=');
  const [code, code_verifier] = link.split('.');
  const body = new URLSearchParams({
    client_id: 'drover',
    grant_type: 'authorization_code',
    redirect_uri: 'link',
    code,
    code_verifier,
  });
  const grant = await (
    await fetch(`${fleet.url}/oauth/token`, {
      method: 'POST',
      body,
      headers: { origin: fleet.url },
    })
  ).json();
  const tokens = {
    version: 1,
    id: 'earlier',
    access: grant.access_token,
    refresh: grant.refresh_token,
    renewAt: 0,
  };
  await person.go('/');
  await person.sees('Sign in to Drover');
  const kept = {
    'drover.tokens': JSON.stringify(tokens),
    'drover.link': createHash('sha256').update(link).digest('base64url'),
  };
  await page.evaluate((kept) => void Object.assign(localStorage, kept), kept);
  const probe = await person.context.newPage();
  await probe.route('**/probe', (route) => route.fulfill({ contentType: 'text/html', body: '' }));
  await probe.goto(`${fleet.url}/probe`);
  await eventually('other tabs can read it', () =>
    probe.evaluate(() => localStorage['drover.tokens'] && localStorage['drover.link']),
  );

  assert.equal((await openTogether(person, 2, former)).grants, 1);
  await eventually('the spent token is gone', () =>
    page.evaluate(() => !localStorage['drover.tokens']),
  );
  assert.equal((await openTogether(person, 2, (await fleet.drover('open')).console)).grants, 1);
  await person.sees('web-1');
});

test('other sites can neither frame nor call the console', async (t) => {
  const fleet = await Fleet.start(t);
  const send = (path, headers, method = 'GET') =>
    new Promise((done, fail) =>
      request(fleet.url + path, { method, headers })
        .on('response', (it) => done(it.resume()))
        .on('upgrade', (it, socket) => socket.destroy() && done(it))
        .on('error', fail)
        .end(),
    );
  const upgrade = {
    connection: 'upgrade',
    upgrade: 'websocket',
    'sec-websocket-version': '13',
    'sec-websocket-key': 'AAAAAAAAAAAAAAAAAAAAAA==',
  };
  const calls = [
    ['/', {}, 'GET', 200],
    ['/socket/drover.v1.Operator/Follow', upgrade, 'GET', 101],
    [
      '/web/drover.v1.Operator/WhoAmI',
      { 'content-type': 'application/grpc-web+proto' },
      'POST',
      200,
    ],
  ];
  for (const [path, headers, method, usual] of calls) {
    const status = async (more) => (await send(path, { ...headers, ...more }, method)).statusCode;
    assert.equal(await status({ origin: fleet.url }), usual, path);
    for (const origin of ['https://other.example', 'null', `http://${fleet.host}:1`])
      assert.equal(await status({ origin }), 403, path);
    assert.equal(
      await status({ host: 'other.example:28480', origin: 'http://other.example:28480' }),
      421,
      path,
    );
  }
  assert.equal((await send(...calls[2])).headers['drover-code'], 'not_signed_in');
  assert.equal((await send('/oauth/authorize', { host: 'other.example' })).statusCode, 421);
  const policy = (await send('/')).headers['content-security-policy'];
  assert.match(policy, /default-src 'none'; script-src 'self';/);
  assert.doesNotMatch(policy, /unsafe/);

  const site = await servePages(t, { '/': `<iframe src="${fleet.url}"></iframe>` });
  const person = await Person.owner(t, fleet);
  await person.page.goto(site);
  await eventually('the frame is refused', () =>
    person.page.frames()[1]?.url().startsWith('chrome-error:'),
  );
  person.faults.length = 0;
});
