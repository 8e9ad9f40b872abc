"""The edges of the compiler's calculations: what it refuses, and what `sql` beside `metrics` may do."""

from itertools import pairwise

import pytest

from support.database import raises
from support.model_server import call
from support.semantic import analyst, compiled, link, rows_of, shop_analyst, table

MONTHLY = {"metrics": ["revenue"], "time_grain": "month"}


@pytest.fixture
def session(db):
    return shop_analyst(db.postgres)


def test_what_has_no_one_right_answer_is_refused(session):
    ranked = {"metrics": ["revenue"], "dimensions": ["region", "category"]}
    for arguments, cause in [
        ({"metrics": ["growth(revenue)"]}, "Add a time_grain"),
        ({"metrics": ["running(revenue)"], "dimensions": ["region"]}, "Add a time_grain"),
        ({"metrics": ["growth(revenue, month)"], "time_grain": "year"}, "no whole number of years"),
        ({"metrics": ["previous(revenue, month)"], "time_grain": "week"}, "no whole number of weeks"),
        ({"metrics": ["growth(revenue, yaer)"]}, 'did you mean "year"'),
        ({"metrics": ["running(revenue, year)"], "time_grain": "month"}, "only a metric"),
        ({"metrics": ["running(median(amount))"], "time_grain": "month"}, "cannot be carried on"),
        ({"metrics": ["running(count(customers.*))"], "dimensions": ["ordered_on"]}, "Use count_distinct"),
        ({"metrics": ["running(refunded_amount)"], "dimensions": ["ordered_on", "refunded_at"]}, "could run along"),
        ({"metrics": ["growth(running(revenue))"], "time_grain": "month"}, "one calculation inside another"),
        ({"metrics": ["growth(max(ordered_on))"], "time_grain": "month"}, "needs a number"),
        ({"metrics": ["share(avg(amount))"], "dimensions": ["region"]}, "not a total"),
        ({"metrics": ["share(revenue, category)"], "dimensions": ["region"]}, "one of the dimensions"),
        ({"metrics": ["share()"]}, "there is no metric"),
        ({"metrics": ["sum(price)"], "dimensions": ["region"]}, "would be counted for each"),
        (ranked | {"limit_per": ["region"]}, "needs a limit"),
        (ranked | {"limit_per": ["revenue"], "limit": 1}, "one of the dimensions"),
        (ranked | {"limit_per": ["region", "category"], "limit": 1}, "names every dimension"),
        (ranked | {"filters": [{"name": "amount", "op": "like", "values": ["1%"]}]}, "is not text"),
    ]:
        with raises("22023", cause):
            compiled(session, **arguments)


def test_a_calculation_can_be_filtered_and_ordered_by(session):
    falling = {"name": "growth(revenue)", "op": "<", "values": [0]}
    found = compiled(session, **MONTHLY, filters=[falling])
    months = rows_of(
        session, "SELECT date_trunc('month', ordered_on)::date, sum(amount) FROM shop.orders GROUP BY 1 ORDER BY 1"
    )
    assert found == [now for before, now in pairwise(months) if float(now[1]) < float(before[1])] != []
    for spelling in ("share(sum(amount))", "SHARE( sum(orders.amount) )", "share_sum_amount"):
        by_share = {"metrics": ["share(sum(amount))"], "order_by": [f"{spelling} desc"]}
        assert compiled(session, **by_share, dimensions=["category"], limit=1)[0][0] == "Camping"


def test_the_reading_says_when_part_of_a_period_is_compared_with_a_whole_one(session):
    def warning(op, value, metric="growth(revenue)"):
        tests = [{"name": "ordered_on", "op": op, "values": [value]}]
        reading = session.tool("analyst", "sales", metrics=[metric], time_grain="month", filters=tests)["reading"]
        return reading.partition(". ")[2]

    assert warning("<=", "2024-03-31") == warning(">=", "2024-03-01") == ""
    assert warning("<=", "2024-03-15").startswith("The filter keeps only part of a month")
    for value in ("March 15, 2024", "2024-03-31 12:00"):
        assert warning("<=", value).startswith("If the filter keeps only part of a month")
    session.do("UPDATE shop.orders SET ordered_on = current_date WHERE id = 1")
    assert warning(">=", "2024-03-01").startswith("The current month is not over")
    assert warning("<=", "2024-03-31") == warning(">=", "2024-03-01", "running(revenue)") == ""


