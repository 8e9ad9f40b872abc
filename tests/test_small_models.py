"""Models that are held to a JSON Schema of steps, because they do not call tools reliably."""

import json

import jsonschema
import pytest

from data_agent.sandbox import sample
from support.clusters import ANALYST, TOTAL
from support.database import answer, following, items, raises, results
from support.formats import CHAT, MESSAGES
from support.model_server import Raw, query, step
from support.semantic import analyst, link, table

AGENT = "shop.analyst"
ASKED = step("sales", sql=TOTAL)
ANSWER = json.dumps({"answer": "It is 30.50."})
LIBRARY = """
CREATE TABLE shop.writers (id int PRIMARY KEY, name text);
CREATE TABLE shop.books (id int PRIMARY KEY, title text, year int, began date, ended date);
CREATE TABLE shop.credits (writer_id int, book_id int);
INSERT INTO shop.writers VALUES (1, 'Ada'), (2, 'Bo');
INSERT INTO shop.books VALUES (1, 'Sand', 2001, '2000-01-01', '2000-01-11'), (2, 'Salt', 2002, NULL, NULL);
INSERT INTO shop.credits VALUES (1, 2), (2, 1);
CREATE TABLE shop.printers AS SELECT 'Lima' AS town_name;
CREATE TABLE shop.places AS SELECT 'Lima' AS town_name, 'Peru' AS country;
GRANT SELECT ON ALL TABLES IN SCHEMA shop TO alice
"""


@pytest.fixture
def small(shop, model):
    model.pose_as_ollama(window=8192, parameters=2 * 10**9)
    return shop


def allows(request, reply):
    schema = request["response_format"]["json_schema"]["schema"]
    return jsonschema.Draft202012Validator(schema).is_valid(json.loads(reply))


def test_a_small_model_must_query_before_it_answers(small, model):
    model.will(ASKED, ANSWER)
    response = small.alice.run(AGENT, "What did I sell?")
    assert answer(response) == "It is 30.50."
    assert items(response, "tool_use")[0]["input"] == {"sql": TOTAL}
    first, second = model.requests
    for request in model.requests:
        CHAT.assert_fits_the_sdk(request)
        assert "tools" not in request and request["temperature"] == 0
    assert allows(first, ASKED) and not allows(first, ANSWER) and not allows(first, step("other", sql=TOTAL))
    assert allows(second, ASKED) and allows(second, ANSWER)
    assert second["messages"][:2] == first["messages"]
    assert [each["role"] for each in second["messages"]] == ["system", "user", "assistant", "user"]

    model.will(json.dumps({"answer": "You are welcome."}))
    assert answer(small.alice.run(AGENT, "Thanks!")) == "You are welcome."
    assert allows(model.requests[-1], ANSWER)
    assert model.system == first["messages"][0]["content"]

    model.will(ASKED, ASKED, ANSWER)
    small.alice.run(AGENT)
    assert allows(model.requests[-1], ANSWER) and not allows(model.requests[-1], ASKED)


def test_a_small_model_is_shown_only_the_arguments_that_it_needs(db, model):
    sample.stock(db.postgres.connection)
    CHAT.define(db, model.url, tool_calling="constrained")
    model.will(ASKED, json.dumps({"answer": "So."}))
    assert answer(db.head_office.run(AGENT)) == "So."
    first = model.requests[0]
    assert allows(first, step("policies", query="returns")) and not allows(first, step("sales", metrics=["revenue"]))
    assert "@gte" not in model.system and "time_grain" not in model.system


def test_what_gets_a_model_constrained(shop, model):
    def is_constrained(*replies, **keys):
        model.requests.clear()
        CHAT.define(shop, model.url, **keys)
        model.will(*replies)
        assert answer(shop.connect("alice").run(AGENT)) == "It is 30.50."
        return "response_format" in model.requests[-1]

    native = query(TOTAL), "It is 30.50."
    assert not is_constrained(*native)
    assert is_constrained(ASKED, ANSWER, tool_calling="constrained")
    assert is_constrained(Raw({"error": {"message": "tiny does not support tools"}}, 400), ASKED, ANSWER)
    lapses = "```sql\nSELECT nothing FROM orders\n```", f"```sql\n{TOTAL}\n```"
    assert is_constrained(*lapses, ANSWER)
    model.pages = {"/v1/models": {"data": [{"id": "any.gguf", "meta": {"n_ctx": 8192, "n_params": 3 * 10**9}}]}}
    assert is_constrained(ASKED, ANSWER)
    assert model.requests[-1]["reasoning_format"] == "none"
    assert not is_constrained(*native, tool_calling="native")
    assert not is_constrained(Raw({"error": "response_format is not supported"}, 400), *native)
    model.pose_as_ollama()
    assert not is_constrained(*native)
    model.pose_as_ollama(capabilities=["completion"])
    assert is_constrained(ASKED, ANSWER)
    with raises("22023", "tool_calling", "Chat Completions"):
        MESSAGES.define(shop, model.url, tool_calling="constrained")


