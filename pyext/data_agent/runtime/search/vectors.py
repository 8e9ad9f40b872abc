"""One service's embeddings, in pgvector. Only our own SQL runs here, through the gateway."""

from ..backend import spi
from ..backend.gateway import privileged
from ..errors import AgentError, Code
from .index import Index, IndexedPassage, Scores

# The most dimensions that an HNSW index takes of each type.
_TYPES = (("vector", 2000), ("halfvec", 4000))
MAX_EF_SEARCH = 1000  # pgvector's limit for hnsw.ef_search

_EXTENSION = """
SELECT extnamespace::regnamespace::text AS schema,
       has_schema_privilege('data_agent_owner', extnamespace, 'USAGE') AS usable
FROM pg_extension WHERE extname = 'vector'
"""
# The length of the vectors that service $1 has from model $2, provided that their table $3 exists.
_STORED = """
SELECT dimensions FROM data_agent_internal.search_vectors
WHERE definition_id = $1::uuid AND model = $2 AND to_regclass($3) IS NOT NULL
"""
# Since 0.8, pgvector can go on through its index when the nearest entries are dead. Older versions refuse the setting.
_SCAN_ITERATIVELY = """
SELECT set_config('hnsw.iterative_scan', 'relaxed_order', true)
FROM pg_extension WHERE extname = 'vector' AND extversion !~ '^0[.][0-7][.]'
"""


def extension_schema() -> str:
    rows = spi.query(_EXTENSION)
    if not rows:
        hint = "Install pgvector and run CREATE EXTENSION vector, or leave embedding_model out to search by keyword."
        raise AgentError(Code.WRONG_STATE, "embeddings need the extension pgvector, which this database lacks", hint)
    if not rows[0]["usable"]:
        hint = f"Run GRANT USAGE ON SCHEMA {rows[0]['schema']} TO data_agent_owner."
        raise AgentError(Code.WRONG_STATE, "pgvector is in a schema that the search index may not use", hint)
    return str(rows[0]["schema"])


@privileged
def drop(index: Index) -> None:
    spi.query("DELETE FROM data_agent_internal.search_vectors WHERE definition_id = $1::uuid", index.definition_id)
    if spi.value("SELECT to_regclass($1)", f"{index.name}_vectors"):
        spi.execute(f"DROP TABLE {index.name}_vectors")


class Vectors:
    """`dimensions` is 0 until this model has embedded something."""

    def __init__(self, index: Index, model: str) -> None:
        self._index = index
        self._model = model
        self._table = f"{index.name}_vectors"
        self.dimensions: int = privileged(spi.value)(_STORED, index.definition_id, model, self._table) or 0
        self._schema = extension_schema() if self.dimensions else ""

    @property
    def _type(self) -> str:
        return next(f"{self._schema}.{name}" for name, most in _TYPES if self.dimensions <= most)

    @privileged
    def create(self, dimensions: int) -> None:
        """Replaces the table of vectors.

        It has no foreign key to the passages, because the locks of one would make writers wait for a refresh.
        """
        if dimensions > (most := _TYPES[-1][1]):
            message = f"the model's vectors have {dimensions:,} dimensions; pgvector indexes at most {most:,}"
            raise AgentError(Code.TOO_LARGE, message, "Ask for fewer, with options: {dimensions: 1024} on the model.")
        drop(self._index)
        self.dimensions, self._schema = dimensions, extension_schema()
        spi.query(
            "INSERT INTO data_agent_internal.search_vectors VALUES ($1::uuid, $2, $3::integer)",
            *(self._index.definition_id, self._model, dimensions),
        )
        spi.execute(f"CREATE TABLE {self._table} (passage bigint PRIMARY KEY, embedding {self._type}({dimensions}))")
        spi.execute(f"CREATE INDEX ON {self._table} USING hnsw (embedding {self._type}_cosine_ops)")
        spi.query("SELECT data_agent_internal.search_protect($1)", self._index.prefix)

    @privileged
    def store(self, vectors: dict[int, str]) -> None:
        spi.execute(
            f"INSERT INTO {self._table} SELECT passage::bigint, embedding::{self._type} "
            "FROM unnest($1, $2) AS given (passage, embedding) ON CONFLICT DO NOTHING",
            *(list(vectors), list(vectors.values())),
        )

    @privileged
    def remove_orphans(self) -> None:
        """Removes the vectors of passages that were deleted while they were being embedded."""
        spi.execute(
            f"DELETE FROM {self._table} WHERE NOT EXISTS (SELECT FROM {self._index.name}_passages WHERE id = passage)"
        )

    @property
    def _is_missing(self) -> str:
        return f"NOT EXISTS (SELECT FROM {self._table} WHERE passage = id)" if self.dimensions else "true"

    def missing(self, after: int, count: int) -> list[IndexedPassage]:
        where = f"id > $1::bigint AND {self._is_missing} ORDER BY id LIMIT $2::integer"
        return self._index.passages(where, after, count)

    @privileged
    def count_missing(self) -> int:
        sql = f"SELECT count(*) FROM {self._index.name}_passages WHERE {self._is_missing}"
        return int(spi.execute(sql)[0]["count"])

    def nearest(self, vector: str, count: int, among: str | None = None) -> Scores:
        """The most similar passages by cosine: approximate, from the HNSW index, but exact `among` given passages.

        It returns fewer than `count` only if there are no more.
        """
        return self._index.reading(lambda: self._nearest(vector, count, among))

    def _nearest(self, vector: str, count: int, among: str | None) -> Scores:
        # OFFSET 0 keeps the planner from using the HNSW index.
        exact = f"(SELECT * FROM {self._table} WHERE {{}} OFFSET 0) AS v"
        if among:
            return self._nearest_in(exact.format("passage = ANY ($3::bigint[])"), vector, count, among)
        spi.query("SELECT set_config('hnsw.ef_search', $1, true)", min(2 * count, MAX_EF_SEARCH))
        spi.query(_SCAN_ITERATIVELY)
        found = self._nearest_in(self._table, vector, count)
        # The index keeps deleted vectors until VACUUM, and they count towards its limits: hnsw.ef_search, or in an
        # iterative scan hnsw.max_scan_tuples and memory. So a short result does not prove that there are no more.
        return found if len(found) == count else self._nearest_in(exact.format("true"), vector, count)

    def _nearest_in(self, rows: str, vector: str, count: int, *arguments: str) -> Scores:
        distance = f"embedding OPERATOR({self._schema}.<=>) (SELECT $1::{self._type})"
        sql = f"SELECT passage, {distance} AS distance FROM {rows} ORDER BY distance LIMIT $2::integer"
        # An iterative scan returns its rows only roughly in order.
        found = sorted(spi.query(sql, vector, count, *arguments), key=lambda row: row["distance"])
        return {row["passage"]: 1 - row["distance"] for row in found}
