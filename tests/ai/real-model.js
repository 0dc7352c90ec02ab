// Run by `tests/real-model`.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { test } from 'node:test';

import { eventually, Fleet, servePages } from '../harness/fleet.js';

const { MODEL_FILE } = process.env;
assert(MODEL_FILE, 'run tests/real-model');

test('the assistant answers by llama.cpp’s server', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const flags = [
    '--model',
    MODEL_FILE,
    '--alias',
    'small',
    '--host',
    fleet.host,
    '--port',
    '28490',
    '--ctx-size',
    '8192',
    '--predict',
    '60',
    '--jinja',
  ];
  const server = spawn('llama-server', flags, { stdio: 'ignore' });
  t.after(() => server.kill());
  await fleet.drover(
    'provider',
    'set',
    'llama',
    '--url',
    `http://${fleet.host}:28490/v1`,
    '--model',
    'small',
    '--context-window',
    '8192',
  );
  await eventually(
    'the model is loaded',
    async () => (await fleet.attempt('provider', 'models')).state === 'ready',
  );
  const { state, calls_tools } = await fleet.drover('provider', 'check');
  const { entries, tokens } = await fleet.attempt('ask', 'web-1', 'Which servers are there?');
  t.diagnostic(JSON.stringify({ calls_tools, tokens, entries }));
  assert.deepEqual([state, tokens.input > 100, tokens.output > 0], ['ready', true, true]);
  assert(entries.some(({ kind, text }) => kind === 'action' || (kind === 'answer' && text)));
});

test('a device loads a model from a file, and answers about its page', async (t) => {
  const fleet = await Fleet.start(t, [], ['kiosk']);
  const use = async (...args) => (await fleet.drover('browser', 'kiosk', ...args)).results[0].value;
  const { model } = await fleet.attemptIn('kiosk', 'ai', 'pull', MODEL_FILE);
  await use('navigate', '--url', await servePages(t, { '/': '<p>A kettle costs 24 euros.</p>' }));
  assert.equal((await use('ai-load', '--model', model)).backend, 'native');
  const { response, tokensUsed } = await use(
    'ai-infer',
    '--prompt',
    'What does a kettle cost?',
    '--context',
    'page_text',
    '--maxTokens',
    '40',
  );
  const { summary, evidence } = await use(
    'extract',
    '--question',
    'What does a kettle cost?',
    '--maxOutputCharacters',
    '120',
  );
  t.diagnostic(JSON.stringify({ response, summary }));
  assert(response && summary && tokensUsed > 0 && evidence[0].excerpt.includes('24 euros'));
  await use('ai-unload');
});
