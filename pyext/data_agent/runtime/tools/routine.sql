-- Every function or procedure of one name, with what is needed to call it and to describe it to a model.
SELECT json_build_object(
  'schema', n.nspname, 'name', p.proname, 'types', oidvectortypes(p.proargtypes), 'kind', p.prokind,
  'volatile', p.provolatile = 'v', 'returns_set', p.proretset, 'returns', format_type(p.prorettype, NULL),
  'defaults', p.pronargdefaults, 'oid', p.oid::bigint,
  'parameters', ARRAY(
    SELECT json_build_object(
      'name', coalesce(a.name, ''), 'mode', coalesce(a.mode, 'i'), 'type', format_type(a.type, -1),
      'is_array', declared.typcategory = 'A', 'is_pseudo', declared.typtype = 'p',
      'category', item.typcategory, 'base', format_type(item.oid, NULL),
      'labels', ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = item.oid ORDER BY enumsortorder),
      'fields', ARRAY(SELECT format('%s (%s)', attname, format_type(atttypid, atttypmod)) FROM pg_attribute
                      WHERE attrelid = item.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
      'json_arrays', ARRAY(
        WITH RECURSIVE parts (type, path, is_in_array) AS (
          SELECT a.type, '{}'::name[], false
          UNION ALL
          SELECT inner_part.* FROM parts JOIN pg_type AS t ON t.oid = parts.type, LATERAL (
            SELECT t.typbasetype, path, is_in_array WHERE t.typtype = 'd'
            UNION ALL
            SELECT t.typelem, path, true WHERE t.typtype = 'b' AND t.typcategory = 'A'
            UNION ALL
            SELECT atttypid, path || attname, false FROM pg_attribute
            WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped) AS inner_part)
        SELECT to_json(path) FROM parts WHERE is_in_array AND type IN ('json'::regtype, 'jsonb'::regtype)))
    FROM unnest(coalesce(p.proallargtypes, p.proargtypes::oid[]), p.proargmodes, p.proargnames)
      WITH ORDINALITY AS a (type, mode, name, place)
    JOIN pg_type AS declared ON declared.oid = a.type
    JOIN pg_type AS item ON item.oid = (  -- What lies beneath all domains and arrays.
      WITH RECURSIVE layers (type, depth) AS (
        SELECT a.type, 0
        UNION ALL
        SELECT (SELECT CASE WHEN typtype = 'd' THEN typbasetype WHEN typcategory = 'A' THEN typelem END
                FROM pg_type WHERE oid = type), depth + 1
        FROM layers WHERE type IS NOT NULL)
      SELECT type FROM layers WHERE type IS NOT NULL ORDER BY depth DESC LIMIT 1)
    ORDER BY a.place))::text AS routine
FROM pg_proc AS p JOIN pg_namespace AS n ON n.oid = p.pronamespace
WHERE p.proname = $2::name AND n.nspname::text = ANY ($1)
ORDER BY array_position($1, n.nspname::text), p.oid
