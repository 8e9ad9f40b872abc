"""What Snowflake's semantic views can do. The rows are our own, chosen to give the numbers in Snowflake's guide."""

from decimal import Decimal

import pytest

from support.database import raises
from support.semantic import analyst, compiled, link, mistakes, rows_of, table

ACCOUNTS = """
CREATE TABLE accounts (holder text, kind text, year int, month int, day int, amount int);
INSERT INTO accounts VALUES
  ('a', 'current', 2024, 4, 30, 380), ('a', 'deposit', 2024, 4, 30, 20), ('a', 'current', 2024, 11, 2, 300),
  ('a', 'deposit', 2024, 11, 9, 210), ('a', 'current', 2025, 1, 31, 570), ('a', 'current', 2025, 6, 3, 10),
  ('a', 'deposit', 2025, 6, 3, 600), ('b', 'current', 2025, 6, 20, 500), ('b', 'deposit', 2025, 6, 20, 10)
"""


def numbers(session, **arguments):
    def number(cell):
        return Decimal(cell) if cell and cell.replace(".", "").isdigit() else cell

    return [list(map(number, row)) for row in compiled(session, **arguments)]


def test_a_semi_additive_balance_is_that_of_each_group_s_last_day(db):
    def balance(name, **order):
        days = [{"table": "accounts", "dimension": each, **order} for each in ("year", "month", "day")]
        return {"name": name, "expr": "SUM(amount)", "non_additive_dimensions": days}

    session = db.postgres
    session.do(ACCOUNTS)
    metrics = ["added = SUM(amount)", balance("balance"), balance("opening", sort_direction="descending")]
    metrics.append("turnover = sum(amount) / balance")
    analyst(session, {"tables": [table("accounts", dimensions=["holder", "year", "month", "day"], metrics=metrics)]})
    assert numbers(session, metrics=["added", "balance", "opening"], dimensions=["holder", "year"]) == [
        ["a", 2024, 910, 210, 400],
        ["a", 2025, 1180, 610, 570],
        ["b", 2025, 510, 510, 510],
    ]
    assert numbers(session, metrics=["balance"], dimensions=["year"]) == [[2024, 210], [2025, 510]]
    assert round(numbers(session, metrics=["turnover"])[0][0] * 510) == 2600  # Only the balance is of the last day.
    assert compiled(session, metrics=["balance"], filters=[{"name": "holder", "values": ["c"]}]) == [[None]]
    with raises("22023", "does not add up across accounts.year"):
        compiled(session, metrics=["share(balance)"], dimensions=["year"])
    # Each holder has a last day of their own, and the latest of all is only b's.
    shares = numbers(session, metrics=["balance", "share(balance)"], dimensions=["holder"])
    assert [(balance, round(share * (610 + 510))) for _, balance, share in shares] == [(610, 610), (510, 510)]


TRIPS = """
CREATE TABLE ports (code text PRIMARY KEY, town text, coast text);
CREATE TABLE trips (id int PRIMARY KEY, origin text, destination text, leaves timestamp, lands timestamp);
CREATE TABLE winds (code text, wind text, since timestamp, until timestamp);
INSERT INTO ports VALUES ('B', 'Bergen', 'west'), ('K', 'Kiel', 'west'), ('T', 'Turku', 'east');
INSERT INTO trips VALUES (1, 'B', 'K', '2025-05-01 08:00', '2025-05-01 20:00'),
  (2, 'K', 'B', '2025-05-01 09:00', '2025-05-01 21:00'), (3, 'B', 'T', '2025-05-01 10:00', '2025-05-02 06:00'),
  (4, 'K', 'T', '2025-05-01 11:00', '2025-05-02 07:00');
INSERT INTO winds VALUES ('B', 'calm', NULL, '2025-05-01 21:00'), ('B', 'gale', '2025-05-01 21:00', NULL),
  ('K', 'gale', '2025-05-01', '2025-05-01 12:00'), ('K', 'calm', '2025-05-01 12:00', NULL), ('T', 'fog', NULL, NULL)
"""


def during(name, port, moment):
    within = {"left_column": moment, "type": "range", "right_range": {"start_column": "since", "end_column": "until"}}
    pairs = [within, {"left_column": port, "right_column": "code"}]
    return {"name": name, "left_table": "trips", "right_table": "winds", "relationship_columns": pairs}


