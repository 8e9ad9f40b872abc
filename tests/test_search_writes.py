"""The index follows its table through writes, DDL, dumps and replication."""

import random
import subprocess

import pytest

from data_agent.installer.install import install
from support.database import Database, in_background, raises
from support.searching import DOCS, HIDE, define, entries, found, hits, index_tables, refresh, stock
from support.standbys import standby_of

WORDS = ["apple", "pear", "plum", "fig", "lime", "kiwi"]


def test_the_index_changes_in_the_writers_transaction(shop):
    stock(shop)
    shop.owner.do("GRANT ALL ON shop.docs TO stranger")
    shop.owner.do("BEGIN; INSERT INTO shop.docs (id, body) VALUES (4, 'kayak'); DELETE FROM shop.docs WHERE id = 3")
    assert (found(shop.owner, "kayak tent"), found(shop.alice, "kayak tent")) == (["4"], ["3"])
    shop.owner.do("ROLLBACK")
    assert found(shop.alice, "kayak tent") == ["3"]

    writer = shop.stranger  # Not a member of data_agent_user.
    with writer.connection.cursor().copy("COPY shop.docs (id, body) FROM STDIN") as copy:
        copy.write_row((4, "kayak"))
    writer.do(
        "INSERT INTO shop.docs (id, body) VALUES (4, 'canoe') ON CONFLICT (id) DO UPDATE SET body = 'canoe', id = 5"
    )
    assert (found(shop.alice, "kayak"), found(shop.alice, "canoe")) == ([], ["5"])

    (passages,) = index_tables(shop, "passages")
    before = shop.postgres.rows(f"TABLE {passages}")
    writer.do("UPDATE shop.docs SET year = 1999, body = body")
    assert shop.postgres.rows(f"TABLE {passages}") == before

    shop.owner.do("""
        CREATE FUNCTION shop.stamp() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN new.body := ''stamped''; RETURN new; END';
        CREATE TRIGGER stamp BEFORE UPDATE ON shop.docs FOR EACH ROW EXECUTE FUNCTION shop.stamp();
        UPDATE shop.docs SET year = 2000 WHERE id = 1""")
    assert found(shop.alice, "stamped") == ["1"]
    writer.do("TRUNCATE shop.docs")
    assert (found(shop.alice, "canoe"), entries(shop), entries(shop, "(blocks|recent|newest)")) == ([], 0, 0)


def test_after_random_writes_the_index_equals_a_new_one(shop):
    chance = random.Random(7)
    shop.owner.do("CREATE TABLE shop.docs (id int, title text, body text, other int)")  # Ids and whole rows repeat.
    define(shop, id_column="id", attributes=[])
    for _ in range(150):
        text = " ".join(chance.choices(WORDS, k=chance.choice([0, 1, 1, 5, 900]))) or None
        some = f"id % {chance.randint(2, 9)} = 1"
        sql, arguments = chance.choice(
            [("INSERT INTO shop.docs VALUES (%s, %s, %s)", [chance.randint(1, 9), chance.choice([None, "fig"]), text])]
            * 6
            + [
                (f"UPDATE shop.docs SET body = %s WHERE {some.replace('%', '%%')}", [text]),
                (f"UPDATE shop.docs SET id = 10 - id, title = nullif('fig', title) WHERE {some}", []),
                ("DELETE FROM shop.docs WHERE ctid = (SELECT min(ctid) FROM shop.docs)", []),
            ]
        )
        shop.owner.do(sql, *arguments)
    passages = entries(shop)
    define(shop, "shop.fresh", id_column="id", attributes=[])
    assert entries(shop) == 2 * passages
    for word in WORDS:
        followed, fresh = (
            sorted(
                (hit["doc_id"], hit["text"], round(hit["score"], 9)) for hit in hits(shop.owner, word, 1000, None, name)
            )
            for name in ("shop.finder", "shop.fresh")
        )
        assert followed == fresh != []
    refresh(shop.owner)
    followed, fresh = (
        shop.postgres.rows(f"SELECT term, sum(length(postings)) FROM {table} GROUP BY term ORDER BY term")
        for table in index_tables(shop, "blocks")
    )
    assert (followed, entries(shop, "(recent|newest)")) == (fresh, 0)


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_writers_of_the_same_words_do_not_wait_for_each_other(shop, isolation):
    stock(shop)
    writers = [shop.connect("owner") for _ in range(3)]
    for number, writer in enumerate(writers, 1):
        writer.do(f"SET lock_timeout = '2s'; BEGIN ISOLATION LEVEL {isolation}")
        writer.do("INSERT INTO shop.docs (id, body) VALUES (%s, 'kayak days')", 10 + number)
        if isolation != "SERIALIZABLE":  # There, updates that read the same index page may conflict.
            writer.do("UPDATE shop.docs SET body = 'kayak days' WHERE id = %s", number)
    for writer in writers:
        writer.do("COMMIT")
    assert len(found(shop.alice, "kayak")) == (3 if isolation == "SERIALIZABLE" else 6)


