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
        'conversation', json_object(
            'space', space,
            'key', coalesce((SELECT conversation FROM sessions WHERE id = session_id), space)
        )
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

-- Commands' questions, from 'question [sensor, chat, thread, person]' = [command, expiry].
-- Their conversation was not stored, and is not read.
INSERT INTO requests (kind, id, body, waiter, chat, answerers, asked, expires)
SELECT
    'command question', lower(hex(randomblob(16))),
    json_object('text', json_extract(value, '$[0]')),
    json_object(
        'id', 'command',
        'conversation',
        json_object('space', sensor || ':' || chat_id, 'key', sensor || ':' || chat_id)
    ),
    json_object('sensor', sensor, 'chat_id', chat_id, 'thread_id', thread_id),
    json_object('people', json_array(person)),
    json_extract(value, '$[1]') - 600, json_extract(value, '$[1]')
FROM (
    SELECT
        value,
        json_extract(substr(key, 10), '$[0]') AS sensor,
        json_extract(substr(key, 10), '$[1]') AS chat_id,
        json_extract(substr(key, 10), '$[2]') AS thread_id,
        json_extract(substr(key, 10), '$[3]') AS person
    FROM marks WHERE key GLOB 'question *'
);

-- Late commands, from 'late command [sensor, conversation]ID', with an id of six characters.
-- Their space was not stored, and is not read.
INSERT OR IGNORE INTO requests (kind, id, body, waiter, chat, answerers, asked, expires)
SELECT
    'late command', json_extract(value, '$.id'),
    json_remove(value, '$.id', '$.sender', '$.asked_at', '$.chat'),
    json_object(
        'id', json_extract(value, '$.chat[0]'),
        'conversation', json_object('space', conversation, 'key', conversation)
    ),
    json_object(
        'sensor', json_extract(value, '$.chat[0]'),
        'chat_id', json_extract(value, '$.chat[1]'),
        'thread_id', nullif(json_extract(value, '$.chat[2]'), '')
    ),
    iif(sender = '', '{"role":0}', json_object('people', json_array(sender))),
    json_extract(value, '$.asked_at'), json_extract(value, '$.asked_at') + 86400
FROM (
    SELECT
        value,
        json_extract(value, '$.sender') AS sender,
        json_extract(substr(key, 14, length(key) - 19), '$[1]') AS conversation
    FROM marks WHERE key GLOB 'late command *'
);
DELETE FROM marks WHERE key GLOB 'question *' OR key GLOB 'late command *';

-- Installs' questions. The body is the job that goes on if the owner agrees.
INSERT INTO requests (kind, id, body, waiter, chat, answerers, asked, expires)
SELECT
    'install question', id,
    json_set(json_remove(body, '$.expires'), '$.step', 'apply'),
    json_object('id', id, 'conversation', json_object('space', 'owner', 'key', 'owner')),
    json_extract(body, '$.target'), '{"role":3}', 0, json_extract(body, '$.expires')
FROM install_jobs WHERE json_extract(body, '$.step') = 'ask';
DELETE FROM install_jobs WHERE json_extract(body, '$.step') = 'ask';

-- The questions for which nodes wait. Their texts stay in `run_nodes`.
INSERT INTO requests (kind, id, body, waiter, chat, answerers, asked)
SELECT
    'run question', id || '/' || node_id || '#' || json_extract(question, '$.number'),
    json_set(
        json_remove(question, '$.text', '$.context', '$.answered_by'),
        '$.run_id', id, '$.node', node_id
    ),
    json_object(
        'id', 'run/' || id || '/' || node_id,
        'conversation', json_object('space', space, 'key', json_extract(run, '$.conversation'))
    ),
    iif(answered_by = 'owner' AND space != 'owner', 'null', coalesce(target, 'null')),
    CASE
        WHEN answered_by = 'owner' THEN '{"role":3}'
        WHEN answered_by = 'starter' AND starter != ''
            THEN json_object('role', 3, 'people', json_array(starter))
        ELSE '{"role":2}'
    END,
    json_extract(run, '$.created')
FROM (
    SELECT
        id, space, node_id, runs.body AS run,
        json_extract(runs.body, '$.target') AS target,
        json_extract(runs.body, '$.starter') AS starter,
        json_extract(run_nodes.body, '$.question') AS question,
        json_extract(run_nodes.body, '$.question.answered_by') AS answered_by
    FROM runs JOIN run_nodes ON run_id = id
    WHERE json_extract(run_nodes.body, '$.state') = 'WAITING'
);

-- Their cards: each chat becomes an object, and the text loses its last line, on how to answer.
UPDATE marks SET value = json_object(
    'text', rtrim(
        rtrim(json_extract(value, '$.text'), replace(json_extract(value, '$.text'), char(10), '')),
        char(10)
    ),
    'chats', json((
        SELECT json_group_array(json_object(
            'sensor', json_extract(chat.value, '$[0]'),
            'chat_id', json_extract(chat.value, '$[1]'),
            'thread_id', json_extract(chat.value, '$[2]'),
            'reply_to', json_extract(chat.value, '$[3]')
        )) FROM json_each(marks.value, '$.chats') AS chat
    ))
) WHERE key GLOB 'question-*';

-- A node that has an agent says so itself, so that cancelling it stops the agent.
UPDATE run_nodes SET body = json_set(body, '$.waits_for', 'agent_loop')
WHERE (run_id, node_id) IN (
    SELECT json_extract(brief, '$.run_id'), json_extract(brief, '$.node') FROM run_agents
);
