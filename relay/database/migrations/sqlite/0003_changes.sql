-- A change's rows in `attempts` at step 0 are its nodes' results. Its other steps are previews,
-- applies, verifications and undos.
CREATE TABLE rollouts (
    job     TEXT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    stage   INTEGER NOT NULL,
    rollout BLOB NOT NULL
);

ALTER TABLE attempts ADD COLUMN progress BLOB NOT NULL DEFAULT x'';

-- Each holds the vault's key, wrapped for one way of opening it.
CREATE TABLE vault_methods (
    name   TEXT PRIMARY KEY,
    method BLOB NOT NULL
);

CREATE TABLE secrets (
    number BIGINT PRIMARY KEY,
    sealed BLOB NOT NULL
);

ALTER TABLE jobs ADD COLUMN paused BOOLEAN NOT NULL DEFAULT FALSE;
