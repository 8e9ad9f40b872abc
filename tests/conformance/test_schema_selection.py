"""Prompt sizes, and whether the tables that a question needs are among those chosen from thousands."""

import json
from pathlib import Path

import pytest
import sqlglot
import yaml
from sqlglot import expressions

from support import decoys

KB = 1024
DEVELOPMENT = yaml.safe_load(Path(__file__).with_name("schema_questions.yaml").read_text())
LAYOUTS = pytest.mark.parametrize("decoy_schema", [None, "public"], ids=["own schemas", "one schema"])


def open_agent(db, model, tables):
    model.otherwise = "done"
    db.postgres.create("model", "scripted", {"base_url": model.url, "default": True})
    spec = {"tools": [{"tool_spec": {"type": "sql", "name": "sales"}}], "tool_resources": {"sales": {"tables": tables}}}
    db.postgres.create("agent", "analyst", spec)


def move_public(db, schema):
    db.postgres.do(f"ALTER SCHEMA public RENAME TO {schema}; CREATE SCHEMA public")
    return schema


def share_kept(db, model, cases):
    """Each case is a question and the tables of a right query. A table counts only with all its columns."""
    missed = []
    for question, needed in cases:
        db.postgres.run("analyst", question)
        assert len(model.bodies[-1]) < 32 * KB
        shown = {each.split()[0] for each in model.system.split("\nTABLE ")[1:] if "more columns" not in each}
        if needed - shown:
            missed.append((question, needed - shown))
    sizes = [len(body) for body in model.bodies]
    print(f"\nkept {len(cases) - len(missed)} of {len(cases)}; mean {sum(sizes) // len(sizes)} B, most {max(sizes)} B")
    print(*missed, sep="\n")
    return 1 - len(missed) / len(cases)


@pytest.mark.parametrize("sample", ["chinook", "chinook_quoted"])
def test_chinooks_first_request_is_whole_and_under_8_kb(db, model, data, sample):
    db.load(data / f"samples/{sample}.sql")
    open_agent(db, model, ["public.*"])
    db.postgres.run("analyst", "Which five artists sold the most tracks?")
    print(f"\n{len(model.bodies[0])} B")
    assert len(model.bodies[0]) < 8 * KB
    assert model.system.count("\nTABLE ") == model.system.count("FOREIGN KEY") == 11


@LAYOUTS
def test_development_questions(db, model, data, decoy_schema):
    cases, homes = [], []
    for name, sample in DEVELOPMENT.items():
        if "tables" in sample:
            db.postgres.do(";".join(f"CREATE TABLE {table}" for table in sample["tables"].split(";")))
        else:
            db.load(data / f"samples/{name}.sql")
        # The two samples have tables of the same name, so one keeps a schema of its own.
        homes.append(decoy_schema if decoy_schema and name != "chinook" else move_public(db, name))
        cases += (
            (asked, {f"{homes[-1]}.{table}" for table in needed.split()})
            for asked, needed in sample["questions"].items()
        )
    open_agent(db, model, [*(f"{home}.*" for home in homes), *decoys.create(db.postgres, 2000, decoy_schema)])
    assert share_kept(db, model, cases) >= 0.95


def tables_of(sql):
    tree = sqlglot.parse_one(sql, "postgres")
    with_names = {each.alias.lower() for each in tree.find_all(expressions.CTE)}
    return {table.name.lower() for table in tree.find_all(expressions.Table) if table.name} - with_names


@LAYOUTS
def test_gold_tables_are_kept_among_two_thousand_decoys(db, model, data, decoy_schema):
    homes = {}
    for path in sorted((data / "text2sql/databases").glob("*.sql")):
        db.load(path)
        if path.stem == "ewallet":
            homes[path.stem] = "consumer_div"
        elif decoy_schema:
            homes[path.stem] = "public"
        else:
            homes[path.stem] = move_public(db, path.stem)
    assert len(homes) == 6
    open_agent(db, model, [*(f"{home}.*" for home in homes.values()), *decoys.create(db.postgres, 2000, decoy_schema)])
    questions = [json.loads(line) for line in (data / "text2sql/questions.jsonl").read_text().splitlines()]
    cases = [
        (
            "\n".join(filter(None, [each["question"], each["instructions"]])),
            {f"{homes[each['db']]}.{name}" for name in tables_of(each["gold"][0])},
        )
        for each in questions
    ]
    assert share_kept(db, model, cases) >= 0.95
