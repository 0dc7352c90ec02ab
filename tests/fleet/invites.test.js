import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Fleet } from '../harness/fleet.js';

/**
 * Puts the table back as it was before invites knew their makers, so that the relay migrates it
 * again.
 */
const BEFORE_MAKERS = `
  ALTER TABLE invites DROP COLUMN maker_person;
  ALTER TABLE invites DROP COLUMN maker_token;
  ALTER TABLE invites DROP COLUMN revoked;
  ALTER TABLE invites DROP COLUMN created_ms;
  DELETE FROM _sqlx_migrations WHERE version = 12;`;

test('invites that were stored with only a name keep working, and end with their makers', async (t) => {
  const fleet = await Fleet.start(t);
  let days = 0;
  const inviteByToken = async () => {
    const { token } = await fleet.drover('token', 'create', '--role', 'admin', '--name', 'ci');
    return JSON.parse(
      (
        await fleet.run('ci', 'env', [
          `DROVER_TOKEN=${token}`,
          'drover',
          '--json',
          'invite',
          '--expires',
          `${++days}d`,
        ])
      ).stdout,
    );
  };
  const byOwner = await fleet.drover('invite', '--uses', '2');
  const byOldToken = await inviteByToken();
  await fleet.drover('token', 'revoke', 'ci');
  const byNewToken = await inviteByToken();
  await fleet.tamper(BEFORE_MAKERS);

  const open = async () => (await fleet.drover('invites')).invites.map((invite) => invite.id);
  assert.deepEqual(await open(), [byOwner.id, byNewToken.id]);
  assert.match(
    (await fleet.attemptIn('late', 'agent', '--join', byOldToken.token)).error.message,
    /revoked/,
  );
  await fleet.serve('web', ['agent', '--join', byOwner.token, '--name', 'web']);
  await fleet.drover('invites', 'revoke', byOwner.id);
  await fleet.drover('token', 'revoke', 'ci');
  assert.deepEqual(await open(), []);
});
