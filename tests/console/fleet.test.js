import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { release } from 'node:os';
import { test } from 'node:test';

import { eventually, Fleet } from '../harness/fleet.js';
import { HOSTILE, Person, SPELLED } from '../harness/person.js';

const names = (person) => person.page.locator('td.lead a').allTextContents();
const lists = (person, expected) =>
  eventually(`it lists ${expected}`, async () => String(await names(person)) === expected);

test('the fleet is filtered as one types, grows by a copied command, and follows others', async (t) => {
  const fleet = await Fleet.start(t, ['web-2', 'web-10', 'db-1']);
  const person = await Person.owner(t, fleet);
  await lists(person, 'db-1,web-2,web-10');
  await person.fill('Selector', 'eb');
  await lists(person, 'web-2,web-10');
  await person.fill('Selector', 'tier=web,!web-10');
  await lists(person, 'web-2');
  assert.match(
    (await fleet.run('home', 'bash', ['-c', await person.command()])).stdout,
    /^NAME.*\nweb-2 .*\n$/,
  );
  await person.page.reload();
  await lists(person, 'web-2');
  await person.fill('Selector', 'web-[');
  await person.sees('No node matches');
  await person.fill('Selector', '');

  await person.press('Add a node');
  await person.fill('Labels', 'env=prod');
  await person.inspect('add-node');
  await person.press('Make the command');
  assert.match(
    await person.role('group', 'The line that installs the agent').innerText(),
    /install\.sh/,
  );
  await person
    .role('group', 'The command to run on the node')
    .getByRole('button', { name: 'Copy' })
    .press('Enter');
  const [variable, program, ...flags] = (
    await eventually('it is copied', () =>
      person.page.evaluate(() => navigator.clipboard.readText()),
    )
  ).split(' ');
  assert.equal(program, 'drover-agent');
  await person.submit('Done');
  await fleet.launch('new', 'new', ['env', variable, program, ...flags, '--json', '--name', 'new']);
  await person.role('link', 'env=prod').waitFor();

  await fleet.run('db-1', 'drover', ['pause']);
  await person.role('row', /db-1.*paused/).waitFor();
  await fleet.end('web-10');
  await person.role('row', /web-10.*offline/).waitFor();
  await person.inspect('fleet');

  await person.follow('new');
  await person.press('Rename');
  await person.fill('New name', 'db-1');
  await person.press('Rename');
  await person.role('alert').waitFor();
  await person.fill('New name', 'db-2');
  await person.submit('Rename');
  await person.page.waitForURL(/nodes\/db-2/);
  await person.confirm('Revoke');
  await lists(person, 'db-1,web-2,web-10');
});

test('the fleet shows the columns and the order that one picks, as the command beside it does', async (t) => {
  const fleet = await Fleet.start(t, ['web-2', 'web-10', 'db-1']);
  const person = await Person.owner(t, fleet);
  await person.role('row', /web-2.*127\.\d+\./).waitFor();
  await person.unfold('Columns and order');
  await person.press('kernel', 'checkbox', 'Space');
  await person.role('cell', release()).waitFor();
  await person.press('Name');
  await person.press('Name');
  await lists(person, 'web-10,web-2,db-1');
  await person.inspect('fleet-columns');
  await person.fill('Selector', 'tier=web|mail,cores>=1');
  await lists(person, 'web-10,web-2');
  await person.page.reload();
  await lists(person, 'web-10,web-2');
  assert.match(
    (await fleet.run('home', 'bash', ['-c', await person.command()])).stdout,
    /^NAME.*KERNEL.*\nweb-10 .*\nweb-2 .*\n$/,
  );

  writeFileSync(fleet.path('app.log'), 'started\nbind failed\n');
  await person.go('/nodes/db-1/looks?at=logs');
  await person.fill('Of one service or file', fleet.path('app.log'));
  await person.press('Look');
  await person.sees('bind failed');
  await person.choose('Look at', 'services');
  await person.press('Only those that have failed', 'checkbox', 'Space');
  await person.press('Look');
  await eventually(
    'it asks for those',
    async () => (await person.command()) === 'drover look db-1 services --failed',
  );
});

test('a page says that the relay is away, and recovers by itself', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const person = await Person.ownerOverTls(t, fleet);
  await lists(person, 'web-1');
  await fleet.end('home', 'SIGKILL');
  await person.sees('Reconnecting to the relay');
  await lists(person, 'web-1');
  await person.follow('History');
  await person.sees('No answer from the relay');
  await person.inspect('away');
  await fleet.startRelay();
  await person.sees('No jobs yet');
  await person.page.getByText('Reconnecting').waitFor({ state: 'detached' });
  await fleet.drover('run', 'web-1', '--wait-online', '1m', '--', 'true');
  await person.role('row', /run true.*1 succeeded/).waitFor();
  await person.go('/no/such/thing');
  await person.sees('There is no such screen');
  await person.go('/jobs/j_000000000000');
  await person.sees('Not found');
});

test('names and labels stay text, even those that no relay would have let in', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  await fleet.tamper(
    `UPDATE nodes SET name = '${HOSTILE}', admin_labels = '${JSON.stringify({ [HOSTILE]: HOSTILE })}'`,
  );
  const person = await Person.owner(t, fleet);
  await lists(person, SPELLED);
  await person.role('link', `${SPELLED}=${SPELLED}`).waitFor();
  await person.inspect('hostile-fleet');
  await fleet.drover('run', 'all', '--wait-online', '1m', '--', 'true');
  await person.follow('History');
  await person.follow('run true');
  await person.role('heading', SPELLED).waitFor();
  await person.follow('Audit');
  await person.sees(SPELLED);
  await person.inspect('hostile-audit');
});
