"""Compiled metrics against SQL written by hand for each question and for this schema. Both must give the same rows."""

from decimal import Decimal

from report import medians, ms, table, timed, verdict

from data_agent.installer.install import install
from support import semantic
from support.semantic import link

TARGET = 1.2
# Three years of orders in the order of their dates, and as many daily balances.
TABLES = """
CREATE TABLE products AS SELECT n AS id, 'product ' || n AS name, 'category ' || n % 20 AS category
  FROM generate_series(0, 999) AS n;
CREATE TABLE customers AS SELECT n AS id, 'region ' || n % 8 AS region FROM generate_series(0, 9999) AS n;
SELECT setseed(0.5);
CREATE TABLE orders AS
  SELECT n AS id, floor(random() * 10000)::int AS customer_id, floor(random() * 1000)::int AS product_id,
         date '2022-01-01' + (n * 1096.0 / {rows})::int AS ordered_on, (random() * 500)::numeric(10, 2) AS amount
  FROM generate_series(1, {rows}) AS n;
CREATE TABLE refunds AS SELECT id, customer_id, amount FROM orders WHERE id % 20 = 0;
CREATE TABLE parcels AS SELECT id, 'carrier ' || id % 5 AS carrier FROM orders;
CREATE TABLE balances AS
  SELECT date '2022-01-01' + day AS day, account, (random() * 9000)::numeric(10, 2) AS amount
  FROM generate_series(0, 999) AS day, generate_series(1, {rows} / 1000) AS account ORDER BY day;
ALTER TABLE products ADD PRIMARY KEY (id);
ALTER TABLE customers ADD PRIMARY KEY (id);
ALTER TABLE orders ADD PRIMARY KEY (id);
ALTER TABLE parcels ADD PRIMARY KEY (id);
CREATE INDEX ON orders (ordered_on);
CREATE INDEX ON balances (day);
"""
WEEKLY_AVERAGE = (
    "avg(revenue) OVER (PARTITION BY EXCLUDING ordered_on ORDER BY ordered_on RANGE INTERVAL '6 days' PRECEDING)"
)
MODEL = {
    "tables": [
        semantic.table("products", key="id", dimensions=["product = name", "category"]),
        semantic.table("customers", key="id", dimensions=["region"]),
        semantic.table(
            "orders",
            key="id",
            time_dimensions=["ordered_on"],
            metrics=["revenue = sum(amount)", "buyers = count(DISTINCT customer_id)", f"weekly = {WEEKLY_AVERAGE}"],
        ),
        semantic.table("parcels", key="id", dimensions=["carrier"]),
        semantic.table("refunds", metrics=["refunded = sum(amount)"]),
        semantic.table(
            "balances",
            time_dimensions=["day"],
            metrics=[{"name": "balance", "expr": "sum(amount)", "non_additive_dimensions": [{"dimension": "day"}]}],
        ),
    ],
    "relationships": [
        link("orders.product_id", "products.id"),
        link("orders.customer_id", "customers.id"),
        link("orders.id", "parcels.id"),
        link("refunds.customer_id", "customers.id"),
    ],
    "metrics": [{"name": "net", "expr": "revenue - refunded"}],
}
MONTH = "date_trunc('month', ordered_on::timestamp)::date"
BY_REGION = "SELECT region, sum(amount) AS total FROM {} JOIN customers AS c ON c.id = customer_id GROUP BY 1"
BUYERS = """
SELECT category, count(*)
FROM (SELECT DISTINCT category, customer_id FROM orders JOIN products AS p ON p.id = product_id) AS pairs {}
GROUP BY 1 ORDER BY 1
"""
# Each question, with the tool's arguments and the SQL written for it.
CASES = {
    "Revenue by region": (
        {"metrics": ["revenue"], "dimensions": ["region"]},
        BY_REGION.format("orders") + " ORDER BY 1",
    ),
    "Revenue less refunds by region": (
        {"metrics": ["net"], "dimensions": ["region"]},
        f"""SELECT region, coalesce(sold.total, 0) - coalesce(back.total, 0) FROM ({BY_REGION.format("orders")}) AS sold
            FULL JOIN ({BY_REGION.format("refunds")}) AS back USING (region) ORDER BY 1""",
    ),
    "Each category's share": (
        {"metrics": ["share(revenue)"], "dimensions": ["category"]},
        """SELECT category, sum(amount) / sum(sum(amount)) OVER ()
           FROM orders JOIN products AS p ON p.id = product_id GROUP BY 1 ORDER BY 1""",
    ),
    "Running total by month": (
        {"metrics": ["running(revenue)"], "time_grain": "month"},
        f"SELECT {MONTH}, sum(sum(amount)) OVER (ORDER BY {MONTH}) FROM orders GROUP BY 1 ORDER BY 1",
    ),
    "Growth by month since 2024, year over year": (
        {
            "metrics": ["growth(revenue, year)"],
            "time_grain": "month",
            "filters": [{"name": "ordered_on", "op": ">=", "values": ["2024-01-01"]}],
        },
        f"""WITH months AS (
              SELECT {MONTH} AS month, sum(amount) FROM orders WHERE ordered_on >= '2023-01-01' GROUP BY 1)
            SELECT now.month, now.sum / before.sum - 1 FROM months AS now
            LEFT JOIN months AS before ON before.month = now.month - interval '1 year'
            WHERE now.month >= '2024-01-01' ORDER BY 1""",
    ),
    "Top three products in each category": (
        {
            "metrics": ["revenue"],
            "dimensions": ["category", "product"],
            "order_by": ["revenue desc"],
            "limit": 3,
            "limit_per": ["category"],
        },
        """SELECT category, name, total FROM (
             SELECT category, name, sum(amount) AS total, rank() OVER (PARTITION BY category ORDER BY sum(amount) DESC)
             FROM orders JOIN products AS p ON p.id = product_id GROUP BY 1, 2) AS ranked
           WHERE rank <= 3 ORDER BY 1, 3 DESC, 2""",
    ),
    "Seven-day average": (
        {"metrics": ["weekly"], "dimensions": ["ordered_on"]},
        """SELECT ordered_on, avg(sum(amount)) OVER (ORDER BY ordered_on RANGE INTERVAL '6 days' PRECEDING)
           FROM orders GROUP BY 1 ORDER BY 1""",
    ),
    "Month-end balances": (
        {"metrics": ["balance"], "time_grain": "month"},
        """SELECT date_trunc('month', day::timestamp)::date, sum(amount) FROM balances
           WHERE day IN (SELECT max(day) FROM balances GROUP BY date_trunc('month', day::timestamp))
           GROUP BY 1 ORDER BY 1""",
    ),
    "The latest balance": (
        {"metrics": ["balance"]},
        "SELECT sum(amount) FROM balances WHERE day = (SELECT max(day) FROM balances)",
    ),
    "Buyers by category": ({"metrics": ["buyers"], "dimensions": ["category"]}, BUYERS.format("")),
    "Customers by category, over the many side": (
        {"metrics": ["count(customers.*)"], "dimensions": ["category"]},
        BUYERS.format("JOIN customers AS c ON c.id = customer_id"),
    ),
    "Buyers so far, by month": (
        {"metrics": ["running(buyers)"], "time_grain": "month"},
        f"""SELECT month, sum(coalesce(new, 0)) OVER (ORDER BY month)
            FROM (SELECT DISTINCT {MONTH} AS month FROM orders) AS months LEFT JOIN (
              SELECT {MONTH} AS month, count(*) AS new
              FROM (SELECT min(ordered_on) AS ordered_on FROM orders GROUP BY customer_id) AS firsts GROUP BY 1
            ) AS arrivals USING (month) ORDER BY 1""",
    ),
    "Revenue by category, against SQL that sums each product before the join": (
        {"metrics": ["revenue"], "dimensions": ["category"]},
        """SELECT category, sum(total) FROM (SELECT product_id, sum(amount) AS total FROM orders GROUP BY 1) AS sold
           JOIN products AS p ON p.id = product_id GROUP BY 1 ORDER BY 1""",
    ),
    # In the next two, summing before the join would be wasted.
    "Revenue by carrier, with one parcel for each order": (
        {"metrics": ["revenue"], "dimensions": ["carrier"]},
        "SELECT carrier, sum(amount) FROM orders JOIN parcels USING (id) GROUP BY 1 ORDER BY 1",
    ),
    "The last week's revenue by category": (
        {
            "metrics": ["revenue"],
            "dimensions": ["category"],
            "filters": [{"name": "ordered_on", "op": ">=", "values": ["2024-12-26"]}],
        },
        """SELECT category, sum(amount) FROM orders JOIN products AS p ON p.id = product_id
           WHERE ordered_on >= '2024-12-26' GROUP BY 1 ORDER BY 1""",
    ),
    # Its whole call also checks that the date does not decide the region.
    "The month before, by region": (
        {"metrics": ["previous(revenue)"], "dimensions": ["region"], "time_grain": "month"},
        f"""SELECT {MONTH}, region, lag(sum(amount)) OVER (PARTITION BY region ORDER BY {MONTH})
            FROM orders JOIN customers AS c ON c.id = customer_id GROUP BY 1, 2 ORDER BY 1, 2""",
    ),
}


