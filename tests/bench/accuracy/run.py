"""Accuracy beside LlamaIndex and LangChain, on one real model and Defog's SQL-Eval. See docs/evaluation.md."""

import argparse
import json
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import psycopg

sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parents[2])]

import frameworks
import summary

from data_agent.database import connect
from data_agent.evaluation import comparison, questions, scoring
from data_agent.evaluation.gold import Gold
from data_agent.installer.install import install
from data_agent.installer.keys import set_key
from data_agent.sandbox import programs
from support import clusters
from support.database import Database

# The first three by name are for development, and the other three for the figures in the docs.
SETS = {"development": ["academic", "broker", "car_dealership"], "report": ["ewallet", "geography", "restaurants"]}
AGENT = "analyst"
QUERY_SECONDS = 30


@dataclass
class Model:
    base_url: str
    name: str
    key: str
    context_window: int
    options: dict
    seconds: int = 3600  # A queue at a slow server is not a wrong answer.


def load(cluster, data, name, model):
    """The database, and the schema that holds its tables. Everyone reads it as alice, who cannot write."""
    with connect(cluster.url()) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    db = Database(cluster, name)
    db.load(data / f"text2sql/databases/{name}.sql")
    schema = db.postgres.value("SELECT DISTINCT schemaname::text FROM pg_stat_user_tables")
    db.postgres.do(f"""
        GRANT USAGE ON SCHEMA {schema} TO alice; GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO alice;
        ALTER DATABASE {name} SET search_path = {schema}; ANALYZE""")
    install(db.url)
    spec = {"base_url": model.base_url, "model": model.name, "options": model.options, "timeout": model.seconds}
    db.postgres.create("model", "measured", spec | {"default": True, "context_window": model.context_window})
    set_key(db.postgres.connection, "measured", model.key)
    agent = {
        "tools": [{"tool_spec": {"type": "sql", "name": "db"}}],
        "tool_resources": {"db": {"tables": [f"{schema}.*"]}},
        "orchestration": {"budget": {"seconds": model.seconds}},
    }
    db.postgres.create("agent", f"{schema}.{AGENT}", agent)
    db.postgres.grant("agent", f"{schema}.{AGENT}", "alice")
    db.close()
    return cluster.url(name, "alice"), schema


def ours(url, asked, concurrency):
    with closing(scoring.marks(partial(connect, url), AGENT, asked, concurrency, QUERY_SECONDS)) as marks:
        yield from (mark for _, mark in marks)


def theirs(peer, url, schema, model, asked, concurrency):
    def answer(question):
        mark = scoring.Mark(question.id, question.db, question.category, question.question)
        with frameworks.counting_client(mark) as http:
            ask = peer(frameworks.reader(url), schema, model, http)
            began = time.monotonic()
            mark.sql, mark.answer = ask(question.prompt)
            mark.seconds = round(time.monotonic() - began, 3)
        with connect(url) as connection, connection.transaction():
            gold = Gold(connection, QUERY_SECONDS)
            expected = [gold.expected(sql, question) for sql in question.gold]
            try:
                _, types, rows = gold.read(mark.sql or "")
            except psycopg.Error:
                mark.reason = scoring.NO_QUERY
            else:
                scoring.compare(mark, expected, comparison.columns_of(types, rows))
        return mark

    pool = ThreadPoolExecutor(concurrency)
    try:
        yield from (future.result() for future in as_completed([pool.submit(answer, each) for each in asked]))
    finally:
        pool.shutdown(cancel_futures=True)


def read_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--base-url", required=True, help="an OpenAI-compatible server; its key is $DATA_AGENT_KEY")
    parser.add_argument("--model", required=True)
    parser.add_argument("--context-window", type=int, default=8192)
    parser.add_argument("--options", type=json.loads, default={"temperature": 0, "max_tokens": 400}, help="as JSON")
    parser.add_argument("--set", choices=SETS, default="report")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[summary.OURS, *frameworks.PEERS],
        default=[summary.OURS, "LlamaIndex", "LangChain"],
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth question")
    parser.add_argument("--concurrency", type=int, default=1, help="above 1, seconds include waiting for the server")
    parser.add_argument("--results", type=Path, help="marks are added to this file, and those in it are not repeated")
    return parser.parse_args()


def main():
    given = read_options()
    os.environ["LANGSMITH_TRACING"] = "false"
    key = os.environ.get("DATA_AGENT_KEY", "none")
    model = Model(given.base_url, given.model, key, given.context_window, given.options)
    path = given.results or Path("build", f"accuracy-{re.sub(r'[^A-Za-z0-9.]+', '-', given.model)}.jsonl")
    path.parent.mkdir(parents=True, exist_ok=True)
    found = [each for each in questions.read(given.data / "text2sql/questions.jsonl") if each.db in SETS[given.set]]
    found = sorted(found, key=lambda each: each.db)[:: given.every]
    with path.open("a") as results, clusters.new_cluster(programs.postgres(), **clusters.STEADY) as cluster:
        clusters.add_roles(cluster)
        done = summary.read(path)
        for name in SETS[given.set]:
            url, schema = load(cluster, given.data, name, model)
            for who in given.only:
                asked = [each for each in found if each.db == name and each.id not in done[who]]
                run = (
                    partial(ours, url)
                    if who == summary.OURS
                    else partial(theirs, frameworks.PEERS[who], url, schema, model)
                )
                # The first question goes alone, so that the others find the schema in the server's cache.
                for mark in chain(run(asked[:1], 1), run(asked[1:], given.concurrency)):
                    if mark.outcome == "error":
                        sys.exit(f"{mark.id}: {mark.reason}\nMend that and run it again: it goes on from here.")
                    print(json.dumps({"contender": who} | asdict(mark)), file=results, flush=True)
                    print(who, mark.id, mark.outcome, f"{mark.seconds:.0f} s", file=sys.stderr)
    summary.show(summary.read(path), {each.id for each in found})


main()
