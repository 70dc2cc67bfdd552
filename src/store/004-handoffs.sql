CREATE TABLE handoffs (
    key         INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    -- The SHA-256 of the sender and its idempotency key.
    idempotency BLOB,
    -- Copies of what `record` says, to search by. Times are Unix milliseconds.
    sender      TEXT NOT NULL,
    recipient   TEXT NOT NULL,
    status      TEXT NOT NULL,
    dispatch    TEXT,
    revision    INTEGER NOT NULL,
    updated     INTEGER NOT NULL,
    due         INTEGER,
    -- The last revision at which the patrol reminded of it.
    reminded    INTEGER NOT NULL DEFAULT -1,
    -- JSON.
    record      TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX handoffs_by_idempotency ON handoffs (idempotency) WHERE idempotency IS NOT NULL;
CREATE INDEX handoffs_by_sender ON handoffs (sender, status);
CREATE INDEX handoffs_by_recipient ON handoffs (recipient, status);
CREATE INDEX handoffs_by_status ON handoffs (status);
CREATE INDEX handoffs_by_dispatch ON handoffs (dispatch) WHERE dispatch IS NOT NULL;

-- Both the history and the outbox.
CREATE TABLE events (
    key        INTEGER PRIMARY KEY,
    handoff    INTEGER NOT NULL REFERENCES handoffs,
    target     TEXT NOT NULL,
    state      TEXT NOT NULL DEFAULT 'pending',
    attempts   INTEGER NOT NULL DEFAULT 0,
    due        INTEGER NOT NULL DEFAULT 0,
    last_error TEXT,
    -- JSON, as it is delivered.
    event      TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_handoff ON events (handoff);
CREATE INDEX events_by_state ON events (state, target, handoff);