def test_a_failed_query_is_written_afresh_and_never_answered_over(small, model):
    model.will(*(step("sales", sql=f"SELECT sum(amounts{number}) FROM orders") for number in range(3)))
    with raises("DA006", "3 failing calls in a row", "amounts2"):
        small.alice.run(AGENT)
    last = model.requests[-1]
    assert not allows(last, ANSWER)
    assert "orders.amount is spelt alike" in model.last_message and "SELECT sum" not in str(last["messages"][1:])


def test_a_constrained_answer_follows_the_output_schema(small, model):
    schema = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
    small.owner.create("agent", AGENT, ANALYST | {"output_schema": schema}, replace=True)
    model.will(ASKED, json.dumps({"answer": {"total": 30.5}}))
    assert small.alice.run(AGENT)["output"] == {"total": 30.5}
    assert not allows(model.requests[-1], ANSWER)


def test_slips_with_one_reading_are_mended_in_a_call_of_their_own(small, model):
    small.owner.do(LIBRARY)
    joined = "FROM books b JOIN credits c ON c.book_id = b.id"
    for sql, rows in (
        (f"SELECT c.title {joined} WHERE c.writer_id = 1 ORDER BY c.title", [["Salt"]]),
        ("SELECT b.title FROM writers w JOIN books b ON b.writer_id = w.id WHERE w.name = 'Ada'", [["Salt"]]),
        ("SELECT c.writer_id FROM books b JOIN credits c ON c.writer_id = b.id WHERE b.year = 2001", [["2"]]),
        ("SELECT title, count(*) FROM credits WHERE writer_id = 1 GROUP BY title -- Ada's", [["Salt", "1"]]),
        ("SELECT title, count(*) FROM books WHERE id = 1 GROUP BY year", [["Sand", "1"]]),
        ("SELECT EXTRACT(YEAR FROM year) FROM books WHERE id = 1", [["2001"]]),
        ("SELECT YEAR(began), EXTRACT(DAY FROM ended - began) FROM books WHERE id = 1", [["2000", "10"]]),
        ("SELECT round(count(began) / nullif(count(*), 0), 1) FROM books", [["0.5"]]),
        ("SELECT count(*) AS total FROM books HAVING total > 1", [["2"]]),
        ("SELECT id FROM books WHERE title IN ('SALT') AND lower(title) = 'salt'", [["2"]]),
        ("SELECT round(id / year, 4) FROM books WHERE id = 1", [["0.0005"]]),
        ("SELECT round(count(*) / (SELECT max(id) FROM books), 1) FROM writers WHERE id = 1", [["0.5"]]),
        ("SELECT title FROM shops.books WHERE id = 1", [["Sand"]]),
        ("SELECT country FROM printers", [["Peru"]]),
        (
            "SELECT DATEDIFF(IFNULL(ended, CURDATE()), began), DATEDIFF(day, began, ended) FROM books LIMIT 1",
            [["10"] * 2],
        ),
        (
            "SELECT TIMESTAMPDIFF(HOUR, began, ended), TIMESTAMPDIFF(YEAR, began, ended) FROM books LIMIT 1",
            [["240", "0"]],
        ),
        ("SELECT 'INTERVAL 1 DAY' FROM books WHERE began < DATE_SUB(ended, INTERVAL 9 DAY)", [["INTERVAL 1 DAY"]]),
    ):
        model.will(step("sales", sql=sql), json.dumps({"answer": "So."}))
        response = small.alice.run(AGENT)
        assert results(response)[-1]["result_set"]["data"] == rows, sql
        written, mended = (use["input"]["sql"] for use in items(response, "tool_use"))
        assert written == sql != mended
        assert json.loads(model.requests[-1]["messages"][2]["content"])["arguments"] == {"sql": mended}
    assert {row["model_calls"] for row in small.alice.history("team")} == {2}

    for sql in (
        f"SELECT b.title {joined}",
        "SELECT b.title FROM writers w JOIN books b ON b.id = w.id",  # They may share a key.
        "SELECT one.title FROM books one JOIN books other ON one.year = other.year",
        "SELECT year / 10, count(*) / 2 FROM books GROUP BY 1",
    ):
        model.will(step("sales", sql=sql), json.dumps({"answer": "So."}))
        assert len(results(small.alice.run(AGENT))) == 1, sql


