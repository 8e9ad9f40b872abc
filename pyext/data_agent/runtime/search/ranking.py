"""Ranks passages by keyword, or by keyword and meaning."""

from functools import partial

from . import terms
from .arrays import as_text, np
from .bm25 import Bm25
from .index import Index, Scores
from .scopes import scope_of
from .source import RowReader
from .vectors import MAX_EF_SEARCH, Vectors

# A hybrid ranking combines this many of the best passages by keyword with as many of the best by meaning.
FUSION_DEPTH = 250

# For a hybrid ranking, the service's vectors and the query's.
Meaning = tuple[Vectors, str]


class Ranker:
    def __init__(self, index: Index, reader: RowReader, asked: set[str], meaning: Meaning | None) -> None:
        every, found = terms.look_up(index, list(asked))
        self._scope = scope = scope_of(index, reader, every.passages)
        self._by_keyword = (
            scope.ranking(every, found)
            if scope
            else partial(Bm25(every.passages, every.words / max(every.passages, 1)).best, found)
        )
        self._meaning = meaning

    def best(self, count: int) -> Scores:
        if not self._meaning:
            return self._by_keyword(count)
        vectors, vector = self._meaning
        depth = max(count, FUSION_DEPTH)
        words, near = self._by_keyword(depth), self._by_meaning(vectors, vector, depth)
        similar = near | vectors.nearest(vector, depth, as_text(np.fromiter(words, np.int64)))
        by_words = _scaled(words, min(words.values()) if len(words) == depth else 0)
        by_meaning = _scaled(similar, min(near.values(), default=0))
        # A passage that is not embedded yet is taken to be as close in meaning as it is in words.
        fused = {
            passage: (by_words.get(passage, 0) + by_meaning.get(passage, by_words.get(passage, 0))) / 2
            for passage in words | near
        }
        return dict(sorted(fused.items(), key=lambda item: -item[1])[:count])

    def _by_meaning(self, vectors: Vectors, vector: str, count: int) -> Scores:
        if not self._scope:
            return vectors.nearest(vector, count)
        near = np.fromiter(vectors.nearest(vector, MAX_EF_SEARCH // 2), np.int64)
        allowed = near[self._scope.shows(near)]
        # If too few of the nearest passages are visible, every visible passage is compared instead.
        return vectors.nearest(vector, count, as_text(allowed if len(allowed) >= count else self._scope.listed()))


def _scaled(scores: Scores, floor: float) -> Scores:
    """The scores, scaled from 0 at the floor to 1 for the best."""
    span = max(scores.values(), default=floor) - floor
    return {passage: max(0, score - floor) / span if span > 0 else 1.0 for passage, score in scores.items()}
