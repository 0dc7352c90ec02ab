// Measures the console in real Chromium. Prints one line for each figure: label, value, unit and
// any target, between tabs.

import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

import { Fleet, servePages } from './harness/fleet.js';
import { Person } from './harness/person.js';

const NODES = 10_000;
const LOADS = 7;
const WATCH_MS = 10_000;
const SLOW_BYTES_PER_S = 1_000_000 / 8;
const CLOCK_BITS = 20;
// Text that scrolls without end, under a row of squares that spells the time in binary.
const BUSY_PAGE = `<body style="margin: 0"><canvas id=clock width=${CLOCK_BITS} height=1
  style="position: fixed; width: 100%; height: 40px; image-rendering: pixelated"></canvas>
${Array.from({ length: 400 }, (_, row) => `<p>Row ${row}: ${'a page that never keeps still, '.repeat(1 + (row % 4))}`).join('')}
<script>
  const pen = clock.getContext('2d');
  (function draw(elapsed) {
    const now = Date.now() % 2 ** ${CLOCK_BITS};
    for (let bit = 0; bit < ${CLOCK_BITS}; bit++) (pen.fillStyle = (now >> bit) & 1 ? '#fff' : '#000'), pen.fillRect(bit, 0, 1, 1);
    scrollTo(0, (elapsed / 5) % 8000);
    requestAnimationFrame(draw);
  })(0);
</script>`;

const endings = [];
const run = { name: 'bench', after: (end) => endings.unshift(end) };
const report = (...fields) => console.log(fields.join('\t'));
const quantile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * share)];

async function finish() {
  for (const end of endings.splice(0)) await end();
}

/** In the page: when the next frame after `text` has appeared is drawn. */
function whenShown(text) {
  return new Promise((done) => {
    const look = () =>
      document.querySelector('main')?.textContent.includes(text)
        ? setTimeout(() => done(performance.now()))
        : requestAnimationFrame(look);
    requestAnimationFrame(look);
  });
}

async function measureFleet() {
  const fleet = await Fleet.start(run, ['web-0']);
  await fleet.tamper(`WITH RECURSIVE counted(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < ${NODES - 1})
    INSERT INTO nodes (id, public_key, name, kind, admin_labels, facts, ephemeral_ms, last_seen_ms, absence, revoked)
    SELECT printf('n_%012d', n), randomblob(32), iif(n % 4, 'web-', 'db-') || n, kind,
      json_object('env', iif(n % 10, 'prod', 'test'), 'rack', 'r' || (n % 50)), facts, 0, last_seen_ms, absence, 0
    FROM counted, (SELECT * FROM nodes LIMIT 1)`);
  const { page, context } = await Person.owner(run, fleet);
  const devtools = await context.newCDPSession(page);
  await page.addInitScript(
    `window.whenShown = ${whenShown}; window.loaded = whenShown('${NODES.toLocaleString('en')} nodes')`,
  );
  const loads = [];
  for (let load = 0; load < LOADS; load++) {
    await page.goto('about:blank');
    await devtools.send('Network.clearBrowserCache');
    await sleep(500);
    await page.goto(fleet.url);
    loads.push(await page.evaluate(() => window.loaded));
  }
  const scripts = await page.evaluate(() =>
    performance
      .getEntriesByType('resource')
      .filter(({ name }) => name.endsWith('.js'))
      .map((script) => script.transferSize),
  );
  if (Math.min(...scripts) < 1000) throw new Error('a script came from the cache');
  report(
    'script of the first load, compressed',
    scripts.reduce((sum, bytes) => sum + bytes) / 1000,
    'KB',
    'most',
    300,
  );
  report(`fleet of ${NODES} usable, with nothing cached`, quantile(loads, 0.5), 'ms', 'most', 1000);

  const filters = [];
  await page.getByRole('textbox', { name: 'Selector' }).focus();
  await page.evaluate(() =>
    addEventListener('input', (event) => (window.typedAt = event.timeStamp), true),
  );
  for (let round = 0; round < LOADS; round++) {
    for (const [selector, matches] of [
      ['env=prod', '9,000'],
      ['db-*', '2,499'],
      ['web-*,rack=r7', '200'],
      ['999', '19'],
    ]) {
      await page.keyboard.press('Control+a');
      const timed = page.evaluate(
        async (text) => (await window.whenShown(text)) - window.typedAt,
        `${matches} nodes, `,
      );
      await sleep(300);
      await page.keyboard.insertText(selector);
      filters.push(await timed);
    }
  }
  report(
    '  a selector, from the key to the table, median',
    quantile(filters, 0.5),
    'ms',
    'most',
    100,
  );
  report('  the same, the slowest', quantile(filters, 1), 'ms');
}

