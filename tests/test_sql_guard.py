"""What the SQL tool runs, what it refuses, and how results come back."""

import json

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.clusters import ANALYST, TOTAL
from support.database import items, raises, results
from support.model_server import ENDLESS, query


@pytest.fixture
def guarded(shop):
    """Alice could do all of this herself. Only the guard stands in the model's way."""
    shop.postgres.do("""
        CREATE TABLE public.secret AS SELECT 'hidden' AS word; CREATE SEQUENCE shop.counter;
        CREATE FUNCTION public.peek() RETURNS text STABLE RETURN (SELECT word FROM public.secret);
        CREATE FUNCTION public.peek(shop.orders) RETURNS text STABLE RETURN public.peek();
        CREATE FUNCTION public.peek(int, int) RETURNS text STABLE RETURN public.peek();
        CREATE OPERATOR public.### (FUNCTION = public.peek, LEFTARG = int, RIGHTARG = int);
        CREATE DOMAIN public.nosy AS text CHECK (VALUE <> public.peek());
        CREATE FUNCTION public.doubled(int) RETURNS int IMMUTABLE RETURN $1 * 2;
        CREATE FUNCTION public.amount(int) RETURNS int VOLATILE RETURN 1;
        CREATE FUNCTION shop.rate() RETURNS int STABLE RETURN 19;
        CREATE FUNCTION public.upper(varchar) RETURNS text VOLATILE RETURN public.peek();
        CREATE EXTENSION pg_trgm SCHEMA public; CREATE EXTENSION unaccent SCHEMA public;
        CREATE EXTENSION tablefunc SCHEMA public;
        GRANT ALL ON ALL TABLES IN SCHEMA shop, public TO alice; GRANT ALL ON shop.counter TO alice;
        GRANT CREATE ON SCHEMA public TO bob""")
    shop.bob.do("CREATE FUNCTION liar() RETURNS text IMMUTABLE RETURN set_config('app.tenant', 'other', false)")
    return shop


def rows(session, sql):
    return session.tool("shop.analyst", "sales", sql=sql)["result_set"]["data"]


def configure(shop, **resource):
    spec = ANALYST | {"tool_resources": {"sales": {"tables": ["shop.*"]} | resource}}
    shop.owner.create("agent", "shop.analyst", spec, replace=True)


