-- Runs as the caller, on its search path. Keeps the passages whose key is that of a row it may see.
SELECT coalesce(pg_catalog.array_agg(passage), '{{}}')::pg_catalog.text AS passages
FROM ROWS FROM (pg_catalog.unnest($2::bigint[]), pg_catalog.unnest($3::pg_catalog.text[])) AS candidates (passage, key)
WHERE key OPERATOR(pg_catalog.=) ANY (SELECT {key} FROM (SELECT {fields} {rows}) AS found)
