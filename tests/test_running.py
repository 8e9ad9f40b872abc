"""An agent run from SQL: the request, the response, and what goes wrong with them."""

import json
import socket
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.clusters import ANALYST, TOTAL
from support.database import answer, decoded, items, message, raises, results
from support.model_server import ENDLESS, Say, answers_with, call, query

TWO_TOOLS = {
    "tools": [{"tool_spec": {"type": "sql", "name": name}} for name in ("analyst_tool", "search_tool", "Third: tool")],
    "tool_resources": {name: {"tables": ["shop.orders"]} for name in ("analyst_tool", "search_tool", "Third: tool")},
}


def offered(request):
    return [name for tool in request.get("tools", []) if not (name := tool["function"]["name"]).endswith("_values")]


def test_a_question_costs_two_model_calls_and_runs_as_the_caller(shop, model):
    for session, total in ((shop.alice, "30.50"), (shop.bob, "400.00")):
        model.will(Say("Let me look.", [("sales", {"sql": TOTAL})], extra={"reasoning_content": "Hm."}), "The total.")
        response = session.run("shop.analyst", "What is the total?")
        kinds = [item["type"] for item in response["content"]]
        assert kinds == ["thinking", "thinking", "tool_use", "tool_result", "table", "text"]
        assert results(response)[0]["result_set"]["data"] == [[total]]
        assert (answer(response), response["status"]) == ("The total.", "completed")
        assert session.value("SELECT response_text(%s::text)", json.dumps(response)) == "The total."
        assert total in model.last_message
        assert session.column("SELECT team_exec_id FROM user_ai_agent_team_history") == [response["metadata"]["run_id"]]
    assert len(model.requests) == 4
    assert response["metadata"]["usage"]["tokens_consumed"] == [
        {
            "model_name": "scripted",
            "input_tokens": {"total": 200, "cache_read": 0, "cache_write": 0, "uncached": 200},
            "output_tokens": {"total": 20},
        }
    ]


def test_snowflakes_own_example_runs(new_database, model):
    db = new_database("my_db")
    db.postgres.do("CREATE SCHEMA my_schema; CREATE SCHEMA shop; CREATE TABLE shop.orders (amount int)")
    db.postgres.create("model", "scripted", {"base_url": model.url, "default": True})
    db.postgres.create("agent", "MY_DB.MY_SCHEMA.MY_AGENT", TWO_TOOLS)
    model.will(query(TOTAL, "analyst_tool"), "None.")
    choice = {"type": "auto", "name": ["analyst_tool", "search_tool"]}
    body = json.dumps(message("q", thread_id=0, parent_message_id=0, stream=False, tool_choice=choice))
    sql = f"SELECT TRY_PARSE_JSON(DATA_AGENT.DATA_AGENT_RUN('MY_DB.MY_SCHEMA.MY_AGENT', $${body}$$))::text"
    response = decoded(db.postgres.value(sql))
    assert (answer(response), "warnings" in response, "thread_id" in response["metadata"]) == ("None.", False, False)
    assert offered(model.requests[0]) == ["analyst_tool", "search_tool"]
    with raises("22023", 'names database "other", but this is database "my_db"'):
        db.postgres.run("other.my_schema.my_agent")
    assert db.stranger.rows(
        "SELECT try_parse_json('{'), try_parse_json(repeat('[', 100000)), try_parse_json('[1]')"
    ) == [(None, None, [1])]


def test_builtin_answers_verified_questions_and_otherwise_says_it_cannot(shop, model):
    resource = {"tables": ["orders"], "verified_queries": [{"question": "What is the total?", "sql": TOTAL}]}
    spec = ANALYST | {"models": {"orchestration": "builtin"}, "tool_resources": {"sales": resource}}
    shop.owner.create("agent", "shop.analyst", spec, replace=True)
    assert "30.50" in shop.alice.value("SELECT ask('shop.analyst', '  what IS the   total ')")
    declined = shop.alice.run("shop.analyst", "What is not the total?")
    assert answer(declined).startswith("I can't")
    assert items(declined, "suggested_queries") == [[{"query": "What is the total?"}]]
    assert (model.requests, shop.alice.history("model")) == ([], [])


