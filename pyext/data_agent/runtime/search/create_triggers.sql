-- Attaches an index's triggers to its table. It runs as the caller, and _attach in definition.py fills in the names.

-- These are row triggers, because partitions inherit those and logical replication fires them.
CREATE TRIGGER data_agent_{prefix}_rows AFTER INSERT OR DELETE ON {table}
FOR EACH ROW EXECUTE FUNCTION {index}_follow();

-- UPDATE OF would miss a change that a BEFORE trigger makes.
CREATE TRIGGER data_agent_{prefix}_changes AFTER UPDATE ON {table}
FOR EACH ROW WHEN (record_image_ne(ROW({old}), ROW({new}))) EXECUTE FUNCTION {index}_follow();

-- The anchor empties the index on TRUNCATE, before another trigger can refill the table. Its definition also records
-- which columns and language are indexed: see search_source in sql/internal/060_search.sql.
CREATE TRIGGER data_agent_{prefix}_anchor BEFORE TRUNCATE OR UPDATE OF {columns} ON {table}
FOR EACH STATEMENT WHEN ('{language}'::regconfig IS NOT NULL) EXECUTE FUNCTION {index}_anchor('{{{places}}}');
