"""What a model wrote stays in payloads, erasure is whole, and nothing that was said or paid for is dropped."""

import json
import threading

import psycopg
import pytest

from support.database import answer, eventually, following, in_background, items, raises
from support.model_server import Hold, Raw, call, shout

AGENT = "shop.analyst"
TABLES = "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname = 'data_agent_internal'"
READABLE = """
SELECT table_name, string_agg(quote_ident(column_name), ', ') FROM information_schema.columns
WHERE table_schema = 'data_agent' GROUP BY 1
"""


def stored(db):
    return str([db.postgres.rows(f"SELECT t::text FROM {name} AS t") for name in db.postgres.column(TABLES)])


def visible(session):
    return str([session.rows(f"SELECT {columns} FROM data_agent.{view}") for view, columns in session.rows(READABLE)])


@pytest.fixture
def desk(shop):
    shop.owner.do("""
        CREATE TABLE shop.refunds (amount int CHECK (amount > 0)); GRANT ALL ON shop.refunds TO alice;
        CREATE FUNCTION shop.refund(amount int) RETURNS text LANGUAGE sql
          AS $$ INSERT INTO shop.refunds VALUES (amount) RETURNING 'paid' $$""")
    shop.owner.create("tool", "shop.refund", {"function": "refund"})
    shop.owner.create("agent", AGENT, {"tools": ["refund"]}, replace=True)
    return shop


def ask(session, thread, question="q"):
    return session.value("SELECT ask(%s, %s, %s)", AGENT, question, thread)


def test_names_and_ids_that_a_model_made_up_are_payloads(desk, model):
    made = {"id": "secret_id", "type": "function", "function": {"name": "refund", "arguments": '{"amount": 1}'}}
    reply = {"choices": [{"message": {"tool_calls": [made]}, "finish_reason": "tool_calls"}]}
    model.will(call("secret_name"), Raw(reply))
    desk.alice.run(AGENT)
    assert "secret_name" in visible(desk.alice) and "secret_id" in visible(desk.alice)
    for outsider in (desk.owner, desk.auditor):
        assert "(unknown)" in visible(outsider) and "secret_" not in visible(outsider)
    desk.admin.do("SELECT erase_role_content('alice')")
    assert "secret_" not in stored(desk)


def test_an_erasure_is_whole_or_fails(shop, model):
    model.otherwise = shout
    thread = shop.alice.value("SELECT create_thread()")
    for level in ("REPEATABLE READ", "SERIALIZABLE"):
        shop.admin.do(f"BEGIN ISOLATION LEVEL {level}; SELECT 1")
        ask(shop.alice, thread, "secret")
        with raises("55000", "READ COMMITTED"):
            shop.admin.do("SELECT erase_role_content('alice')")
        shop.admin.do("ROLLBACK")

    shop.admin.do("BEGIN")
    shop.admin.do("SELECT erase_thread_content(%s)", thread)
    with raises("55000", "is being erased"):
        ask(shop.alice, thread, "another secret")
    late = in_background(ask, shop.alice, thread, "a third secret")
    shop.admin.do("COMMIT")
    with raises("42704"):
        late.result()
    assert "secret" not in stored(shop).lower()
    assert len(model.requests) == 2


def test_questions_at_once_in_one_thread_are_each_refused_or_remembered(shop, model):
    model.otherwise = "So."
    sessions = [shop.connect("alice") for _ in range(4)]
    thread = shop.alice.value("SELECT create_thread()")
    barrier = threading.Barrier(len(sessions))

    def race(session, question):
        barrier.wait()
        try:
            return ask(session, thread, question) and question
        except psycopg.errors.ObjectNotInPrerequisiteState:
            return None

    answered = set()
    for lap in range(15):
        racing = [in_background(race, session, f"<{lap}/{n}>") for n, session in enumerate(sessions)]
        answered |= {each.result() for each in racing} - {None}
    ask(shop.alice, thread, "last")
    assert len(answered) >= 15
    assert {each["content"] for each in model.requests[-1]["messages"] if each["role"] == "user"} == {*answered, "last"}


def test_a_thread_says_that_a_write_was_undone(desk, model):
    model.will(call("refund", amount=5), "Refunded.")
    waiting = desk.alice.run(AGENT)
    dying = desk.connect("alice")
    dying.do("BEGIN")
    assert answer(dying.resume(waiting, approve=True)) == "Refunded."
    page = "SELECT thread_messages(%s)", waiting["metadata"]["thread_id"]
    assert dying.value(*page)["messages"][0]["status"] == "completed"
    dying.connection.close()
    latest = desk.alice.value(*page)["messages"][0]
    assert (latest["status"], items(latest, "tool_result")[0]["status"]) == ("rolled_back", "error")
    assert "undone" in latest["warnings"][0]["message"]


def test_run_tool_leaves_history_when_it_writes(desk):
    assert desk.alice.tool(AGENT, "refund", amount=5)["result"] == "paid"
    with raises("23514"):
        desk.alice.tool(AGENT, "refund", amount=-1)
    with desk.alice.connection.transaction(force_rollback=True):
        desk.alice.tool(AGENT, "refund", amount=6)
    rows = desk.admin.history("tool", "input::json ->> 'amount', state, approved_by, committed", "dba")
    assert [tuple(row.values()) for row in rows] == [
        ("5", "SUCCEEDED", "alice", True),
        ("-1", "FAILED", "alice", False),
        ("6", "SUCCEEDED", "alice", False),
    ]
    assert desk.alice.states() == ["SUCCEEDED", "FAILED", "SUCCEEDED"]


