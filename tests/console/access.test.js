import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { eventually, Fleet } from '../harness/fleet.js';
import { HOSTILE, Person } from '../harness/person.js';

test('an admin lets somebody in, whose open page follows their rights', async (t) => {
  const fleet = await Fleet.start(t, ['web-1', 'db-1']);
  const [owner, ada] = [await Person.owner(t, fleet), await Person.arrive(t, fleet)];
  await owner.follow('Access');
  await owner.press('Add a person');
  await owner.fill('Name', 'ada');
  await owner.press('Add');
  const password = await owner.role('group', 'The password').locator('code').textContent();
  await owner.submit('Done');
  await ada.go('/');
  await ada.signIn('ada', password);
  await ada.sees('You have no role yet');

  await owner.follow('Roles');
  await owner.press('Set a role');
  await owner.fill('Name', 'runner');
  await owner.press('command', 'checkbox', 'Space');
  await owner.inspect('set-role');
  assert.equal(await owner.command(), 'drover role set runner --allow look,command');
  await owner.submit('Set');
  await owner.sees('look, command on all');
  await owner.inspect('roles');
  await owner.press('Set a role');
  await owner.fill('Name', 'Runner');
  await owner.press('Set');
  await owner.sees('The role runner exists, and allows look, command on all.');
  await owner.submit('Cancel');
  const { roles } = await fleet.drover('role', 'list');
  assert.deepEqual(roles.find((role) => role.name === 'runner').rules[0].classes, [
    'look',
    'command',
  ]);
  await owner.follow('People');
  await owner.press('Grant ada a role');
  await owner.choose('Role', 'runner');
  await owner.fill('On nodes', 'tier=web');
  await owner.submit('Grant');
  await owner.sees('runner on tier=web');
  await owner.inspect('people');
  await ada.role('link', 'web-1').waitFor();
  assert.equal(await ada.page.getByText('db-1').count(), 0);

  for (const path of [
    '/secrets',
    '/audit',
    '/access/people',
    '/access/invites',
    '/access/policies',
    '/wall',
    '/run/change',
    '/nodes/web-1/terminal',
  ]) {
    await ada.go(path);
    await ada.sees('Your roles do not allow this');
  }
  await ada.inspect('forbidden');
  await ada.go('/nodes/db-1');
  await ada.sees('No such node');
  await fleet.drover('grant', 'ada', 'viewer', '--nodes', 'db-1');
  await ada.sees('Kernel');
  await ada.follow('Run here');
  await ada.fill('Command', 'true');
  await ada.press('Run on 1 node');
  await ada.sees(/do not allow command on db-1/);

  // A page that is only open asks for nothing, so it cannot fill the audit log.
  const entries = async () => (await fleet.drover('audit', '--limit', '0')).entries.length;
  await eventually('its looks have ended', async () =>
    (await fleet.drover('jobs')).jobs.every((job) => job.finished),
  );
  const before = await entries();
  await sleep(2000);
  assert.equal(await entries(), before);

  await fleet.drover('role', 'set', 'runner', '--add', '--allow', 'audit');
  await fleet.drover('grant', 'ada', 'runner');
  await ada.follow('Audit');
  await ada.role('row', /set_role.*audit on all/).waitFor();
  await fleet.drover('ungrant', 'ada', 'runner', '--nodes', 'all');
  await ada.go('/run');

  await ada.follow('Command');
  await owner.follow('Grants');
  await owner.confirm('Take runner from ada', 'Take it away');
  await ada.sees('Your roles do not allow this');
  await owner.follow('People');
  await owner.press('Manage ada');
  await owner.choose('What to do', 'disable');
  await owner.submit('Do it');
  await ada.sees('this account has been disabled');
});

