-- A schema's tables and views, with the columns that the caller may read.
SELECT c.relname AS name, obj_description(c.oid, 'pg_class') AS comment, c.relkind IN ('v', 'm') AS is_view,
  (SELECT count(*) FROM pg_partition_tree(c.oid) WHERE isleaf) AS partitions,
  (SELECT json_agg(json_build_object(
     'name', a.attname, 'expr', quote_ident(a.attname), 'comment', col_description(c.oid, a.attnum),
     'type', coalesce(base.typname, t.typname), 'category', t.typcategory,
     'labels', ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)) ORDER BY a.attnum)
   FROM pg_attribute AS a JOIN pg_type AS t ON t.oid = a.atttypid LEFT JOIN pg_type AS base ON base.oid = t.typbasetype
   WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped AND has_column_privilege(c.oid, a.attnum, 'SELECT')
  ) AS columns,
  (SELECT coalesce(json_agg(json_build_object(
     'kind', k.contype,
     'is_own', k.conrelid = c.oid, 'partitions', (SELECT count(*) FROM pg_partition_tree(k.conrelid) WHERE isleaf),
     'columns', ARRAY(SELECT attname FROM unnest(k.conkey) WITH ORDINALITY AS own (number, place)
                      JOIN pg_attribute ON attrelid = k.conrelid AND attnum = number ORDER BY place),
     'target', (SELECT relname FROM pg_class WHERE oid = k.confrelid AND relnamespace = c.relnamespace),
     'target_columns', ARRAY(SELECT attname FROM unnest(k.confkey) WITH ORDINALITY AS theirs (number, place)
                             JOIN pg_attribute ON attrelid = k.confrelid AND attnum = number ORDER BY place))
     ORDER BY k.conname), '[]')
   FROM (SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid)) AS part (oid)
   JOIN pg_constraint AS k ON k.conrelid = part.oid AND k.conparentid = 0
   WHERE k.contype = 'f' OR (k.contype IN ('p', 'u') AND k.conrelid = c.oid)) AS keys
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE n.nspname = %s AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
  AND has_schema_privilege(n.oid, 'USAGE') AND EXISTS (
    SELECT FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND has_column_privilege(c.oid, attnum, 'SELECT'))
ORDER BY c.relname