CALENDAR = """
CREATE TABLE days AS SELECT n AS id, date '2023-12-31' + n AS day, 'P' || n AS label FROM generate_series(0, 1) AS n;
CREATE TABLE sold AS SELECT id AS day_id, day AS sold_on, 'north' AS shop, 2 + id AS n FROM days
"""


@pytest.mark.parametrize(
    ("way", "time", "hiding"),
    [
        (link("sold.sold_on", "days.day"), "sold_on", {"label": "P1", "day": "2024-01-01"}),
        (link("sold.sold_on", "days.day"), "day", {"label": "P1", "sold_on": "2024-01-01"}),
        (link("sold.day_id", "days.id"), "day", {"label": "P1", "day_id": 1}),
    ],
)
def test_a_calendar_table_cannot_hide_the_period_before(db, way, time, hiding):
    session = db.postgres
    session.do(CALENDAR)
    days = table("days", dimensions=[{"name": "day", "unique": True}, "label"])
    sold = table("sold", dimensions=["shop"], metrics=["units = sum(n)"])
    analyst(session, {"tables": [days, sold], "relationships": [way]})
    monthly = {"metrics": ["previous(units)"], "dimensions": [time], "time_grain": "month"}
    for name, value in hiding.items():
        with raises("22023", "could hide the period before"):
            compiled(session, **monthly, filters=[{"name": name, "values": [value]}])
    harmless = [{"name": "shop", "values": ["north"]}, {"name": time, "op": ">=", "values": ["2024-01-01"]}]
    assert compiled(session, **monthly, filters=harmless) == [["2024-01-01", "2"]]


def test_any_aggregate_as_a_divisor_makes_a_ratio_that_is_null_over_zero(db):
    session = db.postgres
    session.do("CREATE TABLE sold AS SELECT * FROM (VALUES (1, 0), (2, 4), (3, 2)) AS rows (day, n)")
    ratios = {
        "by_most = sum(n) / max(n)": [None, 1, 1],
        "by_mean = sum(n) / -avg(n)::int": [None, -1, -1],
        "by_gap = sum(n) / (max(n) - 2)": [0, 2, None],
        "by_known = sum(n) / coalesce(units, 0)": [None, 1, 1],
        "by_first = sum(day) / (array_agg(day))[1]": [1, 1, 1],
        "by_rows = sum(n) / greatest(count(*), 1)": [0, 4, 2],
        "whole = div(sum(n), count(*))": [0, 4, 2],
    }
    change = "change = units / lag(units) OVER (ORDER BY day) - 1"
    analyst(session, {"tables": [table("sold", dimensions=["day"], metrics=["units = sum(n)", change, *ratios])]})
    for metric, expected in (ratios | {change: [None, None, -0.5]}).items():
        name = metric.split()[0]
        assert [row[1] and float(row[1]) for row in compiled(session, metrics=[name], dimensions=["day"])] == [
            *expected
        ]
        with raises("22023", "a window already" if metric == change else "not a total"):
            compiled(session, metrics=[f"share({name})"], dimensions=["day"])


def test_an_empty_array_and_null_stay_apart_where_two_aggregates_meet(db):
    session = db.postgres
    session.do("CREATE TABLE posts AS SELECT * FROM (VALUES ('{}'::text[], 1), (NULL, 2), (NULL, 3)) AS rows (tags, n)")
    last = {"name": "latest", "expr": "sum(n)", "non_additive_dimensions": [{"dimension": "n"}]}
    metrics = ["kinds = count(DISTINCT n ORDER BY n)", last]
    analyst(session, {"tables": [table("posts", dimensions=["tags"], metrics=metrics)]})
    assert compiled(session, metrics=["kinds", "latest"], dimensions=["tags"]) == [["{}", "1", "1"], [None, "2", "3"]]


def test_a_filter_that_may_hide_the_period_before_is_refused(db):
    session = db.postgres
    session.do("""CREATE TYPE size AS ENUM ('small', 'large');
                  CREATE TABLE sold (day date, size size, n int);
                  INSERT INTO sold VALUES ('2023-12-31', 'small', 2), ('2024-01-01', 'small', 3),
                                          ('infinity', 'small', 4)""")
    parts = {"dimensions": ["size", "yr = extract(year FROM day)"], "filters": ["recent = day > '2023-12-31'"]}
    analyst(session, {"tables": [table("sold", time_dimensions=["day"], metrics=["units = sum(n)"], **parts)]})
    for hiding in ({"name": "recent"}, {"name": "yr", "values": [2024]}):
        with raises("22023", "could hide the period before", "Use only sold.day"):
            compiled(session, metrics=["growth(units)"], time_grain="month", filters=[hiding])
    small = {"name": "size", "op": "like", "values": ["s%"]}
    found = compiled(session, metrics=["previous(units)"], dimensions=["day"], filters=[small])
    assert found == [["2023-12-31", None], ["2024-01-01", "2"], ["infinity", None]]


