"""Written SQL cannot add a row up once for each of its matches, over plain tables or a semantic model."""

import random
from collections import Counter

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.database import raises
from support.semantic import analyst, compiled, link, rows_of, table

TABLES = """
CREATE TABLE customers (id int PRIMARY KEY, region text);
CREATE TABLE orders (id int PRIMARY KEY, customer_id int, amount int);
CREATE TABLE items (order_id int, kind text, quantity int);
CREATE TABLE payments (order_id int, paid int);
CREATE VIEW order_view AS SELECT * FROM orders;
CREATE VIEW item_view AS SELECT order_id, quantity FROM items;
INSERT INTO customers VALUES (1, 'north'), (2, 'north');
INSERT INTO orders VALUES (1, 1, 100), (2, 1, 20), (3, 2, 3);
INSERT INTO items VALUES (1, 'x', 2), (1, 'y', 2), (2, 'x', 0), (3, 'z', 1);
INSERT INTO payments VALUES (1, 60), (1, 40), (2, 20)
"""
MODEL = {
    "tables": [
        table("customers", key="id", dimensions=["region"]),
        table("orders", key="id", facts=["amount"]),
        table("items", dimensions=["kind"], facts=["quantity"]),
        table("payments", facts=["paid"]),
        table("item_view", dimensions=["order_id"], facts=["quantity"]),
    ],
    "relationships": [
        link("orders.customer_id", "customers.id"),
        link("items.order_id", "orders.id"),
        link("payments.order_id", "orders.id"),
    ],
}
LINES = "orders o JOIN items i ON i.order_id = o.id"
PAID = "(SELECT order_id, sum(paid) AS total FROM payments GROUP BY 1)"
ONLY_X = f"WITH x AS (SELECT amount FROM {LINES} WHERE kind = 'x')"
ALL_LINES = f"WITH x AS (SELECT amount, kind FROM {LINES})"
BOTH = "(SELECT id, amount FROM orders {} SELECT order_id + 10, paid FROM payments) u"
PAID_OF = "LATERAL (SELECT sum(paid) AS total FROM payments WHERE order_id = {}) p"
DOUBLED = {
    f"SELECT sum(amount) FROM {LINES}": "orders",
    f"SELECT avg(amount), count(*) FROM {LINES}": "orders",
    f"SELECT count(o.id) FROM {LINES}": "orders",
    f"SELECT sum(CASE WHEN kind <> 'z' THEN amount ELSE 0 END) FROM {LINES}": "orders",
    f"SELECT kind, sum(amount) OVER () FROM {LINES}": "orders",
    f"SELECT sum(amount) FILTER (WHERE true) OVER (PARTITION BY (customer_id) ORDER BY kind) FROM {LINES}": "orders",
    "SELECT sum(o.amount) FROM orders o, customers c": "orders",
    "SELECT sum(o.amount) FROM orders o JOIN customers c ON c.id = o.customer_id "
    "JOIN customers peer ON peer.region = c.region": "orders",
    "SELECT sum(amount) FROM orders o JOIN customers c ON c.id = o.customer_id OR c.id = 2": "orders",
    "SELECT sum(amount) FROM (orders o CROSS JOIN customers c) LEFT JOIN (SELECT 1 AS n) one ON c.id = o.id": "orders",
    "SELECT sum(quantity) FROM items JOIN payments USING (order_id)": "items",
    "SELECT sum(quantity * amount) FROM items JOIN orders o ON o.id = order_id JOIN payments USING (order_id)": "items",
    f"SELECT sum(amount) FROM (SELECT amount FROM {LINES}) AS joined": "orders",
    f"WITH a AS (SELECT o.*, kind FROM {LINES}), b (n) AS (SELECT amount * 2 FROM a) SELECT sum(n) FROM b": "orders",
    f"WITH a AS (SELECT * FROM {LINES}), b AS (SELECT * FROM a) SELECT sum(amount) FROM b": "orders",
    "WITH big AS (SELECT id, amount FROM orders) SELECT sum(amount) FROM big JOIN items ON order_id = id": "orders",
    f"WITH p AS {PAID} SELECT sum(total) FROM p JOIN items USING (order_id)": "p",
    f"SELECT (SELECT sum(amount) FROM {LINES}) UNION ALL SELECT 1": "orders",
    "SELECT sum(amount) FROM orders, unnest(ARRAY[1, 2])": "orders",
    "SELECT sum(amount) FROM (SELECT amount, generate_series(1, 2) FROM orders) AS spread": "orders",
    f"SELECT sum(amount ORDER BY kind) FROM {LINES}": "orders",
    "SELECT sum(amount) FROM (SELECT DISTINCT id, amount, NULL::int AS note FROM orders) d "
    "JOIN items ON order_id = id": "d",
    "SELECT sum(t) FROM (SELECT order_id, order_id + 1, sum(paid) t FROM payments GROUP BY 1, 2) p "
    "JOIN items USING (order_id)": "p",
    f"SELECT (SELECT sum(amount * c.id) FROM {LINES}) FROM customers c GROUP BY c.id": "orders",
    f"SELECT * FROM generate_series(1, (SELECT sum(amount) FROM {LINES}) - 222)": "orders",
    f"SELECT rank() OVER w FROM {LINES} GROUP BY customer_id WINDOW w AS (ORDER BY sum(amount))": "orders",
    "SELECT sum(spread) FROM (SELECT variance(amount) AS spread FROM orders) s, customers": "s",
    f"SELECT sum(jsonb_path_query_first(to_jsonb(amount), '$')::int) FROM {LINES}": "orders",
    # A summand from the repeated side alone
    f"SELECT sum(quantity + amount) FROM {LINES}": "orders",
    f"SELECT sum(round((amount - quantity)::numeric / 2, 1) * 3) OVER () FROM {LINES}": "orders",
    f"SELECT sum(amount * (quantity + amount)) FROM {LINES}": "orders",
    f"SELECT sum(amount - 50 * quantity) FROM {LINES} WHERE o.id = 1": "orders",  # They cancel out in each row.
    f"SELECT sum(coalesce(nullif(quantity, 2), amount)) FROM {LINES}": "orders",
    f"SELECT sum(CASE kind WHEN 'z' THEN quantity ELSE amount END) FROM {LINES}": "orders",
    f"SELECT sum(t) FROM (SELECT CAST(quantity OPERATOR(+) amount AS bigint) t, kind FROM {LINES}) s": "orders",
    f"SELECT sum(amount + n) FROM {LINES}, generate_series(1, 1) n": "orders",
    f"SELECT sum(quantity + total) FROM items JOIN {PAID} p USING (order_id)": "p",
    # An outer join that finds no row
    f"SELECT sum(amount - coalesce(paid, 0)) FROM {LINES} "
    "LEFT JOIN payments p ON p.order_id = o.id AND paid = 20": "orders",
    f"SELECT sum(amount - coalesce(n, 0)) FROM {LINES} "
    "LEFT JOIN (SELECT kind, count(*) n FROM items GROUP BY 1) k ON false": "orders",
    "SELECT sum(amount) FROM orders o CROSS JOIN customers a "
    "LEFT JOIN customers b ON b.id = o.customer_id AND b.id = a.id": "orders",
    # UNION
    f"SELECT sum(amount) FROM {BOTH.format('UNION ALL')} JOIN items ON order_id = id": "orders or payments",
    f"SELECT sum(amount) FROM {BOTH.format('UNION')} JOIN items ON order_id = id": "u",
    f"SELECT sum(amount) FROM {BOTH.format('EXCEPT ALL')} JOIN items ON order_id = id": "orders",
    f"SELECT sum(n) FROM (SELECT 1 AS n UNION ALL SELECT amount FROM {LINES} UNION ALL SELECT 2) u": "orders",
    f"SELECT sum(a - b) FROM (SELECT amount a, 0 b FROM {LINES} "
    "UNION ALL SELECT 0, sum(paid) FROM payments) u": "orders",
    "WITH u AS (SELECT * FROM payments UNION ALL SELECT * FROM payments) "
    "SELECT sum(paid) FROM u JOIN items USING (order_id)": "payments",
    # LATERAL
    "SELECT sum(amount) FROM items, LATERAL (SELECT amount FROM orders WHERE id = order_id) o": "orders",
    "SELECT sum(a) FROM orders o, LATERAL (SELECT o.amount AS a FROM items WHERE order_id = o.id) l": "orders",
    f"SELECT sum(a) FROM {LINES}, LATERAL (SELECT amount * 2 AS a) l": "orders",
    f"SELECT sum(total) FROM items i, {PAID_OF.format('i.order_id')}": "p",
    f"SELECT sum(total) FROM orders o LEFT JOIN {PAID_OF.format('o.id')} ON true JOIN items i ON i.order_id = id": "p",
    # A view without an id
    "SELECT sum(quantity) FROM item_view JOIN payments USING (order_id)": "item_view",
    "SELECT sum(quantity) FROM (SELECT * FROM item_view v WHERE order_id = 1) v, customers": "item_view",
    # Named windows
    f"SELECT sum(amount) OVER w FROM {LINES} WINDOW w AS (PARTITION BY customer_id)": "orders",
    f"SELECT sum(amount) OVER (w ORDER BY kind) FROM {LINES} WINDOW v AS (), w AS (v)": "orders",
    # A subquery that * also shows
    f"{ALL_LINES} SELECT * FROM x WHERE amount < (SELECT avg(amount) FROM x) ORDER BY 1": "orders",
    f"{ALL_LINES} SELECT x.*, sum(amount) OVER () FROM x": "orders",
    f"{ALL_LINES} SELECT * FROM x UNION SELECT sum(amount), 'all' FROM x ORDER BY 1, 2": "orders",
    "SELECT *, sum(quantity) OVER () FROM item_view JOIN payments USING (order_id)": "item_view",
}
HONEST = [
    f"SELECT sum(quantity), count(*), count(kind), count(DISTINCT o.id), max(amount) FROM {LINES}",
    f"SELECT sum(amount * quantity), avg(amount - quantity) FROM {LINES}",
    f"SELECT sum(amount * (quantity - 1)), sum(quantity * (amount - quantity)) FROM {LINES}",
    f"SELECT sum(abs(amount - quantity)) FROM {LINES}",
    f"SELECT sum(quantity + CASE WHEN kind = 'x' THEN amount ELSE 0 END), sum(least(amount, quantity)) FROM {LINES}",
    f"SELECT sum(quantity + amount * (kind = 'x')::int), sum(coalesce(quantity, amount)) FROM {LINES}",
    "SELECT sum(t) FROM (SELECT quantity + CASE row_number() OVER (PARTITION BY o.id) WHEN 1 THEN amount ELSE 0 END t "
    f"FROM {LINES}) s",
    f"SELECT sum(t) FILTER (WHERE q > 0 AND kind = 'x') FROM (SELECT kind, quantity q, amount % quantity + quantity t "
    f"FROM {LINES}) s",
    f"SELECT DISTINCT sum(amount + quantity) FROM {LINES} GROUP BY kind ORDER BY sum(amount + quantity)",
    f"SELECT sum(amount{' + quantity + amount' * 100}) FROM {LINES} WHERE kind = 'x'",
    f"SELECT kind, sum(amount) FROM {LINES} GROUP BY 1 ORDER BY 1",
    f"SELECT sum(amount) OVER (PARTITION BY kind ORDER BY o.id ROWS 1 PRECEDING) FROM {LINES} ORDER BY kind, o.id",
    f"SELECT sum(sum(quantity)) OVER (), sum(amount) OVER () FROM {LINES} GROUP BY o.id, amount",
    f"SELECT o.id, count(o.id), avg(amount) FROM {LINES} GROUP BY o.id ORDER BY 1",
    f"SELECT sum(CASE WHEN kind = 'x' THEN amount ELSE 0 END), sum(ALL amount) FILTER (WHERE kind = 'y') FROM {LINES}",
    f"SELECT sum(amount / (amount - 20)) FILTER (WHERE amount <> 20 AND kind = 'x') FROM {LINES}",
    f"SELECT sum(amount) FROM (SELECT DISTINCT o.id, amount FROM {LINES}) AS once",
    f"SELECT sum(amount) FROM (SELECT DISTINCT ON (o.id) amount FROM {LINES} ORDER BY o.id) AS once",
    f"SELECT sum(amount) FROM (SELECT amount, row_number() OVER (PARTITION BY o.id) n FROM {LINES}) t WHERE n = 1",
    f"SELECT sum(amount), sum(total) FROM orders LEFT JOIN {PAID} p ON p.order_id = id",
    f"{ONLY_X} SELECT *, (SELECT sum(amount) FROM x) FROM x ORDER BY 1",
    f"{ONLY_X} SELECT x::text, (SELECT sum(amount) FROM x) FROM x ORDER BY 1",
    f"{ONLY_X} SELECT * FROM x UNION SELECT sum(amount) FROM x ORDER BY 1",
    "SELECT * FROM items WHERE (SELECT sum(quantity) FROM items JOIN payments USING (order_id) WHERE paid = 60) < 0",
    f"{ONLY_X} SELECT sum(amount) FROM x, unnest(ARRAY(SELECT * FROM x ORDER BY 1 LIMIT 1)) AS one",
    f"SELECT sum(amount) FROM {LINES} JOIN (VALUES ('x')) AS v (kind) USING (kind)",
    "SELECT sum(amount) FROM orders WHERE EXISTS (SELECT FROM items WHERE order_id = id)",
    "WITH RECURSIVE n (v) AS (SELECT 1 UNION ALL SELECT v + 1 FROM n WHERE v < 3) SELECT sum(v) FROM n",
    "WITH RECURSIVE r AS (SELECT id, amount FROM orders UNION ALL SELECT id, 1 FROM r WHERE false) "
    "SEARCH DEPTH FIRST BY id SET path SELECT r.*, sum(amount) OVER () FROM r, customers c WHERE c.id < 2 ORDER BY 1",
    "SELECT sum(v) FROM (SELECT unnest(ARRAY[amount, amount]) AS v FROM orders) AS spread",
    "SELECT sum(amount) FROM (SELECT id, amount FROM orders UNION ALL SELECT id, amount FROM orders) u "
    "JOIN items ON order_id = id AND kind = 'x'",
    f"SELECT sum(amount) FROM {BOTH.format('UNION')} JOIN items ON order_id = id AND kind = 'x'",
    "SELECT sum(w) FROM (SELECT 'x' AS kind, 2 AS w UNION SELECT 'y', 3) w JOIN items USING (kind)",
    "SELECT sum(w) FROM (SELECT 'x' AS kind, 2 AS w UNION ALL SELECT 'y', 3) w JOIN items USING (kind)",
    f"SELECT sum(total), sum(amount) FROM orders o, {PAID_OF.format('o.id')}",
    "SELECT sum(v) FROM orders o, LATERAL (SELECT max(paid) * amount AS v FROM payments WHERE paid < o.id * 99) p",
    "SELECT sum(n) FROM generate_series(1, 3) d, LATERAL (SELECT count(*) AS n FROM items WHERE order_id = d) c",
    "SELECT sum(v) FROM orders o, LATERAL (SELECT amount * quantity AS v FROM items WHERE order_id = o.id) l",
    "SELECT sum(v) FROM orders o, LATERAL (SELECT amount AS v UNION ALL SELECT amount + 1) l",
    "SELECT sum(v) FROM orders o, LATERAL (SELECT amount AS v FROM payments o WHERE paid = 20) l",
    "SELECT sum(paid) FROM orders o LEFT JOIN LATERAL "
    "(SELECT paid FROM payments WHERE order_id = o.id ORDER BY paid LIMIT 1) p ON true",
    "SELECT sum(quantity) FROM item_view JOIN payments USING (order_id) WHERE paid = 60",  # Two rows are alike.
    f"SELECT sum(amount) OVER w, sum(amount) OVER (w ORDER BY o.id) FROM {LINES} "
    "WINDOW w AS (PARTITION BY kind) ORDER BY kind, o.id",
    f"{ONLY_X} SELECT *, sum(amount) OVER () FROM x, (SELECT 1 AS one) y ORDER BY 1",
    f"{ONLY_X} SELECT sum(amount) FILTER (WHERE amount IN (SELECT * FROM x)) FROM x",
    "SELECT *, sum(quantity) OVER () FROM payments FULL JOIN item_view USING (order_id) WHERE paid = 60",
    f"SELECT sum(a) FROM (SELECT amount AS a, kind IS DISTINCT FROM 'x' AS from FROM {LINES} WHERE kind = 'x') t",
    f"SELECT sum(amount) FROM ({LINES}) AS j WHERE kind = 'x'",
    f"SELECT DISTINCT kind, sum(amount) FROM {LINES} GROUP BY kind ORDER BY sum(amount), kind",
    f"SELECT order_id, avg(amount) FROM {LINES} GROUP BY 1 ORDER BY 1",
    f"SELECT avg(amount) OVER (PARTITION BY o.id) FROM {LINES} ORDER BY 1",
    "SELECT sum(amount) - avg(total) FROM orders, (SELECT sum(paid) AS total FROM payments) p",
    "SELECT sum(v) FROM orders o, LATERAL (SELECT variance(paid) AS v FROM payments WHERE order_id = o.id) p",
    "SELECT sum(v) FROM (SELECT order_id, unnest(array_agg(paid)) AS v FROM payments GROUP BY 1) p "
    "JOIN items USING (order_id) WHERE kind = 'x'",
    "SELECT sum(w * amount) FROM (SELECT 2 AS w UNION ALL SELECT 3 UNION ALL SELECT paid FROM payments) w, orders",
    f"SELECT\"sum\"(amount) FROM {LINES} WHERE kind = 'x'",
]


