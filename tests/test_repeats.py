"""Written SQL cannot add a row up once for each of its matches, over plain tables or a semantic model."""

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
}
HONEST = [
    f"SELECT sum(quantity), count(*), count(kind), count(DISTINCT o.id), max(amount) FROM {LINES}",
    f"SELECT sum(amount * quantity), avg(amount - quantity) FROM {LINES}",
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
        assert compiled(session, sql=sql, allow_repeats=True) == rows_of(session, sql)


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
    with raises("21000", "rows of order_view"):
        compiled(db.postgres, sql="SELECT sum(amount) FROM order_view JOIN items ON order_id = id")
    with raises("21000", "rows of orders"):
        compiled(db.alice, sql=f"SELECT sum(amount) FROM {LINES}")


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
        st.sampled_from(FORMS),
        st.sampled_from(["JOIN", "LEFT JOIN", "FULL JOIN"]),
        st.booleans(),
        st.booleans(),
    )
    def check(amounts, items, form, join, by_kind, only_x):
        session.do("DELETE FROM orders; DELETE FROM items")
        for number, amount in enumerate(amounts):
            session.do("INSERT INTO orders VALUES (%s, 1, %s)", number, amount)
        for item in items:
            session.do("INSERT INTO items VALUES (%s, %s, 1)", *item)
        sql = form.format(by="kind" if by_kind else "1::int", join=join, where="WHERE kind = 'x'" if only_x else "")
        taken = Counter(
            (order, by_kind and kind)
            for order, kind in items
            if order < len(amounts) and amounts[order] and (kind == "x" or not only_x)
        )
        try:
            rows = compiled(session, sql=sql)
        except psycopg.errors.CardinalityViolation:
            assert max(taken.values()) > 1
        else:
            assert max(taken.values(), default=0) <= 1
            assert sorted(rows, key=str) == sorted(rows_of(session, sql), key=str)

    check()
