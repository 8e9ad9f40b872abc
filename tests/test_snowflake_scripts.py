"""apply reads CREATE AGENT and CREATE SEMANTIC VIEW from Snowflake's set-up scripts."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_agent.files import exporting
from data_agent.files.applying import apply_files
from data_agent.files.snowflake import script, statements
from data_agent.problem import Problem
from data_agent.sandbox import sample
from support.database import cli
from support.semantic import analyst, compiled

TABLES = """
CREATE SCHEMA ferry;
CREATE TABLE ferry.port (id int PRIMARY KEY, name text, comment text);
CREATE TABLE ferry.crossing (id int PRIMARY KEY, port_id int, sailed date, fare int, "user" text);
INSERT INTO ferry.port VALUES (1, 'Oban', 'busy'), (2, 'Uig', NULL);
INSERT INTO ferry.crossing VALUES
  (1, 1, '2023-05-01', 1000, 'a'), (2, 1, '2024-05-01', 2550, 'b'), (3, 2, '2024-06-01', 400, 'b');
"""
SETUP = r"""/* Ferries; run once. Don't
   CREATE AGENT in_a_comment FROM SPECIFICATION $$ $$; */
!set variable_substitution=true
use role SYSADMIN;
set home = 'Harbour';
USE DATABASE IDENTIFIER($home); use schema "FERRY";
CREATE USER loader PASSWORD = 'hunter2';
PUT file:///tmp/*.csv @~/in/*;
DROP TABLE ferry.port;
INSERT INTO ferry.port VALUES (3, 'it''s; \'here', '--');
INSERT INTO ferry.port VALUES (4, $$;$$, NULL);
GRANT
  CREATE AGENT ON SCHEMA ferry TO ROLE builder;

CREATE OR REPLACE SECURE AGENT "Clerk"
  WITH PROFILE = '{"display_name": "The clerk"}'
  COMMENT = $$Knows what's sailing$$
  FROM SPECIFICATION
  $$
  instructions:
    response: "Be brief; -- and kind"
  tools:
    - tool_spec: {type: cortex_analyst_text_to_sql, name: sales}
  tool_resources:
    sales: {semantic_view: '"HARBOUR"."FERRY"."CROSSINGS"'}
  $$;
GRANT USAGE ON AGENT "Clerk" TO ROLE PUBLIC  // No semicolon.

create or replace semantic view crossings
  tables (
    trips as HARBOUR.FERRY.CROSSING primary key (ID) with synonyms = ('sailings') comment = 'One a row',
    port primary key (id) with tag (a.b.owner = 'ops')
  )
  relationships (trips (port_id) references port)
  facts (
    trips.fare as fare / 100 comment 'In pounds', -- The base column holds pence.
    private trips.with_tax as fare * 1.2
  )
  dimensions (
    trips.sailed as trips.sailed,
    trips.month as date_trunc(month, sailed),
    trips.user as user,
    port.name as "NAME" with synonyms ('harbour') sample_values ('Oban') is_enum,
    port.is_busy labels = (filter) as id > 0 and comment = 'busy' comment = 'Crowded'
  )
  metrics (
    trips.takings as sum(fare) with synonyms = ('revenue'),
    trips.taxed as sum(with_tax),
    tax as trips.taxed - trips.takings
  )
  comment = 'Ferry crossings'
  ai_sql_generation 'Round to pence.'
  ai_verified_queries (
    users as (question 'Who sailed?' verified_at 1 onboarding_question true
              sql 'SELECT LISTAGG(DISTINCT user, '','') WITHIN GROUP (ORDER BY user) AS who FROM __trips')
  )
  copy grants