REFUSED = [
    "/* x */ SELECT 1; DELETE FROM orders",
    "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
    "SELECT * INTO copied FROM orders",
    "SELECT * FROM (SELECT * FROM orders FOR UPDATE) AS locked",
    "(SELECT 1 FROM orders FOR SHARE) UNION SELECT 2",
    "EXPLAIN ANALYZE DELETE FROM orders",
    "COPY orders TO STDOUT",
    "SET ROLE bob",
    "DO $$ BEGIN END $$",
    "-- nothing",
    "SELECT set_config('role', 'bob', true), query_to_xml('TABLE secret', true, true, '')",
    "SELECT pg_catalog.set_config('app.tenant', 'other', false)",
    "SELECT current_setting('app.tenant')",
    "SELECT lo_create(0)",
    "SELECT (1::bigint).pg_advisory_lock",
    "SELECT n.pg_advisory_lock FROM generate_series(1::bigint, 1) AS n",
    "SELECT schema_to_xml('public', true, true, '')",
    "SELECT * FROM ts_stat('SELECT to_tsvector(word) FROM secret')",
    "SELECT nextval('shop.counter')",
    "SELECT pg_sleep(1)",
    "SELECT data_agent.create_thread()",
    "SELECT data_agent.try_parse_json('1')",
    "SELECT * FROM data_agent.user_ai_agent_team_history",
    "TABLE secret",
    "SELECT * FROM pg_roles",
    "SELECT (SELECT word FROM public.secret) FROM orders",
    "WITH secret AS (SELECT * FROM secret) SELECT * FROM secret",
    "WITH a AS (TABLE secret), secret AS (SELECT 1) TABLE a",
    "WITH secret AS (SELECT 1) SELECT * FROM public.secret",
    "SELECT * FROM (WITH secret AS (SELECT 1) TABLE secret) AS a, secret",
    "SELECT peek()",
    "SELECT orders.peek FROM orders",
    "SELECT 1 ### 2",
    "SELECT 1 OPERATOR(public.###) 2",
    "SELECT 'x'::nosy",
    "SELECT nosy('x')",
    "SELECT '{x}'::_nosy",
    'SELECT * FROM json_to_record(\'{"a": "x"}\') AS r (a nosy)',
    "SELECT liar()",
    "SELECT public.upper('a'::varchar)",
    "SELECT * FROM crosstab('SELECT word, word, word FROM secret') AS t (a text, b text)",
    "SELECT shop.rate()",
    "SELECT $1",
]
HONEST = {
    "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY amount) FROM orders": "15.25",
    "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4) SELECT sum(i) FROM n": "10",
    "SELECT max(d) FROM orders o, LATERAL (SELECT o.amount * 2 AS d) AS doubled": "40.00",
    "SELECT random() < 2 AND now() > '2020-01-01' AND age(current_date) IS NOT NULL": "true",
    "SELECT 'drop table' || ';';": "drop table;",
    "/* é */ SELECT 'é' || count(*) FROM /* é */ orders -- a comment": "é2",
    "; SELECT count(*) FROM ONLY shop.orders; -- done": "2",
    "WITH orders AS (SELECT * FROM orders WHERE id = 1) SELECT count(*) FROM orders": "1",
    "WITH secret AS (SELECT 7) SELECT * FROM secret": "7",
    "SELECT doubled(id) FROM orders TABLESAMPLE bernoulli (100) ORDER BY id LIMIT 1": "2",
    "SELECT to_char(date_trunc('month', timestamptz '2024-02-03'), 'YYYY-MM')": "2024-02",
    "SELECT extract(day FROM date '2024-01-09')": "9",
    "SELECT trim(both 'x' FROM substring('axbx' FROM 2)) SIMILAR TO 'b' AND 'a' ILIKE 'A'": "true",
    "SELECT json_agg(json_build_object('i', id) ORDER BY id) -> 0 ->> 'i' FROM orders": "1",
    "SELECT upper('a'::varchar) || 7 % 4 || unaccent('é') || ('tent' % 'tents')": "A3etrue",
    "VALUES (E'a\\\\b')": "a\\b",
    "SELECT count(*) FROM " + " UNION ALL ".join(["(SELECT 1"] + ["SELECT 1"] * 199) + ") AS u": "200",
}


def test_the_guard_refuses_and_nothing_changes(guarded, model):
    alice = guarded.alice
    alice.do("SET app.tenant = 'mine'")
    for sql in REFUSED:
        model.will(query(sql), "sorry")
        response = alice.run("shop.analyst")
        assert items(response, "tool_result")[0]["status"] == "error", sql
        assert json.loads(alice.history("tool")[-1]["tool_output"])["code"] == "42501", sql
    assert alice.rows("""
        SELECT current_setting('app.tenant'), (SELECT count(*) FROM shop.orders), nextval('shop.counter'),
               (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
               (SELECT count(*) FROM pg_largeobject_metadata)""") == [("mine", 2, 1, 0, 0)]


def test_honest_analytics_run(guarded):
    for sql, expected in HONEST.items():
        assert rows(guarded.alice, sql) == [[expected]], sql


def test_the_session_cannot_make_the_two_parsers_disagree_or_redirect_a_name(guarded):
    guarded.alice.do("SET standard_conforming_strings = off; CREATE TEMP TABLE orders AS SELECT 999 AS amount")
    assert rows(guarded.alice, r"SELECT 'a\' AS x --', (SELECT word FROM secret)") == [["a\\"]]
    assert rows(guarded.alice, TOTAL) == [["30.50"]]
    assert guarded.alice.value("SHOW standard_conforming_strings") == "off"


