"""fill_column."""

import time
from decimal import Decimal

import pytest

from support.database import eventually, in_background, raises
from support.model_server import Hold, Raw, shout


@pytest.fixture
def tickets(shop, model):
    shop.postgres.do("""
        CREATE TABLE tickets (desk text, id int, body text, label varchar(8), facts jsonb, PRIMARY KEY (desk, id));
        INSERT INTO tickets SELECT 'd' || n % 2, n, 't' || n FROM generate_series(1, 1200) AS n;
        GRANT SELECT, UPDATE ON tickets TO alice; GRANT SELECT ON tickets TO bob""")
    priced = {"base_url": model.url, "default": True, "max_retries": 0, "price": {"input": 100}}
    shop.postgres.create("model", "scripted", priced, True)
    model.otherwise = shout
    return shop


FILL = "CALL fill_column('shop.analyst', 'tickets', 'label', 'body'{})"


def test_fill_column_keeps_its_work_after_a_cancel_and_pays_only_for_the_rest(tickets, model):
    model.will(*[shout] * 1100, *[Hold()] * 16)
    filling = in_background(tickets.alice.do, FILL.format(""))
    eventually(lambda: len(model.requests) == 1116, 120)
    tickets.postgres.do("SELECT pg_cancel_backend(%s)", tickets.alice.pid)
    with raises("57014"):
        filling.result()
    assert tickets.postgres.value("SELECT count(label) FROM tickets") == 1100
    assert tickets.alice.rows(FILL.format("")) == [(100, 0, Decimal("1.00"))]
    assert len(model.requests) == 1216
    assert tickets.postgres.value("SELECT bool_and(label = upper(body)) FROM tickets")
    assert tickets.alice.value("SHOW search_path") == "public,data_agent"


def test_fill_column_records_failures_by_key_until_they_are_filled(tickets):
    tickets.postgres.do("""
        DELETE FROM tickets WHERE id > 6;
        UPDATE tickets SET body = CASE id WHEN 2 THEN 'bad'
          WHEN 3 THEN 'far too long' WHEN 4 THEN NULL ELSE body END""")
    assert tickets.alice.rows(FILL.format(""))[0][:2] == (3, 2)
    failures = "SELECT primary_key, error_code FROM user_ai_agent_fill_failures ORDER BY 2"
    assert tickets.alice.rows(failures) == [({"desk": "d1", "id": "3"}, "22001"), ({"desk": "d0", "id": "2"}, "DA001")]
    assert tickets.bob.rows(failures) == []
    tickets.postgres.do("UPDATE tickets SET body = 'ok' WHERE id = 2")
    assert tickets.alice.rows(FILL.format(""))[0][:2] == (1, 1)
    assert tickets.alice.rows(failures) == [({"desk": "d1", "id": "3"}, "22001")]


def test_fill_column_stops_at_its_cost_cap(tickets, model):
    assert tickets.alice.rows(FILL.format(", max_cost => 0.255")) == [(25, 0, Decimal("0.25"))]
    assert len(model.requests) == 25
    assert "stopped at max_cost" in tickets.alice.notices[-1]


def test_fill_column_never_writes_an_answer_to_an_input_that_has_changed(tickets, model):
    model.will(hold := Hold("OLD"))
    filling = in_background(tickets.alice.rows, FILL.format(", filter => 'id = 1'"))
    assert hold.reached.wait(10)
    tickets.postgres.do("UPDATE tickets SET body = 'new' WHERE id = 1")
    hold.released.set()
    assert filling.result()[0][:2] == (0, 1)
    assert tickets.postgres.value("SELECT count(label) FROM tickets") == 0


def test_fill_column_writes_validated_json_and_never_a_refusal(tickets, model):
    tickets.postgres.create("agent", "typed", {"output_schema": {"type": "object", "required": ["n"]}})
    tickets.postgres.create("agent", "plain", {"models": {"orchestration": "builtin"}})
    model.otherwise = '{"n": 1}'
    tickets.postgres.do("CALL fill_column('typed', 'tickets', 'facts', 'tickets.body || id', filter => 'id < 3')")
    assert tickets.postgres.column("SELECT facts FROM tickets WHERE facts IS NOT NULL") == [{"n": 1}] * 2
    declined = "CALL fill_column('plain', 'tickets', 'facts', 'body', filter => 'id = 9')"
    assert tickets.postgres.rows(declined) == [(0, 1, None)]


