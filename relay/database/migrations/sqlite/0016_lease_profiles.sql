-- The id by which a device knows its lease, and the lease's profile. One without an id is unknown to its device.
ALTER TABLE nodes ADD COLUMN lease_id TEXT NOT NULL DEFAULT '';
ALTER TABLE nodes ADD COLUMN lease_profile BIGINT NOT NULL DEFAULT 0;
