"""A stored value is found however its accents and punctuation were typed, and queries use the stored spelling."""

import json

from support.database import answer, results
from support.model_server import step
from support.semantic import analyst, table
from support.sql_ascii import shop_in_sql_ascii

# How a question spells a place, how the table does, and the amount sold there.
PLACES = [
    ("Côte d’Ivoire", "Côte d'Ivoire", 1),
    ("Cote d'Ivoire", "Côte d'Ivoire", 1),
    ("Sao Paulo", "São Paulo", 2),
    ("Sa\u0303o\u00a0Paulo", "São Paulo", 2),
    ("Zürich", "Zu\u0308rich", 4),
    ("Lodz", "Łódź", 8),
    ("Giessen", "Gießen", 16),
    ("Guinea-Bissau", "Guinea–Bissau", 32),
    ("St John's", "St John’s", 64),
    ("Montréal", "Montreal", 128),
    ("ОРЕЛ", "Орёл", 256),
    ("Pena", "Pena", 512),
    ("PEÑA", "Peña", 1024),
]


def stock(shop):
    session = shop.postgres
    session.do("CREATE TABLE sales (place text, amount int)")
    for place, amount in {(stored, amount) for _, stored, amount in PLACES}:
        session.do("INSERT INTO sales VALUES (%s, %s)", place, amount)
    # More values than a lookup keeps, which share more letters with "Lodz" than its stored spelling does.
    session.do(
        "INSERT INTO sales SELECT name || n, 0 FROM generate_series(1, 600) n, unnest('{Lod, Lodé}'::text[]) name"
    )
    return session


def check_builtin(session):
    analyst(session, {"tables": [table("sales", dimensions=["place"], metrics=["revenue = sum(amount)"])]})
    tools = [{"tool_spec": {"type": "sql", "name": "sales"}}]
    resources = {"sales": {"semantic_model": "sales"}}
    session.create(
        "agent", "reader", {"models": {"orchestration": "builtin"}, "tools": tools, "tool_resources": resources}
    )
    for typed, _, amount in [*PLACES, ("‘Lodz’", "Łódź", 8)]:
        (result,) = results(session.run("reader", f"revenue in {typed}"))
        assert result["result_set"]["data"] == [[str(amount)]], typed
    assert '"Lodzz"' in answer(session.run("reader", "revenue in Lodzz"))


def check_lookups(session):
    for typed, stored, _ in PLACES:
        assert (
            session.tool("analyst", "sales_values", table="sales", column="place", text=typed)["closest"][0] == stored
        )


def test_builtin_and_the_lookup_tool_find_the_stored_spelling(shop):
    session = stock(shop)
    check_builtin(session)
    check_lookups(session)
    filters = [{"name": "place", "op": "=", "values": ["Lodz"]}]
    assert "values: 'Łódź'" in session.tool("analyst", "sales", metrics=["revenue"], filters=filters)["hint"]


def test_they_do_so_in_sql_ascii_too(cluster, model):
    with shop_in_sql_ascii(cluster, model) as shop:
        session = stock(shop)
        check_builtin(session)
        check_lookups(session)


def test_a_model_is_told_the_stored_spelling(shop, model):
    session = stock(shop)
    analyst(session, tables=["sales"])
    model.otherwise = "So."
    for typed, stored, _ in PLACES:
        session.run("analyst", f"What did we sell in {typed}?")
        literal = stored.replace("'", "''")
        assert model.last_message.splitlines()[2:] == [f"'{literal}' is a value of sales.place."], typed


def test_a_small_models_query_is_run_again_with_the_stored_spelling(shop, model):
    session = stock(shop)
    model.pose_as_ollama(window=8192, parameters=2 * 10**9)
    analyst(session, tables=["sales"])
    for typed, _, amount in PLACES:
        sql = f"SELECT amount FROM sales WHERE place = $${typed}$$"
        model.will(step("sales", sql=sql), json.dumps({"answer": f"It is {amount}."}))
        assert results(session.run("analyst"))[-1]["result_set"]["data"] == [[str(amount)]], typed
