UPDATE data_agent_internal.runs
SET state = 'RESUMING', is_waiting = false, turn = turn + 1,
    journal = $3, backend_pid = $4, deadline = $5, last_write = now()
WHERE run_id = $1 AND state = 'WAITING_FOR_HUMAN' AND turn = $2
RETURNING run_id