@pytest.fixture(params=["tables", "semantic model"])
def session(db, request):
    db.postgres.do(TABLES)
    if request.param == "tables":
        analyst(db.postgres, tables=["public.*"])
    else:
        analyst(db.postgres, MODEL)
    return db.postgres


def test_a_doubled_total_is_refused_unless_the_call_means_it(session):
    for sql, repeated in DOUBLED.items():
        with raises("21000", f"a join repeats rows of {repeated}", "allow_repeats"):
            compiled(session, sql=sql)
            pytest.fail(sql)
        rows = compiled(session, sql=sql, allow_repeats=True)
        assert sorted(rows, key=str) == sorted(rows_of(session, sql), key=str), sql


def test_honest_totals_run_as_they_are(session):
    for sql in HONEST:
        table = session.tool("analyst", "sales", sql=sql)["result_set"]
        columns = [each["name"] for each in table["resultSetMetaData"]["rowType"]]
        assert sorted(columns) == sorted(each.name for each in session.do(sql).description)
        if "/" not in sql:  # A semantic model divides exactly.
            assert table["data"] == rows_of(session, sql), sql


def test_views_partitions_and_column_privileges(db):
    db.postgres.do(TABLES)
    db.postgres.do("""
        GRANT SELECT (id, amount) ON orders TO alice; GRANT SELECT ON items TO alice;
        CREATE TABLE parts (order_id int, cost int) PARTITION BY LIST (order_id);
        CREATE TABLE one PARTITION OF parts FOR VALUES IN (2); CREATE TABLE rest PARTITION OF parts DEFAULT;
        INSERT INTO parts VALUES (2, 5), (3, 5)""")
    analyst(db.postgres, tables=["public.*"])
    db.postgres.grant("agent", "analyst", "alice")
    assert compiled(db.postgres, sql="SELECT sum(cost) FROM parts JOIN items USING (order_id)") == [["10"]]
    for sql in (
        "WITH a AS (TABLE payments) SELECT sum(paid) FROM a JOIN items USING (order_id)",
        "SELECT sum(b) FROM payments AS p (a, b) JOIN items ON order_id = a",
    ):
        with raises("21000", "rows of payments"):
            compiled(db.postgres, sql=sql)
    with raises("21000", "rows of order_view"):
        compiled(db.postgres, sql="SELECT sum(amount) FROM order_view JOIN items ON order_id = id")
    with raises("21000", "rows of orders"):
        compiled(db.alice, sql=f"SELECT sum(amount) FROM {LINES}")


