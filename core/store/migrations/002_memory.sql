-- Each space has two shelves: one for its memos, one for its past conversation.
CREATE TABLE memory_shelves (
    id INTEGER PRIMARY KEY,
    space TEXT NOT NULL,
    talk INTEGER NOT NULL,
    entries INTEGER NOT NULL DEFAULT 0,
    length INTEGER NOT NULL DEFAULT 0,  -- of all the entries' terms together
    UNIQUE (space, talk)
);

CREATE TABLE memories (
    id INTEGER PRIMARY KEY,             -- shelf, minute and a counter: see core/memory/shelves.py
    code TEXT NOT NULL UNIQUE,          -- the id that people see
    shelf INTEGER NOT NULL,
    kind TEXT NOT NULL,
    at REAL NOT NULL,
    saved REAL NOT NULL,                -- when it was last saved: a repeat moves this, not `at`
    gist TEXT,                          -- equal for repeats; NULL in conversation
    listed TEXT,                        -- who put it in MEMORY.md: bot or person; NULL if not there
    speaker TEXT NOT NULL,
    text TEXT NOT NULL,
    terms TEXT NOT NULL
);
CREATE UNIQUE INDEX memories_by_gist ON memories (shelf, gist) WHERE gist IS NOT NULL;
CREATE INDEX memories_latest ON memories (shelf, saved) WHERE gist IS NOT NULL;
CREATE INDEX memories_listed ON memories (shelf) WHERE listed IS NOT NULL;

-- The terms are split beforehand, so the tokenizer only has to find the spaces.
CREATE VIRTUAL TABLE memory_index USING fts5 (
    terms, content = memories, content_rowid = id, tokenize = ascii, detail = none, columnsize = 0
);

-- Where in the journal an entry was said, or saved.
CREATE TABLE memory_origins (
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    id INTEGER NOT NULL,
    PRIMARY KEY (session_id, seq, id)
) WITHOUT ROWID;
CREATE INDEX memory_origins_by_entry ON memory_origins (id);

CREATE TABLE memory_vectors (
    id INTEGER PRIMARY KEY,
    model TEXT NOT NULL,
    signs BLOB NOT NULL,                -- one bit for each dimension
    vector BLOB NOT NULL                -- one byte for each dimension
);
CREATE INDEX memory_signs ON memory_vectors (id, model, signs);

CREATE TRIGGER memory_added AFTER INSERT ON memories BEGIN
    UPDATE memory_shelves SET entries = entries + 1, length = length + length(new.terms)
    WHERE id = new.shelf;
END;
CREATE TRIGGER memory_removed AFTER DELETE ON memories BEGIN
    INSERT INTO memory_index (memory_index, rowid, terms) VALUES ('delete', old.id, old.terms);
    UPDATE memory_shelves SET entries = entries - 1, length = length - length(old.terms)
    WHERE id = old.shelf;
    DELETE FROM memory_origins WHERE id = old.id;
    DELETE FROM memory_vectors WHERE id = old.id;
END;

-- Forgotten facts, kept so that what is indexed later does not bring them back.
CREATE TABLE memory_forgotten (
    space TEXT NOT NULL,
    text TEXT NOT NULL,
    journal_id INTEGER NOT NULL,        -- the end of the journal at that moment
    at REAL NOT NULL
);

-- Lines that a person deleted from MEMORY.md.
CREATE TABLE memory_struck (
    shelf INTEGER NOT NULL,
    gist TEXT NOT NULL,
    PRIMARY KEY (shelf, gist)
) WITHOUT ROWID;
