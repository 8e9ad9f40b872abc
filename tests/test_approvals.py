"""A tool that writes waits for the person who started the run."""

import json
import threading

import pytest

from support.database import answer, following, in_background, items, message, raises, results
from support.model_server import Raw, Say, call


def open_desk(db):
    db.owner.do("""
        CREATE TABLE shop.refunds (amount numeric); GRANT ALL ON shop.refunds TO alice, bob;
        CREATE FUNCTION shop.refund(amount numeric) RETURNS text LANGUAGE sql
          AS $$ INSERT INTO shop.refunds VALUES (amount) RETURNING 'paid' $$;
        CREATE FUNCTION shop.paid() RETURNS numeric STABLE RETURN (SELECT sum(amount) FROM shop.refunds)""")
    for name in ("refund", "paid"):
        db.owner.create("tool", f"shop.{name}", {"function": name})
    db.owner.create("agent", "shop.analyst", {"tools": ["refund", "paid"]}, replace=True)
    return db


@pytest.fixture
def desk(shop):
    return open_desk(shop)


def decision(use, choice, reason=""):
    return {
        "type": "permission_decision",
        "permission_decision": {"tool_use_id": use["tool_use_id"], "decision": choice, "reason": reason},
    }


def refunds(db):
    return db.postgres.column("SELECT amount::float FROM shop.refunds")


def test_a_write_waits_holds_nothing_and_runs_once_after_a_restart(private_shop, model):
    db = open_desk(private_shop)
    assert db.owner.notices == ['tool "refund" will pause its run for approval before it calls shop.refund(numeric)']
    model.will(call("refund", amount=12.5), "Refunded.")
    waiting = db.alice.run("shop.analyst")
    (use,) = items(waiting, "tool_use")
    assert (waiting["status"], use["permission"]) == ("waiting_for_human", {"options": ["Allow Once", "Deny"]})
    assert (
        db.postgres.value("SELECT count(*) FROM pg_locks WHERE pid <> pg_backend_pid() AND database IS NOT NULL") == 0
    )
    db.close()
    db.cluster.stop("immediate")
    db.cluster.start()
    assert [db.alice.states(view) for view in ("team", "task", "tool")] == [["WAITING_FOR_HUMAN"]] * 3

    for outsider in (db.bob, db.owner, db.admin, db.postgres):
        with raises("42704"):
            outsider.resume(waiting, approve=True)
    for reply in ("yes, go ahead", decision({"tool_use_id": "another"}, "Allow Once")):
        with raises("22023", "permission_decision"):
            db.alice.run("shop.analyst", following(waiting, reply))
    with raises("55000", "no run waits"):
        db.alice.run("shop.analyst", message(decision(use, "Allow Once")))
    with raises("55000", "the run still waits"), db.alice.connection.transaction():
        db.alice.do("SET TRANSACTION READ ONLY")
        db.alice.resume(waiting, approve=True)
    assert refunds(db) == []

    done = db.alice.run("shop.analyst", following(waiting, decision(use, "Allow Once")))
    assert (answer(done), done["metadata"]["run_id"]) == ("Refunded.", waiting["metadata"]["run_id"])
    assert [item["type"] for item in done["content"]] == ["tool_result", "text"]
    with raises("55000", "is not waiting"):
        db.alice.run("shop.analyst", following(waiting, decision(use, "Allow Once")))
    assert refunds(db) == [12.5]
    assert db.alice.history("tool", "state, approved_by, committed") == [
        {"state": "SUCCEEDED", "approved_by": "alice", "committed": True}
    ]


def test_calls_are_decided_one_by_one_and_keep_their_order(desk, model):
    calls = [
        ("paid", {}),
        ("refund", {"amount": 1}),
        ("paid", {}),
        ("refund", {"amount": 2}),
        ("refund", {"amount": "lots"}),
    ]
    model.will(Say(calls=calls), "done")
    waiting = desk.alice.run("shop.analyst")
    first, second = (use for use in items(waiting, "tool_use") if "permission" in use)
    with raises("22023", f"a decision on refund ({second['tool_use_id']})"):
        desk.alice.run("shop.analyst", following(waiting, decision(first, "Allow Once")))
    desk.alice.run(
        "shop.analyst", following(waiting, decision(second, "Deny", "Too much."), decision(first, "Allow Once"))
    )
    told = [json.loads(each["content"]) for each in model.requests[-1]["messages"][-5:]]
    assert [each.get("result") for each in told] == [None, "paid", 1, None, None]
    assert (told[3]["reason"], "invalid input" in told[4]["error"]) == ("Too much.", True)
    assert refunds(desk) == [1]


def test_of_two_connections_that_resume_at_once_one_wins(desk, model):
    sessions = [desk.connect("alice") for _ in range(2)]
    for round_number in range(1, 6):
        model.will(call("refund", amount=1), "done")
        waiting, together = desk.alice.run("shop.analyst"), threading.Barrier(2)

        def approve(session, waiting=waiting, together=together):
            together.wait()
            return session.resume(waiting, approve=True)

        racing = [in_background(approve, session) for session in sessions]
        assert sorted(getattr(each.exception(), "sqlstate", "won") for each in racing) == ["55000", "won"]
        assert len(refunds(desk)) == round_number


