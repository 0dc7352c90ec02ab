-- Times are Unix milliseconds. Blobs named after a message hold its protobuf encoding.

CREATE TABLE relay (
    id           TEXT PRIMARY KEY,
    reset_secret BLOB NOT NULL
);

-- A revoked node keeps its row, so that its key stays refused.
CREATE TABLE nodes (
    id           TEXT PRIMARY KEY,
    public_key   BLOB NOT NULL UNIQUE,
    name         TEXT NOT NULL,
    kind         INTEGER NOT NULL,
    owner_id     TEXT,
    owner_name   TEXT,
    admin_labels TEXT NOT NULL,
    facts        BLOB NOT NULL,
    ephemeral_ms BIGINT NOT NULL,
    last_seen_ms BIGINT NOT NULL,
    absence      TEXT NOT NULL,
    revoked      BOOLEAN NOT NULL
);

CREATE TABLE invites (
    secret_hash  BLOB PRIMARY KEY,
    created_by   TEXT NOT NULL,
    uses_left    BIGINT NOT NULL,
    expires_ms   BIGINT NOT NULL,
    labels       TEXT NOT NULL,
    ephemeral_ms BIGINT NOT NULL
);

CREATE TABLE jobs (
    id             TEXT PRIMARY KEY,
    operator       TEXT NOT NULL,
    selector       TEXT NOT NULL,
    summary        TEXT NOT NULL,
    nodes          BIGINT NOT NULL,
    pace           BLOB NOT NULL,
    created_ms     BIGINT NOT NULL,
    wait_online_ms BIGINT NOT NULL,
    finished_ms    BIGINT,
    cancelled      BOOLEAN NOT NULL DEFAULT FALSE,
    body           BLOB NOT NULL
);
CREATE INDEX jobs_by_age ON jobs (created_ms);

CREATE TABLE attempts (
    job         TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    step        INTEGER NOT NULL,
    node        TEXT NOT NULL,
    node_name   TEXT NOT NULL,
    position    BIGINT NOT NULL,
    -- Rises with each change within a job, so that a watcher can resume.
    sequence    BIGINT NOT NULL,
    -- held, queued, sent or lost while the relay still expects something; then closed.
    state       TEXT NOT NULL,
    -- Queued: when to give up. Sent or lost: the start deadline, by the node's clock.
    deadline_ms BIGINT NOT NULL,
    process     BIGINT NOT NULL,
    outcome     INTEGER NOT NULL,
    late        BOOLEAN NOT NULL,
    report      BLOB NOT NULL,
    PRIMARY KEY (job, step, node)
);
CREATE INDEX attempts_by_sequence ON attempts (job, sequence);
CREATE INDEX open_attempts ON attempts (job) WHERE state <> 'closed';

CREATE TABLE audit (
    id      INTEGER PRIMARY KEY,
    at_ms   BIGINT NOT NULL,
    actor   TEXT NOT NULL,
    action  TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail  TEXT NOT NULL
);
