-- Pictures leave the messages, which name them by digest.

CREATE TABLE pictures (
    digest TEXT PRIMARY KEY,            -- SHA-256 of the data
    at REAL NOT NULL,                   -- when it was last stored
    data BLOB NOT NULL                  -- base64, as it stands in a request's JSON
);

-- Each picture of each message. It is a view, so that only one of them is in memory at a time.
-- The offsets keep SQLite from working a column out anew for each of its uses.
CREATE TEMP VIEW inline_pictures AS
SELECT source, id, place, mime, CAST(substr(quoted, 2, length(quoted) - 2) AS BLOB) AS data
FROM (
    SELECT source, message.id, each.key AS place, json_extract(each.value, '$.mime') AS mime,
        json_quote('' || json_extract(each.value, '$.data')) AS quoted
    FROM (
        SELECT 'journal' AS source, id, body, '$.pictures' AS path FROM journal
        UNION ALL SELECT 'inbox', id, body, '$.pictures' FROM inbox
        UNION ALL SELECT 'voice_notes', id, body, '$.item.pictures' FROM voice_notes
    ) AS message, json_each(message.body, message.path) AS each
    WHERE instr(message.body, '"mime"') LIMIT -1 OFFSET 0
) LIMIT -1 OFFSET 0;

INSERT OR IGNORE INTO pictures SELECT sha256(data), strftime('%s'), data FROM inline_pictures;

CREATE TEMP TABLE named_pictures AS
SELECT source, id, place, json_object(
    'mime', mime, 'data', '', 'digest', sha256(data), 'size', length(data), 'crc', crc32(data)
) AS reference FROM inline_pictures;

CREATE TEMP TABLE lists (source, id, list, PRIMARY KEY (source, id));
INSERT INTO lists
SELECT source, id, json_group_array(json(reference))
FROM (SELECT * FROM named_pictures ORDER BY source, id, place) GROUP BY source, id;

UPDATE journal SET body = json_set(body, '$.pictures', json(
    (SELECT list FROM lists WHERE source = 'journal' AND lists.id = journal.id)
)) WHERE id IN (SELECT id FROM lists WHERE source = 'journal');
UPDATE inbox SET body = json_set(body, '$.pictures', json(
    (SELECT list FROM lists WHERE source = 'inbox' AND lists.id = inbox.id)
)) WHERE id IN (SELECT id FROM lists WHERE source = 'inbox');
UPDATE voice_notes SET body = json_set(body, '$.item.pictures', json(
    (SELECT list FROM lists WHERE source = 'voice_notes' AND lists.id = voice_notes.id)
)) WHERE id IN (SELECT id FROM lists WHERE source = 'voice_notes');

DROP VIEW inline_pictures;
DROP TABLE named_pictures;
DROP TABLE lists;
