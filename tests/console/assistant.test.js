import assert from 'node:assert/strict';
import { test } from 'node:test';

import { eventually, Fleet, servePages } from '../harness/fleet.js';
import { call, Model, NAME } from '../harness/model.js';
import { HOSTILE, Person, PHONE, SPELLED } from '../harness/person.js';

test('a conversation from the CLI is live on a phone, where its plan is approved', async (t) => {
  const fleet = await Fleet.start(t, ['web-1', 'web-2']);
  const model = await Model.serving(t, fleet);
  const args = {
    steps: [{ step: 'write', path: fleet.path('{{node}}.conf'), content: 'listen 80;\n' }],
    reason: 'Put the port back',
  };
  const plan = call('propose_plan', {
    goal: 'put the port back',
    steps: [{ tool: 'drover_change', arguments: args }],
  });
  const text = `The **port** in \`site.conf\` is wrong. ![x](http://127.0.0.1:9/leak) ${HOSTILE}`;
  model.script(
    call('drover_look', { at: 'ports', reason: 'See what listens' }),
    { ...plan, text },
    call('drover_change', args),
    'It is mended.',
  );
  const person = await Person.ownerOverTls(t, fleet, { viewport: PHONE });
  const asking = fleet.drover('ask', 'web-*', 'Why is nginx down?', '--wait');
  await person.follow(/^Approvals/);
  await person.follow('Review plan: put the port back');
  await person.sees('+listen 80;');
  await person.sees(SPELLED);
  await person.inspect('conversation');
  await person.confirm('Approve');
  await person.sees('It is mended.');
  assert.deepEqual(
    [(await asking).answer, fleet.read('web-2.conf')],
    ['It is mended.', 'listen 80;\n'],
  );

  await fleet.end('home');
  await fleet.startRelay();
  await fleet.drover('run', 'web-*', '--wait-online', '1m', '--', 'true');
  await person.press('Mode', 'combobox', 'Home');
  await person.sees('It asks before every action.');
  model.script(call('drover_run', { command: 'echo > ran' }), { text: 'Then let me', hangs: true });
  await person.fill('Message', 'And the logs?');
  await person.page.keyboard.press('Enter');
  await person.press('Deny');
  await person.sees('Then let me');
  await person.press('Stop');
  await person.sees('The operator stopped the answer.');
  await person.unfold('Command log');
  await person.role('row', /run echo.*denied/).waitFor();
  await person.inspect('command-log');
  assert.equal(fleet.read('ran'), '');
});

test('a provider is set up, memory is edited, and a conversation is begun', async (t) => {
  const [fleet, model] = [await Fleet.start(t, ['web-1']), await Model.start(t)];
  const person = await Person.owner(t, fleet);
  await person.follow('Assistant');
  await person.follow('sets up a provider');
  await person.press('Set a provider');
  for (const [label, text] of Object.entries({
    Name: 'lab',
    Model: NAME,
    Address: model.address('openai'),
  }))
    await person.fill(label, text);
  await person.submit('Set');
  model.script(call('echo', { word: 'hello' }), 'On Tuesdays.');
  await person.press('Check lab');
  await person.press('Check');
  await person.sees('and calls tools');
  await person.submit('Done');
  await person.inspect('providers');

  await person.follow('Memory');
  await person.press('Edit');
  await person.fill('Markdown', 'Mine');
  await fleet.run('home', 'drover', ['memory', '--from', '-'], 'Theirs');
  await person.page.locator('pre', { hasText: 'Theirs' }).waitFor();
  await person.press('Save');
  await person.sees('somebody has changed the page');
  await person.submit('Cancel');
  await person.press('Edit');
  await person.fill('Markdown', `We deploy on Tuesdays. ${HOSTILE}`);
  await person.submit('Save');
  await person.sees(SPELLED);
  await person.inspect('memory');

  await person.follow('Conversations');
  await person.fill('Question', 'When do we deploy?');
  assert.equal(
    await person.command(),
    `drover ask all 'When do we deploy?' --access read-only --mode ask`,
  );
  await person.inspect('assistant');
  await person.press('Ask');
  await person.sees('On Tuesdays.');
  assert(model.requests.at(-1).text.includes('We deploy on Tuesdays.'));
  await person.confirm('Delete this conversation', 'Delete');
  await person.sees('None yet');
});

