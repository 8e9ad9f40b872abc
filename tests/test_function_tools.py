"""SQL functions and procedures as tools, and tools that the client executes."""

import json
from decimal import Decimal

from support.database import answer, following, items, message, raises, results
from support.model_server import Say, call


def agent_with(session, *functions, name="worker", **resource):
    spec = {
        "tools": [{"tool_spec": {"type": "generic", "name": each}} for each in functions],
        "tool_resources": {each: {"identifier": each, **resource} for each in functions},
    }
    session.create("agent", name, spec, replace=True)


def test_the_input_schema_comes_from_the_catalog_and_arguments_are_bound(shop, model):
    db = shop.postgres
    db.do("""
        CREATE TYPE size AS ENUM ('S', 'X L');
        CREATE FUNCTION echo("Who" text, n bigint, tags text[], sizes size[] DEFAULT '{}', extra jsonb DEFAULT NULL,
                             price numeric DEFAULT 1, day date DEFAULT NULL, flag boolean DEFAULT false)
        RETURNS jsonb STABLE RETURN jsonb_build_array("Who", n, tags, sizes, extra, price, day, flag);
        COMMENT ON FUNCTION echo IS 'Says it back.'""")
    agent_with(db, "echo")
    text = "'); DROP TABLE shop.orders; -- $1 %s"
    model.will(
        call("echo", Who=text, n=9007199254740993, tags=["a,b", None], extra="just text", day="2024-02-03"), "ok"
    )
    response = db.run("worker")
    expected = [text, 9007199254740993, ["a,b", None], [], "just text", 1, "2024-02-03", False]
    assert results(response) == [{"result": expected, "truncated": False}]
    assert items(response, "tool_use")[0]["type"] == "generic"
    offered = model.requests[0]["tools"][0]["function"]
    assert (offered["description"], offered["parameters"]["required"]) == ("Says it back.", ["Who", "n", "tags"])
    properties = offered["parameters"]["properties"]
    assert properties["sizes"] == {"type": "array", "items": {"type": "string", "enum": ["S", "X L"]}}
    assert [properties[name]["type"] for name in ("n", "price", "day", "flag")] == [
        "integer",
        "number",
        "string",
        "boolean",
    ]

    exact = '{"Who": null, "n": "1", "tags": [], "price": 12345678901234567890.12}'
    assert db.value("SELECT (run_tool('worker', 'echo', %s) #>> '{result,5}')::numeric", exact) == Decimal(
        "12345678901234567890.12"
    )
    for arguments, code, phrase in [
        ({"Who": "a", "n": 1}, "22023", '"tags" is missing'),
        ({"Who": "a", "n": 1, "tags": [], "prize": 1}, "22023", 'did you mean "price"?'),
        ({"Who": "a", "n": 1.5, "tags": []}, "22P02", "1.5"),
        ({"Who": "a", "n": 1, "tags": [], "sizes": ["M"]}, "22P02", "enum size"),
    ]:
        with raises(code, phrase):
            db.tool("worker", "echo", **arguments)


def test_records_lose_no_key_and_domains_may_be_nested(shop, model):
    db = shop.postgres
    db.do("""
        CREATE TYPE place AS (street text, extra jsonb); CREATE TYPE parcel AS (kilos numeric(4, 1), stops place[]);
        CREATE TYPE size AS ENUM ('S'); CREATE DOMAIN one AS size; CREATE DOMAIN many AS one[];
        CREATE DOMAIN sizes AS many;
        CREATE FUNCTION send(sizes sizes, given parcel) RETURNS jsonb RETURN jsonb_build_array(sizes, given)""")
    agent_with(db, "send")
    parcel = {"kilos": 2, "stops": [{"street": "High", "extra": {"any": 1}}]}
    assert db.tool("worker", "send", sizes=["S"], given=parcel)["result"] == [["S"], parcel]
    model.will(call("send", sizes=[], given={"stops": [{"street": "High"}, {"stret": "Low"}]}), "Sorry.")
    assert results(db.run("worker")) == [{"error": 'there is no argument "given.stops.stret"; did you mean "street"?'}]
    assert model.requests[0]["tools"][0]["function"]["parameters"]["properties"] == {
        "sizes": {"type": "array", "items": {"type": "string", "enum": ["S"]}},
        "given": {"type": "object", "description": "Its keys: kilos (numeric(4,1)), stops (public.place[])."},
    }


