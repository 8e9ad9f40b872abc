CALL pg_temp.publish('ai_agent_fill_failures', 'One row for each row that fill_column could not fill, until it does.',
  'data_agent_internal.fill_failures WHERE true', ARRAY[
  ['table_name', 'table_name', 'The table, with its schema.'],
  ['column_name', 'column_name', 'The column being filled.'],
  ['primary_key*', 'key', 'the row''s key columns, with their values as text.'],
  ['[invoker]', 'data_agent_internal.role_name(invoker)', 'The role that called fill_column.'],
  ['team_exec_id', 'run_id', 'The run''s id, if one started.'],
  ['failed', 'failed', 'When it last failed.'],
  ['error_code', 'error_code', 'SQLSTATE of the failure.'],
  ['error_message*', 'error_message', 'why it failed.']],
  user_filter => pg_temp.started_by_reader(), barrier => true);

CALL pg_temp.publish('ai_agent_daily_limits', 'One row for each daily limit.', 'data_agent_internal.daily_limits WHERE true', ARRAY[
  ['role', 'data_agent_internal.role_name(role)', 'The role that it limits.'],
  ['end_user', $$nullif(end_user, '')$$, 'One end user, * for each, or NULL for the role as a whole.'],
  ['tokens', 'tokens', 'Input and output tokens for each UTC day.'],
  ['cost', 'cost', 'Cost for each UTC day.']],
  audiences => '{dba}');
