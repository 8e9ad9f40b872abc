-- Logical replication fires only the triggers that are enabled in this way.
ALTER TABLE {table}
  ENABLE ALWAYS TRIGGER data_agent_{prefix}_rows,
  ENABLE ALWAYS TRIGGER data_agent_{prefix}_changes,
  ENABLE ALWAYS TRIGGER data_agent_{prefix}_anchor