def test_every_shape_of_result(shop):
    db = shop.postgres
    db.do("""
        CREATE FUNCTION nothing() RETURNS void LANGUAGE sql AS '';
        CREATE FUNCTION unnamed(int, int DEFAULT 5) RETURNS int RETURN $1 + $2;
        CREATE FUNCTION numbers(n int) RETURNS SETOF int LANGUAGE sql AS 'SELECT generate_series(1, n)';
        CREATE FUNCTION pairs() RETURNS TABLE (a int, b text) LANGUAGE sql AS $$ VALUES (1, 'x'), (2, NULL) $$;
        CREATE FUNCTION outs(INOUT a int, OUT b float8) LANGUAGE sql AS $$ SELECT a + 1, 'NaN'::float8 $$;
        CREATE FUNCTION loose() RETURNS record LANGUAGE sql AS 'SELECT 1 AS one';
        CREATE FUNCTION total(VARIADIC ns int[]) RETURNS int RETURN cardinality(ns);
        CREATE FUNCTION unknown() RETURNS text RETURN NULL;
        CREATE PROCEDURE quiet() LANGUAGE sql AS '';
        CREATE PROCEDURE both_ways(a int, OUT doc jsonb, INOUT b numeric DEFAULT 2.50)
          LANGUAGE sql AS 'SELECT to_jsonb(ARRAY[a]), b'""")
    cases = {
        "nothing": ({}, None),
        "unnamed": ({"arg1": 1}, 6),
        "numbers": ({"n": 2}, [1, 2]),
        "pairs": ({}, [{"a": 1, "b": "x"}, {"a": 2, "b": None}]),
        "outs": ({"a": 1}, {"a": 2, "b": "NaN"}),
        "loose": ({}, {"one": 1}),
        "total": ({"ns": [1, 2, 3]}, 3),
        "unknown": ({}, None),
        "quiet": ({}, None),
        "both_ways": ({"a": 7}, {"doc": [7], "b": 2.5}),
    }
    agent_with(db, *cases)
    for name, (arguments, expected) in cases.items():
        assert db.tool("worker", name, **arguments) == {"result": expected, "truncated": False}, name
    capped = db.tool("worker", "numbers", n=5000)
    assert (len(capped["result"]), capped["truncated"]) == (1000, True)

    db.do("CREATE FUNCTION numbers(n numeric) RETURNS text RETURN 'the other one'")
    assert db.tool("worker", "numbers", n=1)["result"] == [1]
    with raises("22023", "is overloaded", "public.numbers(integer)"):
        db.create("tool", "numbers", {"function": "numbers"})
    db.create(
        "tool", "numbers", {"function": "numbers(numeric(5, 2))", "tool_inputs": [{"name": "N", "description": "Any."}]}
    )
    db.create("agent", "stored", {"tools": ["numbers"]})
    assert db.tool("stored", "numbers", n=1)["result"] == "the other one"
    db.do("DROP FUNCTION numbers(numeric)")
    with raises("42704", "no longer exists"):
        db.run("stored")


def test_each_item_of_a_json_array_stays_whole(shop):
    shop.postgres.do("CREATE FUNCTION each_of(docs jsonb[]) RETURNS jsonb RETURN to_jsonb(ARRAY(SELECT unnest(docs)))")
    agent_with(shop.postgres, "each_of")
    for docs in ([[1, 2], [3, 4]], [[1], 2, {"a": []}, None, "NULL", 'é"\\\n{,}'], [[]], []):
        assert shop.postgres.tool("worker", "each_of", docs=docs)["result"] == docs


def test_an_unnamed_parameter_does_not_take_anothers_name(shop):
    shop.postgres.do("CREATE FUNCTION minus(arg2 int, int) RETURNS int RETURN $1 - $2")
    agent_with(shop.postgres, "minus")
    assert shop.postgres.tool("worker", "minus", arg2=5, arg2_=3)["result"] == 2


