"""A table of documents with a search service, and an embeddings endpoint for the scripted server."""

import json
import re
import zlib

from support.model_server import Raw

DOCS = """
CREATE TABLE shop.docs (id int PRIMARY KEY, title text, body text, seller name DEFAULT 'alice', year int, tags text[]);
INSERT INTO shop.docs VALUES
  (1, 'Returns policy', 'Unused items can be returned within 30 days.', 'alice', 2023, '{care, money}'),
  (2, 'Shipping', 'Parcels leave within two days. Revenue from shipping is small.', 'alice', 2024, '{post}'),
  (3, 'Warranty', 'Tents have a warranty of two years.', 'bob', NULL, '{care}');
GRANT SELECT ON shop.docs TO alice, bob;
"""
HIDE = "ALTER TABLE shop.docs ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON shop.docs USING (seller = current_user)"
SPEC = {"table": "docs", "title_column": "title", "text_columns": ["body"], "attributes": ["seller", "year", "tags"]}
SYNONYMS = {"refund": "returned", "guarantee": "warranty", "canoe": "kayak"}


def define(db, name="shop.finder", **spec):
    db.owner.create("search_service", name, SPEC | spec, replace=True)
    db.owner.grant("search_service", name, "public")


def stock(db, **spec):
    db.owner.do(DOCS)
    define(db, **spec)
    return db


def hits(session, query, count=10, filter=None, service="shop.finder"):
    given = None if filter is None else json.dumps(filter)
    return session.dicts("SELECT * FROM data_agent.search(%s, %s, %s, %s)", service, query, count, given)


def found(*arguments, **keywords):
    return [hit["doc_id"] for hit in hits(*arguments, **keywords)]


def refresh(session, *arguments, service="shop.finder"):
    places = ", ".join(["%s"] * (1 + len(arguments)))
    return session.rows(f"SELECT * FROM data_agent.refresh_search_service({places})", service, *arguments)[0]


def index_tables(db, suffix="(passages|blocks|recent|newest|build|vectors)"):
    sql = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relname ~ %s ORDER BY 1"
    return db.postgres.column(sql, f"^search_[0-9a-f]{{16}}_{suffix}$")


def entries(db, suffix="passages"):
    return sum(db.postgres.value(f"SELECT count(*) FROM {table}") for table in index_tables(db, suffix))


def embeddings(request, dimensions=64):
    """A bag of words that knows a few synonyms. It answers in reverse order, which the protocol allows."""
    data = []
    for place, text in enumerate(request["input"]):
        vector = [0.01] * dimensions
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(SYNONYMS.get(word, word).encode()) % dimensions] += 1
        data.append({"index": place, "embedding": vector})
    return Raw({"data": data[::-1]})
