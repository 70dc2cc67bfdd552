CREATE TABLE tasks (
    id      TEXT PRIMARY KEY,
    created INTEGER NOT NULL,
    -- JSON: the request, its steps and its result.
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX tasks_by_age ON tasks (created);

CREATE TABLE track_record (
    agent      TEXT NOT NULL,
    capability TEXT NOT NULL,
    verified   INTEGER NOT NULL,
    tried      INTEGER NOT NULL,
    PRIMARY KEY (agent, capability)
) STRICT;
