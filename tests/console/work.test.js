// Work on servers: what was typed or begun outlives its screen, and each screen tells the truth in
// its own terms.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { Fleet } from '../harness/fleet.js';
import { Person, PHONE } from '../harness/person.js';

test('work outlives its screen, and is told of truly', async (t) => {
  const fleet = await Fleet.start(t, ['web-1', 'web-2', 'web-3', 'db-1']);
  const person = await Person.owner(t, fleet);
  const { page } = person;
  const type = (label, text) => person.role('textbox', label).fill(text);

  await t.test(
    'a shell is there again after another tab, whose labels all fit a phone',
    async () => {
      const screen = page.locator('.xterm-rows');
      await person.visit('/nodes/web-1/terminal');
      await person.click('Open a shell');
      await person.sees(/[$#]/, screen);
      await page.keyboard.type('kept=$((6 * 7)); echo first-$kept\n');
      await person.sees('first-42', screen);
      await person.click('Jobs', 'link');
      await person.click('Terminal', 'link');
      await person.sees('first-42', screen);
      await page.keyboard.type('echo second-$kept; exit\n');
      await person.sees('second-42', screen);
      await person.role('link', 'Replay it').waitFor();
      const before = page.viewportSize();
      await page.setViewportSize(PHONE);
      const tabs = await person.role('navigation', 'This node').boundingBox();
      const last = await person.role('link', 'Terminal').boundingBox();
      assert(last.x + last.width <= tabs.x + tabs.width, 'the last tab is cut off');
      await page.setViewportSize(before);
    },
  );

  await t.test('a step’s variables hold spaces and commas, and are there after Back', async () => {
    const env = 'JAVA_OPTS=-Xmx1g -Dfoo=bar\nHOSTS=a,b';
    await person.visit('/run/change?on=web-1');
    await person.role('combobox', 'Step 1').selectOption('run');
    await type('Command', `echo "$JAVA_OPTS|$HOSTS" >${fleet.path('env')}`);
    await person.unfold('More of this step');
    await type('Env', env);
    for (const kind of ['write', 'run']) await person.role('combobox', 'Step 1').selectOption(kind);
    await person.click('Preview on 1 node');
    await person.confirm('Approve');
    await person.sees('succeeded');
    assert.equal(fleet.read('env'), '-Xmx1g -Dfoo=bar|a,b\n');
    await page.goBack();
    await person.holds('Env', env);
  });

  await t.test('somebody who may approve only a part of a job is offered no decision', async () => {
    await fleet.addPerson('bob');
    await fleet.drover('grant', 'bob', 'operator', '--nodes', 'tier=web');
    await fleet.drover('policy', 'set', 'two', '--on', 'command');
    const { job } = await fleet.drover('run', 'web-1,db-1', '--detach', '--', 'true');
    const bob = await Person.arrive(t, fleet);
    await bob.go('/approvals');
    await bob.signIn('bob');
    await bob.sees('beyond your roles');
    await bob.click(/^Review/, 'link');
    await bob.sees('Your roles cover only a part of this job');
    assert.equal(await bob.page.getByRole('button', { name: /Approve|Deny/ }).count(), 0);
    await bob.inspect('beyond-roles');
    await fleet.drover('grant', 'bob', 'operator', '--nodes', 'db-1');
    await bob.confirm('Approve');
    await bob.sees('2 succeeded');
    assert.equal(new URL(bob.page.url()).pathname, `/jobs/${job}`);
    await fleet.drover('policy', 'delete', 'two');
  });

  const { job: change } = await fleet.drover(
    'file',
    'web-*',
    'write',
    fleet.path('{{node}}.conf'),
    '--content',
    'x',
    '--yes',
  );
  await fleet.end('web-3');

  await t.test(
    'a job is repeated as it was on the nodes that failed or were never reached',
    async () => {
      const script = '[ $DROVER_NODE = web-1 ] && echo "$HOSTS"';
      await person.visit('/run/command?on=web-*');
      await person.sees('1 offline');
      await type('Command', script);
      await person.unfold('User, time limit and batches');
      await type('Variables, one to a line', 'HOSTS=a,b c');
      await person.click('Run on 3 nodes');
      await person.sees('a,b c', person.role('article', 'web-1'));
      await person.sees(
        'the node is offline; try again once it is back',
        person.role('article', 'web-3'),
      );
      const results = new URL(page.url()).pathname;
      await person.click('Run', 'link');
      await person.holds('Servers', 'web-*');
      await person.holds('Command', script);
      await type('Command', 'something else');

      await person.visit(results);
      await person.click('Run on the failed', 'link');
      await person.sees('2 nodes, 1 offline: web-[2-3]');
      await person.holds('Command', script);
      assert.match(await person.command(), /--env 'HOSTS=a,b c'/);
      await person.click('Run', 'link');
      await person.holds('Command', 'something else');

      const { job } = await fleet.attempt(
        'file',
        'web-1',
        'edit',
        fleet.path('absent'),
        '--old',
        'a',
        '--new',
        '',
        '--yes',
      );
      await person.visit(`/jobs/${job}`);
      await person.click('Run on the failed', 'link');
      await person.holds('Path', fleet.path('absent'));
      await person.holds('Old', 'a');
    },
  );

  await t.test(
    'but not where it would be refused again, nor as something that it was not',
    async () => {
      const sum = createHash('sha256').update('older').digest('hex');
      const edit = await fleet.attempt(
        'file',
        'web-1,web-3',
        'write',
        fleet.path('{{node}}.conf'),
        '--content',
        'y',
        '--if-sha256',
        sum,
        '--yes',
      );
      await person.visit(`/jobs/${edit.job}`);
      await person.click('Run on the failed', 'link');
      await person.sees('1 node, 1 offline: web-3');

      writeFileSync(fleet.path('fails.sh'), 'exit 1\n');
      const unlike = [
        ['ran a script file', '--script', fleet.path('fails.sh'), '--', 'an argument'],
        ['has a variable of several lines', '--env', 'A=1\nB=2', '--', 'false'],
      ];
      for (const [why, ...words] of unlike) {
        await person.visit(`/jobs/${(await fleet.attempt('run', 'web-1', ...words)).job}`);
        await person.click('Run on the failed', 'link');
        await person.sees(`That job ${why}, so it is not filled in.`);
        await person.holds('Command', '');
      }
    },
  );

  await t.test('a shell that never opened offers no replay', async () => {
    for (const [node, user, why] of [
      ['web-3', '', 'the node is offline'],
      ['web-2', 'nobody-at-all', 'on this node; check the user'],
    ]) {
      await person.visit(`/nodes/${node}/terminal`);
      await person.role('heading', node).waitFor();
      await type('As user', user);
      await person.click('Open a shell');
      await person.sees(why);
      assert.equal(await page.getByRole('link', { name: /Replay/ }).count(), 0);
      await person.visit(`/jobs/${new URL(page.url()).searchParams.get('job')}`);
      await person.sees('What was asked');
      assert.equal(await page.getByRole('link', { name: /Replay/ }).count(), 0);
    }
  });

  await t.test('an undo names the node that it cannot reach', async () => {
    await fleet.drover('revoke', 'web-3');
    await person.visit(`/jobs/${change}`);
    await person.click('Undo');
    await person.sees(
      'It is taken back on 2 nodes: web-[1-2]. It stays on web-3, which has left the fleet.',
    );
    await person.submit('Preview');
    await person.sees('2 nodes will change');
  });

  await t.test(
    'an error names its cause, and no flag or command that the console has a screen for',
    async () => {
      await person.visit('/run/command?on=nothing');
      await type('Command', 'true');
      await person.click('Run');
      await person.sees('no server matches nothing; Fleet lists names and labels');
      await type('Servers', 'web-1,wbe-2');
      await type('In folder', '/absent; rm --force it; `drover nodes` lists them; or so');
      await person.click('Run on 1 node');
      await person.sees('wbe-2 in the selector fits no node');
      await person.sees(
        /cannot enter "\/absent; rm --force it; drover nodes lists them; or so".*; check the folder$/,
      );
      await person.visit('/');
      await person.click('Add a node');
      for (const number of ['1.5', '-1', '99999999999']) {
        await type('How many may join', number);
        await page.keyboard.press('Enter');
        await person.sees('Give a whole number');
      }
      await person.submit('Cancel');
    },
  );
});
