"""data_agent_run_many and fill_column."""

import json
import threading
import time
from decimal import Decimal

import pytest

from support.clusters import TOTAL
from support.database import answer, eventually, in_background, message, raises, responses
from support.model_server import Hold, Raw, answers_with


def many(session, agent, bodies, concurrency=16):
    encoded = [
        body if body is None else json.dumps(message(body) if isinstance(body, str) else body) for body in bodies
    ]
    rows = session.dicts("SELECT * FROM data_agent_run_many(%s, %s::jsonb[], %s)", agent, encoded, concurrency)
    responses.extend(row["response"] for row in rows if row["response"])
    return rows


def asked(request):
    return request["messages"][1]["content"]


def shout(request):
    return Raw({"error": "no"}, 400) if "bad" in asked(request) else asked(request).upper()


class Gauge:
    """Answers after a moment and notes how many requests it held at once. Above `capacity` it says 429."""

    def __init__(self, capacity=10**6):
        self.capacity, self.held, self.peak, self.refused = capacity, 0, 0, 0
        self.lock = threading.Lock()

    def __call__(self, request):
        with self.lock:
            if self.held >= self.capacity:
                self.refused += 1
                return Raw({"error": "slow down"}, 429)
            self.held += 1
            self.peak = max(self.peak, self.held)
        time.sleep(0.05)
        with self.lock:
            self.held -= 1
        return "fine"


def test_rows_come_in_order_and_a_failure_stays_in_its_own(shop, model):
    model.otherwise = shout
    rows = many(shop.alice, "shop.analyst", [*(f"q{n}" for n in range(60)), "bad", {"messages": []}, None, "last"])
    assert [row["ordinality"] for row in rows] == list(range(1, 65))
    assert [answer(row["response"]) for row in rows if row["response"]] == [*(f"Q{n}" for n in range(60)), "LAST"]
    assert [(row["error"]["code"], bool(row["run_id"])) for row in rows if row["error"]] == [
        ("DA001", True),
        ("22023", False),
        ("22023", False),
    ]
    states = {row["team_exec_id"]: row["state"] for row in shop.alice.history("team")}
    assert states == {row["run_id"]: "FAILED" if row["error"] else "SUCCEEDED" for row in rows if row["run_id"]}
    assert many(shop.alice, "shop.analyst", []) == []
    with raises("22023", "concurrency must be from 1 to 512"):
        many(shop.alice, "shop.analyst", ["q"], 513)
    with raises("42704"):
        many(shop.alice, "shop.nobody", ["q"])


def test_runs_overlap_and_their_journal_writes_are_grouped(shop, model):
    together = threading.Barrier(40)

    def once_all_have_asked(request):
        together.wait(20)
        return answers_with(TOTAL)(request)

    model.otherwise = once_all_have_asked
    before = shop.postgres.value("SELECT txid_current()")
    assert not any(row["error"] for row in many(shop.alice, "shop.analyst", ["q"] * 40, 40))
    assert shop.postgres.value("SELECT txid_current()") - before < 4 * 40
    assert shop.alice.states("tool") == ["SUCCEEDED"] * 40


def test_a_cancel_ends_every_run_in_flight(shop, model):
    model.otherwise = hold = Hold()
    batch = in_background(many, shop.alice, "shop.analyst", ["q"] * 100, 30)
    eventually(lambda: len(model.requests) == 30)
    shop.postgres.do("SELECT pg_cancel_backend(%s)", shop.alice.pid)
    with raises("57014"):
        batch.result()
    assert hold.hung_up.wait(10)
    assert [(row["state"], row["error_code"]) for row in shop.alice.history("team")] == [("FAILED", "57014")] * 30
    model.otherwise = "again"
    assert answer(shop.alice.run("shop.analyst")) == "again"
    assert len(model.requests) == 31


def test_cancel_run_ends_only_its_own_row(shop, model):
    hold = Hold()
    model.otherwise = hold
    batch = in_background(many, shop.alice, "shop.analyst", ["a", "b"])
    eventually(lambda: len(model.requests) == 2)
    other = shop.connect("alice")
    other.do("SELECT cancel_run(team_exec_id) FROM user_ai_agent_task_history WHERE input = 'a'")
    assert hold.hung_up.wait(10)
    hold.released.set()
    assert [row["error"] and row["error"]["code"] for row in batch.result()] == ["DA004", None]


def test_a_models_concurrency_limit_holds(shop, model):
    shop.postgres.create("model", "scripted", {"base_url": model.url, "default": True, "max_concurrency": 3}, True)
    model.otherwise = gauge = Gauge()
    assert not any(row["error"] for row in many(shop.alice, "shop.analyst", ["q"] * 20))
    assert 1 < gauge.peak <= 3


def test_a_429_slows_the_batch_instead_of_failing_it(shop, model):
    shop.postgres.create("model", "scripted", {"base_url": model.url, "default": True}, True)
    model.otherwise = gauge = Gauge(capacity=4)
    assert not any(row["error"] for row in many(shop.alice, "shop.analyst", ["q"] * 100, 64))
    assert 0 < gauge.refused < 150


def test_a_long_batch_reports_progress(shop, model):
    model.will("quick", hold := Hold())
    batch = in_background(many, shop.alice, "shop.analyst", ["a", "b"])
    eventually(lambda: shop.alice.notices, 20)
    hold.released.set()
    batch.result()
    assert shop.alice.notices[0] == "1 of 2 runs done, 0 failed"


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
