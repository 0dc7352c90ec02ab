-- Each `message` is the protobuf message of the table's name in assistant.proto.

CREATE TABLE conversations (
    id         TEXT PRIMARY KEY,
    person     TEXT NOT NULL,
    -- The token that started it, or empty.
    token      TEXT NOT NULL,
    updated_ms BIGINT NOT NULL,
    -- While an answer is under way: the JSON of whom it acts for.
    answering  TEXT,
    message    BLOB NOT NULL
);

CREATE INDEX conversations_by_person ON conversations (person, updated_ms);

CREATE TABLE chat_entries (
    conversation TEXT NOT NULL REFERENCES conversations (id) ON DELETE CASCADE,
    number       BIGINT NOT NULL,
    message      BLOB NOT NULL,
    PRIMARY KEY (conversation, number)
);

CREATE TABLE model_providers (
    name    TEXT PRIMARY KEY,
    message BLOB NOT NULL
);

-- A sign-in can be a model's. SQLite changes a check only with its column.
ALTER TABLE sign_ins RENAME COLUMN scope TO old_scope;
ALTER TABLE sign_ins ADD COLUMN scope TEXT NOT NULL DEFAULT 'node' CHECK (scope IN ('operator', 'node', 'model'));
UPDATE sign_ins SET scope = old_scope;
ALTER TABLE sign_ins DROP COLUMN old_scope;
