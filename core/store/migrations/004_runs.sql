-- Each version of a graph that a run has used, with its env, once.
CREATE TABLE run_graphs (
    version TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- `inputs` here and `outputs` below map each name to [a small value] or to a large one's digest.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    space TEXT NOT NULL,
    state TEXT NOT NULL,
    body TEXT NOT NULL,
    inputs TEXT NOT NULL
);
CREATE INDEX runs_by_space ON runs (space);
CREATE INDEX runs_by_state ON runs (state, space);

-- A node without a row is READY.
CREATE TABLE run_nodes (
    run_id TEXT NOT NULL,
    node_id TEXT NOT NULL,
    body TEXT NOT NULL,
    outputs TEXT NOT NULL,
    PRIMARY KEY (run_id, node_id)
) WITHOUT ROWID;

CREATE TABLE run_values (
    run_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run_id, digest)
);

CREATE TABLE run_logs (
    run_id TEXT NOT NULL,
    node_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (run_id, node_id, seq)
) WITHOUT ROWID;

-- What people have asked of a run. A row goes in the commit that carries it out.
CREATE TABLE run_orders (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    body TEXT NOT NULL
);

-- The session of an agent_loop node. A node that is cleared begins a new life, and a new session.
CREATE TABLE run_agents (
    conversation TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    brief TEXT NOT NULL,
    ending TEXT                         -- NULL while the agent has something to work on
) WITHOUT ROWID;
