CREATE TABLE tokens (
    id      TEXT PRIMARY KEY,
    -- The SHA-256 of the token, which is not kept.
    hash    BLOB NOT NULL UNIQUE,
    -- Unix milliseconds.
    created INTEGER NOT NULL,
    -- Only the token of a printed link expires.
    expires INTEGER,
    -- JSON: whose it is, and what it may do.
    holder  TEXT NOT NULL
) STRICT;

-- Counts up with each save of any task, for the server to follow.
ALTER TABLE tasks ADD COLUMN change INTEGER NOT NULL DEFAULT 0;
CREATE INDEX tasks_by_change ON tasks (change);
