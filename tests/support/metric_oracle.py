"""What the metric oracles share. They have no SQL: they add generated rows up in Python, with exact fractions."""

from fractions import Fraction

from hypothesis import strategies as st

CITIES_TABLE = """
CREATE TABLE cities (id int PRIMARY KEY, name text);
INSERT INTO cities VALUES (0, 'Lima'), (1, 'Oslo'), (2, 'Rome'), (3, NULL);
"""
CITIES = {0: "Lima", 1: "Oslo", 2: "Rome"}
ADDITIVE = {"gross", "sold", "unclicked", "mass", "takings", "refunded", "net"}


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


def maybe(*choices):
    return st.sampled_from([*choices, None])


def assert_same(given_rows, expected, metrics):
    """`expected` holds each group's values. Only a quotient may be off, and only from its sixteenth digit."""
    found = {row[0]: row[1:] for row in given_rows}
    assert (found.keys(), len(given_rows)) == (expected.keys(), len(expected))
    for group, numbers in expected.items():
        for metric, cell, number in zip(metrics, found[group], numbers, strict=True):
            assert (cell is None) == (number is None), (group, metric, cell, number)
            slack = 0 if metric in ADDITIVE or number is None else abs(number) / 10**15
            assert number is None or abs(Fraction(cell) - number) <= slack, (group, metric, cell, number)


def city_of(row):
    return CITIES.get(row["city_id"])


def seem_large(session, *tables):
    """Makes the server expect a million rows in each page of these tables, so that they are summed before a join."""
    session.do("ANALYZE cities")
    session.do("UPDATE pg_class SET relpages = 1, reltuples = 1e6 WHERE relname = ANY (%s)", list(tables))
