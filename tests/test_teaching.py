"""What the SQL tool tells a model about joins, values and mistakes."""

import pytest

from data_agent.sandbox import sample
from support.clusters import ANALYST
from support.database import answer, following, raises
from support.model_server import query

AGENT = "shop.analyst"
# No foreign key is declared.
FLEET = """
CREATE TABLE shop.depots (id int PRIMARY KEY, city text, secret text, manager name);
CREATE TABLE shop.drivers (drid int PRIMARY KEY);
CREATE TABLE shop.vans (id int PRIMARY KEY, home_depot_id int, plate text, status varchar(10));
CREATE TABLE shop.trips (van_id int, depot_id text, caravan_id int,
  driver_id int, distance float8, began date, ended date);
INSERT INTO shop.depots
VALUES (1, 'New York', 'Zanzibar', 'alice'), (2, 'York', NULL, 'alice'), (3, 'Lima', NULL, 'bob');
INSERT INTO shop.vans VALUES (1, 1, 'AB-12', 'in use'), (2, 2, 'CD-34', 'Retired');
ALTER TABLE shop.depots ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON shop.depots USING (manager = current_user);
GRANT SELECT (id, city) ON shop.depots TO alice;
GRANT SELECT ON shop.vans, shop.trips, shop.drivers TO alice
"""


@pytest.fixture
def fleet(shop):
    shop.owner.do(FLEET)
    return shop


def test_errors_say_how_to_correct_the_query(fleet):
    both = "FROM vans v JOIN depots d ON d.id = v.home_depot_id"
    for sql, code, hint in (
        (
            f"SELECT v.city, d.plate {both}",
            "42703",
            "vans has no column city: depots has it. depots has no column plate",
        ),
        (
            "SELECT city FROM trips",
            "42703",
            "JOIN vans ON vans.id = trips.van_id JOIN depots ON depots.id = vans.home_",
        ),
        ("SELECT t.distanse FROM trips t", "42703", "trips.distance is spelt alike"),
        ("SELECT d.zzz FROM depots d", "42703", "depots has id, city."),
        ("SELECT d.city FROM vans", "42P01", "d is not in that FROM clause"),
        ("SELECT count(*) AS n FROM vans HAVING n > 1", "42703", "n is only an output's name"),
        (f"SELECT id {both}", "42702", "id is in vans and depots"),
        (
            "SELECT 1 FROM trips t JOIN depots d ON d.id = t.depot_id",
            "42883",
            "depots.id is integer, trips.depot_id is text",
        ),
        ("SELECT round(avg(distance), 2) FROM trips", "42883", "round(x::numeric, 2)"),
        ("SELECT datediff(ended, began) FROM trips", "42883", "a subtraction"),
        ("SELECT plate, count(*) FROM vans", "42803", "Add vans.plate to GROUP BY"),
        ("SELECT began - INTERVAL 7 DAY FROM trips", "42601", "INTERVAL '7 days'"),
    ):
        with raises(code, hint) as caught:
            fleet.alice.tool(AGENT, "sales", sql=sql)
        assert "secret" not in str(caught.value)
    with raises("42703") as caught:
        fleet.alice.tool(AGENT, "sales", sql="SELECT secrett FROM depots")
    assert "spelt alike" not in str(caught.value)


def test_an_empty_result_brings_the_nearest_values_that_the_caller_may_read(fleet):
    def hint(sql):
        return fleet.alice.tool(AGENT, "sales", sql=sql).get("hint")

    assert "vans.status has no 'retired'. Its nearest values: 'Retired'" in hint(
        "SELECT 1 FROM vans WHERE status = 'retired'"
    )
    assert "'New York'" in hint("SELECT count(*) FROM depots d WHERE d.city IN ('NYC', 'Nowhere')")
    assert "'Lima'" not in hint("SELECT city FROM depots WHERE city LIKE 'Lim%'")
    assert hint("SELECT 1 FROM vans WHERE status = 'Retired' AND id = 1") is None
    assert hint("SELECT plate FROM vans WHERE status = 'Retired' OR status = 'sold'") is None


def test_a_semantic_model_teaches_too(db):
    sample.stock(db.postgres.connection)
    ask = db.connect("head_office")
    with raises("42703", "revenue is a metric"):
        ask.tool(AGENT, "sales", sql="SELECT revenue FROM orders")
    with raises("42703", "JOIN products ON products.id = orders.product_id"):
        ask.tool(AGENT, "sales", sql="SELECT category FROM orders")
    filters = [{"name": "product", "op": "=", "values": ["trial tent"]}]
    assert "'Trail tent'" in ask.tool(AGENT, "sales", metrics=["revenue"], filters=filters)["hint"]


def test_the_prompt_has_likely_joins_and_the_question_has_the_values_that_it_names(fleet, model):
    model.will(query("SELECT count(*) FROM vans"), "Some.")
    first = fleet.alice.run(AGENT, "Which vans of NEW YORK, Lima or Zanzibar are 'retired'?", thread=True)
    assert answer(first) == "Some." and len(model.requests) == 2
    system, question = (each["content"] for each in model.requests[0]["messages"])
    assert "LIKELY KEY (home_depot_id) REFERENCES shop.depots (id)" in system
    assert "LIKELY KEY (van_id) REFERENCES shop.vans (id)" in system
    assert "LIKELY KEY (driver_id) REFERENCES shop.drivers (drid)" in system
    assert "LIKELY KEY (depot_id)" not in system  # It has another type.
    assert "LIKELY KEY (caravan_id)" not in system
    assert question.splitlines()[2:] == [
        "'New York' is a value of depots.city.",
        "'Retired' is a value of vans.status.",
    ]

    model.will("None.")
    fleet.alice.run(AGENT, following(first, "And how many are there in all?"))
    assert model.requests[-1]["messages"][:4] == model.requests[1]["messages"]
    assert model.last_message == "And how many are there in all?"


def test_a_schema_that_fits_only_without_comments_keeps_one_prompt_for_every_question(shop, model):
    for number in range(12):
        shop.owner.do(f"""
            CREATE TABLE shop.t{number} (a int, b int); GRANT SELECT ON shop.t{number} TO alice;
            COMMENT ON COLUMN shop.t{number}.a IS '{"Weight of the parcel" if number == 7 else "Filler " * 27}'""")
    resources = {"sales": {"tables": ["shop.*"], "max_prompt_bytes": 2000}}
    shop.owner.create("agent", AGENT, ANALYST | {"tool_resources": resources}, replace=True)
    model.otherwise = "So."
    for question in ("who sold most?", "what is the heaviest parcel?"):
        shop.alice.run(AGENT, question)
    assert len({request["messages"][0]["content"] for request in model.requests}) == 1
    assert "shop.t11" in model.system and "t7.a -- Weight of the parcel" in model.last_message