def test_a_subquery_without_an_alias_is_followed(session):
    if session.connection.info.server_version < 160000:
        pytest.skip("PostgreSQL 15 requires the alias")
    with raises("21000", "rows of orders"):
        compiled(session, sql=f"SELECT sum(amount) FROM (SELECT amount FROM {LINES})")
    with raises("21000", "rows of a subquery"):
        compiled(session, sql=f"SELECT sum(total) FROM {PAID} JOIN items USING (order_id)")


def test_numbering_rows_needs_no_further_privilege_and_keeps_filters_inside_a_view(db):
    db.postgres.do(TABLES)
    db.postgres.do("""
        GRANT SELECT (order_id, quantity) ON items TO alice; GRANT SELECT ON payments TO alice;
        CREATE VIEW shares AS SELECT order_id, 10 / quantity AS share, '{}'::json AS extra FROM items""")
    analyst(db.postgres, tables=["public.*"])
    db.postgres.grant("agent", "analyst", "alice")
    joined = "SELECT sum(quantity) FROM items JOIN payments USING (order_id)"
    with raises("21000", "rows of items"):
        compiled(db.alice, sql=joined)
    assert compiled(db.alice, sql=f"{joined} WHERE paid = 60") == [["4"]]
    # Order 2 would divide by zero if the view were numbered before it is filtered.
    sql = "SELECT sum(share) FROM (SELECT * FROM shares) s, payments p WHERE s.order_id = 1 AND paid = 60"
    assert compiled(db.postgres, sql=sql) == [["10"]]
    assert compiled(db.alice, sql=f"{joined.replace('items', 'items *')} WHERE paid = 60") == [["4"]]


