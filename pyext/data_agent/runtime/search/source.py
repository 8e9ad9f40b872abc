"""The indexed table, always read as the caller. So its own privileges and policies decide what a search shows."""

from collections.abc import Sequence

from msgspec import Struct, structs

from .. import jsontext, names
from ..backend import catalog, spi
from ..backend.caller import Caller
from ..backend.timeouts import time_limit
from ..errors import AgentError, Code
from ..indexing import passages as passage_text
from ..indexing.writing import text_of
from .columns import ID_TYPES
from .index import Candidates, IndexedPassage

_DIGEST = "pg_catalog.encode(data_agent_internal.search_digest(doc_id, title, body), 'hex')"
# A row's version is its digest and its number among identical rows. copies.sql computes the same for index entries.
_VERSION = f"pg_catalog.concat({_DIGEST}, ':', pg_catalog.row_number() OVER (PARTITION BY {_DIGEST}))"
# Row security may have been switched while this waited for its lock.
_LOCK = "SELECT pg_catalog.row_security_active($1::pg_catalog.oid) AS hides_rows, EXISTS (SELECT {} WHERE false)"
_INTEGER_KEY = """
CASE WHEN {id} OPERATOR(pg_catalog.>=) 0 AND {id} OPERATOR(pg_catalog.<) 1000000000000000000 THEN {id}::bigint
     ELSE {general} END
"""
_NO_JIT = "SELECT pg_catalog.set_config('jit', 'off', true)"


class SourceTable(Struct):
    relation: int
    language: int
    columns: list[str | None]  # The id, the title or None, and the texts, under today's names.
    fields: str  # SQL for doc_id, title and body.
    table: str
    is_partitioned: bool
    hides_rows: bool  # Whether row security applies to the caller.
    is_readable: bool
    id_output: str  # The output function of the id's type: see ID_TYPES.
    id_is_unique: bool

    @property
    def from_clause(self) -> str:
        return f"FROM {self.table} AS t" if self.is_partitioned else f"FROM ONLY {self.table} AS t"

    def require_readable(self, caller: Caller) -> None:
        """The caller needs every indexed column, because a match would reveal what a hidden one holds."""
        if not self.is_readable:
            listed = ", ".join(names.display(name) for name in dict.fromkeys(self.columns) if name)
            hint = f"Its owner can GRANT SELECT ({listed}) ON {self.table} TO {names.display(caller.name)}"
            raise AgentError(Code.FORBIDDEN, f"permission denied for table {self.table}", f"{hint}, with schema USAGE.")

    def documents_sql(self, where: str = "true") -> str:
        """A query for rows as the indexing package takes them. `where` may go on with ORDER BY and a limit."""
        document = "data_agent_internal.search_document(doc_id, title, body) AS document"
        return f"SELECT {document} FROM (SELECT {self.fields} {self.from_clause} WHERE {where}) AS found"

    @property
    def id(self) -> str:
        return _column(self.columns[0])

    @property
    def id_type(self) -> str:
        return f"pg_catalog.{ID_TYPES[self.id_output]}"

    @property
    def key(self) -> str:
        """SQL for the row's search_key. An integer need not be printed and read again."""
        general = f"data_agent_internal.search_key(pg_catalog.concat({self.id}))"
        return _INTEGER_KEY.format(id=self.id, general=general) if self.id_output.startswith("int") else general

    def lock(self, caller: Caller, seconds: float) -> None:
        """Locks the table as a SELECT does. LOCK TABLE would not accept grants on columns.

        TRUNCATE and ALTER TABLE lock the table and then the index. Whatever reads the index must take the same order,
        or the two could deadlock.
        """
        # A policy is planned on the caller's search path. `reading` would roll back, and release the lock.
        with caller.writing(seconds) if self.hides_rows else time_limit(seconds):
            self.hides_rows = spi.query(_LOCK.format(self.from_clause), self.relation)[0]["hides_rows"]


