// A person who signs in with Chromium. The one argument is a `Visit` as JSON. Prints the text of
// each page after the first. Pages on https go through HTTPS_PROXY if that is set.

import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

import { chromium } from 'playwright-core';

/**
 * @typedef {object} Visit
 * @property {string} address
 * @property {string | null} code A device code to enter.
 * @property {string} account
 * @property {string | null} password For a person of the relay's own; otherwise they go to the provider.
 * @property {'Allow' | 'Refuse'} answer
 */

/** @type {Visit} */
const visit = JSON.parse(process.argv[2]);
const proxy = process.env.HTTPS_PROXY;
const executablePath = (process.env.PATH ?? '')
  .split(delimiter)
  .flatMap((folder) =>
    ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)),
  )
  .find(existsSync);
if (!executablePath) throw new Error('this test needs chromium on PATH');

const browser = await chromium.launch({
  executablePath,
  args: [
    '--component-updater=url-source=about:blank',
    '--disable-features=AutofillServerCommunication,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints',
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*, EXCLUDE 192.0.2.*, EXCLUDE *.test',
    ...(proxy ? [`--proxy-server=https=${proxy}`, '--proxy-bypass-list=<-loopback>'] : []),
  ],
});
const page = await browser.newPage({ ignoreHTTPSErrors: true });
page.setDefaultTimeout(60_000);

/**
 * Does nothing if the sign-in has ended before it got that far.
 * @param {'button' | 'link'} role
 * @param {string} name
 * @param {Record<string, string>} fields What to type first, by label.
 */
async function press(role, name, fields = {}) {
  const control = page.getByRole(role, { name });
  if (!(await control.count())) return;
  for (const [label, text] of Object.entries(fields)) await page.getByLabel(label).fill(text);
  await Promise.all([page.waitForEvent('load'), control.click()]);
  console.log(await page.locator('body').innerText());
}

try {
  await page.goto(visit.address);
  if (visit.code) await press('button', 'Continue', { 'The code': visit.code });
  if (visit.password) {
    const button = visit.answer === 'Allow' ? 'Sign in' : visit.answer;
    await press('button', button, { 'User name': visit.account, Password: visit.password });
  } else {
    await press('link', 'Sign in with');
    await press('button', 'Next', { Account: visit.account });
    await press('button', visit.answer);
  }
} finally {
  await browser.close();
}
