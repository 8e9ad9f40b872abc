"""apply --dialect snowflake: a function keeps its meaning, or its place and a remedy are named."""

import json

import pytest
import yaml

from data_agent.files.applying import apply_files
from data_agent.files.snowflake import translation
from data_agent.problem import Problem
from support.database import cli
from support.semantic import analyst, compiled, rows_of, table

# at is a Sunday in week 52 of ISO year 2022. The values are worked out from Snowflake's reference.
ROW = """(SELECT timestamp '2023-01-01 14:05:09.7' AS at, date '2024-02-29' AS leap, 7 AS n,
  0.5::float AS half, true AS flag, '{"a": {"b": ["x", 2]}, "half": 2.5}'::json AS doc)"""
MEANINGS = {
    "HOUR(at) || ':' || MINUTE(at) || ':' || SECOND(at)": "14:5:9",
    "QUARTER(at) || DAYNAME(at) || MONTHNAME(at)": "1SunJan",
    "DAYOFMONTH(leap) || '/' || DAYOFYEAR(leap) || '/' || DAYOFWEEK(at) || '/' || DAYOFWEEKISO(at)": "29/60/0/7",
    "WEEK(at) || '/' || WEEKISO(at) || '/' || WEEKOFYEAR(at) || '/' || YEAROFWEEK(at)": "52/52/52/2022",
    "DATE_PART(dayofweek, at) || '/' || DATE_PART('doy', leap) || '/' || EXTRACT(yearofweekiso FROM at)": "0/60/2022",
    "DATE_PART(epoch_second, at)": "1672581909",
    "LAST_DAY(leap, 'year') || '/' || LAST_DAY(leap, quarter)": "2024-12-31/2024-03-31",
    "LAST_DAY(leap, week) || '/' || LAST_DAY(at)": "2024-03-03/2023-01-31",
    "ADD_MONTHS(leap, n - 6)::date || '/' || ADD_MONTHS(at, -1)": "2024-03-31/2022-12-01 14:05:09.7",
    "DATE_FROM_PARTS(YEAR(leap), 14, 0)": "2025-01-31",
    "TO_CHAR(at, 'DY DD MON YYYY HH:MI') || TO_VARCHAR(leap, ' MMMM')": "Sun 01 Jan 2023 14:05 February",
    "TO_CHAR(at::date, 'MON YYYY')": "Jan 2023",
    "LPAD(MONTH(leap), 2, '0')": "02",
    "TO_NUMBER('2.5') + TO_DECIMAL('1.256', 10, 2)": "4.26",
    "FLOOR(n + 0.29, 1)::float || '/' || CEIL(-0.29, 1)::float || '/' || TRUNC(1.29::float, 1)": "7.2/-0.2/1.2",
    "CONTAINS('abc', 'b') AND ENDSWITH('abc', 'bc') AND NOT ENDSWITH('abc', 'b') AND EQUAL_NULL(NULL, NULL)": "t",
    r"'a\\b' ILIKE ANY ('x%', 'A\\B') AND NOT 'a' LIKE ALL ('b')": "t",
    "REGEXP_SUBSTR('ab12', '[0-9]+') || INITCAP('a b')": "12A B",
    "TO_BOOLEAN('yes')": "t",
    "doc:a.b[0]::string || doc:a.b[1]::int": "x2",
    "GREATEST(n, NULL)": None,
    "doc['a']['b'][n - 7]::string || GET(doc:a.b, 0)::string || SPLIT('y.z', '.')[0]::string": "xxy",
    "DATEDIFF(month, '2023-01-31', '2023-02-01') || DATEDIFF(day, at, '2023-01-02 01:00')": "11",
    "DATEDIFF(week, at, '2023-01-02') || DATEDIFF(hour, at, '2023-01-01 15:00')": "11",
    "DATE_TRUNC(month, leap) || '/' || DATEADD(day, -1, ADD_MONTHS(leap, 1))": "2024-02-01/2024-03-30",
    "leap - DATE_TRUNC('month', leap)": "28",
    "DATEADD(hour, 1, leap) || '/' || DATEADD(day, 1, at)": "2024-02-29 01:00:00/2023-01-02 14:05:09.7",
    "at - DATEADD(hour, -3, at)": "03:00:00",
    "DATEADD(week, -1, '2024-01-08')::date": "2024-01-01",
    "CONVERT_TIMEZONE('Asia/Tokyo', at)": "2023-01-02 04:05:09.7",  # The session is in New York.
    "TO_TIMESTAMP(n * 3600) || '/' || TO_TIMESTAMP(1000, 3)": "1970-01-01 07:00:00/1970-01-01 00:00:01",
    "DATEDIFF(hour, CURRENT_TIMESTAMP(), SYSDATE()) IN (4, 5)": "t",
    "HOUR(TO_TIMESTAMP('2024-01-02 12:04', 'YYYY-MM-DD HH:MI')) || HOUR(at::timestamp_ltz)": "1214",
    "TO_CHAR(leap, $$MON$$)": "Feb",
    "ROUND(2.5::float) || '/' || 2 * BITOR(n, 8)": "3/30",
    "2.5::float::int || CAST(-half AS BIGINT) || half::smallint || (half + 2)::integer || half::number": "3-1131",
    "(n > 1)::int || flag::int || '2.5'::int || IFF(flag, half, 0)::tinyint || doc:half::int": "11313",
    "40000::smallint || '/' || 16777217::real::int || '/' || LEFT('abc', half::int)": "40000/16777217/a",
    "TO_CHAR(half, 'FM9') || TO_CHAR(half / 2, '99%') || TO_CHAR(half, '9.9')": "1 25% 0.5",
    "INITCAP('o''NEIL-smith')": "O'neil-Smith",
    "INITCAP('call 9081726354')": "Call 9081726354",
    r"'a b' RLIKE LOWER('.*\\bb') AND 'a.\\b' RLIKE LOWER('a[.]\\\\b') AND NOT 'a\nb' RLIKE LOWER('a.b')": "t",
    "CONCAT(n, n + 1, n > 1) || (n || n)": "78true77",
    "SUBSTR('abc', -5, 4) || SUBSTR('abc', 2, -1) || SUBSTR('abc', -2, 1) || SUBSTR('abc', 0, 1)": "ba",
    r"REGEXP_LIKE('a b', '.*\\bb') AND REGEXP_LIKE('a\nb', 'A.b', 'is') AND 'A' RLIKE UPPER('a')": "t",
    r"REGEXP_LIKE('a\nb', 'a.b') OR REGEXP_LIKE('A', 'a', 'ic') OR 'ab' RLIKE 'a' OR 'ab' RLIKE '[.]b'": "f",
    r"REGEXP_COUNT('a\na', '^a', 1, 'm') || REGEXP_INSTR('a1b2', 'b([0-9])', 1, 1, 0, 'e')": "24",
    "REGEXP_SUBSTR('a1b2', '[0-9]', 1, 2) || REGEXP_SUBSTR('a1b3', 'b([0-9])', 1, 1, 'e')": "23",
    r"REGEXP_REPLACE('a1b2', '[0-9]', '<\\0>') || REGEXP_REPLACE('a1b2', '[0-9]', 'x', 1, 2)": "a<1>b<2>a1bx",
}
AGGREGATES = {
    "MODE(v)": "2",
    "MAX_BY(k, v) || MIN_BY(k, v)": "da",
    "APPROX_COUNT_DISTINCT(v)": "3",
    "APPROX_PERCENTILE(v, 0.5)": "2",
    "MAX(v::int) || (MAX(v) / 2)::int": "53",
    "MAX(part)::float": "0.5",
    "LISTAGG(IFF(v > 9, k, NULL), ',')": "",
}
QUERIES = {
    "SELECT COUNT(*) AS n, v FROM pairs WHERE v < 3 GROUP BY ALL ORDER BY v": [["1", "1"], ["2", "2"]],
    "SELECT k FROM pairs QUALIFY ROW_NUMBER() OVER (ORDER BY k DESC) <= 2 ORDER BY k LIMIT 1": [["d"]],
    "SELECT DISTINCT v FROM pairs QUALIFY ROW_NUMBER() OVER (ORDER BY k) <= 3 ORDER BY v DESC": [["2"], ["1"]],
    "WITH x AS (SELECT * FROM pairs), y AS (SELECT v * 10 AS v FROM x WHERE v > 4) SELECT v FROM y": [["50"]],
    "SELECT MAX(k) FROM other..pairs": [["e"]],
}


