CREATE OR REPLACE FUNCTION data_agent.data_agent_run_many(
  agent_name text, request_bodies jsonb[], concurrency integer DEFAULT 16
) RETURNS TABLE (ordinality bigint, run_id text, response jsonb, error jsonb) LANGUAGE sql
BEGIN ATOMIC
  SELECT place, outcome.*
  FROM unnest(data_agent_internal.call_for_rows('batches.run_many',
         VARIADIC ARRAY[agent_name, concurrency::text] || ARRAY(SELECT unnest(request_bodies)::text)))
       WITH ORDINALITY AS returned (encoded, place),
       jsonb_to_record(encoded::jsonb) AS outcome (run_id text, response jsonb, error jsonb);
END;
COMMENT ON FUNCTION data_agent.data_agent_run_many IS
  'Runs many requests at once in this backend. Rows come in input order, and a failure stays in its own row.';

-- A procedure that commits cannot have a SET clause, so this one qualifies every name.
CREATE OR REPLACE PROCEDURE data_agent.fill_column(
  agent_name text, table_name text, column_name text, input text,
  max_cost numeric DEFAULT NULL, concurrency integer DEFAULT 16, batch_size integer DEFAULT 200, filter text DEFAULT NULL,
  INOUT filled bigint DEFAULT NULL, INOUT failed bigint DEFAULT NULL, INOUT cost numeric DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
  results pg_catalog.text[];
  problem pg_catalog.text[];
  outcome record;
BEGIN
  CALL data_agent_internal.call_that_commits('batches.fill_column',
    ARRAY[agent_name, table_name, column_name, input, concurrency::pg_catalog.text, batch_size::pg_catalog.text,
          max_cost::pg_catalog.text, filter],
    results, problem);
  SELECT results AS results, problem AS problem INTO outcome;
  results := data_agent_internal.data_agent(outcome);
  filled := results[1];
  failed := results[2];
  cost := results[3];
END
$$;
COMMENT ON PROCEDURE data_agent.fill_column IS
  'Answers input, an expression over each row, into a column where it is NULL. Commits as it goes, and stops at max_cost.';
