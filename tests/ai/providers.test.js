import assert from 'node:assert/strict';
import { test } from 'node:test';

import Anthropic from '@anthropic-ai/sdk';
import { GoogleGenAI } from '@google/genai';
import { Ollama } from 'ollama';
import OpenAI from 'openai';

import { Fleet } from '../harness/fleet.js';
import { call, Model, NAME, TOKENS } from '../harness/model.js';

const TEXT = 'Žluťoučký 🐑 looks.';
const LOOK = { at: 'system', reason: 'příliš 🐑' };
const TURN = { text: TEXT, calls: [['drover_look', LOOK]] };
const KEY = 'sk-test-0123456789';
const KINDS = ['openai', 'anthropic', 'gemini', 'ollama', 'groq', 'openrouter', 'mistral'];

async function all(stream) {
  const items = [];
  for await (const item of await stream) items.push(item);
  return items;
}

test('each provider’s own SDK reads the scripted streams as they are meant', async (t) => {
  const model = await Model.start(t);
  const [messages, meant] = [
    [{ role: 'user', content: 'hi' }],
    [TEXT, 'drover_look', LOOK, TOKENS.input, TOKENS.output],
  ];
  model.script(TURN, TURN, TURN, TURN, TURN);

  const openai = new OpenAI({ baseURL: model.address('openai'), apiKey: KEY });
  const {
    choices: [{ message }],
    usage,
  } = await openai.chat.completions.stream({ model: NAME, messages }).finalChatCompletion();
  const { name, arguments: args } = message.tool_calls[0].function;
  assert.deepEqual(
    [message.content, name, JSON.parse(args), usage.prompt_tokens, usage.completion_tokens],
    meant,
  );

  const {
    output: [
      {
        content: [written],
      },
      wanted,
    ],
    usage: spent,
  } = await openai.responses.stream({ model: NAME, input: 'hi' }).finalResponse();
  assert.deepEqual(
    [
      written.text,
      wanted.name,
      JSON.parse(wanted.arguments),
      spent.input_tokens,
      spent.output_tokens,
    ],
    meant,
  );

  const anthropic = new Anthropic({ baseURL: model.url, apiKey: KEY });
  const {
    content: [said, used],
    usage: counts,
  } = await anthropic.messages.stream({ model: NAME, max_tokens: 99, messages }).finalMessage();
  assert.deepEqual(
    [said.text, used.name, used.input, counts.input_tokens, counts.output_tokens],
    meant,
  );

  const google = new GoogleGenAI({ apiKey: KEY, httpOptions: { baseUrl: model.url } });
  const chunks = await all(google.models.generateContentStream({ model: NAME, contents: 'hi' }));
  const [[called], { promptTokenCount, candidatesTokenCount }] = [
    chunks.flatMap((chunk) => chunk.functionCalls ?? []),
    chunks.at(-1).usageMetadata,
  ];
  const text = chunks
    .filter((chunk) => !chunk.functionCalls)
    .map((chunk) => chunk.text)
    .join('');
  assert.deepEqual([text, called.name, called.args, promptTokenCount, candidatesTokenCount], meant);

  const lines = await all(
    new Ollama({ host: model.url }).chat({ model: NAME, messages, stream: true }),
  );
  const [[{ function: tool }], last] = [
    lines.flatMap((line) => line.message.tool_calls ?? []),
    lines.at(-1),
  ];
  assert.deepEqual(
    [
      lines.map((line) => line.message.content).join(''),
      tool.name,
      tool.arguments,
      last.prompt_eval_count,
      last.eval_count,
    ],
    meant,
  );
});

