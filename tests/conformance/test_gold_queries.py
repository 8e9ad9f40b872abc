"""Every gold query of Defog's SQL-Eval, proposed by the scripted model. This tests the pipeline, not accuracy."""

import json

import pytest
import sqlglot
from sqlglot import exp

from support.database import items, results
from support.model_server import call, query

DATABASES = ["academic", "broker", "car_dealership", "ewallet", "geography", "restaurants"]


def directly(session, sql):
    """Rows as the server prints them, with booleans spelt out."""
    result = session.do(sql).pgresult

    def cell(row, column):
        text = result.get_value(row, column)
        if text is None:
            return None
        return {b"t": "true", b"f": "false"}[text] if result.ftype(column) == 16 else text.decode()

    return [[cell(row, column) for column in range(result.nfields)] for row in range(result.ntuples)]


def really_repeats(session, sql, name):
    """Whether some SELECT, as sqlglot reads it, has a row of that table twice in one group."""
    tree = sqlglot.parse_one(sql, dialect="postgres")
    for table in (each for each in tree.find_all(exp.Table) if each.name.lower() == name):
        probe = table.parent_select.copy()
        for clause in ("order", "limit", "having", "distinct"):
            probe.set(clause, None)
        address = f"{table.alias_or_name}.ctid"
        probe = probe.select(f"count({address}) > count(DISTINCT {address})", dialect="postgres")
        probe.set("with_", tree.args.get("with_"))
        if any(row[-1] for row in session.rows(probe.sql(dialect="postgres"))):
            return True
    return False


@pytest.mark.parametrize("name", DATABASES)
def test_gold_queries_return_what_psycopg_returns_unless_they_really_repeat_rows(db, model, data, name):
    db.load(data / f"text2sql/databases/{name}.sql")
    session = db.postgres
    tables = ["consumer_div.*" if name == "ewallet" else "public.*"]
    session.create("model", "scripted", {"base_url": model.url, "default": True})
    tools = {
        "tools": [{"tool_spec": {"type": "sql", "name": "sales"}}],
        "tool_resources": {"sales": {"tables": tables}},
    }
    session.create("agent", "analyst", tools)
    questions = [json.loads(line) for line in (data / "text2sql/questions.jsonl").read_text().splitlines()]
    assert {each["db"] for each in questions} == set(DATABASES)

    for each in (each for each in questions if each["db"] == name):
        for sql in each["gold"]:
            model.will(query(sql), "done")
            with session.connection.transaction():  # Both read the same clock.
                response = session.run("analyst", each["question"])
                if "a join repeats rows of" in (error := results(response)[0].get("error", "")):
                    print("Refused:", each["id"], sql)
                    assert really_repeats(session, sql, error.split("rows of ")[1].split(",")[0]), sql
                    model.will(call("sales", sql=sql, allow_repeats=True), "done")
                    response = session.run("analyst", each["question"])
                expected = directly(session, sql)
            assert items(response, "tool_result")[0]["status"] == "success", (sql, results(response))
            found = results(response)[0]["result_set"]["data"]
            is_ordered = sqlglot.parse_one(sql, dialect="postgres").args.get("order")
            assert found == expected if is_ordered else sorted(found, key=str) == sorted(expected, key=str), sql
