"""Small inputs on which a semantic model, `builtin` or a chart could give a wrong number, each with the right one."""

import json
import re

import pytest

from support.database import cli, raises
from support.semantic import analyst, compiled, link, rows_of, table


def ask(session, question):
    return session.value("SELECT ask('analyst', %s)", question)


@pytest.fixture
def session(db):
    db.postgres.do("""
        CREATE TABLE ads (channel text, clicks int, views int, spend money, weight real, day date, fiscal_year int);
        INSERT INTO ads VALUES ('mail', 5, 50, 10, 64942.69, '2024-03-02', 2024),
                               ('web', 9, 10, 0.05, 0.1, '2024-03-03', 2025)
    """)
    return db.postgres


def ads(**parts):
    metrics = ["click_rate = sum(clicks) / nullif(sum(views), 0)", "clicked = sum(clicks)", "placements = count(*)"]
    plain = {"dimensions": ["channel"], "time_dimensions": ["day"], "facts": ["clicks", "views", "spend", "weight"]}
    return {"tables": [table("ads", **plain | {"metrics": metrics} | parts)]}


def test_division_is_exact_wherever_a_semantic_model_divides(session):
    verified = {"question": "What's the click-through rate?", "sql": "SELECT sum(clicks) / sum(views) AS rate FROM ads"}
    parts = {"dimensions": ["channel", "tens = div(views, 20)"], "filters": ["good = clicks / views > 0.5"]}
    analyst(session, ads(**parts) | {"verified_queries": [verified]})
    assert compiled(session, metrics=["click_rate"])[0][0].startswith("0.2333")
    assert "channel: web" in ask(session, "Which channel had the highest click rate?")
    assert compiled(session, metrics=["clicked"], filters=["good"]) == [["9"]]
    assert compiled(session, dimensions=["tens"]) == [["0"], ["2"]]
    assert compiled(session, sql="SELECT sum(clicks)/sum(views), '1/2' /* a/b */ FROM ads")[0][0].startswith("0.2333")
    shown = session.tool("analyst", "sales", metrics=["click_rate"])
    assert rows_of(session, shown["sql"]) == shown["result_set"]["data"]
    for question in (
        "What is the click through rate",
        "what’s the click‐through rate ?",
        "Whats the click-through rate",
    ):
        assert ask(session, question).startswith("rate: 0.2333")


def test_a_plain_tool_says_when_a_ratio_was_truncated_and_adds_reals_exactly(session):
    analyst(session, tables=["ads"])
    for sql, is_truncated in {
        "SELECT sum(clicks) / nullif(sum(views), 0) FROM ads": True,
        "SELECT 100 * count(clicks) / count(*) FROM ads": True,
        "SELECT sum(CASE WHEN clicks > 5 THEN 1 ELSE 0 END) / count(*) FROM ads": True,
        "SELECT sum(clicks)::numeric / sum(views), 100.0 * sum(clicks) / count(*) FROM ads": False,
        "SELECT sum(weight) / count(*) FROM ads": False,
        "SELECT fiscal_year / 10 * 10 FROM ads": False,
    }.items():
        assert ("dropped the fraction" in session.tool("analyst", "sales", sql=sql).get("hint", "")) == is_truncated
    session.do("INSERT INTO ads (weight) SELECT 0.1 FROM generate_series(1, 1000)")
    assert rows_of(session, "SELECT sum(weight) FROM ads") != [["65042.79"]]
    for sql in ("SELECT sum(weight) FROM ads", "WITH a AS (SELECT weight AS w FROM ads) SELECT sum(w) FROM a"):
        assert compiled(session, sql=sql) == [["65042.79"]]
    for sql in (
        "SELECT avg(CASE WHEN spend > 1::money THEN clicks END) FROM ads",
        "SELECT sum(took) FROM (SELECT weight * interval '1 s' AS took FROM ads) AS timed",
    ):
        assert compiled(session, sql=sql) == rows_of(session, sql)
    assert compiled(session, sql="SELECT round(avg(spend), 3), max(spend) FROM ads") == [["5.025", "10.00"]]


def test_money_is_a_number_to_a_model_and_to_eval(db, session, tmp_path):
    metrics = ["spent = coalesce(sum(spend), 0::money)"]
    analyst(session, ads(metrics=metrics))
    assert compiled(session, metrics=["spent", "sum(weight)"]) == [["10.05", "64942.79"]]
    questions = [{"question": "spent", "gold": "SELECT sum(spend) FROM ads"}, {"question": "spent", "gold": "SELECT 7"}]
    (tmp_path / "q.json").write_text(json.dumps(questions))
    printed = cli("eval", "analyst", tmp_path / "q.json", "-d", db.url).stdout
    assert "Right: 1 of 2" in printed
    assert re.search(r"expected:\s+7\s+actual:\s+10\.05", printed)


def test_the_authors_word_for_a_unit_of_time_beats_the_calendar(session):
    week = {"name": "week_start", "expr": "day - extract(dow FROM day)::int", "synonyms": ["week"]}
    analyst(session, ads(dimensions=[week, {"name": "fiscal_year", "synonyms": ["year"]}]))
    for question in ("clicked by week", "weekly clicked"):
        assert re.findall(r"\d{4}-\d\d-\d\d", ask(session, question)) == ["2024-02-25", "2024-03-03"]
    for question in ("clicked by year", "annual clicked"):
        assert "fiscal_year: 2025, clicked: 9" in ask(session, question)
    assert '"year" means ads.fiscal_year here' in ask(session, "clicked last year")
    assert "clicked: 14" in ask(session, "clicked in calendar year 2024")


