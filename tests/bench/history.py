"""The history views at 100,000 and at 1,000,000 runs, in two databases, so that the sizes can take turns."""

import copies
import work
from psycopg import sql
from report import figure, medians, table, timed, verdict
from stage import AGENT, ANALYST

_MOST_GROWTH = 1.5
_WAITING = 10
_READERS = {"`dba_`": ("admin", "dba"), "`user_`, many runs": ("alice", "user"), "`user_`, few runs": ("bob", "user")}
_SOME_RUN = """
SELECT run_id, conversation_id FROM data_agent_internal.runs
WHERE invoker = %s::regrole AND state = 'SUCCEEDED' ORDER BY run_id OFFSET 25 LIMIT 1
"""
_OF_CONVERSATION = "SELECT team_exec_id FROM {audience}_ai_agent_team_history WHERE conversation_id = {conversation}"


def _lookups():
    """The view, the lookup, its clauses, and how many rows it must find."""
    for kind, rows in (("team", 1), ("task", 1), ("tool", 1), ("model", 2)):
        view = f"ai_agent_{kind}_history"
        yield view, "latest 20", "ORDER BY start_date DESC LIMIT 20", 20
        yield view, "by run id", "WHERE team_exec_id = {run}", rows
        within = "conversation_id = {conversation}" if kind == "team" else f"team_exec_id IN ({_OF_CONVERSATION})"
        yield view, "by conversation", f"WHERE {within}", rows
    view = "cloud_ai_conversation_prompts"
    yield view, "by run id", "WHERE team_exec_id = {run}", 3
    yield view, "by conversation", "WHERE conversation_id = {conversation}", 1
    yield "ai_agent_waiting_runs", "all", "ORDER BY waiting_since", None


def fill(db, runs):
    copies.add_shared_runs(db, runs)
    db.owner.create("agent", AGENT, ANALYST | {"enable_human_tool": True}, replace=True)
    for session in (db.alice, db.bob) * _WAITING:
        session.run(AGENT, work.calling("ask_human", question="Which year?"))
    db.postgres.do("ANALYZE")


def statement(db, role, audience, view, clauses):
    run, conversation = db.postgres.rows(_SOME_RUN, "bob" if role == "bob" else "alice")[0]
    filled = clauses.format(audience=audience, run=sql.quote(run), conversation=sql.quote(conversation))
    return f"SELECT * FROM {audience}_{view} {filled}"


def _seconds(databases, role, audience, view, clauses, expected):
    statements = {db: statement(db, role, audience, view, clauses) for db in databases}

    def sample(db):
        # Planned each time, as a person's query is.
        seconds, found = timed(lambda: getattr(db, role).connection.execute(statements[db], prepare=False).fetchall())
        work.check(len(found), expected or _WAITING * (2 if audience == "dba" else 1), statements[db])
        return seconds

    is_slow = max(medians(databases, 1, sample).values()) > 0.2
    return medians(databases, 3 if is_slow else 101, sample).values()


def _row(view, lookup, pairs):
    growth = max(large / small for small, large in filter(None, pairs))
    cells = (" → ".join(figure(seconds * 1000) for seconds in pair) for pair in pairs)
    return [f"`{view}`", lookup, *cells, f"{growth:.1f}x", f"{_MOST_GROWTH}x", verdict(growth <= _MOST_GROWTH)]


def _rows(databases):
    for view, lookup, *query in _lookups():
        yield _row(view, lookup, [_seconds(databases, *reader, view, *query) for reader in _READERS.values()])
    view, lookup, *query = next(_lookups())
    yield _row(view, f"{lookup}, all of them old", [(), _seconds(databases, "stranger", "user", view, *query), ()])


def views(stage):
    runs = stage.size(100_000, 5000)
    with stage.shop() as small, stage.shop() as large:
        fill(small, runs)
        fill(large, 10 * runs)
        header = ["View", "Lookup", *_READERS, "Worst ratio", "Target", "Result"]
        table(f"History: milliseconds at {runs:,} → {10 * runs:,} runs", header, _rows((small, large)))
