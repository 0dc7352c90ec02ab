-- A JSON list: what the person's provider last said.
ALTER TABLE people ADD COLUMN group_names TEXT NOT NULL DEFAULT '[]';
ALTER TABLE people ADD COLUMN active BOOLEAN NOT NULL DEFAULT TRUE;
