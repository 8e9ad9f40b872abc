"""An index is built beside its table's writers, and takes in rows that arrive without a row trigger."""

import psycopg
import pytest

from data_agent.installer.install import install
from support import clusters
from support.database import Database, eventually, in_background, raises
from support.searching import DOCS, HIDE, define, entries, found, hits, index_tables, refresh, stock

BUILD = "CALL refresh_search_service_in_steps('shop.finder', step => {})"
PARTITIONED = """
CREATE TABLE shop.docs (id int, year int, title text, body text) PARTITION BY RANGE (year);
CREATE TABLE shop.old PARTITION OF shop.docs FOR VALUES FROM (0) TO (10) PARTITION BY LIST (year);
CREATE TABLE shop.first PARTITION OF shop.old FOR VALUES IN (1);
INSERT INTO shop.docs VALUES (1, 1, NULL, 'kayak');
CREATE TABLE shop.loaded (LIKE shop.docs);
INSERT INTO shop.loaded VALUES (1, 2, NULL, 'kayak'), (2, 2, NULL, 'canoe')
"""
ATTACH = "ALTER TABLE shop.old ATTACH PARTITION shop.loaded FOR VALUES IN (2)"


def wait_until_blocked(db, session):
    pid = session.connection.info.backend_pid
    eventually(lambda: db.postgres.value("SELECT cardinality(pg_blocking_pids(%s)) > 0", pid))


def assert_equals_a_new_index(db, query):
    define(db, "shop.fresh", id_column="id", attributes=[])
    built, fresh = (
        sorted((hit["doc_id"], hit["text"], hit["score"]) for hit in hits(db.owner, query, 1000, None, name))
        for name in ("shop.finder", "shop.fresh")
    )
    assert built == fresh != []
    assert entries(db) == 2 * db.owner.value("SELECT count(*) FROM shop.docs")


def test_a_build_in_steps_blocks_no_writer_and_goes_on_after_a_cancel(shop):
    # Each row has a twin, and a step of 16 rows must not part the two.
    shop.owner.do("""
        CREATE TABLE shop.docs (id int, title text, body text);
        INSERT INTO shop.docs SELECT n / 2, NULL, 'kayak ' || n / 2 FROM generate_series(1, 200) AS n;
        ANALYZE shop.docs""")
    define(shop, id_column="id", attributes=[], initialize="on_refresh")
    assert "CALL data_agent.refresh_search_service_in_steps('shop.finder')" in shop.owner.notices[-1]
    with raises("55000", "still being built: 0 of about 200 rows", "refresh_search_service_in_steps"):
        found(shop.owner, "kayak")

    # Stops the build in the middle of its third step, with its locks held.
    shop.postgres.do(f"""
        CREATE FUNCTION public.pause() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN PERFORM pg_advisory_xact_lock(1) WHERE new.rows > 40; RETURN new; END';
        CREATE TRIGGER pause BEFORE INSERT ON {index_tables(shop, "build")[0]}
          FOR EACH ROW EXECUTE FUNCTION public.pause();
        SELECT pg_advisory_lock(1)""")
    builder = shop.connect("owner")
    building = in_background(builder.do, BUILD.format(1))
    wait_until_blocked(shop, builder)
    builder.connection.cancel_safe()
    with pytest.raises(psycopg.errors.QueryCanceled):
        building.result()
    with raises("55000", "still being built: 33 of about 200 rows"):
        found(shop.owner, "kayak")
    assert entries(shop) == 33

    building = in_background(builder.do, BUILD.format(1))
    wait_until_blocked(shop, builder)
    # Rows that are indexed already, that the open step has read, and that are still to come.
    shop.owner.do("""
        SET lock_timeout = '2s';
        UPDATE shop.docs SET body = 'canoe' WHERE id IN (3, 20, 70);
        UPDATE shop.docs SET id = -id WHERE id IN (21, 71);
        DELETE FROM shop.docs WHERE ctid IN (SELECT min(ctid) FROM shop.docs WHERE id IN (4, 22, 72) GROUP BY id);
        INSERT INTO shop.docs SELECT id, NULL, 'kayak ' || id FROM unnest('{5, 23, 73, 500}'::int[]) AS id""")
    shop.postgres.do("SELECT pg_advisory_unlock(1)")
    building.result()
    assert_equals_a_new_index(shop, "kayak canoe")


