SELECT c.oid::regclass::text AS name,
  (SELECT format_type(atttypid, atttypmod) FROM pg_attribute
   WHERE attrelid = c.oid AND attname = $2::name AND attnum > 0) AS column_type,
  ARRAY(SELECT attname::text FROM unnest(k.conkey) WITH ORDINALITY AS key (attnum, place)
        JOIN pg_attribute USING (attnum) WHERE attrelid = c.oid ORDER BY place) AS keys,
  ARRAY(SELECT format_type(atttypid, atttypmod) FROM unnest(k.conkey) WITH ORDINALITY AS key (attnum, place)
        JOIN pg_attribute USING (attnum) WHERE attrelid = c.oid ORDER BY place) AS key_types,
  ARRAY(SELECT DISTINCT nspname::text FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid
        JOIN pg_namespace AS n ON n.oid = typnamespace
        WHERE attrelid = c.oid AND attnum = ANY (k.conkey) AND nspname <> 'pg_catalog') AS key_schemas,
  row_security_active(c.oid) AS has_policies, has_table_privilege(c.oid, 'SELECT') AS shows_xmin
FROM pg_class AS c LEFT JOIN pg_constraint AS k ON k.conrelid = c.oid AND k.contype = 'p'
WHERE c.oid = $1::oid
