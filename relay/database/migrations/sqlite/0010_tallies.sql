-- For a finished job: how many nodes had each outcome, as JSON by the outcome's number. It spares a listing the attempts.
ALTER TABLE jobs ADD COLUMN tally TEXT;
