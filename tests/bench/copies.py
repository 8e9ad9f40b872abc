"""Large histories, made by copying the rows of one real run straight into the internal tables."""

import work
from stage import AGENT

FEW_RUNS = 50
_TABLES = ("runs", "tasks", "steps")
# Ids rise with time, as real ones do, and conversation ids are scattered. One run a second, ending at the original.
_PLAN = """
CREATE TEMPORARY TABLE copies AS
SELECT n, lpad(to_hex(n), 8, '0') || substr({original}, 9) AS new_run_id,
       (hashint8extended(n, 0) & 9007199254740991)::text AS new_conversation_id,
       make_interval(secs => {runs} + 1 - n) AS age, ({invoker})::regrole AS new_invoker
FROM generate_series(1, {runs}) AS n
"""
_COLUMNS = """
SELECT attname, atttypid = 'timestamptz'::regtype FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum
"""
_INDEXES = """
SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
WHERE indrelid = %s::regclass AND NOT indisunique
"""
_CHANGED = {
    "run_id": "new_run_id",
    "invoker": "new_invoker",
    "call_id": "replace(call_id, 'call_', 'call_' || n || '_')",
    "output": "replace(output, 'call_', 'call_' || n || '_')",
}
_THREAD = """
INSERT INTO data_agent_internal.turns
  (assistant_message_id, user_message_id, parent_message_id, thread_id, run_id, turn, created)
SELECT 2 * n, 2 * n - 1, 2 * n - 2, %s, new_run_id, 0, now() - age FROM copies ORDER BY n
"""


def add_runs(db, runs, invoker="'alice'"):
    """`invoker` is an expression over n, the copy's number."""
    original = db.alice.run(AGENT, work.question(7))["metadata"]["run_id"]
    do = db.postgres.do
    do("SET maintenance_work_mem = '512MB'; SET session_replication_role = replica")  # No NOTIFY for each copy.
    do(_PLAN.format(original=f"'{original}'", runs=runs, invoker=invoker))
    for name in _TABLES:
        table = f"data_agent_internal.{name}"
        conversation = "new_conversation_id" if name == "runs" else "new_run_id || '-task-' || task_order"
        changed = _CHANGED | {"conversation_id": conversation}
        values = {
            column: f"{column} - age" if is_date else changed.get(column, column)
            for column, is_date in db.postgres.rows(_COLUMNS, table)
        }
        indexes = db.postgres.rows(_INDEXES, table)
        for index, _ in indexes:
            do(f"DROP INDEX {index}")
        do(
            f"INSERT INTO {table} ({', '.join(values)}) SELECT {', '.join(values.values())} FROM copies, "
            f"LATERAL (SELECT * FROM {table} WHERE run_id = '{original}' AND n > 0 OFFSET 0) AS original"
        )
        for _, definition in indexes:
            do(definition)
        do(f"VACUUM ANALYZE {table}")
    do("RESET session_replication_role")


def add_shared_runs(db, runs):
    """A few, spread evenly, are bob's. The oldest hundredth are a stranger's, and half of the rest are alice's."""
    invoker = f"""CASE WHEN mod(n, {runs // FEW_RUNS}) = 1 THEN 'bob' WHEN n <= {runs // 100} THEN 'stranger'
                       WHEN mod(n, 2) = 0 THEN 'alice' ELSE 'reader' END"""
    add_runs(db, runs, invoker)


def add_thread(db, turns):
    """A thread of alice's, and the id of its last message."""
    add_runs(db, turns)
    thread = db.alice.value("SELECT create_thread()")
    db.postgres.do(_THREAD, thread)
    return thread, 2 * turns
