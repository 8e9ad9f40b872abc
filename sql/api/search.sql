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

-- These two have no SET clause, so that row security policies see the caller's search path.
CREATE OR REPLACE FUNCTION data_agent.refresh_search_service(
  name text, max_passages integer DEFAULT NULL, catch_up boolean DEFAULT true,
  OUT embedded bigint, OUT remaining bigint, OUT error text
) LANGUAGE plpgsql AS $$
DECLARE
  outcome pg_catalog.text[] := data_agent_internal.call_for_rows(
    'search.refresh', name, max_passages::pg_catalog.text, catch_up::pg_catalog.text);
BEGIN
  embedded := outcome[1];
  remaining := outcome[2];
  error := outcome[3];
  IF error IS NOT NULL THEN
    RAISE WARNING '% passages are not embedded: %', remaining, error
    USING HINT = 'What was embedded is kept. Refresh again to go on.';
  END IF;
END
$$;
COMMENT ON FUNCTION data_agent.refresh_search_service IS
  'Indexes changes that fired no trigger, and computes missing embeddings. If the model fails midway, what is done is kept.';

CREATE OR REPLACE PROCEDURE data_agent.refresh_search_service_in_steps(name text, step integer DEFAULT 1024)
LANGUAGE plpgsql AS $$
DECLARE
  outcome pg_catalog.record := data_agent.refresh_search_service(name, step);
BEGIN
  WHILE outcome.embedded OPERATOR(pg_catalog.>) 0 AND outcome.remaining OPERATOR(pg_catalog.>) 0 LOOP
    COMMIT;
    outcome := data_agent.refresh_search_service(name, step, catch_up => false);
  END LOOP;
END
$$;
COMMENT ON PROCEDURE data_agent.refresh_search_service_in_steps IS
  'refresh_search_service for a large table: commits after each step of so many passages, so a cancel loses only one.';