test('tokens, policies and secrets are made and ended, and the audit log has it', async (t) => {
  const fleet = await Fleet.start(t, ['web-1']);
  const owner = await Person.owner(t, fleet);
  await owner.go('/access/tokens');
  await owner.press('Make a token');
  await owner.fill('Name', 'ci');
  await owner.press('Make it');
  const token = await owner.role('group', 'The token').locator('code').textContent();
  const byToken = async () =>
    (await fleet.run('ci', 'env', [`DROVER_TOKEN=${token}`, 'drover', 'nodes'])).code;
  await owner.submit('Done');
  assert.equal(await byToken(), 0);
  await owner.inspect('tokens');
  await owner.confirm('Revoke ci', 'Revoke');
  assert.equal(await byToken(), 4);

  const invite = await fleet.drover('invite', '--uses', '3', '--label', 'env=prod');
  await owner.follow('Invites');
  await owner.role('row', /owner 3 env=prod/).waitFor();
  await owner.inspect('invites');
  await owner.confirm(`Revoke ${invite.id}`, 'Revoke');
  await owner.sees('No invite is open');
  assert.equal((await fleet.attemptIn('late', 'agent', '--join', invite.token)).code, 4);

  await owner.follow('Policies');
  await owner.press('Set a policy');
  await owner.fill('Name', 'prod');
  await owner.submit('Set');
  await owner.role('row', /prod change all/).waitFor();
  await owner.press('Set a policy');
  await owner.fill('Name', 'prod');
  await owner.fill('Webhook', 'https://chat.example/hook');
  await owner.press('Set');
  await owner.sees('The policy prod exists, and covers change on all.');
  assert.equal((await fleet.drover('policy', 'list')).policies[0].webhook, null);
  await owner.press('Replace what is there', 'checkbox', 'Space');
  await owner.press('Set');
  await owner.sees('It replaced the policy prod, which covered change on all.');
  assert.match(
    await owner.role('group', 'The webhook’s secret').locator('code').textContent(),
    /^whsec_/,
  );
  await owner.submit('Done');
  await owner.confirm('Delete the policy prod', 'Delete');
  await owner.sees('No policies yet');

  await owner.follow('Secrets');
  await owner.press('Set a secret');
  await owner.fill('Name', 'api_key');
  await owner.fill('For nodes', 'tier=web');
  await owner.fill('Value', HOSTILE);
  assert.doesNotMatch(await owner.command(), /img/);
  await owner.submit('Keep it');
  await owner.role('row', /api_key tier=web web-1/).waitFor();
  await owner.inspect('secrets');
  await owner.press('Reveal api_key');
  await owner.press('Reveal');
  assert.equal(await owner.role('group', 'The value').locator('code').textContent(), HOSTILE);
  await owner.submit('Done');
  await owner.press('Set a secret');
  await owner.fill('Name', 'api_key');
  await owner.fill('For nodes', 'web-1');
  await owner.press('Keep it');
  await owner.sees('Give a value, or tick');
  await owner.fill('Value', 'for-one-node');
  await owner.press('Keep it');
  await owner.sees('The secret api_key has a value for tier=web.');
  assert.equal((await fleet.drover('secret', 'list')).secrets.length, 1);
  await owner.press('Replace what is there', 'checkbox', 'Space');
  await owner.press('Keep it');
  await owner.sees(/on web-1 it replaces another value/);
  await owner.submit('Done');
  await owner.press('Delete api_key for web-1');
  await owner.sees('On web-1 an older value is then in use again.');
  await owner.submit('Delete');
  await owner.press('Delete api_key');
  await owner.sees('On web-1, changes that name it fail from then on.');
  await owner.submit('Delete');
  await owner.sees('No secrets yet');

  await owner.follow('Audit');
  await owner.role('row', /reveal.*api_key/).waitFor();
  await owner.inspect('audit');
  await owner.press('Export');
  const [download] = await Promise.all([
    owner.page.waitForEvent('download'),
    owner.submit('Download'),
  ]);
  assert.match(readFileSync(await download.path(), 'utf8'), /one-click link/);
  await fleet.drover('audit', '--verify', await download.path());
  await owner.fill('Action', 'job');
  await owner.sees('No entry matches');
  const { job } = await fleet.drover('run', 'web-1', '--', 'uptime');
  await owner.role('row', /run uptime/).waitFor();
  await owner.fill('Before (UTC)', 'yesterday');
  await owner.sees('Write a date as');
  await owner.fill('Before (UTC)', '2001-01-01');
  await owner.sees('No entry matches');
  await owner.fill('Before (UTC)', '');
  await owner.fill('Action', '');
  await owner.fill('Job', job);
  await owner.role('row', /job_end/).waitFor();
});