test('every kind of provider streams, calls tools, counts tokens and survives a bad day', async (t) => {
  const [fleet, model] = [await Fleet.start(t, ['web-1']), await Model.start(t)];
  for (const kind of KINDS) {
    await t.test(kind, async () => {
      const set = await fleet.run(
        'home',
        'drover',
        ['provider', 'set', kind, '--url', model.address(kind), '--model', NAME, '--key-stdin'],
        `\ufeff${KEY}\r\n`,
      );
      assert.equal(set.code, 0, set.stderr);
      model.script(call('echo', { word: 'hello' }));
      const health = await fleet.drover('provider', 'check', kind);
      assert.deepEqual(
        [health.state, health.calls_tools, health.models.includes(NAME)],
        ['ready', true, true],
      );

      const busy = {
        status: 429,
        headers: { 'retry-after': '1' },
        error: { message: 'slow down' },
      };
      model.script(
        busy,
        { ...call('drover_run', { command: 'touch half' }), text: 'Void', cut: true },
        TURN,
        'It is Linux. 🐑',
      );
      const { answer, entries, tokens } = await fleet.drover(
        'ask',
        'web-1',
        'what is it?',
        '--provider',
        kind,
      );
      assert.equal(answer, 'It is Linux. 🐑');
      assert.deepEqual(
        entries.filter((it) => it.kind === 'answer' && it.text).map((it) => it.text),
        [TEXT, answer],
      );
      assert.deepEqual(
        entries.filter((it) => it.kind === 'action').map((it) => [it.tool, it.reason, it.state]),
        [['drover_look', LOOK.reason, 'done']],
      );
      assert.deepEqual(tokens, { input: 2 * TOKENS.input, output: 2 * TOKENS.output });
      const [first, second, , last] = model.requests;
      assert(second.at - first.at >= 990, 'it waits as long as it is asked to');
      assert.match(last.text, /kernel/i);
      assert(Object.values(last.headers).some((value) => value.endsWith(KEY)));
    });
  }
  assert.deepEqual(await fleet.drover('provider', 'pull', 'ollama', 'qwen3:8b'), {
    pulled: 'qwen3:8b',
  });
  await fleet.drover('provider', 'remove', 'openai');
  const { providers } = await fleet.drover('provider');
  assert.deepEqual(
    [providers.length, providers.filter((it) => it.default).length],
    [KINDS.length - 1, 1],
  );
  assert(!JSON.stringify([providers, await fleet.drover('audit')]).includes(KEY));
});

