-- For each relation that exists ($1 schemas, $2 names): its columns, those that the caller may read, and its true keys.
SELECT wanted.place, has_schema_privilege(n.oid, 'USAGE') AS may_use_schema,
       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns,
       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
             AND has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, attnum, 'SELECT')) AS readable,
       -- An index does not reach the rows of inheriting tables, and a deferred one may be broken for now.
       (SELECT coalesce(json_agg(ARRAY(
          SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (i.indkey[0:i.indnkeyatts - 1]))), '[]')
        FROM pg_index AS i
        WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indimmediate AND i.indpred IS NULL
          AND i.indexprs IS NULL AND (c.relkind = 'p' OR NOT c.relhassubclass))::text AS keys
FROM unnest($1, $2) WITH ORDINALITY AS wanted (schema, name, place)
JOIN pg_namespace AS n ON n.nspname = wanted.schema::name
JOIN pg_class AS c ON c.relnamespace = n.oid AND c.relname = wanted.name::name AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
ORDER BY wanted.place
