// Somebody at the console, in real Chromium. They use the keyboard alone, unless a test takes up
// the mouse.

import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

import axe from 'axe-core';
import { chromium } from 'playwright-core';

import { eventually, PASSWORD, PATIENCE_MS } from './fleet.js';

export const DESK = { width: 1280, height: 800 };
export const PHONE = { width: 375, height: 740 };
/** Markup, a terminal's escape code, and a character that turns text round. */
export const HOSTILE = '<img src=x onerror=alert(1)><b>bold</b>\x1b[31m\u202e';
export const SPELLED = '<img src=x onerror=alert(1)><b>bold</b>\\x1b[31m\\u{202e}';
const MAX_TABS = 300;

function launch() {
  const names = ['chromium', 'chromium-browser', 'google-chrome'];
  const executablePath = process.env.PATH.split(delimiter)
    .flatMap((folder) => names.map((name) => join(folder, name)))
    .find(existsSync);
  assert(executablePath, 'this test needs chromium on PATH');
  const args = [
    '--component-updater=url-source=about:blank',
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*',
  ];
  return chromium.launch({ executablePath, args });
}

export class Person {
  /** Whatever no page may ever do. */
  faults = [];
  /** The one address that a test may send them to, besides the relay's. */
  elsewhere = 'about:blank';

  static async arrive(t, fleet, options = {}) {
    const person = new Person();
    const browser = await launch();
    const permissions = ['clipboard-read', 'clipboard-write'];
    const context = await browser.newContext({
      viewport: DESK,
      ignoreHTTPSErrors: true,
      permissions,
      ...options,
    });
    context.setDefaultTimeout(PATIENCE_MS);
    context.on('weberror', (error) => person.faults.push(error.error().stack));
    context.on(
      'dialog',
      (dialog) => person.faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss(),
    );
    context.on(
      'console',
      (line) => /Content Security|Trusted/.test(line.text()) && person.faults.push(line.text()),
    );
    context.on(
      'request',
      (request) =>
        request.url().includes(`//${fleet.host}:`) ||
        request.url().startsWith(person.elsewhere) ||
        person.faults.push(`a request to ${request.url()}`),
    );
    Object.assign(person, { fleet, url: fleet.url, context, page: await context.newPage() });
    t.after(async () => {
      if (process.env.SHOTS)
        await person.page.screenshot({
          path: join(process.env.SHOTS, `last-${t.name.slice(0, 24).replaceAll(' ', '-')}.png`),
        });
      await browser.close();
      assert.deepEqual(person.faults, []);
    });
    return person;
  }

  /** The owner, by a link from `drover open`. */
  static async owner(t, fleet, options) {
    const person = await Person.arrive(t, fleet, options);
    await person.page.goto((await fleet.drover('open')).console);
    await person.role('heading', 'Fleet').waitFor();
    return person;
  }

  /** The same over HTTPS, where a sign-in outlasts the relay's process. */
  static async ownerOverTls(t, fleet, options) {
    const person = await Person.arrive(t, fleet, options);
    const link = (await fleet.drover('open', '--public')).console;
    person.url = new URL(link).origin;
    await person.page.goto(link);
    await person.role('heading', 'Fleet').waitFor();
    return person;
  }

  async signIn(name, password = PASSWORD) {
    await this.press('Sign in');
    await this.page.waitForURL(/authorize/);
    await this.fill('User name', name);
    await this.fill('Password', password);
    await this.press('Sign in');
  }

  async go(path) {
    await this.page.goto(this.url + path);
  }

  /** Within the dialog, while one is open. */
  role(role, name) {
    const scope = this.page.locator('[role=dialog], body:not(:has([role=dialog]))');
    return scope.getByRole(role, { name, exact: typeof name === 'string' }).first();
  }

  async sees(text, within = this.page) {
    await within.getByText(text).filter({ visible: true }).first().waitFor();
  }

  /** By the Tab key. */
  async reach(target) {
    await target.waitFor();
    for (let presses = 0; presses < MAX_TABS; presses++) {
      if (await target.evaluate((element) => element === document.activeElement)) return;
      await this.page.keyboard.press('Tab');
    }
    assert.fail(`the keyboard cannot reach ${target}`);
  }

