-- A run that waits says so itself, since one that waits for a time is RUNNING.
UPDATE runs SET body = json_set(body, '$.at_rest', json('true')) WHERE state != 'RUNNING';

-- A child run names the run and the node that started it.
ALTER TABLE runs ADD COLUMN parent TEXT AS (json_extract(body, '$.parent.run'));
ALTER TABLE runs ADD COLUMN parent_node TEXT AS (json_extract(body, '$.parent.node'));
CREATE INDEX runs_by_parent ON runs (parent, parent_node);
CREATE INDEX root_runs ON runs (parent) WHERE parent IS NULL;
CREATE INDEX root_runs_by_space ON runs (space) WHERE parent IS NULL;

-- A thousand children can have an order each.
CREATE INDEX run_orders_by_run ON run_orders (run_id);
