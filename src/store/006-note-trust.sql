-- The permission flag of the turn that wrote a note. It goes into no turn that may do more.
ALTER TABLE notes ADD COLUMN trust TEXT NOT NULL DEFAULT 'reads';
UPDATE notes SET trust = 'all' WHERE author = 'user' OR (author = 'tower' AND tags = '["task"]');
CREATE INDEX users_notes ON notes (scope, kind) WHERE author = 'user' AND superseded_by IS NULL;