def test_a_name_that_stands_for_something_real_is_not_mended_into_another(small, model):
    small.owner.do(LIBRARY)
    small.postgres.do("""
        CREATE SCHEMA archive; CREATE TABLE archive.books AS SELECT 'Old' AS title;
        CREATE TABLE shop.reviews (book_id int REFERENCES shop.books, sequel_id int, title text, year_month int);
        INSERT INTO shop.reviews VALUES (1, 2, 'Dry', 200107);
        GRANT SELECT (book_id, year_month) ON shop.reviews TO alice;
        CREATE TABLE shop.shelves AS SELECT 1 AS id, 'Top' AS name, 'top' AS place;
        GRANT SELECT ON shop.shelves TO alice;
        CREATE TABLE shop.fairs (id int PRIMARY KEY, city text, date date, visits int, stall text, seats int);
        CREATE TABLE shop.visits (fair_id int REFERENCES shop.fairs, at timestamp, mood text);
        GRANT SELECT ON shop.fairs, shop.visits TO alice;
        CREATE FUNCTION public.stall(shop.visits) RETURNS text IMMUTABLE RETURN 'own';
        CREATE DOMAIN public.week AS int;
        CREATE FUNCTION shop.quarter(date) RETURNS int IMMUTABLE RETURN 4;
        CREATE FUNCTION shop.datediff(date, date) RETURNS int IMMUTABLE RETURN 7""")
    tool = {"tables": ["shop.*"], "functions": ["shop.quarter", "shop.datediff"]}
    small.owner.create("agent", AGENT, ANALYST | {"tool_resources": {"sales": tool}}, replace=True)

    def run(sql):
        model.otherwise = lambda request: ANSWER if allows(request, ANSWER) else step("sales", sql="SELECT 1")
        model.will(step("sales", sql=sql))
        response = small.alice.run(AGENT)
        asked = [use["input"]["sql"] for use in items(response, "tool_use")]
        return [each for each in asked if each not in (sql, "SELECT 1")]

    for sql in (
        "SELECT title FROM archive.books",
        "SELECT title FROM pg_temp.books",
        "SELECT r.title FROM reviews r JOIN books b ON b.id = r.book_id",  # Alice may not read these columns.
        "SELECT title FROM reviews",
        "SELECT b.title FROM reviews r JOIN books b ON b.id = r.sequel_id",
        "SELECT count(*) AS title FROM reviews HAVING title > 'A'",
        "SELECT writers.name FROM shelves",
        "SELECT quarter(began) FROM books",
        "SELECT datediff(ended, began) FROM books",
        "SELECT EXTRACT(YEAR FROM year_month) FROM reviews",
        "SELECT week(year) FROM books",  # A cast.
        "SELECT year(books), missing FROM books",
        "SELECT count(visits), missing FROM visits",
        "SELECT date(at), missing FROM visits GROUP BY date",
        "SELECT mood AS city, max(seats) FROM visits GROUP BY city",  # The join would bring another city.
        "SELECT v.stall, missing FROM visits v JOIN fairs f ON f.id = v.fair_id",
        "SELECT f.id FROM visits v JOIN fairs f ON f.xmin = v.xmin",
        "SELECT (SELECT book_id FROM writers w JOIN books b ON b.writer_id = w.id) FROM reviews",
        "SELECT $$interval 1 day$$ /* Ada's */, 'interval 2 days' FROM",
        "SELECT 'unclosed",
    ):
        assert run(sql) == [], sql
    assert run("SELECT writers.name FROM writers w") == ["SELECT w.name FROM writers w"]
    both = "SELECT id FROM shelves WHERE name = '{}' AND place = 'top'"
    assert run(both.format("top")) == [both.format("Top")]


