"""Creating semantic models, and SQL over their logical tables."""

import json

import pytest

from support.database import answer, raises, results
from support.model_server import call, query
from support.semantic import analyst, compiled, link, mistakes, table

TABLES = """
CREATE TABLE people (id int PRIMARY KEY, "user" text, team text, salary numeric, hired date, tags text[]);
CREATE TABLE "Teams" (name text PRIMARY KEY, "Floor" int);
CREATE TABLE secrets (word text);
INSERT INTO people VALUES (1, 'Ann', 'red', 10, '2023-05-01'), (2, 'Bo', 'red', 20, '2024-05-01'),
                          (3, 'Cy', 'blue', 40, NULL);
INSERT INTO "Teams" VALUES ('red', 1), ('blue', 2);
"""
MODEL = {
    "tables": [
        table(
            "STAFF",
            "people",
            "ID",
            dimensions=['user = "user"', "Größe = 'é' || upper(team)"],
            time_dimensions=["hired"],
            facts=["pay = salary * 12", {"name": "bonus", "expr": "pay / 10", "access_modifier": "private_access"}],
            metrics=["payroll = sum(pay + staff.bonus)::int", "heads = count(*)", "each = payroll / count(*)"],
            filters=['downstairs = teams."Floor" = 1'],
        ),
        table("teams", '"Teams"', "name", columns=[{"name": "level", "expr": '"Floor"', "kind": "dimension"}]),
    ],
    "relationships": [link("staff.team", "teams.name")],
    "verified_queries": [
        {"question": "Who earns most?", "sql": 'SELECT "user" FROM __staff ORDER BY pay DESC LIMIT 1'},
        {"question": "Who came first?", "sql": 'SELECT "user" FROM public.people ORDER BY hired LIMIT 1'},
    ],
    "custom_instructions": "Pay is yearly.",
}


@pytest.fixture
def session(db):
    db.postgres.do(TABLES)
    analyst(db.postgres, MODEL)
    return db.postgres


def test_sql_over_logical_tables(session):
    for sql, expected in {
        "SELECT sum(pay) FROM staff": "840",
        "SELECT max(__staff.größe) FROM __staff JOIN __teams ON __teams.name = __staff.team WHERE level = 2": "éBLUE",
        "SELECT 'é', s.pay FROM /* staff */ \"staff\" AS s WHERE id = 1 -- staff": "120",
        "WITH staff AS (SELECT pay + 1 AS pay FROM staff) SELECT min(pay) FROM staff;": "121",
        "SELECT count(*) FROM staff a, staff b WHERE a.pay > (SELECT min(pay) FROM staff)": "6",
    }.items():
        assert compiled(session, sql=sql)[0][-1] == expected
    for name in ("people", "public.people", "secrets", "public.staff"):
        with raises("42501", "not one of the semantic model's tables"):
            compiled(session, sql=f"SELECT * FROM {name}")
    for column in ("salary", "bonus"):
        with raises("42703"):
            compiled(session, sql=f"SELECT {column} FROM staff")
    with raises("22023", "no column"):
        compiled(session, metrics=["sum(bonus)"])
    assert compiled(session, metrics=["payroll", "each"], filters=["downstairs"]) == [["396", "198.0000000000000000"]]
    assert session.tool("analyst", "sales_values", table="staff", column="user", text="an")["closest"][0] == "Ann"
    for question, name in {"who earns  MOST": "Cy", "Who came first?": "Ann"}.items():
        (result,) = results(session.run("analyst", question))
        assert (result["verified_query_used"], result["result_set"]["data"]) == (True, [[name]])


def test_all_mistakes_are_reported_together(session):
    people = table(
        "people",
        key="idd",
        dimensions=["nick = usr", "a = b", "b = a", "tag = unnest(tags)", "n = count(*)", "after = nick || 'x'", "a"],
        metrics=["raw = salary", "bad = sum(team)", 'floors = sum(teams."Floor")'],
        filters=["odd = salary + 1"],
    )
    spec = {
        "tables": [people | {"colour": "red"}, table("gone", dimensions=["x"]), table("teams", '"Teams"')],
        "relationships": [
            link("people.id", "teams.name"),
            link("people.id", "nowhere.id"),
            link("people.id", "gone.x"),
        ],
        "verified_queries": [
            {"question": "q", "sql": "SELECT nothing FROM teams"},
            {"question": "Q?", "sql": "DELETE FROM teams"},
        ],
    }
    with raises("22023") as caught:
        session.create("semantic_model", "broken", spec)
    reported = mistakes(caught)
    expected = {
        "tables[0].colour": "unknown key",
        "tables[0].primary_key": 'did you mean "id"',
        "tables[0].dimensions[0].expr": 'did you mean "user"',
        "tables[0].dimensions[2].expr": "defined by itself",
        "tables[0].dimensions[3].expr": "set-returning",
        "tables[0].dimensions[4].expr": "must be a metric",
        "tables[0].dimensions[6].name": "already",
        "tables[0].metrics[0].expr": "needs an aggregate",
        "tables[0].metrics[1].expr": "sum(text) does not exist",
        "tables[0].metrics[2].expr": "many times",
        "tables[0].filters[0].expr": "must be type boolean",
        "tables[1].base_table": "does not exist",
        "relationships[0]": "integer = text",
        "relationships[1]": 'no logical table "nowhere"',
        "verified_queries[0].sql": '"nothing" does not exist',
        "verified_queries[1].question": "already",
        "verified_queries[1].sql": "DELETE is not allowed",
    }
    assert reported.keys() == expected.keys()
    assert all(expected[path] in message for path, message in reported.items()), reported