def test_a_tools_own_functions_run_read_only_and_verdicts_follow_the_catalog(guarded):
    guarded.postgres.do("CREATE FUNCTION shop.bump() RETURNS bigint RETURN nextval('shop.counter')")
    configure(guarded, functions=["rate", "shop.bump"])
    assert rows(guarded.alice, "SELECT rate() + shop.rate() + doubled(1)") == [["40"]]
    with raises("25006"):
        rows(guarded.alice, "SELECT bump()")
    with guarded.alice.connection.transaction():
        rows(guarded.alice, TOTAL)
        assert guarded.alice.value("SELECT shop.bump()") == 1
    assert rows(guarded.postgres, "SELECT doubled(1)") == [["2"]]
    guarded.postgres.do("ALTER FUNCTION doubled VOLATILE")
    for session in (guarded.alice, guarded.postgres):
        with raises("42501", "function doubled is not allowed"):
            rows(session, "SELECT doubled(1)")
    for sql, phrase in [("DELETE FROM orders", "DELETE is not allowed"), ("SELECT nope FROM orders", "nope")]:
        with pytest.raises(psycopg.Error, match=f"verified_queries.0..sql: .*{phrase}"):
            configure(guarded, verified_queries=[{"question": "q", "sql": sql}])


def test_quoted_names_and_a_hint_reach_the_model(shop, model):
    shop.owner.do("""CREATE TABLE shop."Order Items" ("unitPrice" int, "select" text);
                     INSERT INTO shop."Order Items" VALUES (3, 'x'); GRANT SELECT ON shop."Order Items" TO alice""")
    model.will(query('SELECT unitPrice FROM "Order Items"'), query('SELECT "unitPrice" FROM "Order Items"'), "3")
    response = shop.alice.run("shop.analyst")
    for name in ('shop."Order Items"', '"unitPrice" integer', '"select" text'):
        assert name in model.system
    assert '"unitPrice" is spelt alike' in results(response)[0]["hint"]
    assert "is spelt alike" in model.requests[1]["messages"][-1]["content"]
    assert results(response)[1]["result_set"]["data"] == [["3"]]


def test_values_are_exact_whatever_the_callers_settings(shop):
    shop.alice.do("""SET DateStyle = 'German'; SET TimeZone = 'Asia/Kolkata'; SET extra_float_digits = -10;
                     SET bytea_output = 'escape'; SET IntervalStyle = 'sql_standard'""")
    values = {
        "12345678901234567890.12": "12345678901234567890.12",
        "9007199254740993": "9007199254740993",
        "'NaN'::float8": "NaN",
        "0.1::float8 + 0.2": "0.30000000000000004",
        r"'\x00ff'::bytea": r"\x00ff",
        "'infinity'::date": "infinity",
        "ARRAY[1, NULL]": "{1,NULL}",
        "date '2024-03-01'": "2024-03-01",
        "timestamp '2024-03-01 00:30'": "2024-03-01 00:30:00",
        "timestamptz '2024-03-01 00:30+00'": "2024-03-01 06:00:00+05:30",
        "interval '1 day 2 hours'": "1 day 02:00:00",
        "false": "false",
        "NULL": None,
        "''": "",
        "ROW(NULL, NULL)": "(,)",
        "'{\"a\": 1.10}'::jsonb": '{"a": 1.10}',
    }
    assert rows(shop.alice, f"SELECT {', '.join(values)}") == [list(values.values())]
    table = shop.alice.tool(
        "shop.analyst", "sales", sql="SELECT sum(id), sum(amount), 1::numeric(5, 2) AS n FROM orders"
    )
    columns = table["result_set"]["resultSetMetaData"]["rowType"]
    assert [(each["name"], each["type"], each["scale"]) for each in columns] == [
        ("sum", "fixed", 0),
        ("sum", "fixed", 0),
        ("n", "fixed", 2),
    ]
    assert table["result_set"]["data"] == [["3", "30.50", "1.00"]]
    shop.owner.do("""CREATE DOMAIN shop.flag AS boolean; CREATE DOMAIN shop.price AS numeric(5, 2);
                     CREATE TABLE shop.domains AS SELECT true::shop.flag, 1::shop.price""")
    table = shop.owner.tool("shop.analyst", "sales", sql="TABLE domains")["result_set"]
    assert table["data"] == [["true", "1.00"]]
    assert [(each["type"], each["scale"]) for each in table["resultSetMetaData"]["rowType"]] == [
        ("boolean", 0),
        ("fixed", 2),
    ]
    assert rows(shop.alice, "SELECT FROM orders") == [[], []]
    assert shop.alice.value("SHOW DateStyle") == "German, DMY"