def test_numbering_rows_does_not_hide_a_column_that_the_caller_may_not_read(db):
    db.postgres.do(f"{TABLES}; GRANT SELECT (order_id, quantity) ON items TO alice; GRANT SELECT ON payments TO alice")
    analyst(db.postgres, tables=["public.*"])
    db.postgres.grant("agent", "analyst", "alice")
    paid = "JOIN payments USING (order_id) WHERE paid = 60"
    assert compiled(db.alice, sql=f"SELECT sum(c) FROM items i (order_id, b, c) {paid}") == [["4"]]
    for sql in (
        f"SELECT max(b), sum(c) FROM items i (order_id, b, c) {paid}",
        f"SELECT max(kind), sum(quantity) FROM items {paid}",
        f"SELECT sum(quantity) FROM (SELECT * FROM items) i {paid}",
    ):
        with raises("42501", "permission denied"):
            compiled(db.alice, sql=sql)


def test_rows_of_a_view_may_share_an_id(db):
    db.postgres.do(f"{TABLES}; CREATE VIEW lines AS SELECT order_id AS id, quantity FROM items")
    analyst(db.postgres, tables=["public.*"])
    assert compiled(db.postgres, sql="SELECT sum(quantity) FROM lines JOIN order_view USING (id)") == [["5"]]
    with raises("21000", "rows of lines"):
        compiled(db.postgres, sql="SELECT sum(quantity) FROM lines JOIN payments ON order_id = id")
    with raises("21000", "rows of orders"):
        unmatched = "LEFT JOIN lines l ON false"
        compiled(db.postgres, sql=f"SELECT sum(amount + coalesce(l.quantity, 0)) FROM {LINES} {unmatched}")