  async press(name, role = 'button', key = 'Enter') {
    await this.reach(this.role(role, name));
    await this.page.keyboard.press(key);
  }

  async follow(name) {
    await this.press(name, 'link');
  }

  async unfold(title) {
    await this.reach(this.page.locator('summary', { hasText: title }));
    await this.page.keyboard.press('Enter');
  }

  async fill(label, text) {
    await this.reach(this.role('textbox', label));
    await this.page.keyboard.press('Control+a');
    await (text ? this.page.keyboard.insertText(text) : this.page.keyboard.press('Delete'));
  }

  async choose(label, option) {
    const select = this.role('combobox', label);
    await this.reach(select);
    await this.page.keyboard.press('Home');
    for (
      let left = await select.locator('option').count();
      left && (await select.inputValue()) !== option;
      left--
    ) {
      await this.page.keyboard.press('ArrowDown');
    }
    assert.equal(await select.inputValue(), option);
  }

  /** Presses a button that asks first, and says yes. */
  async confirm(name, yes = name) {
    await this.press(name);
    await this.page.getByRole('dialog').waitFor();
    await this.submit(yes);
  }

  async submit(name) {
    await this.press(name);
    await this.page.getByRole('dialog').waitFor({ state: 'detached' });
  }

  /** By the mouse, which is quicker where a screen has many stops for the Tab key. */
  async click(name, role = 'button') {
    await this.role(role, name).click();
  }

  /** Presses a button that asks for files, and gives it these contents by name. */
  async give(button, files) {
    const [chooser] = await Promise.all([
      this.page.waitForEvent('filechooser'),
      this.click(button),
    ]);
    await chooser.setFiles(
      Object.entries(files).map(([name, content]) => ({
        name,
        buffer: Buffer.from(content),
        mimeType: 'application/octet-stream',
      })),
    );
  }

  /** Goes to a screen as a link does, without loading the page again. */
  async visit(path) {
    await this.page.evaluate((path) => history.pushState(null, '', path), path);
  }

  async holds(label, text) {
    const box = this.role('textbox', label);
    await eventually(`${label} holds ${text}`, async () => (await box.inputValue()) === text);
  }

  /** The command that the screen or the dialog says is the same. */
  command() {
    return this.role('group', 'The same from a terminal').locator('code').textContent();
  }

  /**
   * At both widths and in both themes: axe finds nothing, nothing sticks out, and no text has
   * become markup.
   */
  async inspect(name) {
    const [page, before] = [this.page, this.page.viewportSize()];
    await page.evaluate(`window.axe || (() => { ${axe.source} })(); 0`);
    for (const [size, viewport] of Object.entries({ desk: DESK, phone: PHONE })) {
      await page.setViewportSize(viewport);
      for (const colorScheme of ['dark', 'light']) {
        await page.emulateMedia({ colorScheme });
        await page.locator(`html[data-theme=${colorScheme}]`).waitFor();
        if (process.env.SHOTS)
          await page.screenshot({
            path: join(process.env.SHOTS, `${name}-${size}-${colorScheme}.png`),
          });
        const found = await page.evaluate(async (onlyColours) => {
          // The component library's announcements name their button, and outlast it by a few
          // seconds.
          const scope = { exclude: '[data-live-announcer]' };
          const { violations } = await window.axe.run(scope, {
            preload: false,
            ...(onlyColours && { runOnly: ['color-contrast'] }),
          });
          const faults = violations.map(
            ({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].failureSummary}`,
          );
          const { scrollWidth, clientWidth } = document.documentElement;
          return faults.concat(
            scrollWidth > clientWidth ? ['it is too wide'] : [],
            document.querySelector('b, [onerror]') ? ['text became markup'] : [],
          );
        }, colorScheme === 'dark');
        this.faults.push(...found.map((fault) => `${name}, ${size}, ${colorScheme}: ${fault}`));
      }
    }
    await page.setViewportSize(before);
  }
}
