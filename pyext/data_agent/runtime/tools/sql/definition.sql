-- A view's query, and whether the caller would get the view's own rows by running it, as a stored.Definition.
-- The search path holds only pg_catalog here, so every other name in the query has its schema before it.
-- $1: the view's schema.
-- $2: its name.
WITH RECURSIVE used (oid) AS (
  SELECT c.oid FROM pg_namespace AS n JOIN pg_class AS c ON c.relnamespace = n.oid
  WHERE n.nspname = $1::name AND c.relname = $2::name
  UNION
  SELECT d.refobjid FROM used JOIN pg_rewrite AS r ON r.ev_class = used.oid AND r.ev_type = '1'
  JOIN pg_depend AS d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass
), inside AS (
  SELECT c.relkind, c.relrowsecurity, options.*
  FROM used JOIN pg_class AS c USING (oid), LATERAL (
    SELECT coalesce(bool_or(option_value::boolean) FILTER (WHERE option_name = 'security_barrier'), false) AS is_barrier,
           coalesce(bool_or(option_value::boolean) FILTER (WHERE option_name = 'security_invoker'), false) AS is_invoker
    FROM pg_options_to_table(c.reloptions)) AS options
)
SELECT rtrim(pg_get_viewdef(c.oid), ';') AS sql,
       -- A materialized view's rows may be older than its tables'. A barrier must keep the query's conditions from the
       -- rows that it hides. Row security and a foreign table's login follow the view's owner, unless it is an invoker.
       c.relkind = 'v' AND (
         SELECT NOT bool_or(is_barrier)
            AND (NOT bool_or(relrowsecurity OR relkind = 'f') OR bool_and(is_invoker OR relkind <> 'v'))
         FROM inside) AS is_transparent
FROM pg_namespace AS n JOIN pg_class AS c ON c.relnamespace = n.oid
WHERE n.nspname = $1::name AND c.relname = $2::name AND c.relkind IN ('v', 'm')