def test_a_writing_tools_floats_keep_every_digit(shop):
    db = shop.postgres
    db.do("""
        CREATE FUNCTION inexact() RETURNS float8 RETURN 0.1::float8 + 0.2;
        CREATE PROCEDURE inexactly(OUT x float8) LANGUAGE sql AS 'SELECT inexact()'""")
    agent_with(db, "inexact", "inexactly", writes=True)
    db.do("BEGIN; SET LOCAL extra_float_digits = -3")
    assert [db.tool("worker", name)["result"] for name in ("inexact", "inexactly")] == [0.1 + 0.2, {"x": 0.1 + 0.2}]
    assert db.value("SHOW extra_float_digits") == "-3"


def test_a_tool_follows_its_functions_changes_in_an_open_connection(shop, model):
    shop.owner.do("CREATE FUNCTION shop.twice(n int) RETURNS int IMMUTABLE RETURN 2 * n")
    agent_with(shop.owner, "twice", name="shop.analyst")
    model.otherwise = "ok"

    def offered_after(change):
        shop.alice.run("shop.analyst")
        shop.owner.do(change)
        shop.alice.run("shop.analyst")
        return model.requests[-1]["tools"][0]["function"]

    assert offered_after("COMMENT ON FUNCTION shop.twice IS 'Doubles.'")["description"] == "Doubles."
    renamed = "DROP FUNCTION shop.twice; CREATE FUNCTION shop.twice(amount int) RETURNS int IMMUTABLE RETURN 2 * amount"
    assert offered_after(renamed)["parameters"]["required"] == ["amount"]


def test_each_call_stands_alone_as_the_caller_with_a_timeout(shop, model):
    shop.owner.do("""
        CREATE TABLE shop.log (entry text); GRANT ALL ON shop.log TO alice;
        CREATE FUNCTION shop.note(entry text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
          INSERT INTO log VALUES (entry);
          IF entry = 'fail' THEN RAISE 'no' USING HINT = 'Try another.'; END IF;
          IF entry = 'slow' THEN PERFORM pg_sleep(60); END IF;
          RETURN current_user || ' ' || data_agent.current_run();
        END $$""")
    agent_with(shop.owner, "note", name="shop.analyst", approval="none", execution_environment={"query_timeout": 2.5})
    for session in (shop.alice, shop.bob):
        session.do("SET search_path = shop, data_agent")
    model.will(Say(calls=[("note", {"entry": entry}) for entry in ("first", "fail", "slow", "last")]), "done")
    response = shop.alice.run("shop.analyst")
    first, failed, slow, _ = results(response)
    assert first["result"] == f"alice {response['metadata']['run_id']}"
    assert (failed, "time limit" in slow["error"]) == ({"error": "no", "hint": "Try another."}, True)
    assert shop.alice.column("TABLE log") == ["first", "last"]
    assert [row["committed"] for row in shop.alice.history("tool")] == [True, False, False, True]
    assert shop.alice.value("SELECT current_run()") is None
    with raises("42501", "permission denied for table log"):
        shop.bob.tool("shop.analyst", "note", entry="x")

    agent_with(shop.owner, "note", name="shop.analyst", writes=False)
    model.will(call("note", entry="sneaky"), "done")
    assert "read-only transaction" in results(shop.alice.run("shop.analyst"))[0]["error"]
    assert shop.alice.history("tool")[-1]["committed"] is None


def test_a_tool_cannot_call_an_entry_point(shop, model):
    shop.postgres.do(
        """CREATE FUNCTION recurse(statement text) RETURNS void LANGUAGE plpgsql
           AS $$ BEGIN EXECUTE statement; END $$"""
    )
    agent_with(shop.postgres, "recurse", approval="none")
    attempts = [
        "resume_run(current_run(), approve => true)",
        "ask('worker', 'q')",
        "create_agent('x', '')",
        "create_thread()",
    ]
    model.will(Say(calls=[("recurse", {"statement": f"SELECT {each}"}) for each in attempts]), "done")
    errors = [result["error"] for result in results(shop.postgres.run("worker"))]
    assert errors == ["data_agent functions cannot be called from inside a run"] * 4


