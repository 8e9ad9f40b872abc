"""install converts the search indexes of release 0.1.0, whatever state their tables are in."""

import subprocess

import pytest

from data_agent.installer.install import install
from support import clusters
from support.database import Database, cli, eventually, in_background, raises
from support.releases import old_command, unpack
from support.searching import DOCS, define, entries, found, hits, index_tables

SALES = """
CREATE TABLE shop.sales (id int, year int, title text, body text) PARTITION BY LIST (year);
CREATE TABLE shop.first PARTITION OF shop.sales FOR VALUES IN (1);
CREATE TABLE shop."Second" PARTITION OF shop.sales FOR VALUES IN (2);
INSERT INTO shop.sales SELECT n, 1 + n % 2, 'kayak', 'canoe ' || n FROM generate_series(1, 6) AS n;
INSERT INTO shop.sales SELECT n, 1, NULL, 'raft' || repeat(' ', 1500000) FROM generate_series(7, 9) AS n
"""
TRIGGERS = """
SELECT tgrelid::regclass::text, string_agg(DISTINCT tgenabled::text, '') FROM pg_trigger
WHERE starts_with(tgname, 'data_agent_search') GROUP BY 1
"""


@pytest.fixture
def old(programs, model, tmp_path):
    """It has a cluster of its own, which lacks the files of this release."""
    with clusters.new_cluster(programs, **clusters.STEADY) as cluster:
        clusters.add_roles(cluster)
        db = Database(cluster, "postgres")
        old_command(unpack("2625d0a", tmp_path), "install", "-d", db.url)
        yield clusters.open_shop(db, model)
        db.close()


def test_an_upgrade_is_rehearsed_names_what_stops_it_and_keeps_what_it_finds(old, programs):
    old.owner.do(f"{DOCS} {SALES}")
    define(old)
    define(old, "shop.by_text", table="sales", id_column="id", title_column=None, attributes=[])
    define(old, "shop.by_title", table="sales", id_column="id", text_columns=["title"], attributes=[])
    old.owner.do("""
        SELECT set_enabled('search_service', 'shop.by_title', false);
        ALTER TABLE shop."Second" DISABLE TRIGGER USER; REVOKE SELECT ON shop.docs FROM owner""")

    rehearsed = cli("install", "-d", old.url, "--dry-run")
    assert (rehearsed.returncode, rehearsed.stderr) == (0, "")
    assert "\n  shop.docs\n  shop.sales\n" in rehearsed.stdout
    with raises("42501", 'search service "shop.finder" cannot be converted', "drop_search_service('shop.finder')"):
        install(old.url)
    assert found(old.alice, "tent") == ["3"]

    # Holds the upgrade up while it has the tables locked.
    old.owner.do("""
        GRANT SELECT ON shop.docs TO owner;
        CREATE FUNCTION shop.pause() RETURNS int IMMUTABLE LANGUAGE plpgsql
          AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN 1; END';
        CREATE INDEX ON shop.docs ((id + shop.pause()));
        SELECT pg_advisory_lock(1)""")
    upgrading = in_background(install, old.url)
    eventually(lambda: old.bob.value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
    old.owner.do("SET lock_timeout = '500ms'; TABLE shop.docs; SELECT id FROM shop.sales; SELECT pg_advisory_unlock(1)")
    upgrading.result()

    assert dict(old.postgres.rows(TRIGGERS)) == {
        **dict.fromkeys(["shop.docs", "shop.sales", "shop.first"], "A"),
        'shop."Second"': "D",
    }
    old.owner.do("""
        SELECT set_enabled('search_service', 'shop.by_title', true);
        DELETE FROM shop.sales WHERE id = 2; INSERT INTO shop.sales VALUES (10, 1, 'kayak', 'canoe')""")

    def everything(db):
        searches = [("canoe", "shop.by_text"), ("raft", "shop.by_text"), ("kayak", "shop.by_title")]
        return [hits(db.owner, word, service=name) for word, name in searches]

    assert [len(each) for each in everything(old)] == [6, 3, 6]
    dump = subprocess.check_output([programs / "pg_dump", "-Fc", old.url])
    old.postgres.do("CREATE DATABASE restored")
    new = Database(old.cluster, "restored")
    subprocess.run([programs / "pg_restore", "--exit-on-error", "-1", "-d", new.url], input=dump, check=True)
    install(new.url)
    assert (everything(new), entries(new), len(index_tables(new))) == (everything(old), entries(old), 15)
    new.close()
