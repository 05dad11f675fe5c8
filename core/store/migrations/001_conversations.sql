-- Times are seconds since the epoch. Bodies are JSON.

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    space TEXT NOT NULL,
    conversation TEXT NOT NULL,
    title TEXT NOT NULL DEFAULT '',
    paradigm TEXT,                      -- NULL: the default
    created REAL NOT NULL,
    turn TEXT,                          -- the state of the latest turn
    busy INTEGER NOT NULL DEFAULT 0     -- whether that turn is still open
);
CREATE INDEX sessions_by_conversation ON sessions (conversation, created);
CREATE INDEX sessions_busy ON sessions (id) WHERE busy;

-- Which session each conversation is in.
CREATE TABLE conversations (
    key TEXT PRIMARY KEY,
    session_id TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE journal (
    id INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    kind TEXT NOT NULL,                 -- prefix, input, note, hint, reply, result, amendment, sections
    body TEXT NOT NULL,
    at REAL NOT NULL,
    UNIQUE (session_id, seq)
);
CREATE INDEX journal_prefixes ON journal (session_id, seq) WHERE kind = 'prefix';

-- A row outlives its body, which is cleared once consumed, so that a repeat is still known.
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    session_id TEXT,
    body TEXT,
    at REAL NOT NULL
);
CREATE INDEX inbox_waiting ON inbox (session_id, id) WHERE body IS NOT NULL;

-- A row goes when its sensor acknowledges it.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    delivery_id TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL,
    file BLOB,
    at REAL NOT NULL
);

CREATE TABLE usage (
    space TEXT NOT NULL,
    day TEXT NOT NULL,
    session_id TEXT NOT NULL,
    calls INTEGER NOT NULL,
    prompt INTEGER NOT NULL,            -- cached tokens included
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL,
    PRIMARY KEY (space, day, session_id)
) WITHOUT ROWID;

CREATE TABLE chats (
    sensor TEXT NOT NULL,
    chat_id TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (sensor, chat_id)
) WITHOUT ROWID;

CREATE TABLE pairing_codes (
    digest TEXT PRIMARY KEY,
    role INTEGER NOT NULL,
    expires REAL NOT NULL
) WITHOUT ROWID;

-- Small facts that must outlive a restart, such as which notices have been given.
CREATE TABLE marks (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;
