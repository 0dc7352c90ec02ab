// A model server that follows a script, in the providers' dialects. Their own SDKs check its
// streams.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { setImmediate as breath } from 'node:timers/promises';

export const TOKENS = { input: 11, output: 7 };
export const NAME = 'scripted-1';

const sse = (data, event) =>
  `${event ? `event: ${event}\n` : ''}data: ${typeof data === 'string' ? data : JSON.stringify(data)}\n\n`;
const pieces = (text) => text.match(/[^]{1,9}/gu) ?? [];
const written = (args) => (typeof args === 'string' ? args : JSON.stringify(args));

// Each gives the events of a reply, and then those that end it.
const DIALECTS = {
  '/chat/completions'({ text, calls }, id, path) {
    const head = { id, object: 'chat.completion.chunk', created: 1, model: NAME };
    const chunk = (delta, finish_reason = null, rest = {}) =>
      sse({ ...head, choices: [{ index: 0, delta, finish_reason }], ...rest });
    const usage = {
      prompt_tokens: TOKENS.input,
      completion_tokens: TOKENS.output,
      total_tokens: TOKENS.input + TOKENS.output,
    };
    const called = calls.flatMap(([name, args], index) => [
      chunk({
        tool_calls: [
          { index, id: `call_${id}_${index}`, type: 'function', function: { name, arguments: '' } },
        ],
      }),
      ...pieces(written(args)).map((part) =>
        chunk({ tool_calls: [{ index, function: { arguments: part } }] }),
      ),
    ]);
    return [
      [
        chunk({ role: 'assistant', content: '' }),
        ...pieces(text).map((content) => chunk({ content })),
        ...called,
      ],
      [
        chunk(
          {},
          calls.length ? 'tool_calls' : 'stop',
          path.startsWith('/openai/') && { x_groq: { usage } },
        ),
        sse({ ...head, choices: [], usage }),
        sse('[DONE]'),
      ],
    ];
  },
  '/responses'({ text, calls }, id) {
    let sequence = 0;
    const event = (type, fields) =>
      sse({ type: `response.${type}`, sequence_number: sequence++, ...fields }, `response.${type}`);
    const response = {
      id,
      object: 'response',
      created_at: 1,
      model: NAME,
      status: 'in_progress',
      output: [],
    };
    const part = { type: 'output_text', text, annotations: [] };
    const output = [
      ...(text ? [{ type: 'message', id: `msg_${id}`, role: 'assistant', content: [part] }] : []),
      ...calls.map(([name, args], index) => ({
        type: 'function_call',
        id: `fc_${id}_${index}`,
        call_id: `call_${id}_${index}`,
        name,
        arguments: written(args),
      })),
    ];
    const events = [event('created', { response })];
    for (const [output_index, item] of output.entries()) {
      const place = { output_index, item_id: item.id };
      if (item.type === 'message') {
        events.push(event('output_item.added', { output_index, item: { ...item, content: [] } }));
        events.push(
          event('content_part.added', { ...place, content_index: 0, part: { ...part, text: '' } }),
        );
        events.push(
          ...pieces(text).map((delta) =>
            event('output_text.delta', { ...place, content_index: 0, delta }),
          ),
        );
      } else {
        events.push(event('output_item.added', { output_index, item: { ...item, arguments: '' } }));
        events.push(
          ...pieces(item.arguments).map((delta) =>
            event('function_call_arguments.delta', { ...place, delta }),
          ),
        );
      }
      events.push(event('output_item.done', { output_index, item }));
    }
    const usage = {
      input_tokens: TOKENS.input,
      output_tokens: TOKENS.output,
      total_tokens: TOKENS.input + TOKENS.output,
    };
    return [
      events,
      [event('completed', { response: { ...response, status: 'completed', output, usage } })],
    ];
  },
  '/messages'({ text, calls }, id) {
    const event = (type, fields) => sse({ type, ...fields }, type);
    const blocks = [
      ...(text
        ? [[{ type: 'text', text: '' }, pieces(text).map((text) => ({ type: 'text_delta', text }))]]
        : []),
      ...calls.map(([name, args], index) => [
        { type: 'tool_use', id: `toolu_${id}_${index}`, name, input: {} },
        pieces(written(args)).map((partial_json) => ({ type: 'input_json_delta', partial_json })),
      ]),
    ].flatMap(([content_block, deltas], index) => [
      event('content_block_start', { index, content_block }),
      ...deltas.map((delta) => event('content_block_delta', { index, delta })),
      event('content_block_stop', { index }),
    ]);
    const usage = { input_tokens: TOKENS.input, output_tokens: 1 };
    const message = {
      id,
      type: 'message',
      role: 'assistant',
      model: NAME,
      content: [],
      stop_reason: null,
      stop_sequence: null,
      usage,
    };
    const delta = { stop_reason: calls.length ? 'tool_use' : 'end_turn', stop_sequence: null };
    return [
      [event('message_start', { message }), event('ping'), ...blocks],
      [
        event('message_delta', { delta, usage: { output_tokens: TOKENS.output } }),
        event('message_stop'),
      ],
    ];
  },
  ':streamGenerateContent'({ text, calls }) {
    const chunk = (parts, finishReason, usageMetadata) =>
      sse({
        candidates: [{ content: { role: 'model', parts }, finishReason, index: 0 }],
        usageMetadata,
        modelVersion: NAME,
      });
    const usage = {
      promptTokenCount: TOKENS.input,
      candidatesTokenCount: TOKENS.output,
      totalTokenCount: TOKENS.input + TOKENS.output,
    };
    return [
      [
        ...pieces(text).map((text) => chunk([{ text }])),
        ...calls.map(([name, args]) => chunk([{ functionCall: { name, args } }])),
      ],
      [chunk([{ text: '' }], 'STOP', usage)],
    ];
  },
  '/api/chat'({ text, calls }) {
    const line = (message, rest = { done: false }) =>
      `${JSON.stringify({ model: NAME, created_at: '2026-01-01T00:00:00Z', message: { role: 'assistant', content: '', ...message }, ...rest })}\n`;
    return [
      [
        ...pieces(text).map((content) => line({ content })),
        ...calls.map(([name, args]) =>
          line({ tool_calls: [{ function: { name, arguments: args } }] }),
        ),
      ],
      [
        line(
          {},
          {
            done: true,
            done_reason: 'stop',
            prompt_eval_count: TOKENS.input,
            eval_count: TOKENS.output,
          },
        ),
      ],
    ];
  },
};