def test_a_real_or_money_is_cast_only_where_it_is_the_amount(db):
    db.postgres.do(
        "CREATE TABLE parts (id int, weight real, cost money); INSERT INTO parts VALUES (1, 2.5, 3), (2, 0.1, 5)"
    )
    analyst(db.postgres, tables=["public.*"])
    for value, expected in {
        "sum(weight::int)": "2",  # A real rounds half to even, and a numeric away from zero.
        "sum((weight = 0.1::real)::int)": "1",
        "sum(-abs(coalesce(weight, 0)) * 2)": "-5.2",
        "avg((cost > 4::money)::int)::real": "0.5",
        "avg(DISTINCT coalesce(cost, 0::money) - 1::money)::int": "3",
    }.items():
        assert compiled(db.postgres, sql=f"SELECT {value} FROM parts") == [[expected]], value
    sql = "SELECT DISTINCT avg(sum(a.cost)) OVER ()::int FROM parts a JOIN parts b USING (id) GROUP BY id"
    assert compiled(db.postgres, sql=sql) == [["4"]]


def test_a_long_chain_of_with_queries_takes_no_time(session):
    chain = ", ".join(f"t{n + 1} AS MATERIALIZED (SELECT a.v + b.v AS v FROM t{n} a, t{n} b)" for n in range(40))
    sql = f"WITH t0 AS (SELECT amount::numeric AS v FROM orders WHERE id = 3), {chain} SELECT sum(v) FROM t40"
    assert compiled(session, sql=sql) == [[str(3 * 2**40)]]


