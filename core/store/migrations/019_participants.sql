-- Who has spoken to the bot in a group, or was mentioned in a message to it.
CREATE TABLE participants (
    space TEXT NOT NULL,
    identity TEXT NOT NULL,
    name TEXT NOT NULL,
    is_handle INTEGER NOT NULL,         -- the messenger gave only a username, and no id
    at REAL NOT NULL,
    PRIMARY KEY (space, identity)
) WITHOUT ROWID;
