import assert from 'node:assert/strict';
import { test } from 'node:test';

import { campaign, judge } from './campaign.js';

test('the checker finds a repeat, a loss and a wrong outcome', () => {
  const verdict = (outcome, runs) => judge([{ job: 'j', mark: 'm', results: outcome ? [{ node: 'a', outcome }] : [] }], { a: Array(runs).fill('m') }).wrong.length;
  const cases = [['succeeded', 1], ['undelivered', 0], ['uncertain', 0], ['uncertain', 1], ['succeeded', 2], ['succeeded', 0], ['undelivered', 1], ['running', 1], [undefined, 1]];
  assert.deepEqual(cases.map((it) => verdict(...it)), [0, 0, 0, 0, 1, 1, 1, 1, 1]);
  assert.equal(judge([], { a: ['unknown'] }).wrong.length, 1);
});

test('under a short campaign of faults nothing runs twice, is lost or is misreported', async (t) => {
  const { wrong, outcomes, faults } = await campaign(t, { seed: 1, nodes: 5, attempts: 500, faults: 14 });
  t.diagnostic(JSON.stringify({ outcomes, faults }));
  assert.deepEqual(wrong, []);
  assert(outcomes.succeeded > 100 && Object.keys(faults).length === 7);
});

test('nor in a cluster, whose leader, PostgreSQL and NATS fail too', async (t) => {
  const { wrong, outcomes, faults } = await campaign(t, { seed: 2, nodes: 5, attempts: 500, faults: 14, relays: 3 });
  t.diagnostic(JSON.stringify({ outcomes, faults }));
  assert.deepEqual(wrong, []);
  assert(outcomes.succeeded > 100 && Object.keys(faults).length === 11);
});
