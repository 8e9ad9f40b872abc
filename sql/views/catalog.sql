DO $do$
DECLARE
  listed record;
BEGIN
  FOR listed IN
    SELECT * FROM (VALUES
      ('agent', 'ai_agents', 'agent_name'), ('tool', 'ai_agent_tools', 'tool_name'),
      ('task', 'ai_agent_tasks', 'task_name'), ('team', 'ai_agent_teams', 'agent_team_name'),
      ('model', 'ai_agent_models', 'model_name'),
      ('semantic_model', 'ai_agent_semantic_models', 'semantic_model_name'),
      ('search_service', 'ai_agent_search_services', 'search_service_name')
    ) AS kinds (kind, view_name, name_column)
  LOOP
    CALL pg_temp.publish(listed.view_name,
      format('One row for each %s. The user_ view lists those that you own or may use.', replace(listed.kind, '_', ' ')),
      format('data_agent_internal.definitions AS d WHERE kind = %L', listed.kind),
      ARRAY[[listed.name_column, 'name', 'Its name.']]
      || CASE listed.kind WHEN 'model' THEN ARRAY[['is_default', 'is_default', 'Whether agents that name no model use it.']]
                          ELSE ARRAY[['schema_name', 'schema_name', 'Its schema.']] END
      || ARRAY[
        ['owner', 'data_agent_internal.role_name(owner)', 'The role that owns it.'],
        ['description', 'description', 'From its spec.'],
        ['status', $$CASE WHEN enabled THEN 'ENABLED' ELSE 'DISABLED' END$$, 'ENABLED or DISABLED.'],
        ['created', 'created', 'When it was created.'],
        ['last_modified', 'modified', 'When it was last replaced.'],
        ['spec*', 'spec::text', 'the spec as JSON. The user_ view shows it to the owner only.']],
      shows_payload => $$pg_has_role(owner, 'USAGE')$$,
      user_filter => $$pg_has_role('data_agent_user', 'USAGE') AND data_agent_internal.may_use(data_agent_internal.me(), d)
                       AND (SELECT data_agent_internal.end_user_of(data_agent_internal.me())) IS NOT NULL$$,
      barrier => true);
  END LOOP;
END
$do$;

CALL pg_temp.publish('ai_agent_grants', 'One row for each grant. The user_ view lists those by or to you.',
  'data_agent_internal.grants JOIN data_agent_internal.definitions ON id = definition_id WHERE true', ARRAY[
  ['kind', 'kind', 'The kind of definition.'],
  ['schema_name', $$nullif(schema_name, '')$$, 'Its schema; NULL for a model.'],
  ['name', 'name', 'Its name.'],
  ['owner', 'data_agent_internal.role_name(owner)', 'The role that owns it.'],
  ['grantee', $$CASE WHEN grantee IS NULL THEN 'public' ELSE data_agent_internal.role_name(grantee) END$$, 'The role that may use it.'],
  ['granted', 'granted', 'When it was granted.']],
  user_filter => $$(pg_has_role(owner, 'USAGE') OR coalesce(pg_has_role(grantee, 'USAGE'), pg_has_role('data_agent_user', 'USAGE')))
                   AND (SELECT data_agent_internal.end_user_of(data_agent_internal.me())) IS NOT NULL$$,
  barrier => true);

CALL pg_temp.publish('ai_agent_changes', 'One row for each change to a definition, a grant, a key or a setting.',
  'data_agent_internal.changes WHERE true', ARRAY[
  ['changed', 'changed', 'When it was made.'],
  ['changed_by', 'changed_by', 'The role that made it.'],
  ['login', 'login', 'The role that had logged in.'],
  ['action', 'action', 'What was done, such as create, replace, drop, grant or set key.'],
  ['kind', 'kind', 'The kind of object.'],
  ['name', 'name', 'Its name.'],
  ['detail*', 'detail', 'the new spec, the grantee or the new value. Never a key.']],
  audiences => '{dba}');
