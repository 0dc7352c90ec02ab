-- The built-in authority. Times are Unix milliseconds by the relay's clock.

-- One row. The keys for access tokens, tickets and refresh tokens derive from it.
CREATE TABLE authority_secret (
    id     INTEGER PRIMARY KEY CHECK (id = 1),
    secret TEXT NOT NULL
);

CREATE TABLE people (
    id            TEXT PRIMARY KEY,
    name          TEXT NOT NULL UNIQUE,
    password_hash TEXT NOT NULL
);

CREATE TABLE sign_ins (
    id           TEXT PRIMARY KEY,
    person_id    TEXT NOT NULL REFERENCES people (id),
    scope        TEXT NOT NULL CHECK (scope IN ('operator', 'node')),
    -- Of the part that all its refresh tokens share, so that an old one is recognised without being kept.
    family_hash  TEXT NOT NULL UNIQUE,
    -- Of the one refresh token that has not been used.
    refresh_hash TEXT NOT NULL,
    refreshed_at BIGINT NOT NULL,
    -- Why it ended; NULL while it lives.
    ended        TEXT
);

-- Needed only while a repeat still gets the same successor.
CREATE TABLE spent_refresh_tokens (
    hash     TEXT PRIMARY KEY,
    spent_at BIGINT NOT NULL
);

CREATE TABLE authorisation_codes (
    hash         TEXT PRIMARY KEY,
    person_id    TEXT NOT NULL REFERENCES people (id),
    scope        TEXT NOT NULL,
    challenge    TEXT NOT NULL,
    redirect_uri TEXT NOT NULL,
    expires_at   BIGINT NOT NULL,
    spent        BOOLEAN NOT NULL DEFAULT FALSE,
    -- What it was exchanged for, which a replay ends.
    sign_in      TEXT
);