def test_committed_tells_the_truth_and_so_does_the_thread(desk, model):
    alice = desk.alice

    def approved(ending):
        model.will(call("refund", amount=1), ending)
        waiting = alice.run("shop.analyst")
        return following(waiting, decision(items(waiting, "tool_use")[0], "Allow Once"))

    def is_told_of_a_rollback(response):
        model.will("fine")
        alice.run("shop.analyst", following(response, "and?"))
        return "rolled back" in json.dumps(model.requests[-1])

    with alice.connection.transaction():
        kept = alice.run("shop.analyst", approved("done"))
        assert not is_told_of_a_rollback(kept)
        with alice.connection.transaction(force_rollback=True):
            undone = alice.run("shop.analyst", approved("done"))
    assert (is_told_of_a_rollback(kept), is_told_of_a_rollback(undone)) == (False, True)
    with raises("DA001"):
        alice.run("shop.analyst", approved(Raw({}, 400)))
    alice.run("shop.analyst", approved(Raw({}, 400)), function="try_data_agent_run")
    assert [row["committed"] for row in alice.history("tool")] == [True, False, False, True]
    assert len(refunds(desk)) == 2


def test_a_waiting_run_keeps_its_definition_but_not_its_privileges(desk, model):
    model.will(call("refund", amount=3), "done")
    waiting = desk.alice.run("shop.analyst")
    desk.owner.create("agent", "shop.analyst", {"role": "REPLACED"}, replace=True)
    desk.owner.do("SELECT drop_tool('shop.refund'), revoke_usage('agent', 'shop.analyst', 'alice')")
    with raises("42704", 'agent "shop.analyst"'):
        desk.alice.resume(waiting, approve=True)
    desk.owner.grant("agent", "shop.analyst", "alice")
    assert results(desk.alice.resume(waiting, approve=True))[0]["result"] == "paid"
    assert "REPLACED" not in model.system


def test_approval_and_writing_are_separate_and_a_waiting_run_can_be_cancelled(desk, model):
    desk.owner.create("tool", "shop.paid", {"function": "paid", "approval": "required"}, replace=True)
    model.otherwise = call("paid")
    first, second = (desk.alice.run("shop.analyst") for _ in range(2))
    desk.alice.do(
        "SELECT cancel_run(%s), drop_thread(%s)", first["metadata"]["run_id"], second["metadata"]["thread_id"]
    )
    with raises("55000", "is not waiting"):
        desk.alice.resume(first, approve=True)
    assert [desk.alice.states(view) for view in ("team", "task", "tool")] == [["FAILED"] * 2] * 3
    assert {(row["error_code"], row["end_date"] is None) for row in desk.alice.history("team")} == {("DA004", False)}
    assert desk.alice.run("shop.analyst", following(first, "anew"))["status"] == "waiting_for_human"


def test_what_comes_with_a_decision_reaches_the_model_and_the_thread(desk, model):
    model.will(call("refund", amount=1), "done")
    waiting = desk.alice.run("shop.analyst")
    reply = following(waiting, decision(items(waiting, "tool_use")[0], "Allow Once"), "But no more.")
    desk.alice.run("shop.analyst", reply | {"tool_choice": {"type": "none"}})
    assert (model.last_message, "tools" in model.requests[-1]) == ("But no more.", False)
    assert '"paid"' in json.dumps(model.requests[-1]).replace("\\", "")
    listed = desk.alice.value("SELECT thread_messages(%s, 10, 0)", waiting["metadata"]["thread_id"])["messages"]
    assert listed[1]["content"] == reply["messages"][0]["content"]


def test_a_call_behind_a_question_is_approved_only_after_the_answer(desk, model):
    desk.owner.create("agent", "shop.analyst", {"tools": ["refund"], "enable_human_tool": True}, replace=True)
    calls = [("refund", {"amount": 1}), ("ask_human", {"question": "The second too?"}), ("refund", {"amount": 2})]
    model.will(Say(calls=calls))
    asked = desk.alice.resume(desk.alice.run("shop.analyst"), approve=True)
    assert answer(asked) == "The second too?"
    waiting = desk.alice.resume(asked, "No!")
    assert (answer(waiting).startswith("Approve refund"), refunds(desk)) == (True, [1])
    desk.alice.do("SELECT cancel_run(%s)", waiting["metadata"]["run_id"])
    latest = desk.alice.value("SELECT thread_messages(%s)", waiting["metadata"]["thread_id"])["messages"][0]
    assert (latest["status"], answer(latest)) == ("failed", "")


def test_nobody_is_asked_to_approve_for_a_run_that_could_not_go_on(desk, model):
    desk.owner.create("agent", "shop.analyst", {"tools": ["refund"], "orchestration": {"budget": {"steps": 1}}}, True)
    model.will(call("refund", amount=1))
    with raises("DA002", "step budget"):
        desk.alice.run("shop.analyst")