"""


@pytest.fixture
def ferry(db):
    db.postgres.do(TABLES)
    return db


@pytest.fixture
def apply(ferry, tmp_path):
    def apply(text, **options):
        path = tmp_path / "setup.sql"
        path.write_text(text)
        return apply_files(ferry.postgres.connection, [path], **options)

    return apply


def spec_of(db, kind, name):
    return db.postgres.value("SELECT describe(%s, %s)", kind, name)["spec"]


def numbers(rows):
    return [
        [cell if cell is None or not cell.replace(".", "").isdigit() else float(cell) for cell in row] for row in rows
    ]


def test_a_set_up_script_loads_and_its_other_statements_are_listed_and_not_run(ferry, tmp_path):
    (tmp_path / "setup.sql").write_text(SETUP)
    done = cli("apply", tmp_path / "setup.sql", "-d", ferry.url)
    assert done.stdout == 'created   semantic model ferry.crossings\ncreated   agent ferry."Clerk"\n', done.stderr
    skipped = [line.split("setup.sql, ")[1] for line in done.stderr.splitlines() if line.startswith("skipped")]
    assert skipped == [
        "line 3: !set",
        "line 4: use role SYSADMIN",
        "line 5: set home",
        "line 7: CREATE USER loader",
        "line 8: PUT file",
        "line 9: DROP TABLE ferry.port",
        "line 10: INSERT INTO ferry.port (2 statements)",
        "line 12: GRANT CREATE AGENT ON SCHEMA ferry",
        "line 27: GRANT USAGE ON AGENT; use data_agent.grant_usage",
    ]
    session = ferry.postgres
    assert session.value("SELECT count(*) FROM ferry.port") == 2
    agent = spec_of(ferry, "agent", 'ferry."Clerk"')
    assert (agent["comment"], agent["profile"]) == ("Knows what's sailing", {"display_name": "The clerk"})
    assert agent["instructions"] == {"response": "Be brief; -- and kind"}

    def ask(question):
        return session.value("""SELECT ask('ferry."Clerk"', %s)""", question)

    assert "29.5" in ask("revenue in 2024")
    assert "a,b" in ask("Who sailed?")
    found = session.tool('ferry."Clerk"', "sales", metrics=["takings", "tax"], filters=[{"name": "is_busy"}])
    assert numbers(found["result_set"]["data"]) == [[35.5, 7.1]]  # with_tax uses the fact, in pounds, as in Snowflake.

    assert cli("apply", "-", "-d", ferry.url, input=SETUP).stdout.count("unchanged") == 2
    exported = cli("export", "-d", ferry.url).stdout
    assert cli("apply", "-", "-d", ferry.url, input=exported).stdout.count("unchanged") == 2


def test_the_manuals_script_gives_what_it_shows(db):
    page = (Path(__file__).parent.parent / "docs/from-snowflake.md").read_text()
    text, shown = (page.split(f"```{fence}\n")[1].split("```")[0] for fence in ("snowflake", "console"))
    sample.stock(db.postgres.connection)
    done = cli("apply", "-", "-d", db.url, input=text)
    assert (done.stderr + done.stdout).replace("standard input", "setup.sql") == shown.partition("\n")[2]
    assert "133" in db.postgres.value("SELECT ask('shop.reporter', 'Sales in Europe in 2023')")


def agent(name, words="", comment=""):
    return f"CREATE {words.format('AGENT') or 'AGENT'} {name} COMMENT = '{comment}' FROM SPECIFICATION $$ $$;\n"


def test_names_and_repeats_mean_what_they_mean_in_snowflake(ferry, apply):
    changes = apply(
        agent("no_use")
        + "CREATE SCHEMA IF NOT EXISTS old.ferry;"
        + agent("made_current", comment="first")
        + agent("OLD.FERRY.MADE_CURRENT", "OR REPLACE {}", "second")
        + agent("made_current", "{} IF NOT EXISTS", "third")
        + "USE DATABASE other;"
        + agent("in_public")
        + "USE SCHEMA &unknown;"
        + agent("old..short")
        + "CREATE PROCEDURE p() RETURNS int AS BEGIN IF (true) THEN BEGIN SELECT 1; END; END IF;\n"
        + agent("inside")
        + "END; BEGIN; USE old.ferry;"
        + agent("IDENTIFIER('\"LAST\"')")
    )
    assert [change.name for change in changes] == [
        *("public.no_use", "ferry.made_current", "public.in_public", "public.short", "ferry.last")
    ]
    assert spec_of(ferry, "agent", "ferry.made_current") == {"comment": "second"}
    (kept,) = apply(agent("ferry.made_current", "{} IF NOT EXISTS", "fourth"))
    assert (kept.action, spec_of(ferry, "agent", "ferry.made_current")) == ("unchanged", {"comment": "second"})
    assert "IF NOT EXISTS" in kept.notices[0]


def test_tables_of_one_name_in_two_databases_do_not_become_one(ferry, tmp_path):
    view = "CREATE SEMANTIC VIEW {0}.ferry.{0} TABLES (p AS {0}.ferry.port) DIMENSIONS (p.name AS name) {1};"
    query = "AI_VERIFIED_QUERIES (q AS (QUESTION 'Ports?' SQL 'SELECT COUNT(*) FROM clean.ferry.port'))"
    (tmp_path / "1.sql").write_text(view.format("raw", query))
    done = cli("apply", tmp_path, "-d", ferry.url)
    assert "left out" in done.stderr and "clean.ferry.port is in another database" in done.stderr
    assert spec_of(ferry, "semantic_model", "ferry.raw")["verified_queries"] == []
    assert "would be one table here" in cli("apply", tmp_path, "-d", ferry.url, "--map-database", "clean").stderr

    (tmp_path / "1.sql").write_text(view.format("raw", ""))
    (tmp_path / "2.sql").write_text(view.format("clean", ""))
    refused = cli("apply", tmp_path, "-d", ferry.url)
    assert refused.returncode == 1 and "2.sql" in refused.stderr and "would be one table here" in refused.stderr


def test_a_folder_of_scripts_shares_its_databases_and_another_needs_mapping(ferry, tmp_path):
    view = "CREATE SEMANTIC VIEW sales.ferry.v TABLES (p AS {}.ferry.port) DIMENSIONS (p.name AS name);"
    specification = {"tools": [{"tool_spec": {"type": "sql", "name": "s"}}]}
    specification["tool_resources"] = {"s": {"semantic_view": "SALES.FERRY.V"}}
    (tmp_path / "1_tables.sql").write_text("CREATE TABLE t (a int);")
    (tmp_path / "2_agent.SQL").write_text(f"create agent ai.public.a from specification '{json.dumps(specification)}'")
    (tmp_path / "3_view.sql").write_text(view.format("raw"))
    refused = cli("apply", tmp_path, "-d", ferry.url)
    assert "3_view.sql, line 1: semantic model ferry.v: table p:" in refused.stderr
    assert "--map-database" in refused.stderr
    assert cli("apply", tmp_path, "-d", ferry.url, "--map-database", "RAW").stdout.count("created") == 2

    (tmp_path / "b.yaml").write_text("{kind: agent, name: b, spec: {}}")
    beside_yaml = cli("apply", tmp_path, "-d", ferry.url)
    assert beside_yaml.stdout == "created   agent public.b\n"
    assert "3_view.sql was not read" in beside_yaml.stderr and "1_tables" not in beside_yaml.stderr


def test_what_snowsight_keeps_in_the_extension_and_yaml_in_a_call_are_read(ferry, apply):
    trips = {
        "name": "CROSSING",
        "time_dimensions": [{"name": "MONTH", "sample_values": ["2024-05-01"]}],
        "filters": [{"name": "dear", "expr": "IFF(fare > 900, TRUE, FALSE)"}],
    }
    query = {"name": "q", "question": "How dear?", "sql": "SELECT\n MAX(fare) AS top FROM crossing"}
    extension = {"tables": [trips], "verified_queries": [query], "custom_instructions": "Be exact.", "novelty": 1}
    literal = json.dumps(extension).replace("\\", "\\\\")
    warnings = []
    apply(
        f"""create or replace semantic view ferry.dumped
        tables (CROSSING) facts (CROSSING.FARE as FARE)
        dimensions (CROSSING.SAILED as SAILED, CROSSING.MONTH as DATE_TRUNC('MONTH', SAILED))
        max_staleness = 120 with extension (CA='{literal}');
        CALL SYSTEM$CREATE_SEMANTIC_VIEW_FROM_YAML('db.ferry', $$ {{name: only_checked}} $$, TRUE);
        CALL SYSTEM$CREATE_SEMANTIC_VIEW_FROM_YAML('db.ferry', $$
          name: CALLED
          tables:
            - name: port
              base_table: {{database: DB, schema: FERRY, table: PORT}}
              dimensions: [{{name: said, expr: "NVL(comment, '')"}}]
        $$);""",
        warn=warnings.append,
    )
    spec = spec_of(ferry, "semantic_model", "ferry.dumped")
    (table,) = spec["tables"]
    assert [(each["name"], each["sample_values"]) for each in table["time_dimensions"]] == [("month", ["2024-05-01"])]
    assert spec["custom_instructions"] == "Be exact."
    assert [warning.split("line 4: ")[1].split()[0] for warning in warnings] == ["MAX_STALENESS", "novelty"]
    analyst(ferry.postgres, semantic_model="ferry.dumped")
    assert compiled(ferry.postgres, metrics=["sum(fare)"], filters=[{"name": "dear"}]) == [["3550"]]
    assert "2550" in ferry.postgres.value("SELECT ask('analyst', 'How dear?')")
    analyst(ferry.postgres, semantic_model="ferry.called")
    assert compiled(ferry.postgres, dimensions=["said"]) == [[""], ["busy"]]


def test_a_query_is_a_table_and_columns_reach_related_tables(ferry, apply):
    apply("""USE old.ferry;
        CREATE SEMANTIC VIEW public.v
        TABLES (port PRIMARY KEY (id), latest AS (
          WITH known AS (SELECT * FROM crossing WHERE port_id IN (SELECT id FROM OLD.FERRY.PORT))
          SELECT id, port_id, sailed, IFF(fare > 500, fare, 0) AS paid FROM known
          QUALIFY ROW_NUMBER() OVER (PARTITION BY port_id ORDER BY sailed DESC) = 1) PRIMARY KEY (id))
        RELATIONSHIPS (latest (port_id) REFERENCES port)
        FACTS (latest.paid AS paid, port.paid_here AS SUM(latest.paid))
        DIMENSIONS (port.name AS name, latest.harbour AS UPPER(port.name), latest.sailed AS sailed)
        METRICS (latest.takings AS SUM(paid), port.most AS MAX(paid_here))""")
    analyst(ferry.postgres, semantic_model="v")
    assert compiled(ferry.postgres, metrics=["takings"], dimensions=["harbour"], order_by=["harbour"]) == [
        ["OBAN", "2550"],
        ["UIG", "0"],
    ]
    assert compiled(ferry.postgres, metrics=["most"]) == [["2550"]]
    assert "2550" in ferry.postgres.value("SELECT ask('analyst', 'takings in 2024')").replace(",", "")


def test_the_stored_columns_decide_what_a_name_means_and_whether_it_is_a_date(ferry, apply):
    apply("""USE old.ferry;
        CREATE SEMANTIC VIEW public.v
        TABLES (crossing, dear AS (SELECT fare / 100 AS fare FROM crossing WHERE fare > 500))
        DIMENSIONS (crossing.day AS sailed, crossing.month AS DATE_TRUNC(month, day))
        METRICS (dear.takings AS SUM(fare), crossing.due AS MAX(DATEADD(day, 30, sailed)));
        CALL SYSTEM$CREATE_SEMANTIC_VIEW_FROM_YAML('old.public', $$
          name: CALLED
          tables:
            - name: TRIPS
              base_table: {schema: FERRY, table: CROSSING}
              facts: [{name: FARE, expr: FARE / 100}, {name: DOUBLED, expr: fare * 2}]
        $$, create_or_alter => TRUE)""")
    analyst(ferry.postgres, semantic_model="v")
    assert numbers(compiled(ferry.postgres, metrics=["takings"])) == [[35.5]]
    by_month = compiled(ferry.postgres, metrics=["due"], dimensions=["crossing.month"], order_by=["due"])
    assert by_month[0] == ["2023-05-01", "2023-05-31"]
    analyst(ferry.postgres, semantic_model="called")
    assert numbers(compiled(ferry.postgres, metrics=["sum(doubled)"])) == [[79]]


def test_statements_are_found_without_semicolons_and_after_an_invisible_mark():
    found = script.read(
        "USE ROLE builder\nUSE SCHEMA ferry\nCREATE TASK t AS\n"
        + agent("in_a_task")
        + "GRANT USAGE,\nCREATE TABLE ON SCHEMA s TO ROLE r WITH\nGRANT OPTION\n"
        + agent("first").replace(";", "")
        + "CREATE ROW ACCESS POLICY own AS (who text) RETURNS boolean -> false;\n\ufeff"
        + agent("second"),
        "f",
    )
    assert [entry.name for entry in found.entries] == ["ferry.first", "ferry.second"]
    assert [each.summary.split()[1] for each in found.skipped] == ["ROLE", "TASK", "USAGE", "ROW"]
    assert "row security" in found.skipped[-1].advice


def test_no_secret_of_another_statement_is_shown():
    secrets = """
        create user u password "hunter2"; ALTER USER u SET PASSWORD = hunter2; SET key = 'hunter2';
        CREATE SECRET s TYPE = GENERIC_STRING SECRET_STRING = $$hunter2$$; DECLARE pin INT DEFAULT 424242;
        CREATE STAGE s URL = 's3://b' CREDENTIALS = (AWS_SECRET_KEY = 'hunter2'); COPY INTO t FROM s3://b?hunter2;
        !system login hunter2
    """
    shown = [str(each) for each in script.read(secrets, "f").skipped]
    with pytest.raises(Problem, match="expected a semicolon") as caught:
        script.read("CREATE AGENT a FROM SPECIFICATION $$ $$ 'hunter2'", "f")
    assert len(shown) == 8
    assert [line for line in (*shown, str(caught.value)) if "hunter2" in line or "424242" in line] == []


def view(clauses, tables="t AS ferry.crossing PRIMARY KEY (id), p AS ferry.port"):
    return f"CREATE SEMANTIC VIEW v TABLES ({tables})\n{clauses};"


MISTAKES = [
    ("SELECT 1;\nSELECT 'open;\n", 2, "this ' is never closed"),
    ("\nCREATE AGENT a FROM SPECIFICATION $$ tools: []", 2, "this $$ is never closed"),
    ("\n/* open", 2, "this /* is never closed"),
    ("\nBEGIN SELECT 1;", 2, "this BEGIN has no END"),
    ("CREATE AGENT a\nCOMENT = 'x' FROM SPECIFICATION $$ $$", 2, "but found COMENT"),
    ("CREATE AGENT a\nCOMMENT = 'x';", 2, "the statement ends"),
    ("CREATE AGENT a FROM SPECIFICATION $$ $$\nCOMMENT = 'x'", 2, "expected a semicolon"),
    ("\nCREATE OR REPALCE AGENT a FROM SPECIFICATION $$ $$", 2, "does not begin as one"),
    (view("", "a AS raw.ferry.port,\nb AS clean.ferry.port"), 2, "would be one table here"),
    (view("", "a AS raw.ferry.port,\nb AS (SELECT * FROM clean..port)"), 2, "clean.public.port is in another database"),
    (
        "USE DATABASE raw; USE clean.ferry;" + view("", "a AS raw.ferry.port,\nb AS (SELECT * FROM port)"),
        2,
        "raw.ferry.port and clean.ferry.port would be one table here",
    ),
    ("\nCREATE TEMP AGENT a FROM SPECIFICATION $$ $$", 2, "TEMPORARY"),
    ("\nCREATE AGENT <% db %>.s.a FROM SPECIFICATION $$ $$", 2, "<% db %> is a placeholder"),
    ("\nUSE SCHEMA {{ schema }};\nCREATE AGENT a FROM SPECIFICATION $$ $$", 2, "{{ schema }} is a placeholder"),
    ("SET s = 'a'; SET s = $s || 'b';\nCREATE AGENT IDENTIFIER($s) FROM SPECIFICATION $$ $$", 2, "does not set $s"),
    ("CREATE AGENT a FROM SPECIFICATION\n$$\ntools: [\n  a: b: c\n$$", 4, "not valid YAML"),
    ("CREATE AGENT a FROM SPECIFICATION\n$$ words $$", 2, "must be one mapping"),
    ("CREATE AGENT a FROM SPECIFICATION\n$$\ntools: []\nmodles: {}\n$$", 4, 'did you mean "models"'),
    ("\nCREATE AGENT nowhere.a FROM SPECIFICATION $$ $$", 2, 'schema "nowhere" does not exist'),
    (view("DIMENSIONS (\nt.a AS fare\nt.b AS id)"), 3, "dimension t.a", "cannot be read"),
    (view("DIMENSIONS (t.a AS fare COMMENT = 'x'\nt.b AS id)"), 3, "expected a comma or )"),
    (view("DIMENSIONS (\nt.a AS , t.b AS id)"), 3, "expected an expression"),
    (view("DIMENSIONS (\nt.a AS abs((fare"), 3, "never closed"),
    (view("DIMENSIONS (\ntt.a AS fare)"), 3, 'TABLES has no tt; did you mean "t"'),
    (view("DIMENSIONS (\na AS fare)"), 3, "belongs to no table"),
    (view("DIMENSIONS (t.day AS sailed, t.a AS id,\nt.b AS fair)"), 3, "dimension t.b", 'did you mean "fare"'),
    (view("FACTS (\nt.a AS TRY_CAST(user AS int))"), 3, "fact t.a", "TRY_CAST"),
    (view("FACTS (\nt.all_fares AS SUM(fare))"), 3, "fact t.all_fares", "must be a metric"),
    (view("FACTS (\na AS COUNT(t.id) FIXED DIMENSIONS (p.id))"), 3, "level-of-detail"),
    (view("\nVARIABLES (least int DEFAULT 1)"), 3, "VARIABLES is not supported"),
    (view("RELATIONSHIPS (\nt (port_id) REFERENCES p)"), 3, "no one key"),
    (view("RELATIONSHIPS (\np (id, name) REFERENCES t)"), 3, "2 columns of p and 1 of t"),
    (view("RELATIONSHIPS (\np (nothing) REFERENCES t)"), 3, "relationship p (nothing) to t"),
    (view("METRICS (\nt.m USING (no_way) AS COUNT(*))"), 3, "metric t.m", "no_way"),
    (view("\nMEASURES (t.m AS COUNT(*))"), 3, "expected TABLES, RELATIONSHIPS", "found MEASURES"),
    (view("", "ferry.port,\nother.port"), 2, "two tables named port"),
    (view("", '\nferry."a\0"'), 2, "cannot be a name"),
    (view("", "\nferry.gone"), 2, "table gone", "does not exist"),
    (view("", "\nq AS (SELECT * FROM port)"), 2, "table q", "port does not exist"),
    (view("", "\nq AS (SELECT f.value FROM ferry.port, LATERAL FLATTEN(name) f)"), 2, "table q: FLATTEN"),
    (view("FACTS (\nt.a AS " + "DIV0(1, " * 40 + "1" + ")" * 40 + ")"), 3, "nested too deeply"),
    (view("FACTS (\nt.a AS " + "(" * 5000 + "1" + ")" * 5000 + ")"), 3, "nested too deeply"),
    (view("FACTS (\nt.a AS " + "DATE(" * 30 + "sailed" + ")" * 30 + ")"), 3, "fact t.a"),
    (view("FACTS (\nt.a AS '" + "x" * 200_000 + "')"), 3, "longer than 100 KB"),
    ("\n" + view("COMMENT = '" + "x" * 2**20 + "'"), 2, "larger than 1 MB"),
]


def test_a_mistake_names_its_file_line_and_remedy_and_changes_nothing(ferry, apply):
    for text, line, *phrases in MISTAKES:
        with pytest.raises(Problem) as caught:
            apply("CREATE SEMANTIC VIEW good TABLES (ferry.port) DIMENSIONS (port.id AS id); " + text)
        said = str(caught.value)
        assert "setup.sql, line " in said and f"line {line}" in said and caught.value.remedy, said
        assert all(phrase in said for phrase in phrases), said
    with pytest.raises(Problem, match="holds no CREATE AGENT or CREATE SEMANTIC VIEW"):
        apply("EXECUTE IMMEDIATE 'CREATE AGENT a FROM SPECIFICATION $$ $$';")
    with pytest.raises(Problem, match="is a dbt model"):
        apply("{{ config(materialized='semantic_view') }} TABLES ({{ ref('port') }})")
    assert exporting.stored(ferry.postgres.connection) == []


# A script is put together from pieces whose ends are known, and must come apart at the same places.
INSIDE = st.lists(st.sampled_from([";", "'", '"', "--", "//", "/*", "\\", "\n", "é", " ", "\nCREATE AGENT a "])).map(
    "".join
)
PIECE = st.one_of(
    st.sampled_from(["x", "a$b", "1/2", "-1", "(", "t.begin", "end", "$v"]),
    INSIDE.map(lambda text: "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"),
    INSIDE.map(lambda text: "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"),
    INSIDE.map(lambda text: '"' + text.replace('"', '""') + '"'),
    INSIDE.map(lambda text: f"$${text}$$"),
    INSIDE.map(lambda text: f"/* {text.replace('/', '')} */"),
    INSIDE.map(lambda text: "--" + text.replace("\n", " ") + "\n"),
)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(PIECE, max_size=5).map(lambda pieces: " ".join(["SELECT", *pieces])), max_size=5))
def test_a_script_comes_apart_where_it_was_put_together(written):
    found = list(statements.split(";\n".join(written), "f"))
    assert [each.text for each in found] == written
    assert [each.line for each in found] == [
        1 + sum(text.count("\n") + 1 for text in written[:n]) for n in range(len(written))
    ]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.data())
def test_a_damaged_script_is_read_or_refused_with_a_line(data):
    words = SETUP.split(" ")
    for _ in range(data.draw(st.integers(1, 3))):
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(st.sampled_from(["", "(", ")", ",", ".", *words]))
    try:
        found = script.read(" ".join(words), "f.sql")
    except Problem as problem:
        assert str(problem).startswith("f.sql, line ") and problem.remedy
    else:
        assert all(entry.source.startswith("f.sql, line ") for entry in found.entries)
