import assert from 'node:assert/strict';
import { test } from 'node:test';

import { campaign } from './campaign.js';
import { judge } from './judge.js';

/**
 * How many faults the checker finds in one submission that has this outcome, and has left these
 * marks.
 */
function findings(outcome, marks, more = {}) {
  const results = outcome && [{ node: 'a', outcome }];
  return judge([{ job: 'j', mark: 'm', told: [], isAccepted: true, results, ...more }], {
    a: marks,
  }).wrong.length;
}

test('the checker finds a repeat, a loss and a wrong outcome', () => {
  const [change, lostTime, toldSucceeded] = [
    { isChange: true },
    { isInLostTime: true },
    { told: [{ node: 'a', outcome: 'succeeded' }] },
  ];
  const right = [
    ['succeeded', ['m']],
    ['undelivered', []],
    ['uncertain', []],
    ['uncertain', ['m']],
    ['rolled_back', ['m', 'undo-m'], change],
    [undefined, ['m'], lostTime],
    ['uncertain', ['m'], { ...lostTime, ...toldSucceeded }],
  ];
  const wrong = [
    ['succeeded', ['m', 'm']],
    ['succeeded', []],
    ['undelivered', ['m']],
    ['running', ['m']],
    [undefined, ['m']],
    [undefined, []],
    ['uncertain', ['m'], toldSucceeded],
    ['succeeded', ['m', 'unknown']],
    ['rolled_back', ['m'], change],
    ['skipped', ['m'], change],
    ['succeeded', ['m', 'undo-m'], change],
    ['rolled_back', ['m', 'undo-m', 'undo-m'], change],
    [undefined, ['m', 'm'], lostTime],
    [undefined, [], { ...lostTime, ...toldSucceeded }],
    ['undelivered', ['m'], lostTime],
  ];
  for (const each of right) assert.equal(findings(...each), 0, JSON.stringify(each));
  for (const each of wrong) assert.equal(findings(...each), 1, JSON.stringify(each));
});

test('under a short campaign of faults nothing runs twice, is lost or is misreported', async (t) => {
  const { wrong, outcomes, faults } = await campaign(t, {
    seed: 1,
    nodes: 5,
    attempts: 500,
    faults: 16,
  });
  t.diagnostic(JSON.stringify({ outcomes, faults }));
  assert.deepEqual(wrong, []);
  assert(outcomes.succeeded > 100 && outcomes.rolled_back > 0 && Object.keys(faults).length === 12);
});

test('nor in a cluster, whose leader, PostgreSQL and NATS fail too', async (t) => {
  const { wrong, outcomes, faults } = await campaign(t, {
    seed: 2,
    nodes: 5,
    attempts: 500,
    faults: 16,
    relays: 3,
  });
  t.diagnostic(JSON.stringify({ outcomes, faults }));
  assert.deepEqual(wrong, []);
  assert(outcomes.succeeded > 100 && Object.keys(faults).length === 16);
});
