"""Defining a search service, and ranking by keyword."""

import math
from collections import Counter

import pytest

from support.database import raises
from support.searching import DOCS, SPEC, define, entries, found, hits, index_tables, refresh, stock


def test_scores_are_bm25_over_the_languages_words(shop):
    stock(shop)
    assert hits(shop.alice, "How do I return things?")[0] == {
        "doc_id": "1",
        "doc_title": "Returns policy",
        "text": "Unused items can be returned within 30 days.",
        "score": pytest.approx(0.7, abs=0.1),
    }
    shop.owner.do("""
        INSERT INTO shop.docs (id, body)
        SELECT n, repeat('apple ', n % 4) || repeat('pear ', n % 7 / 5) || repeat('plum ', n % 11)
        FROM generate_series(10, 200) AS n""")
    counted = shop.postgres.rows("""
        SELECT id::text, (SELECT coalesce(json_object_agg(lexeme, cardinality(positions)), '{}')
                          FROM unnest(to_tsvector('english', concat_ws(' ', title, title, body)))) FROM shop.docs""")
    average = sum(sum(words.values()) for _, words in counted) / len(counted)
    expected = Counter()
    for term in ("appl", "pear"):
        having = [(doc_id, words) for doc_id, words in counted if term in words]
        weight = math.log(1 + (len(counted) - len(having) + 0.5) / (len(having) + 0.5))
        for doc_id, words in having:
            expected[doc_id] += (
                weight * words[term] / (words[term] + 1.2 * (0.25 + 0.75 * sum(words.values()) / average))
            )
    got = hits(shop.alice, "apples and pears", 1000)
    assert {hit["doc_id"]: hit["score"] for hit in got} == pytest.approx(dict(expected))
    assert [hit["score"] for hit in got] == sorted((hit["score"] for hit in got), reverse=True)
    assert hits(shop.alice, "apples and pears", 7) == got[:7]

    shop.owner.do(
        "TRUNCATE shop.docs; INSERT INTO shop.docs (id, body) SELECT n, n || 'x1' FROM generate_series(1, 3000) n"
    )
    assert hits(shop.alice, "7x1")[0]["score"] == pytest.approx(math.log(3001 / 1.5) / 2.2)


def test_any_query_is_just_words(shop):
    stock(shop)
    shop.owner.do("INSERT INTO shop.docs (id, body) VALUES (4, 'Pay by card/cheque if a <large sum> is due')")
    for query in (
        "",
        "  ",
        "the of",
        "'; DROP TABLE shop.docs; --",
        "a & !(b:* <->",
        "\\",
        "{index} %s $1",
        "x" * 9000,
    ):
        assert found(shop.alice, query) == []
    assert found(shop.alice, "cheque") == found(shop.alice, "large") == ["4"]
    with raises("54000", "the query"):
        found(shop.alice, "word " * 5000)
    for count in (0, -1, 1001):
        with raises("22023", "max_results"):
            found(shop.alice, "tent", count)
    with raises("22023", "query is NULL"):
        found(shop.alice, None)
    shop.alice.do("BEGIN READ ONLY; SET LOCAL search_path = ''; SET LOCAL standard_conforming_strings = off")
    assert found(shop.alice, "tent", filter={"@not": {"@eq": {"seller": "\\"}}}) == ["3"]
    assert shop.alice.value("SHOW enable_seqscan") == "on"


def test_languages_types_and_odd_names(shop):
    shop.owner.do("""
        CREATE DOMAIN shop.key AS uuid;
        CREATE TABLE shop."Häuser %s {x}"
          ("Key" shop.key, "the ""name" varchar(20), t jsonb, body text[], digest char(9));
        INSERT INTO shop."Häuser %s {x}" VALUES
          ('00000000-0000-0000-0000-000000000001', 'Alte Häuser', '{"ort": "Dörfer"}', '{Gärten}', 'Türen')""")
    spec = {"table": '"Häuser %s {x}"', "id_column": "Key", "title_column": 'the "name', "language": "German"}
    define(shop, **spec, text_columns=["T", "body", "digest", '"the ""name"'], attributes=[])
    shop.owner.do(
        """INSERT INTO shop."Häuser %s {x}" ("Key", digest)
           VALUES (gen_random_uuid(), 'Fenster'), (NULL, 'Haus')"""
    )
    for query in ("das Haus", "Dorf", "Garten", "Tür"):
        assert [hit["doc_title"] for hit in hits(shop.owner, query)] == ["Alte Häuser"]
    assert [hit["text"] for hit in hits(shop.owner, "Fenster")] == ["Fenster"]

    stock(shop, language="simple", title_column="id")
    assert found(shop.alice, "tent") == []
    assert [hit["doc_title"] for hit in hits(shop.alice, "of")] == ["3"]


