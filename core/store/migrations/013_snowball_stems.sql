-- The stored terms lack the speaker, and are another stemmer's. The memory makes them again, a
-- few at a time, before its next search: see `restem` in core/memory/shelves.py.
INSERT INTO marks SELECT 'memory.stale_after', 0 WHERE EXISTS (SELECT 1 FROM memories);
