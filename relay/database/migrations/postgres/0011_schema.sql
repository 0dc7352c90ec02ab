-- The tables that SQLite has after its migration of this number, which says what the columns mean.
-- Every integer is a BIGINT, and the columns are in the same order.

CREATE TABLE authority_secret (id BIGINT PRIMARY KEY CHECK (id = 1), secret TEXT NOT NULL);

CREATE TABLE people (
    id TEXT PRIMARY KEY, name TEXT COLLATE "C" NOT NULL UNIQUE, password_hash TEXT NOT NULL,
    group_names TEXT NOT NULL DEFAULT '[]', confirmed_at BIGINT, active BOOLEAN NOT NULL DEFAULT TRUE,
    removed BOOLEAN NOT NULL DEFAULT FALSE, issuer TEXT, subject TEXT, UNIQUE (issuer, subject)
);

CREATE TABLE sign_ins (
    id TEXT PRIMARY KEY, person_id TEXT NOT NULL REFERENCES people, family_hash TEXT NOT NULL UNIQUE,
    refresh_hash TEXT NOT NULL, refreshed_at BIGINT NOT NULL, ended TEXT, voucher TEXT, vouched_at BIGINT, parent TEXT,
    scope TEXT NOT NULL DEFAULT 'node' CHECK (scope IN ('operator', 'node', 'model'))
);
CREATE INDEX sign_ins_of_person ON sign_ins (person_id);

CREATE TABLE spent_refresh_tokens (hash TEXT PRIMARY KEY, spent_at BIGINT NOT NULL);

CREATE TABLE authorisation_codes (
    hash TEXT PRIMARY KEY, person_id TEXT NOT NULL REFERENCES people, scope TEXT NOT NULL, challenge TEXT NOT NULL,
    redirect_uri TEXT NOT NULL, expires_at BIGINT NOT NULL, spent BOOLEAN NOT NULL DEFAULT FALSE, sign_in TEXT,
    how TEXT NOT NULL DEFAULT 'a password', voucher TEXT, parent TEXT
);