/** Like a bad router, it queues without limit. */
async function slowWayTo(fleet) {
  const server = createServer((near) => {
    const far = connect(new URL(fleet.url).port, fleet.host);
    let queue = Promise.resolve();
    near
      .on('error', () => {})
      .on('close', () => far.destroy())
      .pipe(far);
    far
      .on('error', () => {})
      .on('data', (bytes) => {
        queue = queue
          .then(() => sleep((1000 * bytes.length) / SLOW_BYTES_PER_S))
          .then(() => near.write(bytes));
      });
  });
  await once(server.listen(0, fleet.host), 'listening');
  run.after(() => server.close());
  return `http://${fleet.host}:${server.address().port}`;
}

/** In the page: the age of each picture as it is drawn. */
async function watch([bits, duration]) {
  const [ages, pen] = [
    [],
    new OffscreenCanvas(bits, 1).getContext('2d', { willReadFrequently: true }),
  ];
  const { prototype } = ImageBitmapRenderingContext;
  const show = prototype.transferFromImageBitmap;
  pen.imageSmoothingEnabled = false;
  prototype.transferFromImageBitmap = function (picture) {
    pen.drawImage(picture, 0, 10, picture.width, 1, 0, 0, bits, 1);
    const { data } = pen.getImageData(0, 0, bits, 1);
    const drawn = Array.from({ length: bits }, (_, bit) => (data[4 * bit] > 127) << bit).reduce(
      (sum, part) => sum + part,
    );
    ages.push((Date.now() - drawn) % 2 ** bits);
    show.call(this, picture);
  };
  await new Promise((done) => setTimeout(done, duration));
  return ages;
}

async function measureView() {
  const fleet = await Fleet.start(run, [], ['kiosk']);
  await fleet.drover(
    'browser',
    'kiosk',
    'navigate',
    '--url',
    await servePages(run, { '/': BUSY_PAGE }),
  );
  const { page } = await Person.arrive(run, fleet);
  const agesBy = async (origin) => {
    await page.goto((await fleet.drover('open')).console.replace(fleet.url, origin));
    await page.getByRole('link', { name: 'kiosk', exact: true }).click();
    await page.locator('canvas[data-live=true]').waitFor();
    await sleep(2000);
    return page.evaluate(watch, [CLOCK_BITS, WATCH_MS]);
  };
  const near = await agesBy(fleet.url);
  report('live view on loopback', (1000 * near.length) / WATCH_MS, 'fps', 'least', 10);
  report('  age of a picture, median', quantile(near, 0.5), 'ms');
  const far = await agesBy(await slowWayTo(fleet));
  const [early, late] = [far.slice(0, far.length / 2), far.slice(far.length / 2)].map((ages) =>
    quantile(ages, 0.5),
  );
  report('live view at 1 Mbit/s', (1000 * far.length) / WATCH_MS, 'fps');
  report('  age of a picture, median', quantile(far, 0.5), 'ms');
  report('  age in the second half / in the first', late / early, 'x', 'most', 1.25);
}

for (const measure of [measureFleet, measureView]) await measure().finally(finish);
