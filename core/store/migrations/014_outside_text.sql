-- The entry of kind `outside` says that outside text is in a session's context from there on.
CREATE INDEX journal_outside ON journal (session_id, seq) WHERE kind = 'outside';
-- What earlier versions read was not marked, so any session that may have read some counts.
INSERT INTO journal (session_id, seq, kind, body, at)
SELECT session_id, max(seq) + 1, 'outside', '{}', max(at) FROM journal
WHERE session_id IN (SELECT id FROM sessions)
GROUP BY session_id
HAVING max(
    kind = 'result' OR (kind = 'prefix' AND seq > 0) OR (kind IN ('input', 'note') AND (
        instr(body, '<purrcat-quote') OR instr(body, '<purrcat-event') OR instr(body, '"mime"')
    ))
);

-- It was written or said where outside text could have dictated it.
ALTER TABLE memories ADD COLUMN outside INTEGER NOT NULL DEFAULT 0;

-- The web addresses that a person or a tool's result has given a space, as they stood.
CREATE TABLE supplied_links (
    space TEXT NOT NULL,
    digest TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (space, digest)
) WITHOUT ROWID;
