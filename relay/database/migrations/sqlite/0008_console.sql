-- For a sign-in that `drover open` gave to a browser: the one that asked for it, with which it ends.
ALTER TABLE sign_ins ADD COLUMN parent TEXT;
ALTER TABLE authorisation_codes ADD COLUMN parent TEXT;
