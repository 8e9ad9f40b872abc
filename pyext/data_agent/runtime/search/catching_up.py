"""Gives an index the rows that its triggers have not seen, and removes the entries of rows that are gone.

That is how an index is built, and how it is repaired after changes that fired no trigger. Writers go on meanwhile. If
one changes a row after we have read it, we may add an entry for its old version. So entries without a row are removed
last.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

from .. import limits
from ..backend import spi
from ..backend.caller import Caller
from ..errors import AgentError, Code
from ..indexing.writing import Document, Loader, text_of
from . import building
from .arrays import from_bigints
from .building import NOTICE_SECONDS, Progress
from .index import Index, RowVersion
from .scopes import rows_show
from .service import UNLIMITED_SECONDS, Service
from .source import SourceTable, locate

_ROWS_PER_FETCH = 16
_BATCH_BYTES = 2 * limits.MB
_CHECKED_AT_ONCE = 20_000
_OWNED_PARTITION = """
SELECT oid::regclass::text FROM pg_class
WHERE oid = $1::oid AND pg_has_role(relowner, 'USAGE') AND NOT row_security_active(oid)
  AND $2::oid IN (SELECT relid FROM pg_partition_ancestors(oid))
"""


def lock(service: Service) -> None:
    service.source.require_readable(service.caller)
    service.index.lock()
    service.source.lock(service.caller, service.index.seconds)


def require_fresh_snapshot() -> None:
    if spi.value("SELECT current_setting('transaction_isolation') IN ('repeatable read', 'serializable')"):
        message = "a search index cannot be built from this transaction's snapshot, which may lack committed rows"
        raise AgentError(Code.WRONG_STATE, message, "Do it after BEGIN ISOLATION LEVEL READ COMMITTED.")


def in_steps(open_service: Callable[[], Service], most_rows: int | None) -> Iterator[None]:
    """Builds or repairs the index, and yields wherever a commit may come. `open_service` must take the locks."""
    service, notices = open_service(), _Notices()
    if building.progress(service.index):
        while build(service, most_rows, notices):
            yield
            service = open_service()
    elif service.source.hides_rows:
        spi.notice(f"row security hides rows of {service.source.table} from you, so only those you see are refreshed")
        return
    else:
        reached = Progress(None, 0)
        while _add_next_rows(service, reached, most_rows, notices):
            yield
            service = open_service()
    after: int | None = 0
    while after is not None:
        yield
        service = open_service()
        after = _remove_stale_entries(service, after)
    service.index.merge_recent()
    yield


def at_once(service: Service) -> None:
    """The same in one transaction, for a service whose locks are taken."""
    for _ in in_steps(lambda: service, None):
        pass


def build(service: Service, most_rows: int | None, notices: "_Notices | None" = None) -> bool:
    """Goes on with a build that is not finished, and says whether rows remain."""
    if not (reached := building.progress(service.index)):
        return False
    require_fresh_snapshot()
    has_more = _add_next_rows(service, reached, most_rows, notices or _Notices())
    building.record(service.index, reached if has_more else None)
    return has_more


def add_partition(caller: Caller, prefix: str, partition: int) -> None:
    index, source = Index.with_prefix(prefix, UNLIMITED_SECONDS), locate(prefix)
    if not index or not source or not (name := spi.value(_OWNED_PARTITION, partition, source.relation)):
        raise AgentError(Code.FORBIDDEN, "you do not own it, or row security hides some of its rows from you")
    source.require_readable(caller)
    _require_every_row(source)
    require_fresh_snapshot()
    # The rows are read through the table, so that identical rows in other partitions are counted with them.
    adder = _Adder(index, source)
    for documents in _batches(
        source.documents_sql(f"{source.id} IN (SELECT {source.id} FROM {name} AS t) ORDER BY {source.id}")
    ):
        adder.add(documents)
    adder.finish()


def _require_every_row(source: SourceTable) -> None:
    if source.hides_rows:
        message = f"row security hides rows of {source.table} from you, so you cannot index all of them"
        raise AgentError(Code.FORBIDDEN, message, "Do it as a superuser, or as an owner with BYPASSRLS.")


class _Notices:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def now_and_then(self, rows: int, source: SourceTable) -> None:
        if time.monotonic() > self._last + NOTICE_SECONDS:
            self._last = time.monotonic()
            spi.notice(building.describe(rows, source))


def _add_next_rows(service: Service, reached: Progress, most_rows: int | None, notices: _Notices) -> bool:
    """Reads the rows after `reached`, moves that on, and says whether more may follow.

    Rows are taken in the order of their ids. A row that changes its place in that order fires a trigger, so none is
    missed.
    """
    source = service.source
    _require_every_row(source)
    where = f"{source.id} IS NOT NULL" if reached.last_id is None else f"{source.id} > $1::{source.id_type}"
    limit = f"FETCH FIRST {most_rows} ROWS WITH TIES" if most_rows else ""
    adder, before = _Adder(service.index, source), reached.rows
    for documents in _batches(source.documents_sql(f"{where} ORDER BY {source.id} {limit}"), reached.last_id):
        adder.add(documents)
        reached.last_id, reached.rows = text_of(documents[-1][0]), reached.rows + len(documents)
        notices.now_and_then(reached.rows, source)
    adder.finish()
    return most_rows is not None and reached.rows - before >= most_rows


def _batches(sql: str, *arguments: object) -> Iterator[list[Document]]:
    """Only for a table that hides no row from the caller, so no policy's code runs.

    spi.stream would hold too many long texts at once, and needs a subtransaction to close its cursor.
    """
    spi.execute(f"DECLARE data_agent_search NO SCROLL CURSOR FOR {sql}", *arguments)
    try:
        batch, size = [], 0
        while rows := spi.query(f"FETCH {_ROWS_PER_FETCH} FROM data_agent_search"):
            for row in rows:
                batch.append(row["document"])
                size += sum(map(len, batch[-1])) + 100
            if size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch
    finally:
        with suppress(AgentError):  # A failed transaction has closed it already.
            spi.execute("CLOSE data_agent_search")


class _Adder:
    """Adds the rows that the index lacks. They must come in the order of their ids, to keep identical rows together."""

    def __init__(self, index: Index, source: SourceTable) -> None:
        self._index = index
        self._loader = Loader(index.tables, source.language)
        # Later entries are ours, or are of rows that we may not have read.
        self._last_id = index.last_id()
        self._seen: Counter[RowVersion] = Counter()

    def add(self, documents: list[Document]) -> None:
        versions = [(doc_id, digest) for doc_id, _, _, digest in documents]
        distinct = list(dict.fromkeys(versions)) if self._last_id else []
        indexed = dict(zip(distinct, self._index.copies(distinct, self._last_id), strict=True))
        missing = []
        for document, version in zip(documents, versions, strict=True):
            self._seen[version] += 1
            if self._seen[version] > indexed.get(version, 0):
                missing.append(document)
        # Only the last id can come again in the next batch.
        self._seen = Counter({key: count for key, count in self._seen.items() if key[0] == documents[-1][0]})
        self._index.write(lambda: self._loader.add(missing))

    def finish(self) -> None:
        self._index.write(self._loader.finish)


def _remove_stale_entries(service: Service, after: int) -> int | None:
    """Checks some of the passages after this one. Returns the last that it checked, or None if there were none."""
    _require_every_row(service.source)
    ids = from_bigints(service.index.ids_after(after, _CHECKED_AT_ONCE))
    if not len(ids):
        return None
    service.index.remove(ids[~rows_show(service.index, service.reader(), True, ids)].tolist())
    return int(ids[-1])
