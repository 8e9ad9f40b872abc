-- The server's side of the journal. Only the journal's role can use these.

-- Writes the rows that changed, for any number of runs, and returns those that cancel_run asked to stop.
CREATE OR REPLACE FUNCTION data_agent_internal.write_history(
  run_rows json, task_rows json, step_rows json, thread_rows json, turn_rows json
) RETURNS text[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  cancelled text[];
BEGIN
  WITH written AS (
    INSERT INTO data_agent_internal.runs
    SELECT * FROM json_populate_recordset(NULL::data_agent_internal.runs, run_rows)
    ON CONFLICT (run_id) DO UPDATE SET
      (state, is_waiting, end_date, last_write, deadline, seconds_used, error_code, error_message,
       model_calls, tool_calls, input_tokens, output_tokens, cost, outcome) =
      (excluded.state, excluded.is_waiting, excluded.end_date, excluded.last_write, excluded.deadline, excluded.seconds_used,
       excluded.error_code, excluded.error_message,
       excluded.model_calls, excluded.tool_calls, excluded.input_tokens, excluded.output_tokens, excluded.cost,
       excluded.outcome)
    RETURNING run_id, cancel_requested
  )
  SELECT array_agg(run_id) INTO cancelled FROM written WHERE cancel_requested;

  IF task_rows IS NOT NULL THEN
    INSERT INTO data_agent_internal.tasks
    SELECT * FROM json_populate_recordset(NULL::data_agent_internal.tasks, task_rows)
    ON CONFLICT (run_id, task_order) DO UPDATE SET
      (state, end_date, seconds_used, result_step, error_message) =
      (excluded.state, excluded.end_date, excluded.seconds_used, excluded.result_step, excluded.error_message);
  END IF;
  IF step_rows IS NOT NULL THEN
    INSERT INTO data_agent_internal.steps
    SELECT * FROM json_populate_recordset(NULL::data_agent_internal.steps, step_rows)
    ON CONFLICT (run_id, position) DO UPDATE SET
      (task_order, state, end_turn, end_date, output, diagnostics, delegated_to, approved_by, attempts,
       input_tokens, cached_tokens, cache_write_tokens, output_tokens, cost, error_message) =
      (excluded.task_order, excluded.state, excluded.end_turn, excluded.end_date, excluded.output, excluded.diagnostics,
       excluded.delegated_to, excluded.approved_by, excluded.attempts, excluded.input_tokens,
       excluded.cached_tokens, excluded.cache_write_tokens, excluded.output_tokens, excluded.cost, excluded.error_message);
  END IF;
  IF thread_rows IS NOT NULL THEN
    INSERT INTO data_agent_internal.threads
    SELECT * FROM json_populate_recordset(NULL::data_agent_internal.threads, thread_rows);
  END IF;
  IF turn_rows IS NOT NULL THEN
    INSERT INTO data_agent_internal.turns
    SELECT * FROM json_populate_recordset(NULL::data_agent_internal.turns, turn_rows);
  END IF;
  RETURN cancelled;
END
$$;

-- Stores a new run with its turn in an existing thread. It returns NULL, or why it stored nothing: the thread is
-- `gone`, it is `busy` with an erasure or a purge, or another turn has `overtaken` one that was to follow the latest.
CREATE OR REPLACE FUNCTION data_agent_internal.begin_turn(run_rows json, step_rows json, turn_row json, follows_latest boolean)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  new_turn data_agent_internal.turns := json_populate_record(NULL::data_agent_internal.turns, turn_row);
BEGIN
  -- An erasure may be in the caller's own transaction, and the journal must not wait on that. Other turns share this
  -- first lock, and then queue for a moment on the second.
  PERFORM FROM data_agent_internal.threads WHERE thread_id = new_turn.thread_id FOR KEY SHARE SKIP LOCKED;
  IF NOT FOUND THEN
    PERFORM FROM data_agent_internal.threads WHERE thread_id = new_turn.thread_id AND dropped IS NULL;
    RETURN CASE WHEN FOUND THEN 'busy' ELSE 'gone' END;
  END IF;
  PERFORM FROM data_agent_internal.threads WHERE thread_id = new_turn.thread_id AND dropped IS NULL FOR NO KEY UPDATE;
  IF NOT FOUND THEN
    RETURN 'gone';
  END IF;
  IF follows_latest AND new_turn.parent_message_id <> (
    SELECT assistant_message_id FROM data_agent_internal.turns WHERE thread_id = new_turn.thread_id ORDER BY created DESC LIMIT 1)
  THEN
    RETURN 'overtaken';
  END IF;
  IF NOT EXISTS (SELECT FROM data_agent_internal.turns WHERE assistant_message_id = new_turn.parent_message_id) THEN
    turn_row := turn_row::jsonb || '{"parent_message_id": 0}';  -- It may have been purged meanwhile.
  END IF;
  PERFORM data_agent_internal.write_history(run_rows, NULL, step_rows, NULL, json_build_array(turn_row));
  PERFORM set_config('idle_session_timeout', '0', false);  -- This connection now vouches for a live run.
  RETURN NULL;
END
$$;

-- When a live run was last heard of, if nothing vouches for it any more; else NULL. Pids and advisory locks
-- can be imitated by any role, but a connection of the journal's role cannot.
CREATE OR REPLACE FUNCTION data_agent_internal.lost_since(id text)
RETURNS timestamptz LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (
    SELECT r.last_write FROM data_agent_internal.runs AS r
    -- A transaction lists the connections once, so it cannot judge a run that wrote after it began.
    WHERE r.run_id = id AND r.state IN ('RUNNING', 'RESUMING') AND r.last_write < now() AND CASE
      -- A standby cannot see the primary's connections. It goes by the deadline, once it has replayed that far.
      WHEN pg_is_in_recovery() THEN r.deadline + interval '5 s' < CASE
        WHEN pg_last_wal_replay_lsn() >= pg_last_wal_receive_lsn() THEN now() ELSE pg_last_xact_replay_timestamp() END
      ELSE NOT EXISTS (
        SELECT FROM pg_stat_get_activity(NULL) AS a
        WHERE a.application_name = r.journal AND pg_has_role(a.usesysid, 'data_agent_journal', 'MEMBER'))
    END);
END
$$;

-- lost_since for a run, task or step in that state, asked only of the few rows that are live.
CREATE OR REPLACE FUNCTION data_agent_internal.lost(id text, state data_agent_internal.state)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE WHEN state < 'SUCCEEDED' THEN data_agent_internal.lost_since(id) END;

CREATE OR REPLACE FUNCTION data_agent_internal.true_state(id text, state data_agent_internal.state)
RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN data_agent_internal.lost(id, state) IS NULL THEN state::text ELSE 'FAILED' END;

CREATE OR REPLACE FUNCTION data_agent_internal.true_error(id text, state data_agent_internal.state, message text)
RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN data_agent_internal.lost(id, state) IS NULL THEN message
            ELSE 'the backend or its journal connection ended before the run did (terminated, crashed or restarted)' END;

-- Ends a waiting run at once. A live one is only asked to stop, so that its backend records what really happened.
CREATE OR REPLACE FUNCTION data_agent_internal.cancel(id text, reason text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  current_state data_agent_internal.state;
BEGIN
  UPDATE data_agent_internal.runs SET cancel_requested = true
  WHERE run_id = id AND end_date IS NULL RETURNING state INTO current_state;
  IF current_state = 'WAITING_FOR_HUMAN' THEN
    UPDATE data_agent_internal.runs
    SET state = 'FAILED', is_waiting = false, end_date = now(), error_code = 'DA004', error_message = reason
    WHERE run_id = id;
    UPDATE data_agent_internal.tasks SET state = 'FAILED', end_date = now(), error_message = reason
    WHERE run_id = id AND end_date IS NULL;
    UPDATE data_agent_internal.steps
    SET state = 'FAILED', end_date = now(), end_turn = turn,
        output = json_build_object('status', 'error', 'result', json_build_object('error', reason))
    WHERE run_id = id AND end_date IS NULL;
  END IF;
END
$$;

-- The turns from one assistant message back towards the root, newest first.
CREATE OR REPLACE FUNCTION data_agent_internal.ancestors(message_id bigint, most integer)
RETURNS SETOF data_agent_internal.turns LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH RECURSIVE chain AS (
    SELECT * FROM data_agent_internal.turns WHERE assistant_message_id = message_id
    UNION ALL
    SELECT parent.* FROM chain, LATERAL (
      SELECT * FROM data_agent_internal.turns WHERE assistant_message_id = chain.parent_message_id LIMIT 1) AS parent
  )
  SELECT * FROM chain LIMIT most;
END;
