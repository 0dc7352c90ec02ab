// A device's own model.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'node:test';

import { eventually, Fleet, servePages } from '../harness/fleet.js';
import { call, Model, NAME } from '../harness/model.js';

const KEY = 'sk-device-0123456789';
const SHOP = `<p>A kettle costs 24 euros. We ship on Mondays.</p><button onclick="document.title = 'bought'">Buy</button>`;

test('a device answers about a tab, and works in it only if allowed', async (t) => {
  const [fleet, model] = [await Fleet.start(t, [], ['kiosk']), await Model.start(t)];
  const site = await servePages(t, { '/': SHOP, '/other': '<p>Another tab</p>' });
  const use = async (...args) => {
    const answer = await fleet.attempt('browser', 'kiosk', ...args);
    const [{ value, error }] = answer.results ?? assert.fail(answer.error.message);
    return error?.code ?? value;
  };
  const { tabId } = await use('navigate', '--url', site);
  assert.equal(await use('ai-infer', '--prompt', 'hi'), 'NO_MODEL_SELECTED');
  await use(
    'ai-endpoint-save',
    '--name',
    'lab',
    '--baseURL',
    model.address('openai'),
    '--apiKey',
    KEY,
    '--model',
    NAME,
  );
  model.script('Hello.', call('echo', { word: 'hello' }));
  const tried = await use('ai-endpoint-test', '--id', 'lab', '--tools');
  assert.deepEqual(
    [tried.health.state, tried.generation.ok, tried.toolCalling.ok],
    ['ready', true, true],
  );
  await use('ai-load', '--backend', 'openai', '--endpoint', 'lab');

  model.script('24 euros.', 'The kettle is 24 euros.');
  assert.equal(
    (await use('ai-infer', '--prompt', 'How much?', '--context', 'page_text')).response,
    '24 euros.',
  );
  assert.deepEqual(
    [model.heard.includes('A kettle costs'), model.requests[0].headers.authorization],
    [true, `Bearer ${KEY}`],
  );
  const { summary, evidence } = await use('extract', '--question', 'How much is it?');
  assert.deepEqual(
    [summary, evidence.map(({ excerpt }) => excerpt)],
    ['The kettle is 24 euros.', ['A kettle costs 24 euros.']],
  );

  const other = await use('new-tab', '--url', `${site}/other`);
  const turns = [
    call('get_page_text', { tabId: other.tabId }),
    call('get_page_text', {}),
    call('click', { selector: 'button' }),
    call('evaluate', { expression: '1' }),
  ];
  const work = async (...flags) => {
    model.script(...turns);
    const { steps, stopReason } = await use(
      'ai-infer',
      '--prompt',
      'Buy it',
      '--tab',
      tabId,
      ...flags,
    );
    assert(!model.requests.at(-1).text.includes('Another tab'));
    return [
      steps.map(({ ok }) => ok),
      stopReason,
      (await use('get-current-url', '--tab', tabId)).title === 'bought',
    ];
  };
  assert.deepEqual(await work(), [[false, true, false, false], 'answered', false]);
  assert.deepEqual(await work('--allowActions', '--maxSteps', '2'), [
    [false, true],
    'step_limit',
    false,
  ]);
  assert.deepEqual(await work('--allowActions'), [[false, true, true, false], 'answered', true]);

  model.script({ text: 'Well', hangs: true });
  const slow = use('ai-infer', '--prompt', 'hi', '--text', 'x');
  await eventually('it is asked', () => model.requests.length);
  assert.deepEqual([(await use('ai-cancel')).cancelled, await slow], [1, 'INFERENCE_CANCELLED']);

  assert.equal(
    await use('ai-load', '--model', 'ollama:other', '--ollamaEndpoint', model.url),
    'OLLAMA_MODEL_NOT_FOUND',
  );
  await use('ai-load', '--model', `ollama:${NAME}`, '--ollamaEndpoint', model.url);
  await fleet.end('kiosk');
  await fleet.serve('kiosk', ['device', '--headless']);
  assert.equal((await use('ai-infer', '--prompt', 'hi', '--text', 'x')).response, 'Done.');
  assert.equal(await use('ai-load', '--model', 'qwen3-4b'), 'MODEL_NOT_AVAILABLE');
  assert.equal(
    (await use('ai-fitness', '--model', 'qwen3-8b', '--ramGB', '4', '--diskGB', '99')).fitness,
    'not_recommended',
  );
  const records = await Promise.all(
    (await fleet.drover('jobs', '--limit', '99')).jobs
      .filter((it) => it.summary.includes('save'))
      .map(({ job }) => fleet.drover('job', job)),
  );
  assert(
    !JSON.stringify([records, await use('ai-endpoints'), await fleet.drover('audit')]).includes(
      KEY,
    ),
  );
});

test('a model is pulled, resumed and checked', async (t) => {
  const [fleet, ranges] = [await Fleet.start(t), []];
  const file = Buffer.from(`GGUF${'weights '.repeat(50_000)}`);
  const hub = createServer(({ url, headers }, response) => {
    if (url.includes('missing')) return response.writeHead(404).end();
    const sum = createHash('sha256')
      .update(url.includes('damaged') ? '' : file)
      .digest('hex');
    if (url !== '/storage')
      return response
        .writeHead(302, {
          location: '/storage',
          'x-linked-etag': `"${sum}"`,
          'x-linked-size': file.length,
        })
        .end();
    const from = parseInt(headers.range.slice('bytes='.length));
    response.writeHead(206, { 'content-length': file.length - from });
    return ranges.push(from) === 1
      ? response.write(file.subarray(0, 1000), () => response.socket.end())
      : response.end(file.subarray(from));
  });
  await once(hub.listen(0, '127.0.0.1'), 'listening');
  t.after(() => hub.close().closeAllConnections());
  const pull = (model) =>
    fleet.run('home', 'env', [
      `HF_ENDPOINT=http://127.0.0.1:${hub.address().port}`,
      'drover',
      'ai',
      'pull',
      model,
    ]);
  const here = async () =>
    (await fleet.drover('ai', 'list')).models
      .filter((model) => model.downloaded)
      .map(({ id }) => id);
  assert.match((await pull('Qwen3-4B')).stderr, /the same command carries on/);
  assert.deepEqual(await here(), []);
  assert.equal((await pull('qwen3-4b')).code, 0);
  assert.deepEqual(
    [ranges, fleet.read('home/models/qwen3-4b.gguf') === file.toString()],
    [[0, 1000], true],
  );
  assert.match((await pull('a/b/damaged.gguf')).stderr, /wrong checksum/);
  assert.match((await pull('a/b/missing.gguf')).stderr, /404/);
  assert.deepEqual(await here(), ['qwen3-4b']);
  await fleet.drover('ai', 'rm', 'qwen3-4b');
  assert.deepEqual(
    [await here(), (await fleet.attempt('ai', 'rm', '../relay/relay')).code],
    [[], 3],
  );
});
