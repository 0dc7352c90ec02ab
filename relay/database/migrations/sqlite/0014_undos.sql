-- Which job was submitted to take which back. Its attempts say where it did.
CREATE TABLE undos (
    undone TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    PRIMARY KEY (undone, job)
);
CREATE INDEX undos_by_job ON undos (job);

-- A dry run has no apply, which is the second of each node's four steps.
INSERT INTO undos
SELECT undone.id, later.id FROM jobs AS later JOIN jobs AS undone ON undone.id = substr(later.summary, 8)
WHERE later.summary LIKE 'revert %' AND undone.created_ms < later.created_ms
AND EXISTS (SELECT 1 FROM attempts WHERE attempts.job = later.id AND step % 4 = 2);
