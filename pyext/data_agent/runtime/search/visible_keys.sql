-- The keys of the rows that the caller can see, or NULL if there are more than $1. It runs as the caller and on its
-- search path.
SELECT CASE WHEN pg_catalog.count(*) OPERATOR(pg_catalog.>) $1::bigint THEN NULL
            ELSE coalesce(pg_catalog.array_agg(key), '{{}}')::pg_catalog.text END AS keys
FROM (SELECT {key} AS key {from_clause} WHERE {condition} LIMIT $1::bigint OPERATOR(pg_catalog.+) 1) AS visible
