-- The sessions of models that have read from servers.
CREATE TABLE model_readers (session TEXT PRIMARY KEY);

-- The origins, as HOST:PORT, that such a session has asked to open, and the job that asked.
CREATE TABLE model_origins (
    job TEXT PRIMARY KEY,
    session TEXT NOT NULL,
    origin TEXT NOT NULL,
    approved BOOLEAN NOT NULL
);
CREATE INDEX model_origins_by_session ON model_origins (session);