def test_an_expression_stays_one_expression(session):
    for expr in [
        "id) FROM secrets UNION SELECT (1",
        "id FROM secrets",
        "id, team",
        "id; SELECT 1",
        "id;",
        "id AS other",
        "id /* open",
        "*",
        "people",
        "(SELECT word FROM secrets)",
        "set_config('role', 'alice', true)",
        "pg_read_file('x')",
        "$1",
        "+".join(["id"] * 20_000),
    ]:
        for kind in ("dimensions", "filters", "metrics"):
            with pytest.raises(Exception, match=rf"tables\[0\].{kind}\[0\].expr"):
                session.create("semantic_model", "x", {"tables": [table("people", **{kind: [f"x = {expr}"]})]})
    doubling = ["f0 = id", *(f"f{n + 1} = f{n} + f{n}" for n in range(40))]
    with pytest.raises(Exception, match="the limit is"):
        session.create("semantic_model", "x", {"tables": [table("people", facts=doubling)]})


def test_functions_must_be_listed(session):
    session.do("CREATE FUNCTION rate() RETURNS int STABLE LANGUAGE sql RETURN 2")
    spec = {"tables": [table("people", metrics=["cost = sum(salary * rate())"])]}
    with raises("42501", "rate is not allowed"):
        analyst(session, spec)
    analyst(session, spec | {"functions": ["rate"]})
    assert compiled(session, metrics=["cost"]) == [["140"]]


def test_ways_to_name_the_model(db, session):
    for resource in [
        {"semantic_view": f"{db.name.upper()}.PUBLIC.SALES"},
        {"semantic_model_file": f"@{db.name}.public.stage/SALES.yaml", "execution_environment": {"warehouse": "w"}},
        {"semantic_model_file": "@public.stage/folder/sales.yml"},
    ]:
        analyst(session, **resource)
        assert compiled(session, metrics=["heads"]) == [["3"]]
    with raises("22023", 'names database "other"'):
        analyst(session, semantic_model_file="@other.public.stage/sales.yaml")
    with raises("2BP01"):
        session.do("SELECT drop_semantic_model('sales')")


def test_each_caller_gets_only_what_it_may_read(db, session, model):
    session.do("""
        GRANT SELECT (id, "user", team, hired) ON people TO alice;
        ALTER TABLE people ENABLE ROW LEVEL SECURITY;
        CREATE POLICY red ON people USING (team = 'red')""")
    session.grant("agent", "analyst", "alice")
    assert compiled(db.alice, sql="SELECT count(*) FROM (SELECT * FROM staff) AS s") == [["2"]]
    assert compiled(db.alice, metrics=["heads"], dimensions=["team"]) == [["red", "2"]]
    with raises("22023", "no metric") as caught:
        compiled(db.alice, metrics=["payrol"])
    assert "payroll" not in str(caught.value)
    with raises("42501"):
        compiled(db.alice, sql="SELECT * FROM teams")
    assert answer(db.alice.run("analyst", "heads for Ann")).endswith("heads: 1")
    hidden, absent = (answer(db.alice.run("analyst", f"heads for {name}")) for name in ("Cy", "Di"))
    assert hidden.replace("Cy", "Di") == absent

    session.create("model", "scripted", {"base_url": model.url, "default": True})
    model.otherwise = "An answer."
    db.alice.run("analyst", "Who earns most?")
    assert '"user" text' in model.system
    assert not [word for word in ("pay", "salary", "bonus", "level", "teams") if word in model.system]
    session.do("GRANT SELECT ON people TO alice")
    assert compiled(db.alice, metrics=["payroll"]) == [["396"]]
    session.do("ALTER TABLE people DROP COLUMN salary")
    with raises("55000", "column salary of public.people"):
        compiled(db.alice, sql="SELECT count(*) FROM staff")


def test_an_author_needs_no_privilege_on_the_tables(db, session):
    session.do("GRANT CREATE ON SCHEMA public TO owner")
    db.owner.create("semantic_model", "mine", MODEL)
    with raises("42883", "sum(text)"):
        db.owner.create("semantic_model", "wrong", {"tables": [table("people", metrics=["m = sum(team)"])]})


def test_a_language_model_calls_the_compiler_or_writes_sql(session, model):
    session.create("model", "scripted", {"base_url": model.url, "default": True})
    model.will(
        call("sales", metrics=["heads"], dimensions=["level"]), "Two and one.", query("SELECT 1 FROM staff"), "Three."
    )
    assert results(session.run("analyst", "Who sits where?"))[0]["result_set"]["data"] == [["1", "2"], ["2", "1"]]
    assert len(model.requests) == 2
    for told in ("METRIC heads = count(*)", "staff.team = teams.name", "Pay is yearly.", "Verified: Who earns most?"):
        assert told in model.system
    assert len(results(session.run("analyst", "And?"))[0]["result_set"]["data"]) == 3


def test_a_large_model_is_cut_to_the_question(session, model):
    facts = [{"name": f"figure_{n}", "expr": f"salary + {n}", "description": "A figure. " * 10} for n in range(10)]
    tables = [table(f"unit_{n}", "people", facts=facts) for n in range(200)]
    tables.append(table("zebras", "people", metrics=["stripe_total = sum(salary)"]))
    analyst(session, {"tables": tables})
    session.create("model", "scripted", {"base_url": model.url, "default": True})
    model.will("An answer.")
    session.run("analyst", "How many stripes?")
    assert len(json.dumps(model.requests[0])) < 32 * 1024
    assert "stripe_total = sum(salary)" in model.system
    assert "TABLE unit_199" not in model.system
    assert "TABLE unit_199" in session.tool("analyst", "sales_tables", search="unit_199")["tables"]
