-- The history views belong to two roles that hold only SELECT, each with a policy of its own.
DO $$
DECLARE
  visible regclass;
  owned_by_reader constant text :=
    $sql$owner = data_agent_internal.me() AND (SELECT data_agent_internal.end_user_of(data_agent_internal.me())) IN ('', end_user)$sql$;
BEGIN
  FOREACH visible IN ARRAY '{data_agent_internal.visible_runs,data_agent_internal.visible_tasks,data_agent_internal.visible_steps}'::regclass[] LOOP
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', visible);
    EXECUTE format('DROP POLICY IF EXISTS everything ON %s', visible);
    EXECUTE format('CREATE POLICY everything ON %s FOR SELECT TO data_agent_dba_views USING (start_date >= ''-infinity'')', visible);
    EXECUTE format('DROP POLICY IF EXISTS own_rows ON %s', visible);
    EXECUTE format('CREATE POLICY own_rows ON %s FOR SELECT TO data_agent_user_views USING (%s OR %s)',
                   visible, pg_temp.started_by_reader(), owned_by_reader);
  END LOOP;
END
$$;
