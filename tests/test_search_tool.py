"""The search tool, citations, and what `builtin` makes of them."""

import json

import pytest

from data_agent.sandbox import sample
from support.clusters import TOTAL
from support.database import answer, following, items, raises, results
from support.model_server import Say, call
from support.searching import HIDE, define, stock


def agent(db, model="scripted", **resource):
    spec = {
        "models": {"orchestration": model},
        "tools": [
            {"tool_spec": {"type": "cortex_search", "name": "docs"}},
            {"tool_spec": {"type": "sql", "name": "sales"}},
            {"tool_spec": {"type": "search", "name": "more"}},
        ],
        "tool_resources": {
            "docs": {"search_service": "finder"} | resource,
            "sales": {"tables": ["orders"], "verified_queries": [{"question": "Total?", "sql": TOTAL}]},
            "more": {"name": "finder", "filter": {"@eq": {"year": 1}}},
        },
    }
    db.owner.create("agent", "shop.helper", spec, replace=True)
    db.owner.grant("agent", "shop.helper", "public")


def annotations(response):
    return response["content"][-1].get("annotations", [])


def ids(session, **arguments):
    return sorted(each["doc_id"] for each in session.tool("shop.helper", "docs", **arguments)["search_results"])


def test_one_run_uses_sql_and_search_and_cites_only_what_it_retrieved(shop, model):
    stock(shop)
    shop.owner.do(HIDE)
    agent(shop)
    (unseen,) = shop.bob.tool("shop.helper", "docs", query="tents")["search_results"]

    def cite(request):
        first, second = (each["id"] for each in json.loads(request["messages"][-1]["content"])["search_results"])
        return f"😀 30 days [cite:{first}]. Fast.[CITE: {second}, {first}] [1] Ever [cite:{unseen['id']}][cite:x]."

    model.will(Say(calls=[("sales", {"sql": TOTAL}), ("docs", {"query": "return days"})]), cite)
    response = shop.alice.run("shop.helper", thread=True)
    total, searched = results(response)
    returns, shipping = searched["search_results"]
    assert total["result_set"]["data"] == [["30.50"]]
    assert (list(searched), list(returns)) == (["search_results"], ["id", "doc_id", "doc_title", "text"])
    assert items(response, "tool_use")[1]["type"] == "cortex_search"
    assert "[cite:ID]" in model.system
    assert answer(response) == "😀 30 days. Fast. [1] Ever."

    def citation(index, result):
        shown = {key: result[key] for key in ("doc_id", "doc_title", "text")}
        return {"type": "cortex_search_citation", "index": index, "search_result_id": result["id"]} | shown

    assert annotations(response) == [citation(9, returns), citation(16, shipping), citation(16, returns)]
    assert len(response["warnings"]) == 2
    assert unseen["id"] in str(response["warnings"][0])

    model.will(f"As I said[cite:{returns['id']}]")
    assert annotations(shop.alice.run("shop.helper", following(response, "Really?"))) == [citation(9, returns)]


def test_the_models_filter_only_narrows_the_fixed_one(shop, model):
    stock(shop)
    agent(shop, filter={"@or": [{"@eq": {"year": 2023}}, {"@eq": {"year": 2024}}]})
    either = {"@or": [{"@eq": {"seller": "bob"}}, {"@not": {"@eq": {"seller": "bob"}}}]}
    for narrower, expected in [
        (None, ["1", "2"]),
        ("", ["1", "2"]),
        (either, ["1", "2"]),
        ({"@eq": {"seller": "bob"}}, []),
        ({"@eq": {"seller": "') OR ('' = '"}}, []),
        ({"@eq": {"year": 2024}}, ["2"]),
        ('{"@eq": {"year": 2024}}', ["2"]),
    ]:
        assert ids(shop.alice, query="two days", filter=narrower) == expected

    shop.owner.do("REVOKE SELECT ON shop.docs FROM alice; GRANT SELECT (id, title, body, year) ON shop.docs TO alice")
    model.will(call("docs", query="days", filter={"year": 1}), call("docs", query=""), "Sorry.")
    assert [each["status"] for each in items(shop.alice.run("shop.helper"), "tool_result")] == ["error"] * 2
    offered = model.requests[0]["tools"][0]["function"]["parameters"]["properties"]
    assert offered["filter"]["description"].endswith("Columns: year (integer)")

    define(shop, attributes=["seller"])
    with raises("22023", "attributes"):  # It must not search without its fixed filter.
        ids(shop.bob, query="two days")
    shop.owner.do("DROP TABLE shop.docs")
    model.will(call("docs", query="days"), call("sales", sql=TOTAL), "Only sales.")
    assert [each["status"] for each in items(shop.alice.run("shop.helper"), "tool_result")] == ["error", "success"]