def _rounded(rows):
    """Two ways to write a quotient differ in its last digits."""
    return [[round(cell, 12) if isinstance(cell, Decimal) else cell for cell in row] for row in rows]


def _measure(session, name, rounds):
    arguments, by_hand = CASES[name]
    compiled = session.tool("analyst", "sales", **arguments)["sql"]
    assert _rounded(session.rows(compiled)) == _rounded(session.rows(by_hand)) != [], f"{name}: the rows differ"
    ways = {
        "by hand": lambda: session.connection.execute(by_hand, prepare=False).fetchall(),
        "compiled": lambda: session.connection.execute(compiled, prepare=False).fetchall(),
        "call": lambda: session.tool("analyst", "sales", **arguments),
    }
    taken = medians(ways, rounds, lambda way: timed(ways[way])[0])
    ratio = taken["compiled"] / taken["by hand"]
    return (
        name,
        ms(taken["by hand"]),
        ms(taken["compiled"]),
        f"{ratio:.2f}x",
        verdict(ratio <= TARGET),
        ms(taken["call"]),
    )


def compiled_queries(stage):
    for rows, rounds in stage.size([(100_000, 7), (1_000_000, 3)], [(10_000, 1)]):
        with stage.database() as db:
            install(db.url)
            session = db.postgres
            session.do(TABLES.format(rows=rows))
            session.do("VACUUM ANALYZE")
            semantic.analyst(session, MODEL, max_rows=2000)
            table(
                f"Compiled metrics over {rows:,} rows, medians of {rounds}",
                ["Question", "By hand", "Compiled", "Ratio", f"Target {TARGET}x", "The whole tool call"],
                (_measure(session, name, rounds) for name in CASES),
            )
