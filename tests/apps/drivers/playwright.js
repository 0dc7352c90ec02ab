// The driver of ../driver.js for Playwright, on the Chromium that a device would use.

import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

import { chromium } from 'playwright-core';

import { PATIENCE_MS } from '../../harness/fleet.js';
import { DESK } from '../../harness/person.js';

export async function startPlaywright(t) {
  const names = ['chromium', 'chromium-browser', 'google-chrome'];
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) =>
    names.map((name) => join(folder, name)),
  );
  const executablePath = process.env.DROVER_CHROMIUM ?? onPath.find(existsSync);
  assert(executablePath, 'this test needs chromium on PATH');
  const args = [
    '--component-updater=url-source=about:blank',
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*',
  ];
  const browser = await chromium.launch({ executablePath, args });
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: DESK });
  page.setDefaultTimeout(PATIENCE_MS);
  const elsewhere = [];
  page.on('request', (request) => {
    if (/^https?:\/\/(?!127\.0\.0\.[12]:)/.test(request.url())) elsewhere.push(request.url());
  });

  const find = ({ frames, locate }) =>
    locate(frames.reduce((scope, frame) => scope.frameLocator(frame), page));
  return {
    name: 'Playwright',
    page,
    async go(url) {
      await page.goto(url);
      assert.deepEqual(elsewhere.splice(0), [], 'a page asked another host');
    },
    click: (target) => find(target).click(),
    fill: (target, text) => find(target).fill(text),
    choose: (target, label) => find(target).selectOption({ label }),
    setDate: (target, date) => find(target).fill(date),
    tick: (target, on) => find(target).setChecked(on),
    upload: (target, path) => find(target).setInputFiles(path),
    type: (text) => page.keyboard.type(text),
    press: (key) => page.keyboard.press(key),
    see: (target) => find(target).first().waitFor(),
    async miss(target) {
      await assert.rejects(find(target).click({ timeout: 300 }), { name: 'TimeoutError' });
      assert.equal(await find(target).count(), 0);
    },
  };
}
