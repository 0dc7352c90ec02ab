// The differential test against Playwright, which tests/differential runs. Its one argument filters
// the tests by name.

import assert from 'node:assert/strict';
import test from 'node:test';

import { applications } from './apps.js';
import { startDrover } from './drivers/drover.js';
import { startLiveView } from './drivers/live-view.js';
import { startPlaywright } from './drivers/playwright.js';
import { doTask, perform } from './perform.js';
import { SCENES } from './scenes.js';
import { takeCensus } from './sight/census.js';
import { Comparison, Counts } from './sight/compare.js';
import { TASKS } from './tasks.js';

const filter = new RegExp(process.argv[2] ?? '');

function chosen(kind, entries) {
  const titled = entries.map((entry) => ({
    ...entry,
    title: `${entry.app} ${kind}: ${entry.name}`,
  }));
  return titled.filter(
    ({ title, quick }) => filter.test(title) && (quick || !process.env.DROVER_TEST_QUICK),
  );
}

test('Drover and Playwright agree on real applications', async (t) => {
  const [scenes, tasks] = [chosen('scene', SCENES), chosen('task', TASKS)];
  const byHand = process.env.DROVER_TEST_QUICK ? [] : chosen('live view', TASKS);
  assert(
    scenes.length + tasks.length + byHand.length > 0,
    `no scene or task has a name that matches ${filter}`,
  );
  const application = applications(t);
  const [playwright, drover] = await Promise.all([startPlaywright(t), startDrover(t)]);
  const tally = { compared: new Counts(), ruled: new Counts() };

  for (const scene of scenes) {
    await t.test(scene.title, async () => {
      const app = await application(scene.app);
      const census = await perform(playwright, app, scene.steps, () => takeCensus(playwright.page));
      assert(
        census.controls.length > 0 && census.texts.length > 0,
        'Playwright found nothing to compare',
      );
      const differences = await perform(drover, app, scene.steps, () =>
        new Comparison(drover, census, tally).run(),
      );
      assert(
        differences.length === 0,
        [`${differences.length} differences`, ...differences].join('\n'),
      );
    });
  }

  for (const task of tasks) {
    await t.test(task.title, async () => {
      const app = await application(task.app);
      const reference = await doTask(playwright, app, task);
      assert.deepEqual({ Playwright: reference }, { Playwright: task.expected });
      assert.deepEqual({ Drover: await doTask(drover, app, task) }, { Drover: reference });
    });
  }

  const person = byHand.length > 0 && (await startLiveView(t, drover));
  for (const task of byHand) {
    await t.test(task.title, async () =>
      assert.deepEqual(await doTask(person, await application(task.app), task), task.expected),
    );
  }

  for (const [what, count] of tally.compared) t.diagnostic(`${count} ${what}`);
  for (const [reason, count] of tally.ruled) t.diagnostic(`${count} by rule: ${reason}`);
});