FORMS = [
    "SELECT {by}, sum(amount) FROM orders o {join} items i ON order_id = id {where} GROUP BY 1",
    "SELECT g, sum(a) FROM (SELECT {by} g, amount a FROM orders {join} items ON order_id = id {where}) t GROUP BY g",
    "WITH o AS (SELECT * FROM orders), i AS (SELECT * FROM items) "
    "SELECT {by}, sum(amount) FROM o {join} i ON order_id = id {where} GROUP BY 1",
]


def test_exactly_the_sums_that_take_a_row_twice_are_refused(session):
    @given(
        st.lists(st.sampled_from([None, 0, 5, 7]), min_size=1, max_size=3),
        st.lists(st.tuples(st.integers(0, 3), st.sampled_from("xy")), max_size=4),
        st.sampled_from(["JOIN", "LEFT JOIN", "FULL JOIN"]),
        st.booleans(),
        st.booleans(),
    )
    def check(amounts, items, join, by_kind, only_x):
        session.do("DELETE FROM orders; DELETE FROM items")
        for number, amount in enumerate(amounts):
            session.do("INSERT INTO orders VALUES (%s, 1, %s)", number, amount)
        for item in items:
            session.do("INSERT INTO items VALUES (%s, %s, 1)", *item)
        taken = Counter(
            (order, by_kind and kind)
            for order, kind in items
            if order < len(amounts) and amounts[order] and (kind == "x" or not only_x)
        )
        for form in FORMS:
            sql = form.format(by="kind" if by_kind else "1::int", join=join, where="WHERE kind = 'x'" if only_x else "")
            try:
                rows = compiled(session, sql=sql)
            except psycopg.errors.CardinalityViolation:
                assert max(taken.values(), default=0) > 1, sql
            else:
                assert max(taken.values(), default=0) <= 1, sql
                assert sorted(rows, key=str) == sorted(rows_of(session, sql), key=str), sql

    check()


