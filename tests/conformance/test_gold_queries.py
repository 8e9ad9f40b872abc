"""Every gold query of Defog's SQL-Eval, proposed by the scripted model. This tests the pipeline, not accuracy."""

import json

import pytest

from support.database import items, results
from support.model_server import query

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


@pytest.mark.parametrize("name", DATABASES)
def test_gold_queries_pass_the_guard_and_return_what_psycopg_returns(db, model, data, name):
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
                expected = directly(session, sql)
            assert items(response, "tool_result")[0]["status"] == "success", (sql, results(response))
            assert results(response)[0]["result_set"]["data"] == expected, sql
