-- The true body of an open job whose `body` is a stand-in, sealed with the vault's key.
ALTER TABLE jobs ADD COLUMN sealed_body BLOB;