def test_derived_metrics_over_two_ways_to_one_table_and_over_ranges(db):
    session = db.postgres
    session.do(TRIPS)
    metrics = [
        "sailings = COUNT(id)",
        {"name": "departures", "expr": "trips.sailings", "using_relationships": ["out", "wind_out"]},
        {"name": "arrivals", "expr": "trips.sailings", "using_relationships": ["home", "wind_home"]},
    ]
    spec = {
        "tables": [
            table("trips", key="id", dimensions=["voyage = id"], metrics=metrics),
            table("ports", key="code", dimensions=["town", "coast"]),
            table("winds", dimensions=["wind"], metrics=["spells = count(*)"]),
        ],
        "relationships": [
            link("trips.origin", "ports.code", name="out"),
            link("trips.destination", "ports.code", name="home"),
            during("wind_out", "origin", "leaves"),
            during("wind_home", "destination", "lands"),
        ],
        "metrics": [
            {"name": "ratio", "expr": "trips.departures / trips.arrivals"},
            {"name": "both_ways", "expr": "trips.departures + trips.arrivals"},
            {"name": "mixed", "expr": "MAX(voyage) + both_ways + count(ports.code)"},
        ],
    }
    analyst(session, spec)
    # Where no trip leaves, Snowflake has NULL for the count and its ratio.
    assert numbers(session, metrics=["arrivals", "departures", "ratio", "both_ways"], dimensions=["town"]) == [
        ["Bergen", 1, 2, 2, 3],
        ["Kiel", 1, 2, 2, 3],
        ["Turku", 2, 0, 0, 2],
    ]
    both = {"metrics": ["arrivals", "departures"]}
    assert numbers(session, **both, dimensions=["coast"]) == [["east", 2, 0], ["west", 2, 4]]
    assert numbers(session, **both, dimensions=["wind"]) == [["calm", 1, 2], ["fog", 2, 0], ["gale", 1, 2]]
    assert numbers(session, metrics=["mixed"]) == [[4 + 8 + 3]]
    with raises("22023", "wind_out is a range relationship"):
        compiled(session, metrics=["spells"], dimensions=["voyage"], using_relationships=["wind_out"])

    for overlapping in ("'K', 'fog', '2025-05-01 11:59', '2025-05-01 12:00'", "'B', 'fog', NULL, '2020-01-01'"):
        session.do(f"DELETE FROM winds WHERE wind = 'fog'; INSERT INTO winds VALUES ({overlapping})")
        with raises("21000", "the ranges of winds overlap"):
            compiled(session, **both, dimensions=["wind"])


def test_window_metrics_follow_the_calendar_or_the_rows_as_they_are_written(db):
    session = db.postgres
    session.do("""
        CREATE TABLE days AS SELECT n AS id, date '2023-11-20' + n AS d, extract(year FROM date '2023-11-20' + n) AS y
          FROM generate_series(0, 80) AS n;
        CREATE TABLE sold AS SELECT id AS day_id, shop, id * shop % 17 AS units
          FROM days, generate_series(1, 2) AS shop WHERE id % (4 + shop) <> 0""")
    over = "OVER (PARTITION BY EXCLUDING date.date, date.year ORDER BY date.date"
    metrics = [
        "quantity = SUM(units)",
        f"weekly = AVG(quantity) {over} RANGE BETWEEN INTERVAL '6 days' PRECEDING AND CURRENT ROW)",
        f"lagged = LAG(quantity, 30) {over})",
        f"earlier = AVG(quantity) {over} RANGE BETWEEN INTERVAL '36 days' PRECEDING AND INTERVAL '30 days' PRECEDING)",
        f"so_far = SUM(SUM(sold.units)) {over})",
        "gain = quantity - lagged",
        f"factor = quantity / LAG(quantity) {over})",
        "peers = COUNT(quantity) OVER (PARTITION BY quantity)",
    ]
    tables = [
        table("sold", dimensions=["shop"], metrics=metrics),
        table("date", "days", "id", dimensions=["date = d", "year = y"]),
    ]
    analyst(session, {"tables": tables, "relationships": [link("sold.day_id", "date.id")]})
    own = "FROM sold AS o WHERE o.shop = s.shop AND o.day_id"
    lagged = f"(SELECT units {own} < s.day_id ORDER BY day_id DESC OFFSET 29 LIMIT 1)"
    assert compiled(
        session, metrics=["weekly", "lagged", "earlier", "so_far", "gain"], dimensions=["date", "year", "shop"]
    ) == rows_of(
        session,
        f"""SELECT d, y, shop, (SELECT avg(units) {own} BETWEEN s.day_id - 6 AND s.day_id), {lagged},
                   (SELECT avg(units) {own} BETWEEN s.day_id - 36 AND s.day_id - 30),
                   (SELECT sum(units) {own} <= s.day_id), coalesce(units, 0) - {lagged}
            FROM sold AS s JOIN days ON id = day_id ORDER BY 1, 3""",
    )
    days = numbers(session, metrics=["quantity", "factor", "peers"], dimensions=["date"])
    quantities = [row[1] for row in days]
    assert 0 in quantities[:-1]
    for (_, quantity, factor, peers), before in zip(days, [None, *quantities], strict=False):
        assert round(factor * before) == quantity if before else factor is None
        assert peers == quantities.count(quantity)
    by_year = compiled(session, metrics=["so_far"], dimensions=["date"], time_grain="year")
    assert by_year[-1] == ["2024-01-01", str(session.value("SELECT sum(units) FROM sold"))]
    for arguments, cause in [
        ({"metrics": ["gain"], "dimensions": ["year"]}, "Add date.date to the dimensions"),
        ({"metrics": ["weekly"], "dimensions": ["date"], "time_grain": "month"}, "something else by month"),
        ({"metrics": ["share(so_far)"], "dimensions": ["date"]}, "a window already"),
        ({"metrics": ["growth(quantity)"], "dimensions": ["date", "year"]}, "could part a period"),
    ]:
        with raises("22023", cause):
            compiled(session, **arguments)


