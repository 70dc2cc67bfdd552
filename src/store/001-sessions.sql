CREATE TABLE sessions (
    key     INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    cwd     TEXT NOT NULL,
    -- Set together, for `--session NAME`.
    project TEXT,
    name    TEXT,
    -- The user's title, and the one taken from the agent or the first prompt.
    title   TEXT,
    topic   TEXT,
    -- Unix milliseconds.
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    -- The one tower that may write it, for as long as that lives.
    owner   TEXT,
    -- JSON: what a listing shows, and what it takes to go on.
    summary TEXT NOT NULL DEFAULT '{}',
    state   TEXT NOT NULL DEFAULT '{}'
) STRICT;
CREATE UNIQUE INDEX sessions_by_name ON sessions (project, name) WHERE name IS NOT NULL;
CREATE INDEX sessions_by_age ON sessions (updated);

-- A batch of transcript lines: in `text`, or at `offset` of the session's overflow file.
CREATE TABLE entries (
    key     INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    text    TEXT,
    offset  INTEGER,
    length  INTEGER
) STRICT;
CREATE INDEX entries_by_session ON entries (session);

-- Prompts that nobody waits for, until they have gone well.
CREATE TABLE queued (
    key      INTEGER PRIMARY KEY,
    session  TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    prompt   TEXT NOT NULL,
    holder   TEXT NOT NULL,
    error    TEXT,
    reported INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX queued_by_session ON queued (session);
