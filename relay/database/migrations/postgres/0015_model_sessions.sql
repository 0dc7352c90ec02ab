-- SQLite's migration of this number says what the tables hold.
CREATE TABLE model_readers (session TEXT PRIMARY KEY);

CREATE TABLE model_origins (
    job TEXT PRIMARY KEY,
    session TEXT NOT NULL,
    origin TEXT NOT NULL,
    approved BOOLEAN NOT NULL
);
CREATE INDEX model_origins_by_session ON model_origins (session);