def test_sql_beside_metrics_reads_only_their_rows(session):
    best = (
        "SELECT month, revenue / 1000 AS thousands FROM result WHERE revenue = (SELECT max(revenue) FROM result); -- x"
    )
    result = session.tool("analyst", "sales", **MONTHLY, sql=best)
    expected = (
        "SELECT date_trunc('month', ordered_on)::date, sum(amount) / 1000 FROM shop.orders GROUP BY 1 ORDER BY 2 DESC"
    )
    assert result["result_set"]["data"] == rows_of(session, result["sql"]) == rows_of(session, expected)[:1]
    for sql in (
        "SELECT * FROM result, shop.orders",
        "SELECT * FROM result, orders",
        "SELECT (SELECT max(name) FROM shop.customers) FROM result",
        "WITH result AS (SELECT * FROM shop.orders) SELECT * FROM result",
        "SELECT * FROM public.result",
        "SELECT set_config('role', 'alice', true) FROM result",
        "SELECT query_to_xml('TABLE shop.orders', true, true, '') FROM result",
        "WITH gone AS (DELETE FROM result RETURNING *) SELECT * FROM gone",
        "SELECT 1 FROM result; SELECT 2",
    ):
        with raises("42501"):
            compiled(session, **MONTHLY, sql=sql)
    with raises("42601"):
        compiled(session, **MONTHLY, sql="SELECT 1 FROM result) AS a, (SELECT * FROM shop.orders")
    with raises("42703", "The columns of result are: month, share_revenue."):
        compiled(session, metrics=["share(revenue)"], time_grain="month", sql="SELECT share FROM result")


def test_sql_beside_metrics_sees_all_of_their_rows_and_a_model_can_pass_it(session, model):
    analyst(session, semantic_model="shop.sales", max_rows=5)
    session.create("model", "scripted", {"base_url": model.url, "default": True})
    model.will(call("sales", **MONTHLY, sql="SELECT count(*) FROM result"), "Done.")
    session.run("analyst", "How many months had sales?")
    assert '[["24"]]' in model.last_message


def test_distinct_counts_across_a_bridge(db):
    session = db.postgres
    session.do("""
        CREATE TABLE films (id int PRIMARY KEY); CREATE TABLE genres (film int, genre text, PRIMARY KEY (film, genre));
        CREATE TABLE kinds (name text PRIMARY KEY); CREATE TABLE loans (film int, person int, fee int);
        CREATE TABLE reviews (film int, stars int);
        INSERT INTO films VALUES (1), (2); INSERT INTO kinds VALUES ('war'), ('love');
        INSERT INTO genres VALUES (1, 'war'), (1, 'love'), (2, 'love');
        INSERT INTO loans VALUES (1, 7, 1), (2, 7, 10), (2, 8, 100), (NULL, 9, 1000)""")
    tables = [
        table("films", key="id"),
        table("genres", key="film genre"),
        table("kinds", key="name", dimensions=["kind = name"]),
        table("reviews", dimensions=["stars"]),
        table("loans", metrics=["people = count(DISTINCT person)", "fees = sum(fee)"]),
    ]
    ways = [link(f"{name}.film", "films.id") for name in ("genres", "loans", "reviews")]
    analyst(session, {"tables": tables, "relationships": [*ways, link("genres.genre", "kinds.kind")]})
    assert compiled(session, metrics=["people"], dimensions=["kind"]) == [["love", "2"], ["war", "1"]]
    assert compiled(session, metrics=["fees"], filters=[{"name": "kind", "values": ["love", "war"]}]) == [["111"]]
    with raises("22023", "would be counted for each"):
        compiled(session, metrics=["fees"], dimensions=["kind"])
    with raises("22023", "no many-to-one relationship leads from loans to reviews"):
        compiled(session, metrics=["people"], dimensions=["stars"])