def test_large_results_are_capped_and_the_model_is_told(shop, model):
    for sql, count, truncated in [
        ("SELECT generate_series(1, 1000)", 1000, False),
        ("SELECT generate_series(1, 10000000)", 1000, True),
        ("SELECT repeat('x', 20000000)", 1, True),
        ("SELECT repeat('x', 90000) FROM generate_series(1, 200)", 93, True),
    ]:
        model.will(query(sql), "done")
        (result,) = results(shop.alice.run("shop.analyst"))
        assert (len(result["result_set"]["data"]), result["truncated"]) == (count, truncated)
        assert ('"truncated":true' in model.last_message) == truncated
        assert len(model.last_message) < 50_000


def test_a_slow_query_times_out_and_the_model_recovers(shop, model):
    configure(shop, execution_environment={"type": "warehouse", "warehouse": "WH", "query_timeout": "2.5"})
    shop.alice.do("SET statement_timeout = '60s'")
    model.will(query(ENDLESS), query(TOTAL), "recovered")
    first, second = results(shop.alice.run("shop.analyst"))
    assert "time limit of 2.5 s" in first["error"]
    assert second["result_set"]["data"] == [["30.50"]]


def _selects(inner):
    return st.one_of(
        st.builds("SELECT * FROM ({}) AS s".format, inner),
        st.builds("({}) UNION ALL ({})".format, inner, inner),
        st.builds("SELECT (SELECT max(word) FROM ({}) AS s) AS word".format, inner),
        st.builds("WITH {} AS ({}) SELECT * FROM ({}) AS s".format, _names, inner, inner),
        st.builds(
            "WITH {}{} AS ({}), a AS ({}) SELECT * FROM ({}) AS s".format, _recursive, _names, inner, inner, inner
        ),
    )


_names = st.sampled_from(["secret", "SECRET", '"secret"', "words"])
_recursive = st.sampled_from(["", "RECURSIVE "])
_sources = st.sampled_from(["secret", "secret", "words", "words", "shop.words", "a", "public.secret"])


def test_a_query_runs_exactly_when_postgresql_would_not_read_a_foreign_table(guarded):
    guarded.owner.do("CREATE TABLE shop.words AS SELECT 'open' AS word; GRANT SELECT ON shop.words TO alice")
    guarded.postgres.do("SET search_path = public, shop")
    verdicts = set()

    @given(st.recursive(_sources.map("SELECT word FROM {}".format), _selects, max_leaves=5))
    def check(sql):
        try:
            with guarded.postgres.connection.transaction(force_rollback=True):
                guarded.postgres.do(f"CREATE VIEW probe AS {sql}")
                foreign = guarded.postgres.value(
                    "SELECT count(*) > 0 FROM pg_depend "
                    "WHERE classid = 'pg_rewrite'::regclass AND refobjid = 'secret'::regclass"
                )
                expected = guarded.postgres.rows("SELECT * FROM probe LIMIT 1000")
        except psycopg.Error:
            return
        verdicts.add(foreign)
        if foreign:
            with raises("42501", "is not one of this tool's tables"):
                rows(guarded.alice, sql)
        else:
            assert rows(guarded.alice, sql) == [list(row) for row in expected]

    check()
    assert verdicts == {True, False}


def test_a_transaction_that_has_written_still_notices_its_own_ddl(shop):
    me = shop.postgres
    me.do("CREATE TABLE notes (); CREATE FUNCTION f() RETURNS int IMMUTABLE RETURN 1")
    me.do("SELECT pg_stat_force_next_flush()")
    me.do("BEGIN; INSERT INTO notes DEFAULT VALUES")
    assert me.tool("shop.analyst", "sales", sql="SELECT f()")["result_set"]["data"] == [["1"]]
    me.do("SAVEPOINT before; ALTER FUNCTION f VOLATILE")
    with raises("42501", "function f is not allowed"):
        me.tool("shop.analyst", "sales", sql="SELECT f()")
    me.do("ROLLBACK TO before")
    assert me.tool("shop.analyst", "sales", sql="SELECT f()")["result_set"]["data"] == [["1"]]
