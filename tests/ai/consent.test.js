// What a person has agreed to in a conversation holds, and nothing more.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { call, Model, NAME } from '../harness/model.js';
import { Person } from '../harness/person.js';
import { Terminal } from '../harness/terminal.js';

test('a live plan is shown, and Stop, `deny`, `/withdraw`, the console and a change of mode each withdraw it', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const model = await Model.serving(t, fleet);
  const write = (name) => ({
    steps: [{ step: 'write', path: fleet.path(name), content: 'new\n' }],
  });

  /** Approves a plan of two writes, of which the model makes the first before its turn `then`. */
  const halfDone = async (name, then = 'The first is done.') => {
    const steps = [`${name}-1`, `${name}-2`].map((file) => ({
      tool: 'drover_change',
      arguments: write(file),
    }));
    model.script(
      call('propose_plan', { goal: name, steps }),
      call('drover_change', steps[0].arguments),
      then,
    );
    const { conversation } = await fleet.attempt('ask', 'web-1', 'go');
    await fleet.drover('approve', conversation);
    await eventually('the first is written', () => model.requests.length === 3);
    if (!then.hangs) await fleet.drover('ask', conversation);
    return conversation;
  };
  const secondWaits = async (conversation, name) => {
    model.script(call('drover_change', write(`${name}-2`)));
    const { code, entries, plan } = await fleet.attempt('ask', conversation, 'anything');
    assert.deepEqual(
      [code, plan, entries.at(-1).warnings],
      [2, null, ['The plan was withdrawn.']],
      name,
    );
    assert.deepEqual([fleet.read(`${name}-1`), fleet.read(`${name}-2`)], ['new\n', '']);
  };

  const person = await Person.owner(t, fleet);
  const stopped = await halfDone('stopped', { text: 'Next', hangs: true });
  await person.go(`/assistant/${stopped}`);
  await person.press('Stop');
  await person.sees('The operator stopped the answer.');
  await fleet.attempt('ask', stopped);
  await secondWaits(stopped, 'stopped');

  const pressed = await halfDone('pressed');
  await person.go(`/assistant/${pressed}`);
  await person.sees('pressed-2', person.role('region', 'The live plan'));
  await person.inspect('live-plan');
  await person.press('Withdraw the plan');
  await person.sees('The plan was withdrawn.');
  await secondWaits(pressed, 'pressed');

  const denied = await halfDone('denied');
  assert.match(
    (await fleet.run('home', 'drover', ['ask', denied])).stderr,
    /is still live[^]*denied-2[^]*drover deny c_\w+:\d+` withdraws it/,
  );
  assert.equal((await fleet.drover('deny', denied)).withdrawn, true);
  await secondWaits(denied, 'denied');

  const typed = await halfDone('typed');
  const chat = await Terminal.open(fleet, `drover chat ${typed}`, 100);
  await chat.sees('Live plan, steps left: 1');
  await chat.type('/withdraw');
  await chat.sees('The plan was withdrawn.');
  await secondWaits(typed, 'typed');

  const lowered = await halfDone('lowered');
  await fleet.drover('ask', lowered, '--access', 'read-only');
  await fleet.drover('ask', lowered, '--access', 'full');
  await secondWaits(lowered, 'lowered');

  const kept = await halfDone('kept');
  model.script(call('drover_change', write('kept-2')));
  assert.deepEqual(
    [(await fleet.drover('ask', kept, 'go on')).plan, fleet.read('kept-2')],
    [null, 'new\n'],
  );
  assert.equal((await fleet.drover('audit', '--action', 'withdraw')).entries.length, 5);
});

test('a conversation stays with its own provider, names it, and moves only on request', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const [own, other] = [await Model.serving(t, fleet), await Model.start(t)];
  const { conversation } = await fleet.drover('ask', 'web-1', 'PRIVATE');
  await fleet.drover(
    'provider',
    'set',
    'newer',
    '--url',
    other.address('openai'),
    '--model',
    NAME,
    '--default',
  );
  assert.match(
    (await fleet.run('home', 'drover', ['ask', conversation, 'more'])).stderr,
    /provider lab/,
  );
  assert.equal(own.requests.length, 2);

  await fleet.drover('provider', 'set', 'lab', '--url', other.address('openai'));
  assert.match(
    (await fleet.attempt('ask', conversation, 'more')).error.message,
    /has a new address/,
  );
  await fleet.drover('provider', 'remove', 'lab');
  assert.match(
    (await fleet.attempt('ask', conversation, 'more')).error.message,
    /has been removed.*--provider NAME/,
  );
  assert.deepEqual(other.requests, []);

  assert.equal(
    (await fleet.drover('ask', conversation, 'more', '--provider', 'newer')).provider,
    'newer',
  );
  assert.match(other.requests[0].text, /PRIVATE/);

  await fleet.drover('provider', 'set', 'lab', '--url', own.address('openai'), '--model', NAME);
  const person = await Person.owner(t, fleet);
  await person.go(`/assistant/${conversation}`);
  await person.sees('Provider newer');
  await person.confirm('Move to another provider', 'Move');
  await person.sees('Provider lab');
});

test('a conversation that an earlier version stored without its provider keeps the default of that day', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const [own, other] = [await Model.serving(t, fleet), await Model.start(t)];
  const { conversation } = await fleet.drover('ask', 'web-1', 'PRIVATE');
  // The fields `id` and `selector` alone, in Protocol Buffers.
  const head = Buffer.from([
    0x0a,
    conversation.length,
    ...Buffer.from(conversation),
    0x12,
    5,
    ...Buffer.from('web-1'),
  ]);
  await fleet.tamper(`UPDATE conversations SET message = x'${head.toString('hex')}'`);
  await fleet.drover(
    'provider',
    'set',
    'newer',
    '--url',
    other.address('openai'),
    '--model',
    NAME,
    '--default',
  );
  assert.equal((await fleet.drover('ask', conversation, 'more')).provider, 'lab');
  assert.deepEqual([own.requests.length, other.requests.length], [2, 0]);
});
