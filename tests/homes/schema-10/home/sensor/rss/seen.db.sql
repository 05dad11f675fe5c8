PRAGMA auto_vacuum = 0;
PRAGMA user_version = 1;
BEGIN;
CREATE TABLE feeds (
    key TEXT PRIMARY KEY,
    etag TEXT NOT NULL DEFAULT '',
    modified TEXT NOT NULL DEFAULT '',
    horizon REAL,                       -- an item dated earlier is old; NULL before the first fetch
    failures INTEGER NOT NULL DEFAULT 0,
    polled REAL NOT NULL DEFAULT 0
);
REPLACE INTO feeds VALUES ('c4ca7a http://feed.invalid/feed', '', '', 0.0, 0, 1798715508.3631864);
CREATE TABLE seen (feed TEXT NOT NULL, key TEXT NOT NULL, UNIQUE (feed, key));
REPLACE INTO seen VALUES ('c4ca7a http://feed.invalid/feed', 'bca97160f4e1211fe659338d');
REPLACE INTO seen VALUES ('c4ca7a http://feed.invalid/feed', '72a7d50dc8013638f8095e7d');
REPLACE INTO seen VALUES ('c4ca7a http://feed.invalid/feed', '85cd61f8c3c8a01e655e8806');
REPLACE INTO seen VALUES ('c4ca7a http://feed.invalid/feed', '8a178cffd9db7961af7be89c');
CREATE TABLE complaints (feed TEXT PRIMARY KEY, at REAL NOT NULL);
CREATE TABLE queue (
    batch TEXT NOT NULL, notice INTEGER NOT NULL, text TEXT NOT NULL, message TEXT
);
COMMIT;
