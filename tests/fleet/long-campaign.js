// Run by `tests/faults`.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { campaign } from './campaign.js';

const [seed, attempts, faults, relays] = process.argv.slice(2).map(Number);
assert(
  [seed, attempts, faults, relays].every((number) => Number.isInteger(number) && number > 0),
  'give a seed, attempts, faults and relays, each above 0',
);

test(`${attempts} attempts under ${faults} faults on ${relays} relays, from the seed ${seed}`, async (t) => {
  const { wrong, ...counts } = await campaign(t, { seed, nodes: 50, attempts, faults, relays });
  t.diagnostic(JSON.stringify(counts));
  assert.deepEqual(wrong, []);
});
