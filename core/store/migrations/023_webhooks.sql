-- What a webhook has accepted, until its graph's run is started.
CREATE TABLE webhook_deliveries (
    id INTEGER PRIMARY KEY,
    hook TEXT NOT NULL,
    space TEXT NOT NULL, -- Of the chat that it came for.
    at REAL NOT NULL,
    event TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX webhook_deliveries_by_hook ON webhook_deliveries (hook, id, bytes);