test('each provider is spoken to as its own API wants', async (t) => {
  const [fleet, model] = [await Fleet.start(t, ['web-1']), await Model.start(t)];
  const use = async (kind, ...flags) => {
    const set = await fleet.run(
      'home',
      'drover',
      ['provider', 'set', kind, '--url', model.address(kind), '--key-stdin', '--default', ...flags],
      KEY,
    );
    assert.equal(set.code, 0, set.stderr);
  };

  await t.test(
    'OpenAI’s newer models get the Responses API, and no other server does',
    async () => {
      await use('openai', '--model', 'gpt-5');
      model.script(
        { ...call('drover_run', { command: 'touch half' }), cut: true },
        TURN,
        'It is Linux.',
      );
      const { answer, entries, tokens } = await fleet.drover('ask', 'web-1', 'what is it?');
      assert.deepEqual([answer, tokens.input], ['It is Linux.', 2 * TOKENS.input]);
      assert.deepEqual(
        entries.filter((it) => it.kind === 'action').map((it) => [it.tool, it.state]),
        [['drover_look', 'done']],
      );
      const { path, body } = model.requests.at(-1);
      assert.deepEqual(
        [path, body.store, body.reasoning, body.tools.every((tool) => tool.strict === false)],
        ['/v1/responses', false, undefined, true],
      );
      assert.match(
        body.input.find((item) => item.type === 'function_call_output').output,
        /kernel/i,
      );
      for (const [kind, name] of [
        ['openai', 'gpt-4o'],
        ['lab', 'gpt-5'],
      ]) {
        await use(kind, '--model', name);
        await fleet.drover('ask', 'web-1', 'hi');
        assert.equal(model.requests.at(-1).path, '/v1/chat/completions');
      }
    },
  );

  await t.test('Ollama is told the window, and the result of each call', async () => {
    await use('ollama', '--model', NAME, '--context-window', '32768');
    model.script({
      calls: [
        ['drover_look', LOOK],
        ['drover_nodes', {}],
      ],
    });
    await fleet.drover('ask', 'web-1', 'go');
    assert.deepEqual(
      model.requests.map(({ body }) => body.options.num_ctx),
      [32768, 32768],
    );
    assert.deepEqual(
      model.requests[1].body.messages
        .filter(({ role }) => role === 'tool')
        .map((it) => it.tool_name),
      ['drover_look', 'drover_nodes'],
    );
  });

  await t.test('every page of models is read', async () => {
    model.names = [...Array.from({ length: 110 }, (_, index) => `model-${index}`), NAME];
    const listed = await all(new Anthropic({ baseURL: model.url, apiKey: KEY }).models.list());
    assert.deepEqual(
      listed.map(({ id }) => id),
      model.names,
    );
    assert.equal(
      (
        await all(
          new GoogleGenAI({ apiKey: KEY, httpOptions: { baseUrl: model.url } }).models.list(),
        )
      ).length,
      model.names.length,
    );
    for (const kind of ['anthropic', 'gemini']) {
      await use(kind, '--model', NAME);
      assert.deepEqual((await fleet.drover('provider', 'models', kind)).models, model.names);
    }
  });

  await t.test('Gemini’s delay is read from the body', async () => {
    await use('gemini', '--model', NAME);
    const busy = (retryDelay) => ({
      status: 429,
      error: {
        code: 429,
        message: 'quota',
        details: [{ '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay }],
      },
    });
    model.script(busy('1.5s'), busy('3600s'));
    assert.match(
      (await fleet.attempt('ask', 'web-1', 'hi')).error.message,
      /asks for a wait of 60m/,
    );
    assert(model.requests[1].at - model.requests[0].at >= 1490);
  });
});

test('a malformed call does nothing, and the model is told why', async (t) => {
  const [fleet, model] = [await Fleet.start(t, ['web-1']), await Model.start(t)];
  for (const kind of ['openai', 'anthropic']) {
    await fleet.run(
      'home',
      'drover',
      ['provider', 'set', kind, '--url', model.address(kind), '--model', NAME, '--key-stdin'],
      KEY,
    );
    const calls = [
      ['drover_run', '{"command": "touch x'],
      ['no such\ttool', {}],
      ['drover_look', { at: 'the moon' }],
      ['drover_run', { command: 'id', sudo: true }],
      ['drover_look', '[1]'],
    ];
    model.script({ calls }, 'Sorry.');
    const { entries, answer } = await fleet.drover('ask', 'web-1', 'go', '--provider', kind);
    assert.deepEqual(
      entries.filter((it) => it.kind === 'action').map((it) => [it.state, it.job]),
      calls.map(() => ['failed', null]),
    );
    assert.equal(answer, 'Sorry.');
    for (const why of ['no JSON object', 'there is no tool', 'must be one of', 'has no `sudo`'])
      assert(model.requests[1].text.includes(why), why);
  }
});

test('a provider that refuses says what to do, and never shows the key', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  assert.match((await fleet.attempt('ask', 'web-1', 'hi')).error.message, /drover provider set/);
  const model = await Model.serving(t, fleet);
  await fleet.run('home', 'drover', ['provider', 'set', 'lab', '--key-stdin'], KEY);
  const outcome = async (...turns) => {
    model.script(...turns);
    const { code, error } = await fleet.attempt('ask', 'web-1', 'hi');
    assert(!error.message.includes(KEY));
    return [code, error.code, model.requests.length];
  };
  assert.deepEqual(
    await outcome({ status: 401, error: { message: `Incorrect API key provided: ${KEY}` } }),
    [1, 'provider_auth_failed', 1],
  );
  assert.deepEqual(await outcome({ status: 429, headers: { 'retry-after': '3600' } }), [
    1,
    'provider_busy',
    1,
  ]);
  assert.deepEqual(
    await outcome({ status: 307, headers: { location: `${model.url}/v1/chat/completions` } }),
    [1, 'provider_redirect_refused', 1],
  );
  assert.deepEqual(await outcome(...Array(9).fill({ text: 'It is', cut: true })), [
    1,
    'provider_stream_truncated',
    4,
  ]);
  assert.deepEqual(await outcome(...Array(30).fill(call('drover_nodes', {}))), [
    1,
    'step_limit',
    21,
  ]);

  model.script(
    { status: 400, error: { message: 'tiny does not support tools' } },
    'I can only advise.',
  );
  assert.equal((await fleet.drover('ask', 'web-1', 'hi')).answer, 'I can only advise.');
  assert.deepEqual(
    model.requests.map(({ body }) => 'tools' in body),
    [true, false],
  );
});

test('a conversation that outgrows the window is folded, and kept whole for people', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const model = await Model.serving(t, fleet);
  const reply =
    (limit) =>
    ({ text, body }) => {
      if (text.length > limit)
        return {
          status: 400,
          error: {
            code: 'context_length_exceeded',
            message: 'This model’s maximum context length is less',
          },
        };
      return body.tools ? 'Noted.' : 'THE SUMMARY';
    };
  model.script(...Array(9).fill(reply(Infinity)));
  const { conversation } = await fleet.drover('ask', 'web-1', `OLDEST ${'old '.repeat(4000)}`);
  await fleet.drover('ask', conversation, `OLDER ${'old '.repeat(4000)}`);
  model.script(...Array(9).fill(reply(30_000)));
  const { answer, entries } = await fleet.drover('ask', conversation, 'NEWEST');
  assert.equal(answer, 'Noted.');
  assert(entries.some((it) => it.kind === 'summary'));
  assert.deepEqual(
    ['OLDEST', 'THE SUMMARY', 'NEWEST'].map((word) => model.requests.at(-1).text.includes(word)),
    [false, true, true],
  );
  assert.match((await fleet.drover('chat', '--list')).conversations[0].title, /^OLDEST/);

  model.script(...Array(30).fill(reply(0)));
  assert.equal((await fleet.attempt('ask', conversation, 'again')).error.code, 'context_too_long');
  assert.equal(model.requests.filter(({ body }) => body.tools).length, 4);
});
