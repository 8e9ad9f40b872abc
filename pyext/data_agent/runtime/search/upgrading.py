"""Converts the search indexes of storage format 1, inside the installer's transaction.

Their terms came from another analysis, so each is built again from its table. A passage that comes out as before keeps
its vector.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from .. import names
from ..backend import spi
from ..backend.caller import Caller
from ..indexing.writing import Document, Loader
from .index import Index
from .service import UNLIMITED_SECONDS
from .source import SourceTable, locate

_PAGES_AT_ONCE = 128
_OLD_PREFIXES = """
SELECT left(relname, -length('_postings')) AS prefix FROM pg_class
WHERE relnamespace = 'data_agent_internal'::regnamespace AND relname ~ '^search_[0-9a-f]+_postings$'
"""
_TABLE = """
SELECT relowner::regrole::text AS owner, relforcerowsecurity AS forces_row_security,
       (SELECT max(pg_relation_size(relid)) / current_setting('block_size')::integer
        FROM (SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid)) AS parts (relid)) AS pages,
       ARRAY(SELECT tgname::text FROM pg_trigger
             WHERE tgrelid = c.oid AND starts_with(tgname, $2) AND tgenabled = 'O') AS triggers
FROM pg_class AS c WHERE oid = $1::oid
"""
_SET_ASIDE = """
CREATE TEMPORARY TABLE old_passages ON COMMIT DROP AS SELECT id, digest, start, size FROM {index}_passages;
DROP TABLE {index}_passages, {index}_postings
"""
_READ_ROWS = """
CREATE FUNCTION pg_temp.read_rows(tid, tid) RETURNS TABLE (doc_id text, title text, body text)
LANGUAGE sql SECURITY DEFINER AS
"""
_DOCUMENTS = """
SELECT data_agent_internal.search_document(doc_id, title, body) AS document FROM pg_temp.read_rows($1::tid, $2::tid)
"""
_HNSW_INDEX = """
SELECT indexrelid::regclass::text AS name, pg_get_indexdef(indexrelid) AS definition
FROM pg_index WHERE indrelid = to_regclass($1) AND NOT indisprimary
"""
_MOVE_VECTORS = """
CREATE TEMPORARY TABLE kept_vectors ON COMMIT DROP AS
SELECT DISTINCT ON (new.id) new.id, embedding FROM {index}_vectors
JOIN pg_temp.old_passages AS old ON old.id = passage
JOIN {index}_passages AS new ON new.digest = old.digest AND new.spans = ARRAY[old.start, old.size] AND NOT new.is_html;
TRUNCATE {index}_vectors;
INSERT INTO {index}_vectors TABLE pg_temp.kept_vectors;
DROP TABLE pg_temp.kept_vectors
"""


def upgrade_all(caller: Caller) -> None:
    for prefix in [row["prefix"] for row in spi.query(_OLD_PREFIXES)]:
        if index := Index.with_prefix(prefix, UNLIMITED_SECONDS):
            _upgrade(caller, index)


def _upgrade(caller: Caller, index: Index) -> None:
    if source := locate(index.prefix):
        # The table comes first, as for every writer. A search that holds it would otherwise wait for the index.
        spi.execute(f"LOCK {source.table} IN ACCESS EXCLUSIVE MODE")
    spi.execute(index.sql(_SET_ASIDE))
    index.create()
    if source:  # Otherwise the service has lost its table, and stays so.
        table = spi.query(_TABLE, source.relation, f"data_agent_{index.prefix}")[0]
        loader = Loader(index.tables, source.language)
        with _reader(source, table["owner"], table["forces_row_security"]):
            for page in range(0, table["pages"], _PAGES_AT_ONCE):
                index.write(partial(loader.add, _read_pages(caller, page)))
        index.write(loader.finish)
        for trigger in table["triggers"]:
            spi.execute(f"ALTER TABLE {source.table} ENABLE ALWAYS TRIGGER {names.quote(trigger)}")
        index.protect()
    # Building the HNSW index afresh is much quicker than inserting into it.
    for hnsw in list(spi.query(_HNSW_INDEX, f"{index.name}_vectors")):
        spi.execute(f"DROP INDEX {hnsw['name']}; {index.sql(_MOVE_VECTORS)}; {hnsw['definition']}")
    spi.execute("DROP TABLE pg_temp.old_passages")


@contextmanager
def _reader(source: SourceTable, owner: str, forces_row_security: bool) -> Iterator[None]:
    """Makes the function that reads the table, with the rights of the table's owner.

    Planning a query can run the owner's code, such as the expression of an index, and the installer is a superuser.
    """
    rows = f"SELECT {source.fields} {source.from_clause} WHERE t.ctid >= $1 AND t.ctid < $2"
    spi.execute(_READ_ROWS + spi.value("SELECT quote_literal($1)", rows))
    spi.execute(f"ALTER FUNCTION pg_temp.read_rows OWNER TO {owner}")
    if forces_row_security:
        spi.execute(f"ALTER TABLE {source.table} NO FORCE ROW LEVEL SECURITY")
    yield
    if forces_row_security:
        spi.execute(f"ALTER TABLE {source.table} FORCE ROW LEVEL SECURITY")
    spi.execute("DROP FUNCTION pg_temp.read_rows")


def _read_pages(caller: Caller, first: int) -> list[Document]:
    """The read is rolled back, so the owner's code can leave no cursor, setting or deferred trigger behind."""
    with caller.reading(UNLIMITED_SECONDS):
        return [row["document"] for row in spi.execute(_DOCUMENTS, f"({first},0)", f"({first + _PAGES_AT_ONCE},0)")]
