"""A total is also checked for each summand of its value, and against the joins inside a view."""

import random
from collections import Counter

import psycopg
import pytest

from support.database import raises
from support.semantic import analyst, compiled, rows_of

SHOP = """
CREATE SCHEMA inner_tables;
CREATE TABLE inner_tables.orders (id int PRIMARY KEY, code varchar UNIQUE, shipping int, placed date);
CREATE TABLE inner_tables.lines (order_id int, code varchar, kind text, price int, sent date);
INSERT INTO inner_tables.orders VALUES (1, 'a', 5, '2024-01-01'), (2, 'b', 5, '2024-01-01');
INSERT INTO inner_tables.lines VALUES
  (1, 'a', 'x', 100, '2024-01-02'), (1, 'a', 'y', 20, '2024-01-03'), (2, 'b', 'x', 100, '2024-02-01');
GRANT USAGE ON SCHEMA inner_tables TO bob;
GRANT SELECT ON ALL TABLES IN SCHEMA inner_tables TO bob;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO alice, bob
"""
JOINED = "FROM inner_tables.orders o JOIN inner_tables.lines l ON l.order_id = o.id"
KEYLESS = f"SELECT kind, shipping, price {JOINED}"
TOTAL = "SELECT sum(shipping) FROM v"


@pytest.fixture
def shop_views(db):
    """Both roles may read the views. Only bob may read the tables inside them, which the tool does not have."""
    db.postgres.do(SHOP)
    analyst(db.postgres, tables=["public.*"])
    for role in ("alice", "bob"):
        db.postgres.grant("agent", "analyst", role)
    return db


def outcome(session, sql):
    """The rows, and whether they came with a warning. None if the query is refused."""
    try:
        result = session.tool("analyst", "sales", sql=sql)
    except psycopg.errors.CardinalityViolation:
        return None
    return result["result_set"]["data"], "may be too high" in result.get("hint", "")


def test_a_key_that_the_view_shows_needs_no_right_to_its_tables(shop_views):
    db = shop_views
    db.postgres.do(f"CREATE VIEW inner_tables.beneath AS SELECT o.id AS order_id, kind, shipping, price {JOINED}")
    for kind, definition in [
        ("VIEW", f"SELECT order_id, kind, shipping, price {JOINED}"),
        ("MATERIALIZED VIEW", f"SELECT order_id, kind, shipping, price {JOINED}"),
        ("VIEW", "SELECT * FROM inner_tables.beneath"),
        ("VIEW", f"WITH w AS (SELECT o.*, kind, price {JOINED}) SELECT id AS order_id, kind, shipping, price FROM w"),
        (
            "VIEW",
            f"SELECT l.code AS order_id, kind, shipping, price {JOINED.replace('order_id = o.id', 'code = o.code')}",
        ),
    ]:
        db.postgres.do(f"CREATE {kind} v AS {definition}")
        for sql in (TOTAL, "SELECT sum(price + shipping) FROM v", "SELECT avg(c) FROM v AS w (a, b, c)"):
            with raises("21000", "a table inside v,", "SELECT DISTINCT order_id, shipping") as caught:
                compiled(db.alice, sql=sql)
            assert "orders" not in str(caught.value)
        for sql, total in {
            "SELECT sum(shipping) FROM (SELECT DISTINCT order_id, shipping FROM v) s": "10",
            f"{TOTAL} WHERE kind = 'x'": "10",
            "SELECT sum(price) FROM v": "220",
            "SELECT sum(price * shipping) FROM v": "1100",
        }.items():
            assert outcome(db.alice, sql) == ([[total]], False), (definition, sql)
        assert compiled(db.alice, sql=TOTAL, allow_repeats=True) == [["15"]]
        db.postgres.do(f"DROP {kind} v")


def test_without_such_a_key_the_caller_needs_the_tables_or_gets_a_warning(shop_views):
    db = shop_views
    db.postgres.do(f"CREATE VIEW v AS {KEYLESS}")
    with raises("21000", "a table inside v,"):
        compiled(db.bob, sql=TOTAL)
    assert outcome(db.bob, f"{TOTAL} WHERE kind = 'x'") == ([["10"]], False)
    assert outcome(db.alice, TOTAL) == ([["15"]], True)
    assert outcome(db.alice, "SELECT sum(price) FROM v") == ([["220"]], False)
    with raises("42501", "not one of this tool's tables"):
        compiled(db.bob, sql=f"SELECT sum(v.shipping) {JOINED}, v")

    db.postgres.do(f"CREATE VIEW w AS SELECT order_id, shipping {JOINED}")
    db.postgres.do("REVOKE ALL ON w FROM alice, bob; GRANT SELECT (shipping) ON w TO alice")
    assert outcome(db.alice, "SELECT sum(shipping) FROM w") == ([["15"]], True)
    with raises("42501", "permission denied"):
        compiled(db.bob, sql="SELECT sum(shipping) FROM w")


