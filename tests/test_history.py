"""The history views: their columns, who sees what, and that they stay true."""

import json
import os
import signal
import time
from decimal import Decimal
from itertools import pairwise

import psycopg
import pytest
import trustme

from support.clusters import TOTAL
from support.database import answer, eventually, in_background, raises
from support.model_server import ENDLESS, Hold, Raw, Say, answers_with, query

COLUMNS = {
    "team": "team_exec_id team_name [team_owner] start_date end_date state team_instance_id team_schema team_invoker "
    "end_user conversation_id params* error_code error_message* model_calls tool_calls input_tokens output_tokens cost "
    "definition_hash outcome",
    "task": "team_exec_id team_name [task_owner] agent_name task_name task_order coversation_param* input* result* "
    "state start_date end_date conversation_params* error_message*",
    "tool": "invocation_id team_exec_id task_order [tool_owner] tool_name agent_name task_name start_date end_date "
    "input* output* tool_output* state approved_by committed",
    "model": "team_exec_id task_order step model_name start_date end_date state attempts input_tokens cached_tokens "
    "output_tokens cost reply* error_message*",
}


def test_columns_and_who_sees_which_rows_and_payloads(shop, model):
    model.will(query(TOTAL), "done", query("SELECT nothing"), Raw({"error": "no"}, 400))
    shop.alice.run("shop.analyst")
    shop.alice.run("shop.analyst", function="try_data_agent_run")
    shop.admin.do("GRANT SELECT ON dba_ai_agent_tool_history TO stranger")
    shop.postgres.do("GRANT SELECT ON user_ai_agent_task_history TO bob")
    for view, listed in COLUMNS.items():
        in_dba = [name.strip("[]*") for name in listed.split()]
        in_user = [name.strip("*") for name in listed.split() if "[" not in name]
        payloads = [name.strip("*") for name in listed.split() if "*" in name]
        everything, own = shop.admin.history(view, audience="dba"), shop.alice.history(view)
        assert (list(everything[0]), list(own[0])) == (in_dba, in_user)
        assert own == [{name: row[name] for name in in_user} for row in everything]
        assert all(any(row[name] for row in own) for name in payloads)
        assert shop.owner.history(view) == [row | dict.fromkeys(payloads) for row in own]
        assert shop.reader.history(view, audience="dba") == everything
        for outsider in (shop.bob, shop.stranger, shop.admin, shop.reader, shop.postgres):
            assert outsider.history(view) == []
        plain = ", ".join(name for name in in_dba if name not in payloads)
        assert len(shop.auditor.history(view, plain, "dba")) == len(everything)
        for name in payloads:
            with raises("42501"):
                shop.auditor.history(view, name, "dba")
        with raises("42501"):
            shop.alice.history(view, audience="dba")
    assert shop.stranger.history("tool", audience="dba") == shop.admin.history("tool", audience="dba")


def test_rows_tell_what_happened(shop, model):
    price = {"input": 2, "output": "10"}
    shop.admin.create("model", "scripted", {"base_url": model.url, "default": True, "price": price}, replace=True)
    model.will(query("SELECT amuont FROM orders"), query(TOTAL), Say("30.50", tokens=(300, 30)))
    run_id = shop.alice.run("shop.analyst", "Total?")["metadata"]["run_id"]
    shop.admin.create("model", "scripted", {"base_url": model.url, "default": True}, replace=True)
    (team,), (task,), (wrong, right), calls = (shop.admin.history(view, audience="dba") for view in COLUMNS)

    named = ("team_exec_id", "team_name", "team_owner", "team_schema", "team_invoker", "team_instance_id", "state")
    assert [team[name] for name in named] == [run_id, "analyst", "owner", "shop", "alice", shop.alice.pid, "SUCCEEDED"]
    counted = ("model_calls", "tool_calls", "input_tokens", "output_tokens", "cost", "end_user", "error_code")
    assert [team[name] for name in counted] == [3, 2, 500, 50, Decimal("0.0015"), None, None]
    assert team["start_date"] <= task["start_date"] <= wrong["start_date"] < right["end_date"] <= team["end_date"]
    assert (task["agent_name"], task["task_name"], task["task_order"]) == ("analyst", "analyst", 0)
    assert (task["input"], task["result"], task["coversation_param"]) == (
        "Total?",
        "30.50",
        task["conversation_params"],
    )
    assert (wrong["state"], json.loads(wrong["output"])["status"]) == ("FAILED", "error")
    assert "orders.amount" in json.loads(wrong["tool_output"])["hint"]
    assert (json.loads(right["input"]), right["committed"], right["tool_owner"]) == ({"sql": TOTAL}, None, "owner")
    assert json.loads(right["output"])["result"]["result_set"]["data"] == [["30.50"]]
    assert [(each["step"], each["attempts"], each["cost"]) for each in calls] == [
        (0, 1, Decimal("0.0003")),
        (1, 1, Decimal("0.0003")),
        (2, 1, Decimal("0.0009")),
    ]


