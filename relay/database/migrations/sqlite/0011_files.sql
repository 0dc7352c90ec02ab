-- What every relay of a fleet must have alike, and a backup too: `keys.json`, and copies of files in the home.
CREATE TABLE files (
    path     TEXT PRIMARY KEY,
    contents BLOB NOT NULL
);
