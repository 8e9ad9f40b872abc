"""Ranks by keyword where a policy or a filter hides some rows.

Scores must tell nothing of the words in hidden rows. So the number of passages that hold each term is taken from the
visible ones alone, and so is the choice between the two ways of doing that.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol

from ..indexing.postings import MOST_LENGTH, PASSAGE_SHIFT
from .arrays import Flags, Integers, Lots, as_text, find, from_bigints, np
from .bm25 import Bm25
from .index import Index, Scores
from .source import RowReader
from .terms import Term

# A term's number of visible passages is estimated from this many of them, to within about 9%.
SAMPLE_SIZE = 128
_LOTS = 2**32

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
    # Listing takes longer the more rows are visible, and sampling the smaller their share is. This limit is
    # where the two cost the same.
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
        (overall,) = self._samples([every], 0.5)
        passages, sampled = overall.estimate()
        formula = Bm25(passages, float((sampled & MOST_LENGTH).sum()) / max(len(sampled), 1))
        samples = self._samples(terms, max(passages, 1) / max(every.passages, 1))
        counted = [(sample.estimate()[0], sample.postings) for sample in samples]
        return partial(best_of, formula.score_all([each for each in counted if each[0]]).best, self.shows)

    def _samples(self, terms: list[Term], likely_share: float) -> list["_Sample"]:
        """A sample for each term. All are drawn together, so more terms need no more queries of the table."""
        samples = [_Sample(term.read(), likely_share) for term in terms]
        while drawn := [(sample, sample.draw()) for sample in samples if sample.needs_more]:
            asked = np.unique(np.concatenate([postings for _, postings in drawn]) >> PASSAGE_SHIFT)
            shown = asked[self.shows(asked)]
            for sample, postings in drawn:
                sample.add(postings[find(postings >> PASSAGE_SHIFT, shown)[0]])
        return samples

    def shows(self, ids: Integers) -> Flags:
        # Where ids repeat, a hidden row may have the id of a visible one.
        return rows_show(self._index, self._reader, not self._reader.source.id_is_unique, ids)

    def listed(self) -> Integers:
        return _Listed(self._index, self._reader, self._reader.visible_keys(None) or "{}").listed()


class _Sample:
    """Estimates how many of a term's postings are visible.

    Each passage has a lot number. The sample is the visible passages with the lowest lots, and the more are visible,
    the lower its last lot is. Which hidden ones lie between does not matter.
    """

    def __init__(self, postings: Integers, likely_share: float) -> None:
        self.postings = postings
        self._lots = _lots(postings)
        self._visible = np.empty(0, np.int64)
        # The next draw takes the lots from _low up to _high. The first is likely to be enough.
        self._low = 0
        self._high = math.ceil(1.2 * SAMPLE_SIZE / likely_share * _LOTS / max(len(postings), 1))

    @property
    def needs_more(self) -> bool:
        return len(self._visible) < SAMPLE_SIZE and self._low < _LOTS and len(self.postings) > 0

    def draw(self) -> Integers:
        """The next postings to check. The visible ones among them must be passed to `add`."""
        drawn = self.postings[(self._lots >= self._low) & (self._lots <= min(self._high, _LOTS) - 1)]
        self._low, self._high = self._high, 2 * self._high
        return drawn

    def add(self, visible: Integers) -> None:
        self._visible = np.concatenate((self._visible, visible))

    def estimate(self) -> tuple[float, Integers]:
        """About how many postings are visible, and the sample that says so."""
        if len(self._visible) < SAMPLE_SIZE:
            return len(self._visible), self._visible
        sample = self._visible[_lots(self._visible).argsort()[:SAMPLE_SIZE]]
        return (SAMPLE_SIZE - 1) * _LOTS / int(_lots(sample)[-1]), sample


def _lots(postings: Integers) -> Lots:
    """Fibonacci hashing spreads the passages' ids evenly from 0 to _LOTS."""
    return (postings >> PASSAGE_SHIFT).astype(np.uint32) * np.uint32(2654435769)
