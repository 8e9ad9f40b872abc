"""The three engines over the same documents: a search service, tsvector with GIN, and Tantivy."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import tantivy
from report import timed
from scifact import PAGE

SPEC = {"table": "documents", "title_column": "title", "text_columns": ["body"]}
# Tenants and regions are interleaved, so that no range of rows or pages belongs to one of them.
TABLES = """
CREATE TABLE documents (id bigint NOT NULL, title text, body text,
  tenant text GENERATED ALWAYS AS ('t' || (id % 100)::text) STORED,
  region text GENERATED ALWAYS AS ('r' || (id % 2)::text) STORED);
CREATE TABLE plain (LIKE documents INCLUDING ALL);
-- As PostgreSQL's manual advises, the tsvector is stored. It is kept out of TOAST, which is faster still.
CREATE TABLE ranked (LIKE documents INCLUDING ALL,
  words tsvector GENERATED ALWAYS AS (to_tsvector('english', title || ' ' || body)) STORED)
  WITH (toast_tuple_target = 8160);
ALTER TABLE documents ENABLE ROW LEVEL SECURITY;
CREATE POLICY one_tenant ON documents TO alice USING (tenant = current_setting('app.tenant'));
CREATE POLICY one_region ON documents TO bob USING (region = current_setting('app.region'));
GRANT SELECT ON documents TO alice, bob;
"""
KEYS = "ALTER TABLE {0} ADD PRIMARY KEY (id); CREATE INDEX ON {0} (tenant); CREATE INDEX ON {0} (region)"
FILL_GIN = "INSERT INTO ranked SELECT id, title, body FROM documents; CREATE INDEX ON ranked USING gin (words)"
ANY_WORD = f"""
SELECT id, title, body, ts_rank(words, query) AS score
FROM ranked, CAST(replace(plainto_tsquery('english', %s)::text, '&', '|') AS tsquery) AS query
WHERE words @@ query ORDER BY score DESC LIMIT {PAGE}
"""
PREWARM = """
SELECT pg_prewarm(oid) FROM pg_class
WHERE relkind IN ('r', 'i', 't') AND relpersistence = 'p' AND oid >= 16384  -- The catalogs have the lower numbers.
"""
SERVICE_BYTES = """
SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
WHERE relnamespace = 'data_agent_internal'::regnamespace AND relkind = 'r'
  AND relname ~ '^search_[0-9a-f]{16}_' AND (relname ~ '_vectors$') = %s
"""


class Service:
    """Ours, through its public SQL interface."""

    def __init__(self, db):
        self._db = db
        self.build_seconds, _ = timed(db.owner.create, "search_service", "keyword", SPEC)
        db.owner.grant("search_service", "keyword", "public")

    def searcher(self, role="owner", service="keyword", count=PAGE):
        """Searches on a new connection. The owner sees every row, alice one in a hundred, and bob half."""
        session = self._db.connect(role)
        session.do("SET app.tenant = 't7'; SET app.region = 'r1'")

        def search(query):
            rows = session.rows("SELECT doc_id, doc_title, text, score FROM search(%s, %s, %s)", service, query, count)
            assert not session.notices, session.notices[0]  # Such as a hybrid search that went by keyword alone.
            return rows

        return search

    def size(self, of_vectors=False):
        return self._db.postgres.value(SERVICE_BYTES, of_vectors)


class Gin:
    """PostgreSQL's own full-text search, set to match any word of the query."""

    def __init__(self, db):
        self._session = db.connect("owner")
        self.build_seconds, _ = timed(self._session.do, FILL_GIN)
        self._session.do(KEYS.format("ranked"))
        # With the default work_mem, a large bitmap would be lossy, and every row of its pages would be checked.
        self._session.do("SET enable_seqscan = off; SET work_mem = '64MB'")

    def search(self, query):
        return self._session.rows(ANY_WORD, query)

    def size(self):
        return self._session.value("SELECT pg_total_relation_size('ranked') - pg_total_relation_size('documents')")


class Tantivy:
    """A dedicated engine in this process, with no connection, transaction or privileges to pay for."""

    def __init__(self, documents, folder, stop_words):
        self._folder = folder
        schema = tantivy.SchemaBuilder()
        schema.add_integer_field("id", stored=True)
        schema.add_text_field("text", stored=True, tokenizer_name="english", index_option="freq")
        self._index = tantivy.Index(schema.build(), str(folder))
        analyzer = (
            tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
            .filter(tantivy.Filter.lowercase())
            .filter(tantivy.Filter.custom_stopword(stop_words))
            .filter(tantivy.Filter.stemmer("english"))
        )
        self._index.register_tokenizer("english", analyzer.build())
        self.build_seconds, _ = timed(self._fill, documents)
        self._searcher = self._index.searcher()

    def _fill(self, documents):
        writer = self._index.writer(heap_size=2**30, num_threads=1)
        for number, title, body in documents:
            writer.add_document(tantivy.Document(id=number, text=f"{title} {body}"))
        writer.commit()
        writer.wait_merging_threads()
        self._index.reload()

    def search(self, query):
        # Punctuation and capitals could be read as operators.
        parsed, _ = self._index.parse_query_lenient(re.sub(r"[\W_]+", " ", query.lower()), ["text"])
        # Counting the matches would keep it from skipping any.
        hits = self._searcher.search(parsed, PAGE, count=False).hits
        found = [self._searcher.doc(address) for _, address in hits]
        return [(document["id"][0], document["text"][0]) for document in found]

    def size(self):
        return sum(file.stat().st_size for file in self._folder.iterdir())


@contextmanager
def built(db, documents):
    """The three engines over these ids, titles and bodies, vacuumed, checkpointed and in memory."""
    db.owner.do(TABLES)
    with db.owner.connection.cursor().copy("COPY documents (id, title, body) FROM STDIN") as copy:
        for document in documents:
            copy.write_row(document)
    db.owner.do(KEYS.format("documents"))
    db.owner.do(KEYS.format("plain"))
    shared = db.postgres.value("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'")
    stop_words = Path(shared, "tsearch_data", "english.stop").read_text().split()
    with tempfile.TemporaryDirectory() as folder:
        # GIN is built on the second core meanwhile, which saves minutes at a million documents.
        with ThreadPoolExecutor(1) as pool:
            gin = pool.submit(Gin, db)
            engines = Service(db), Tantivy(documents, Path(folder), stop_words), gin.result()
        for statement in ("VACUUM ANALYZE", "CHECKPOINT", PREWARM):
            db.postgres.do(statement)
        yield engines
    db.owner.do("SELECT drop_search_service('keyword'); DROP TABLE documents, plain, ranked")
    db.close()
