"""Nobody learns through a search service what SELECT would not tell them."""

import math

import pytest

from data_agent.installer.install import install
from support.database import raises
from support.searching import DOCS, HIDE, SPEC, define, entries, found, hits, index_tables, refresh, stock


def test_a_page_is_full_when_nearly_all_matches_are_hidden(shop):
    shop.owner.do(f"""{DOCS} {HIDE};
        INSERT INTO shop.docs (id, body, seller, year)
        SELECT n, CASE WHEN n % 100 = 0 THEN 'a kayak among other words' ELSE 'kayak kayak' END,
               CASE WHEN n % 100 = 0 THEN 'alice' ELSE 'bob' END, n FROM generate_series(100, 3099) AS n""")
    define(shop)
    page = found(shop.alice, "kayak")
    assert len(page) == 10
    assert all(int(doc_id) % 100 == 0 for doc_id in page)
    assert len(found(shop.alice, "kayak", 1000)) == 30
    assert len(found(shop.owner, "kayak", filter={"@gte": {"year": 3090}})) == 10
    shop.postgres.do("SET ROLE bob")  # One backend, two roles.
    assert found(shop.postgres, "tent returns") == ["3"]
    shop.postgres.do("SET ROLE alice")
    assert found(shop.postgres, "tent returns") == ["1"]


def test_scores_do_not_depend_on_the_words_of_hidden_rows(shop):
    shop.owner.do(f"{DOCS} {HIDE}; INSERT INTO shop.docs (id, body) VALUES (4, 'merger'), (5, 'layoffs and a merger')")
    define(shop)
    before = hits(shop.alice, "merger layoffs")
    shop.owner.do(
        "INSERT INTO shop.docs (id, body, seller) SELECT n, 'layoffs', 'bob' FROM generate_series(6, 99) AS n"
    )
    assert hits(shop.alice, "merger layoffs") == before
    # Where ids repeat, a visible row does not vouch for a hidden one.
    shop.owner.do("ALTER TABLE shop.docs DROP CONSTRAINT docs_pkey; UPDATE shop.docs SET id = 4 WHERE seller = 'bob'")
    assert hits(shop.alice, "merger layoffs") == before
    # Nor for its twin, which would confirm a guess at the hidden text.
    shop.owner.do("INSERT INTO shop.docs (id, body, seller, year) VALUES (4, 'merger', 'bob', 2000)")
    assert hits(shop.alice, "merger layoffs") == before
    assert found(shop.owner, "merger") == ["4", "4", "5"]
    assert found(shop.owner, "merger", filter={"@eq": {"year": 2000}}) == ["4"]


@pytest.mark.parametrize(
    ("id_type", "ids"),
    [
        ("bigint", [0, 7, -7, 10**18 - 1, 10**18, 2**63 - 1, -(2**63)]),
        ("text", ["0", "7", "07", "-7", "7 ", "9" * 18, "9" * 19, "é", "long" * 2000]),
        ("numeric", ["7", "8.0", "8.5"]),
    ],
)
def test_rows_with_ids_of_any_form_are_told_from_hidden_ones(shop, id_type, ids):
    shop.owner.do(f"CREATE TABLE shop.docs (id {id_type} PRIMARY KEY, title text, body text, seller name)")
    shop.owner.do(f"GRANT SELECT ON shop.docs TO alice, bob; {HIDE}")
    define(shop, attributes=[])
    for place, doc_id in enumerate(ids):
        shop.owner.do("INSERT INTO shop.docs VALUES (%s, NULL, 'kayak', %s)", str(doc_id), ["alice", "bob"][place % 2])
    for session, own in ((shop.alice, ids[::2]), (shop.bob, ids[1::2])):
        score = pytest.approx(math.log((len(own) + 1) / (len(own) + 0.5)) / 2.2)
        assert [hit["score"] for hit in hits(session, "kayak")] == [score] * len(own)
    shop.owner.do("DELETE FROM shop.docs")
    assert entries(shop) == 0


def test_policies_run_as_the_caller_with_its_settings_and_cannot_write(shop):
    stock(shop)
    shop.owner.do("""
        CREATE TABLE shop.tenants AS SELECT 'bob'::name AS name; GRANT ALL ON shop.tenants TO alice;
        CREATE FUNCTION shop.sees(seller name) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
          IF current_setting('app.tenant') = 'writer' THEN DELETE FROM tenants; END IF;
          RETURN current_user = 'alice'
             AND seller IN (SELECT name FROM tenants WHERE name = current_setting('app.tenant'));
        END $$;
        ALTER TABLE shop.docs ENABLE ROW LEVEL SECURITY;
        CREATE POLICY by_tenant ON shop.docs USING (shop.sees(seller))""")
    shop.alice.do("SET search_path = shop; SET app.tenant = 'bob'")
    assert found(shop.alice, "two") == ["3"]
    shop.alice.do("SET app.tenant = 'other'")
    assert found(shop.alice, "two") == []
    shop.alice.do("SET app.tenant = 'writer'")
    with raises("25006"):
        found(shop.alice, "two")