def test_a_logical_column_that_the_caller_may_not_read_is_not_taken_from_another_table(small, model):
    small.postgres.do("""
        CREATE TABLE products (id int PRIMARY KEY, price int); CREATE TABLE lines (product_id int, price int);
        GRANT SELECT ON products TO alice; GRANT SELECT (product_id) ON lines TO alice""")
    tables = [table("products", key="id", facts=["price"]), table("lines", dimensions=["product_id"], facts=["price"])]
    analyst(small.postgres, {"tables": tables, "relationships": [link("lines.product_id", "products.id")]})
    small.postgres.grant("agent", "analyst", "alice")
    sql = "SELECT l.price FROM lines l JOIN products p ON p.id = l.product_id"
    model.will(step("sales", sql=sql), step("sales", sql="SELECT 1"), json.dumps({"answer": "So."}))
    assert [use["input"]["sql"] for use in items(small.alice.run("analyst"), "tool_use")] == [sql, "SELECT 1"]


def test_in_a_large_schema_a_second_candidate_prevents_a_mend(small, model):
    # These match the query's words better than senders does, and so crowd it out of the ranking.
    others = [f"shop.parcel_city_{n}" for n in range(80)]
    unrelated = ", ".join(f"detail_{n} int" for n in range(40))
    small.postgres.do("".join(f"CREATE TABLE {name} (id int PRIMARY KEY, {unrelated});" for name in others))
    keys = ", ".join(f"key_{n} int REFERENCES {name}" for n, name in enumerate(others))
    small.postgres.do(f"""
        CREATE TABLE shop.parcel_city (id int PRIMARY KEY, city text);
        CREATE TABLE shop.senders (id int PRIMARY KEY, city text, {unrelated});
        CREATE TABLE shop.parcels ({keys}, goal int REFERENCES shop.parcel_city, origin int REFERENCES shop.senders);
        GRANT SELECT ON ALL TABLES IN SCHEMA shop TO alice""")
    model.will(step("sales", sql="SELECT city FROM parcels"), ASKED, ANSWER)
    asked = [use["input"]["sql"] for use in items(small.alice.run(AGENT), "tool_use")]
    assert asked == ["SELECT city FROM parcels", TOTAL]


def test_a_common_word_is_named_as_a_value_only_where_that_helps(small, model):
    small.owner.do(LIBRARY + "; INSERT INTO shop.books (id, title) VALUES (3, 'Credit'), (4, 'open')")
    model.will(ASKED, ANSWER)
    small.alice.run(AGENT, "how many credits of salt are open?")
    assert model.requests[0]["messages"][1]["content"].splitlines()[2:] == ["'Salt' is a value of books.title."]


def test_metrics_that_builtin_can_read_are_fetched_for_a_small_model_at_the_start_of_a_conversation(small, model):
    session = small.postgres
    session.do("SET search_path = shop, data_agent")
    analyst(session, {"tables": [table("orders", key="id", dimensions=["seller"], metrics=["revenue = sum(amount)"])]})
    said = json.dumps({"answer": "Bob has most."})
    model.will(said, *[ASKED, said] * 2)
    first = session.run(AGENT, "What share of revenue does each seller have?", thread=True)
    assert "share(" in json.dumps(items(first, "tool_use")[0]["input"]["metrics"])
    assert len(model.requests) == 1 and "92.9" in json.dumps(model.requests[0])
    for request in (following(first, "revenue by seller"), "Why is revenue so low?"):
        assert [use["input"] for use in items(session.run(AGENT, request), "tool_use")] == [{"sql": TOTAL}]


RULE = "Count only shipped orders."


@pytest.mark.parametrize(
    ("of_agent", "of_model"),
    [
        ({"instructions": RULE}, {}),
        ({"instructions": {"response": RULE}}, {}),
        ({"role": RULE}, {}),
        ({}, {"custom_instructions": RULE}),
    ],
)
def test_a_small_model_with_instructions_reads_them_before_any_query_is_made(small, model, of_agent, of_model):
    session = small.postgres
    session.do("SET search_path = shop, data_agent")
    session.create(
        "semantic_model", "sales", {"tables": [table("orders", metrics=["revenue = sum(amount)"])]} | of_model
    )
    spec = ANALYST | {"tool_resources": {"sales": {"semantic_model": "sales"}}} | of_agent
    session.create("agent", AGENT, spec, replace=True)
    model.will(ASKED, json.dumps({"answer": "Little."}))
    assert [use["input"] for use in items(session.run(AGENT, "total revenue"), "tool_use")] == [{"sql": TOTAL}]
    assert RULE in json.dumps(model.requests[0])
