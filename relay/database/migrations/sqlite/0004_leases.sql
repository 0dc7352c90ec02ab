-- The sign-in that holds a device, the name of its person, and until when. A lease that has run out means nothing.
ALTER TABLE nodes ADD COLUMN lease_sign_in TEXT NOT NULL DEFAULT '';
ALTER TABLE nodes ADD COLUMN lease_holder TEXT NOT NULL DEFAULT '';
ALTER TABLE nodes ADD COLUMN lease_until_ms BIGINT NOT NULL DEFAULT 0;
