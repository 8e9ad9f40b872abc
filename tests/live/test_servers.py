"""Whole runs against real servers."""

import pytest

from data_agent.installer.keys import set_key
from support.database import answer, cli, following, items, message, raises, results
from support.formats import CHAT, FORMATS, name_of

CAPITAL = "What is the capital of France? Answer in one sentence."
GREEDY = {"temperature": 0, "max_tokens": 60}
each_format = pytest.mark.parametrize("form", FORMATS, ids=name_of)


def use(db, form, url, key="live-key", **keys):
    form.define(
        db, url, **({"model": "smol", "options": GREEDY, "context_window": 4096, "tool_calling": "native"} | keys)
    )
    set_key(db.postgres.connection, "scripted", key)
    db.postgres.create("agent", "talker", {}, replace=True)
    db.postgres.grant("agent", "talker", "alice")


def turn(seller, total):
    """An earlier question, and its response as a client would send it back."""
    head = {"tool_use_id": seller, "name": "total sold"}
    content = [
        {"type": "tool_use", "tool_use": head | {"input": {"seller": seller}}},
        {"type": "tool_result", "tool_result": head | {"content": [{"type": "json", "json": {"result": total}}]}},
        {"type": "text", "text": f"{seller} has sold {total}."},
    ]
    return [*message(f"How much has {seller} sold?")["messages"], {"role": "assistant", "content": content}]


def tokens(response):
    (used,) = response["metadata"]["usage"]["tokens_consumed"]
    return used


@each_format
def test_llama_cpp_holds_a_conversation_from_its_cache(shop, llama_cpp, form):
    use(shop, form, llama_cpp)
    first = shop.alice.run("talker", CAPITAL, thread=True)
    assert "Paris" in answer(first)
    second = shop.alice.run("talker", following(first, "And what is the capital of Italy?"))
    assert "Rome" in answer(second)
    before, after = tokens(first)["input_tokens"], tokens(second)["input_tokens"]
    assert after["total"] > after["cache_read"] >= before["total"] > 0
    assert tokens(second)["output_tokens"]["total"] > 0


@each_format
def test_llama_cpp_makes_a_forced_call_and_reads_its_result(shop, llama_cpp, form):
    use(shop, form, llama_cpp)
    shop.postgres.do("""
        CREATE TYPE shop.seller AS ENUM ('alice', 'bob', 'carol');
        CREATE FUNCTION shop.total(seller shop.seller) RETURNS numeric STABLE
        RETURN (SELECT coalesce(sum(amount), 0) FROM shop.orders WHERE orders.seller = total.seller::text)""")
    tool = {"tool_spec": {"type": "function", "name": "total sold", "description": "What a seller has sold."}}
    spec = {"tools": [tool], "tool_resources": {"total sold": {"identifier": "shop.total"}}}
    shop.postgres.create("agent", "talker", spec, replace=True)
    # The server lets text come before a required call, and this model ends its text only if it has seen how.
    earlier = [*turn("bob", 400), *turn("carol", 12)]
    asked = message("How much has alice sold?")["messages"]
    response = shop.alice.run("talker", {"messages": [*earlier, *asked], "tool_choice": {"type": "required"}})
    use_of_tool = items(response, "tool_use")[0]
    assert (use_of_tool["name"], use_of_tool["input"]) == ("total sold", {"seller": "alice"})
    assert float(results(response)[0]["result"]) == 30.5
    assert "30.5" in answer(response)
    assert {(row["state"], row["attempts"]) for row in shop.alice.history("model")} == {("SUCCEEDED", 1)}


@each_format
def test_a_strict_chat_template_accepts_a_verified_querys_rows(shop, llama_cpp, form):
    use(shop, form, llama_cpp, options=GREEDY | {"max_tokens": 10})
    resource = {"tables": ["shop.*"], "verified_queries": [{"question": CAPITAL, "sql": "SELECT 'Paris' AS capital"}]}
    spec = {"tools": [{"tool_spec": {"type": "sql", "name": "sales"}}], "tool_resources": {"sales": resource}}
    shop.postgres.create("agent", "talker", spec, replace=True)
    shop.alice.run("talker", CAPITAL, function="try_data_agent_run")  # Its answer may be cut off.
    (call,) = shop.alice.history("model")
    assert call["output_tokens"] > 0, call["error_message"]
    assert shop.alice.states("tool") == ["SUCCEEDED"]


@each_format
def test_llama_cpp_refusals_and_cut_answers_fail_the_run(shop, llama_cpp, form):
    use(shop, form, llama_cpp, key="not-the-key")
    with raises("DA001", "HTTP 401", "key set"):
        shop.alice.run("talker", CAPITAL)
    use(shop, form, llama_cpp, context_window=100_000)
    with raises("54000", "4,096 tokens", "its server's window"):
        shop.alice.run("talker", "word " * 16000)
    use(shop, form, llama_cpp, options=GREEDY | {"max_tokens": 2})
    with raises("DA006", "output limit"):
        shop.alice.run("talker", CAPITAL)


def test_ollama_answers_and_explains_what_it_cannot_do(shop, ollama):
    use(shop, CHAT, ollama)
    response = shop.alice.run("talker", CAPITAL)
    assert "Paris" in answer(response)
    assert tokens(response)["input_tokens"]["total"] > 0
    with raises("DA001", "does not support tools"):
        shop.alice.run("shop.analyst", CAPITAL)
    use(shop, CHAT, ollama, tool_calling="auto", context_window=100_000, options={"max_tokens": 100})
    found = cli("doctor", "-d", shop.url).stdout
    assert "through constrained JSON output; its server's window is 4,096 tokens" in found
    use(shop, CHAT, ollama, model="absent")
    with raises("DA001", "HTTP 404", "not found"):
        shop.alice.run("talker", CAPITAL)