MOVES = """
CREATE TABLE people (id int PRIMARY KEY, name text);
CREATE TABLE homes (person int, since date, zip text);
CREATE TABLE buys (id int PRIMARY KEY, person int, day date, amount real);
INSERT INTO people VALUES (1, 'Ann'), (2, 'Bo'), (3, 'Cy');
INSERT INTO homes VALUES (1, '2024-01-01', 'A1'), (1, '2024-03-01', 'A2'), (2, '2024-02-01', 'B1'), (2, NULL, 'B0');
INSERT INTO buys VALUES (1, 1, '2024-02-29', 1), (2, 1, '2024-03-01', 2), (3, 1, '2025-01-01', 4),
                        (4, 2, '2024-01-31', 8), (5, 2, '2024-02-01', 16), (6, 1, NULL, 32);
"""
AS_OF = link("buys.person", "homes.person", name="lived")
AS_OF["relationship_columns"].append({"left_column": "day", "right_column": "since", "type": "asof"})
BY_ZIP = [["A1", 1], ["A2", 6], ["B1", 16], [None, 40]]


@pytest.fixture
def session(db):
    db.postgres.do(MOVES)
    return db.postgres


def test_an_as_of_relationship_takes_the_latest_row_so_far(session):
    tables = [table("buys", metrics=["spent = sum(amount)"]), table("homes", dimensions=["zip"])]
    analyst(session, {"tables": tables, "relationships": [AS_OF]})
    assert numbers(session, metrics=["spent"], dimensions=["zip"]) == BY_ZIP
    session.do("INSERT INTO homes VALUES (1, '2024-03-01', 'A3')")
    with raises("21000", "the key (person, since) of homes is not unique"):
        compiled(session, metrics=["spent"], dimensions=["zip"])
    session.do("DELETE FROM homes WHERE zip = 'A3'; CREATE UNIQUE INDEX ON homes (person, since)")
    assert numbers(session, metrics=["spent"], dimensions=["zip"]) == BY_ZIP


