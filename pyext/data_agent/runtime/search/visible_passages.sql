-- Keeps the passages whose row the caller can see. It runs as the caller and on its search path.
--   $1  the ids of the rows    $2  the ids of the passages    $3  each passage's key: its row's id or version
SELECT pg_catalog.string_agg(pg_catalog.int8send(passage), '') AS passages
FROM ROWS FROM (pg_catalog.unnest($2::bigint[]), pg_catalog.unnest($3::pg_catalog.text[])) AS candidates (passage, key)
WHERE key OPERATOR(pg_catalog.=) ANY (SELECT {key} FROM (SELECT {fields} {rows}) AS found)
