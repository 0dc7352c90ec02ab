import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { call, Model } from '../harness/model.js';
import { HOSTILE, SPELLED } from '../harness/person.js';
import { Terminal } from '../harness/terminal.js';

function mending(fleet) {
  const args = {
    steps: [{ step: 'write', path: fleet.path('{{node}}.conf'), content: 'listen 80;\n' }],
  };
  const proposal = call('propose_plan', {
    goal: 'put the port back',
    steps: [{ tool: 'drover_change', arguments: args }],
  });
  return [
    call('drover_look', { at: 'system', reason: HOSTILE }),
    { ...proposal, text: `The port is wrong. ${HOSTILE}` },
    call('drover_change', args),
    'It is mended.',
  ];
}

test('`ask` looks, explains, proposes and carries out, while `chat` shows the same', async (t) => {
  const fleet = await Fleet.start(t, ['web-1', 'web-2']);
  (await Model.serving(t, fleet)).script(...mending(fleet));
  await fleet.attempt('file', 'web-1', 'write', fleet.path('other'), '--content', 'x');
  const ask = await Terminal.open(fleet, `drover ask 'web-*' 'why is nginx down?'`, 200);
  const asked = await ask.sees('Approve it?');
  for (const text of [
    '✓ look system on web-[1-2]',
    `The port is wrong. ${SPELLED}`,
    '? plan: put the port back',
    '+listen 80;',
  ])
    assert(asked.includes(text), `${text} in ${asked}`);

  const chat = await Terminal.open(fleet, 'drover chat', 140);
  await chat.sees('+listen 80;');
  const screen = await chat.sees('2 ready');
  assert.match(screen, /owner> why is nginx down\?/);
  assert.match(screen, /Awaiting approval[^]*owner: write/);
  await ask.type('maybe');
  await ask.type('y');
  await ask.sees('[exit 0]');
  await chat.sees('It is mended.');
  assert.deepEqual(
    [fleet.read('web-1.conf'), fleet.read('web-2.conf')],
    ['listen 80;\n', 'listen 80;\n'],
  );
  await chat.press('C-d');
  assert.doesNotMatch(await chat.sees('[exit 0]'), /It is mended/);
});

test('over ssh `chat` draws inline, and takes orders, approvals and a stop', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const model = await Model.serving(t, fleet);
  const chat = await Terminal.open(fleet, `echo earlier; SSH_CONNECTION=x drover chat web-1`, 90);
  await chat.sees('read-only access, ask mode · 1 ready');
  await chat.type('/mode sideways');
  await chat.sees('give ask, plan or auto');
  await chat.press('C-u');
  await chat.type('/access FULL');
  await chat.sees('full access, ask mode');
  model.script(
    call('drover_run', { command: 'echo $((6 * 7))' }),
    call('drover_run', { command: 'touch begun; sleep 99' }),
    { text: 'Thinking on', hangs: true },
  );
  await chat.type('count');
  await chat.sees('Approve it?');
  await chat.type('auto');
  await chat.sees('│   42');
  await chat.sees('$ touch begun');
  await chat.type('y');
  await eventually('it runs', () => readdirSync(fleet.dir).includes('begun'));
  await chat.press('Escape');
  await chat.sees('Thinking on');
  assert.match(model.heard, /cancelled/);
  await chat.press('C-c');
  await chat.sees('The operator stopped the answer.');
  await chat.sees('full access, auto mode');
  await chat.type('/quit');
  assert.match(
    await chat.sees('[exit 0]'),
    /^earlier\n[^]*owner> count[^]*\(stopped[^]*takes this up again/,
  );
});