def test_an_unfinished_build_is_finished_by_a_refresh_or_by_replacing_the_service(shop):
    stock(shop, initialize="on_refresh")
    shop.owner.do("BEGIN")
    with raises("2D000", "outside a transaction block"):
        shop.owner.do(BUILD.format(5))
    shop.owner.do(f"ROLLBACK; {HIDE}; ALTER TABLE shop.docs FORCE ROW LEVEL SECURITY")
    assert shop.reader.rows(f"TABLE {index_tables(shop, 'build')[0]}") == [], "it may hold a hidden row's id"
    with raises("42501", "cannot index all of them"):
        refresh(shop.owner)
    shop.owner.do("ALTER TABLE shop.docs NO FORCE ROW LEVEL SECURITY")
    refresh(shop.owner)
    assert found(shop.bob, "tent") == ["3"]
    define(shop, title_column=None, initialize="on_refresh")
    define(shop, title_column=None)
    assert (found(shop.bob, "tent"), entries(shop)) == (["3"], 3)
    with raises("22023", "step is 0"):
        shop.owner.do(BUILD.format(0))


def test_an_attached_partitions_rows_are_found_at_once(shop):
    shop.owner.do(PARTITIONED)
    define(shop, id_column="id", attributes=[])
    shop.owner.do(f"BEGIN; {ATTACH}")
    assert (found(shop.owner, "kayak"), found(shop.owner, "canoe")) == (["1", "1"], ["2"])
    shop.owner.do(f"""
        ALTER TABLE shop.old DETACH PARTITION shop.loaded; INSERT INTO shop.loaded VALUES (3, 2, NULL, 'raft');
        {ATTACH}; COMMIT""")
    assert shop.owner.notices == []
    assert_equals_a_new_index(shop, "kayak canoe raft")


def test_a_role_that_cannot_index_a_partition_may_still_attach_it(shop):
    shop.owner.do(PARTITIONED)
    define(shop, id_column="id", attributes=[])
    shop.postgres.do("ALTER TABLE shop.old OWNER TO stranger; ALTER TABLE shop.loaded OWNER TO stranger")
    shop.stranger.do(ATTACH)
    assert "the rows of shop.loaded cannot be searched yet" in shop.stranger.notices[0]
    with raises("42501", "you do not own it"):
        (prefix,) = shop.postgres.column("SELECT left(relname, -7) FROM pg_class WHERE relname ~ '^search_.*_recent$'")
        shop.alice.do(
            "SELECT data_agent_internal.call('search.index_partition', %s, 'shop.loaded'::regclass::oid::text)", prefix
        )
    refresh(shop.owner)
    assert found(shop.owner, "canoe") == ["2"]


def test_attaching_a_partition_does_not_fail_when_its_rows_cannot_be_read(shop):
    shop.owner.do(PARTITIONED)
    define(shop, id_column="id", attributes=[])
    shop.postgres.do("""
        CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE shop.archive PARTITION OF shop.docs FOR VALUES FROM (10) TO (20)
          SERVER files OPTIONS (filename 'missing.csv')""")
    shop.owner.do(ATTACH)
    assert "the rows of shop.loaded cannot be searched yet" in shop.owner.notices[0]
    shop.postgres.do("DROP FOREIGN TABLE shop.archive")
    refresh(shop.owner)
    assert found(shop.owner, "canoe") == ["2"]


def test_a_service_is_made_in_the_transaction_that_makes_and_fills_its_table(shop):
    shop.owner.do(f"BEGIN; {PARTITIONED}; {ATTACH}")
    define(shop, id_column="id", attributes=[])
    shop.owner.do("COMMIT")
    assert (shop.owner.notices, found(shop.owner, "canoe")) == ([], ["2"])

    # PostgreSQL lets nobody alter a table whose deferred constraints are still to be checked.
    shop.owner.do("""
        CREATE TABLE shop.notes (id int PRIMARY KEY, body text, parent int REFERENCES shop.notes INITIALLY DEFERRED);
        BEGIN; INSERT INTO shop.notes VALUES (1, 'raft', 1)""")
    notes = {"table": "notes", "title_column": None, "attributes": []}
    define(shop, **notes)
    shop.owner.do("COMMIT")
    assert "will not follow logical replication" in shop.owner.notices[-1]
    assert found(shop.owner, "raft") == ["1"]
    define(shop, **notes)
    shop.postgres.do("SET session_replication_role = replica; INSERT INTO shop.notes VALUES (2, 'paddle')")
    assert found(shop.owner, "paddle") == ["2"]


