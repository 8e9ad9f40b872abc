"""The metric compiler against an oracle that has no SQL: it adds generated rows up in Python, with exact fractions."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.semantic import analyst, compiled, link, table

TABLES = """
CREATE TABLE cities (id int PRIMARY KEY, name text);
CREATE TABLE sales (id int PRIMARY KEY, city_id int, at timestamp, clicks int, views int, weight real, price money);
CREATE TABLE refunds (id int PRIMARY KEY, city_id int, amount int);
CREATE TABLE tags (id int PRIMARY KEY, label text);
CREATE TABLE sale_tags (sale_id int, tag_id int, PRIMARY KEY (sale_id, tag_id));
INSERT INTO cities VALUES (0, 'Lima'), (1, 'Oslo'), (2, 'Rome'), (3, NULL);
INSERT INTO tags VALUES (0, 'cats'), (1, 'dogs'), (2, NULL)
"""
CITIES = {0: "Lima", 1: "Oslo", 2: "Rome"}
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


def values(rows, key):
    return [Fraction(row[key]) for row in rows if row[key] is not None]


def total(rows, key):
    return sum(values(rows, key)) if values(rows, key) else None


def ratio(above, below):
    return above / below if above is not None and below else None


def difference(one, other):
    return None if one is None and other is None else (one or 0) - (other or 0)


def mean(numbers):
    return sum(numbers) / len(numbers) if numbers else None


OF_SALES = {
    "gross": lambda rows: total(rows, "clicks"),
    "sold": len,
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
ADDITIVE = {"gross", "sold", "unclicked", "mass", "takings", "refunded", "net"}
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
]


def maybe(*choices):
    return st.sampled_from([*choices, None])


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
    db.postgres.do(TABLES)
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


def assert_same(given_rows, expected, metrics):
    """`expected` holds each group's values. Only a quotient may be off, and only from its sixteenth digit."""
    found = {row[0]: row[1:] for row in given_rows}
    assert (found.keys(), len(given_rows)) == (expected.keys(), len(expected))
    for group, numbers in expected.items():
        for metric, cell, number in zip(metrics, found[group], numbers, strict=True):
            assert (cell is None) == (number is None), (group, metric, cell, number)
            slack = 0 if metric in ADDITIVE or number is None else abs(number) / 10**15
            assert number is None or abs(Fraction(cell) - number) <= slack, (group, metric, cell, number)


def assert_adds_up(groups, whole, metrics):
    for place, metric in enumerate(metrics, 1):
        if metric in ADDITIVE:
            assert sum(Fraction(row[place] or 0) for row in groups) == Fraction(whole[0][place] or 0), metric


def city_of(row):
    return CITIES.get(row["city_id"])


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
