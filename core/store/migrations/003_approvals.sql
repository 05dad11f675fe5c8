CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    action_key TEXT NOT NULL UNIQUE,    -- which call or hook of which turn is waiting
    session_id TEXT NOT NULL,
    space TEXT NOT NULL,
    chat TEXT NOT NULL,                 -- the asking chat, as an owner would name it
    what TEXT NOT NULL,                 -- the action, as the owner was shown it
    offer TEXT NOT NULL,                -- what "always" grants; '' if it is not offered
    expires REAL NOT NULL,
    state TEXT NOT NULL DEFAULT 'open', -- open, approved, denied, expired or withdrawn
    reason TEXT NOT NULL DEFAULT ''
);
CREATE INDEX approvals_open ON approvals (session_id) WHERE state = 'open';

CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    space TEXT NOT NULL,
    chat TEXT NOT NULL,
    offer TEXT NOT NULL,
    UNIQUE (space, offer)
);