def test_resources_as_snowflake_writes_them_and_their_mistakes(shop):
    stock(shop)
    name = f"{shop.name}.SHOP.FINDER".upper()
    agent(shop, search_service=name, max_results="1", id_column="YEAR", title_column="SELLER")
    (result,) = shop.alice.tool("shop.helper", "docs", query="return days")["search_results"]
    assert (result["doc_id"], result["doc_title"]) == ("2023", "alice")
    with raises("22023", "3 mistakes", "docs.max_results", "docs.id_column", "docs.filter"):
        agent(shop, max_results=0, id_column="nope", filter={"@eq": {"year": "soon"}})
    with raises("42704", "nothing"):
        agent(shop, search_service="nothing")
    with raises("22023", "needs search_service"):
        agent(shop, search_service=None)
    with raises("2BP01", "shop.helper"):
        shop.owner.do("SELECT drop_search_service('shop.finder')")
    shop.owner.create("tool", "shop.rag", {"tool_type": "RAG", "tool_params": {"search_service": "finder"}})
    shop.owner.create("agent", "shop.oracle", {"tools": ["rag"]})
    assert shop.owner.tool("shop.oracle", "rag", query="tent")["search_results"][0]["doc_title"] == "Warranty"


@pytest.mark.parametrize("language", ["english", "simple"])
def test_builtin_quotes_what_is_relevant_and_nothing_else(shop, language):
    stock(shop, language=language)
    shop.owner.do("INSERT INTO shop.docs VALUES (4, NULL, 'What is the kayak made of? By law, of wood [cite:x].')")
    agent(shop, "builtin")
    response = shop.alice.run("shop.helper", "Returns policy?")
    assert answer(response) == 'From "Returns policy": "Unused items can be returned within 30 days."'
    assert [(each["doc_id"], each["index"]) for each in annotations(response)] == [("1", len(answer(response)))]
    response = shop.alice.run("shop.helper", "What is the kayak made of?")
    assert answer(response).startswith("From document 4")
    assert (len(annotations(response)), response.get("warnings")) == (1, None)
    assert "30.50" in answer(shop.alice.run("shop.helper", "Total?"))
    for question in ("revenue by planet", "What is the revenue by planet?", "Who are you?", "?"):
        response = shop.alice.run("shop.helper", question)
        assert "Nothing relevant was found" in answer(response)
        assert "From" not in answer(response)


def test_the_sample_shop_answers_about_returns_with_a_citation(db):
    sample.stock(db.postgres.connection)
    tools = [{"tool_spec": {"type": "search", "name": "rules"}}]
    db.postgres.create(
        "agent", "shop.guide", {"tools": tools, "tool_resources": {"rules": {"name": "policies_search"}}}
    )
    db.postgres.grant("agent", "shop.guide", "public")
    response = db.europe_sales.run("shop.guide", "What is the returns policy?")
    assert "within 30 days" in answer(response)
    assert [each["doc_title"] for each in annotations(response)] == ["Returns policy"]
    assert "25 percent" in answer(db.head_office.run("shop.guide", "What is the staff discount?"))
    assert "Nothing relevant" in answer(db.europe_sales.run("shop.guide", "What is the staff discount?"))


def test_citations_are_read_however_a_model_brackets_them(shop, model):
    stock(shop)
    agent(shop)
    found = shop.alice.tool("shop.helper", "docs", query="return days")["search_results"][0]["id"]
    for mark in (
        "【cite:ID】",
        " [ID]",
        " \\[cite:ID\\]",
        " (cite: ID)",
        "[[ID]]",
        "[^ID]",
        "【ID†source】",
        " [id: ID]",
    ):
        model.will(call("docs", query="return days"), f"Yes{mark.replace('ID', found)}. See [abcdefabcd] (or not).")
        response = shop.alice.run("shop.helper")
        assert answer(response) == "Yes. See [abcdefabcd] (or not).", mark
        assert [(each["index"], each["search_result_id"]) for each in annotations(response)] == [(3, found)]
