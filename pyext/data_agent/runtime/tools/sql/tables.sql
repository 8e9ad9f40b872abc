-- The relations that match ($1 schemas, $2 names or NULL for all), with only the columns that the caller may read.
SELECT coalesce(json_agg(json_build_object(
  'schema', n.nspname, 'name', c.relname, 'sql_name', format('%I.%I', n.nspname, c.relname), 'kind', c.relkind,
  'comment', (SELECT description FROM pg_description WHERE objoid = c.oid AND classoid = c.tableoid AND objsubid = 0),
  'columns', ARRAY(
    SELECT json_build_array(a.attnum, a.attname, quote_ident(a.attname), format_type(a.atttypid, a.atttypmod), d.description,
      CASE WHEN a.atttypid >= 16384 THEN ARRAY(
        SELECT enumlabel FROM pg_type AS t JOIN pg_enum ON enumtypid IN (t.oid, t.typelem, t.typbasetype)
        WHERE t.oid = a.atttypid ORDER BY enumsortorder) ELSE '{}' END)
    FROM pg_attribute AS a
    LEFT JOIN pg_description AS d ON d.objoid = a.attrelid AND d.classoid = c.tableoid AND d.objsubid = a.attnum
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
      AND has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, a.attnum, 'SELECT')
    ORDER BY a.attnum),
  'oid', c.oid::bigint,
  'keys', ARRAY(
    SELECT json_build_array(k.contype, k.conkey, k.confrelid::bigint, coalesce(k.confkey, '{}'))
    FROM pg_constraint AS k WHERE k.conrelid = c.oid AND k.contype IN ('p', 'u', 'f') ORDER BY k.contype DESC, k.conname)
  ) ORDER BY n.nspname, c.relname), '[]')::text
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.oid IN (
  SELECT one.oid FROM unnest($1, $2) AS wanted (schema, name)
  JOIN pg_namespace AS home ON home.nspname = wanted.schema::name
  JOIN pg_class AS one ON one.relnamespace = home.oid AND one.relname = wanted.name::name
  UNION ALL
  SELECT every.oid FROM unnest($1, $2) AS wanted (schema, name)
  JOIN pg_namespace AS home ON home.nspname = wanted.schema::name AND wanted.name IS NULL
  JOIN pg_class AS every ON every.relnamespace = home.oid AND NOT every.relispartition)
