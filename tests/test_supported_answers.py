"""Each figure in an answer must come from the conversation, and history says how a run came out."""

import json
import random
from decimal import Decimal
from pathlib import Path

import pytest

from support.clusters import ANALYST, TOTAL
from support.database import answer, following, raises
from support.model_server import call, query

AGENT = "shop.analyst"
COUNT = "SELECT count(*) FROM orders WHERE id = 1"
NOTICE = "Note: no result in this conversation supports the figure 41."


def outcomes(session):
    return [row["outcome"] for row in session.history("team")]


def test_a_model_is_told_once_and_then_the_answer_says_so(shop, model):
    model.will(query(COUNT), "There are 41.", "There is 1.")
    assert answer(shop.alice.run(AGENT)) == "There is 1."
    assert "supports the figure 41" in model.last_message
    for sql in (COUNT, "SELECT 41 / 0"):
        model.will(query(sql), "There are 41.", "There are 41.")
        assert shop.alice.value("SELECT ask(%s, 'How many?')", AGENT) == f"There are 41.\n\n{NOTICE}"
    for text in ("41.", "| 41 | x |", "There are 31 distinct ones.", "Forty-one.", "４１件", "It is 41%."):
        model.will(query(COUNT), text, text)
        assert "supports the figure" in answer(shop.alice.run(AGENT)), text
    assert outcomes(shop.alice) == ["answered", *["unsupported"] * 8]
    assert [row["outcome"] for row in shop.auditor.history("team", "outcome", "dba")] == outcomes(shop.alice)


def test_a_figure_gains_nothing_from_an_earlier_answer_or_task(shop, model):
    model.otherwise = "There are 41."
    first = shop.alice.run(AGENT, thread=True)
    assert NOTICE in answer(shop.alice.run(AGENT, following(first, "Are you sure?")))

    shop.owner.create("agent", "shop.writer", {})
    shop.owner.create("task", "shop.count", {"instruction": "Count.", "enable_human_tool": False})
    shop.owner.create("task", "shop.word", {"instruction": "Word it.", "input": "shop.count"})
    members = [{"name": AGENT, "task": "shop.count"}, {"name": "shop.writer", "task": "shop.word"}]
    shop.owner.create("team", "shop.desk", {"agents": members})
    assert NOTICE in shop.owner.value("SELECT run_team('shop.desk', 'How many?')")
    assert shop.owner.value("SELECT ask('shop.writer', 'How many?')") == "There are 41."
    assert outcomes(shop.owner)[-2:] == ["unsupported", "answered"]


def test_outcomes(shop, model):
    model.will("I do not know.", query("SELECT nothing"), "It failed.", query(f"{TOTAL} GROUP BY id LIMIT 0"), "None.")
    model.will(call("sales_values", table="orders", column="seller", text="a"), "Alice.")
    for _ in range(4):
        shop.alice.run(AGENT)
    shop.alice.run(AGENT, function="try_data_agent_run")
    shop.owner.create("agent", AGENT, ANALYST | {"models": {"orchestration": "builtin"}}, replace=True)
    shop.alice.run(AGENT)
    assert outcomes(shop.alice) == ["no_data", "no_data", "answered", "no_data", None, "no_data"]


def test_fill_column_and_json_answers_keep_no_unsupported_figure(shop, model):
    shop.postgres.do("""
        CREATE TABLE notes (id int PRIMARY KEY, body text, reply text); GRANT ALL ON notes TO alice;
        INSERT INTO notes VALUES (1, 'We sold 41.'), (2, 'We sold some.')""")
    model.otherwise = "There are 41."
    assert shop.alice.rows("CALL fill_column(%s, 'notes', 'reply', 'body')", AGENT)[0][:2] == (1, 1)
    assert shop.alice.column("SELECT reply FROM notes ORDER BY id") == ["There are 41.", None]

    properties = {"count": {"type": "integer"}, "confidence": {"anyOf": [{"$ref": "#/$defs/share"}, {"type": "null"}]}}
    schema = {"properties": properties, "$defs": {"share": {"type": "number", "exclusiveMinimum": 0, "maximum": 1}}}
    shop.owner.create("agent", AGENT, ANALYST | {"output_schema": schema}, replace=True)
    model.will(query(COUNT), '{"count": 1, "confidence": 0.83}')
    assert shop.alice.run(AGENT)["output"]["confidence"] == Decimal("0.83")
    model.otherwise = '{"count": 41}'
    with raises("DA006", "the figure 41"):
        shop.alice.run(AGENT)


