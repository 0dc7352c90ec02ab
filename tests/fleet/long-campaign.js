// Run by `tests/faults`.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { campaign } from './campaign.js';

const [seed, attempts, faults] = process.argv.slice(2).map(Number);
assert([seed, attempts, faults].every((number) => Number.isInteger(number) && number > 0), 'give a seed, attempts and faults, each above 0');

test(`${attempts} attempts under ${faults} faults, from the seed ${seed}`, async (t) => {
  const { wrong, ...counts } = await campaign(t, { seed, nodes: 50, attempts, faults });
  t.diagnostic(JSON.stringify(counts));
  assert.deepEqual(wrong, []);
});
