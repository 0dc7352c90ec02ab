// The signatures are checked by the Standard Webhooks project's own verifier.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'node:test';

import { Webhook } from 'standardwebhooks';

import { eventually, Fleet } from '../harness/fleet.js';

/** Answers with each of `statuses` in turn, and keeps what it is sent. */
async function receiver(t, statuses) {
  const posts = [];
  const server = createServer(async (request, response) => {
    posts.push({
      headers: request.headers,
      body: Buffer.concat(await request.toArray()).toString(),
    });
    response.writeHead(statuses.shift()).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${server.address().port}/hook`,
    next: () => eventually('the webhook is sent', () => posts.shift()),
  };
}

function verify(secret, { body, headers }) {
  return new Webhook(secret).verify(body, headers);
}

test('each try of a webhook is signed, with one secret for each address', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const { url, next } = await receiver(t, [503, 204, 302]);
  const setPolicy = async (name, ...flags) =>
    (await fleet.drover('policy', 'set', name, '--webhook', url, ...flags)).policies[0]
      .webhook_secret;
  const secret = await setPolicy('prod');
  assert.equal(await setPolicy('other'), secret);
  for (const listing of [['policy', 'list'], ['audit']])
    assert.doesNotMatch(JSON.stringify(await fleet.drover(...listing)), /whsec_/);

  const { job } = await fleet.drover('run', 'web-1', '--detach', '--', 'echo größer');
  const [first, retry] = [await next(), await next()];
  assert.deepEqual([verify(secret, first).job, verify(secret, retry).job], [job, job]);
  assert.equal(retry.headers['webhook-id'], first.headers['webhook-id']);
  assert.notEqual(retry.headers['webhook-timestamp'], first.headers['webhook-timestamp']);
  assert.throws(
    () => verify(secret, { ...first, body: first.body.replace('web-1', 'web-2') }),
    /signature/,
  );

  const rotated = await setPolicy('other', '--new-webhook-secret');
  await fleet.drover('run', 'web-1', '--detach', '--', 'true');
  const later = await next();
  assert.equal(verify(rotated, later).event, 'approval_wanted');
  assert.notEqual(later.headers['webhook-id'], first.headers['webhook-id']);
  assert.throws(() => verify(secret, later), /signature/);
  // A redirect is no delivery.
  const failure = await eventually(
    'the failure is audited',
    async () => (await fleet.drover('audit', '--action', 'webhook_failed')).entries[0],
  );
  assert.match(failure.detail, /302/);
});

test('a webhook that was stored without a secret is given one', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const { url, next } = await receiver(t, [204]);
  // A Policy as it is stored: its name, the class `change` and its webhook.
  const policy = Buffer.concat([
    Buffer.from('\x0a\x04prod\x12\x01\x05\x22'),
    Buffer.from([url.length]),
    Buffer.from(url),
  ]);
  await fleet.tamper(`INSERT INTO access VALUES ('Policy', 'prod', x'${policy.toString('hex')}');`);
  const { job } = await fleet.drover('run', 'web-1', '--detach', '--', 'true');
  const post = await next();
  const { policies } = await fleet.drover('policy', 'set', 'prod', '--webhook', url);
  assert.equal(verify(policies[0].webhook_secret, post).job, job);
});
