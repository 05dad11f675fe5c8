-- A graph's `env` now stays out of the runs' tables. The next start moves what is there into the
-- vault, which is a file, and then deletes this mark.
INSERT INTO marks SELECT 'unsealed runs', ''
WHERE EXISTS (SELECT 1 FROM run_graphs WHERE json_extract(body, '$.env') != '{}')
    OR EXISTS (SELECT 1 FROM run_orders WHERE json_extract(body, '$.env') != '{}');
