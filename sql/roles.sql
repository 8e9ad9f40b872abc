-- Roles belong to the cluster, so another database's install may be creating them at this moment.
DO $$
DECLARE
  wanted record;
BEGIN
  FOR wanted IN
    SELECT * FROM (VALUES
      ('data_agent_user', NULL, 'May define agents, and run those it owns or was granted.'),
      ('data_agent_auditor', NULL, 'May read the dba_ views, except their payload columns.'),
      ('data_agent_admin', 'data_agent_user', 'May also manage models and retention, and read and grant the dba_ views.'),
      ('data_agent_journal', NULL, 'Internal: keeps history and threads. Grant it to nobody.'),
      ('data_agent_owner', 'data_agent_journal', 'Internal: owns the tables and functions. Grant it to nobody.'),
      ('data_agent_user_views', NULL, 'Internal: owns the user_ views. Grant it to nobody.'),
      ('data_agent_dba_views', NULL, 'Internal: owns the dba_ views. Grant it to nobody.')
    ) AS roles (name, member_of, purpose)
  LOOP
    BEGIN
      EXECUTE format('CREATE ROLE %I NOLOGIN', wanted.name);
      EXECUTE format('COMMENT ON ROLE %I IS %L', wanted.name, wanted.purpose);
    EXCEPTION WHEN duplicate_object OR unique_violation THEN
      NULL;
    END;
    IF NOT pg_has_role(wanted.name, wanted.member_of, 'MEMBER') THEN
      EXECUTE format('GRANT %I TO %I', wanted.member_of, wanted.name);
    END IF;
  END LOOP;
END
$$;