def locate(prefix: str) -> SourceTable | None:
    """The table that an index follows, or None if that table or its anchor trigger is gone."""
    rows = spi.query(spi.statement(__file__, "locate"), prefix)
    return SourceTable(**rows[0]) if rows else None


def locate_for(caller: Caller, prefix: str) -> SourceTable | None:
    """The same, from the cache of the catalog. It is a copy, because `lock` changes it."""
    found = catalog.remembered(caller, ("search source", prefix), lambda: locate(prefix))
    return found and structs.replace(found)


class Hit(Struct):
    doc_id: str
    doc_title: str
    text: str
    score: float = 0


class RowReader(Struct):
    """Reads the rows that the caller may see and that pass a filter."""

    caller: Caller
    source: SourceTable
    seconds: float
    condition: str = ""
    # Other columns to show as the id and the title.
    id_column: str | None = None
    title_column: str | None = None

    @property
    def sees_only_some_rows(self) -> bool:
        return self.source.hides_rows or bool(self.condition)

    def _rows(self) -> str:
        """The FROM and WHERE clauses for the rows whose id is in $1."""
        among = f"{self.source.id} OPERATOR(pg_catalog.=) ANY (SELECT pg_catalog.unnest($1::{self.source.id_type}[]))"
        return f"{self.source.from_clause} WHERE {among} AND {self.condition or 'true'}"

    def _run(self, sql: str, *arguments: object) -> Sequence[spi.Row]:
        run = spi.execute if self.condition else spi.query  # Filters are too many to keep a plan for each.
        return run(sql, *arguments)

    def visible_keys(self, most: int | None) -> str | None:
        """The keys of all the rows, as the text of an array, or None if there are more than `most`."""
        sql = spi.statement(__file__, "visible_keys").format(
            key=self.source.key, from_clause=self.source.from_clause, condition=self.condition or "true"
        )
        with self.caller.reading(self.seconds):
            spi.query(_NO_JIT)
            keys: str | None = self._run(sql, most)[0]["keys"]
        return keys

    def visible_passages(self, candidates: Candidates) -> bytes | None:
        """The ids of the candidates whose rows the caller can read, joined with int8send."""
        key = _VERSION if candidates.by_version else "doc_id"
        sql = spi.statement(__file__, "visible_passages").format(key=key, fields=self.source.fields, rows=self._rows())
        with self.caller.reading(self.seconds):
            spi.query(_NO_JIT)
            rows = spi.execute(sql, candidates.doc_ids, candidates.passages, candidates.keys)
        found: bytes | None = rows[0]["passages"]
        return found

    def read(self, passages: list[IndexedPassage]) -> dict[int, Hit]:
        """Each passage's text, by its id. One whose row is hidden, changed or gone is left out."""
        wanted: dict[str, list[dict[str, int]]] = {}
        for passage in passages:
            wanted.setdefault(passage.version, []).extend(
                {"id": passage.id, "start": start, "size": size} for start, size in passage.ranges
            )
        sql = spi.statement(__file__, "read").format(
            fields=self.source.fields,
            version=_VERSION,
            id=_column(self.id_column or self.source.columns[0]),
            title=_column(self.title_column or self.source.columns[1]),
            rows=self._rows(),
        )
        with self.caller.reading(self.seconds):
            rows = self._run(sql, [passage.doc_id for passage in passages], jsontext.dumps(wanted))
        found = {(row["id"], row["start"], row["size"]): row for row in rows}
        hits = {}
        for passage in passages:
            if row := found.get((passage.id, *passage.ranges[0])):
                pieces = [text_of(found[passage.id, start, size]["piece"]) for start, size in passage.ranges]
                text = passage_text.render(pieces, passage.is_html).strip()
                hits[passage.id] = Hit(row["doc_id"], passage_text.visible(row["doc_title"]), text)
        return hits


def _column(name: str | None) -> str:
    return f"t.{names.quote(name)}" if name else "NULL"
