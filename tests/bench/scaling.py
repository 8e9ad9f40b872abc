"""Everything else that users call, at a usual size and at ten times it.

A case fills a database for its size, then yields each thing to time. The two sizes take turns.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

import copies
import psycopg
import work
from report import medians, ms, table, timed, verdict
from stage import AGENT, ANALYST

from support.database import answer, cli, message, results

# How much longer ten times the size may take, with room for noise.
FLAT, LINEAR = 1.5, 15


class Timing(NamedTuple):
    what: str
    most_growth: float
    action: Callable
    expected: object
    rounds: int = 9
    before: Callable = lambda: None


def _asking(db, agent=AGENT, **fields):
    return lambda: answer(db.alice.run(agent, message(work.question(7), **fields)))


def _creating(db, kind, name, spec):
    return lambda: db.owner.create(kind, name, spec, replace=True)


def _counting(session, source):
    return lambda: len(session.rows(f"SELECT * FROM {source}"))


def definitions(stage, db, size):
    with db.owner.connection.transaction():
        for number in range(size - 1):
            db.owner.create("agent", f"shop.agent_{number}", ANALYST)
    yield Timing("`create_agent`", FLAT, _creating(db, "agent", AGENT, ANALYST), None)
    yield Timing("`grant_usage`", FLAT, lambda: db.owner.grant("agent", AGENT, "bob"), None)
    yield Timing("`describe`", FLAT, lambda: db.owner.value("SELECT describe('agent', %s)", AGENT)["kind"], "agent")
    yield Timing("A run", FLAT, _asking(db), work.answer(7), 25)
    yield Timing("All of `user_ai_agents`", LINEAR, _counting(db.owner, "user_ai_agents"), size)


def tools(stage, db, size):
    spec = {key: value.copy() for key, value in ANALYST.items()}
    for name in (f"double_{number}" for number in range(size - 1)):
        db.owner.do(f"CREATE FUNCTION shop.{name}(n int) RETURNS int IMMUTABLE RETURN 2 * n")
        spec["tools"].append({"tool_spec": {"type": "function", "name": name}})
        spec["tool_resources"][name] = {"identifier": f"shop.{name}"}
    yield Timing("`create_agent`", LINEAR, _creating(db, "agent", AGENT, spec), None)
    yield Timing("A run", LINEAR, _asking(db), work.answer(7))


def team(stage, db, size):
    for number in range(size):
        db.owner.create("task", f"shop.task_{number}", {"instruction": "{query}"})
    spec = {"agents": [{"name": AGENT, "task": f"shop.task_{number}"} for number in range(size)]}
    yield Timing("`create_team`", LINEAR, _creating(db, "team", "shop.team", spec), None)
    running = "SELECT run_team('shop.team', %s)"
    yield Timing("`run_team`", LINEAR, lambda: db.owner.value(running, work.question(7)), work.answer(7))


def waiting(stage, db, size):
    db.owner.create("agent", AGENT, ANALYST | {"enable_human_tool": True}, replace=True)
    paused = [db.alice.run(AGENT, work.calling("ask_human", question="How much?")) for _ in range(size)]
    yield Timing("`resume_run`", FLAT, lambda: answer(db.alice.resume(paused.pop(), "36.25")), work.answer(7))


def thread(stage, db, size):
    thread_id, last = copies.add_thread(db, size - 1)
    yield Timing("The last turn", LINEAR, _asking(db, thread_id=thread_id, parent_message_id=last), work.answer(7))
    paging = "SELECT jsonb_array_length(thread_messages(%s, 20) -> 'messages')"
    yield Timing("A page of `thread_messages`", FLAT, lambda: db.alice.value(paging, thread_id), 20)


def result(stage, db, size):
    db.owner.create(
        "agent", AGENT, ANALYST | {"tool_resources": {work.TOOL: {"tables": ["shop.*"], "max_rows": size}}}, True
    )
    question = work.calling(work.TOOL, sql=f"SELECT * FROM shop.orders LIMIT {size}")
    yield Timing("A run", LINEAR, lambda: len(results(db.alice.run(AGENT, question))[0]["result_set"]["data"]), size)


def schema(stage, db, size):
    columns = ", ".join(f"column_{number} int" for number in range(20))
    db.postgres.do("ALTER DEFAULT PRIVILEGES IN SCHEMA shop GRANT SELECT ON TABLES TO PUBLIC")
    for first in range(0, size, 200):
        db.postgres.do(";".join(f"CREATE TABLE shop.table_{first + number} ({columns})" for number in range(200)))
    db.postgres.do("VACUUM ANALYZE pg_class, pg_attribute, pg_type")
    yield Timing("`create_agent`", LINEAR, _creating(db, "agent", AGENT, ANALYST), None, 3)
    yield Timing("A connection's first run", LINEAR, _asking(db), work.answer(7), 3, db.close)
    yield Timing("A later run", FLAT, _asking(db), work.answer(7), 75)

    def change_catalog():
        db.bob.do("CREATE TEMPORARY TABLE scratch (); DROP TABLE scratch")

    yield Timing("A run after someone else's DDL", LINEAR, _asking(db), work.answer(7), 3, change_catalog)
    db.postgres.do("CREATE TABLE notes (); GRANT INSERT ON notes TO alice")
    db.alice.do("BEGIN; INSERT INTO notes DEFAULT VALUES")
    yield Timing("A run in a transaction that has written", FLAT, _asking(db), work.answer(7), 75)


def semantic(stage, db, size):
    metrics = [{"name": "revenue", "expr": "sum(amount)"}]
    base = {"base_table": {"schema": "shop", "table": "orders"}, "primary_key": {"columns": ["id"]}}
    base["dimensions"] = [{"name": f"dimension_{number}", "expr": f"customer + {number}"} for number in range(20)]
    others = (base | {"name": f"table_{number}"} for number in range(size - 1))
    spec = {"tables": [base | {"name": "orders", "metrics": metrics}, *others]}
    yield Timing("`create_semantic_model`", LINEAR, _creating(db, "semantic_model", "shop.figures", spec), None, 3)
    db.owner.create("agent", AGENT, ANALYST | {"tool_resources": {work.TOOL: {"semantic_model": "figures"}}}, True)
    question = work.calling(work.TOOL, sql="SELECT sum(dimension_0) + 1.25 FROM orders WHERE dimension_0 = 7")
    yield Timing("A run", LINEAR, lambda: answer(db.alice.run(AGENT, question)), work.answer(7))


def documents(stage, db, size):
    # Sixty words each, some of them common and most rare, and one that no other document has.
    db.owner.do(f"""
        CREATE TABLE shop.notes (id int PRIMARY KEY, body text);
        INSERT INTO shop.notes SELECT n, 'note' || n || ' ' || string_agg(
          'word' || floor(power(20000, (hashint4(n * 60 + place) & 65535) / 65536.0::float8)), ' ')
        FROM generate_series(1, {size}) AS n, generate_series(1, 60) AS place GROUP BY n""")
    spec = {"table": "shop.notes", "id_column": "id", "text_columns": ["body"]}
    yield Timing("`create_search_service`", LINEAR, _creating(db, "search_service", "shop.notes", spec), None, 1)
    db.postgres.do("VACUUM ANALYZE")
    searching = "SELECT doc_id::text FROM search('shop.notes', 'note777 word30 word500')"
    yield Timing("`search`", LINEAR, lambda: "777" in db.owner.column(searching), True)


def rows(stage, db, size):
    db.alice.do("CREATE TABLE tickets (id int PRIMARY KEY, question text, answer text)")
    db.alice.do("INSERT INTO tickets SELECT n, %s FROM generate_series(1, %s::int) AS n", work.question(7), size)
    bodies = [json.dumps(message(work.question(7)))] * size

    def run_many():
        batch = "SELECT count(*) FROM data_agent_run_many(%s, %s::jsonb[]) WHERE response_text(response) = %s"
        return db.alice.value(batch, AGENT, bodies, work.answer(7))

    def fill():
        db.alice.do(f"CALL fill_column('{AGENT}', 'tickets', 'answer', 'question')")
        return db.alice.value("SELECT count(*) FROM tickets WHERE answer = %s", work.answer(7))

    yield Timing("`data_agent_run_many`", LINEAR, run_many, size, 3)
    yield Timing("`fill_column`", LINEAR, fill, size, 3, lambda: db.alice.do("UPDATE tickets SET answer = NULL"))


def stored_runs(stage, db, size):
    copies.add_runs(db, size)

    def purge():
        db.admin.do("CALL purge_history('0 seconds')")
        return db.admin.value("SELECT count(*) FROM dba_ai_agent_team_history")

    yield Timing("A run", FLAT, _asking(db), work.answer(7), 25)
    state = "SELECT get_team_state(%s)"
    yield Timing("`get_team_state`", FLAT, lambda: db.alice.value(state, AGENT), "SUCCEEDED")
    yield Timing("`data-agent --help`", FLAT, lambda: cli("--help").returncode, 0, 3)
    listing = ("runs", "-d", stage.cluster.url(db.name, "alice"))
    yield Timing("`data-agent runs`", FLAT, lambda: cli(*listing).returncode, 0, 3)
    yield Timing("`data-agent install`, again", FLAT, lambda: cli("install", "-d", db.url).returncode, 0, 3)
    yield Timing("`purge_history` of them all", LINEAR, purge, 0, 1)
    db.close()
    work.check(cli("uninstall", "--yes", "-d", db.url).returncode, 0, "uninstall")
    yield Timing("`data-agent install`, after `uninstall`", FLAT, lambda: cli("install", "-d", db.url).returncode, 0, 1)


# Each case with what its size counts, its usual size, and its size for --quick.
CASES = {
    definitions: ("agents", 100, 10),
    tools: ("tools", 10, 2),
    team: ("tasks", 3, 1),
    waiting: ("waiting runs", 50, 10),
    thread: ("turns", 200, 20),
    result: ("result rows", 1000, 100),
    schema: ("tables of 20 columns", 2000, 200),
    semantic: ("tables in a semantic model", 10, 2),
    documents: ("documents", 2000, 100),
    rows: ("rows", 200, 20),
    stored_runs: ("stored runs", 10_000, 500),
}


def _sample(timing):
    timing.before()
    seconds, found = timed(timing.action)
    work.check(found, timing.expected, timing.what)
    return seconds


def _rows(stage, cases):
    for case in cases:
        unit, *sizes = CASES[case]
        size = stage.size(*sizes)
        with stage.shop() as usual_db, stage.shop() as large_db:
            for pair in zip(case(stage, usual_db, size), case(stage, large_db, 10 * size), strict=True):
                what, most = pair[0].what, pair[0].most_growth
                try:
                    usual, large = medians(pair, pair[0].rounds, _sample).values()
                except psycopg.Error as error:
                    failure = f"failed: {error.diag.message_primary}"
                    yield [what, f"{size:,} {unit}", failure, "", "", f"{most}x", verdict(False)]
                    continue
                growth = [f"{large / usual:.1f}x", f"{most}x", verdict(large / usual <= most)]
                yield [what, f"{size:,} {unit}", ms(usual), ms(large), *growth]


def everything_else(stage, cases=tuple(CASES)):
    header = ["Call", "Usual size", "Time", "At ten times the size", "Ratio", "Target", "Result"]
    table("Everything else", header, _rows(stage, cases))