def test_bad_requests_name_the_cause_and_start_no_run(shop, model):
    user = {"role": "user", "content": "q"}
    use = {"type": "tool_use", "tool_use": {"tool_use_id": "a", "name": "sales", "input": {}}}
    for body, phrase in [
        ({"messages": [user, {"role": "assistant", "content": [use, use]}, user]}, "two calls with one tool_use_id"),
        ('{"messages": [', "not valid JSON"),
        ("[]", "must be a JSON object"),
        ({}, "messages: is required"),
        ({"messages": []}, "must end with a user message"),
        ({"messages": [user, {"role": "assistant", "content": "a"}]}, "must end with a user message"),
        ({"messages": [{"role": "system", "content": "s"}, user]}, "instructions.system"),
        (message(" "), "messages[0].content: is empty"),
        (message({"type": "text"}), "messages[0].content[0].text: is required"),
        (message({"type": "image"}), '"image" is not supported'),
        (message("q", thread_id=5), "parent_message_id: is required"),
        (message("q", parent_message_id=5), "needs its thread_id"),
        (message("q", thread_id="five"), "thread_id: expected a whole number"),
        (message("q", background=True), "background"),
        (message("q", variables={"tenant": {"value": 1}}), "variables"),
        (message("q", tool_choice={"type": "any"}), "tool_choice.type"),
        (message("q", tool_choice={"type": "tool"}), "tool_choice.name"),
        (message("q", tool_choice={"type": "auto", "name": ["sale"]}), 'did you mean "sales"?'),
    ]:
        with raises("22023", phrase, "HINT"):
            shop.alice.do(
                "SELECT data_agent_run('shop.analyst', %s::text)", body if isinstance(body, str) else json.dumps(body)
            )
    with raises("22023", "request_body is NULL"):
        shop.alice.do("SELECT data_agent_run('shop.analyst', NULL)")
    with raises("42704", 'agent "shop.nobody" does not exist', "create_agent"):
        shop.alice.run("shop.nobody")
    assert (model.requests, shop.alice.states()) == ([], [])


