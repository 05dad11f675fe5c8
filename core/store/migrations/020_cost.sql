-- A currency of '' means that the price is not known. `cost` and `saved` are then 0, and no amount.

-- Each call to a model. The trigger below adds it to both tables of sums.
CREATE TABLE model_calls (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    day TEXT NOT NULL,                  -- in the owner's time zone
    space TEXT NOT NULL,
    speaker TEXT NOT NULL,              -- an identity, or '' if nobody in particular asked
    session_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    model TEXT NOT NULL,
    kind TEXT NOT NULL,                 -- chat, embedding, image, transcription
    currency TEXT NOT NULL,
    prompt INTEGER NOT NULL,            -- cached tokens included
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cost REAL NOT NULL,
    saved REAL NOT NULL
);
CREATE INDEX model_calls_by_run ON model_calls (run_id) WHERE run_id != '';

-- The sums that reports and budgets read.
CREATE TABLE daily_usage (
    day TEXT NOT NULL,
    space TEXT NOT NULL,
    speaker TEXT NOT NULL,              -- this and the model are 'unknown' for older calls
    model TEXT NOT NULL,
    kind TEXT NOT NULL,
    currency TEXT NOT NULL,
    calls INTEGER NOT NULL,
    prompt INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cost REAL NOT NULL,
    saved REAL NOT NULL,
    PRIMARY KEY (day, space, speaker, model, kind, currency)
) WITHOUT ROWID;
INSERT INTO daily_usage
SELECT day, space, 'unknown', 'unknown', 'chat', '',
    sum(calls), sum(prompt), sum(cached), sum(output), 0, 0
FROM usage GROUP BY day, space;

-- The sums of each session.
CREATE TABLE priced_usage (
    space TEXT NOT NULL,
    day TEXT NOT NULL,
    session_id TEXT NOT NULL,
    currency TEXT NOT NULL,
    calls INTEGER NOT NULL,
    prompt INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cost REAL NOT NULL,
    saved REAL NOT NULL,
    PRIMARY KEY (session_id, day, space, currency)
) WITHOUT ROWID;
INSERT INTO priced_usage
SELECT space, day, session_id, '', calls, prompt, cached, output, 0, 0 FROM usage;
DROP TABLE usage;
ALTER TABLE priced_usage RENAME TO usage;
DROP TABLE speaker_usage;

CREATE TRIGGER model_calls_summed AFTER INSERT ON model_calls BEGIN
    INSERT INTO daily_usage VALUES (
        new.day, new.space, new.speaker, new.model, new.kind, new.currency,
        1, new.prompt, new.cached, new.output, new.cost, new.saved
    ) ON CONFLICT DO UPDATE SET
        calls = calls + 1, prompt = prompt + new.prompt, cached = cached + new.cached,
        output = output + new.output, cost = cost + new.cost, saved = saved + new.saved;
    INSERT INTO usage SELECT
        new.space, new.day, new.session_id, new.currency,
        1, new.prompt, new.cached, new.output, new.cost, new.saved
    WHERE new.session_id != '' ON CONFLICT DO UPDATE SET
        calls = calls + 1, prompt = prompt + new.prompt, cached = cached + new.cached,
        output = output + new.output, cost = cost + new.cost, saved = saved + new.saved;
END;
