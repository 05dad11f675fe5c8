-- The stored terms were made by another stemmer. The memory makes them again, a few at a time,
-- before its next search: see `restem` in core/memory/shelves.py.
INSERT INTO marks SELECT 'memory.stale_after', 0 WHERE EXISTS (SELECT 1 FROM memories);