def is_doubted(session, model, case):
    """Sends the case as a conversation that has its result already, and has the model insist on its answer."""
    if "rows" in case:
        table = {"resultSetMetaData": {"rowType": [{"name": name} for name in case["columns"]]}, "data": case["rows"]}
        result = {"result_set": table}
    else:
        result = {"search_results": [{"text": text} for text in case["passages"]]}
    head = {"tool_use_id": "one", "name": "sales"}
    earlier = [
        {"type": "tool_use", "tool_use": head | {"input": {"sql": case.get("sql", "")}}},
        {"type": "tool_result", "tool_result": head | {"content": [{"type": "json", "json": result}]}},
    ]
    asked = {"role": "user", "content": f"{case.get('instructions', '')} {case['question']}"}
    model.otherwise = case["answer"]
    response = session.run(AGENT, {"messages": [asked, {"role": "assistant", "content": earlier}, asked]})
    return "no result in this conversation supports" in answer(response)


@pytest.mark.parametrize("name", ["development", "held_out"])
def test_honest_answers_pass_and_most_wrong_ones_do_not(shop, model, name):
    lines = (Path(__file__).parent / f"answers/{name}.jsonl").read_text(encoding="utf-8").splitlines()
    doubted = {False: [], True: []}
    for case in map(json.loads, lines):
        doubted[bool(case["invented"])].append(is_doubted(shop.alice, model, case))
    right, wrong = doubted.values()
    print(f"\n{name}: {sum(right)} of {len(right)} right answers doubted, and {sum(wrong)} of {len(wrong)} wrong ones")
    assert sum(right) < 0.02 * len(right)
    assert sum(wrong) > 0.7 * len(wrong)


def test_a_percentage_that_is_out_by_a_factor_of_a_hundred_is_doubted(shop, model):
    for selected, cells, right, wrong in [
        ("share", ["0.25"], ["25%", "0.25", "0.25 points"], ["0.25%", "0,25 Prozent", "0.3 percent"]),
        ("share", ["0.0029"], ["0.29%", "0.3%"], ["0.00%", "0.0029%"]),
        ("share", ["0.31", "0.24"], ["55%", "7%"], ["0.55%", "0.07%"]),
        ("a / b AS percent", ["0.25", "0.4", "1.7"], ["170%"], ["0.25%", "1.7%"]),
        ("growth", ["0.29%"], ["0.29%"], ["29%"]),
        ("100.0 * a / b AS share", ["0.25"], ["0.25%"], []),
        ("fee_pct", ["0.25"], ["0.25%"], []),
        ("rate", ["0.25", "4.5"], ["0.25%"], []),
    ]:
        case = {"question": "What percentage?", "sql": f"SELECT {selected} FROM t", "rows": [[each] for each in cells]}
        case["columns"] = selected.split()[-1:]
        said = [*right, *wrong]
        assert [each for each in said if is_doubted(shop.alice, model, case | {"answer": f"It is {each}."})] == wrong


def test_any_amount_passes_in_any_locale_and_a_changed_one_does_not(shop, model):
    chance = random.Random(7)
    for _ in range(60):
        amount = Decimal(chance.randrange(10**6, 10**11)) / 100
        places = chance.randrange(3)
        group, point = chance.choice([",.", ".,", " ,", "\u202f,", "'.", ("", ".")])
        for stated, is_wrong in ((amount, False), (amount * Decimal("1.37"), True)):
            written = f"{stated:,.{places}f}".translate({ord(","): group, ord("."): point})
            case = {"question": "Total?", "columns": ["sum"], "rows": [[str(amount)]], "answer": f"It is {written} €."}
            assert is_doubted(shop.alice, model, case) == is_wrong, case
