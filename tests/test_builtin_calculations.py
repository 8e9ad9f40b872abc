"""`builtin` on growth, shares, running totals and rankings within groups: the right rows, or a refusal."""

from decimal import Decimal

import pytest

from support.database import answer, following, results
from support.semantic import analyst, rows_of, shop_analyst, table

SALES = """
(SELECT amount, quantity, region, category, p.name AS product, customer_id,
        date_trunc('year', ordered_on)::date AS year, date_trunc('month', ordered_on)::date AS month
 FROM shop.orders JOIN shop.products AS p ON p.id = product_id JOIN shop.customers AS c ON c.id = customer_id)
"""


def growth(period, back, where="true", other="NULL"):
    before = f"(SELECT sum(amount) FROM {SALES} AS b WHERE b.{period} = s.{period} - interval '1 {back}' AND {{}})"
    before = before.format("true" if other == "NULL" else f"b.{other} = s.{other}")
    groups = period if other == "NULL" else f"{period}, {other}"
    return f"SELECT {groups}, sum(amount), sum(amount) / {before} - 1 FROM {SALES} AS s WHERE {where} GROUP BY {groups}"


def share(group, where="true", value="sum(amount)"):
    whole = f"(SELECT {value} FROM {SALES} AS whole WHERE {where})"
    return f"SELECT {group}, {value}, {value}::numeric / {whole} FROM {SALES} AS s WHERE {where} GROUP BY 1"


def best(within, ranked, count, direction="DESC"):
    totals = f"SELECT {within}, {ranked}, sum(amount) AS total FROM {SALES} AS s GROUP BY 1, 2"
    top = f"SELECT * FROM ({totals}) AS t WHERE t.{within} = g.{within} ORDER BY total {direction} LIMIT {count}"
    return f"SELECT top.* FROM (SELECT DISTINCT {within} FROM {SALES} AS s) AS g, LATERAL ({top}) AS top"


RUNNING = f"""
SELECT month, sum(amount), (SELECT sum(amount) FROM {SALES} AS b WHERE b.month <= s.month AND b.year = '2024-01-01')
FROM {SALES} AS s WHERE year = '2024-01-01' GROUP BY 1
"""
IN_2024 = "year = '2024-01-01'"
ANSWERED = {
    "revenue growth by year": growth("year", "year"),
    "What is our year-over-year revenue growth?": growth("year", "year"),
    "revenue year on year": growth("year", "year"),
    "growth in monthly sales in 2024": growth("month", "month", IN_2024),
    "month over month revenue growth in 2024": growth("month", "month", IN_2024),
    "revenue and revenue growth by month": growth("month", "month"),
    "monthly revenue growth year over year in 2024": growth("month", "year", IN_2024),
    "YoY growth of revenue in March 2024": growth("month", "year", "month = '2024-03-01'"),
    "revenue growth by region in 2024": growth("year", "year", IN_2024, "region"),
    "which region had the highest revenue growth in 2024": growth("year", "year", IN_2024, "region")
    + " ORDER BY 4 DESC LIMIT 1",
    "share of revenue by category": share("category"),
    "What is each category's share of total revenue?": share("category"),
    "revenue share by category in Europe": share("category", "region = 'Europe'"),
    "percentage of orders in 2024 by region": share("region", IN_2024, "count(*)"),
    "top 2 categories by share of revenue": share("category") + " ORDER BY 2 DESC LIMIT 2",
    "running total of revenue by month in 2024": RUNNING,
    "cumulative monthly revenue in 2024": RUNNING,
    "top three products in each region by revenue": best("region", "product", 3),
    "top 2 products per category by revenue": best("category", "product", 2),
    "bottom 2 categories by revenue for each year": best("year", "category", 2, "ASC"),
    "In each region, which month had the highest revenue?": f"SELECT month, region, total "
    f"FROM ({best('region', 'month', 1)}) AS best",
    "how many customers by category": f"SELECT category, count(DISTINCT customer_id) FROM {SALES} AS s GROUP BY 1",
}
REFUSED = {
    "revenue growth": "over which periods",
    "revenue growth by region": "over which periods",
    "revenue growth from 2023 to 2024": "over which periods",
    "top 3 products by year over year revenue growth": "over which periods",
    "revenue growth by month since 15 February 2024": "part of a month",
    "revenue and orders growth by year": "one at a time",
    "cumulative revenue": "over which periods",
    "cumulative revenue year over year": "only for the growth",
    "top 3 months by cumulative revenue": "do not rank",
    "month over month revenue growth by year": "no whole number of years",
    "share of revenue in Europe": "one kind of group",
    "share of revenue by region and category": "one kind of group",
    "share of revenue in Europe by category": "a part of",
    "share of revenue by region in Europe": "a part of",
    "share of revenue by category in Europe and Asia": "a part of",
    "percentage of revenue by region from Books": "a part of",
    "What percentage of orders in each region are large orders?": "a part of",
    "What share of orders in each category were in Europe?": "a part of",
    "What share of orders in each region were placed in 2024?": "a part of",
    "share of large orders by region": "a part of",
    "refunded amount share of revenue by region": '"share of"',
    "share of average order value by region": "not a total",
    "top 3 products by revenue by region": 'use "each"',
    "top 3 regions by revenue per product": 'use "each"',
    "top 3 products in each region": "what to measure",
}


@pytest.fixture
def session(db):
    return shop_analyst(db.postgres)


def comparable(rows):
    def rounded(cell):
        return round(Decimal(cell), 12) if cell and cell.lstrip("-").replace(".", "").isdigit() else cell

    return sorted((list(map(rounded, row)) for row in rows), key=str)


def found(response):
    assert results(response), answer(response)
    return comparable(results(response)[0]["result_set"]["data"])


def test_questions_with_one_meaning_are_answered(session):
    for question, sql in ANSWERED.items():
        assert found(session.run("analyst", question)) == comparable(rows_of(session, sql)) != [], question


def test_questions_with_several_meanings_are_refused(session):
    for question, cause in REFUSED.items():
        response = session.run("analyst", question)
        assert not results(response) and cause in answer(response), (question, answer(response))


def test_a_follow_up_keeps_the_calculation_or_is_refused(session):
    first = session.run("analyst", "year over year revenue growth", thread=True)
    by_month = session.run("analyst", following(first, "and by month?"))
    assert found(by_month) == comparable(rows_of(session, growth("month", "year")))
    assert "ask it in full" in answer(session.run("analyst", following(by_month, "and orders?")))


def test_the_semantic_model_s_own_words_come_first(db):
    session = db.postgres
    session.do(
        "CREATE TABLE posts (day date, shares int); INSERT INTO posts VALUES ('2023-06-30', 2), ('2023-07-01', 3)"
    )
    fiscal = {"name": "fiscal_year", "expr": "extract(year FROM day + 184)::int", "synonyms": ["year"]}
    posts = table("posts", time_dimensions=["day"], dimensions=[fiscal], metrics=["shares = sum(shares)"])
    analyst(session, {"tables": [posts]})
    assert found(session.run("analyst", "shares")) == [[5]]
    assert found(session.run("analyst", "growth of shares in July 2023")) == [["2023-07-01", 3, Decimal("0.5")]]
    for question in ("shares growth by year", "shares year over year"):
        assert '"year" means posts.fiscal_year' in answer(session.run("analyst", question))
    by_calendar = found(session.run("analyst", "shares growth by calendar year"))
    assert by_calendar == [["2023-01-01", 5, None]]