CREATE TABLE totp_keys (
    person_id TEXT PRIMARY KEY REFERENCES people, secret BYTEA NOT NULL, confirmed BOOLEAN NOT NULL DEFAULT FALSE,
    last_step BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE provider_clients (terms TEXT PRIMARY KEY, client_id TEXT NOT NULL);

CREATE TABLE bookmarks (person_id TEXT PRIMARY KEY REFERENCES people, list TEXT NOT NULL, version TEXT NOT NULL);

CREATE TABLE relay (id TEXT PRIMARY KEY, reset_secret BYTEA NOT NULL);
-- Several relays may start on an empty database at once.
CREATE UNIQUE INDEX one_relay ON relay ((TRUE));

CREATE TABLE nodes (
    id TEXT COLLATE "C" PRIMARY KEY, public_key BYTEA NOT NULL UNIQUE, name TEXT NOT NULL, kind BIGINT NOT NULL,
    owner_id TEXT, owner_name TEXT, admin_labels TEXT NOT NULL, facts BYTEA NOT NULL, ephemeral_ms BIGINT NOT NULL,
    last_seen_ms BIGINT NOT NULL, absence TEXT NOT NULL, revoked BOOLEAN NOT NULL, lease_sign_in TEXT NOT NULL,
    lease_holder TEXT NOT NULL, lease_until_ms BIGINT NOT NULL, admins_only BOOLEAN NOT NULL, noted BIGINT NOT NULL
);

CREATE TABLE invites (
    secret_hash BYTEA PRIMARY KEY, created_by TEXT NOT NULL, uses_left BIGINT NOT NULL, expires_ms BIGINT NOT NULL,
    labels TEXT NOT NULL, ephemeral_ms BIGINT NOT NULL, beside_relay BOOLEAN NOT NULL
);

CREATE TABLE jobs (
    id TEXT COLLATE "C" PRIMARY KEY, operator TEXT NOT NULL, selector TEXT NOT NULL, summary TEXT NOT NULL,
    nodes BIGINT NOT NULL, pace BYTEA NOT NULL, created_ms BIGINT NOT NULL, wait_online_ms BIGINT NOT NULL,
    finished_ms BIGINT, cancelled BOOLEAN NOT NULL DEFAULT FALSE, body BYTEA NOT NULL, paused BOOLEAN NOT NULL,
    mandate BYTEA NOT NULL, awaits_review BOOLEAN NOT NULL, tally TEXT
);
CREATE INDEX jobs_by_age ON jobs (created_ms);

CREATE TABLE attempts (
    job TEXT COLLATE "C" NOT NULL REFERENCES jobs ON DELETE CASCADE, step BIGINT NOT NULL,
    node TEXT COLLATE "C" NOT NULL, node_name TEXT NOT NULL, position BIGINT NOT NULL, sequence BIGINT NOT NULL,
    state TEXT NOT NULL, deadline_ms BIGINT NOT NULL, process BIGINT NOT NULL, outcome BIGINT NOT NULL,
    late BOOLEAN NOT NULL, report BYTEA NOT NULL, progress BYTEA NOT NULL, PRIMARY KEY (job, step, node)
);
CREATE INDEX attempts_by_sequence ON attempts (job, sequence);
CREATE INDEX open_attempts ON attempts (job) WHERE state <> 'closed';

CREATE TABLE audit (
    id BIGINT PRIMARY KEY, at_ms BIGINT NOT NULL, actor TEXT NOT NULL, action TEXT NOT NULL, subject TEXT NOT NULL,
    detail TEXT NOT NULL, nodes TEXT NOT NULL, hash TEXT NOT NULL
);

CREATE TABLE rollouts (
    job TEXT COLLATE "C" PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, stage BIGINT NOT NULL, rollout BYTEA NOT NULL
);

CREATE TABLE vault_methods (name TEXT PRIMARY KEY, method BYTEA NOT NULL);

CREATE TABLE secrets (number BIGINT PRIMARY KEY, sealed BYTEA NOT NULL);

CREATE TABLE access (kind TEXT NOT NULL, key TEXT NOT NULL, message BYTEA NOT NULL, PRIMARY KEY (kind, key));

CREATE TABLE recordings (
    job TEXT COLLATE "C" PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, node TEXT NOT NULL,
    taken BIGINT NOT NULL DEFAULT 0, bytes BIGINT NOT NULL DEFAULT 0, sha256 TEXT NOT NULL DEFAULT '',
    shortfall TEXT NOT NULL DEFAULT '', live BOOLEAN NOT NULL DEFAULT TRUE
);

CREATE TABLE recording_pieces (
    job TEXT COLLATE "C" NOT NULL REFERENCES recordings ON DELETE CASCADE, start BIGINT NOT NULL, lines BYTEA NOT NULL,
    PRIMARY KEY (job, start)
);

CREATE TABLE conversations (
    id TEXT PRIMARY KEY, person TEXT NOT NULL, token TEXT NOT NULL, updated_ms BIGINT NOT NULL, answering TEXT,
    message BYTEA NOT NULL
);
CREATE INDEX conversations_by_person ON conversations (person, updated_ms);

CREATE TABLE chat_entries (
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE, number BIGINT NOT NULL,
    message BYTEA NOT NULL, PRIMARY KEY (conversation, number)
);

CREATE TABLE model_providers (name TEXT COLLATE "C" PRIMARY KEY, message BYTEA NOT NULL);

CREATE TABLE files (path TEXT PRIMARY KEY, contents BYTEA NOT NULL);

-- Only a cluster has these two. Their times are the database's, so that no relay's clock matters.

CREATE TABLE leadership (epoch BIGINT NOT NULL, member TEXT NOT NULL, until TIMESTAMPTZ NOT NULL);
INSERT INTO leadership VALUES (0, '', '-infinity');

-- One row for each running relay.
CREATE TABLE members (id TEXT PRIMARY KEY, public_url TEXT NOT NULL, peer_url TEXT NOT NULL, until TIMESTAMPTZ NOT NULL);
