"""The two promises: what a release stored opens whole in this one, and programs that follow its docs keep working."""

import json

import pytest

from data_agent.installer.install import install
from support import clusters
from support.clusters import TOTAL
from support.database import answer, following, raises, results, schema_dump
from support.examples import EXAMPLE, run_examples
from support.model_server import call, query
from support.releases import ROOT, old_command, unpack
from support.searching import DOCS, HIDE, define, embeddings, found, index_tables, refresh
from support.semantic import table

# One commit for each storage format.
RELEASES = {"0.1.0": "2625d0a"}
MESSAGE_KEYS = ("message_id", "parent_id", "role", "content", "status", "run_id")
LATEST = {"name": "latest", "expr": "sum(amount)", "non_additive_dimensions": [{"dimension": "id"}]}
SEMANTIC = {
    "tables": [table("orders", key="id", dimensions=["seller"], metrics=["per_order = sum(id) / count(*)", LATEST])]
}
VIEW_COLUMNS = """
SELECT table_name, string_agg(quote_ident(column_name), ', ' ORDER BY ordinal_position) FROM information_schema.columns
WHERE table_schema = 'data_agent' GROUP BY 1 ORDER BY 1
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    return unpack(RELEASES[request.param], tmp_path_factory.mktemp("release"))


def store_one_of_everything(db, model):
    clusters.open_shop(db, model)
    db.owner.do("""
        CREATE TABLE shop.notes (id int PRIMARY KEY, body text); INSERT INTO shop.notes VALUES (1, 'a leaking tent');
        GRANT ALL ON shop.notes TO alice;
        CREATE FUNCTION shop.note(body text) RETURNS int LANGUAGE sql
          AS 'INSERT INTO shop.notes VALUES (2, body) RETURNING id'""")
    figures = {"tool_type": "sql", "tool_params": {"semantic_model": "figures"}}
    for kind, name, spec in [
        ("semantic_model", "figures", SEMANTIC),
        ("search_service", "found", {"table": "notes", "text_columns": "body"}),
        ("tool", "note", {"function": "note"}),
        ("tool", "metrics", figures),
        ("agent", "clerk", {"tools": ["note", "metrics"]}),
        ("task", "filing", {"instruction": "File {query}"}),
        ("team", "office", {"agents": [{"name": "clerk", "task": "filing"}]}),
    ]:
        db.owner.create(kind, f"shop.{name}", spec)
        db.owner.grant(kind, f"shop.{name}", "alice")
    db.owner.do("SELECT set_enabled('task', 'shop.filing', false), set_enabled('task', 'shop.filing', true)")
    db.admin.do("SELECT set_daily_limit('bob', tokens => 100), set_identity_settings('bob', '{app.user}')")
    db.admin.do("GRANT SELECT ON dba_ai_agent_team_history TO stranger")
    db.postgres.do("CREATE VIEW mine AS SELECT team_name FROM dba_ai_agent_team_history")


def test_what_a_release_stored_reads_the_same_and_works(release, new_database, model):
    db = new_database(installed=False)
    old_command(release, "install", "-d", db.url)
    assert len(db.postgres.column("SELECT name FROM data_agent_internal.migrations")) == 3
    store_one_of_everything(db, model)
    old_command(release, "key", "set", "scripted", "-d", db.url, input="sk-lasting-key")
    model.will(query(TOTAL), "first", "filed", call("note", body="a torn tarp"), "bob's")
    earlier = db.alice.run("shop.analyst", thread=True)
    db.alice.do("SELECT run_team('shop.office', 'this')")
    waiting = db.alice.run("shop.clerk")
    db.bob.do("""SET "app.user" = 'u1'""")
    db.bob.run("shop.analyst")
    assert db.alice.tool("shop.clerk", "metrics", metrics=["per_order"])["result_set"]["data"] == [["1"]]
    views = db.postgres.rows(VIEW_COLUMNS)

    def everything():
        readers = {"dba": [db.admin], "use": [db.alice, db.bob, db.owner]}
        rows = [
            sorted(session.rows(f"SELECT {columns} FROM {view}"), key=str)
            for view, columns in views
            for session in readers[view[:3]]
        ]
        page = db.alice.value("SELECT thread_messages(%s)", earlier["metadata"]["thread_id"])
        thread = [[message.get(key) for key in MESSAGE_KEYS] for message in page["messages"]]
        return (
            rows,
            thread,
            db.alice.rows("SELECT * FROM search('shop.found', 'tent')"),
            db.stranger.states("team", "dba"),
        )

    before = everything()
    install(db.url)
    assert everything() == before
    assert db.postgres.value("SELECT count(*) FROM mine") == 4

    model.will("second", "noted", "filed again")
    assert answer(db.alice.run("shop.analyst", following(earlier, "more"))) == "second"
    assert "30.50" in json.dumps(model.requests[-1])
    assert model.headers[-1]["Authorization"] == "Bearer sk-lasting-key"
    assert results(db.alice.resume(waiting, approve=True))[0]["result"] == 2
    assert db.alice.column("SELECT doc_id FROM search('shop.found', 'tarp')") == ["2"]
    assert db.alice.value("SELECT run_team('shop.office', 'that')") == "filed again"
    with raises("DA007"):
        db.bob.run("shop.analyst")
    # The changelog names this change of meaning. It needs no new definition.
    assert db.alice.tool("shop.clerk", "metrics", metrics=["per_order"])["result_set"]["data"][0][0].startswith("1.50")

    def latest(*dimensions):
        return db.alice.tool("shop.clerk", "metrics", metrics=["latest"], dimensions=dimensions)["result_set"]["data"]

    assert latest("id") == [["1", "10.50"], ["2", "20.00"]]
    with raises("22023", "cannot be added up across orders.id", "Replace the semantic model"):
        latest()
    db.owner.create("semantic_model", "shop.figures", SEMANTIC, replace=True)
    assert latest() == [["20.00"]]

    db.admin.do("REVOKE SELECT ON dba_ai_agent_team_history FROM stranger")
    db.owner.do("SELECT drop_search_service('shop.found')")
    assert schema_dump(db) == schema_dump(new_database())


def test_a_releases_tasks_follow_their_specs_and_its_roles_stay_as_written(release, new_database, model):
    db = new_database(installed=False)
    old_command(release, "install", "-d", db.url)
    clusters.open_shop(db, model)
    tasks = {"first": {}, "silent": {}, "null": {"input": None}, "alone": {"input": []}, "named": {"input": "first"}}

    def create(replace):
        for name, more in tasks.items():
            db.postgres.create("task", name, {"instruction": f"Do {name} for {{query}}."} | more, replace)

    create(replace=False)
    db.postgres.create("agent", "writer", {"role": "Greet {name} at {current_time}."})
    db.postgres.create("team", "press", {"agents": [{"name": "writer", "task": name} for name in tasks]})
    model.will("one", call("ask_human", question="Well?"))
    waiting = db.postgres.run("press")
    install(db.url)

    # A run that was waiting keeps the tasks that it started with.
    model.will("two", "three", "four", "five", "one", "two", "three", "four", "five")
    db.postgres.resume(waiting, "Go on.")
    assert model.requests[3]["messages"][1]["content"] == "Do null for q."
    db.postgres.do("""SELECT run_team('press', 'q', '{"variables": {"name": "Ada"}}')""")
    assert [request["messages"][1]["content"] for request in model.requests[-5:]] == [
        "Do first for q.",
        "Do silent for q.\n\nResult of task first:\none",
        "Do null for q.\n\nResult of task silent:\ntwo",
        "Do alone for q.",
        "Do named for q.\n\nResult of task first:\none",
    ]
    assert "Greet {name} at {current_time}." in model.requests[-1]["messages"][0]["content"]
    stored = "SELECT checked, digest FROM data_agent_internal.definitions WHERE name IN ('first', 'silent', 'null')"
    upgraded = set(db.postgres.rows(stored))
    create(replace=True)
    assert set(db.postgres.rows(stored)) == upgraded


def test_the_examples_in_a_releases_docs_still_run(release, new_database, model):
    pages = [page.read_text() for page in (*release.glob("*.md"), *sorted(release.glob("docs/*.md")))]
    # A page that has kept its examples is run by test_docs.
    current = [EXAMPLE.findall(page.read_text()) for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))]
    assert sum(bool(EXAMPLE.search(page)) for page in pages) > 10
    for page in pages:
        if (examples := EXAMPLE.findall(page)) and examples not in current:
            run_examples(new_database().postgres, model, page)


def test_a_releases_search_indexes_are_rebuilt_and_keep_the_embeddings_of_unchanged_passages(
    release, new_database, model
):
    db = new_database(installed=False)
    if not db.postgres.value("SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("this server has no pgvector")
    old_command(release, "install", "-d", db.url)
    clusters.open_shop(db, model)
    db.postgres.do("CREATE EXTENSION vector; GRANT USAGE ON SCHEMA public TO data_agent_owner")
    model.otherwise = embeddings
    db.owner.do(f"""{DOCS} {HIDE};
        INSERT INTO shop.docs (id, body) VALUES (4, '<p class="warranty">A canoe for PO-4471</p>'), (5, 'São Paulo'),
          (6, repeat('Long prose that is cut into passages. ', 150));
        INSERT INTO shop.docs (id, body) SELECT n, repeat('filler ', 200) FROM generate_series(100, 999) AS n;
        CREATE TABLE shop.gone (id int PRIMARY KEY, body text);
        CREATE FUNCTION shop.as_myself() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
          IF current_setting('application_name') = 'upgrade' AND current_user <> 'owner' THEN
            RAISE 'ran as %', current_user; END IF; RETURN 1; END $$;
        CREATE INDEX ON shop.docs ((id + shop.as_myself()))""")
    db.postgres.grant("model", "scripted", "owner")
    define(db, embedding_model="scripted")
    db.owner.create("search_service", "shop.lost", {"table": "gone", "text_columns": "body"})
    assert refresh(db.owner) == (908, 0, None)
    db.owner.do("DROP TABLE shop.gone; ALTER TABLE shop.docs FORCE ROW LEVEL SECURITY")

    install(f"{db.url}&application_name=upgrade")
    assert (found(db.alice, "4471", 1), found(db.alice, "Sao", 1)) == (["4"], ["5"])
    assert (found(db.alice, "refund", 1), found(db.bob, "guarantee", 1)) == (["1"], ["3"])
    assert "3" not in found(db.owner, "tent") + found(db.alice, "tent")
    assert db.reader.rows(f"TABLE {index_tables(db, 'vectors')[0]}") == []
    assert refresh(db.postgres) == (1, 0, None), "only the HTML is embedded again"
    db.postgres.do("SET session_replication_role = replica; INSERT INTO shop.docs (id, body) VALUES (7, 'paddle')")
    assert found(db.alice, "paddle", 1) == ["7"]
    with raises("55000", "has lost its table"):
        found(db.owner, "tent", service="shop.lost")