def test_a_view_is_not_written_out_where_that_could_change_or_reveal_its_rows(shop_views):
    db = shop_views
    for change in [
        "ALTER VIEW v SET (security_barrier)",
        "ALTER TABLE inner_tables.lines ENABLE ROW LEVEL SECURITY",
        f"DROP VIEW v; CREATE MATERIALIZED VIEW v AS {KEYLESS}",
        f"CREATE OR REPLACE VIEW v AS {KEYLESS} WHERE current_setting('port') <> ''",
    ]:
        with db.postgres.connection.transaction(force_rollback=True):
            db.postgres.do(f"CREATE VIEW v AS {KEYLESS}; {change}; SET LOCAL ROLE bob")
            assert outcome(db.postgres, TOTAL) == ([["15"]], True), change
    db.postgres.do(f"""
        CREATE VIEW v WITH (security_invoker) AS {KEYLESS};
        ALTER TABLE inner_tables.lines ENABLE ROW LEVEL SECURITY;
        CREATE POLICY some_kinds ON inner_tables.lines USING (kind = 'x')""")
    assert outcome(db.bob, TOTAL) == ([["10"]], False)
    assert outcome(db.postgres, TOTAL) is None


def test_a_lock_on_its_tables_does_not_hold_up_a_materialized_view(shop_views):
    db = shop_views
    db.postgres.do(f"CREATE MATERIALIZED VIEW v AS SELECT order_id, shipping {JOINED}")
    with db.postgres.connection.transaction():
        db.postgres.do("LOCK inner_tables.lines")
        assert outcome(db.alice, TOTAL) == ([["15"]], True)
    with db.alice.connection.transaction():
        assert outcome(db.alice, f"{TOTAL} WHERE order_id = 2") == ([["5"]], False)
        db.postgres.do("BEGIN; LOCK inner_tables.lines NOWAIT; COMMIT")
    assert outcome(db.alice, TOTAL) is None


def test_a_views_own_totals_and_a_circle_of_views_are_left_to_their_author(shop_views):
    db = shop_views
    db.postgres.do(f"CREATE VIEW v AS SELECT kind, shipping, (SELECT sum(shipping) {JOINED}) AS weight {JOINED}")
    assert outcome(db.bob, "SELECT sum(shipping), max(weight) FROM v WHERE kind = 'x'") == ([["10", "15"]], False)
    db.postgres.do("""
        CREATE VIEW one AS SELECT 1 AS n; CREATE VIEW two AS SELECT a.n FROM one a, one b, one c;
        CREATE OR REPLACE VIEW one AS SELECT a.n FROM two a, two b, two c""")
    with raises("42P17", "infinite recursion"):
        compiled(db.bob, sql="SELECT sum(n) FROM one")


def test_the_time_between_two_tables_dates_is_no_sum_of_them(shop_views):
    db = shop_views
    db.postgres.do(f"CREATE VIEW v AS SELECT order_id, placed, sent, sent - placed AS days {JOINED}")
    analyst(db.postgres, tables=["public.*", "inner_tables.*"])
    first = "(SELECT order_id, min(sent) AS first FROM lines GROUP BY 1) f"
    for sql, total in {
        f"SELECT sum(sent - placed) {JOINED}": "34",
        f"SELECT sum(extract(month FROM sent) - extract(month FROM placed)) {JOINED}": "1",
        f"SELECT sum(b - a) FROM (SELECT placed + 1 AS a, sent::timestamp::date AS b {JOINED}) s": "31",
        f"SELECT sum(sent - first) FROM lines JOIN {first} USING (order_id)": "1",
        f"SELECT sum(to_date(l.order_id::text, 'J') - to_date(shipping::text, 'J')) {JOINED}": "-11",
        "SELECT sum(sent - placed) + sum(days) FROM v": "68",
    }.items():
        assert outcome(db.postgres, sql) == ([[total]], False), sql
    assert outcome(db.postgres, f"SELECT sum(sent - placed + shipping) {JOINED}") is None