def test_grants_on_the_service_the_table_and_its_columns_all_count(shop):
    stock(shop)
    shop.owner.do("REVOKE SELECT ON shop.docs FROM alice; GRANT SELECT (id, title) ON shop.docs TO alice")
    for query in ("tent", "absent"):  # The same, whether or not there is a match.
        with raises("42501", "GRANT SELECT (id, title, body) ON shop.docs TO alice"):
            found(shop.alice, query)
    shop.owner.do("GRANT SELECT (body) ON shop.docs TO alice")
    assert found(shop.alice, "tent") == ["3"]
    for query in ("tent", "absent"):
        with raises("42501"):
            found(shop.alice, query, filter={"@eq": {"year": 2023}})
    with raises("42501", "must be owner"):
        refresh(shop.bob)
    shop.owner.do("SELECT revoke_usage('search_service', 'shop.finder', 'public')")
    with raises("42704"):
        found(shop.bob, "tent")


def test_only_an_owner_who_sees_every_row_may_index_a_table(shop):
    shop.owner.do(f"{DOCS} {HIDE}; GRANT ALL ON shop.docs TO alice; GRANT CREATE ON SCHEMA shop TO alice")
    with raises("42501", "must be owner of table shop.docs"):
        shop.alice.create("search_service", "shop.finder", SPEC)
    define(shop)
    shop.owner.do("ALTER TABLE shop.docs FORCE ROW LEVEL SECURITY")
    with raises("42501", "forces row security"):
        define(shop, "shop.other")
    refresh(shop.owner)
    assert entries(shop) == 3, "rows hidden from the owner are not taken for deleted"
    shop.postgres.create("search_service", "shop.other", SPEC)
    assert found(shop.postgres, "tent", service="shop.other") == ["3"]


def test_the_index_cannot_be_read_or_written_from_outside(shop):
    stock(shop)
    assert "tent" in shop.cluster.run("pg_dump", "--schema=data_agent*", shop.cluster.url(shop.name, "reader")).stdout
    shop.owner.do(f"{HIDE}; GRANT CREATE ON SCHEMA shop TO alice")
    shop.alice.do("CREATE TABLE shop.mine (LIKE shop.docs)")
    prefix = index_tables(shop, "passages")[0].removesuffix("_passages")
    for _ in range(2):
        for table in index_tables(shop):
            assert shop.reader.rows(f"TABLE {table}") == []
            with raises("42501"):
                shop.owner.do(f"TABLE {table}")
            with raises("42501", "permission denied"):
                shop.postgres.do(f"SET ROLE pg_write_all_data; DELETE FROM {table}")
        with raises("42501"):
            shop.owner.do(f"CREATE TRIGGER a AFTER TRUNCATE ON shop.docs EXECUTE FUNCTION {prefix}_anchor('{{1}}')")
        with raises("42501"):
            shop.alice.do("SELECT data_agent_internal.search_empty(%s)", prefix.partition(".")[2])
        shop.alice.do(f"""
            CREATE OR REPLACE TRIGGER f AFTER INSERT ON shop.mine FOR EACH ROW EXECUTE FUNCTION {prefix}_follow();
            INSERT INTO shop.mine (id, body) VALUES (1, 'planted')""")
        assert entries(shop) == 3
        install(shop.url)


def test_indexing_runs_no_code_of_the_tables_owner(shop):
    shop.owner.do("""
        CREATE FUNCTION shop.as_myself() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
          IF current_user <> 'owner' THEN RAISE 'ran as %', current_user; END IF; RETURN true; END $$;
        CREATE DOMAIN shop.prose AS text CHECK (shop.as_myself());
        CREATE DOMAIN shop.key AS int CHECK (shop.as_myself());
        CREATE TABLE shop.docs (id shop.key PRIMARY KEY, title shop.prose, body shop.prose, gone shop.prose);
        CREATE FUNCTION shop.spoken(shop.docs) RETURNS text LANGUAGE sql RETURN shop.as_myself()::text;
        CREATE CAST (shop.docs AS text) WITH FUNCTION shop.spoken AS IMPLICIT;
        CREATE FUNCTION shop.concat(shop.prose) RETURNS text LANGUAGE sql RETURN shop.as_myself()::text;
        INSERT INTO shop.docs VALUES (1, 'One', 'kayak'); SET search_path = shop, pg_catalog""")
    shop.postgres.do("SET search_path = shop, pg_catalog")
    shop.postgres.create("search_service", "shop.finder", SPEC | {"attributes": []})
    shop.owner.do(
        "INSERT INTO shop.docs VALUES (2, NULL, 'x'); UPDATE docs SET body = 'kayak'; DELETE FROM docs WHERE id = 1"
    )
    refresh(shop.postgres)
    assert found(shop.postgres, "kayak") == ["2"]
