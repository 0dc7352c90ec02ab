// Has a driver go through the steps of a task or a scene.

import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';

import { STEP_MS } from './driver.js';

/** Takes the steps in a reset application, and resolves with what `look` finds then. */
export async function perform(browser, app, steps, look) {
  // A page that stayed open could write to the application after its next reset.
  const leave = () => browser.go('about:blank');
  await app.reset();
  try {
    await steps(browser, app);
    const found = await look();
    await leave();
    return found;
  } catch (error) {
    // If leaving fails too, the first error is the one that says why.
    await leave().catch(() => {});
    throw new Error(`${browser.name}: ${error.message}`, { cause: error });
  }
}

/** Resolves with the application's data after the task. */
export function doTask(browser, app, { steps, expected }) {
  return perform(browser, app, steps, async () => {
    // JupyterLab saves in the background, so wrong data may only be early.
    const deadline = Date.now() + STEP_MS;
    while (Date.now() < deadline && !isDeepStrictEqual(await app.data(), expected))
      await sleep(100);
    return app.data();
  });
}