def test_long_documents_come_back_as_passages(shop):
    stock(shop)
    paragraphs = [f"Chapter{n} begins. " + "Ünïcödé filler goes here. " * 30 + f"Chapter{n} ends." for n in range(400)]
    shop.owner.do("INSERT INTO shop.docs (id, title, body) VALUES (4, 'Handbook', %s)", "\n\n".join(paragraphs))
    (hit,) = hits(shop.alice, "chapter277")
    assert paragraphs[277] in hit["text"]
    assert len(hit["text"].encode()) <= 2000
    assert found(shop.alice, "handbook") == ["4"] * 10
    # Past what one tsvector holds, and with nowhere to cut.
    shop.owner.do("""
        INSERT INTO shop.docs (id, title, body)
        SELECT 5, repeat('title ', 300000), string_agg(md5(n::text), ' ') FROM generate_series(1, 40000) AS n;
        INSERT INTO shop.docs (id, body) VALUES (6, repeat('語', 100000) || ' needle')""")
    assert found(shop.alice, shop.owner.value("SELECT md5('39999')")) == ["5"]
    assert found(shop.alice, "needle") == ["6"]


def test_a_heading_inside_a_tables_header_does_not_take_the_headers_place(shop):
    stock(shop)
    rows = "<tr><td>tent</td><td>12</td></tr>" * 600 + "<tr><td>zebra</td><td>1</td></tr>"
    page = f"<table><tr><th><h2>Prices</h2></th><th>Cost</th></tr>{rows}</table>"
    shop.owner.do("INSERT INTO shop.docs (id, body) VALUES (9, %s)", page)
    assert hits(shop.owner, "zebra")[0]["text"].split()[:4] == ["Prices", "Prices", "Cost", "tent"]


def test_filters(shop):
    stock(shop)
    shop.owner.do("""
        CREATE TYPE shop.mood AS ENUM ('sad', 'glad');
        ALTER TABLE shop.docs ADD mood shop.mood DEFAULT 'sad', ADD extra jsonb, ADD day date, ADD open boolean;
        UPDATE shop.docs SET mood = 'glad', extra = '["x", 1]', day = '2024-05-01', open = true WHERE id = 2""")
    define(shop, attributes=[*SPEC["attributes"], "mood", "extra", "day", "open"])
    for given_filter, expected in [
        ({}, "123"),
        ({"@eq": {"SELLER": "bob"}}, "3"),
        ({"@eq": {"seller": "x' OR true --"}}, ""),
        ({"@eq": {"year": None}}, "3"),
        ({"@eq": {"open": True, "mood": "glad"}}, "2"),
        ({"@gte": {"year": 2024}}, "2"),
        ({"@gte": {"year": "2023"}, "@lte": {"year": 2023}}, "1"),
        ({"@lte": {"day": "2024-05-01"}}, "2"),
        ({"@contains": {"tags": "care"}}, "13"),
        ({"@contains": {"extra": "x"}}, "2"),
        ({"@not": {"@eq": {"year": 2023}}}, "23"),
        (
            {"@or": [{"@eq": {"year": 2023}}, {"@and": [{"@contains": {"tags": "care"}}, {"@eq": {"year": None}}]}]},
            "13",
        ),
    ]:
        assert "".join(sorted(found(shop.alice, "two days", filter=given_filter))) == expected, given_filter
    for given_filter, phrase in [
        ({"year": 2023}, "not an operator"),
        ({"@eq": {"body": "x"}}, "not one of the search service's attributes"),
        ({"@eq": {"yaer": 1}}, 'did you mean "year"'),
        ({"@eq": {"year": [1]}}, "one text, number or boolean"),
        ({"@eq": "year"}, "a column and a value"),
        ({"@contains": {"year": 1}}, "arrays and jsonb"),
        ({"@or": []}, "one or more"),
        ({"@not": {}}, "expected an object"),
        ([], "expected an object"),
    ]:
        with raises("22023", phrase):
            found(shop.alice, "days", filter=given_filter)
    with raises("22P02", "soon"):
        found(shop.alice, "days", filter={"@eq": {"year": "soon"}})
    with raises("54000"):
        found(shop.alice, "days", filter={"@or": [{"@eq": {"year": year}} for year in range(1001)]})