@pytest.mark.parametrize("begin", ["BEGIN", "BEGIN READ ONLY", "BEGIN ISOLATION LEVEL REPEATABLE READ"])
def test_a_run_shows_while_it_runs_and_outlives_a_rollback(shop, model, begin):
    model.will(query(TOTAL), hold := Hold())
    shop.alice.do(begin)
    running = in_background(shop.alice.run, "shop.analyst")
    assert hold.reached.wait(10)
    watcher = shop.connect("alice")
    assert [watcher.states(view) for view in COLUMNS] == [
        ["RUNNING"],
        ["RUNNING"],
        ["SUCCEEDED"],
        ["SUCCEEDED", "RUNNING"],
    ]
    assert watcher.history("team")[0]["end_date"] is None
    hold.released.set()
    assert answer(running.result()) == "released"
    shop.alice.do("ROLLBACK")
    assert watcher.states() == ["SUCCEEDED"]


@pytest.mark.parametrize("how", ["statement_timeout", "pg_cancel_backend", "cancel_run"])
@pytest.mark.parametrize("during", ["silence", "drip", "retry wait", "query"])
def test_a_cancel_ends_the_run_and_leaves_the_connection_usable(shop, model, how, during):
    shop.admin.create("model", "scripted", {"base_url": model.url, "default": True}, replace=True)
    slow = {"tools": [{"tool_spec": {"type": "sql", "name": "sales"}}]}
    timeout = {"query_timeout": 1 if how == "cancel_run" else 200}  # cancel_run lets a statement finish.
    slow["tool_resources"] = {"sales": {"tables": ["shop.*"], "execution_environment": timeout}}
    shop.owner.create("agent", "shop.analyst", slow, replace=True)
    hold = Hold(drip=during == "drip")
    model.will("warm", {"retry wait": Raw({}, 429, {"Retry-After": 200}), "query": query(ENDLESS)}.get(during, hold))
    model.otherwise = Hold()
    shop.alice.run("shop.analyst")
    other = shop.connect("alice")
    if how == "statement_timeout":
        shop.alice.do("SET statement_timeout = '1500ms'")
    running = in_background(shop.alice.run, "shop.analyst", function="try_data_agent_run")
    eventually(lambda: other.states("tool") if during == "query" else len(model.requests) == 2)
    if how == "pg_cancel_backend":
        other.do("SELECT pg_cancel_backend(%s)", shop.alice.pid)
    if how == "cancel_run":
        run_id = other.history("team")[1]["team_exec_id"]
        with raises("42704"):
            shop.bob.do("SELECT cancel_run(%s)", run_id)
        other.do("SELECT cancel_run(%s)", run_id)
        assert running.result(30)["code"] == "DA004"
    else:
        with raises("57014", "timeout" if how == "statement_timeout" else "user request"):
            running.result(30)
    assert during not in ("silence", "drip") or hold.hung_up.wait(10)
    failed = other.history("team")[1]
    assert (failed["state"], failed["error_code"]) == ("FAILED", "DA004" if how == "cancel_run" else "57014")
    assert "RUNNING" not in [state for view in COLUMNS for state in other.states(view)]
    shop.alice.do("RESET statement_timeout")
    model.will("usable")
    assert answer(shop.alice.run("shop.analyst")) == "usable"


