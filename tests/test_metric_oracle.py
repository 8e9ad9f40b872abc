"""The metric compiler against an oracle that has no SQL: it adds generated rows up in Python, with exact fractions."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.metric_oracle import (
    ADDITIVE,
    CITIES,
    CITIES_TABLE,
    assert_same,
    city_of,
    difference,
    maybe,
    mean,
    ratio,
    seem_large,
    total,
    values,
)
from support.semantic import analyst, compiled, link, table

TABLES = """
CREATE TABLE sales (id int PRIMARY KEY, city_id int, at timestamp, clicks int, views int, weight real, price money);
CREATE TABLE refunds (id int PRIMARY KEY, city_id int, amount int);
CREATE TABLE tags (id int PRIMARY KEY, label text);
CREATE TABLE sale_tags (sale_id int, tag_id int, PRIMARY KEY (sale_id, tag_id));
INSERT INTO tags VALUES (0, 'cats'), (1, 'dogs'), (2, NULL)
"""
LABELS = {0: "cats", 1: "dogs", 2: None}


MODEL = {
    "tables": [
        table("cities", key="id", dimensions=["city = name"]),
        table(
            "sales",
            key="id",
            time_dimensions=["at", "day = at::date"],
            facts=["weight", "price", "share = clicks / nullif(views, 0)"],
            metrics=[
                "gross = sum(clicks)",
                "sold = count(*)",
                "rate = sum(clicks) / sum(views)",
                "unclicked = sum(views) - sum(clicks)",
                "busy = sum(clicks) FILTER (WHERE views > 9) / sum(clicks)",
                "mass = sum(weight)",
                "takings = sum(price)",
                "per_sale = sum(price) / count(*)",
                "places = count(DISTINCT city_id)",
            ],
        ),
        table("refunds", key="id", metrics=["refunded = sum(amount)"]),
        table("tags", key="id", dimensions=["label"]),
        table("sale_tags", key="sale_id tag_id"),
    ],
    "relationships": [
        link("sales.city_id", "cities.id"),
        link("refunds.city_id", "cities.id"),
        link("sale_tags.sale_id", "sales.id"),
        link("sale_tags.tag_id", "tags.id"),
    ],
    "metrics": [{"name": "net", "expr": "gross - refunded"}, {"name": "refund_rate", "expr": "refunded / gross"}],
}


OF_SALES = {
    "gross": lambda rows: total(rows, "clicks"),
    "sold": len,
    "places": lambda rows: len(set(values(rows, "city_id"))),
    "min(weight)": lambda rows: min(values(rows, "weight"), default=None),
    "max(price)": lambda rows: max(values(rows, "price"), default=None),
    "rate": lambda rows: ratio(total(rows, "clicks"), total(rows, "views")),
    "unclicked": lambda rows: difference(total(rows, "views"), total(rows, "clicks")),
    "busy": lambda rows: ratio(
        total([row for row in rows if (row["views"] or 0) > 9], "clicks") or Fraction(0), total(rows, "clicks")
    ),
    "mass": lambda rows: total(rows, "weight"),
    "takings": lambda rows: total(rows, "price"),
    "per_sale": lambda rows: ratio(total(rows, "price"), len(rows)),
    "avg(price)": lambda rows: mean(values(rows, "price")),
    "avg(share)": lambda rows: mean(
        [Fraction(row["clicks"], row["views"]) for row in rows if row["clicks"] is not None and row["views"]]
    ),
}
OF_BOTH = {
    "gross": lambda sales, refunds: total(sales, "clicks"),
    "refunded": lambda sales, refunds: total(refunds, "amount"),
    "net": lambda sales, refunds: difference(total(sales, "clicks"), total(refunds, "amount")),
    "refund_rate": lambda sales, refunds: ratio(total(refunds, "amount") or Fraction(0), total(sales, "clicks")),
}
LAST_DAY = date(2024, 3, 31)
MIDNIGHT = datetime(2024, 4, 1)
TICK = timedelta(microseconds=1)


def on_day(holds):
    return lambda row: row["at"] is not None and holds(row["at"].date())


def labels(row):
    return {LABELS[tag] for tag in row["tags"]}


FILTERS = [
    *(
        (("at", "<=", [spelt]), on_day(lambda day: day <= LAST_DAY))
        for spelt in ("2024-03-31", "March 31, 2024", "31 Mar 2024", "20240331", "2024-Mar-31")
    ),
    (("at", ">", ["Mar 31 2024"]), on_day(lambda day: day > LAST_DAY)),
    (("at", "=", ["March 31, 2024"]), on_day(lambda day: day == LAST_DAY)),
    (
        ("at", "<=", ["March 31, 2024 12:00"]),
        lambda row: row["at"] is not None and row["at"] <= datetime(2024, 3, 31, 12),
    ),
    (("day", "<", ["2024-03-31T23:59:59"]), on_day(lambda day: day <= LAST_DAY)),
    (("day", "<", ["2024-03-31 00:00"]), on_day(lambda day: day < LAST_DAY)),
    (("label", "=", ["cats"]), lambda row: "cats" in labels(row)),
    (("label", "=", ["dogs"]), lambda row: "dogs" in labels(row)),
    (("label", "!=", ["dogs"]), lambda row: "dogs" not in labels(row)),
    (("label", "not in", ["cats", "dogs"]), lambda row: not labels(row) & {"cats", "dogs"}),
    (("city", "!=", ["Oslo"]), lambda row: CITIES.get(row["city_id"]) != "Oslo"),
    (("city", "like", ["%o"]), lambda row: CITIES.get(row["city_id"]) == "Oslo"),
    (("city", "ilike", ["l_MA", "r%"]), lambda row: CITIES.get(row["city_id"]) in ("Lima", "Rome")),
    (("city", "not like", ["l%", "R%"]), lambda row: CITIES.get(row["city_id"]) != "Rome"),
    (("label", "ilike", ["CA%"]), lambda row: "cats" in labels(row)),
    (("label", "not ilike", ["D%"]), lambda row: "dogs" not in labels(row)),
]


CITY_IDS = maybe(0, 1, 2, 3)
SALES = st.lists(
    st.fixed_dictionaries(
        {
            "city_id": CITY_IDS,
            "at": maybe(datetime(2024, 3, 30, 23, 59), datetime(2024, 3, 31), MIDNIGHT - TICK, MIDNIGHT),
            "clicks": maybe(0, 5, 9),
            "views": maybe(0, 7, 10, 50),
            "weight": maybe(Decimal("0.1"), Decimal("64942.69"), Decimal(16777216)),
            "price": maybe(Decimal("0.01"), Decimal("10.00"), Decimal("1234567.89")),
            "tags": st.sets(st.sampled_from(list(LABELS))),
        }
    ),
    max_size=7,
)
REFUNDS = st.lists(st.fixed_dictionaries({"city_id": CITY_IDS, "amount": maybe(4, 5)}), max_size=3)


@pytest.fixture
def session(db):
    db.postgres.do(CITIES_TABLE + TABLES)
    analyst(db.postgres, MODEL)
    return db.postgres


def fill(session, sales, refunds=()):
    session.do("DELETE FROM sales; DELETE FROM refunds; DELETE FROM sale_tags")
    for number, row in enumerate(sales):
        listed = [row[key] for key in ("city_id", "at", "clicks", "views", "weight", "price")]
        session.do("INSERT INTO sales VALUES (%s, %s, %s, %s, %s, %s, %s)", number, *listed)
        session.do("INSERT INTO sale_tags SELECT %s, unnest(%s::int[])", number, list(row["tags"]))
    for number, row in enumerate(refunds):
        session.do("INSERT INTO refunds VALUES (%s, %s, %s)", number, row["city_id"], row["amount"])


def assert_adds_up(groups, whole, metrics):
    for place, metric in enumerate(metrics, 1):
        if metric in ADDITIVE:
            assert sum(Fraction(row[place] or 0) for row in groups) == Fraction(whole[0][place] or 0), metric


def month_of(row):
    return row["at"] and f"{row['at']:%Y-%m}-01"


def test_metrics_of_one_table(session):
    @given(
        SALES,
        st.lists(st.sampled_from(list(OF_SALES)), min_size=1, max_size=4, unique=True),
        st.sampled_from(
            [({"dimensions": ["city"]}, city_of), ({"dimensions": ["at"], "time_grain": "month"}, month_of)]
        ),
        st.lists(st.sampled_from(FILTERS), max_size=2),
    )
    def check(sales, metrics, grouping, filters):
        fill(session, sales)
        tests = [dict(zip(("name", "op", "values"), test, strict=True)) for test, _ in filters]
        kept = [row for row in sales if all(holds(row) for _, holds in filters)]
        by_group, group_of = grouping
        groups = compiled(session, metrics=metrics, filters=tests, **by_group)
        members = {group: [row for row in kept if group_of(row) == group] for group in map(group_of, kept)}
        assert_same(groups, {key: [OF_SALES[each](rows) for each in metrics] for key, rows in members.items()}, metrics)
        whole = [["all", *row] for row in compiled(session, metrics=metrics, filters=tests)]
        assert_same(whole, {"all": [OF_SALES[each](kept) for each in metrics]}, metrics)
        assert_adds_up(groups, whole, metrics)

    check()


def test_metrics_of_two_tables_where_a_group_may_be_in_only_one(session):
    @given(SALES, REFUNDS, st.lists(st.sampled_from(list(OF_BOTH)), max_size=3, unique=True))
    def check(sales, refunds, others):
        fill(session, sales, refunds)
        metrics = list(dict.fromkeys([*others, "net"]))
        expected = {
            city: [
                OF_BOTH[each](*([r for r in rows if city_of(r) == city] for rows in (sales, refunds)))
                for each in metrics
            ]
            for city in map(city_of, [*sales, *refunds])
        }
        groups = compiled(session, metrics=metrics, dimensions=["city"])
        assert_same(groups, expected, metrics)
        whole = [["all", *row] for row in compiled(session, metrics=metrics)]
        assert_same(whole, {"all": [OF_BOTH[each](sales, refunds) for each in metrics]}, metrics)
        assert_adds_up(groups, whole, metrics)

    check()


def test_rows_that_are_summed_before_the_join_give_the_same_answer(session):
    seem_large(session, "sales", "refunds")
    used = []

    @settings(max_examples=100)
    @given(
        SALES,
        REFUNDS,
        st.lists(st.sampled_from([*OF_SALES, "net", "refund_rate"]), min_size=1, max_size=3, unique=True),
        st.lists(st.sampled_from(FILTERS), max_size=1),
    )
    def check(sales, refunds, metrics, filters):
        fill(session, sales, refunds)
        filters, refunds = ([], refunds) if set(metrics) - OF_SALES.keys() else (filters, [])
        tests = [dict(zip(("name", "op", "values"), test, strict=True)) for test, _ in filters]
        kept = [row for row in sales if all(holds(row) for _, holds in filters)]
        expected = {}
        for city in map(city_of, [*kept, *refunds]):
            own = [[row for row in rows if city_of(row) == city] for rows in (kept, refunds)]
            expected[city] = [OF_SALES[each](own[0]) if each in OF_SALES else OF_BOTH[each](*own) for each in metrics]
        result = session.tool("analyst", "sales", metrics=metrics, dimensions=["city"], filters=tests)
        assert_same(result["result_set"]["data"], expected, metrics)
        used.append("subtotal" in result["sql"])

    check()
    assert sum(used) > len(used) / 2


def test_a_ranking_keeps_every_group_that_ties_for_a_place(session):
    @given(SALES, st.sampled_from(["gross", "sold", "rate"]), st.integers(1, 3), st.sampled_from([1, -1]))
    def check(sales, metric, limit, sign):
        fill(session, sales)
        scores = {
            city: OF_SALES[metric]([row for row in sales if city_of(row) == city]) for city in map(city_of, sales)
        }
        known = {city: sign * score for city, score in scores.items() if score is not None}
        placed = {city for city, score in known.items() if sum(other < score for other in known.values()) < limit}
        order = [f"{metric} {'asc' if sign > 0 else 'desc'}"]
        listed = [
            row[0] for row in compiled(session, metrics=[metric], dimensions=["city"], order_by=order, limit=limit)
        ]
        assert set(listed[: len(placed)]) == placed
        assert [known[city] for city in listed[: len(placed)]] == sorted(known[city] for city in placed)
        assert len(listed) == max(len(placed), min(limit, len(scores)))

    check()


def test_counts_and_extremes_by_the_many_side(session):
    @given(
        SALES,
        st.lists(st.sampled_from(["sold", "places", "min(weight)", "max(price)"]), min_size=1, max_size=3, unique=True),
        st.lists(st.sampled_from([each for each in FILTERS if each[0][0] != "label"]), max_size=1),
        st.booleans(),
    )
    def check(sales, metrics, filters, without_dogs):
        fill(session, sales)
        tests = [dict(zip(("name", "op", "values"), test, strict=True)) for test, _ in filters]
        kept = [row for row in sales if all(holds(row) for _, holds in filters)]
        groups = {label: [row for row in kept if label in labels(row)] for row in kept for label in labels(row)}
        if without_dogs:
            tests.append({"name": "label", "op": "!=", "values": ["dogs"]})
            groups.pop("dogs", None)
            kept = [row for row in kept if labels(row) - {"dogs"}]
        expected = {
            label: [*(OF_SALES[each](rows) for each in metrics), Fraction(len(rows), len(kept))]
            for label, rows in groups.items()
        }
        metrics = [*metrics, "share(sold)"]
        assert_same(compiled(session, metrics=metrics, dimensions=["label"], filters=tests), expected, metrics)

    check()


def test_shares_of_metrics_over_two_tables(session):
    @given(SALES, REFUNDS, st.sampled_from(["gross", "net"]), st.integers(1, 4))
    def check(sales, refunds, metric, limit):
        fill(session, sales, refunds)
        whole = OF_BOTH[metric](sales, refunds)
        metrics = ["refunded", f"share({metric})"]
        expected = {}
        for city in sorted(set(map(city_of, [*sales, *refunds])), key=lambda city: city or "~")[:limit]:
            own = [[row for row in rows if city_of(row) == city] for rows in (sales, refunds)]
            expected[city] = [OF_BOTH["refunded"](*own), ratio(OF_BOTH[metric](*own), whole)]
        assert_same(compiled(session, metrics=metrics, dimensions=["city"], limit=limit), expected, metrics)

    check()
