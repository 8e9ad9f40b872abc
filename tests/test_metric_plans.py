"""What the compiler decides from the rows and their statistics: when to sum before a join, and when to look back."""

from datetime import date, timedelta

import pytest

from support.database import raises
from support.semantic import analyst, compiled, link, rows_of, table

ORDERS = """
CREATE TABLE makers AS SELECT n AS id, 'maker ' || n % 2 AS maker FROM generate_series(0, 3) AS n;
CREATE TABLE products AS SELECT n AS id, 'kind ' || n % 3 AS kind, n % 5 AS maker_id FROM generate_series(0, 9) AS n;
CREATE TABLE shops AS SELECT n AS id, 'town ' || n % 2 AS town FROM generate_series(0, 3) AS n;
CREATE TABLE parcels AS SELECT n AS id, 'carrier ' || n % 3 AS carrier FROM generate_series(1, 12000) AS n;
CREATE TABLE orders AS
  SELECT n AS id, nullif(n % 12, 11) AS product_id, n % 5 AS shop_id, nullif(n % 7, 0) AS units, n / 3.0 AS amount,
         n % 9 * interval '1 hour' AS wait
  FROM generate_series(1, 12000) AS n;
ANALYZE
"""


def test_rows_are_summed_before_a_join_only_where_that_pays_and_changes_nothing(db):
    session = db.postgres
    session.do(ORDERS)
    calls = ["count(*)", "sum(units)", "avg(units)", "avg(amount)", "max(amount)", "sum(units::bigint)"]
    calls += ["bool_and(units > 0)::int", "count(*) FILTER (WHERE units > 3)", "sum(units::float)", "sum(units) & 255"]
    others = ["kinds = count(DISTINCT units)", "waited = avg(wait)"]
    metrics = [f"m{n} = {call}" for n, call in enumerate(calls)]
    tables = [
        table("orders", dimensions=["units"], facts=["sold_by = shops.town"], metrics=[*metrics, *others]),
        table("products", dimensions=["kind"]),
        table("makers", dimensions=["maker"]),
        table("shops", dimensions=["town"]),
        table("parcels", dimensions=["carrier"]),
    ]
    ways = [link(f"orders.{name}_id", f"{name}s.id") for name in ("product", "shop")]
    ways += link("products.maker_id", "makers.id"), link("orders.id", "parcels.id")
    analyst(session, {"tables": tables, "relationships": ways})

    def is_summed_first(**arguments):
        return "subtotal" in session.tool("analyst", "sales", **arguments)["sql"]

    asked = {"metrics": [f"m{n}" for n in range(len(calls))], "dimensions": ["maker", "town"]}
    plain = f"""SELECT maker, town, {", ".join(calls)} FROM orders LEFT JOIN products AS p ON p.id = product_id
                LEFT JOIN makers AS m ON m.id = maker_id LEFT JOIN shops AS s ON s.id = shop_id
                GROUP BY 1, 2 ORDER BY 1, 2"""
    result = session.tool("analyst", "sales", **asked)
    assert "subtotal" in result["sql"]
    assert result["result_set"]["data"] == rows_of(session, plain)
    types = [[each.type_code for each in session.connection.execute(sql).description] for sql in (result["sql"], plain)]
    assert types[0] == types[1]

    by_kind = {"metrics": ["m1"], "dimensions": ["kind"]}
    assert is_summed_first(**by_kind)
    for change in (
        {"dimensions": ["carrier"]},
        {"dimensions": ["kind", "units"]},
        {"metrics": ["m1", "kinds"]},
        {"metrics": ["waited"]},
        {"filters": [{"name": "kind", "values": ["kind 1"]}]},
        {"filters": [{"name": "units", "values": [1]}]},
    ):
        assert not is_summed_first(**by_kind | change), change

    session.do("INSERT INTO products VALUES (1, 'other', 1)")
    with raises("21000", "the key (id) of products is not unique"):
        compiled(session, **by_kind)
    session.do("DELETE FROM products WHERE kind = 'other'; INSERT INTO shops VALUES (1, 'other')")
    with raises("21000", "the key (id) of shops is not unique"):
        compiled(session, metrics=["max(sold_by)"], dimensions=["kind"])


