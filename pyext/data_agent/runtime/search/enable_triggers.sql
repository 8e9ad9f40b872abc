-- Logical replication fires only the triggers that are enabled in this way. The setting tells search_partition_attached
-- in sql/internal/060_search.sql that this ALTER TABLE attaches no partition.
SET LOCAL data_agent.enabling_triggers = on;
ALTER TABLE {table}
  ENABLE ALWAYS TRIGGER data_agent_{prefix}_rows,
  ENABLE ALWAYS TRIGGER data_agent_{prefix}_changes,
  ENABLE ALWAYS TRIGGER data_agent_{prefix}_anchor;
SET LOCAL data_agent.enabling_triggers = off
