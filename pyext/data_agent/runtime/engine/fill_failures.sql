-- Records the rows that failed, and forgets the earlier failures of those that are now filled.
WITH outcomes AS (
  SELECT * FROM unnest($5::jsonb[], $6, $7, $8) AS outcome (key, run_id, error_code, error_message)
), forgotten AS (
  DELETE FROM data_agent_internal.fill_failures
  WHERE invoker = $1::oid AND end_user = $2 AND table_name = $3 AND column_name = $4
    AND key = ANY (ARRAY(SELECT key FROM outcomes WHERE error_code IS NULL))
)
INSERT INTO data_agent_internal.fill_failures
SELECT $1::oid, $2, $3, $4, key, run_id, error_code, error_message, now() FROM outcomes WHERE error_code IS NOT NULL
ON CONFLICT (invoker, end_user, table_name, column_name, key) DO UPDATE
SET (run_id, error_code, error_message, failed) = (excluded.run_id, excluded.error_code, excluded.error_message, now())
