-- Everything that the bot has asked of a person. The columns are the fields of `Request`.
CREATE TABLE requests (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    key TEXT,                            -- by which its waiter finds it again
    body TEXT NOT NULL,                  -- JSON, as are the next three and `answer`
    waiter TEXT NOT NULL,
    chat TEXT NOT NULL,
    answerers TEXT NOT NULL,
    asked REAL NOT NULL,
    expires REAL,                        -- NULL: never
    state TEXT NOT NULL DEFAULT 'open',  -- open, answered, expired or withdrawn
    answer TEXT NOT NULL DEFAULT 'null',
    settled REAL,                        -- when it stopped being open
    PRIMARY KEY (kind, id),
    UNIQUE (kind, key)
);
CREATE INDEX requests_open ON requests (asked) WHERE state = 'open';

-- Approvals. When they were asked was not stored, so the row's number keeps their order.
INSERT INTO requests
SELECT
    'approval', id, action_key,
    json_object('chat_name', chat, 'what', what, 'offer', offer),
    json_object(
        'id', session_id,
        'space', json_object('key', space),
        'conversation', coalesce((SELECT conversation FROM sessions WHERE id = session_id), space)
    ),
    'null', '{"role":3}', rowid, expires,
    iif(state IN ('approved', 'denied'), 'answered', state),
    iif(
        state IN ('approved', 'denied'),
        json_object('value', state, 'by', '', 'comment', reason),
        'null'
    ),
    iif(state = 'open', NULL, min(expires, strftime('%s') + 0))
FROM approvals;
DROP TABLE approvals;