@pytest.mark.parametrize("how", ["terminate", "kill -9", "restart"])
def test_a_run_whose_backend_died_reads_failed_and_its_thread_goes_on(private_shop, model, how):
    db = private_shop
    thread = db.alice.value("SELECT create_thread()")
    model.will(query(TOTAL), hold := Hold(), "next")
    running = in_background(db.alice.value, "SELECT ask('shop.analyst', 'first', %s)", thread)
    assert hold.reached.wait(10)
    journal = db.postgres.value("SELECT application_name FROM pg_stat_activity WHERE usename LIKE 'data_agent%'")
    if how == "terminate":
        db.postgres.do("SELECT pg_terminate_backend(%s)", db.alice.pid)
    elif how == "kill -9":
        os.kill(db.alice.pid, signal.SIGKILL)
        eventually(lambda: "reinitializing" in db.cluster.log.read_text())
    else:
        db.cluster.stop("immediate")
        db.cluster.start()
    error = running.exception()  # When the whole server goes down, the journal may go first.
    assert isinstance(error, psycopg.OperationalError) or (how != "terminate" and error.sqlstate == "DA003")
    db.close()
    db.wait_until_up()
    db.bob.do("SELECT set_config('application_name', %s, false)", journal)  # An imitation proves nothing.

    eventually(lambda: db.alice.states() == ["FAILED"], 5)
    (team,) = db.alice.history("team")
    assert (team["error_code"], "ended before the run did" in team["error_message"]) == ("DA005", True)
    assert team["end_date"] > team["start_date"]
    assert [db.alice.states(view) for view in ("task", "tool", "model")] == [
        ["FAILED"],
        ["SUCCEEDED"],
        ["SUCCEEDED", "FAILED"],
    ]
    assert db.alice.value("SELECT ask('shop.analyst', 'second', %s)", thread) == "next"
    assert "30.50" in json.dumps(model.requests[-1])


KILL_JOURNAL = """
SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
WHERE usename LIKE 'data_agent%' AND datname = current_database()
"""


def test_a_killed_journal_reconnects_between_runs_and_stops_a_live_one(shop, model):
    model.will("first", "second", hold := Hold(query(TOTAL)), "fourth")
    shop.alice.run("shop.analyst")
    assert shop.postgres.value(KILL_JOURNAL)
    assert answer(shop.alice.run("shop.analyst")) == "second"
    running = in_background(shop.alice.run, "shop.analyst")
    assert hold.reached.wait(10)
    assert shop.postgres.value(KILL_JOURNAL)
    with raises("DA003"):
        running.result(30)
    assert answer(shop.alice.run("shop.analyst")) == "fourth"
    assert (shop.alice.states(), shop.alice.states("tool")) == (["SUCCEEDED", "SUCCEEDED", "FAILED", "SUCCEEDED"], [])


def test_a_journal_that_vanishes_in_the_middle_of_a_large_write_fails_the_run(private_shop, model):
    db = private_shop
    model.will("warm")
    db.alice.run("shop.analyst")
    journal = db.postgres.value("SELECT pid FROM pg_stat_activity WHERE usename LIKE 'data_agent%'")
    postmaster = int((db.cluster.data / "postmaster.pid").read_text().split()[0])
    db.alice.do("SET statement_timeout = '20s'")
    os.kill(postmaster, signal.SIGSTOP)  # Or it would end the caller too.
    try:
        os.kill(journal, signal.SIGSTOP)
        running = in_background(db.alice.run, "shop.analyst", "long " * 400_000)
        time.sleep(0.5)  # For the socket to fill. The outcome is the same if it has not.
        os.kill(journal, signal.SIGKILL)
        with raises("DA003"):
            running.result()
    finally:
        os.kill(postmaster, signal.SIGCONT)
    assert "Traceback" not in db.cluster.log.read_text()


