-- SQLite's migration of this number says what the columns mean.
ALTER TABLE invites ADD COLUMN maker_person TEXT NOT NULL DEFAULT '';
ALTER TABLE invites ADD COLUMN maker_token TEXT NOT NULL DEFAULT '';
ALTER TABLE invites ADD COLUMN revoked BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE invites ADD COLUMN created_ms BIGINT NOT NULL DEFAULT 0;

UPDATE invites SET created_ms = made.at_ms
FROM (
    SELECT at_ms, actor, substr(detail, strpos(detail, 'until ') + 6, 19) AS expiry FROM audit WHERE action = 'invite'
) AS made
WHERE made.actor = invites.created_by
AND made.expiry = to_char(to_timestamp(invites.expires_ms / 1000) AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS');
