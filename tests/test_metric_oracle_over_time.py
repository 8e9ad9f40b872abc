"""The metric compiler against its oracle, over periods, time zones and row security."""

import calendar
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from support.metric_oracle import (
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
CREATE TABLE visits (id int PRIMARY KEY, city_id int, moment timestamptz, guest int, paid int, is_hidden boolean);
ALTER TABLE visits ENABLE ROW LEVEL SECURITY;
CREATE POLICY shown ON visits USING (NOT is_hidden);
GRANT SELECT ON ALL TABLES IN SCHEMA public TO alice;
"""


def snapshot(name, **order):
    return {"name": name, "expr": "sum(paid)", "non_additive_dimensions": [{"dimension": "visit_day", **order}]}


VISITS_TABLE = table(
    "visits",
    key="id",
    time_dimensions=["moment"],
    dimensions=["guest", "visit_day = moment::date"],
    facts=["fee = paid"],
    metrics=[
        "income = sum(paid)",
        "calls = count(*)",
        "guests = count(DISTINCT guest)",
        "payers = count(DISTINCT guest) FILTER (WHERE paid > 0)",
        "per_guest = income / guests",
        "spread = max(paid) - min(paid)",
        snapshot("closing", null_order="first"),
        snapshot("opening", sort_direction="descending"),
        snapshot("undated_or_closing"),
        "swing = closing - opening",
        "to_date = sum(income) OVER (PARTITION BY EXCLUDING visit_day ORDER BY visit_day)",
        "two_days = avg(sum(paid)) OVER (PARTITION BY EXCLUDING visits.visit_day ORDER BY visit_day "
        "RANGE BETWEEN INTERVAL '1 day' PRECEDING AND CURRENT ROW)",
        "part_of_day = calls / sum(calls) OVER (PARTITION BY visit_day)",
    ],
)
MODEL = {
    "tables": [table("cities", key="id", dimensions=["city = name"]), VISITS_TABLE],
    "relationships": [link("visits.city_id", "cities.id")],
}


@pytest.fixture
def session(db):
    db.postgres.do(CITIES_TABLE + TABLES)
    analyst(db.postgres, MODEL)
    return db.postgres


# Visits lie around the ends of months, of years and of daylight saving time, with periods missing between them.
MOMENTS = "2023-02-28T12 2023-03-01T03 2023-12-31T20 2024-01-01T03 2024-01-31T23 2024-02-01T00 2024-02-29T12"
MOMENTS += " 2020-12-31T12 2021-01-03T12 2021-12-27T12"  # Two days of a week 53, and the week 52 weeks later.
MOMENTS += " 2024-03-01T12 2024-03-10T06 2024-03-10T07 2024-03-11T04 2024-04-01T02"
VISITS = st.lists(
    st.fixed_dictionaries(
        {
            "city_id": maybe(0, 1),
            "moment": maybe(*(datetime.fromisoformat(each).replace(tzinfo=UTC) for each in MOMENTS.split())),
            "guest": maybe(1, 2, 3),
            "paid": maybe(-4, 0, 3, 10),
            "is_hidden": st.sampled_from([False, False, False, True]),
        }
    ),
    min_size=4,
    max_size=16,
)
# Two cities at one moment show that the time does not decide the city, which looking back by city needs.
AT_ONCE = [
    {"city_id": city, "moment": datetime(2019, 6, 15, 12, tzinfo=UTC), "guest": 1, "paid": 3, "is_hidden": False}
    for city in (0, 1)
]
ZONES = st.sampled_from(["UTC", "America/New_York", "Asia/Kolkata"])


def last_rows(rows, choose):
    day = choose((row["day"] for row in rows if row["day"]), default=None)
    return total([row for row in rows if row["day"] == day], "paid")


OF_VISITS = {
    "income": lambda rows: total(rows, "paid"),
    "calls": len,
    "guests": lambda rows: len(set(values(rows, "guest"))),
    "payers": lambda rows: OF_VISITS["guests"]([row for row in rows if (row["paid"] or 0) > 0]),
    "per_guest": lambda rows: ratio(total(rows, "paid"), OF_VISITS["guests"](rows)),
    "spread": lambda rows: max(paid) - min(paid) if (paid := values(rows, "paid")) else None,
    "avg(fee)": lambda rows: mean(values(rows, "paid")),
}
SNAPSHOTS = {
    "closing": lambda rows: last_rows(rows, max),
    "opening": lambda rows: last_rows(rows, min),
    "undated_or_closing": lambda rows: last_rows([row for row in rows if not row["day"]] or rows, max),
    "swing": lambda rows: difference(last_rows(rows, max), last_rows(rows, min)),
}
# A filter on the time, and whether it keeps a day.
SPANS = [
    ([], lambda day: True),
    ([(">=", "2024-01-01")], lambda day: day and day >= date(2024, 1, 1)),
    ([(">", "2024-01-31"), ("<", "2024-04-01")], lambda day: day and date(2024, 2, 1) <= day < date(2024, 4, 1)),
    ([(">=", "2024-03-10")], lambda day: day and day >= date(2024, 3, 10)),
    ([(">=", "March 1, 2024"), ("<=", "2024-03-10")], lambda day: day and date(2024, 3, 1) <= day <= date(2024, 3, 10)),
    ([("in", "2024-02-01", "2024-03-11")], lambda day: day in (date(2024, 2, 1), date(2024, 3, 11))),
]


def start_of(day, grain):
    if not day or grain == "day":
        return day
    if grain == "week":
        return date.fromisocalendar(*day.isocalendar()[:2], 1)
    return date(day.year, {"month": day.month, "quarter": (1, 4, 7, 10)[(day.month - 1) // 3], "year": 1}[grain], 1)


def period_before(start, grain, is_a_year):
    if not is_a_year:
        return start_of(start - timedelta(days=1), grain)
    if grain == "week":
        return start - timedelta(weeks=52)
    return date(start.year - 1, start.month, min(start.day, calendar.monthrange(start.year - 1, start.month)[1]))


@pytest.fixture
def visiting(db, session):
    """Stores visits, and gives those that Alice may see with their days in her time zone."""
    session.grant("agent", "analyst", "alice")

    def store(visits, zone):
        session.do("DELETE FROM visits")
        columns = ("city_id", "moment", "guest", "paid", "is_hidden")
        rows = [(number, *(row[key] for key in columns)) for number, row in enumerate(visits)]
        session.connection.cursor().executemany("INSERT INTO visits VALUES (%s, %s, %s, %s, %s, %s)", rows)
        db.alice.do("SELECT set_config('TimeZone', %s, false)", zone)
        shown = [row for row in visits if not row["is_hidden"]]
        return [row | {"day": row["moment"] and row["moment"].astimezone(ZoneInfo(zone)).date()} for row in shown]

    return store


def keyed(rows, group_count):
    return [[tuple(row[:group_count]), *row[group_count:]] for row in rows]


def text(day):
    return day and str(day)


def test_shares_running_totals_and_earlier_periods(db, visiting):
    @given(
        VISITS,
        ZONES,
        st.sampled_from(["day", "week", "month", "quarter", "year"]),
        st.sampled_from(SPANS),
        st.booleans(),
        st.sampled_from([*OF_VISITS, "closing", "swing"]),
    )
    def check(visits, zone, grain, span, by_city, metric):
        rows, (tests, keeps), of = visiting(visits + AT_ONCE, zone), span, (OF_VISITS | SNAPSHOTS)[metric]
        kept = [row for row in rows if keeps(row["day"])]

        def group(row):
            return start_of(row["day"], grain), city_of(row) if by_city else None

        def previous(start, city, is_a_year):
            return start and of([row for row in rows if group(row) == (period_before(start, grain, is_a_year), city)])

        def growth(now, before):
            return None if now is None or not before else Fraction(now - before) / abs(before)

        expected = {}
        for start, city in map(group, kept):
            own = of([row for row in kept if group(row) == (start, city)])
            in_city = [row for row in kept if group(row)[1] == city]
            found = {
                metric: own,
                f"previous({metric})": previous(start, city, False),
                f"previous({metric}, year)": previous(start, city, True),
                f"growth({metric})": growth(own, previous(start, city, False)),
                f"growth({metric}, year)": growth(own, previous(start, city, True)),
            }
            if metric in OF_VISITS:
                so_far = [row for row in in_city if start and row["day"] and group(row)[0] <= start]
                found[f"running({metric})"] = start and of(so_far)
            if metric in ("income", "calls", "guests", "payers"):
                in_period = [row for row in kept if group(row)[0] == start]
                found[f"share({metric})"] = own if own is None else ratio(Fraction(own), of(kept))
                found[f"share({metric}, {grain})"] = own if own is None else ratio(Fraction(own), of(in_period))
            expected[(text(start), city)[: 1 + by_city]] = list(found.values())
        assume(expected)
        given_rows = compiled(
            db.alice,
            metrics=list(found),
            dimensions=["moment", "city"][: 1 + by_city],
            time_grain=grain,
            filters=[{"name": "moment", "op": op, "values": days} for op, *days in tests],
        )
        assert_same(keyed(given_rows, 1 + by_city), expected, list(found))

    check()


def test_the_hour_before_is_an_hour_earlier_when_the_clocks_change(db, visiting):
    for first in (datetime(2024, 3, 10, 5, tzinfo=UTC), datetime(2024, 11, 3, 4, tzinfo=UTC)):
        hours = (0, 1, 2, 4)
        visit = {"city_id": 0, "guest": 1, "is_hidden": False}
        visiting([visit | {"moment": first + timedelta(hours=n), "paid": n} for n in hours], "America/New_York")
        found = compiled(db.alice, metrics=["previous(income)"], time_grain="hour")
        assert [row[1] for row in found] == [None, "0", "1", None]


def test_semi_additive_metrics_beside_additive_ones(db, visiting):
    @given(
        VISITS,
        ZONES,
        st.lists(st.sampled_from([*SNAPSHOTS, "income"]), min_size=1, max_size=3, unique=True),
        st.lists(st.sampled_from(["city", "moment"]), unique=True),
        st.sampled_from(SPANS),
    )
    def check(visits, zone, metrics, dimensions, span):
        tests, keeps = span
        kept = [row for row in visiting(visits + AT_ONCE, zone) if keeps(row["day"])]

        def group(row):
            return tuple(city_of(row) if each == "city" else text(start_of(row["day"], "month")) for each in dimensions)

        def month(key):
            return dict(zip(dimensions, key, strict=True)).get("moment")

        groups = {key: [row for row in kept if group(row) == key] for key in map(group, kept)}
        if not dimensions:
            groups = {(): kept}
        expected = {key: [(OF_VISITS | SNAPSHOTS)[each](rows) for each in metrics] for key, rows in groups.items()}
        for key, rows in groups.items():
            alike = [each for other, each in groups.items() if month(other) == month(key)]
            whole = sum(SNAPSHOTS["closing"](each) or 0 for each in alike)
            expected[key].append(ratio(SNAPSHOTS["closing"](rows), whole))
        metrics = [*metrics, "share(closing, month)" if "moment" in dimensions else "share(closing)"]
        given_rows = compiled(
            db.alice,
            metrics=metrics,
            dimensions=dimensions,
            time_grain="month" if "moment" in dimensions else None,
            filters=[{"name": "moment", "op": op, "values": days} for op, *days in tests],
        )
        assert_same(keyed(given_rows, len(dimensions)), expected, metrics)

    check()


def test_window_metrics_and_filters_after_them(db, visiting):
    @given(VISITS, ZONES, st.booleans(), st.integers(0, 1))
    def check(visits, zone, by_city, least_calls):
        rows = [row for row in visiting(visits, zone) if row["day"]]
        groups = {}
        for row in rows:
            groups.setdefault((row["day"], city_of(row) if by_city else None), []).append(row)
        expected = {}
        for (day, city), own in groups.items():
            earlier = {key[0]: total(each, "paid") for key, each in groups.items() if key[1] == city and key[0] <= day}
            known = {other: income for other, income in earlier.items() if income is not None}
            if len(own) > least_calls:
                expected[(str(day), city)[: 1 + by_city]] = [
                    sum(known.values()) if known else None,
                    mean([income for other, income in known.items() if (day - other).days <= 1]),
                    Fraction(len(own), sum(row["day"] == day for row in rows)),
                ]
        metrics = ["to_date", "two_days", "part_of_day"]
        filters = [{"name": "moment", "op": "is not null"}, {"name": "calls", "op": ">", "values": [least_calls]}]
        found = compiled(db.alice, metrics=metrics, dimensions=["visit_day", "city"][: 1 + by_city], filters=filters)
        assert_same(keyed(found, 1 + by_city), expected, metrics)

    check()


def test_subtotals_keep_row_security_and_filters_on_the_time(db, session, visiting):
    seem_large(session, "visits")
    metrics = ["income", "calls", "spread", "avg(fee)"]

    @settings(max_examples=30)
    @given(VISITS, ZONES, st.sampled_from(SPANS[:2]))
    def check(visits, zone, span):
        tests, keeps = span
        kept = [row for row in visiting(visits, zone) if keeps(row["day"])]
        groups = {city: [row for row in kept if city_of(row) == city] for city in map(city_of, kept)}
        filters = [{"name": "moment", "op": op, "values": days} for op, *days in tests]
        result = db.alice.tool("analyst", "sales", metrics=metrics, dimensions=["city"], filters=filters)
        assert "subtotal" in result["sql"]
        expected = {city: [OF_VISITS[each](rows) for each in metrics] for city, rows in groups.items()}
        assert_same(result["result_set"]["data"], expected, metrics)

    check()


def test_a_limit_within_groups_and_sql_over_the_result(db, visiting):
    @given(VISITS, st.sampled_from(["income", "calls"]), st.integers(1, 3), st.sampled_from([1, -1]))
    def check(visits, metric, limit, sign):
        rows = visiting(visits, "UTC")
        arguments = {"metrics": [metric], "dimensions": ["guest", "city"], "limit": limit, "limit_per": ["city"]}
        arguments["order_by"] = [f"{metric} {'asc' if sign > 0 else 'desc'}"]
        expected = []
        for city in sorted(set(map(city_of, rows)), key=lambda city: city or "~"):
            own = [row for row in rows if city_of(row) == city]
            guests = sorted({row["guest"] for row in own}, key=lambda guest: guest or 99)
            scores = {guest: OF_VISITS[metric]([row for row in own if row["guest"] == guest]) for guest in guests}
            ranked = sorted(guests, key=lambda guest: 999 if scores[guest] is None else sign * scores[guest])
            last = scores[ranked[:limit][-1]]
            placed = ranked[:limit] + [guest for guest in ranked[limit:] if scores[guest] == last is not None]
            expected += ([text(guest), city, None if scores[guest] is None else str(scores[guest])] for guest in placed)
        assert compiled(db.alice, **arguments) == expected
        summed = compiled(db.alice, **arguments, sql=f"SELECT count(*), coalesce(sum({metric}), 0) FROM result")
        assert summed == [[str(len(expected)), str(sum(int(row[2] or 0) for row in expected))]]

    check()


def tariff_model(pair, base_table):
    way = link("visits.city_id", "tariffs.city_id")
    way["relationship_columns"].append({"left_column": "moment", **pair})
    cities = table("cities", key="id", dimensions=["city = name"], facts=["earned = sum(visits.fee)"])
    tables = [VISITS_TABLE | {"base_table": base_table}, cities, table("tariffs", dimensions=["tariff"])]
    return {"tables": tables, "relationships": [way, link("visits.city_id", "cities.id")]}


AS_OF = {"type": "asof", "right_column": "since"}
IN_RANGE = {"type": "range", "right_range": {"start_column": "since", "end_column": "until"}}
EDGES = [date(2023, 3, 1), date(2024, 1, 1), date(2024, 2, 1), date(2024, 3, 11), None]


@pytest.mark.parametrize(
    ("pair", "index", "base_table"),
    [
        (AS_OF, "UNIQUE INDEX", {"table": "visits"}),
        (AS_OF, "INDEX", {"definition": "SELECT * FROM visits"}),
        (IN_RANGE, "INDEX", {"table": "visits"}),
    ],
)
def test_joins_by_time_and_a_fact_over_the_many_side(db, session, visiting, pair, index, base_table):
    session.do(f"""CREATE TABLE tariffs (city_id int, since date, until date, tariff text);
                   CREATE {index} ON tariffs (city_id, since); GRANT SELECT ON tariffs TO alice""")
    analyst(session, tariff_model(pair, base_table))

    @settings(max_examples=40)
    @given(VISITS, ZONES, st.sets(st.tuples(st.sampled_from([0, 1]), st.sampled_from(range(len(EDGES) - 1)))))
    def check(visits, zone, chosen):
        rows = visiting(visits, zone)
        tariffs = [(city, EDGES[n], EDGES[n + 1], f"{city} {n}") for city, n in sorted(chosen)]
        session.do("DELETE FROM tariffs")
        session.connection.cursor().executemany("INSERT INTO tariffs VALUES (%s, %s, %s, %s)", tariffs)

        def tariff_of(row):
            begun = [each for each in tariffs if each[0] == row["city_id"] and row["day"] and each[1] <= row["day"]]
            _, _, until, name = begun[-1] if begun else [None] * 4
            return None if pair is IN_RANGE and until and until <= row["day"] else name

        groups = {name: [row for row in rows if tariff_of(row) == name] for name in map(tariff_of, rows)}
        found = compiled(db.alice, metrics=["income", "calls"], dimensions=["tariff"])
        assert_same(found, {name: [total(own, "paid"), len(own)] for name, own in groups.items()}, ["income", "calls"])
        earned = [total([row for row in rows if row["city_id"] == city], "paid") for city in CITIES]
        found = [["all", *row] for row in compiled(db.alice, metrics=["avg(earned)"])]
        assert_same(found, {"all": [mean([each for each in earned if each is not None])]}, ["avg(earned)"])

    check()