# Neither a key nor a name says that these columns follow from the date. Each day has two rows in the calendar.
DAYS = """
CREATE TABLE days AS
  SELECT n AS id, day, extract(year FROM day) AS a, extract(year FROM day + 170) AS b, to_char(day, 'Mon') AS c,
         date_trunc('month', day) = '2024-05-01' AS d, extract(isodow FROM day) > 5 AS e
  FROM generate_series(0, 1461) AS n, LATERAL (SELECT date '2023-01-01' + n / 2 AS day) AS dated;
CREATE TABLE sold AS
  SELECT id AS day_id, day AS sold_on, (day + (id % 2 * 20 + 2) * interval '1 hour') AT TIME ZONE 'UTC' AS sold_at,
         a AS own_a, b AS own_b, c AS own_c, 'shop ' || id % 3 AS shop, 'EUR' AS currency, id AS n
  FROM days;
SET timezone = 'Asia/Tokyo'
"""


@pytest.fixture
def dated(db):
    db.postgres.do(DAYS)
    own = ["sold_on", "sold_at", "own_a", "own_b", "own_c", "shop", "currency"]
    stock = {"name": "stock", "expr": "sum(n)", "non_additive_dimensions": [{"dimension": "sold_on"}]}
    sold = table("sold", dimensions=own, metrics=["units = sum(n)", stock])
    days = table("days", dimensions=["day", *"abcde"], filters=["current = a = 2024"])
    analyst(db.postgres, {"tables": [days, sold], "relationships": [link("sold.day_id", "days.id")]})
    return db.postgres


@pytest.mark.parametrize("time", ["day", "sold_on", "sold_at"])
def test_a_column_that_the_time_decides_is_found_in_the_rows(dated, time):
    def before(grain, **more):
        return compiled(dated, **{"metrics": ["previous(units)"], "dimensions": [time], "time_grain": grain} | more)

    for name, value, grain in [
        ("a", 2024, "month"),
        ("b", 2024, "year"),
        ("c", "Mar", "week"),
        ("d", "true", "year"),
        ("e", "true", "day"),
        ("own_a", 2024, "day"),
        ("own_b", 2024, "quarter"),
        ("own_c", "Mar", "month"),
    ]:
        with raises("22023", "could hide the period before", f"{name} changes only with", "Use only"):
            before(grain, filters=[{"name": name, "values": [value]}])
        with raises("22023", "could part a period from the one before it"):
            before(grain, dimensions=[time, name])
    with raises("22023", "the filter on days.current could hide"):
        before("month", filters=["current"])


def test_a_stored_year_with_a_mistyped_row_still_cannot_hide_the_period_before(db):
    db.postgres.do("""
        CREATE TABLE sold AS SELECT day::date, extract(year FROM day)::int AS fiscal_year, 1 AS n
        FROM generate_series(timestamp '2023-11-01', '2024-02-01', '1 day') AS day;
        INSERT INTO sold VALUES ('2023-11-05', 2024, 1)""")
    analyst(db.postgres, {"tables": [table("sold", dimensions=["day", "fiscal_year"], metrics=["units = sum(n)"])]})
    this_year = [{"name": "fiscal_year", "values": [2024]}]
    with raises("22023", "could hide the period before"):
        compiled(db.postgres, metrics=["previous(units)"], dimensions=["day"], time_grain="month", filters=this_year)


def test_a_column_that_every_period_has_applies_to_the_period_before_too(dated):
    days = {n: date(2023, 1, 1) + timedelta(days=n // 2) for n in range(1462)}
    for name, value, holds in [
        ("shop", "shop 1", lambda n: n % 3 == 1),
        ("currency", "EUR", lambda n: True),
        ("e", "true", lambda n: days[n].weekday() > 4),
    ]:
        filters = [{"name": name, "values": [value]}, {"name": "day", "op": ">=", "values": ["2024-01-01"]}]
        found = compiled(dated, metrics=["previous(units)"], dimensions=["day"], time_grain="month", filters=filters)
        december = sum(n for n, day in days.items() if (day.year, day.month) == (2023, 12) and holds(n))
        assert found[0] == ["2024-01-01", str(december)]


def test_a_balance_has_no_share_across_a_column_that_its_time_decides(dated):
    for name in ("own_b", "c"):
        with raises("22023", "does not add up across", "changes only with sold.sold_on"):
            compiled(dated, metrics=["share(stock)"], dimensions=[name])
    shares = [float(row[1]) for row in compiled(dated, metrics=["share(stock)"], dimensions=["shop"])]
    assert shares == pytest.approx([last / (1461 + 1459 + 1460) for last in (1461, 1459, 1460)])
