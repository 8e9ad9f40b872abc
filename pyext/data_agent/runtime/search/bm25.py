"""Scores passages by BM25, and finds the best without scoring them all."""

import math

from msgspec import Struct

from ..indexing.postings import LENGTH_BITS, MOST_COUNT, MOST_LENGTH, PASSAGE_SHIFT
from .arrays import Floats, Integers, find, np
from .index import Scores
from .terms import Term

# The usual values.
K1 = 1.2
B = 0.75
# Sums of the same numbers in another order differ by far less than this.
_ROUNDING = 1e-9


class Scored(Struct):
    """Passages in the order of their ids, with their scores."""

    ids: Integers
    scores: Floats

    def score_at(self, rank: int) -> float:
        """The score of the passage at this rank, from 1, or 0 if there are fewer."""
        return float(np.partition(self.scores, -rank)[-rank]) if len(self.scores) >= rank else 0

    def at_least(self, score: float) -> "Scored":
        places = np.flatnonzero(self.scores >= score)
        return Scored(self.ids[places], self.scores[places])

    def joined_with(self, others: "Scored") -> "Scored":
        ids = np.concatenate((self.ids, others.ids))
        order = ids.argsort(kind="stable")
        return Scored(ids[order], np.concatenate((self.scores, others.scores))[order])

    def best(self, count: int) -> Scores:
        """Of passages with equal scores, the one that was indexed first comes first."""
        top = self.at_least(self.score_at(count))
        order = np.argsort(-top.scores, kind="stable")[:count]
        return dict(zip(top.ids[order].tolist(), top.scores[order].tolist(), strict=True))


def _added_up(ids: Integers, scores: Floats) -> Scored:
    """Each passage's scores are added in the order in which they are given."""
    if not len(ids):
        return Scored(ids, scores)
    order = ids.argsort(kind="stable")
    ids = ids[order]
    is_first = np.concatenate(([True], ids[1:] != ids[:-1]))
    return Scored(ids[is_first], np.bincount(is_first.cumsum(), scores[order])[1:].astype(np.float64, copy=False))


class Bm25:
    """The formula, for a collection of so many passages with that average length."""

    def __init__(self, passages: float, average_length: float) -> None:
        self._passages = passages
        self._per_word = K1 * B / max(average_length, 1)

    def weight(self, holding: float) -> float:
        """Of a term that so many passages hold. No passage scores as much as this for the term."""
        return math.log((max(self._passages, holding) + 1) / (holding + 0.5))

    def _scores(self, postings: Integers, weights: float | Floats) -> Floats:
        counts = postings >> LENGTH_BITS & MOST_COUNT
        scores: Floats = weights * counts / (counts + (K1 * (1 - B) + self._per_word * (postings & MOST_LENGTH)))
        return scores

    def score_all(self, terms: list[tuple[float, Integers]]) -> Scored:
        """Scores every passage that holds any term. Each term is given as its number of passages and its postings."""
        postings = np.concatenate([np.empty(0, np.int64), *(each for _, each in terms)])
        weights = np.array([self.weight(holding) for holding, _ in terms]).repeat([len(each) for _, each in terms] or 0)
        return _added_up(postings >> PASSAGE_SHIFT, self._scores(postings, weights))

    def best(self, terms: list[Term], count: int) -> Scores:
        """The same as the best of `score_all`, by Turtle and Flood's MaxScore.

        Terms are taken from the rarest to the commonest. A passage is dropped once the terms still to come could not
        lift it to the score that `count` others have already. When those terms could not lift a new passage that far
        either, only the blocks of the remaining passages are read.
        """
        scored = self.score_all([(term.passages, term.read()) for term in terms if term.is_short])
        long = sorted((term for term in terms if not term.is_short), key=lambda term: term.passages)
        weights = [self.weight(term.passages) for term in long]
        for place, (term, weight) in enumerate(zip(long, weights, strict=True)):
            needed = scored.score_at(count) - sum(weights[place + 1 :]) - _ROUNDING
            scored = scored.at_least(needed - weight)
            admits_new = weight >= needed
            postings = term.read(None if admits_new else scored.ids)
            is_held, places = find(scored.ids, postings >> PASSAGE_SHIFT)
            scored.scores[is_held] += self._scores(postings[places], weight)
            if admits_new:
                # A passage that was dropped may come back here with too low a score. It still cannot reach the top.
                scores = self._scores(postings, weight)
                scores[places] = -math.inf
                new = Scored(postings >> PASSAGE_SHIFT, scores).at_least(needed)
                scored = scored.joined_with(new)
        return scored.best(count)
