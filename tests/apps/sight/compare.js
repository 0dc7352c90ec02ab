// Asks Drover about everything in Playwright's census of a page, and lists where the two differ.

import { STEP_MS } from '../driver.js';
import { CONTROL_ROLES, flatten, groupBy, settled } from './census.js';
import { applyRules, CONTROL_RULES, TEXT_RULES } from './rules.js';

export class Counts extends Map {
  add(key, more = 1) {
    this.set(key, (this.get(key) ?? 0) + more);
  }
}

/** Text is compared less case and spacing, which styles change. */
const squash = (text) => text.toLowerCase().replace(/\s/g, '');
const unique = (list) => [...new Set(list)];
const title = (role, name = '', states = {}) => {
  return [
    role,
    JSON.stringify(name),
    ...Object.keys(states)
      .filter((state) => states[state] === true)
      .map((state) => `[${state}]`),
  ].join(' ');
};

/** As a person would write it. Whatever could also be read as CSS is marked as text. */
const selectorFor = (words) => (/^[A-Z][A-Za-z ]*$/.test(words) ? words : `text=${words}`);

export class Comparison {
  differences = [];

  /** `tally` has the `compared` and the `ruled` Counts of the whole run. */
  constructor(drover, census, tally) {
    this.drover = drover;
    this.compared = tally.compared;
    this.controls = applyRules(CONTROL_RULES, census.controls, tally.ruled);
    const texts = applyRules(TEXT_RULES, census.texts, tally.ruled);
    this.shown = texts.filter(({ visible, isLeftOut }) => visible && !isLeftOut);
    // Words that are hidden in one place may show in another, or be the name of something that
    // shows.
    const onScreen = texts
      .filter(({ visible, isLeftOut }) => visible || isLeftOut)
      .map(({ words }) => words);
    const present = squash(
      [onScreen.join(''), ...this.controls.map(({ name }) => name), ...census.labels].join('|'),
    );
    this.hidden = unique(texts.map(({ words }) => words)).filter(
      (words) => !present.includes(squash(words)),
    );
    this.compared.add('controls', this.controls.length);
    this.compared.add('visible texts', this.shown.length);
    this.compared.add('hidden texts', this.hidden.length);
  }

  /** Resolves with the differences. */
  async run() {
    await settled(() => this.drover.call('get-visible-elements', {}));
    await this.pageText();
    await this.snapshot();
    await this.tree();
    await this.locators();
    await this.finding();
    await this.waiting();
    return this.differences;
  }

  expect(method, agrees, difference) {
    this.compared.add(`checks of ${method}`);
    if (!agrees) this.differences.push(`${method}: ${difference}`);
  }

  /**
   * Each title must be in both lists equally often, so this also finds the controls that should be
   * hidden.
   */
  expectSame(method, playwright, drover) {
    for (const entry of unique([...playwright, ...drover])) {
      const [wanted, got] = [playwright, drover].map(
        (list) => list.filter((other) => other === entry).length,
      );
      this.expect(method, wanted === got, `${entry}: Playwright has ${wanted}, Drover ${got}`);
    }
  }

  async control(method, params) {
    return (
      await this.drover.call('control', {
        request: { version: 1, method, params },
        tabId: 'active',
      })
    ).value;
  }

  async pageText() {
    const content = squash((await this.drover.call('get-page-text', { mode: 'full' })).content);
    for (const words of unique(this.shown.map(({ words }) => words)))
      this.expect('get-page-text', content.includes(squash(words)), `lacks "${words}"`);
    for (const words of this.hidden)
      this.expect('get-page-text', !content.includes(squash(words)), `has the hidden "${words}"`);
  }

  async snapshot() {
    const { text, elements } = await this.control('tab.snapshot', {
      maxElements: 1000,
      maxChars: 100_000,
    });
    const isChecked = (ref) =>
      /"[^"]*\[checked\][^"]*$/.test(text.split('\n').find((line) => line.startsWith(`[${ref}]`)));
    const got = elements
      .filter(({ role }) => CONTROL_ROLES.includes(role))
      .map(({ ref, role, name }) => title(role, name, { checked: isChecked(ref) }));
    const listed = this.controls.filter(({ snapshotRole }) => snapshotRole !== null);
    this.expectSame(
      'tab.snapshot',
      listed.map(({ role, snapshotRole, name, checked }) =>
        title(snapshotRole ?? role, name, { checked }),
      ),
      got,
    );
  }

  async tree() {
    const { tree } = await this.drover.call('get-accessibility-tree', { maxDepth: 100 });
    const titles = (controls) =>
      controls.map(({ role, name, checked, disabled }) => title(role, name, { checked, disabled }));
    this.expectSame(
      'get-accessibility-tree',
      titles(this.controls),
      titles(flatten([tree]).filter(({ role }) => CONTROL_ROLES.includes(role))),
    );
  }

  async locators() {
    for (const alike of groupBy(
      this.controls,
      ({ frames, role, name }) => `${frames} ${title(role, name)}`,
    ).values()) {
      const { frames, role, name } = alike[0];
      const locator = [
        ...frames.map((value) => ({ kind: 'frame', value })),
        { kind: 'role', role, name: name || { source: '^$' }, exact: true },
      ];
      const count = await this.control('locator.count', { locator });
      this.expect(
        'locator.count',
        count === alike.length,
        `${[...frames, title(role, name)].join(' ')}: Playwright has ${alike.length}, Drover ${count}`,
      );
    }
  }

  get named() {
    return this.controls.filter(({ visible, name }) => visible && name);
  }

  async finding() {
    const finds = async (params) =>
      (await this.drover.attempt('find-element', params)).value?.found === true;
    for (const [entry, [{ role, name }]] of groupBy(this.named, ({ role, name }) =>
      title(role, name),
    )) {
      this.expect('find-element', await finds({ text: name, role }), `does not find ${entry}`);
    }
    for (const text of unique(this.shown.map(({ words }) => words)))
      this.expect('find-element', await finds({ text }), `does not find "${text}"`);
    for (const text of this.hidden)
      this.expect('find-element', !(await finds({ text })), `finds the hidden "${text}"`);
  }

  async waiting() {
    const visible = unique([
      ...this.named.map(({ name }) => name),
      ...this.shown.filter(({ whole }) => whole).map(({ words }) => words),
    ]);
    for (const [state, list] of Object.entries({ visible, hidden: this.hidden })) {
      for (const words of list) {
        // Once the test is bound to fail, there is no point in waiting long for each further
        // difference.
        const timeout = this.differences.length > 0 ? 150 : STEP_MS;
        const { outcome, error } = await this.drover.attempt('wait-for-element', {
          selector: selectorFor(words),
          state,
          timeout,
        });
        this.expect(
          'wait-for-element',
          outcome === 'succeeded',
          `"${words}" is not ${state}: ${error?.code}`,
        );
      }
    }
  }
}