def translated(sql):
    text, unknown = translation.translate(
        sql, {"t": {"leap": "date", "at": "timestamp"}, "pairs": {"k": "text", "v": "int4"}}
    )
    assert unknown == []
    return text


def test_functions_give_what_they_give_in_snowflake(db):
    def value(expression, rows):
        return rows_of(db.postgres, f"SELECT {translated(expression)} FROM {rows} AS t")[0][0]

    db.postgres.do("SET timezone = 'America/New_York'")
    assert {expression: value(expression, ROW) for expression in MEANINGS} == MEANINGS
    db.postgres.do("CREATE TABLE pairs (k, v) AS VALUES ('a', 1), ('b', 2), ('c', 2), ('d', 5), ('e', NULL)")
    pairs = f"({translated('SELECT k, v, RATIO_TO_REPORT(v) OVER (ORDER BY k) AS part FROM pairs')})"
    assert {expression: value(expression, pairs) for expression in AGGREGATES} == AGGREGATES
    assert {query: rows_of(db.postgres, translated(query)) for query in QUERIES} == QUERIES


def test_postgresqls_reserved_words_can_be_names(db, tmp_path):
    session = db.postgres
    assert set(session.column("SELECT word FROM pg_get_keywords() WHERE catcode IN ('R', 'T')")) <= translation.RESERVED
    session.do(
        """CREATE TABLE "authorization" ("user", "only", at) AS VALUES ('ann', 3, timestamp '2024-05-01 09:00')"""
    )
    dimensions = ["USER = USER", "H = HOUR(AUTHORIZATION.AT)"]
    spec = {
        "tables": [table("AUTHORIZATION", dimensions=dimensions, metrics=["N = SUM(AUTHORIZATION.ONLY)"])],
        "verified_queries": [{"question": "Who?", "sql": "SELECT MIN(USER) AS WHO FROM AUTHORIZATION"}],
    }
    (tmp_path / "m.json").write_text(json.dumps(spec))
    apply_files(session.connection, [tmp_path / "m.json"], name="sales", dialect="snowflake")
    analyst(session, semantic_model="sales")
    assert compiled(session, metrics=["n"], dimensions=["user", "h"]) == [["ann", "9", "3"]]
    assert "ann" in session.value("SELECT ask('analyst', 'Who?')")