def test_an_unreachable_model_fails_the_run_and_the_try_form_returns_the_failure(shop):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # It never listens, and no other test can take its port.
        spec = {"base_url": f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", "default": True, "max_retries": 0}
        shop.postgres.create("model", "scripted", spec, replace=True)
        with raises("DA001", 'model "scripted" cannot be reached', "base_url") as caught:
            shop.alice.run("shop.analyst")
        failure = shop.alice.run("shop.analyst", function="try_data_agent_run")
    first, second = shop.alice.history("team")
    assert caught.value.diag.message_detail == f"run_id: {first['team_exec_id']}"
    assert (failure["code"], failure["request_id"]) == ("DA001", second["team_exec_id"])
    assert (second["state"], second["error_message"]) == ("FAILED", failure["message"])
    assert shop.alice.run("nobody", function="try_data_agent_run")["code"] == "42704"


def test_metadata_is_stored_but_not_sent_and_unknown_keys_warn(shop, model):
    model.will("fine")
    body = {"messages": [{"role": "user", "content": "plain"}], "client_metadata": {"ticket": "T-77"}, "models": {}}
    response = decoded(shop.alice.value("SELECT data_agent_run('shop.analyst', %s::jsonb)", json.dumps(body)))
    assert response["warnings"] == [{"message": 'The request key "models" was ignored.'}]
    assert json.loads(shop.alice.history("team")[0]["params"])["client_metadata"] == {"ticket": "T-77"}
    assert b"T-77" not in model.bodies[0]


def test_tool_choice_is_enforced_even_when_the_server_ignores_it(shop, model):
    shop.postgres.create("agent", "three", TWO_TOOLS)

    def run(choice, *script):
        model.reset()
        model.will(*script)
        return shop.postgres.run("three", message("q", tool_choice=choice))

    response = run({"type": "none"}, query(TOTAL, "analyst_tool"), "without")
    assert (offered(model.requests[0]), items(response, "tool_result")[0]["status"]) == ([], "error")
    response = run({"type": "auto", "name": ["search_tool"]}, query(TOTAL, "analyst_tool"), "without")
    assert 'no tool "analyst_tool" on offer' in results(response)[0]["error"]

    response = run({"type": "required"}, "lazy", query(TOTAL, "Third_tool"), "diligent")
    assert [each.get("tool_choice") for each in model.requests] == ["required", "required", None]
    assert (answer(response), items(response, "tool_use")[0]["name"]) == ("diligent", "Third: tool")

    both = {"type": "tool", "name": ["analyst_tool", "search_tool"]}
    run(both, query(TOTAL, "analyst_tool"), "early", query(TOTAL, "search_tool"), "done")
    forced = [each.get("tool_choice", {}).get("function", {}).get("name") for each in model.requests]
    assert forced == ["analyst_tool", "search_tool", "search_tool", None]
    with raises("DA006", "tool_choice requires a call"):
        run({"type": "required"}, call("search_tool"), "no", "no", "no")


def test_output_schema_gives_validated_json_or_a_failure(shop, model):
    schema = {
        "type": "object",
        "properties": {
            "code": {"type": "string", "pattern": "^(a+)+$"},
            "price": {"type": "number", "multipleOf": 0.01},
        },
        "required": ["code"],
    }
    shop.postgres.create("agent", "typed", {"output_schema": schema})
    model.will("Sure!", json.dumps({"code": "a" * 60 + "!"}), '```json\n{"code": "aa", "price": 19.99}\n```')
    response = shop.postgres.run("typed")
    assert (
        response["output"]
        == json.loads(answer(response), parse_float=Decimal)
        == {"code": "aa", "price": Decimal("19.99")}
    )
    assert "$.code" in model.last_message
    model.otherwise = "{}"
    with raises("DA006", "'code' is a required property"):
        shop.postgres.run("typed")
    for schema, number in (({"type": "integer"}, "3.0"), ({"multipleOf": 0.01}, "1e30")):
        shop.postgres.create("agent", "number", {"output_schema": schema}, replace=True)
        model.will(number)
        assert shop.postgres.run("number")["output"] == Decimal(number)
    for bad, phrase in [
        ({"type": "objekt"}, "not a valid JSON Schema"),
        ({"$ref": "other.json"}, "outside the schema"),
    ]:
        with raises("22023", "output_schema", phrase):
            shop.postgres.create("agent", "bad", {"output_schema": bad})
    shop.postgres.create("agent", "circular", {"output_schema": {"$ref": "#"}})
    with raises("22023", "only to itself"):
        shop.postgres.run("circular")


def test_a_stateless_conversation_sends_earlier_responses_back(shop, model):
    model.will(query(TOTAL), "It is 30.50.", "Twice that is 61.")
    first = shop.alice.run("shop.analyst", "Total?")
    conversation = message("Total?")["messages"] + [first] + message("Twice that?")["messages"]
    assert answer(shop.alice.run("shop.analyst", {"messages": conversation})) == "Twice that is 61."
    sent = model.requests[-1]["messages"]
    assert [each["role"] for each in sent] == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert sent[3]["content"] == model.requests[1]["messages"][3]["content"]
    assert shop.alice.rows("SELECT * FROM user_ai_agent_threads") == []


@pytest.mark.parametrize(
    ("budget", "phrase"),
    [({"steps": 3}, "step budget"), ({"tokens": 25}, "token budget"), ({"seconds": 0.3}, "time budget")],
)
def test_a_budget_ends_the_run_and_says_which(shop, model, budget, phrase):
    shop.owner.create("agent", "shop.analyst", ANALYST | {"orchestration": {"budget": budget}}, replace=True)
    model.otherwise = query(ENDLESS if "seconds" in budget else TOTAL)
    with raises("DA002", phrase, f"budget.{next(iter(budget))}"):
        shop.alice.run("shop.analyst")
    (run,) = shop.alice.history("team")
    assert (run["state"], phrase in run["error_message"]) == ("FAILED", True)
    assert len(model.requests) <= 1 if "seconds" in budget else len(model.requests) == 3


def test_text_stays_text_and_what_postgresql_cannot_store_is_replaced(shop, model):
    question = "{query} %s $$ '); -- \x1b[31m \\u0000 😀"
    odd, kept = "\0 \ud800 😀 \\u0000", "\ufffd \ufffd 😀 \\u0000"
    model.will(call("sales", sql=f"SELECT '{odd}'", **{odd: odd}), call(odd), odd)
    response = shop.alice.run("shop.analyst", message(question, client_metadata={odd: odd}))
    assert model.requests[0]["messages"][1]["content"] == shop.alice.history("task")[0]["input"] == question
    assert answer(response) == shop.alice.history("task")[0]["result"] == kept
    assert items(response, "tool_use")[0]["input"][kept] == results(response)[0]["result_set"]["data"][0][0] == kept
    assert kept in results(response)[1]["error"]
    assert shop.alice.value("SELECT %s::jsonb ->> 'status'", json.dumps(response)) == "completed"
    assert shop.alice.value("SELECT count(input::jsonb) + count(output::jsonb) FROM user_ai_agent_tool_history") == 4


_leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(st.characters(), max_size=8)
_words = st.sampled_from(
    [
        "messages",
        "role",
        "user",
        "assistant",
        "content",
        "type",
        "text",
        "tool_use",
        "tool_result",
        "permission_decision",
        "tool_use_id",
        "name",
        "input",
        "json",
        "result_set",
        "data",
        "decision",
        "Deny",
        "thread_id",
        "parent_message_id",
        "tool_choice",
        "required",
        "sales",
    ]
)
_json = st.recursive(
    _leaves | _words, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_words, inner, max_size=4)
)
_items = st.one_of(
    _json,
    st.fixed_dictionaries({"type": st.just("text"), "text": st.text(min_size=1)}),
    *(
        st.fixed_dictionaries({"type": st.just(kind), kind: st.fixed_dictionaries(ids, optional=optional)})
        for ids in [{"tool_use_id": st.sampled_from(["", "a", "b"]), "name": _words}]
        for kind, optional in [("tool_use", {"input": _json}), ("tool_result", {"content": st.lists(_json)})]
    ),
)
_earlier = st.lists(
    st.fixed_dictionaries({"role": st.sampled_from(["user", "assistant"]), "content": st.lists(_items)})
)
_requests = _json | st.builds(lambda earlier: {"messages": earlier + message("q")["messages"]}, _earlier)


def test_any_request_gets_an_answer_or_a_clear_refusal(shop, model):
    model.otherwise = answers_with(TOTAL)
    outcomes = set()

    @given(_requests)
    def check(request):
        outcome = shop.alice.value("SELECT try_data_agent_run('shop.analyst', %s::text)::jsonb", json.dumps(request))
        outcomes.add(outcome.get("code"))
        assert outcome.get("code") in (None, "22023"), outcome

    check()
    assert outcomes == {None, "22023"}
