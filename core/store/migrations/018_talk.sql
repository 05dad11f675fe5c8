-- One stretch of listening to a group. Its end takes the space away, and its lines then go.
CREATE TABLE talk_groups (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    space TEXT UNIQUE,
    since REAL NOT NULL DEFAULT 0,      -- when the stretch before it ended
    seq INTEGER NOT NULL DEFAULT 0,     -- of the line that was stored last
    bytes INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE talk (
    id INTEGER PRIMARY KEY,             -- group, time and a counter: see core/memory/talk/store.py
    grp INTEGER NOT NULL,
    seq INTEGER NOT NULL,               -- the order of arrival in its group
    message_id TEXT NOT NULL,
    thread TEXT NOT NULL,
    kind TEXT NOT NULL,                 -- said, edited, asked, answer; without text: recalled, gone
    sender TEXT NOT NULL,
    name TEXT NOT NULL,
    at REAL NOT NULL,
    bytes INTEGER NOT NULL,             -- what it counts as, against the group's limit
    text TEXT NOT NULL,
    terms TEXT,                         -- NULL until it is indexed
    UNIQUE (grp, message_id)
);
CREATE INDEX talk_news ON talk (grp, thread, seq, kind);
CREATE INDEX talk_by_sender ON talk (grp, sender);
CREATE INDEX talk_unindexed ON talk (id) WHERE terms IS NULL;

CREATE VIRTUAL TABLE talk_index USING fts5 (
    terms, content = '', tokenize = ascii, detail = none, columnsize = 0
);

CREATE TABLE talk_speakers (
    grp INTEGER NOT NULL,
    sender TEXT NOT NULL,
    name TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    PRIMARY KEY (grp, sender)
) WITHOUT ROWID;

-- How far the model has been shown a group's main chat (''), or one of its threads.
CREATE TABLE talk_shown (
    grp INTEGER NOT NULL,
    thread TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (grp, thread)
) WITHOUT ROWID;

CREATE TRIGGER talk_added AFTER INSERT ON talk BEGIN
    UPDATE talk_groups SET bytes = bytes + new.bytes, seq = max(seq, new.seq) WHERE id = new.grp;
    INSERT INTO talk_speakers VALUES (new.grp, new.sender, new.name, new.bytes)
    ON CONFLICT (grp, sender) DO UPDATE
    SET bytes = bytes + new.bytes, name = coalesce(nullif(new.name, ''), name);
END;
CREATE TRIGGER talk_removed AFTER DELETE ON talk BEGIN
    INSERT INTO talk_index (talk_index, rowid, terms)
    SELECT 'delete', old.id, old.terms WHERE old.terms != '';
    UPDATE talk_groups SET bytes = bytes - old.bytes WHERE id = old.grp;
    UPDATE talk_speakers SET bytes = bytes - old.bytes WHERE grp = old.grp AND sender = old.sender;
    DELETE FROM talk_speakers WHERE grp = old.grp AND sender = old.sender AND bytes = 0;
END;