def test_both_of_two_that_tie_are_the_highest(session):
    analyst(session, ads())
    said = ask(session, "Which channel had the most placements?")
    assert "mail" in said and "web" in said
    settled = {"order_by": ["placements desc", "channel"], "limit": 1}
    assert compiled(session, metrics=["placements"], dimensions=["channel"], **settled) == [["mail", "1"]]


def test_builtin_does_not_deny_a_value_that_exists(session):
    analyst(session, ads())
    said = ask(session, "profit for mail")
    assert '"profit"' in said and '"mail"' not in said


def test_a_citext_key_joins_alike_on_every_search_path(db):
    db.postgres.do("""
        CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions;
        CREATE TABLE people (email extensions.citext PRIMARY KEY, team text);
        CREATE TABLE hours (email extensions.citext, worked int);
        INSERT INTO people VALUES ('ann@x', 'red'); INSERT INTO hours VALUES ('ann@x', 1), ('Ann@X', 10), (NULL, 100);
        GRANT SELECT ON people, hours TO alice""")
    tables = [table("people", key="email", dimensions=["team"]), table("hours", metrics=["total = sum(worked)"])]
    analyst(db.postgres, {"tables": tables, "relationships": [link("hours.email", "people.email")]})
    db.postgres.grant("agent", "analyst", "alice")
    for session in (db.postgres, db.alice):  # Alice may not use the extension's schema.
        assert compiled(session, metrics=["total"], dimensions=["team"]) == [["red", "11"], [None, "100"]]
        assert compiled(session, metrics=["total"], filters=[{"name": "hours.email", "values": ["ANN@x"]}]) == [["11"]]
    analyst(db.postgres, tables=["people", "hours"])
    assert compiled(db.postgres, sql="SELECT sum(worked) FROM hours JOIN people USING (email)") == [["11"]]


def test_snowflakes_functions_keep_their_meanings(db, session, tmp_path):
    meanings = {
        "REGEXP_LIKE('123456', '[0-9]{5}')": "false",
        "'12345' RLIKE '[0-9]{5}'": "true",
        "REGEXP_LIKE('ab', 'a|b')": "false",
        "REGEXP_LIKE('AB', 'ab', 'i')": "true",
        "GREATEST(clicks, NULL)": None,
        "1 + LEAST(1, GREATEST(2, 3))": "2",
        "GREATEST_IGNORE_NULLS(1, NULL)": "1",
        "SUBSTR('abcdef', 0, 2)": "ab",
        "SUBSTR('abcdef', -2)": "ef",
        "SPLIT_PART('a,b', ',', 0)": "a",
        r"'a\\b' LIKE 'a\\b'": "true",
        r"'a\\b' NOT LIKE 'a\\b'": "false",
        "EXTRACT(second FROM '2024-01-01 10:00:01.5'::timestamp)": "1",
    }
    dimensions = [{"name": f"d{place}", "expr": expr} for place, expr in enumerate(meanings)]
    (tmp_path / "m.json").write_text(json.dumps({"name": "sales", "tables": [table("ads", dimensions=dimensions)]}))
    done = cli("apply", tmp_path / "m.json", "--dialect", "snowflake", "-d", db.url)
    assert (done.returncode, "not translated" in done.stderr) == (0, False), done.stderr
    analyst(session, semantic_model="sales")
    (row,) = compiled(session, dimensions=[each["name"] for each in dimensions])
    assert dict(zip(meanings, row, strict=True)) == meanings


def test_a_chart_has_every_measure_and_plain_years_and_a_table_is_not_said_again(db, session, tmp_path):
    session.do("INSERT INTO ads (clicks, day) VALUES (1, '2025-06-01'), (2, '2026-06-01')")
    verified = {"question": "List them", "sql": "SELECT channel, clicks / 3 AS third FROM ads"}
    analyst(session, ads() | {"verified_queries": [verified]})
    assert (
        cli("ask", "analyst", "clicked and placements by year", "--chart", tmp_path / "c.html", "-d", db.url).returncode
        == 0
    )
    figures = (tmp_path / "c.html").read_text().split("<figure>")[1:]
    texts = [re.findall(r">([^<]+)</text>", figure) for figure in figures]
    assert ["clicked" in texts[0], "placements" in texts[1]] == [True, True]
    assert texts[0][:4] == ["2024", "2025", "2026", "year"]
    printed = cli("ask", "analyst", "List them", "-d", db.url).stdout
    assert "mail" in printed and "channel:" not in printed


def test_a_renamed_column_or_table_is_named_by_the_run(session):
    analyst(session, ads())
    session.do("ALTER TABLE ads RENAME clicks TO taps")
    with raises("55000", "column clicks of public.ads, which was dropped or renamed"):
        ask(session, "clicked")
    session.do(
        "ALTER TABLE ads RENAME taps TO clicks; ALTER TABLE ads ALTER day TYPE timestamp USING day + time '12:00'"
    )
    assert compiled(session, metrics=["clicked"], filters=[{"name": "day", "op": "<=", "values": ["2024-03-03"]}]) == [
        ["14"]
    ]