def test_the_client_executes_a_tool_without_a_resource(shop, model):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    shop.postgres.create(
        "agent", "client", {"tools": [{"tool_spec": {"type": "generic", "name": "weather", "input_schema": schema}}]}
    )
    model.will(Say(calls=[("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]), "in a thread", "stateless")
    waiting = shop.postgres.run("client", "Weather?")
    uses = items(waiting, "tool_use")
    assert (waiting["status"], [use["client_side_execute"] for use in uses]) == ("waiting_for_human", [True, True])
    replies = [
        {"type": "tool_result", "tool_result": {"tool_use_id": use["tool_use_id"], "content": [content]}}
        for use, content in zip(
            uses, [{"type": "json", "json": {"c": -3}}, {"type": "text", "text": "warm"}], strict=True
        )
    ]
    with raises("22023", f"waits for the result of weather ({uses[1]['tool_use_id']})"):
        shop.postgres.run("client", following(waiting, replies[0]))
    assert answer(shop.postgres.run("client", following(waiting, *reversed(replies)))) == "in a thread"
    conversation = [*message("Weather?")["messages"], waiting, *message(*replies)["messages"]]
    assert answer(shop.postgres.run("client", {"messages": conversation})) == "stateless"
    for request in model.requests[1:]:
        assert [json.loads(each["content"]) for each in request["messages"][-2:]] == [{"c": -3}, "warm"]


def test_a_procedures_results_look_like_a_functions(shop):
    db = shop.postgres
    db.do(r"""
        CREATE TYPE pair AS (a numeric, b jsonb[]);
        CREATE PROCEDURE mixed(OUT r pair, OUT bytes bytea, OUT day date, OUT nothing int) LANGUAGE sql
          AS $$ SELECT ROW('NaN', ARRAY['{"k": 1}'::jsonb])::pair, '\x00ff'::bytea, date '2024-02-03', NULL::int $$;
        SET DateStyle = 'SQL, MDY'""")
    agent_with(db, "mixed")
    expected = {"r": {"a": "NaN", "b": [{"k": 1}]}, "bytes": "\\x00ff", "day": "2024-02-03", "nothing": None}
    assert db.tool("worker", "mixed")["result"] == expected


def test_an_input_schema_as_people_type_it(shop, model):
    shop.postgres.do("CREATE FUNCTION same(x int DEFAULT 1) RETURNS int STABLE RETURN x")
    for schema in ({"properties": None, "required": None}, {"properties": {"x": {}}, "required": "x"}):
        for resources, status in (({}, "waiting_for_human"), ({"same": {"identifier": "same"}}, "completed")):
            tools = [{"tool_spec": {"type": "generic", "name": "same", "input_schema": schema}}]
            shop.postgres.create("agent", "worker", {"tools": tools, "tool_resources": resources}, replace=True)
            model.reset()
            model.will(call("same", x=2), "done")
            assert shop.postgres.run("worker")["status"] == status


def test_the_bounds_in_an_input_schema_are_enforced(db):
    db.postgres.do(
        "CREATE FUNCTION refund(amount numeric, reason text DEFAULT NULL) RETURNS numeric STABLE RETURN amount"
    )
    schema = {"properties": {"amount": {"type": "number", "maximum": 100}, "reason": {"enum": ["torn", "late"]}}}
    tools = [{"tool_spec": {"type": "generic", "name": "refund", "input_schema": schema}}]
    db.postgres.create("agent", "worker", {"tools": tools, "tool_resources": {"refund": {"identifier": "refund"}}})
    assert db.postgres.tool("worker", "refund", amount=99.5, reason=None)["result"] == 99.5
    for arguments in ({"amount": 100.01}, {"amount": "1000"}, {"amount": 1, "reason": "bored"}):
        with raises("22023", "is not allowed"):
            db.postgres.tool("worker", "refund", **arguments)
