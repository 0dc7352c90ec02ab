-- A shell's recording, which goes when its job does.
CREATE TABLE recordings (
    job       TEXT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    node      TEXT NOT NULL,
    -- How many of the node's parts are stored, and how many bytes they came to.
    taken     BIGINT NOT NULL DEFAULT 0,
    bytes     BIGINT NOT NULL DEFAULT 0,
    -- Empty until nothing more will be added.
    sha256    TEXT NOT NULL DEFAULT '',
    -- Why it is not the whole shell; empty if it is.
    shortfall TEXT NOT NULL DEFAULT '',
    -- The node may still be waiting for the relay.
    live      BOOLEAN NOT NULL DEFAULT TRUE
);

-- In order of their starts, the pieces are one file in asciicast v2.
CREATE TABLE recording_pieces (
    job   TEXT NOT NULL REFERENCES recordings ON DELETE CASCADE,
    start BIGINT NOT NULL,
    lines BLOB NOT NULL,
    PRIMARY KEY (job, start)
);
