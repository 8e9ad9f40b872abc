"""eval. The scripted model tests the marking here: no figure in this file is an accuracy."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_agent.evaluation import questions
from data_agent.evaluation.comparison import Expected, columns_of, difference
from data_agent.evaluation.questions import Question
from data_agent.problem import Problem
from support.clusters import TOTAL
from support.database import cli
from support.model_server import Raw, call, query

SCORES = "(VALUES ('a', 3), ('b', 2), ('c', 2), ('d', 2), ('e', 1)) AS t (name, score)"
TOP = f"SELECT name FROM {SCORES} ORDER BY score DESC LIMIT 3"
EVEN = "SELECT name FROM (VALUES ('a', 2.5), ('b', 2.50)) AS t (name, score) ORDER BY score LIMIT 1"


def listing(*names):
    return f"SELECT unnest(ARRAY{list(names)})"


def evaluate(shop, model, tmp_path, cases, *options):
    """Each case is a question's fields, and what the model replies to it."""

    def reply(request):
        last = request["messages"][-1]
        return "Done." if last["role"] == "tool" else cases[int(request["messages"][1]["content"].split()[0])][1]

    model.otherwise = reply
    path = tmp_path / "questions.jsonl"
    path.write_text("\n".join(json.dumps({"question": str(n)} | case[0]) for n, case in enumerate(cases)))
    return cli("eval", "shop.analyst", path, "-d", shop.alice.url + "&options=-csearch_path%3Dshop", *options)


def test_rows_are_marked_by_their_values(shop, model, tmp_path):
    top = {"gold": TOP, "ordered": True, "ties": True}
    cases = [
        ({"gold": TOTAL}, query("SELECT 'extra', 30.5 AS other_name"), None),
        ({"gold": ["SELECT 1", TOTAL + ";"]}, query(TOTAL), None),
        ({"gold": "SELECT clock FROM now() AS clock -- 100%s"}, query("SELECT now()"), None),
        ({"gold": "SELECT 1 / 3.0, true, NULL, ''"}, query("SELECT '', NULL, 1 / 3::float4, 1 = 1"), None),
        ({"gold": "SELECT date '2024-03-01'"}, query("SELECT date_trunc('month', date '2024-03-09')"), None),
        ({"gold": "SELECT 1 WHERE false"}, query("SELECT 2 WHERE false"), None),
        ({"gold": listing("a", "b")}, query(listing("b", "a")), None),
        (top, query(listing("a", "d", "b")), None),
        ({"gold": TOP}, query(listing("d", "a", "c")), None),
        ({"gold": TOP}, query(listing("b", "c", "d")), "values differ"),
        ({"gold": EVEN}, query("SELECT 'b'"), None),
        ({"gold": "SELECT 1", "sql": "SELECT 2"}, query("SELECT 2"), "values differ"),
        ({"query": "SELECT 1", "sql": {"select": []}}, query("SELECT 1"), None),
        (top, query(listing("b", "a", "c")), "another order"),
        (top, query(listing("a", "b", "e")), "values differ"),
        (top, query(listing("a", "b", "b")), "values differ"),
        ({"gold": listing("a", "b"), "ordered": True}, query(listing("b", "a")), "another order"),
        ({"gold": "SELECT 9007199254740993"}, query("SELECT 9007199254740992"), "values differ"),
        ({"gold": "SELECT 123456789.01"}, query("SELECT 123456789.02"), "values differ"),
        ({"gold": "SELECT '007'"}, query("SELECT '7'"), "values differ"),
        ({"gold": "SELECT ''"}, query("SELECT NULL"), "values differ"),
        ({"gold": "VALUES (1, 2), (3, 4)"}, query("VALUES (1, 4), (3, 2)"), "values differ"),
        ({"gold": "SELECT 1, 1"}, query("SELECT 1, 2"), "values differ"),
        ({"gold": "SELECT 1"}, query("VALUES (1), (1)"), "rows: 2, expected 1"),
        ({"gold": "SELECT generate_series(1, 1000)"}, query("SELECT generate_series(1, 1001)"), "cut short"),
        ({"gold": TOTAL, "instructions": "Be exact."}, "It is 30.50.", "no query"),
    ]
    report = json.loads(evaluate(shop, model, tmp_path, cases, "--json").stdout)
    for mark, (_, _, reason) in zip(report["questions"], cases, strict=True):
        assert mark["outcome"] == ("wrong" if reason else "right"), mark
        assert (reason or "") in (mark["reason"] or ""), mark
    assert any("Be exact." in json.dumps(request) for request in model.requests)
    # The last case takes two calls too, since the model is told that nothing supports its figure.
    assert [report["summary"][key] for key in ("right", "model_calls", "input_tokens")] == [11, 52, 5200]


