-- For each of the relations $1, in that order, what it can be found by: its comment, the names and comments of the
-- columns that the caller may read, and the relations that its foreign keys lead to.
SELECT coalesce(json_agg(json_build_array(
  coalesce(noted.of_table, ''),
  ARRAY(SELECT attname FROM pg_attribute
        WHERE attrelid = wanted.oid AND attnum > 0 AND NOT attisdropped
          AND (wanted.whole OR has_column_privilege(attrelid, attnum, 'SELECT'))),
  coalesce(noted.of_columns, ''),
  ARRAY(SELECT confrelid::bigint FROM pg_constraint WHERE conrelid = wanted.oid AND contype = 'f')
  ) ORDER BY wanted.place), '[]')::text
FROM (
  SELECT oid, place, has_table_privilege(oid, 'SELECT') AS whole
  FROM unnest((SELECT $1::oid[])) WITH ORDINALITY AS listed (oid, place) OFFSET 0
) AS wanted, LATERAL (
  SELECT min(data_agent_internal.first_characters(description, 1000)) FILTER (WHERE objsubid = 0) AS of_table,
         string_agg(data_agent_internal.first_characters(description, 300), ' ') FILTER (WHERE objsubid > 0) AS of_columns
  FROM pg_description
  WHERE objoid = wanted.oid AND classoid = 'pg_class'::regclass
    AND (objsubid = 0 OR wanted.whole OR has_column_privilege(objoid, objsubid::smallint, 'SELECT'))
) AS noted