def test_creation_names_each_mistake(shop):
    shop.owner.do(f"""{DOCS}
        CREATE VIEW shop.seen AS TABLE shop.docs; CREATE TABLE shop.loose (day date, body text);
        CREATE TABLE shop.parent (id int PRIMARY KEY, body text); CREATE TABLE shop.child () INHERITS (shop.parent)""")
    with raises("22023", "4 mistakes", 'did you mean "english"', 'did you mean "body"', "attributes[0]", "colour"):
        define(shop, language="englsh", text_columns=["bdy"], attributes=["nothing"], colour="red")
    for spec, code, phrase in [
        ({"table": "nowhere"}, "42704", "does not exist"),
        ({"table": "seen"}, "22023", "is a view"),
        ({"table": "parent"}, "22023", "inherited"),
        ({"table": "loose"}, "22023", "id_column: is required"),
        ({"table": "loose", "id_column": "day"}, "22023", "has type date"),
        ({"text_columns": []}, "22023", "at least one"),
        ({"embedding_model": "scripted"}, "55000", "CREATE EXTENSION vector"),
    ]:
        with raises(code, phrase):
            define(shop, **spec, title_column=None, attributes=[])
    shop.owner.do("BEGIN ISOLATION LEVEL REPEATABLE READ")
    with raises("55000", "READ COMMITTED"):
        define(shop)
    shop.owner.do("ROLLBACK")
    assert index_tables(shop) == []


def test_replacing_rebuilds_only_when_it_must_and_dropping_leaves_nothing(shop):
    stock(shop)
    oids = "SELECT array_agg(oid ORDER BY oid) FROM pg_class WHERE relname ~ '^search_[0-9a-f]{16}'"
    before = shop.postgres.value(oids)
    define(shop, attributes=["year"], description="The same index.")
    assert shop.postgres.value(oids) == before
    define(shop, title_column=None)
    assert (found(shop.alice, "policy"), found(shop.alice, "tents")) == ([], ["3"])
    define(shop, "shop.titles", text_columns=["title"])
    shop.owner.do("INSERT INTO shop.docs (id, title, body) VALUES (4, 'Kayaks', 'Paddles')")
    assert found(shop.alice, "kayak", service="shop.titles") == found(shop.alice, "paddle") == ["4"]
    assert (refresh(shop.owner), entries(shop)) == ((0, 0, None), 8)

    shop.owner.do("SELECT set_enabled('search_service', 'shop.finder', false)")
    with raises("55000", "disabled"):
        found(shop.alice, "tent")
    shop.owner.do("SELECT drop_search_service('shop.finder'), drop_search_service('shop.titles')")
    assert shop.postgres.value(oids) is None
    assert shop.postgres.value("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'shop.docs'::regclass") == 0
    assert shop.postgres.value("SELECT count(*) FROM pg_proc WHERE proname ~ '^search_[0-9a-f]{16}'") == 0
    assert shop.owner.notices == []


def test_a_word_after_an_escape_in_json_is_found(shop):
    shop.owner.do(r"""
        CREATE TABLE shop.notes (id int PRIMARY KEY, note jsonb, path text);
        INSERT INTO shop.notes VALUES (1, '{"text": "Dear team,\nkettles\tleak"}', 'C:\reports')""")
    shop.owner.create("search_service", "shop.finder", {"table": "notes", "text_columns": ["note", "path"]})
    assert [found(shop.owner, word) for word in ("kettles", "leak", "reports", "pots")] == [["1"]] * 3 + [[]]


def test_a_filter_compares_citext_without_case(shop):
    shop.postgres.do("CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions")
    shop.postgres.do("""
        CREATE TABLE shop.notes (id int PRIMARY KEY, body text, who extensions.citext, tags extensions.citext[]);
        INSERT INTO shop.notes VALUES (1, 'tent', 'Ann', '{Care}'), (2, 'tent', 'BOB', '{}'), (3, 'tent', NULL, NULL);
        ALTER TABLE shop.notes OWNER TO owner""")
    spec = {"table": "notes", "text_columns": "body", "attributes": ["who", "tags"]}
    shop.owner.create("search_service", "shop.finder", spec)
    for narrowed, ids in [
        ({"@eq": {"who": "ann"}}, ["1"]),
        ({"@not": {"@eq": {"who": "ann"}}}, ["2", "3"]),
        ({"@gte": {"who": "b"}}, ["2"]),
        ({"@lte": {"who": "ANN"}}, ["1"]),
        ({"@contains": {"tags": "CARE"}}, ["1"]),
    ]:
        assert sorted(found(shop.owner, "tent", filter=narrowed)) == ids, narrowed
