"""Ranks by keyword where a policy or a filter hides some rows.

Scores must tell nothing of the words in hidden rows. So the number of passages that hold each term is taken from the
visible ones alone, and so is the choice between the two ways of doing that.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol

from ..indexing.postings import MOST_LENGTH, PASSAGE_SHIFT
from .arrays import Flags, Integers, as_text, find, from_bigints, np
from .bm25 import Bm25
from .index import Index, Scores
from .source import RowReader
from .terms import Term

# A term's number of visible passages is estimated from this many of them, to within about 9%.
SAMPLE_SIZE = 128
_DRAWS = 2**32

# Returns so many of the best passages.
Ranking = Callable[[int], Scores]


class Scope(Protocol):
    """The visible passages."""

    def ranking(self, every: Term, terms: list[Term]) -> Ranking:
        """The ranking of the visible passages that hold any of the terms."""

    def shows(self, ids: Integers) -> Flags:
        """Which of these passages are visible."""

    def listed(self) -> Integers:
        """All of the visible passages."""


def scope_of(index: Index, reader: RowReader, passages: int) -> Scope | None:
    """None if no passage is hidden. `passages` counts the hidden ones too."""
    if not reader.sees_only_some_rows:
        return None
    # Listing takes longer the more rows are visible, and sampling the smaller their share is. They cost the same here.
    keys = reader.visible_keys(max(10_000, 70 * math.isqrt(passages)))
    return _Sampled(index, reader) if keys is None else _Listed(index, reader, keys)


def best_of(ranking: Ranking, shows: Callable[[Integers], Flags], count: int) -> Scores:
    """The best passages among those that `shows` accepts. It goes down the ranking as far as that takes."""
    depth = count
    while True:
        depth *= 4
        ranked = ranking(depth)
        ids = np.fromiter(ranked, np.int64)
        shown = ids[shows(ids)][:count].tolist()
        if len(shown) == count or len(ranked) < depth:
            return {passage: ranked[passage] for passage in shown}


def rows_show(index: Index, reader: RowReader, by_version: bool, ids: Integers) -> Flags:
    """Which of these passages are of a row that the caller can read. `by_version` also compares the row's text."""
    candidates = index.candidates(by_version, "id = ANY ($1::bigint[])", as_text(ids))
    return find(ids, np.sort(from_bigints(reader.visible_passages(candidates))))[0]


class _Listed:
    """Knows every visible passage. Its scores are those of an index of the visible rows alone."""

    def __init__(self, index: Index, reader: RowReader, keys: str) -> None:
        passages = np.sort(from_bigints(index.passages_of(keys)))
        if not reader.source.id_is_unique:
            # A hidden row may have the id of a visible one.
            doubtful = from_bigints(index.passages_that_share_an_id(keys))
            hidden = np.sort(doubtful[~rows_show(index, reader, True, doubtful)])
            passages = passages[~find(passages >> PASSAGE_SHIFT, hidden)[0]]
        self._ids = passages >> PASSAGE_SHIFT
        self._average_length = float((passages & MOST_LENGTH).sum()) / max(len(passages), 1)

    def ranking(self, every: Term, terms: list[Term]) -> Ranking:
        visible = [self._visible(term.read(self._ids)) for term in terms]
        return Bm25(len(self._ids), self._average_length).score_all([(len(each), each) for each in visible]).best

    def _visible(self, postings: Integers) -> Integers:
        ids = postings >> PASSAGE_SHIFT
        # The shorter list is looked up in the longer.
        return postings[self.shows(ids) if len(ids) < len(self._ids) else find(self._ids, ids)[1]]

    def shows(self, ids: Integers) -> Flags:
        return find(ids, self._ids)[0]

    def listed(self) -> Integers:
        return self._ids


class _Sampled:
    """Asks the table about the passages that it needs to know of."""

    def __init__(self, index: Index, reader: RowReader) -> None:
        self._index = index
        self._reader = reader

    def ranking(self, every: Term, terms: list[Term]) -> Ranking:
        passages, sample = self._estimate(every.read(), 0.5)
        share = max(passages, 1) / max(every.passages, 1)
        formula = Bm25(passages, float((sample & MOST_LENGTH).sum()) / max(len(sample), 1))
        counted = [(self._estimate(postings, share)[0], postings) for postings in (term.read() for term in terms)]
        return partial(best_of, formula.score_all([each for each in counted if each[0]]).best, self.shows)

    def _estimate(self, postings: Integers, likely_share: float) -> tuple[float, Integers]:
        """About how many of these postings are visible, and the sample that says so.

        Each passage draws a number, which Fibonacci hashing spreads evenly. The sample is the visible passages with the
        lowest draws, and the more there are, the lower its last draw is. Which hidden ones lie between does not matter.
        """
        draws = (postings >> PASSAGE_SHIFT).astype(np.uint32) * np.uint32(2654435769)
        sample = np.empty(0, np.int64)
        low, high = 0, math.ceil(1.2 * SAMPLE_SIZE / likely_share * _DRAWS / max(len(postings), 1))
        while len(sample) < SAMPLE_SIZE and low < _DRAWS and len(postings):
            drawn = np.flatnonzero((draws >= low) & (draws <= min(high, _DRAWS) - 1))
            sample = np.concatenate((sample, drawn[self.shows(postings[drawn] >> PASSAGE_SHIFT)]))
            low, high = high, 2 * high
        if len(sample) < SAMPLE_SIZE:
            return len(sample), postings[sample]
        sample = sample[draws[sample].argsort()[:SAMPLE_SIZE]]
        return (SAMPLE_SIZE - 1) * _DRAWS / int(draws[sample[-1]]), postings[sample]

    def shows(self, ids: Integers) -> Flags:
        # Where ids repeat, a hidden row may have the id of a visible one.
        return rows_show(self._index, self._reader, not self._reader.source.id_is_unique, ids)

    def listed(self) -> Integers:
        return _Listed(self._index, self._reader, self._reader.visible_keys(None) or "{}").listed()
