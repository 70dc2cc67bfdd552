-- What the project's folder keeps when it is renamed, so that its notes can follow.
ALTER TABLE scopes ADD COLUMN identity TEXT;