def test_a_verified_query_that_cannot_be_translated_is_left_out_and_named(db, tmp_path):
    db.postgres.do("CREATE TABLE t (a int, tags jsonb)")
    doubling = ", ".join(f"x{n} + x{n} AS x{n + 1}" for n in range(40))
    queries = {
        "SELECT f.value FROM t, LATERAL FLATTEN(input => t.tags) f": "jsonb_array_elements",
        "SELECT HASH(a) FROM t": "hash",
        "SELECT MAX(a) FROM t": None,
        "SELECT TO_CHAR(a, 'XX') FROM t": "use 0, 9, commas and a point",
        "SELECT * FROM SEMANTIC_VIEW(v METRICS t.n)": "SEMANTIC_VIEW",
        "SELECT FROM WHERE (": "cannot be read",
        "SELECT TIME_SLICE(a, 1, 'hour') FROM t": "hour",
        f"SELECT a AS x0, {doubling} FROM t": "use a subquery",
    }
    verified = [{"question": f"q{place}", "sql": sql} for place, sql in enumerate(queries)]
    path = tmp_path / "m.yaml"
    spec = {"name": "m", "tables": [table("t", facts=["a"])], "verified_queries": verified}
    path.write_text(yaml.safe_dump(spec, width=10**6))
    done = cli("apply", path, "--dialect", "snowflake", "-d", db.url)
    assert done.stdout.startswith("created"), done.stderr
    stored = db.postgres.value("SELECT describe('semantic_model', 'm')")["spec"]
    assert [each["question"] for each in stored["verified_queries"]] == ["q2"]
    lines = path.read_text().splitlines()
    for place, cause in enumerate(queries.values()):
        said = [line for line in done.stderr.splitlines() if f"left out: verified_queries[{place}]" in line]
        line = lines.index(f"- question: q{place}") + 2
        assert [cause in each and f"(line {line})" in each for each in said] == ([True] if cause else []), done.stderr
    assert cli("apply", path, "--dialect", "snowflake", "-d", db.url).stdout.startswith("unchanged")
    assert cli("apply", path, "-d", db.url).returncode == 1


@pytest.mark.parametrize(
    ("expr", "remedy"),
    [
        ("(SELECT MAX(value) FROM TABLE(FLATTEN(input => tags)))", "make a view with jsonb_array_elements"),
        ("ROUND(2.5, 0, 'HALF_TO_EVEN')", "compute the value in a view"),
        ("MONTHS_BETWEEN(a, a)", "compute it in a view"),
    ],
)
def test_an_expression_that_cannot_be_translated_gets_its_place_and_a_remedy(db, tmp_path, expr, remedy):
    db.postgres.do("CREATE TABLE t (a date, tags jsonb)")
    path = tmp_path / "m.yaml"
    path.write_text(yaml.safe_dump({"name": "m", "tables": [table("t", facts=["a", f"x = {expr}"])]}))
    refused = cli("apply", path, "--dialect", "snowflake", "-d", db.url)
    assert refused.returncode == 1
    assert all(phrase in refused.stderr for phrase in ("tables[0].facts[1].expr", "(line 7)", remedy)), refused.stderr


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("version: 2\nmodels: [{name: orders, columns: []}]", "a dbt file"),
        ("semantic_models: [{name: orders, model: ref('orders')}]", "a dbt file"),
        ("metrics: [{name: revenue, type: simple}]", "a dbt file"),
        ("name: shop\nprofile: shop\nmodels: {shop: {+materialized: view}}", "a dbt file"),
        ("version: '0.1'\nsemantic_model: [{name: shop, datasets: []}]", "an Open Semantic Interchange file"),
        ("name: shop\ndatasets: [{name: orders, source: a.b}]\nmetrics: []", "an Open Semantic Interchange file"),
    ],
)
def test_another_tools_file_is_named(tmp_path, text, name):
    (tmp_path / "other.yml").write_text(text)
    with pytest.raises(Problem, match=f"other.yml is {name}") as caught:
        apply_files(None, [tmp_path / "other.yml"])
    assert "data-agent draft" in caught.value.remedy