# Every amount is a different power of 1,000, so a sum's digits show how often it has taken each row.
DIGITS = """
CREATE TABLE t0 (id int PRIMARY KEY, k int, v numeric(60));
INSERT INTO t0 SELECT n, n / 2, 1000::numeric ^ n FROM generate_series(1, 4) AS n;
CREATE TABLE t1 AS SELECT k, (v * 1e12)::numeric(60) AS v FROM t0;
CREATE VIEW t2 AS SELECT k, (v * 1e24)::numeric(60) AS v FROM t0;
CREATE TABLE many AS SELECT * FROM (VALUES (0, 1), (1, 1), (1, 2), (2, 2), (2, 3)) AS many (mk, tag)
"""
# Each gives the columns k and v. Those that group are for the bottom only, since their rows count as their own.
BOTTOMS = [
    "SELECT k, v FROM {table}",
    "SELECT DISTINCT k, v FROM {table}",
    "SELECT k, sum(v) AS v FROM {table} GROUP BY k",
    "SELECT k, v FROM {table} UNION SELECT k, v FROM {table}",
    "SELECT k, v FROM many, LATERAL (SELECT max(k) k, sum(v) v FROM {table} WHERE k = mk) l WHERE {tags}",
]
LAYERS = [
    "SELECT * FROM ({0}) s",
    "SELECT s.* FROM (({0})) s WHERE k < 2",
    "SELECT a AS k, b AS v FROM ({0}) s (a, b)",
    "WITH w AS ({0}) SELECT * FROM w WHERE EXISTS (SELECT * FROM w)",
    "WITH w AS MATERIALIZED ({0}) SELECT k, v FROM w ORDER BY k LIMIT 1000",
    "SELECT k, v FROM ({0}) s JOIN many ON mk = k AND {tags}",
    "SELECT k, v FROM (SELECT mk AS k FROM many WHERE {tags}) m LEFT JOIN ({0}) s USING (k)",
    "SELECT l.* FROM many, LATERAL (SELECT * FROM ({0}) s WHERE k = mk) l WHERE {tags}",
    "SELECT l.* FROM ({0}) s, LATERAL (SELECT s.k, v FROM many WHERE mk = k AND {tags}) l",
    "SELECT l.* FROM ({0}) s CROSS JOIN LATERAL (SELECT k, v + 0 AS v) l",
]
TOPS = [
    "SELECT sum(v) FROM ({0}) s",
    "SELECT k, sum(v) FROM ({0}) s GROUP BY k",
    "SELECT *, sum(v) OVER w FROM ({0}) s WINDOW w AS (PARTITION BY k)",
    "WITH x AS ({0}) SELECT *, (SELECT sum(v) FROM x) FROM x",
]


