-- 0 is the scope of global notes.
CREATE TABLE scopes (
    key     INTEGER PRIMARY KEY,
    project TEXT NOT NULL UNIQUE
) STRICT;

CREATE TABLE notes (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    scope         INTEGER NOT NULL,
    text          TEXT NOT NULL,
    kind          TEXT NOT NULL,
    -- A JSON array.
    tags          TEXT NOT NULL,
    author        TEXT NOT NULL,
    -- Unix milliseconds.
    created       INTEGER NOT NULL,
    superseded_by INTEGER,
    -- Of the text without its case and spacing.
    digest        BLOB NOT NULL,
    -- What it is indexed under, a space apart.
    terms         TEXT NOT NULL
) STRICT;
CREATE INDEX notes_by_scope ON notes (scope);
CREATE UNIQUE INDEX notes_by_digest ON notes (digest, scope) WHERE superseded_by IS NULL;

-- The index of the notes that are not superseded. The count of the empty term is that of all.
CREATE TABLE postings (
    scope INTEGER NOT NULL,
    term  TEXT NOT NULL,
    note  INTEGER NOT NULL,
    PRIMARY KEY (scope, term, note)
) STRICT, WITHOUT ROWID;

CREATE TABLE term_counts (
    scope INTEGER NOT NULL,
    term  TEXT NOT NULL,
    notes INTEGER NOT NULL,
    PRIMARY KEY (scope, term)
) STRICT, WITHOUT ROWID;
