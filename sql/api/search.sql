CREATE OR REPLACE FUNCTION data_agent.search(
  service_name text, query text, max_results integer DEFAULT 10, filter jsonb DEFAULT NULL
) RETURNS TABLE (doc_id text, doc_title text, text text, score double precision) LANGUAGE sql ROWS 10
BEGIN ATOMIC
  SELECT * FROM json_to_recordset(
    data_agent_internal.call('search.search', service_name, query, max_results::text, filter::text)::json
  ) AS found (doc_id text, doc_title text, text text, score double precision);
END;
COMMENT ON FUNCTION data_agent.search IS
  'The passages that best match a query, best first, from the rows that you may read.';

CREATE OR REPLACE FUNCTION data_agent.refresh_search_service(
  name text, max_passages integer DEFAULT NULL, catch_up boolean DEFAULT true,
  OUT embedded bigint, OUT remaining bigint, OUT error text
) LANGUAGE sql
BEGIN ATOMIC
  SELECT outcome[1]::bigint, outcome[2]::bigint, outcome[3]
  FROM data_agent_internal.call_for_rows('search.refresh', name, max_passages::text, catch_up::text) AS outcome;
END;
COMMENT ON FUNCTION data_agent.refresh_search_service IS
  'Indexes changes that fired no trigger, and computes missing embeddings. If the model fails midway, what is done is kept.';

-- A procedure that commits cannot have a SET clause, so this one qualifies every name.
CREATE OR REPLACE PROCEDURE data_agent.refresh_search_service_in_steps(name text, step integer DEFAULT 1024)
LANGUAGE plpgsql AS $$
DECLARE
  results pg_catalog.text[];
  problem pg_catalog.text[];
  outcome record;
BEGIN
  CALL data_agent_internal.call_that_commits('search.refresh_in_steps', ARRAY[name, step::pg_catalog.text], results, problem);
  SELECT results AS results, problem AS problem INTO outcome;
  results := data_agent_internal.data_agent(outcome);
END
$$;
COMMENT ON PROCEDURE data_agent.refresh_search_service_in_steps IS
  'refresh_search_service for a large table: commits after each step, so a cancel loses only one. It does not block writers.';