test('each tab of a device has a chat of its own', async (t) => {
  const [fleet, model] = [await Fleet.start(t, [], ['kiosk']), await Model.start(t)];
  const site = await servePages(t, { '/': '<title>Shop</title><p>A kettle costs 24 euros.</p>' });
  await fleet.drover('browser', 'kiosk', 'navigate', '--url', site);
  const person = await Person.owner(t, fleet);
  await person.follow('kiosk');
  await person.press('Console', 'tab', 'End');
  await person.sees('This device has no model');
  await fleet.drover(
    'browser',
    'kiosk',
    'ai-load',
    '--model',
    `ollama:${NAME}`,
    '--ollamaEndpoint',
    model.url,
  );
  await person.press('Look again');
  model.script(call('get_page_text', {}), `24 euros. ${HOSTILE}`);
  await person.fill('Message', 'How much?');
  await person.press('Send');
  await person.sees(SPELLED);
  assert.match(model.heard, /A kettle costs/);
  await person.inspect('tab-chat');
  await person.press('New tab');
  await eventually(
    'the new tab’s chat is empty',
    async () => (await person.page.getByText('How much?').count()) === 0,
  );
  await person.press('Shop');
  await person.sees('How much?');
});

test('a conversation loses no message, and is easy to read and to answer', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const model = await Model.serving(t, fleet);
  const person = await Person.owner(t, fleet);
  const { page } = person;
  const log = person.role('log', 'The conversation');

  await t.test('a start that fails leaves no conversation, and keeps the question', async () => {
    await person.click('Assistant', 'link');
    await person.sees(new RegExp(`What it reads goes to \\w+ \\(${NAME} at http://127`));
    await person.role('textbox', 'Question').fill('x'.repeat(70_000));
    await person.click('Ask');
    await person.sees('at most 64 KiB');
    assert.deepEqual((await fleet.drover('chat', '--list')).conversations, []);
    await person.role('textbox', 'Question').fill('How full are the disks?');
    await person.click('Memory', 'link');
    await person.click('Conversations', 'link');
    await person.holds('Question', 'How full are the disks?');
  });

  await t.test('Markdown is rendered, and stays inert', async () => {
    const table = '| Disk | Used |\n|---|--:|\n| `/var` | 91 % |';
    const odd =
      '[a link](http://127.0.0.1:9/a) ![a picture](http://127.0.0.1:9/b) http://127.0.0.1:9/c &copy; &#x202e;';
    model.script(
      `# Disks\n\n${table}\n\n#### Next\n\n1. Look\n2. **Clean**\n\n- [x] seen\n\n\`\`\`sh\ndu -sh /var/*\n\`\`\`\n\n${odd}\n\n${HOSTILE}\n\nThat is all.`,
    );
    await person.role('combobox', 'Access').selectOption('full');
    await person.click('Ask');
    await person.sees('That is all.');
    await person.role('heading', 'Disks').waitFor();
    await person.role('cell', '91 %').waitFor();
    assert.equal(await log.locator('pre code').textContent(), 'du -sh /var/*\n');
    await person.sees(
      'a link (http://127.0.0.1:9/a) a picture (http://127.0.0.1:9/b) http://127.0.0.1:9/c © \\u{202e}',
    );
    await person.sees(SPELLED);
    assert.equal(await log.locator('a, img, input').count(), 0);
    await person.inspect('markdown');
  });

  await t.test(
    'after a lost reply, the same message is said once and another is said too',
    async () => {
      async function loseReply(text, answer) {
        model.script(answer);
        await page.route('**/Say', (route) => route.fetch().then(() => route.abort()), {
          times: 1,
        });
        await person.fill('Message', text);
        await person.click('Send');
        await person.sees('the relay cannot be reached');
        await person.sees(answer);
      }
      await loseReply('The first', 'Heard one.');
      await person.click('Send');
      await person.holds('Message', '');
      await loseReply('The second', 'Heard two.');
      model.script('Heard three.');
      await person.fill('Message', 'The third');
      await person.click('Send');
      await person.sees('Heard three.');
      assert.deepEqual((await log.locator('.own p').allTextContents()).slice(1), [
        'The first',
        'The second',
        'The third',
      ]);
    },
  );

  await t.test('a long plan has no JSON, and its Approve is in view', async () => {
    const args = {
      steps: [
        {
          step: 'write',
          path: fleet.path('long.conf'),
          mode: '0640',
          content: 'a line\n'.repeat(60),
        },
      ],
    };
    await person.role('combobox', 'Mode').selectOption('plan');
    await person.sees('It asks once for a whole plan.');
    model.script(
      call('propose_plan', {
        goal: 'write it',
        steps: [1, 2].map(() => ({ tool: 'drover_change', arguments: args })),
      }),
      'As you wish.',
    );
    await page.setViewportSize(PHONE);
    await person.fill('Message', 'Write it');
    await page.keyboard.press('Enter');
    await person.sees('mode: 0640');
    assert.doesNotMatch(await log.innerText(), /"step"/);
    const isOnTop = (button) => {
      const { x, y, width, height } = button.getBoundingClientRect();
      return button.contains(document.elementFromPoint(x + width / 2, y + height - 2));
    };
    await eventually('Approve is in view', () =>
      person.role('button', 'Approve').evaluate(isOnTop),
    );
    await person.inspect('long-plan');
    await person.click('Deny');
  });
});
