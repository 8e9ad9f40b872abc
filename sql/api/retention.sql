-- A procedure that commits cannot have a SET clause, so these qualify every name.
CREATE OR REPLACE PROCEDURE data_agent.purge_history(
  older_than text, batch_size integer DEFAULT 2000, INOUT purged bigint DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
  results pg_catalog.text[];
  problem pg_catalog.text[];
  outcome record;
BEGIN
  CALL data_agent_internal.call_that_commits('retention.purge', ARRAY[older_than, batch_size::pg_catalog.text], results, problem);
  SELECT results AS results, problem AS problem INTO outcome;
  results := data_agent_internal.data_agent(outcome);
  purged := results[1];
END
$$;
COMMENT ON PROCEDURE data_agent.purge_history(text, integer, bigint) IS
  'The same, for an age as text. It refuses a bare number, which PostgreSQL would read as seconds.';

CREATE OR REPLACE PROCEDURE data_agent.purge_history(
  older_than interval, batch_size integer DEFAULT 2000, INOUT purged bigint DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
  CALL data_agent.purge_history(pg_catalog.concat(older_than), batch_size, purged);
END
$$;
COMMENT ON PROCEDURE data_agent.purge_history(interval, integer, bigint) IS
  'For administrators: deletes the runs that ended that long ago, committing batch by batch. Live and waiting runs stay.';

CREATE OR REPLACE FUNCTION data_agent.erase_role_content(role text, end_user text DEFAULT NULL) RETURNS bigint LANGUAGE sql
RETURN data_agent_internal.call('retention.erase_role', role, end_user)::bigint;
COMMENT ON FUNCTION data_agent.erase_role_content IS
  'For administrators: removes the payloads of a role''s runs, or of one end user''s, and returns how many runs.';

CREATE OR REPLACE FUNCTION data_agent.erase_thread_content(thread_id bigint) RETURNS bigint LANGUAGE sql
RETURN data_agent_internal.call('retention.erase_thread', thread_id::text)::bigint;
COMMENT ON FUNCTION data_agent.erase_thread_content IS
  'For administrators: removes the payloads of one conversation''s runs, and returns how many runs.';

CREATE OR REPLACE FUNCTION data_agent.reassign_dropped_role(dropped_role text, role text) RETURNS void LANGUAGE sql
RETURN data_agent_internal.perform('retention.reassign_dropped_role', dropped_role, role);
COMMENT ON FUNCTION data_agent.reassign_dropped_role IS
  'For administrators: gives the definitions, grants, limits, threads and history of a role that is gone to another.';

CREATE OR REPLACE FUNCTION data_agent.set_daily_limit(
  role text, tokens bigint DEFAULT NULL, cost numeric DEFAULT NULL, end_user text DEFAULT NULL
) RETURNS void LANGUAGE sql
RETURN data_agent_internal.perform('retention.set_daily_limit', role, tokens::text, cost::text, end_user);
COMMENT ON FUNCTION data_agent.set_daily_limit IS
  'For administrators: caps a role''s tokens or cost for each UTC day; with end_user, one end user''s, or with ''*'' each one''s. No amounts removes it.';
