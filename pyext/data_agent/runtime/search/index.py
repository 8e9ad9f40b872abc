"""One service's keyword index. Only our own SQL runs here, through the gateway."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from ..backend import spi
from ..backend.gateway import privileged
from ..backend.timeouts import time_limit
from ..indexing import merging, postings, writing
from ..indexing.tables import Tables

Result = TypeVar("Result")
# The score of each passage, by its id, best first.
Scores = dict[int, float]
# A row's id and its digest.
RowVersion = tuple[bytes, bytes]

_PLANNER = """
SELECT set_config('enable_seqscan', $1, true), set_config('enable_bitmapscan', $2, true),
       set_config('jit', $3, true), set_config('plan_cache_mode', $4, true)
"""
_CURRENT_PLANNER = """
SELECT ARRAY[current_setting('enable_seqscan'), current_setting('enable_bitmapscan'),
             current_setting('jit'), current_setting('plan_cache_mode')]
"""
# The statistics of a table that has just been filled are out of date, and the planner would then ignore its indexes.
_OUR_PLANNER = ("off", "off", "off", "force_generic_plan")
_WITH_PREFIX = """
SELECT id FROM data_agent_internal.definitions WHERE 'search_' || right(replace(id::text, '-', ''), 16) = $1
"""
_PASSAGES_OF = f"""
SELECT string_agg(int8send(id << {postings.PASSAGE_SHIFT} | words), '')
FROM {{index}}_passages WHERE doc_key = ANY ($1::bigint[])
"""
_PASSAGES_THAT_SHARE_AN_ID = """
SELECT string_agg(int8send(id), '') FROM {index}_passages WHERE doc_key = ANY (ARRAY(
  SELECT doc_key FROM {index}_passages WHERE doc_key = ANY ($1::bigint[]) AND place = 0
  GROUP BY doc_key HAVING count(*) > 1))
"""
# How many copies the index has of each row version in $2, whose ids are $1, among the passages up to $3.
_COPIES = """
SELECT ARRAY(
  SELECT (SELECT count(*) FROM {index}_passages AS p WHERE p.doc_key = data_agent_internal.search_key(given.doc_id)
          AND p.digest = decode(given.digest, 'hex') AND place = 0 AND id <= $3::bigint)
  FROM unnest($1, $2) AS given (doc_id, digest))
