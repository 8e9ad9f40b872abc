SELECT json_build_object(
  'row', r,
  'snapshot', (SELECT body FROM data_agent_internal.snapshots WHERE hash = r.definition_hash),
  'tasks', (SELECT json_agg(t ORDER BY task_order) FROM data_agent_internal.tasks AS t WHERE t.run_id = r.run_id),
  'steps', (SELECT json_agg(s ORDER BY position) FROM data_agent_internal.steps AS s WHERE s.run_id = r.run_id),
  'last_turn', (SELECT t FROM data_agent_internal.turns AS t WHERE t.run_id = r.run_id AND t.turn = r.turn),
  'first_parent', coalesce((SELECT parent_message_id FROM data_agent_internal.turns WHERE run_id = r.run_id AND turn = 0), 0))
FROM data_agent_internal.runs AS r
WHERE run_id = $1 AND invoker = $2::oid AND end_user = $3