def test_rows_that_arrive_by_logical_replication_are_found(private_shop):
    shop = private_shop
    shop.postgres.do("ALTER SYSTEM SET wal_level = logical")
    shop.postgres.do("CREATE DATABASE source")
    shop.close()
    shop.cluster.stop()
    shop.cluster.start()
    shop, source = Database(shop.cluster, "postgres"), Database(shop.cluster, "source")
    source.postgres.do(f"CREATE SCHEMA shop; {DOCS} CREATE PUBLICATION docs FOR TABLE shop.docs")
    source.postgres.do("SELECT pg_create_logical_replication_slot('docs', 'pgoutput')")
    shop.owner.do(f"{DOCS} TRUNCATE shop.docs")
    define(shop)
    shop.postgres.do(f"CREATE SUBSCRIPTION docs CONNECTION '{source.url}' PUBLICATION docs WITH (create_slot = false)")
    eventually(lambda: found(shop.alice, "tent") == ["3"])
    source.postgres.do("""
        UPDATE shop.docs SET body = 'kayak' WHERE id = 3; DELETE FROM shop.docs WHERE id = 1;
        INSERT INTO shop.docs (id, body) SELECT n, 'canoe' FROM generate_series(4, 300) AS n""")
    eventually(lambda: found(shop.alice, "kayak") == ["3"])
    assert (len(found(shop.alice, "canoe", 1000)), entries(shop)) == (297, 299)
    source.postgres.do("TRUNCATE shop.docs")
    eventually(lambda: entries(shop) == 0)
    source.close()
    shop.close()


@pytest.mark.parametrize("change", ["TRUNCATE shop.docs", "ALTER TABLE shop.docs ENABLE ROW LEVEL SECURITY"])
def test_a_search_that_meets_a_change_to_its_table_waits_for_it(shop, change):
    stock(shop)
    assert found(shop.alice, "tent") == ["3"]
    changer = shop.connect("owner")
    changer.do("BEGIN; LOCK shop.docs")
    searching = in_background(found, shop.alice, "tent")
    wait_until_blocked(shop, shop.alice)
    assert not shop.postgres.rows(
        "SELECT FROM pg_locks WHERE pid = %s AND relation::regclass::text ~ 'search_[0-9a-f]{16}'",
        shop.alice.connection.info.backend_pid,
    )
    changer.do(f"{change}; COMMIT")
    assert searching.result() == []

    # From the other side: a search that has begun holds the table, so the change waits before it takes the index.
    changer.do("ALTER TABLE shop.docs DISABLE ROW LEVEL SECURITY; INSERT INTO shop.docs (id, body) VALUES (9, 'kayak')")
    blocker = shop.connect()
    blocker.do(f"BEGIN; LOCK {index_tables(shop, 'recent')[0]}")
    searching = in_background(found, shop.alice, "kayak")
    wait_until_blocked(shop, shop.alice)
    changing = in_background(changer.do, change)
    wait_until_blocked(shop, changer)
    blocker.do("ROLLBACK")
    assert searching.result() == ["9"]
    changing.result()


def test_a_writer_to_a_partition_does_not_deadlock_with_switching_row_security(shop):
    shop.owner.do(PARTITIONED)
    define(shop, id_column="id", attributes=[])
    first, second, changer = (shop.connect("owner") for _ in range(3))
    # A connection's later writes to a partition do not lock the table, so they meet the change only at the index.
    insert = "INSERT INTO shop.first VALUES (5, 1, NULL, 'raft')"
    for writer in (first, second):
        writer.do(insert)
    first.do(f"BEGIN; {insert}")
    changing = in_background(changer.do, "ALTER TABLE shop.docs ENABLE ROW LEVEL SECURITY")
    wait_until_blocked(shop, changer)
    writing = in_background(second.do, insert)
    wait_until_blocked(shop, second)
    first.do("COMMIT")
    changing.result()
    writing.result()
    assert found(shop.owner, "raft") == ["5"] * 4


def test_writes_need_none_of_the_runtimes_files_and_take_any_bytes(private_shop):
    private_shop.postgres.do("CREATE DATABASE bytes ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    db = Database(private_shop.cluster, "bytes")
    install(db.url)
    db.postgres.do(clusters.SHOP)
    stock(db)
    folder = db.cluster.data / "data_agent"
    folder.rename(folder.with_name("aside"))
    db.connect("owner").do(r"INSERT INTO shop.docs (id, body) VALUES (4, E'caf\xe9 kayak')")
    folder.with_name("aside").rename(folder)
    assert [hit["text"] for hit in hits(db.alice, "kayak")] == [b"caf? kayak"]
    db.close()
