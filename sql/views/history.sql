CALL pg_temp.publish('ai_agent_team_history', 'One row for each run of a team, or of a lone agent as a team of one.',
  '{runs} AS r WHERE true', ARRAY[
  ['team_exec_id', 'run_id', 'The run''s id: metadata.run_id in its response.'],
  ['team_name', 'team_name', 'The team, or the lone agent.'],
  ['[team_owner]', 'data_agent_internal.role_name(owner)', 'The role that owned it.'],
  ['start_date', 'start_date', 'When the run started.'],
  ['end_date', 'coalesce(end_date, data_agent_internal.lost(run_id, state))', 'When it ended; NULL until then.'],
  ['state', 'data_agent_internal.true_state(run_id, state)', 'RUNNING, WAITING_FOR_HUMAN, RESUMING, SUCCEEDED or FAILED.'],
  ['team_instance_id', 'backend_pid', 'Process id of the backend that last ran it.'],
  ['team_schema', 'team_schema', 'The team''s schema.'],
  ['team_invoker', 'data_agent_internal.role_name(invoker)', 'The role that started the run.'],
  ['end_user', $$nullif(end_user, '')$$, 'The value of the role''s identity setting, or a JSON array of several.'],
  ['conversation_id', 'conversation_id', 'The thread''s id as text. A run without a thread has a conversation of its own.'],
  ['params*', 'params', 'JSON with conversation_id, variables, tool_choice and client_metadata.'],
  ['error_code', $$CASE WHEN data_agent_internal.lost(run_id, state) IS NULL THEN error_code ELSE 'DA005' END$$, 'SQLSTATE of the failure.'],
  ['error_message*', 'data_agent_internal.true_error(run_id, state, error_message)', 'why it failed.'],
  ['model_calls', 'model_calls', 'Calls to a language model.'],
  ['tool_calls', 'tool_calls', 'Calls to tools.'],
  ['input_tokens', 'input_tokens', 'Tokens sent to models, cached ones included.'],
  ['output_tokens', 'output_tokens', 'Tokens that models wrote.'],
  ['cost', 'cost', 'At the prices of the time; NULL without a price.'],
  ['definition_hash', 'definition_hash', 'Changes whenever the team or any of its parts does.'],
  ['outcome', 'outcome', 'For a run that succeeded: answered; no_data if no tool gave any; unsupported if a figure has no source.']]);

CALL pg_temp.publish('ai_agent_task_history', 'One row for each task of a run.', $$(
    SELECT t.*, prompt.input, (
      SELECT output::json ->> 'text' FROM data_agent_internal.visible_steps AS s
      WHERE s.run_id = t.run_id AND s.position = t.result_step) AS result
    FROM {tasks} AS t, LATERAL (SELECT (
      SELECT input FROM data_agent_internal.visible_steps AS s
      WHERE s.run_id = t.run_id AND s.position = t.input_step)) AS prompt (input)
  ) AS task, LATERAL (
    SELECT json_build_object('conversation_id', conversation_id, 'title', task_name)::text
  ) AS about (conversation) WHERE true$$, ARRAY[
  ['team_exec_id', 'run_id', 'The run''s id.'],
  ['team_name', 'team_name', 'The team, or the lone agent.'],
  ['[task_owner]', 'data_agent_internal.role_name(owner)', 'The team''s owner.'],
  ['agent_name', 'agent_name', 'The agent that did the task.'],
  ['task_name', 'task_name', 'The task; for a lone agent or a supervisor, the agent''s name.'],
  ['task_order', 'task_order', 'Its place in the run, from 0.'],
  ['coversation_param*', 'conversation', 'conversation_params, under the spelling in Oracle''s manual.'],
  ['input*', 'input', 'the filled instruction, with what earlier tasks handed over.'],
  ['result*', 'result', 'the task''s answer.'],
  ['state', 'data_agent_internal.true_state(run_id, state)', 'As in the team view.'],
  ['start_date', 'start_date', 'When the task started.'],
  ['end_date', 'coalesce(end_date, data_agent_internal.lost(run_id, state))', 'When it ended; NULL until then.'],
  ['conversation_params*', 'conversation', 'JSON with title and the conversation_id of the task''s steps.'],
  ['error_message*', 'data_agent_internal.true_error(run_id, state, error_message)', 'why it failed.']]);

CALL pg_temp.publish('ai_agent_tool_history', 'One row for each tool call.',
  $${steps} AS s WHERE kind = 'tool'$$, ARRAY[
  ['invocation_id', $$run_id || '-' || position$$, 'The call''s id.'],
  ['team_exec_id', 'run_id', 'The run''s id.'],
  ['task_order', 'task_order', 'The task that made the call.'],
  ['[tool_owner]', 'data_agent_internal.role_name(owner)', 'The stored tool''s owner, else its agent''s.'],
  ['tool_name', $$CASE tool_type WHEN 'unknown' THEN '(unknown)' ELSE name END$$,
   'The tool, under its declared name. A name that the model made up reads (unknown), and is in output.'],
  ['agent_name', 'agent_name', 'The agent that called it.'],
  ['task_name', 'task_name', 'The task that it was doing.'],
  ['start_date', 'start_date', 'When the call was made.'],
  ['end_date', 'coalesce(end_date, data_agent_internal.lost(run_id, state))', 'When it ended; NULL until then.'],
  ['input*', 'input', 'the arguments, as JSON.'],
  ['output*', 'output', 'JSON with status and result.'],
  ['tool_output*', 'diagnostics', 'JSON with timing, row counts, and an error''s code, detail and hint.'],
  ['state', 'data_agent_internal.true_state(run_id, state)', 'As in the team view.'],
  ['approved_by', 'approved_by', 'The role that approved the call.'],
  ['committed', 'CASE WHEN writes THEN (SELECT count(*) > 0 FROM data_agent_internal.receipts AS r
                                        WHERE r.run_id = s.run_id AND r.position = s.position) END',
   'Whether a writing tool''s changes were committed; NULL for other tools.']]);

CALL pg_temp.publish('ai_agent_model_history', 'One row for each call to a language model.',
  $${steps} AS s WHERE kind = 'model'$$, ARRAY[
  ['team_exec_id', 'run_id', 'The run''s id.'],
  ['task_order', 'task_order', 'The task that made the call.'],
  ['step', 'step', 'Its place among the task''s model calls, from 0.'],
  ['model_name', 'name', 'The model, as create_model named it.'],
  ['start_date', 'start_date', 'When the call started.'],
  ['end_date', 'coalesce(end_date, data_agent_internal.lost(run_id, state))', 'When it ended; NULL until then.'],
  ['state', 'data_agent_internal.true_state(run_id, state)', 'RUNNING, SUCCEEDED or FAILED.'],
  ['attempts', 'attempts', 'HTTP requests, retries included.'],
  ['input_tokens', 'input_tokens', 'Tokens sent, cached ones included.'],
  ['cached_tokens', 'cached_tokens', 'Tokens read from the provider''s cache.'],
  ['output_tokens', 'output_tokens', 'Tokens written, thinking included.'],
  ['cost', 'cost', 'At the price of the time; NULL without one.'],
  ['reply*', 'output', 'JSON with the text, thinking and tool calls.'],
  ['error_message*', 'data_agent_internal.true_error(run_id, state, error_message)', 'why it failed.']]);
