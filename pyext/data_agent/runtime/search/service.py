"""Answers a query: ranks passages in the index, then reads the best from the table as the caller."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from msgspec import Struct, structs

from .. import jsontext, limits
from ..backend import spi
from ..backend.caller import Caller
from ..definitions.store import Definition
from ..errors import AgentError, Code
from ..indexing import words
from ..models.client import Client
from . import building, columns, filters, source
from .columns import Column
from .embedding import Embedder
from .index import Index, IndexedPassage, Scores
from .ranking import Meaning, Ranker
from .scopes import best_of, rows_show
from .source import Hit, RowReader
from .vectors import Vectors

MOST_RESULTS = 1000
QUERY_BYTES = 10 * limits.KB
# Outside a run, only the caller's statement_timeout limits a search.
UNLIMITED_SECONDS = 604_800
QUERY_EMBEDDING_SECONDS = 10


class ServiceConfig(Struct):
    """The table, its indexed columns and the language are not stored here, but read from a trigger on the table."""

    attributes: list[str]
    embedding_model: str | None


class Service:
    def __init__(self, caller: Caller, definition: Definition, seconds: float = UNLIMITED_SECONDS) -> None:
        self.caller = caller
        self._definition = definition
        self.config = definition.read(ServiceConfig)
        self.index = Index(definition.id, seconds)
        self.warnings: list[str] = []
        if not (found := source.locate_for(caller, self.index.prefix)):
            message = f"{definition} has lost its table, or a column, language or trigger that it needs"
            hint = "Its owner can create it again with replace => true, or drop it."
            raise AgentError(Code.WRONG_STATE, message, hint)
        self.source = found

    @cached_property
    def columns(self) -> dict[str, Column]:
        return columns.of_table(self.source.relation)

    @cached_property
    def attributes(self) -> dict[str, Column]:
        return {name: self.columns[name] for name in self.config.attributes if name in self.columns}

    def column_name(self, text: str | None) -> str | None:
        return columns.find(text, self.columns).name if text else None

    def embedder(self, client: Callable[[str], Client]) -> Embedder | None:
        model_id = self.config.embedding_model
        return Embedder(client(model_id), self.caller) if model_id else None

    def reader(self, *given: Any) -> RowReader:
        """A reader of the rows that pass all of the given filters."""
        self.source.require_readable(self.caller)
        conditions = [filters.condition(each, self.attributes) for each in given if each not in (None, {})]
        return RowReader(self.caller, self.source, self.index.seconds, " AND ".join(conditions))

    async def embed(self, query: str, embedder: Embedder | None) -> Meaning | None:
        """None if the search is to go by keyword alone."""
        _check_size(query)
        if not embedder or not query.strip() or not (vectors := Vectors(self.index, embedder.identity)).dimensions:
            return None
        seconds = min(QUERY_EMBEDDING_SECONDS, self.index.seconds / 2)
        try:
            return vectors, jsontext.dumps((await embedder.embed([query], seconds, vectors.dimensions))[0])
        except AgentError as error:
            self.warnings.append(f"The search went by keyword alone, because {error.message}")
            return None

    def search(self, reader: RowReader, query: str, count: int, meaning: Meaning | None) -> list[Hit]:
        _check_size(query)
        (asked,) = self.terms([query])

        def rank() -> tuple[Ranker, Scores, list[IndexedPassage]]:
            self.require_built()
            ranker = Ranker(self.index, reader, asked, meaning)
            ranked = ranker.best(count)
            return ranker, ranked, self.index.by_id(list(ranked))

        # The lock on the table ends with this subtransaction, so a long run does not keep TRUNCATE waiting.
        with spi.subtransaction(keep=False):
            self.source.lock(self.caller, self.index.seconds)
            # Where some rows are hidden, ranking also reads the table, which must never be done through the gateway.
            ranker, ranked, passages = rank() if reader.sees_only_some_rows else self.index.reading(rank)
            hits = reader.read(passages)
            if len(hits) < len(ranked):  # An entry can outlive its row, as when a partition is dropped.
                ranked = best_of(ranker.best, partial(rows_show, self.index, reader, True), count)
                hits = reader.read(self.index.by_id(list(ranked)))
        return [structs.replace(hits[passage], score=score) for passage, score in ranked.items() if passage in hits]

    def terms(self, texts: list[str]) -> list[set[str]]:
        """Each text's terms, as the index would have them."""
        with spi.translating():
            return [set(counts) for counts, _ in words.count(self.source.language, texts)]

    def require_built(self) -> None:
        if progress := building.progress(self.index):
            message = f"{self._definition} is still being built: {building.describe(progress.rows, self.source)}"
            raise AgentError(Code.WRONG_STATE, message, building.remedy(self._definition))


def _check_size(query: str) -> None:
    limits.check_size("the query", len(query.encode()), QUERY_BYTES)
