-- Accepted voice notes that are not transcribed yet, and the messages that wait behind them.
-- A row goes in the transaction that puts its text into the inbox.
CREATE TABLE voice_notes (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);
