CALL pg_temp.publish('ai_agent_waiting_runs', 'One row for each question or tool call that a run waits on.', $$(
    SELECT r.run_id, r.invoker, r.end_user, r.team_schema, r.team_name, r.conversation_id,
           s.start_date, s.waits_for, s.name, s.call_id, s.input
    FROM data_agent_internal.visible_runs AS r JOIN data_agent_internal.visible_steps AS s USING (run_id)
    WHERE r.is_waiting AND s.state = 'WAITING_FOR_HUMAN' AND s.waits_for IS NOT NULL
  ) AS waiting WHERE true$$, ARRAY[
  ['team_exec_id', 'run_id', 'The run''s id, for resume_run and cancel_run.'],
  ['team_name', 'team_name', 'The team, or the lone agent.'],
  ['team_schema', 'team_schema', 'Its schema.'],
  ['[team_invoker]', 'data_agent_internal.role_name(invoker)', 'The role that can resume the run.'],
  ['end_user', $$nullif(end_user, '')$$, 'The end user behind that role.'],
  ['conversation_id', 'conversation_id', 'The thread''s id as text.'],
  ['waiting_since', 'start_date', 'When it paused.'],
  ['waits_for', 'waits_for', 'answer, approval, or client for a client-side tool''s result.'],
  ['tool_name', 'name', 'The tool that was called.'],
  ['tool_use_id*', 'call_id', 'the call''s id, for a permission_decision or a tool_result.'],
  ['question*', $$CASE waits_for WHEN 'answer' THEN input::json ->> 'question' END$$, 'the question for the person.'],
  ['input*', 'input', 'the call''s arguments, as JSON.']],
  user_filter => pg_temp.started_by_reader(), barrier => true);

CALL pg_temp.publish('cloud_ai_conversation_prompts',
  'Under a run''s conversation id, the person''s prompts and the answers. Under a task''s, each step and the reply to it.', $$(
    SELECT r.conversation_id, r.run_id, s.invoker, s.end_user, s.start_date, s.input AS prompt, (
      SELECT CASE WHEN kind = 'tool' THEN coalesce(input::json ->> 'question', input) ELSE output::json ->> 'text' END
      FROM data_agent_internal.visible_steps AS last
      WHERE last.run_id = s.run_id AND last.turn = s.turn
        AND (kind IN ('model', 'builtin') AND r.state = 'SUCCEEDED' AND r.turn = s.turn OR waits_for IS NOT NULL)
      ORDER BY position DESC LIMIT 1) AS response
    FROM data_agent_internal.visible_runs AS r JOIN data_agent_internal.visible_steps AS s USING (run_id)
    WHERE s.kind IN ('user', 'answer')
    UNION ALL
    SELECT t.conversation_id, t.run_id, s.invoker, s.end_user, s.start_date, (
      SELECT coalesce(output, input) FROM data_agent_internal.visible_steps AS earlier
      WHERE earlier.run_id = s.run_id AND earlier.task_order = s.task_order AND earlier.position < s.position
      ORDER BY position DESC LIMIT 1),
      coalesce(s.output::json ->> 'calls', s.output::json ->> 'text')
    FROM data_agent_internal.visible_tasks AS t JOIN data_agent_internal.visible_steps AS s USING (run_id, task_order)
    WHERE s.kind IN ('model', 'builtin')
  ) AS prompts WHERE true$$, ARRAY[
  ['conversation_id', 'conversation_id', 'From the team view, or from a task''s conversation_params.'],
  ['prompt*', 'prompt', 'what was asked, or the tool result that the model read.'],
  ['prompt_response*', 'response', 'the answer, or the tool calls as JSON.'],
  ['created', 'start_date', 'When it was asked.'],
  ['team_exec_id', 'run_id', 'The run''s id.']],
  user_filter => pg_temp.started_by_reader(), barrier => true);

CALL pg_temp.publish('ai_agent_threads', 'One row for each thread.', 'data_agent_internal.threads AS t WHERE true', ARRAY[
  ['thread_id', 'thread_id', 'The thread''s id.'],
  ['conversation_id', 'thread_id::text', 'The same, as text.'],
  ['[owner]', 'data_agent_internal.role_name(invoker)', 'The role that it belongs to.'],
  ['end_user', $$nullif(end_user, '')$$, 'The end user behind that role.'],
  ['created', 'created', 'When it was created.'],
  ['modified', '(SELECT max(created) FROM data_agent_internal.turns WHERE thread_id = t.thread_id)', 'When it last got a message.'],
  ['message_count', '(SELECT 2 * count(*) FROM data_agent_internal.turns WHERE thread_id = t.thread_id)', 'Messages on all its forks.'],
  ['[dropped]', 'dropped', 'When drop_thread hid it.']],
  user_filter => pg_temp.started_by_reader() || ' AND dropped IS NULL',
  barrier => true);