def test_writes_truncates_refreshes_and_searches_at_once_leave_no_row_out(shop):
    stock(shop)
    upsert = (
        "INSERT INTO shop.docs (id, body) VALUES ({}, 'kayak {}') ON CONFLICT (id) DO UPDATE SET body = excluded.body"
    )
    chance = random.Random(3)
    scripts = [
        *([upsert.format(chance.randint(1, 20), chance.choice(WORDS)) for _ in range(300)] for _ in range(2)),
        ["SELECT pg_sleep(0.02)", "TRUNCATE shop.docs"] * 10,
        ["SELECT refresh_search_service('shop.finder')"] * 40,
        ["SELECT search('shop.finder', 'kayak')"] * 100,
    ]
    for work in [in_background(list, map(shop.connect("owner").do, script)) for script in scripts]:
        work.result()
    rows = set(shop.owner.rows("SELECT id::text, body FROM shop.docs"))
    assert {(hit["doc_id"], hit["text"]) for hit in hits(shop.owner, "kayak", 100)} == rows
    refresh(shop.owner)
    assert entries(shop) == len(rows)


def test_a_writers_old_snapshot_loses_no_row(shop):
    shop.owner.do(DOCS)
    writer = shop.connect("owner")
    writer.do("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    define(shop)
    with raises("40001", "Retry"):
        writer.do("INSERT INTO shop.docs VALUES (4, NULL, 'kayak')")
    writer.do("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    shop.owner.do("ALTER TABLE shop.docs RENAME body TO content")
    writer.do("INSERT INTO shop.docs VALUES (4, NULL, 'kayak'); COMMIT")
    assert found(shop.alice, "kayak") == ["4"]


def test_renames_are_followed_and_drops_break_no_write(shop):
    shop.owner.do("CREATE TEXT SEARCH CONFIGURATION shop.mine (COPY = english)")
    stock(shop, language="mine")
    shop.owner.do("""
        ALTER TABLE shop.docs RENAME body TO content; ALTER TABLE shop.docs RENAME id TO number;
        ALTER TABLE shop.docs DROP year, ADD body int; ALTER TEXT SEARCH CONFIGURATION shop.mine RENAME TO ours;
        ALTER TABLE shop.docs RENAME TO papers; CREATE TABLE shop.docs (id int PRIMARY KEY, title text, body text);
        INSERT INTO shop.papers (number, content) VALUES (4, 'kayaks')""")
    assert sorted(found(shop.alice, "kayak tent")) == ["3", "4"]
    with raises("22023", "attributes"):
        found(shop.alice, "tent", filter={"@eq": {"year": 1}})
    for change in ("DROP content", "ALTER content TYPE varchar"):
        with raises("2BP01" if "DROP" in change else "0A000", "data_agent_search"):
            shop.owner.do(f"ALTER TABLE shop.papers {change}")

    writes = """INSERT INTO shop.papers VALUES (9); UPDATE shop.papers SET title = 'x';
        DELETE FROM shop.papers; TRUNCATE shop.papers"""
    for drop in ("DROP TEXT SEARCH CONFIGURATION shop.ours CASCADE", "ALTER TABLE shop.papers DROP content CASCADE"):
        shop.owner.do(f"{drop}; {writes}")
        with raises("55000", "has lost its table", "replace => true"):
            found(shop.alice, "tent")
        define(shop, table="papers", text_columns=["content" if "CONFIG" in drop else "title"], attributes=[])
    shop.owner.do("DROP TABLE shop.papers")
    with raises("55000", "has lost its table"):
        found(shop.alice, "tent")
    shop.owner.do("SELECT drop_search_service('shop.finder')")
    assert index_tables(shop) == []


def test_partitions_and_what_refresh_catches_up_with(shop):
    shop.owner.do("""
        CREATE TABLE shop.docs (id int, year int, title text, body text, PRIMARY KEY (id, year))
          PARTITION BY LIST (year);
        CREATE TABLE shop.first PARTITION OF shop.docs FOR VALUES IN (1);
        INSERT INTO shop.docs SELECT n, 1, 'old', 'kayak kayak' FROM generate_series(1, 30) AS n""")
    define(shop, id_column="id", attributes=["year"])
    install(shop.url)
    shop.owner.do("""
        CREATE TABLE shop.second PARTITION OF shop.docs FOR VALUES IN (2);
        INSERT INTO shop.second VALUES (1, 2, 'direct', 'a kayak, among many other words');
        UPDATE shop.docs SET year = 2 WHERE id = 2;
        CREATE TABLE shop.third (body text, title text, year int NOT NULL, id int NOT NULL);
        INSERT INTO shop.third VALUES ('canoe', 'attached', 3, 1);
        ALTER TABLE shop.docs ATTACH PARTITION shop.third FOR VALUES IN (3);
        INSERT INTO shop.docs VALUES (2, 3, 'routed', 'canoe')""")
    assert len(found(shop.owner, "kayak", 100)) == 31
    assert sorted(found(shop.owner, "canoe")) == ["1", "2"]
    shop.owner.do("DROP TABLE shop.first")
    assert [hit["doc_title"] for hit in hits(shop.owner, "kayak", 2)] == ["old", "direct"]
    refresh(shop.owner)
    assert (sorted(found(shop.owner, "canoe")), entries(shop)) == (["1", "2"], 4)

    shop.owner.do("ALTER TABLE shop.second DISABLE TRIGGER USER; UPDATE shop.second SET body = 'raft'")
    assert found(shop.owner, "kayak raft") == []
    refresh(shop.owner)
    assert (len(found(shop.owner, "raft")), entries(shop)) == (2, 4)


@pytest.mark.parametrize(("key", "ids"), [("PRIMARY KEY", ["1", "2"]), ("", ["1", "1", "2"])])
def test_a_reloaded_partitions_rows_are_found_once_each(shop, key, ids):
    shop.owner.do(f"""
        CREATE TABLE shop.docs (id int {key}, title text, body text) PARTITION BY RANGE (id);
        CREATE TABLE shop.part PARTITION OF shop.docs DEFAULT""")
    define(shop, id_column="id", attributes=[])
    for _ in range(3):
        shop.owner.do("TRUNCATE shop.part")
        shop.owner.do("INSERT INTO shop.docs SELECT unnest(%s::int[]), NULL, 'kayak'", ids)
    assert (found(shop.owner, "kayak"), entries(shop)) == (ids, 3 * len(ids))
    refresh(shop.owner)
    assert (found(shop.owner, "kayak"), entries(shop)) == (ids, len(ids))


def test_rows_that_a_trigger_adds_after_truncate_are_found(shop):
    stock(shop)
    shop.owner.do("""
        CREATE FUNCTION shop.seed() RETURNS trigger LANGUAGE plpgsql
          AS $$ BEGIN INSERT INTO shop.docs VALUES (9, NULL, 'kayak'); RETURN NULL; END $$;
        CREATE TRIGGER add_seed AFTER TRUNCATE ON shop.docs EXECUTE FUNCTION shop.seed();
        TRUNCATE shop.docs""")
    assert found(shop.alice, "kayak tent") == ["9"]


def test_a_restored_dump_and_a_standby_search_as_the_original_does(private_shop, programs):
    old = private_shop
    old.owner.do("CREATE TABLE shop.docs (gone int, id int PRIMARY KEY, body text, title text, seller name)")
    old.owner.do(f"ALTER TABLE shop.docs DROP gone; GRANT SELECT ON shop.docs TO alice; {HIDE}")
    old.owner.do("INSERT INTO shop.docs VALUES (1, 'Häuser', 'Eins', 'alice'), (2, 'Häuser', 'Zwei', 'bob')")
    define(old, language="german", attributes=[])
    old.owner.do("ALTER TABLE shop.docs RENAME body TO content")
    expected = hits(old.alice, "Haus")
    assert [hit["doc_title"] for hit in expected] == ["Eins"]
    dump = subprocess.check_output([programs / "pg_dump", "-Fc", old.url])

    old.postgres.do("CREATE DATABASE restored")
    new = Database(old.cluster, "restored")
    subprocess.run([programs / "pg_restore", "--exit-on-error", "-d", new.url], input=dump, check=True)
    install(new.url)
    assert hits(new.alice, "Haus") == expected
    new.owner.do("INSERT INTO shop.docs VALUES (3, 'Häuser', 'Drei', 'alice'); DELETE FROM shop.docs WHERE id = 1")
    assert (found(new.alice, "Haus"), entries(new)) == (["3"], 2)
    new.close()

    with standby_of(old) as standby:
        assert hits(standby.alice, "Haus") == expected
        with raises("55000", "on the primary"):
            refresh(standby.owner)