const PULL = [
  { status: 'pulling manifest' },
  { status: 'pulling 6a0746a1ec1a', total: 10, completed: 5 },
  { status: 'success' },
];
const PLAIN = {
  '/api/tags': JSON.stringify({ models: [{ name: NAME, model: NAME }] }),
  '/api/pull': PULL.map((line) => `${JSON.stringify(line)}\n`).join(''),
};

/**
 * One page of the list of models. Anthropic's has 20, Gemini's 50, and OpenAI's all of them.
 * @param {string[]} names
 * @param {import('node:http').IncomingMessage} request
 * @returns {object}
 */
function pageOfModels(names, { url, headers }) {
  const query = new URLSearchParams(url.split('?')[1]);
  if (url.startsWith('/v1beta/')) {
    const start = Number(query.get('pageToken')?.replace('from+', '') ?? 0);
    const nextPageToken = start + 50 < names.length ? `from+${start + 50}` : undefined;
    return {
      models: names.slice(start, start + 50).map((name) => ({ name: `models/${name}` })),
      nextPageToken,
    };
  }
  if (!headers['anthropic-version']) return { object: 'list', data: names.map((id) => ({ id })) };
  const start = names.indexOf(query.get('after_id')) + 1;
  const page = names.slice(start, start + 20);
  return {
    data: page.map((id) => ({ type: 'model', id })),
    first_id: page[0],
    last_id: page.at(-1),
    has_more: start + 20 < names.length,
  };
}

/** A turn in which the model calls one tool. */
export const call = (name, args) => ({ calls: [[name, args]] });

export class Model {
  /**
   * Each request for a reply: its `path`, its `headers`, its `text`, that parsed as `body`, and
   * when it came.
   */
  requests = [];
  turns = [];
  /** The models that it lists. */
  names = [NAME];

  static async start(t) {
    const model = new Model();
    const server = createServer((request, response) => void model.answer(request, response));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    t.after(() => server.close().closeAllConnections());
    model.url = `http://127.0.0.1:${server.address().port}`;
    return model;
  }

  /** As the default provider of a fleet's relay. */
  static async serving(t, fleet, ...flags) {
    const model = await Model.start(t);
    await fleet.drover(
      'provider',
      'set',
      'lab',
      '--url',
      model.address('openai'),
      '--model',
      NAME,
      ...flags,
    );
    return model;
  }

  address(kind) {
    return this.url + ({ ollama: '', gemini: '/v1beta', groq: '/openai/v1' }[kind] ?? '/v1');
  }

  /**
   * A turn is a text, `{text, calls, cut, hangs}`, `{status, headers, error}`, or a function of the
   * request that gives one. After the last, it says "Done."
   */
  script(...turns) {
    [this.turns, this.requests] = [turns, []];
  }

  /** The newest message that it was sent, in the dialect of OpenAI. */
  get heard() {
    return this.requests.at(-1).body.messages.at(-1).content;
  }

  async answer(request, response) {
    const [path, text] = [
      request.url.split('?')[0],
      Buffer.concat(await request.toArray()).toString(),
    ];
    const dialect = Object.entries(DIALECTS).find(([end]) => path.endsWith(end))?.[1];
    const plain = /^(\/openai)?\/v1(beta)?\/models$/.test(path)
      ? JSON.stringify(pageOfModels(this.names, request))
      : PLAIN[path];
    if (!dialect)
      return response
        .writeHead(plain ? 200 : 404, { 'content-type': 'application/json' })
        .end(plain);
    const asked = { path, headers: request.headers, text, body: JSON.parse(text), at: Date.now() };
    this.requests.push(asked);
    const next = this.turns.shift() ?? 'Done.';
    const made = typeof next === 'function' ? await next(asked) : next;
    const turn = { text: '', calls: [], ...(typeof made === 'string' ? { text: made } : made) };
    if (turn.status)
      return response
        .writeHead(turn.status, { 'content-type': 'application/json', ...turn.headers })
        .end(JSON.stringify({ error: turn.error }));
    const [events, ending] = dialect(turn, `r${this.requests.length}`, path);
    const bytes = Buffer.from(events.concat(turn.cut || turn.hangs ? [] : ending).join(''));
    response.writeHead(200, {
      'content-type': path === '/api/chat' ? 'application/x-ndjson' : 'text/event-stream',
    });
    // Events, lines and characters are all cut in two somewhere.
    const size = bytes.length < 6000 ? 3 : 499;
    for (let at = 0; at < bytes.length; at += size)
      await breath(response.write(bytes.subarray(at, at + size)));
    if (!turn.hangs) response.end();
  }
}
