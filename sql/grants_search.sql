-- The first only reads the catalog, and the others only compute.
GRANT EXECUTE ON FUNCTION
  data_agent_internal.search_source, data_agent_internal.search_digest, data_agent_internal.search_document,
  data_agent_internal.search_key
TO data_agent_user;

-- Whoever adds a partition to an indexed table must be allowed to execute its row triggers' function.
DO $$
DECLARE
  follower regprocedure;
BEGIN
  FOR follower IN
    SELECT oid FROM pg_proc WHERE pronamespace = 'data_agent_internal'::regnamespace AND proname ~ '^search_[0-9a-f]+_follow$'
  LOOP
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', follower);
  END LOOP;
END
$$;
