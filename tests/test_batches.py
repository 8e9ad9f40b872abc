"""data_agent_run_many."""

import json
import threading
import time

import pytest

from support.clusters import TOTAL
from support.database import answer, eventually, in_background, message, raises, responses
from support.model_server import Hold, Raw, answers_with, call, shout

CANCEL = "SELECT cancel_run(team_exec_id) FROM dba_ai_agent_task_history WHERE input = 'held'"
KILL_JOURNAL = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename LIKE 'data_agent%' AND datname = current_database()
"""


def many(session, agent, bodies, concurrency=16):
    encoded = [
        body if body is None else json.dumps(message(body) if isinstance(body, str) else body) for body in bodies
    ]
    rows = session.dicts("SELECT * FROM data_agent_run_many(%s, %s::jsonb[], %s)", agent, encoded, concurrency)
    responses.extend(row["response"] for row in rows if row["response"])
    return rows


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


@pytest.mark.parametrize(("stop", "code"), [(CANCEL, "DA004"), (KILL_JOURNAL, "DA003")], ids=["cancelled", "lost"])
def test_a_waiting_run_is_stopped_while_the_others_keep_the_journal_busy(shop, model, stop, code):
    hold = Hold()
    model.otherwise = lambda request: hold if request["messages"][1]["content"] == "held" else "quick"
    batch = in_background(many, shop.alice, "shop.analyst", ["held", *["q"] * 600], 32)
    assert hold.reached.wait(10)
    shop.postgres.do(stop)
    stopped = hold.hung_up.wait(30)
    hold.released.set()
    assert (stopped, batch.result()[0]["error"]["code"]) == (True, code)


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


def test_one_runs_sql_does_not_spend_anothers_time_budget(shop, model):
    shop.owner.do("CREATE FUNCTION shop.slow() RETURNS void STABLE RETURN pg_sleep(0.5)")
    shop.owner.create("tool", "shop.slow", {"function": "slow"})
    shop.owner.create("agent", "shop.analyst", {"tools": ["slow"], "orchestration": {"budget": {"seconds": 4}}}, True)
    model.otherwise = lambda request: "done" if request["messages"][-1]["role"] == "tool" else call("slow")
    assert [row["error"] for row in many(shop.alice, "shop.analyst", ["q"] * 12)] == [None] * 12