def test_a_column_may_use_the_row_it_refers_to_or_aggregate_the_many_side(db, session):
    facts = ["bought = COUNT(buys.id)", "outlay = coalesce(SUM(buys.amount), 0) + id"]
    tables = [
        table(
            "people",
            key="id",
            dimensions=["name", "is_buyer = people.bought > 0"],
            facts=facts,
            metrics=["usual = AVG(bought)", "each = AVG(SUM(buys.amount)) + max(count(buys.id))"],
        ),
        table(
            "buys", dimensions=["sent_to = homes.zip", "buyer = upper(people.name)"], metrics=["spent = sum(amount)"]
        ),
        table("homes"),
    ]
    analyst(session, {"tables": tables, "relationships": [AS_OF, link("buys.person", "people.id")]})
    assert numbers(session, metrics=["spent"], dimensions=["sent_to"]) == BY_ZIP
    assert numbers(session, metrics=["usual"], dimensions=["is_buyer"]) == [["false", 0], ["true", 3]]
    assert numbers(session, metrics=["each"]) == [[Decimal(39 + 24) / 2 + 4]]
    listed = "SELECT name, bought, outlay FROM people ORDER BY 1"
    assert numbers(session, sql=listed) == [["Ann", 4, 40], ["Bo", 2, 26], ["Cy", 0, 3]]
    by_buyer = "SELECT buyer, count(*) FROM buys GROUP BY 1 ORDER BY 1"
    assert numbers(session, sql=by_buyer) == [["ANN", 4], ["BO", 2]]

    session.grant("agent", "analyst", "alice")
    session.do("GRANT SELECT ON people TO alice")
    assert compiled(db.alice, sql="SELECT * FROM people WHERE id = 3") == [["Cy", "3"]]
    session.do("""GRANT SELECT ON buys TO alice; ALTER TABLE buys ENABLE ROW LEVEL SECURITY;
                  CREATE POLICY small ON buys USING (amount < 5)""")
    assert numbers(db.alice, sql=listed) == [["Ann", 3, 8], ["Bo", 0, 2], ["Cy", 0, 3]]
    assert numbers(db.alice, metrics=["each"]) == [[7 + 3]]
    session.do("INSERT INTO homes VALUES (1, '2024-03-01', 'A3')")
    with raises("21000", "of homes is not unique"):
        compiled(session, sql="SELECT count(sent_to) FROM buys")


def over_query(query):
    totals = table("totals", key="person", dimensions=["person"], metrics=["most = max(total)"])
    return {"tables": [totals | {"base_table": {"definition": query}}, table("homes", dimensions=["zip"])]}


def test_a_query_as_a_table_runs_as_the_caller_and_passes_the_guard(db, session):
    session.do("GRANT CREATE ON SCHEMA public TO owner")
    spec = over_query(
        "WITH b AS (SELECT * FROM buys) SELECT person, max(amount) AS total FROM b GROUP BY 1; -- by person"
    )
    db.owner.create("semantic_model", "unread", spec)  # An author needs no privilege on the tables.
    analyst(session, spec)
    assert numbers(session, metrics=["most"], dimensions=["person"]) == [[1, 32], [2, 16]]
    assert numbers(session, sql="SELECT count(*) FROM totals") == [[2]]
    assert compiled(session, sql="TABLE totals ORDER BY 1") == compiled(session, sql="SELECT * FROM totals ORDER BY 1")
    with raises("42501", "not one of the semantic model's tables"):
        compiled(session, sql="SELECT * FROM public.buys")

    session.grant("agent", "analyst", "alice")
    session.do("GRANT SELECT ON homes TO alice; GRANT SELECT (person) ON buys TO alice")
    session.do("CREATE SCHEMA alice AUTHORIZATION alice")
    with raises("22023", 'no metric "most"'):
        compiled(db.alice, metrics=["most"])
    session.do("""GRANT SELECT ON buys TO alice; ALTER TABLE buys ENABLE ROW LEVEL SECURITY;
                  CREATE POLICY small ON buys USING (amount < 5)""")
    db.alice.do("SET search_path = alice, data_agent, public; CREATE TABLE buys AS SELECT 1 AS person, 99 AS amount")
    assert numbers(db.alice, metrics=["most"]) == [[4]]

    for query, (code, cause) in {
        "SELECT 1 AS person, pg_read_file('x') AS total": ("42501", "pg_read_file is not allowed"),
        "DELETE FROM buys RETURNING person, amount AS total": ("42501", "DELETE is not allowed"),
        "SELECT person, 1 AS total FROM buys b TABLESAMPLE SYSTEM (5)": ("22023", "TABLESAMPLE cannot be used"),
        "SELECT person, amount AS total FROM gone": ("42704", "table gone does not exist"),
        "SELECT person, id AS person, amount AS total FROM buys": ("22023", 'two columns "person"'),
    }.items():
        with raises(code, "tables[0].base_table", cause):
            analyst(session, over_query(query))
    session.do("ALTER TABLE buys RENAME amount TO paid")
    with raises("55000", "column amount of public.buys"):
        compiled(session, metrics=["most"])


