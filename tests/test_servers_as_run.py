"""Servers with other settings, encodings, extensions and functions than a fresh one has."""

from importlib.metadata import version

import psycopg
import pytest

from data_agent.installer import server
from data_agent.installer.install import install
from data_agent.problem import Problem
from support import clusters
from support.database import Database, answer, cli, raises, results
from support.model_server import answers_with, call, shout
from support.semantic import analyst, compiled, table

AGENT = "shop.analyst"


def with_tools(session, *functions):
    for name in functions:
        session.create("tool", name, {"function": name, "approval": "none"})
    session.create("agent", "worker", {"tools": list(functions)})


def test_a_parser_that_another_function_imported_is_refused(shop):
    importer = """
        DO LANGUAGE plpython3u $$
        import glob, sys
        sys.path += glob.glob("data_agent/w*")
        import pglast.parser
        $$""".replace("\n        ", "\n")
    session = shop.connect()
    session.do(importer)
    with raises("55000", "another function has imported pglast"):
        session.tool(AGENT, "sales", sql="SELECT 1")


def test_a_function_named_like_newer_syntax_is_refused(shop):
    for name, arguments in {
        "json_value": "'1', '$'",
        "json_query": "'1', '$'",
        "json_exists": "'1', '$'",
        "json_scalar": "'1'",
        "json_serialize": "'1'",
        "json_array": "'1'",
        "json_arrayagg": "'1'",
        "merge_action": "",
    }.items():
        types = ", ".join(["text"] * (arguments.count("'") // 2))
        shop.postgres.do(f"""CREATE FUNCTION public."{name}"({types}) RETURNS text VOLATILE RETURN 'ran'""")
        with raises("42501", f"function {name} is not allowed"):
            shop.alice.tool(AGENT, "sales", sql=f"SELECT {name.upper()} /* ( */ ({arguments})")


def test_everything_works_under_a_publication_for_all_tables(shop, model):
    shop.postgres.do("CREATE PUBLICATION everything FOR ALL TABLES")
    model.otherwise = "So."
    service = {"table": "orders", "id_column": "id", "text_columns": "seller"}
    shop.owner.create("search_service", "shop.sellers", service)
    shop.owner.do("UPDATE shop.orders SET seller = 'bob'")
    shop.alice.run(AGENT, thread=True)
    without_identity = """
        SELECT relname FROM pg_class AS c WHERE relnamespace = 'data_agent_internal'::regnamespace AND relkind = 'r'
        AND relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"""
    assert shop.postgres.column(without_identity) == []
    shop.owner.do("SELECT revoke_usage('agent', 'shop.analyst', 'alice')")
    with raises("42704"):
        shop.alice.run(AGENT)
    install(shop.url)
    shop.admin.do("SELECT erase_role_content('alice')")
    shop.admin.do("CALL purge_history(interval '0')")
    shop.owner.do("SELECT drop_agent('shop.analyst'), drop_search_service('shop.sellers')")


def test_an_administrator_can_deal_with_what_a_dropped_role_owned(private_shop, model):
    db = private_shop
    model.otherwise = "So."
    for name in ("shop.spare", "shop.third"):
        db.owner.create("agent", name, {})
    db.owner.run("shop.spare")
    with raises("42704"):
        db.admin.do("SELECT drop_agent('shop.spare')")
    with raises("42501", "must be a member"):
        db.owner.do("SELECT set_owner('agent', 'shop.spare', 'postgres')")
    db.close()
    db.postgres.do("REASSIGN OWNED BY owner TO postgres; DROP OWNED BY owner; DROP ROLE owner")
    doctor = cli("doctor", "--no-call-models", "-d", db.cluster.url(user="admin"))
    assert doctor.returncode == 1
    assert doctor.stdout.count('its owner "owner" was dropped') == 3 and "shop.analyst" in doctor.stdout

    with raises("42501"):
        db.alice.do("SELECT set_owner('agent', 'shop.analyst', 'alice')")
    db.admin.do("SELECT set_enabled('agent', 'shop.analyst', false), drop_agent('shop.spare')")
    with raises("55000", "is disabled"):
        db.alice.run(AGENT)
    db.admin.do("SELECT set_owner('agent', 'shop.analyst', 'bob')")
    db.bob.do("SELECT set_enabled('agent', 'shop.analyst', true)")
    assert answer(db.alice.run(AGENT)) == "So."

    with raises("42704", "no dropped role"):
        db.admin.do("SELECT reassign_dropped_role('alice', 'admin')")
    db.admin.do("SELECT reassign_dropped_role('owner', 'alice')")
    assert db.alice.history("task", "input") == [{"input": "q"}] * 2
    assert cli("doctor", "--no-call-models", "-d", db.url).returncode == 0


def test_doctor_names_what_each_definition_has_lost_and_runs_no_code(db):
    session = db.postgres
    session.do("""
        CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (LIKE a); CREATE TABLE c (LIKE a);
        CREATE TABLE d (LIKE a);
        CREATE TABLE notes (id int PRIMARY KEY, body text, topic text); CREATE SCHEMA side;
        CREATE FUNCTION f() RETURNS int STABLE RETURN 1;
        CREATE FUNCTION trap() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1'""")

    def sql_agent(name, **resource):
        session.create(
            "agent", name, {"tools": [{"tool_spec": {"type": "sql", "name": "t"}}], "tool_resources": {"t": resource}}
        )

    for name in "ab":
        session.create("semantic_model", f"over_{name}", {"tables": [table(name, metrics=["total = sum(n)"])]})
    sql_agent("lists_c", tables=["c"])
    sql_agent(
        "verifies_d", tables=["d"], verified_queries=[{"question": "Sum?", "sql": "SELECT sum(n) s FROM d ORDER BY s"}]
    )
    sql_agent(
        "sound", tables=["notes"], functions=["trap"], verified_queries=[{"question": "?", "sql": "SELECT trap()"}]
    )
    session.create("tool", "calls_f", {"function": "f"})
    session.create("agent", "side.homeless", {})
    session.create("search_service", "found", {"table": "notes", "text_columns": "body", "attributes": "topic"})
    assert "all 8 fit" in cli("doctor", "-d", db.url).stdout
    session.do("""
        ALTER TABLE a RENAME n TO m; ALTER TABLE b ALTER n TYPE text; ALTER TABLE c RENAME TO e; ALTER TABLE d DROP n;
        DROP FUNCTION f; DROP SCHEMA side; ALTER TABLE notes DROP topic;
        CREATE OR REPLACE FUNCTION trap() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1 / 0'""")
    doctor = cli("doctor", "-d", db.url)
    printed = " ".join(doctor.stdout.split())
    assert doctor.returncode == 1 and "sound" not in printed
    for cause in (
        "column n of public.a",
        "b.n was of type integer, and is now of type text",
        "lists table public.c",
        '"Sum?" names column n',
        "public.f(), which no longer exists",
        "its schema was dropped",
        "attribute topic",
    ):
        assert cause in printed


@pytest.mark.parametrize("encoding", ["UTF8", "SQL_ASCII"])
def test_odd_settings_and_encodings_change_nothing(cluster, model, encoding):
    db, maintenance = Database(cluster, f"odd_{encoding.lower()}"), Database(cluster, "postgres")
    maintenance.postgres.do(f"CREATE DATABASE {db.name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    for setting in (
        "quote_all_identifiers = on",
        "array_nulls = off",
        "standard_conforming_strings = off",
        "transform_null_equals = on",
        "bytea_output = escape",
        "client_encoding = UTF8",
    ):
        maintenance.postgres.do(f"ALTER DATABASE {db.name} SET {setting}")
    try:
        install(db.url)
        session = clusters.open_shop(db, model).postgres
        session.do(f"""
            CREATE TABLE notes (id int PRIMARY KEY, title text, body text, day date, label text);
            INSERT INTO notes VALUES (1, 'a' || repeat('é', 1200), 'a' || repeat('日本 tent. ', 15000), '2024-03-31');
            COMMENT ON COLUMN notes.body IS 'a{"é" * 9000}';
            CREATE FUNCTION echo(tags text[], more jsonb[]) RETURNS jsonb STABLE
              RETURN jsonb_build_array(tags, more)""")
        with_tools(session, "echo")
        assert session.tool("worker", "echo", tags=["a", None], more=[None])["result"] == [["a", None], [None]]

        analyst(session, tables=["notes"])
        model.otherwise = answers_with("SELECT body, NULL, title FROM notes")
        (result,) = results(session.run("analyst", thread=True))
        body = ("a" + "日本 tent. " * 15000)[:100_000]
        assert (result["result_set"]["data"], result["truncated"]) == ([[body, None, "a" + "é" * 1200]], True)
        assert "  day date" in model.system
        assert not session.tool(
            "analyst", "sales", sql="SELECT repeat(convert_from(decode('c3a9', 'hex'), 'UTF8'), 99999)"
        )["truncated"]
        assert session.tool("analyst", "sales_values", table="notes", column="title", text="a")["closest"] == [
            "a" + "é" * 199
        ]

        analyst(session, {"tables": [table("notes", time_dimensions=["day"], metrics=["total = sum(id)"])]})
        assert compiled(session, metrics=["total"], time_grain="month") == [["2024-03-01", "1"]]
        session.create("search_service", "found", {"table": "notes", "title_column": "title", "text_columns": "body"})
        assert session.column("SELECT doc_title FROM search('found', 'tent', 1)") == ["a" + "é" * 999]
        model.otherwise = shout
        assert session.rows("CALL fill_column('shop.analyst', 'notes', 'label', 'day::text')")[0][:2] == (1, 0)
        session.do("CALL purge_history(interval '1 day')")
        assert session.history("team", "team_invoker", "dba")[0] == {"team_invoker": "postgres"}
        assert cli("doctor", "--no-call-models", "-d", db.url).returncode == 0
    finally:
        db.close()
        maintenance.postgres.do(f"DROP DATABASE {db.name} WITH (FORCE)")
        maintenance.close()


def test_tools_that_raise_a_cancels_code_start_a_loop_or_use_records(shop, model):
    session = shop.postgres
    session.do("""
        CREATE FUNCTION remote() RETURNS int STABLE LANGUAGE plpgsql AS $$
          BEGIN RAISE 'canceling statement due to statement timeout' USING ERRCODE = '57014'; END $$;
        CREATE FUNCTION looping() RETURNS int STABLE LANGUAGE plpython3u
          AS E'import asyncio\\nreturn asyncio.run(asyncio.sleep(0.01, 7))';
        CREATE PROCEDURE pair(n int, OUT both_of record) LANGUAGE plpgsql AS $$
          BEGIN SELECT n AS one, 1.50 AS other INTO both_of; END $$;
        CREATE TYPE part AS (more jsonb[]); CREATE TYPE parcel AS (more jsonb[], parts part[]);
        CREATE FUNCTION unpack(given parcel) RETURNS int[] STABLE
          RETURN ARRAY[cardinality((given).more), cardinality((given).parts[1].more)]""")
    with_tools(session, "remote", "looping", "pair", "unpack")
    lists = [[1, 2], [3, 4]]
    calls = (
        call("remote"),
        call("looping"),
        call("pair", n=1),
        call("unpack", given={"more": lists, "parts": [{"more": lists}]}),
    )
    model.will(*calls, "So.")
    failed, *others = results(session.run("worker"))
    assert "statement timeout" in failed["error"]
    assert [each["result"] for each in others] == [7, {"both_of": {"one": 1, "other": 1.5}}, [2, 2]]
    analyst(session, tables=["shop.*"], functions=["looping"])
    assert compiled(session, sql="SELECT looping()") == [["7"]]


def test_an_untested_major_version_is_refused(new_database, monkeypatch):
    db = new_database(installed=False)
    monkeypatch.setattr(server, "NEWEST_POSTGRES", db.postgres.connection.info.server_version // 10000 - 1)
    with pytest.raises(Problem, match="was not tested on"):
        install(db.url)
    assert not db.postgres.value("SELECT to_regnamespace('data_agent')")


def test_the_statement_that_sets_the_journals_password_holds_only_a_verifier(db):
    # Without pgaudit, the nearest thing is a setting under which the server would hash a clear password another way.
    role = db.postgres.value("SELECT 'data_agent_journal_' || oid FROM pg_database WHERE datname = current_database()")
    db.postgres.do("SET password_encryption = md5")
    db.postgres.do("SELECT data_agent_internal.call('current_run')")
    db.postgres.do("DO LANGUAGE plpython3u 'from data_agent.runtime.journal import setup; setup.create_login()'")
    verifier = db.postgres.value("SELECT rolpassword FROM pg_authid WHERE rolname = %s", role)
    assert verifier.startswith("SCRAM-SHA-256$4096:")


def test_errors_have_one_line_of_context_and_specs_have_line_numbers(db, tmp_path):
    for sql in (
        "SELECT ask('nobody', 'q')",
        "SELECT drop_agent('nobody')",
        "SELECT data_agent_run('nobody', '{}'::jsonb)",
    ):
        with pytest.raises(psycopg.Error) as caught:
            db.alice.do(sql)
        assert "\n" not in caught.value.diag.context.strip() and "internal" not in caught.value.diag.context
    with pytest.raises(psycopg.Error) as caught:
        db.admin.do("CALL purge_history('7'::text)")
    assert "internal" not in caught.value.diag.context

    spec = "instructions: Be brief.\ntools:\n  - tool_spec:\n      type: sql\n      name: a.b\n"
    spec += "tool_resources:\n  a.b:\n    tables: [nothing]\nbudgte: 1\n"
    with raises("22023", "nothing does not exist (line 8)", "(line 9)"):
        db.postgres.create("agent", "faulty", spec)
    entry = "".join(f"  {line}\n" for line in spec.splitlines())
    (tmp_path / "a.yaml").write_text(
        f"{{kind: agent, name: fine, spec: {{}}}}\n---\nkind: agent\nname: faulty\nspec:\n{entry}"
    )
    printed = " ".join(cli("apply", tmp_path / "a.yaml", "-d", db.url).stderr.split())
    assert "nothing does not exist (line 13)" in printed and "(line 14)" in printed
    assert cli("--version").stdout == f"data-agent {version('pg-data-agent')}\n"
