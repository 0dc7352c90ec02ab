// Part of tests/bench: times five actions through Drover's relay and in Playwright, on the same
// Chromium and page. Prints the versions, then a line for each action: its name, and Drover's and
// Playwright's medians in milliseconds. The last line is for a navigation while the device holds
// each request, as it does on the public web.

import assert from 'node:assert/strict';
import { Buffer } from 'node:buffer';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

import { chromium } from 'playwright-core';

const [ROUNDS, WARM_UPS, RUNS] = [8, 3, 15];
const VIEWPORT = { width: 1280, height: 720 };
const rows = Array.from(
  { length: 60 },
  (_, n) => `<li><a href="#${n}">Item ${n}</a> <button>Add ${n}</button></li>`,
);
const PAGE = `<!doctype html><title>Shop</title><link rel=icon href=data:,><link rel=stylesheet href=/shop.css>
  <h1>Shop</h1><label>Name <input id=who></label><button id=go onclick="window.clicks++">Go</button>
  <ul>${rows.join('')}</ul><script>window.clicks = 0</script>`;

const server = createServer((request, response) => {
  const isStyle = request.url === '/shop.css';
  response.writeHead(200, {
    'content-type': isStyle ? 'text/css' : 'text/html',
    'cache-control': 'no-store',
  });
  response.end(
    isStyle ? 'body { font: 16px sans-serif } li:nth-child(odd) { background: #eef }' : PAGE,
  );
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const address = (n) => `http://127.0.0.1:${server.address().port}/?${n}`;

const cli = spawn('drover', ['--json', 'browser', 'device', '--via', 'relay', 'batch'], {
  stdio: ['pipe', 'pipe', 'inherit'],
});
const replies = createInterface({ input: cli.stdout })[Symbol.asyncIterator]();
async function call(method, params) {
  cli.stdin.write(`${JSON.stringify({ method, params })}\n`);
  const { value: line } = await replies.next();
  const [result] = JSON.parse(line).results;
  assert.equal(result.outcome, 'succeeded', line);
  return result.value;
}
await call('resize-viewport', VIEWPORT);
const drover = {
  navigate: (n) => call('navigate', { url: address(n) }),
  click: () => call('click', { selector: '#go' }),
  fill: (n) => call('fill', { selector: '#who', value: `Ada ${n}` }),
  snapshot: async () =>
    (await call('control', { request: { version: 1, method: 'tab.snapshot' }, tabId: 'active' }))
      .value.text,
  screenshot: async () => Buffer.from((await call('screenshot', {})).image, 'base64'),
  state: async () => (await call('evaluate', { expression: '[clicks, who.value]' })).result,
};

const browser = await chromium.launch({ executablePath: process.argv[2] });
const page = await browser.newPage({ viewport: VIEWPORT });
const playwright = {
  navigate: (n) => page.goto(address(n)),
  click: () => page.locator('#go').click(),
  fill: (n) => page.locator('#who').fill(`Ada ${n}`),
  snapshot: () => page.locator('body').ariaSnapshot(),
  screenshot: () => page.screenshot(),
  state: () => page.evaluate('[clicks, who.value]'),
};

const ACTIONS = ['navigate', 'click', 'fill', 'snapshot', 'screenshot'];
const tools = [drover, playwright].map((tool) => ({
  tool,
  times: Object.fromEntries(ACTIONS.map((name) => [name, []])),
}));
const heldTimes = [];

// Adds each run's time to the list, and returns the last run's result.
async function measure(action, times) {
  let result;
  for (let run = -WARM_UPS; run < RUNS; run++) {
    const begun = performance.now();
    result = await action(run);
    if (run >= 0) times.push(performance.now() - begun);
  }
  return result;
}

for (let round = 0; round < ROUNDS; round++) {
  for (const { tool, times } of round % 2 ? tools.toReversed() : tools) {
    const last = {};
    for (const action of ACTIONS) last[action] = await measure(tool[action], times[action]);
    // Each must really have done the work.
    assert.deepEqual(await tool.state(), [WARM_UPS + RUNS, `Ada ${RUNS - 1}`]);
    assert.match(last.snapshot, /button "Add 59"/);
    assert.deepEqual(
      [last.screenshot.readUInt32BE(16), last.screenshot.readUInt32BE(20)],
      Object.values(VIEWPORT),
    );
  }
  // A rule that fits nothing has requests held and checked just as a public page does, and needs no
  // public site.
  await call('set-request-interception', { rules: [{ pattern: '*/nothing', action: 'block' }] });
  await measure(drover.navigate, heldTimes);
  await call('clear-request-interception', {});
}

const { version } = createRequire(import.meta.url)('playwright-core/package.json');
console.log(
  `Chromium ${browser.version()}; playwright-core ${version}; Node.js ${process.versions.node}`,
);
const median = (times) => times.toSorted((a, b) => a - b)[times.length >> 1];
for (const action of ACTIONS)
  console.log(action, ...tools.map(({ times }) => median(times[action])));
console.log('held', median(heldTimes), median(tools[1].times.navigate));
cli.stdin.end();
await browser.close();
server.close();
server.closeAllConnections();