def test_the_exit_status_tells_a_low_score_from_a_broken_run(shop, model, tmp_path):
    shop.postgres.create("model", "scripted", {"base_url": model.url, "default": True, "price": {"input": 2}}, True)
    half = [({"gold": TOTAL, "category": "sums"}, query(TOTAL)), ({"gold": TOTAL, "category": "b"}, query("SELECT 1"))]
    passed = evaluate(shop, model, tmp_path, half, "--threshold", "50%")
    assert passed.returncode == 0
    assert "Right: 1 of 2 (50.0%)" in passed.stdout
    assert "Cost in all: 0.0008" in passed.stdout
    assert evaluate(shop, model, tmp_path, half, "--threshold", "0.51").returncode == 3
    assert "such as 90%" in evaluate(shop, model, tmp_path, half, "--threshold", "90").stderr

    broken = [({"gold": TOTAL}, Raw({"error": {"message": "No key"}}, 401)), ({"gold": "SELECT pg_sleep(60)"}, "")]
    failed = evaluate(shop, model, tmp_path, broken, "--gold-timeout", "2.5")
    assert failed.returncode == 1
    assert "2 questions could not be scored" in failed.stderr
    assert "statement timeout" in failed.stdout


def test_gold_sql_changes_nothing_and_is_checked_before_any_model_call(shop, model, tmp_path):
    shop.postgres.do("GRANT DELETE ON shop.orders TO alice")
    wrong = ["SELECT 1; COMMIT; DELETE FROM orders", "DELETE FROM orders RETURNING id", "SELECT nothing"]
    refused = evaluate(shop, model, tmp_path, [({"gold": sql}, "") for sql in (TOTAL, *wrong)])
    assert [f"question {number}:" in refused.stderr for number in range(1, 5)] == [False, True, True, True]
    assert (model.requests, shop.postgres.value("SELECT count(*) FROM shop.orders")) == ([], 3)


def test_questions_are_chosen_by_db_and_a_pause_is_not_left_waiting(shop, model, tmp_path):
    shop.owner.create("agent", "shop.analyst", {"enable_human_tool": True}, replace=True)
    cases = [({"gold": TOTAL, "db": name}, call("ask_human", question="Which?")) for name in ("one", "two", "two")]
    assert 'has no "one"' in evaluate(shop, model, tmp_path, cases).stderr
    report = json.loads(evaluate(shop, model, tmp_path, cases, "--db", "two", "-n", "1", "--json").stdout)
    assert [(mark["id"], mark["reason"]) for mark in report["questions"]] == [
        ("2", "it paused for a person or a client")
    ]
    assert shop.alice.states() == ["FAILED"]


def test_files_as_spreadsheets_save_them_give_the_same_questions(tmp_path):
    def read(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return questions.read(tmp_path / name)

    expected = [Question("1", "Où; quoi?", ['SELECT "a", b\nFROM t', "SELECT 2"], ordered=True)]
    sql = '"SELECT ""a"", b\nFROM t"'
    plain = f'question,gold,gold 2,ordered\n"Où; quoi?",{sql},SELECT 2,true\n'
    for name, text in (
        ("q.csv", plain),
        ("q.csv", "\ufeff" + plain.replace("\n", "\r\n")),
        (
            "Q.CSV",
            f'sep=;\nTitle;;\n\n; Question ;Gold SQL;Gold SQL;ORDERED;\n;"Où; quoi?";{sql};SELECT 2;TRUE;\n;;;\n',
        ),
        ("q.tsv", f"ordered\tsql\tsql2\tnotes\tquestion\nyes\t{sql}\tSELECT 2\t\tOù; quoi?"),
        ("q.jsonl", "\ufeff" + json.dumps(vars(expected[0])) + "\r\n\r\n"),
        ("q.yaml", json.dumps([vars(expected[0])])),
    ):
        assert read(name, text) == expected, text
    for name, text, phrase in (
        ("q.csv", "a,b\n1,2", "no row with the headings"),
        ("q.csv", "question,gold\n", "holds no question"),
        ("q.csv", plain + "Why?,", "line 4 has no gold"),
        ("q.csv", "question,gold\nWhy?,SELECT a, b", "line 2 has more cells"),
        ("q.csv", "question,gold,ordered\nWhy?,SELECT 1,maybe", 'ordered is "maybe"'),
        ("q.csv", 'question,gold,notes\nA?,SELECT 1,"check\nB?,SELECT 2,', "line 2 has a quote that does not close"),
        ("q.jsonl", "\n{", "line 2, is not JSON"),
    ):
        with pytest.raises(Problem, match=phrase):
            read(name, text)


CELLS = st.none() | st.integers(0, 2).map(str)


@given(st.lists(st.tuples(CELLS, CELLS, CELLS, CELLS), min_size=1, max_size=6), st.randoms())
def test_shuffled_rows_and_columns_are_right_and_a_changed_cell_is_not(rows, random):
    expected = Expected(columns_of(["fixed"] * 3, rows), [0] * len(rows), len(rows))
    places = random.sample(range(4), 4)
    shuffled = [[row[place] for place in places] for row in random.sample(rows, len(rows))]
    assert difference(expected, columns_of(["real"] * 4, shuffled)) is None
    changed = [["9", *rows[0][1:]], *rows[1:]]
    assert difference(expected, columns_of(["fixed"] * 3, changed)) == "the values differ"
