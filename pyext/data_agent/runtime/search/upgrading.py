"""Converts the search indexes of storage format 1, inside the installer's transaction.

Their terms came from another analysis, so each is built again from its table. A passage that comes out as before keeps
its vector.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from .. import limits
from ..backend import spi
from ..backend.caller import Caller
from ..definitions import store
from ..errors import AgentError
from ..indexing.writing import Document, Loader
from .index import Index
from .service import UNLIMITED_SECONDS
from .source import SourceTable, locate

_PAGES_AT_ONCE = 128
_BYTES_AT_ONCE = 2 * limits.MB
_LAST_PAGE, _LAST_ITEM = 2**32 - 1, 2**16 - 1
_DEFINITION = f"SELECT {store.COLUMNS} FROM data_agent_internal.definitions AS d WHERE id = $1::uuid"
_TABLE = """
SELECT relowner::regrole::text AS owner, relforcerowsecurity AS forces_row_security FROM pg_class WHERE oid = $1::oid
"""
_PARTS = "(SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid))"
_PAGES = f"SELECT max(pg_relation_size(oid)) / current_setting('block_size')::integer FROM {_PARTS} AS parts (oid)"
# Each partition is altered by itself, so that a trigger which was disabled on one stays so.
_ENABLE_TRIGGERS = f"""
SELECT format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', tgrelid::regclass, tgname) AS statement FROM pg_trigger
WHERE tgrelid IN {_PARTS} AND starts_with(tgname, $2) AND tgenabled = 'O'
"""
_SET_ASIDE = """
CREATE TEMPORARY TABLE old_passages ON COMMIT DROP AS SELECT id, digest, start, size FROM {index}_passages;
DROP TABLE {index}_passages, {index}_postings
"""
_READ_ROWS = """
CREATE FUNCTION pg_temp.read_rows(tid, tid) RETURNS TABLE (place tid, doc_id text, title text, body text)
LANGUAGE sql SECURITY DEFINER AS
"""
_DOCUMENTS = """
SELECT data_agent_internal.search_document(doc_id, title, body) AS document FROM pg_temp.read_rows($1::tid, $2::tid)
"""
# Divides the rows from place $1 to place $2 into ranges of about $3 bytes. Long texts are stored outside their rows'
# pages, so a few pages can stand for gigabytes.
_RANGES = """
SELECT min(place)::text AS first, max(place)::text AS last FROM (
  SELECT place, sum(octet_length(title) + octet_length(body)) OVER (ORDER BY place) / $3::bigint AS batch
  FROM pg_temp.read_rows($1::tid, $2::tid)) AS sized
GROUP BY batch ORDER BY batch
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


def upgrade_all(caller: Caller, prefixes: list[str]) -> None:
    indexes = [index for prefix in prefixes if (index := Index.with_prefix(prefix, UNLIMITED_SECONDS))]
    # The installer starts again if a lock is not to be had, so all are taken before the long work.
    for step in (_lock_table, partial(_upgrade, caller)):
        for index in indexes:
            with _naming_the_service(index):
                step(index)


@contextmanager
def _naming_the_service(index: Index) -> Iterator[None]:
    definition = store.Definition(**spi.query(_DEFINITION, index.definition_id)[0])
    try:
        yield
    except AgentError as error:
        error.message = f"the index of {definition} cannot be converted, so nothing was changed: {error.message}"
        name = spi.value("SELECT quote_literal($1)", definition.full_name)
        error.hint = (
            "The table is read with its owner's rights. Correct the cause and install again, "
            f"or first run SELECT data_agent.drop_search_service({name}) and create the service again afterwards."
        )
        raise


def _lock_table(index: Index) -> None:
    """The table is locked before its index, as by every writer. Readers go on, unless its row security is altered."""
    if source := locate(index.prefix):
        is_altered = spi.query(_TABLE, source.relation)[0]["forces_row_security"]
        spi.execute(f"LOCK {source.table} IN {'ACCESS' if is_altered else 'SHARE ROW'} EXCLUSIVE MODE")


def _upgrade(caller: Caller, index: Index) -> None:
    spi.execute(index.sql(_SET_ASIDE))
    index.create()
    if source := locate(index.prefix):  # Otherwise the service has lost its table, and stays so.
        loader = Loader(index.tables, source.language)
        with _reader(source, **spi.query(_TABLE, source.relation)[0]):
            for documents in _batches(caller, source):
                index.write(partial(loader.add, documents))
        index.write(loader.finish)
        for row in spi.query(_ENABLE_TRIGGERS, source.relation, f"data_agent_{index.prefix}"):
            spi.execute(row["statement"])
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
    rows = f"SELECT t.ctid, {source.fields} {source.from_clause} WHERE t.ctid BETWEEN $1 AND $2"
    spi.execute(_READ_ROWS + spi.value("SELECT quote_literal($1)", rows))
    spi.execute(f"ALTER FUNCTION pg_temp.read_rows OWNER TO {owner}")
    if forces_row_security:
        spi.execute(f"ALTER TABLE {source.table} NO FORCE ROW LEVEL SECURITY")
    yield
    if forces_row_security:
        spi.execute(f"ALTER TABLE {source.table} FORCE ROW LEVEL SECURITY")
    spi.execute("DROP FUNCTION pg_temp.read_rows")


def _batches(caller: Caller, source: SourceTable) -> Iterator[list[Document]]:
    """Each read is rolled back, so the owner's code can leave no cursor, setting or deferred trigger behind."""
    pages = spi.value(_PAGES, source.relation)
    for first in range(0, max(pages, 1), _PAGES_AT_ONCE):
        # The last range has no end, because the size of a foreign partition is not known.
        last = first + _PAGES_AT_ONCE - 1 if first + _PAGES_AT_ONCE < pages else _LAST_PAGE
        with caller.reading(UNLIMITED_SECONDS):
            ranges = spi.execute(_RANGES, f"({first},0)", f"({last},{_LAST_ITEM})", _BYTES_AT_ONCE)
        for each in ranges:
            with caller.reading(UNLIMITED_SECONDS):
                rows = spi.execute(_DOCUMENTS, each["first"], each["last"])
            yield [row["document"] for row in rows]
