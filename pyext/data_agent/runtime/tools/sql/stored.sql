-- One row for each wanted relation: its columns, keys and row address as a JSON stored.Stored, or NULL where it does
-- not exist.
-- $1: the relations' schemas.
-- $2: their names, in the same order.
SELECT (
  SELECT json_build_object(
    'may_use_schema', has_schema_privilege(n.oid, 'USAGE'),
    'columns', (
      SELECT coalesce(json_object_agg(attname, json_build_object(
        'type', format_type(atttypid, NULL),
        -- A domain has the output function of its base type.
        'output', output_function.proname, 'category', t.typcategory,
        'has_operators', has_schema_privilege(output_function.pronamespace, 'USAGE'),
        'is_readable', has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, attnum, 'SELECT')
      ) ORDER BY attnum), '{}')
      FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid
      JOIN pg_proc AS output_function ON output_function.oid = t.typoutput
      WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
    -- A unique index proves nothing about the rows of inheriting tables, and a deferred one may be violated until
    -- the commit.
    'keys', (
      SELECT coalesce(json_agg(ARRAY(
        SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (i.indkey[0:i.indnkeyatts - 1]))
        ORDER BY i.indisprimary DESC, i.indexrelid), '[]')
      FROM pg_index AS i
      WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indimmediate AND i.indpred IS NULL
        AND i.indexprs IS NULL AND (c.relkind = 'p' OR NOT c.relhassubclass)),
    'row_address', CASE
      WHEN c.relkind IN ('v', 'f') OR NOT has_table_privilege(c.oid, 'SELECT') THEN '{}'
      WHEN c.relhassubclass THEN '{tableoid,ctid}' ELSE '{ctid}'::text[] END,
    'has_query', c.relkind IN ('v', 'm'))
  FROM pg_namespace AS n JOIN pg_class AS c ON c.relnamespace = n.oid
  WHERE n.nspname = wanted.schema::name AND c.relname = wanted.name::name AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
)::text AS relation
FROM unnest($1, $2) WITH ORDINALITY AS wanted (schema, name, place)
ORDER BY place
