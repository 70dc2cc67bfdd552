-- The `updated` of the session when it was last indexed. A search indexes what has changed, so no turn pays for that.
ALTER TABLE sessions ADD COLUMN indexed INTEGER;

-- The terms of a session's prompts and answers, a space apart, under the session's key.
CREATE VIRTUAL TABLE said USING fts5 (terms, tokenize = 'ascii', detail = none);
INSERT INTO said (said, rank) VALUES ('secure-delete', 1);

CREATE TRIGGER forget_what_was_said AFTER DELETE ON sessions WHEN old.indexed IS NOT NULL
BEGIN
    DELETE FROM said WHERE rowid = old.key;
END;

-- What was entered in a terminal, for the arrow keys. It goes with its session.
CREATE TABLE history (
    key     INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    text    TEXT NOT NULL
) STRICT;
CREATE INDEX history_by_session ON history (session);