def test_nested_queries_are_refused_exactly_when_their_digits_show_a_row_twice(db):
    session = db.postgres
    session.do(DIGITS)
    analyst(session, tables=["public.*"])
    chance = random.Random(1)

    def filled(form, *inner, **more):
        return form.format(*inner, tags=chance.choice(["true", "tag = 1", "tag = 2", "tag <> 2"]), **more)

    def nested(tables):
        if len(tables) > 1:
            sql = f"SELECT * FROM ({nested(tables[:1])}) a UNION ALL SELECT * FROM ({nested(tables[1:])}) b"
        else:
            sql = filled(chance.choice(BOTTOMS), table=tables[0])
        for layer in chance.choices(LAYERS, k=chance.randint(0, 2)):
            sql = filled(layer, sql)
        return sql

    outcomes = Counter()
    for _ in range(300):
        sql = filled(chance.choice(TOPS), nested(chance.sample(["t0", "t1", "t2"], chance.choice([1, 1, 2, 3]))))
        expected = rows_of(session, sql)
        is_doubled = any(int(part) > 1 for row in expected for part in f"{int(row[-1] or 0):,}".split(","))
        outcomes[is_doubled] += 1
        try:
            rows = compiled(session, sql=sql)
        except psycopg.errors.CardinalityViolation:
            assert is_doubled, sql
        else:
            assert not is_doubled, sql
            assert sorted(rows, key=str) == sorted(expected, key=str), sql
    assert min(outcomes.values()) > 50
