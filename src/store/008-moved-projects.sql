-- Where each scope's notes were written from. A folder keeps its identity when it is renamed.
CREATE TABLE folders (
    identity TEXT NOT NULL,
    project  TEXT NOT NULL,
    scope    INTEGER NOT NULL,
    PRIMARY KEY (identity, project)
) STRICT, WITHOUT ROWID;