def test_fill_column_refuses_before_it_pays(tickets, model):
    with raises("42501", "permission denied for table tickets"):
        tickets.bob.do(FILL.format(""))
    with raises("2D000", "outside a transaction block"), tickets.alice.connection.transaction():
        tickets.alice.do(FILL.format(""))
    with raises("42704", 'no column "lable"'):
        tickets.alice.do(FILL.format("").replace("label", "lable"))
    with raises("42703", "bdy"):
        tickets.alice.do(FILL.format("").replace("body", "bdy"))
    with raises("42501", "Use SET, not SET LOCAL"):
        tickets.postgres.do(f"""DO $$ DECLARE x bigint; y bigint; z numeric; BEGIN
                                SET LOCAL ROLE alice; {FILL.format(", NULL, 1, 1, NULL, x, y, z")}; END $$""")
    tickets.postgres.do("ALTER TABLE tickets DROP CONSTRAINT tickets_pkey")
    with raises("22023", "no primary key"):
        tickets.alice.do(FILL.format(""))
    assert model.requests == []


def test_the_cap_holds_when_the_first_run_fails_for_nothing(tickets, model):
    model.will(Raw({}, 400))
    model.otherwise = lambda request: time.sleep(0.1) or "ok"
    assert tickets.alice.rows(FILL.format(", max_cost => 0.02, concurrency => 64")) == [(2, 1, Decimal("0.02"))]


def test_a_deferred_constraint_fails_only_its_row_and_erasing_covers_the_failure(tickets):
    tickets.postgres.do("""
        CREATE TABLE labels (label text PRIMARY KEY); INSERT INTO labels VALUES ('T1'), ('T3');
        ALTER TABLE tickets ADD FOREIGN KEY (label) REFERENCES labels DEFERRABLE INITIALLY DEFERRED""")
    assert tickets.alice.rows(FILL.format(", filter => 'id <= 3'"))[0][:2] == (2, 1)
    tickets.admin.do("""SELECT erase_thread_content(conversation_id::bigint)
                        FROM dba_ai_agent_team_history JOIN dba_ai_agent_fill_failures USING (team_exec_id)""")
    assert tickets.admin.rows("TABLE dba_ai_agent_fill_failures") == []


def test_it_pays_only_for_rows_that_the_caller_may_update_and_needs_only_their_columns(tickets, model):
    tickets.postgres.do("""
        REVOKE ALL ON tickets FROM alice; GRANT SELECT (desk, id, body, label), UPDATE (label) ON tickets TO alice;
        ALTER TABLE tickets ENABLE ROW LEVEL SECURITY;
        CREATE POLICY reads ON tickets FOR SELECT USING (true);
        CREATE POLICY writes ON tickets FOR UPDATE USING (id <= 2)""")
    assert (tickets.alice.rows(FILL.format(""))[0][:2], len(model.requests)) == ((2, 0), 2)


def test_it_pages_by_a_key_types_own_order(tickets):
    tickets.postgres.do("""
        CREATE SCHEMA elsewhere; CREATE EXTENSION citext SCHEMA elsewhere;
        CREATE TABLE named (name elsewhere.citext COLLATE "C" PRIMARY KEY, body text, label text);
        INSERT INTO named SELECT 'a' || n FROM generate_series(1, 500) AS n; INSERT INTO named VALUES ('B', 'q')""")
    assert tickets.postgres.rows("CALL fill_column('shop.analyst', 'named', 'label', 'body')")[0][:2] == (1, 0)


def test_it_refuses_a_tool_that_would_write_again_on_a_retry(tickets):
    tickets.owner.do("CREATE FUNCTION shop.pay() RETURNS int RETURN 1")
    tickets.owner.create("tool", "shop.pay", {"function": "pay", "approval": "none"})
    tickets.owner.create("agent", "shop.analyst", {"tools": ["pay"]}, replace=True)
    with raises("22023", 'tool "pay" writes'):
        tickets.alice.do(FILL.format(""))


def test_waiting_for_a_locked_row_does_not_fail_the_runs_in_flight(tickets, model):
    tickets.owner.create("agent", "shop.analyst", {"orchestration": {"budget": {"seconds": 3}}}, replace=True)
    model.will("first", hold := Hold("second"))
    with tickets.postgres.connection.transaction():
        tickets.postgres.do("SELECT FROM tickets FOR UPDATE")
        filling = in_background(tickets.alice.rows, FILL.format(", filter => 'id <= 2', batch_size => 1"))
        eventually(lambda: tickets.postgres.value("SELECT pg_blocking_pids(%s)", tickets.alice.pid))
        time.sleep(3.5)
    hold.released.set()
    assert filling.result()[0][:2] == (2, 0)
