-- Roles, grants, tokens and policies, each as the protobuf message that `kind` names.
CREATE TABLE access (
    kind    TEXT NOT NULL,
    key     TEXT NOT NULL,
    message BLOB NOT NULL,
    PRIMARY KEY (kind, key)
);

-- Whose job it is, what it needs and who has approved it. Only admins see a job that has none.
ALTER TABLE jobs ADD COLUMN mandate BLOB NOT NULL DEFAULT x'';
ALTER TABLE jobs ADD COLUMN awaits_review BOOLEAN NOT NULL DEFAULT FALSE;

-- The server that runs beside the relay can read its keys.
ALTER TABLE nodes ADD COLUMN admins_only BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE invites ADD COLUMN beside_relay BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE nodes SET admins_only = TRUE
WHERE kind = 1 AND id IN (SELECT subject FROM audit WHERE action = 'enrol' AND actor = 'relay');

-- Entries that have no hash are chained when the relay starts, if none has one.
ALTER TABLE audit ADD COLUMN nodes TEXT NOT NULL DEFAULT '';
ALTER TABLE audit ADD COLUMN hash TEXT NOT NULL DEFAULT '';

-- The last of a node's notes on work over the LAN that the audit log has.
ALTER TABLE nodes ADD COLUMN noted BIGINT NOT NULL DEFAULT 0;