"""


class IndexedPassage(Struct):
    id: int
    doc_id: str
    version: str  # Identifies the version of its row: see copies.sql.
    spans: list[int]  # Where it lies in its row's text: pairs of a start and a size, in bytes.
    is_html: bool

    @property
    def ranges(self) -> list[tuple[int, int]]:
        return list(zip(self.spans[::2], self.spans[1::2], strict=True))


class Candidates(Struct):
    """Passages whose rows are still to be checked, as parallel arrays.

    The arrays stay in PostgreSQL's text form, because they may be long and Python only passes them on.
    """

    passages: str
    doc_ids: str
    keys: str
    by_version: bool  # Whether the keys are row versions. Otherwise they are row ids, which are cheaper to check.


class Index:
    def __init__(self, definition_id: str, seconds: float) -> None:
        self.definition_id = definition_id
        self.prefix = "search_" + definition_id.replace("-", "")[-16:]
        self.name = f"data_agent_internal.{self.prefix}"
        self.seconds = seconds
        self.tables = Tables(self.prefix)
        self._is_reading = False

    @staticmethod
    def with_prefix(prefix: str, seconds: float) -> "Index | None":
        definition_id = privileged(spi.value)(_WITH_PREFIX, prefix)
        return Index(definition_id, seconds) if definition_id else None

    def sql(self, template: str, **places: object) -> str:
        return template.format(index=self.name, prefix=self.prefix, **places)

    def reading(self, read: Callable[[], Result]) -> Result:
        """Calls a function that reads the index and nothing else. Calls inside share its trip through the gateway."""
        return read() if self._is_reading else self._read_in_gateway(read)

    @privileged
    def _read_in_gateway(self, read: Callable[[], Result]) -> Result:
        # The subtransaction is rolled back, so that the planner's settings end with it.
        with spi.subtransaction(keep=False), time_limit(self.seconds):
            spi.query(_PLANNER, *_OUR_PLANNER)
            self._is_reading = True
            try:
                return read()
            finally:
                self._is_reading = False

    @privileged
    def create(self) -> None:
        spi.execute(self.sql(spi.statement(__file__, "create_index")))

    @privileged
    def protect(self) -> None:
        spi.query("SELECT data_agent_internal.search_protect($1)", self.prefix)

    @privileged
    def allow_anchor(self, role: str, allowed: bool) -> None:
        """Grants or revokes the right to attach the anchor: see search_source in sql/internal/060_search.sql."""
        action = "GRANT EXECUTE ON FUNCTION {}_anchor TO {}" if allowed else "REVOKE ALL ON FUNCTION {}_anchor FROM {}"
        spi.execute(action.format(self.name, role))

    @privileged
    def write(self, change: Callable[[], None]) -> None:
        """Calls a function of the indexing package that changes this index."""
        with spi.subtransaction(keep=True), spi.translating():
            settings = spi.value(_CURRENT_PLANNER)
            spi.query(_PLANNER, *_OUR_PLANNER)
            change()
            spi.query(_PLANNER, *settings)

    def remove(self, ids: list[int]) -> None:
        self.write(lambda: writing.remove(self.tables, ids))

    def merge_recent(self) -> None:
        """Merges every recent posting into the blocks."""
        self.write(lambda: merging.merge_all(self.tables))

    @privileged
    def drop(self) -> None:
        with spi.subtransaction(keep=True):
            level = spi.value("SELECT current_setting('client_min_messages')")
            spi.query("SELECT set_config('client_min_messages', 'warning', true)")
            spi.execute(f"DROP FUNCTION IF EXISTS {self.name}_follow, {self.name}_anchor CASCADE")
            for row in spi.query("SELECT data_agent_internal.search_tables($1)::text AS name", self.prefix):
                spi.execute(f"DROP TABLE {row['name']}")
            spi.query("SELECT set_config('client_min_messages', $1, true)", level)

    @privileged
    def lock(self) -> None:
        """Queues refreshes, which would otherwise add the same rows twice. Writers and searches do not wait."""
        spi.query(
            "SELECT FROM data_agent_internal.definitions WHERE id = $1::uuid FOR NO KEY UPDATE", self.definition_id
        )

    def _read(self, template: str, *arguments: object, **places: object) -> Sequence[spi.Row]:
        return self.reading(lambda: spi.query(self.sql(template, **places), *arguments))

    def _value(self, template: str, *arguments: object) -> Any:
        return next(iter(self._read(template, *arguments)[0].values()))

    def terms(self, terms: list[str], most_postings: int) -> Sequence[spi.Row]:
        """A row of terms.sql for each."""
        return self._read(
            spi.statement(__file__, "terms"),
            *(terms, [postings.bucket_of(term) for term in terms], most_postings),
            passage_shift=postings.PASSAGE_SHIFT,
            length_bits=postings.LENGTH_BITS,
            read_blocks=self.sql(spi.statement(__file__, "read_blocks")),
        )

    def blocks(self, term: str, numbers: list[int] | None) -> spi.Row:
        """The term's blocks with these numbers, or all of them, as read_blocks.sql gives them."""
        among = "" if numbers is None else " AND block = ANY ($2::integer[])"
        sql = f'{spi.statement(__file__, "read_blocks")} WHERE term = $1 COLLATE "C"{among}'
        return self._read(sql, term, numbers)[0]

    def passages_of(self, keys: str) -> bytes | None:
        """The passages of the rows with these keys. Each is given as a posting, for its id and its length."""
        found: bytes | None = self._value(_PASSAGES_OF, keys)
        return found

    def passages_that_share_an_id(self, keys: str) -> bytes | None:
        """The ids of the passages under those of the keys that several indexed rows have."""
        found: bytes | None = self._value(_PASSAGES_THAT_SHARE_AN_ID, keys)
        return found

    def copies(self, rows: list[RowVersion], last_id: int) -> list[int]:
        """How often each row is in the index, among the passages up to `last_id`."""
        ids, digests = [writing.text_of(doc_id) for doc_id, _ in rows], [digest.hex() for _, digest in rows]
        return list(self._value(_COPIES, ids, digests, last_id))

    def _with_versions(self, where: str) -> str:
        return f"({self.sql(spi.statement(__file__, 'copies'), where=self.sql(where))}) AS found"

    def passages(self, where: str, *arguments: object) -> list[IndexedPassage]:
        sql = "SELECT id, doc_id, version, spans, is_html FROM {rows} WHERE is_asked ORDER BY id"
        return [IndexedPassage(**row) for row in self._read(sql, *arguments, rows=self._with_versions(where))]

    def by_id(self, ids: Sequence[int]) -> list[IndexedPassage]:
        return self.passages("id = ANY ($1::bigint[])", list(ids))

    def candidates(self, by_version: bool, where: str, *arguments: object) -> Candidates:
        rows = self._with_versions(where) if by_version else f"{self.name}_passages WHERE {where}"
        listed = ("id", "doc_id", "version" if by_version else "doc_id")
        arrays = ", ".join(f"coalesce(array_agg({each}), '{{}}')::text" for each in listed)
        sql = "SELECT * FROM (SELECT {arrays} FROM {rows}) AS arrays (a, b, c)"
        passages, doc_ids, keys = self._read(sql, *arguments, arrays=arrays, rows=rows)[0].values()
        return Candidates(passages, doc_ids, keys, by_version)

    def ids_after(self, after: int, count: int) -> bytes | None:
        sql = """SELECT string_agg(int8send(id), '' ORDER BY id)
                 FROM (SELECT id FROM {index}_passages WHERE id > $1::bigint ORDER BY id LIMIT $2::integer) AS next"""
        found: bytes | None = self._value(sql, after, count)
        return found

    def last_id(self) -> int:
        return int(self._value("SELECT coalesce(max(id), 0) FROM {index}_passages"))