def test_a_query_is_offered_only_to_who_may_read_every_column_that_it_needs(db, session):
    session.do("GRANT SELECT ON homes TO alice; GRANT SELECT (person, id) ON buys TO alice")
    for query, is_offered in {
        "SELECT *, id AS total FROM buys": False,
        "SELECT person, id AS total FROM (SELECT * FROM buys) AS b": False,
        "SELECT b.*, 1 AS total FROM buys AS b JOIN homes USING (person)": False,
        "SELECT person, length(to_jsonb(b)::text) AS total FROM buys AS b": False,
        "SELECT person, count(buys.*) AS total FROM buys GROUP BY 1": False,
        "SELECT j.*, 1 AS total FROM (buys NATURAL JOIN (SELECT 1 AS person) AS one) AS j": False,
        "SELECT person, id AS total FROM buys NATURAL JOIN buys AS again": False,
        "SELECT person, id AS total FROM (TABLE buys) AS b": False,
        "SELECT person, 1 AS total FROM (TABLE ONLY homes) AS h JOIN buys * USING (person)": True,
        "SELECT person, id AS total, 1 AS amount FROM ONLY buys": True,
        "SELECT h.*, id AS total FROM buys JOIN homes AS h USING (person)": True,
        "SELECT * FROM (SELECT person, count(*) AS total FROM buys GROUP BY 1) AS counted": True,
    }.items():
        analyst(session, over_query(query))
        session.grant("agent", "analyst", "alice")
        if is_offered:
            assert compiled(db.alice, metrics=["most"]) == compiled(session, metrics=["most"])
        else:
            with raises("22023", 'no metric "most"'):
                compiled(db.alice, metrics=["most"])


def test_keys_that_change_no_result_are_ignored_with_one_warning_each(session):
    facts = [
        {"name": "amount", "default_aggregation": 1, "data_type": "NUMBER"},
        {"name": "id", "default_aggregation": "4", "data_type": "INT"},
    ]
    tables = [table("buys", facts=facts) | {"foreign_keys": [{"fkey_columns": ["person"]}]}, table("people")]
    ways = [link("buys.person", "people.id", join_type="INNER", relationship_type=2)]
    analyst(session, {"tables": tables, "relationships": ways, "max_staleness": 7200, "tags": []})
    assert numbers(session, metrics=["amount", "buys.id"]) == [[63, 6]]
    assert [notice.partition(": ignored; ")[0] for notice in session.notices] == [
        "tables[0].facts[0].data_type",
        "tables[0].foreign_keys",
        "relationships[0].join_type",
        "max_staleness",
    ]


def test_what_would_change_a_result_is_refused_with_its_place_and_a_remedy(session):
    filtered = {"name": "m", "expr": "count(*)", "filter": {"expr": "id > 1"}}
    metrics = [filtered, "n = sum(sum(amount) OVER ())", "o = sum(count(*)) OVER (ORDER BY nothing)"]
    metrics.append("p = avg(sum(amount))")
    range_only = link("buys.day", "homes.since", name="r")
    range_only["relationship_columns"][0]["type"] = "range"
    spec = {
        "tables": [
            table("buys", metrics=metrics, columns=[{"name": "amount", "kind": 4}]),
            table("homes", key="owner", dimensions=["zip", "owner = people.name"]),
            table("people"),
        ],
        "relationships": [
            link("homes.zip", "people.id"),
            link("buys.person", "homes.person", relationship_type="many_to_many", join_type="cross"),
            range_only,
        ],
        "variables": [{"name": "threshold", "data_type": "NUMBER"}],
    }
    with raises("22023") as caught:
        analyst(session, spec)
    reported = mistakes(caught)
    expected = {
        "variables": "write each value into the expressions",
        "tables[0].metrics[0].filter": "FILTER (WHERE",
        "tables[0].metrics[1].expr": "make it a fact",
        "tables[0].metrics[2].expr": 'no column "nothing"',
        "tables[0].metrics[3].expr": "a table that refers to",
        "tables[0].columns[0].kind": "under the table's metrics",
        "tables[1].primary_key": "cannot be a key",
        "relationships[0]": "give people the dimension {name: id_key, expr: 'people.id::text'}",
        "relationships[1].relationship_type": "the table that pairs the two",
        "relationships[1].join_type": "remove it",
        "relationships[2]": "right_range",
    }
    assert all(remedy in reported.get(path, "") for path, remedy in expected.items()), reported

    tables = [
        table("homes", metrics=["n = count(*)"]),
        table("people", dimensions=["id_key = people.id::text", "name"]),
    ]
    analyst(session, {"tables": tables, "relationships": [link("homes.zip", "people.id_key")]})
    assert numbers(session, metrics=["n"], dimensions=["name"]) == [[None, 4]]