def test_megabytes_are_written_and_read_back_over_tls(private_shop, model):
    db, pem = private_shop, private_shop.cluster.data / "server.pem"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    pem.chmod(0o600)
    os.chown(pem, db.cluster.data.stat().st_uid, -1)
    rules = "hostssl all all 127.0.0.1/32 scram-sha-256\nlocal all postgres,alice trust\n"
    (db.cluster.data / "pg_hba.conf").write_text(rules)
    db.cluster.configure(listen_addresses="127.0.0.1", ssl="on", ssl_cert_file=pem, ssl_key_file=pem)
    db.close()
    db.cluster.stop()
    db.cluster.start()
    db.alice.do("SET statement_timeout = '60s'")
    for size in (*range(7000, 50_000, 1700), 5_000_000):  # Around the ends of TLS records and of libpq's buffer.
        model.will("x" * size)
        thread = db.alice.run("shop.analyst", thread=True)["metadata"]["thread_id"]
        said = db.alice.value("SELECT thread_messages(%s)::jsonb #>> '{messages,0,content,0,text}'", thread)
        assert len(said) == size
    assert db.postgres.value("SELECT count(*) FROM pg_stat_ssl WHERE ssl")


def test_no_model_is_called_when_history_cannot_be_written(private_shop, model):
    db = private_shop
    with raises("DA003", "lock timeout"), db.postgres.connection.transaction():
        db.postgres.do("LOCK data_agent_internal.runs")  # The journal would wait on its own caller.
        db.postgres.run("shop.analyst")
    alice = db.alice
    with pytest.raises(psycopg.OperationalError):
        while True:
            db.connect("bob")
    with raises("DA003", "cannot log in", "needs a second one"):
        alice.run("shop.analyst")
    assert model.requests == []


def test_an_idle_journal_is_given_back_but_not_one_that_vouches_for_a_run(shop, model):
    journals = "SELECT count(*) FROM pg_stat_activity WHERE usename LIKE 'data_agent%' AND datname = current_database()"
    shop.postgres.do("CREATE FUNCTION nap() RETURNS void STABLE RETURN pg_sleep(11)")
    shop.postgres.create("agent", "sleeper", {
        "tools": [{"tool_spec": {"type": "function", "name": "nap"}}], "tool_resources": {"nap": {"identifier": "nap"}},
    })  # fmt: skip
    model.will("first", Say(calls=[("nap", {})]), "rested", "again")
    shop.alice.run("shop.analyst")
    assert answer(shop.postgres.run("sleeper")) == "rested"
    assert eventually(lambda: shop.postgres.value(journals) == 1)
    assert answer(shop.alice.run("shop.analyst")) == "again"


def test_memory_and_descriptors_stay_flat_over_5000_runs(shop, model):
    model.otherwise, model.records = answers_with(TOTAL), False

    def after(runs):
        shop.alice.do("SELECT count(ask('shop.analyst', 'q' || n)) FROM generate_series(1, %s) AS n", runs)
        return shop.postgres.value(
            "SELECT ARRAY[substring(pg_read_file(format('/proc/%%s/status', %s::int)) FROM 'RssAnon:\\s*(\\d+)')::int,"
            "(SELECT count(*) FROM pg_ls_dir(format('/proc/%%s/fd', %s::int)))]",
            *[shop.alice.pid] * 2,
        )

    kilobytes, descriptors = zip(*(after(625) for _ in range(8)), strict=True)
    # A leak shows in every stretch, where a table that Python resizes once shows in one.
    assert min(later - earlier for earlier, later in pairwise(kilobytes)) < 30, kilobytes
    assert descriptors[-1] <= descriptors[0] + 2
    assert shop.alice.value("SELECT count(*) FROM user_ai_agent_team_history WHERE state = 'SUCCEEDED'") == 5000


def test_a_reply_that_was_cut_off_is_not_shown_as_the_answer(shop, model):
    model.will(Say("The total is 12", finish="length"))
    shop.alice.run("shop.analyst", function="try_data_agent_run")
    assert "The total is 12" in shop.alice.history("model")[0]["reply"]
    said = "user_cloud_ai_conversation_prompts JOIN user_ai_agent_team_history USING (conversation_id)"
    assert shop.alice.rows(f"SELECT prompt, prompt_response FROM {said}") == [("q", None)]