test('a crash leaves an action uncertain, runs nothing again, and learns its outcome', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const model = await Model.serving(t, fleet);
  model.script(
    call('drover_run', {
      command: 'echo once >> count; until [ -e gate ] || [ ! -e count ]; do sleep 0.1; done',
    }),
  );
  const { conversation } = await fleet.attempt('ask', 'web-1', 'go');
  await fleet.drover('approve', conversation);
  await eventually('it runs', () => fleet.read('count'));
  await fleet.end('home', 'SIGKILL');
  await fleet.startRelay();
  const now = async () => {
    const { code, error, entries } = await fleet.attempt('ask', conversation);
    return [code, error.code, entries.find((entry) => entry.kind === 'action').state].join();
  };
  assert.equal(await now(), '1,interrupted,uncertain');
  assert.equal(model.requests.length, 1);
  writeFileSync(fleet.path('gate'), '');
  await eventually('the outcome is known', async () => (await now()) === '1,interrupted,done');
  assert.equal((await fleet.drover('ask', conversation, 'go on')).answer, 'Done.');
  assert.equal(fleet.read('count'), 'once\n');
});

test('memory, attachments, drift and other people’s changes reach the model', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const model = await Model.serving(t, fleet);
  writeFileSync(fleet.path('page.md'), '\ufeff# Ours\r\n\r\nIt runs the shop.\r\n');
  assert.equal(
    (await fleet.drover('memory', 'WEB-1', '--from', 'page.md')).text,
    '# Ours\n\nIt runs the shop.\n',
  );
  const edited = await fleet.run('home', 'env', [
    'EDITOR=echo Deploy on Tuesdays. >',
    'drover',
    'memory',
    '--edit',
  ]);
  assert.equal(edited.stdout, 'Saved.\n');
  assert.equal((await fleet.attempt('memory', '--page', '../relay', '--from', 'page.md')).code, 2);
  await fleet.drover(
    'file',
    'web-1',
    'write',
    fleet.path('app.conf'),
    '--content',
    'as left',
    '--yes',
  );
  writeFileSync(fleet.path('app.conf'), 'by hand\n');
  writeFileSync(fleet.path('my dump.sql'), 'PRIVATE ROWS', { mode: 0o644 });

  model.script(
    call('memory_note', { node: 'web-1', page: 'backups', text: 'Nightly,\nat two.' }),
    call('memory_read', { node: 'web-1', page: 'server' }),
  );
  const { conversation } = await fleet.drover(
    'ask',
    'web-1',
    'load it',
    '--attach',
    'my dump.sql',
    '--attach-to',
    fleet.dir,
  );
  const attached = `drover-${conversation}-my_dump.sql`;
  for (const text of ['It runs the shop.', 'Deploy on Tuesdays.', '+by hand', attached])
    assert(model.requests[0].text.includes(text), text);
  assert.deepEqual(
    [
      fleet.read(attached),
      statSync(fleet.path(attached)).mode & 0o777,
      model.requests[0].text.includes('PRIVATE'),
    ],
    ['PRIVATE ROWS', 0o600, false],
  );
  assert.match(model.heard, /Recent changes[^]*app\.conf/);
  assert.match(
    (await fleet.drover('memory', 'web-1', '--page', 'backups')).text,
    /^- \d{4}-\d\d-\d\d owner\/assistant: Nightly, at two\.\n$/,
  );

  await fleet.drover('file', 'web-1', 'restore', fleet.path('app.conf'), '--yes');
  await fleet.drover('ask', conversation, 'and now?');
  assert.match(model.requests.at(-1).text, /Meanwhile owner changed web-1: restore/);
  await fleet.drover('chat', conversation, '--delete');
  assert.deepEqual((await fleet.drover('chat', '--list')).conversations, []);
});

test('a visit ends by itself, but is not idle while there is work', async (t) => {
  const idle = await Fleet.start(t, [], [], ['up', '--no-device', '--shutdown-idle', '6s']);
  const ended = once(idle.processes.get('home'), 'exit');
  await idle.drover('run', 'local', '--detach', '--', 'sleep 8; echo finished > work');
  assert.deepEqual([await ended, idle.read('work')], [[0, null], 'finished\n']);

  const timed = await Fleet.start(t, [], [], ['up', '--no-device', '--shutdown-after', '8s']);
  const over = once(timed.processes.get('home'), 'exit');
  const { results } = await timed.attempt('run', 'local', '--', 'echo $$ > pid; exec sleep 99');
  assert.deepEqual([await over, results[0].outcome], [[0, null], 'cancelled']);
  assert.throws(() => process.kill(Number(timed.read('pid')), 0), /ESRCH/);
});
