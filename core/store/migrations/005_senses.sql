-- When each alarm, paradigm trigger, digest and heartbeat is next due.
CREATE TABLE timetable (
    id TEXT PRIMARY KEY,
    schedule TEXT NOT NULL,             -- what `due` was worked out from
    due REAL                            -- NULL: never; 0: a one-off that has rung
) WITHOUT ROWID;

-- Items of feeds. A row goes when its chat has had a report.
CREATE TABLE news (
    id INTEGER PRIMARY KEY,
    space TEXT NOT NULL,
    conversation TEXT NOT NULL,
    batch TEXT NOT NULL,
    state TEXT NOT NULL,                -- held (for a digest), ready, or taken (by a turn)
    at REAL NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX news_by_chat ON news (conversation, state, id);
