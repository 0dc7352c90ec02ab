-- Whose invite it is, by id. The relay fills these in for earlier invites, from the name in `created_by`.
ALTER TABLE invites ADD COLUMN maker_person TEXT NOT NULL DEFAULT '';
ALTER TABLE invites ADD COLUMN maker_token TEXT NOT NULL DEFAULT '';
ALTER TABLE invites ADD COLUMN revoked BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE invites ADD COLUMN created_ms BIGINT NOT NULL DEFAULT 0;

-- Only the audit log knows when an earlier invite was made, which tells two tokens of one name apart.
UPDATE invites SET created_ms = made.at_ms
FROM (
    SELECT at_ms, actor, substr(detail, instr(detail, 'until ') + 6, 19) AS expiry FROM audit WHERE action = 'invite'
) AS made
WHERE made.actor = invites.created_by
AND made.expiry = strftime('%Y-%m-%dT%H:%M:%S', invites.expires_ms / 1000, 'unixepoch');
