"""`eval` on Defog's SQL-Eval as it is. The scripted model replays gold SQL, so this tests the marking only."""

import json

from data_agent.evaluation import questions
from data_agent.evaluation.comparison import Column, difference
from data_agent.evaluation.gold import Gold
from support.database import cli
from support.model_server import call, query


def test_every_question_runs_in_its_own_database_and_order_counts(new_database, model, data):
    path = data / "text2sql/questions.jsonl"
    found = questions.read(path)
    databases = {name: new_database(name) for name in sorted({each.db for each in found})}
    for name, db in databases.items():
        db.load(data / f"text2sql/databases/{name}.sql")
        db.postgres.create("model", "scripted", {"base_url": model.url, "default": True})
        resources = {"sales": {"tables": ["consumer_div.*" if name == "ewallet" else "public.*"]}}
        tools = [{"tool_spec": {"type": "sql", "name": "sales"}}]
        db.postgres.create("agent", "analyst", {"tools": tools, "tool_resources": resources})
    gold = {each.prompt: each.gold[-1] for each in found}

    def replay(request):
        question, last = request["messages"][1], request["messages"][-1]
        # The values that the question names come after it, each in quotes.
        sql = gold[question["content"].partition("\n\n'")[0]]
        if last["role"] != "tool":
            return query(sql)
        # One gold query averages over a join that repeats rows.
        return call("sales", sql=sql, allow_repeats=True) if "allow_repeats" in last["content"] else "Done."

    model.otherwise = replay

    done = cli("eval", "analyst", path, "-d", db.cluster.url(), "--json", "--threshold", "1")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["summary"]["right"] == len(found) == 168
    one = json.loads(cli("eval", "analyst", path, "-d", databases["broker"].url, "--json").stdout)
    assert {mark["db"] for mark in one["questions"]} == {"broker"}

    reversals = 0
    for each in (each for each in found if each.ordered):
        reader = Gold(databases[each.db].postgres.connection, 60)
        for sql in each.gold:
            expected = reader.expected(sql, each)
            backwards = [Column(column.type, column.cells[: expected.count][::-1]) for column in expected.columns]
            if len(set(expected.ranks)) > 1 and any(len(set(column.cells)) == expected.count for column in backwards):
                assert difference(expected, backwards), sql
                reversals += 1
    assert reversals > 20
