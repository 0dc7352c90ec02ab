-- A JSON list: what the person's provider last said, and when.
ALTER TABLE people ADD COLUMN group_names TEXT NOT NULL DEFAULT '[]';
ALTER TABLE people ADD COLUMN confirmed_at BIGINT;
ALTER TABLE people ADD COLUMN active BOOLEAN NOT NULL DEFAULT TRUE;
-- The row stays, with its name freed, so that its id is never given out again.
ALTER TABLE people ADD COLUMN removed BOOLEAN NOT NULL DEFAULT FALSE;
-- Who they are at a provider. Such a person's password_hash is empty.
ALTER TABLE people ADD COLUMN issuer TEXT;
ALTER TABLE people ADD COLUMN subject TEXT;
CREATE UNIQUE INDEX people_at_provider ON people (issuer, subject);

CREATE TABLE totp_keys (
    person_id TEXT PRIMARY KEY REFERENCES people (id),
    secret    BLOB NOT NULL,
    confirmed BOOLEAN NOT NULL DEFAULT FALSE,
    -- The time step of the last code accepted. No code up to it is accepted again.
    last_step BIGINT NOT NULL DEFAULT 0
);

-- How the person proved who they are, for the audit log.
ALTER TABLE authorisation_codes ADD COLUMN how TEXT NOT NULL DEFAULT 'a password';
-- The provider's tokens, as JSON, until the code is spent or the sign-in ends.
ALTER TABLE authorisation_codes ADD COLUMN voucher TEXT;
ALTER TABLE sign_ins ADD COLUMN voucher TEXT;
-- When the provider last vouched for it. NULL if it was made with a password.
ALTER TABLE sign_ins ADD COLUMN vouched_at BIGINT;
CREATE INDEX sign_ins_of_person ON sign_ins (person_id);

-- The clients that the relay has registered at UOA.
CREATE TABLE provider_clients (
    -- The issuer, and the registration as it was sent.
    terms     TEXT PRIMARY KEY,
    client_id TEXT NOT NULL
);

CREATE TABLE bookmarks (
    person_id TEXT PRIMARY KEY REFERENCES people (id),
    -- A JSON list.
    list      TEXT NOT NULL,
    -- Changes with each write, which must name the one that it replaces.
    version   TEXT NOT NULL
);
