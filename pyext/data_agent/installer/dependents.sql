-- Users' own objects that DROP SCHEMA ... CASCADE would take with ours.
WITH RECURSIVE doomed (classid, objid, objsubid) AS (
  SELECT tableoid, oid, 0 FROM pg_namespace WHERE nspname IN ('data_agent', 'data_agent_internal')
  UNION
  SELECT next.* FROM doomed, LATERAL (
    SELECT classid, objid, objsubid FROM pg_depend
    WHERE refclassid = doomed.classid AND refobjid = doomed.objid AND doomed.objsubid IN (0, refobjsubid)
    UNION ALL
    -- A view goes with its rule.
    SELECT refclassid, refobjid, refobjsubid FROM pg_depend
    WHERE classid = doomed.classid AND objid = doomed.objid AND deptype = 'i'
  ) AS next
)
SELECT DISTINCT named.type || ' ' || named.identity
FROM doomed, pg_identify_object(classid, objid, objsubid) AS named
WHERE named.identity !~ '(^|on |for )(data_agent(_internal)?|pg_toast)(\.|$)' AND named.identity NOT LIKE 'data\_agent\_search%'
  AND named.type NOT IN ('rule', 'type')
ORDER BY 1
