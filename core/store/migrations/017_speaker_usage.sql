-- What each speaker has spent of a group's budget, on the day they last spoke there.
CREATE TABLE speaker_usage (
    space TEXT NOT NULL,
    speaker TEXT NOT NULL,              -- an identity; '' for alarms, and 'owners' for all of those
    day TEXT NOT NULL,
    tokens INTEGER NOT NULL,            -- cached tokens left out
    PRIMARY KEY (space, speaker)
) WITHOUT ROWID;
