"""purge_history, erasing, and daily limits."""

import json

from support.clusters import TOTAL
from support.database import answer, following, in_background, raises
from support.model_server import Hold, answers_with, call

TABLES = ("runs", "tasks", "steps", "turns", "threads", "receipts", "snapshots")


def stored(db):
    return {table: db.postgres.value(f"SELECT count(*) FROM data_agent_internal.{table}") for table in TABLES}


def age(db):
    db.postgres.do("""
        UPDATE data_agent_internal.runs
          SET start_date = start_date - interval '9 days', end_date = end_date - interval '9 days';
        UPDATE data_agent_internal.threads SET created = created - interval '9 days';
        UPDATE data_agent_internal.snapshots SET stored = stored - interval '9 days'""")


def test_a_purge_spares_what_is_recent_live_or_waiting_and_leaves_no_orphans(shop, model):
    shop.postgres.create("agent", "asker", {"enable_human_tool": True})
    model.otherwise = answers_with(TOTAL)
    for _ in range(5):
        old = shop.alice.run("shop.analyst", "old", thread=True)
    model.will("context", call("ask_human", question="Why?"), hold := Hold())
    waiting = shop.postgres.run("asker", following(shop.postgres.run("asker", thread=True), "go on"))
    live = in_background(shop.bob.run, "shop.analyst")
    assert hold.reached.wait(10)
    age(shop)
    recent = shop.alice.run("shop.analyst", following(old, "recent"))

    with raises("42501", "only administrators"):
        shop.alice.do("CALL purge_history('1 day')")
    with raises("22023", "negative"):
        shop.admin.do("CALL purge_history('-1 day')")
    with raises("22023", "Write it like '90 days'"):
        shop.admin.do("CALL purge_history('90')")
    with raises("2D000", "outside a transaction block"), shop.admin.connection.transaction():
        shop.admin.do("CALL purge_history('1 day')")
    assert shop.admin.value("CALL purge_history(interval '1 day', batch_size => 2)") == 5
    assert sorted(shop.admin.states(audience="dba")) == ["RUNNING", "SUCCEEDED", "SUCCEEDED", "WAITING_FOR_HUMAN"]
    messages = shop.alice.value("SELECT thread_messages(%s)", old["metadata"]["thread_id"])["messages"]
    assert [each["parent_id"] for each in messages] == [recent["metadata"]["user_message_id"], 0]
    hold.released.set()
    assert answer(live.result()) == "released"
    assert answer(shop.postgres.resume(waiting, "because")) == "done"
    assert "context" in json.dumps(model.requests[-1])

    shop.admin.do("CALL purge_history('0')")
    assert stored(shop) == dict.fromkeys(TABLES, 0)
    model.will(call("ask_human", question="Still?"))
    assert answer(shop.postgres.resume(shop.postgres.run("asker"), "yes")) == "done"


def test_erasing_removes_content_and_keeps_the_record(shop, model):
    def dump():
        return shop.cluster.run("pg_dump", "--data-only", "--schema=data_agent_internal", shop.url).stdout

    model.otherwise = answers_with("SELECT 'private' || sum(amount) FROM orders")
    first = shop.alice.run("shop.analyst", "alice first", thread=True)
    shop.alice.run("shop.analyst", "alice second", thread=True)
    shop.bob.run("shop.analyst", "bob only")
    with raises("42501"):
        shop.alice.do("SELECT erase_role_content('bob')")
    assert shop.admin.value("SELECT erase_thread_content(%s)", first["metadata"]["thread_id"]) == 1
    assert ("alice first" in dump(), "alice second" in dump()) == (False, True)
    with raises("42704"):
        shop.alice.run("shop.analyst", following(first, "more"))

    model.will(hold := Hold())
    live = in_background(shop.alice.run, "shop.analyst")
    assert hold.reached.wait(10)
    with raises("55000", "is still live", "cancel_run"):
        shop.admin.do("SELECT erase_role_content('alice')")
    hold.released.set()
    live.result()
    assert shop.admin.value("SELECT erase_role_content('alice')") == 3
    assert [text in dump() for text in ("alice second", "private30", "bob only", "private400")] == [0, 0, 1, 1]
    assert [row["model_calls"] for row in shop.alice.history("team")] == [2, 2, 1]
    assert shop.alice.column("SELECT DISTINCT prompt FROM user_cloud_ai_conversation_prompts") == [None]
    with raises("42704"):
        shop.admin.do("SELECT erase_thread_content(1)")


def test_daily_limits_count_a_role_and_each_of_its_end_users(shop, model):
    model.otherwise = "fine"  # 110 tokens and a cost of 1.
    shop.admin.create("model", "scripted", {"base_url": model.url, "default": True, "price": {"input": 10000}}, True)
    shop.alice.run("shop.analyst")
    shop.admin.do("SELECT set_daily_limit('alice', tokens => 200)")
    shop.alice.run("shop.analyst")
    with raises("DA007", 'role "alice" has reached its daily token limit of 200'):
        shop.alice.run("shop.analyst")
    with raises("42501"):
        shop.alice.do("SELECT set_daily_limit('alice')")
    shop.admin.do("SELECT set_daily_limit('alice'), set_daily_limit('data_agent_user', tokens => 1)")
    with raises("DA007"):
        shop.alice.run("shop.analyst")
    for session in (shop.owner, shop.postgres, shop.postgres):
        session.run("shop.analyst")
    shop.admin.do("SELECT set_daily_limit('data_agent_user')")
    shop.alice.run("shop.analyst")

    shop.admin.do("""SELECT set_identity_settings('bob', '{app.user}'), set_daily_limit('bob', cost => 4),
                            set_daily_limit('bob', cost => 1, end_user => '*'),
                            set_daily_limit('bob', NULL, 9, 'vip')""")
    outcomes = []
    for end_user in ("ann", "ann", "cy", "vip", "vip", "vip"):
        shop.bob.do("SELECT set_config('app.user', %s, false)", end_user)
        outcomes.append(shop.bob.run("shop.analyst", function="try_data_agent_run").get("message"))
    assert outcomes == [
        *(None, 'end user "ann" has reached its daily cost limit of 1', None, None, None),
        'role "bob" has reached its daily cost limit of 4',
    ]
    assert len(model.requests) == 10