# Each `v`, and each product of a.f with another table's `f`, is a different power of 1,000. So the digits of a sum show
# how often it has taken each row, or each pair of rows.
DIGITS = """
CREATE TABLE a (id int PRIMARY KEY, k int, v numeric(99), f numeric(99));
CREATE TABLE b (LIKE a INCLUDING ALL);
CREATE TABLE c (LIKE a);
CREATE FUNCTION slot(place int) RETURNS numeric RETURN 1000::numeric ^ place;
INSERT INTO a SELECT n, n / 2, slot(n), slot(9 + n) FROM generate_series(0, 2) AS n;
INSERT INTO b SELECT n, (n + 1) / 2, slot(3 + n), slot(3 * n) FROM generate_series(0, 2) AS n;
INSERT INTO c SELECT n, n % 2 * 2, slot(6 + n), slot(9 + 3 * n) FROM generate_series(0, 2) AS n;
CREATE TABLE none (v numeric(99));
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO alice
"""
COLUMNS = [f"{table}.{column}" for table in "abc" for column in ("id", "v", "f")]
SUMMANDS = ["a.v", "b.v", "c.v", "a.f * b.f", "c.f * a.f"]
GATES = ["{}", "{}", "coalesce({}, 0)", "CASE WHEN b.id = 1 THEN {} ELSE 0 END", "CASE c.id WHEN 0 THEN 0 ELSE {} END"]
SUMS = [
    "{} + {}",
    "({}) - (-({}))",
    "round({} + {}, 0)",
    "({} + {})::numeric * 1",
    "coalesce({}, 0) + coalesce({}, 0)",
    "coalesce({}, {})",
    "CASE WHEN a.id <> 1 THEN {} ELSE {} END",
    "CASE WHEN b.id = 1 THEN {0} + {1} ELSE {1} END",
]
# `value` is the whole value over the tables. `shown` lists their columns, and `over_shown` is the value over those.
PLACES = [
    ("", "SELECT sum({value}) {tables}"),
    ("", "SELECT a.k, sum({value}) {tables} GROUP BY 1"),
    ("", "SELECT sum({value}) OVER (PARTITION BY c.id) {tables}"),
    ("", "SELECT sum(t) FROM (SELECT * FROM (SELECT 1, {value} AS t {tables}) r) s"),
    ("", "WITH s AS (SELECT {shown} {tables}) SELECT sum({over_shown}) FROM s"),
    ("", "SELECT sum(t) FROM (SELECT v AS t FROM none UNION ALL SELECT {value} {tables}) s"),
    ("", "SELECT sum({over_shown}) FROM (SELECT {shown} {tables} UNION ALL SELECT {shown} {tables} AND false) s"),
    ("SELECT {shown} {tables}", "SELECT sum({over_shown}) FROM v"),
    ("SELECT {shown} {tables}", "SELECT sum(t) FROM (SELECT {over_shown} t FROM v) s"),
    ("", "SELECT sum(t) {tables_and_lateral}"),
    (
        "SELECT * FROM (SELECT {shown} {tables}) s",
        "SELECT sum({over_shown}) FROM v JOIN generate_series(0, 2) AS n ON n = 1",
    ),
    ("SELECT {shown} {tables}", "SELECT sum({over_shown}) FROM v, generate_series(1, 2)"),
    ("SELECT a.id, {value} AS t {tables}", "SELECT sum(t) FROM v"),
    ("SELECT {value} AS t {tables} UNION ALL SELECT v FROM none", "SELECT sum(t) FROM v"),
]


def random_query(chance):
    """The definition of the view v, if there is one, and a query."""
    first, *others = (chance.choice(GATES).format(each) for each in chance.sample(SUMMANDS, chance.randint(1, 3)))
    for other in others:
        first = chance.choice(SUMS).format(first, other)
    join = lambda: chance.choice(["JOIN", "JOIN", "LEFT JOIN", "FULL JOIN"])  # noqa: E731
    to_b = chance.choice(["b.k = a.id", "b.id = a.k", "b.id = a.id"])
    to_c = chance.choice(["c.k = a.id", "c.id = b.k", "c.id = a.id", "c.id = b.id"])
    where = chance.choice(["true", "true", "b.id <> 2", "c.id > 0"])
    over_shown = first
    for column in COLUMNS:
        over_shown = over_shown.replace(column, column.replace(".", "_"))
    shown = [each for each in COLUMNS if each in first or chance.random() < 0.6]
    parts = {
        "value": first,
        "over_shown": over_shown,
        "shown": ", ".join(f"{each} AS {each.replace('.', '_')}" for each in shown),
        "tables": f"FROM a {join()} b ON {to_b} {join()} c ON {to_c} WHERE {where}",
    }
    parts["tables_and_lateral"] = parts["tables"].replace(" WHERE", f", LATERAL (SELECT {first} AS t) l WHERE")
    return [each.format(**parts) for each in chance.choice(PLACES)]


def test_a_sum_is_refused_exactly_when_its_digits_show_a_summand_twice(db):
    session = db.postgres
    session.do(DIGITS)
    analyst(session, tables=["public.*"])
    session.grant("agent", "analyst", "alice")
    chance, seen = random.Random(1), Counter()
    for _ in range(300):
        view, sql = random_query(chance)
        if view:
            session.do(f"DROP VIEW IF EXISTS v; CREATE VIEW v AS {view}")
        expected = sorted(rows_of(session, sql), key=str)
        is_doubled = any(int(part) > 1 for row in expected for part in f"{int(row[-1] or 0):,}".split(","))
        for caller in (session, db.alice) if view else (session,):
            found = outcome(caller, sql)
            rows, is_warned = found or (None, False)
            seen[bool(view), is_doubled, is_warned] += 1
            if is_warned:
                assert caller is db.alice, (view, sql)  # She may read only the view.
            else:
                assert (found is None) == is_doubled, (view, sql, caller is db.alice)
            assert found is None or sorted(rows, key=str) == expected, (view, sql)
    assert len(seen) == 6 and min(seen.values()) >= 10, seen