def test_fill_column_stores_every_answer_under_serializable_beside_an_updater(shop, model):
    shop.postgres.do("""
        CREATE TABLE tickets (id int PRIMARY KEY, body text, label text, seen int DEFAULT 0);
        INSERT INTO tickets SELECT n, 't' || n FROM generate_series(1, 400) AS n; GRANT ALL ON tickets TO alice""")
    model.otherwise = shout
    shop.alice.do("SET default_transaction_isolation = serializable")
    filling = in_background(shop.alice.rows, "CALL fill_column('shop.analyst', 'tickets', 'label', 'body')")
    while not filling.done():
        try:
            shop.postgres.do("UPDATE tickets SET seen = seen + 1")
        except psycopg.errors.DeadlockDetected:
            continue
    assert (filling.result()[0][:2], len(model.requests)) == ((400, 0), 400)
    assert shop.alice.value("SHOW transaction_isolation") == "serializable"

    shop.postgres.do("UPDATE tickets SET label = NULL WHERE id = 1")
    model.will(hold := Hold())
    filling = in_background(shop.alice.rows, "CALL fill_column('shop.analyst', 'tickets', 'label', 'body')")
    assert hold.reached.wait(30)
    shop.postgres.do("SELECT pg_cancel_backend(%s)", shop.alice.pid)
    with raises("57014"):
        filling.result()
    assert shop.alice.value("SHOW transaction_isolation") == "serializable"


def test_a_cost_limit_refuses_a_model_without_a_price(shop, model):
    model.otherwise = "So."
    shop.admin.do("SELECT set_daily_limit('alice', cost => 5)")
    with raises("DA007", 'model "scripted" has no price'):
        shop.alice.run(AGENT)
    assert not model.requests
    free = {"base_url": model.url, "default": True, "price": {"input": 0, "output": 0}}
    shop.postgres.create("model", "scripted", free, replace=True)
    assert answer(shop.alice.run(AGENT)) == "So."


def test_a_purge_beside_runs_leaves_no_turn_without_its_thread_or_parent(shop, model):
    model.otherwise = "So."
    shop.admin.do("SET default_transaction_isolation = 'repeatable read'")

    def converse(session):
        for _ in range(40):
            thread = session.value("SELECT create_thread()")
            try:
                for _ in range(3):
                    ask(session, thread)
            except psycopg.errors.UndefinedObject:
                continue

    orphans = """
        SELECT count(*) FROM data_agent_internal.turns AS t
        WHERE thread_id NOT IN (SELECT thread_id FROM data_agent_internal.threads)
           OR parent_message_id NOT IN (SELECT assistant_message_id FROM data_agent_internal.turns UNION SELECT 0)"""
    talking = [in_background(converse, shop.connect("alice")) for _ in range(2)]
    while not all(each.done() for each in talking):
        shop.admin.do("CALL purge_history(interval '0')")
        assert shop.postgres.value(orphans) == 0
    assert [each.result() for each in talking] == [None, None] and model.requests


def test_a_long_thread_of_large_results_takes_memory_only_for_its_prompt(shop, model):
    spec = {"base_url": model.url, "default": True, "context_window": 1_000_000}
    shop.postgres.create("model", "scripted", spec, replace=True)
    model.records = False
    wide = call("sales", sql="SELECT repeat(md5(n::text), 64) FROM generate_series(1, 1000) AS n")
    model.will(*[wide, "So."] * 20, "You are welcome.")
    thread = shop.alice.value("SELECT create_thread()")
    for _ in range(20):
        ask(shop.alice, thread)
    fresh = shop.connect("alice")
    fresh.do("SELECT create_thread()")
    journal = "SELECT pid FROM pg_stat_activity WHERE usename LIKE 'data_agent%' ORDER BY backend_start DESC LIMIT 1"
    pids = fresh.pid, eventually(lambda: shop.postgres.value(journal))

    def peaks():
        statuses = (shop.postgres.value("SELECT pg_read_file(%s)", f"/proc/{pid}/status") for pid in pids)
        return [int(status.split("VmHWM:")[1].split()[0]) / 1024 for status in statuses]

    before = peaks()
    assert ask(fresh, thread, "thanks") == "You are welcome."
    # The thread holds 40 MB, which took over 150 MB in each process when it was loaded whole.
    assert all(after - earlier < 60 for earlier, after in zip(before, peaks(), strict=True)), (before, peaks())


def test_an_earlier_result_can_still_be_drawn(shop, model):
    tools = [{"tool_spec": {"type": "sql", "name": "sales"}}, {"tool_spec": {"type": "data_to_chart", "name": "draw"}}]
    shop.owner.create("agent", AGENT, {"tools": tools, "tool_resources": {"sales": {"tables": ["shop.*"]}}}, True)
    model.will(
        call("sales", sql="SELECT n, n * 1e40 AS v FROM generate_series(1, 1000) AS n"),
        "So.",
        call("draw", mark="line"),
        "So.",
    )
    response = shop.alice.run(AGENT, following(shop.alice.run(AGENT, thread=True), "Draw it"))
    assert len(json.loads(items(response, "chart")[0]["chart_spec"])["data"]["values"]) == 1000
