-- What was installed, and from where. No address here holds a password or a query.
CREATE TABLE installed (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,      -- the name, as it is compared
    name TEXT NOT NULL,
    source TEXT NOT NULL,
    entry TEXT NOT NULL,    -- its name in the market; '' if it came from elsewhere
    sha256 TEXT NOT NULL,
    shipped TEXT NOT NULL,  -- JSON: a hash of each file and default value, to tell later edits by
    at REAL NOT NULL,
    PRIMARY KEY (kind, key)
) WITHOUT ROWID;

-- What a chat asked for and has not been answered yet, and the questions that it has not answered.
CREATE TABLE install_jobs (
    id TEXT PRIMARY KEY,
    body TEXT NOT NULL
) WITHOUT ROWID;
