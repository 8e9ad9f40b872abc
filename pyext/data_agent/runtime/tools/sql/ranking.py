"""Finds the documents that share words with a question. Made for identifiers, which glue and shorten their words."""

import math
import re
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, chain, islice, pairwise
from os.path import commonprefix

from ...backend import spi
from ...indexing.folding import fold

# Texts with their weights. Every document of an index has the same fields in the same order.
Document = list[tuple[str, float]]
# By a document's place in the index.
Scores = dict[int, float]

MOST_TERMS = 48
QUESTION_CHARACTERS = 4000
# These limits make a search cost the same in an index of any size. Within one field, an indexed word brings in at most
# MOST_DOCUMENTS, and a term reads no further variant once it has _ENOUGH_DOCUMENTS.
MOST_DOCUMENTS = 200
_ENOUGH_DOCUMENTS = 400
_MOST_VARIANTS_LOOKED_UP = 8
# The likeness of an indexed word to the question's word `customer`, where the same stem counts as 1.
_CONTAINS_IT = 0.7  # customerid
_STARTS_ALIKE = 0.4  # cust
_MOST_VARIANTS = 500
# The words below say what to do with the data more often than which data, yet many columns are named with them.
_PHRASING_WEIGHT = 0.3
_PHRASING = frozenset(
    re.findall(
        r"\w+",
        """
        total sum count number many much average mean median ratio percentage proportion difference amount value
        highest lowest largest smallest maximum minimum top bottom least first last past previous next current recent
        return list show give find get include including ordered sorted descending ascending group per
        name names id ids date dates day days week weeks month months year years daily weekly monthly
        """,
    )
)

_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Scripts without spaces are cut into overlapping pairs of characters.
_SPACELESS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_SPACELESS}]{{2}}))|(\d+|[^\W\d_{_SPACELESS}]+|[{_SPACELESS}])")
_STEMS = """
SELECT ARRAY(SELECT coalesce((ts_lexize('english_stem', word))[1], '') FROM unnest(string_to_array($1, ' ')) AS word)
"""


def words(text: str) -> list[str]:
    plain = fold(_CAMEL_CASE_BREAK.sub(" ", text))
    return [pair or word for pair, word in _WORD.findall(plain)]


def stems(given: Iterable[str]) -> dict[str, str]:
    """By PostgreSQL's English stemmer. A stop word gets the empty stem."""
    unchanged = {word: word for word in given}
    english = [word for word in unchanged if word.isascii() and word.isalpha()]
    return unchanged | dict(zip(english, spi.value(_STEMS, " ".join(english)), strict=True))


def _with_pairs(identifier: str) -> list[str]:
    """Neighbouring words also count as one, so that `billing country` prefers `billing_country`."""
    found = words(identifier)
    return [*found, *map("".join, pairwise(found))]


class _Field:
    """The same part of every document, such as each table's comment."""

    def __init__(self) -> None:
        # For each word, the places of the documents that hold it, in rising order.
        self.holders: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        # For each document, what one word counts for. A word among few counts for more.
        self.weights = array("f")
        # For each word with too many holders, those in which it counts most.
        self.best_holders: dict[str, list[int]] = {}

    def choose_best_holders(self) -> None:
        for word, holders in self.holders.items():
            if len(holders) > MOST_DOCUMENTS:
                self.best_holders[word] = sorted(holders, key=self.weights.__getitem__, reverse=True)[:MOST_DOCUMENTS]


class _Hits:
    """The documents that hold one term in one field. For a common term these are only the best of them."""

    def __init__(self, field: _Field, variants: dict[str, float], term_weight: float) -> None:
        self._field = field
        self.likeness: Scores = {}
        # The holders and likeness of each variant that was not read to its end, the likeliest first.
        self.unread: list[tuple[Sequence[int], float]] = []
        for variant, likeness in variants.items():
            if holders := field.holders.get(variant):
                is_full = len(self.likeness) >= _ENOUGH_DOCUMENTS
                if not is_full:
                    self.likeness = dict.fromkeys(field.best_holders.get(variant, holders), likeness) | self.likeness
                if is_full or variant in field.best_holders:
                    self.unread.append((holders, likeness))
        count = max([1, sum(self.likeness.values()), *(len(holders) * likeness for holders, likeness in self.unread)])
        # Rarity is judged within a field: `customer` is in many tables' columns, but in few tables' names.
        self._worth = term_weight * math.log(1 + len(field.weights) / count)

    def also_look_at(self, places: list[int]) -> None:
        """Adds those of the documents that hold one of the likeliest unread variants."""
        for holders, likeness in self.unread[:_MOST_VARIANTS_LOOKED_UP]:
            for place in places:
                if holders[bisect_left(holders, place, hi=len(holders) - 1)] == place:
                    self.likeness.setdefault(place, likeness)

    def scores(self) -> Scores:
        weights, worth = self._field.weights, self._worth
        return {place: likeness * worth * weights[place] for place, likeness in self.likeness.items()}


class Index:
    def __init__(self, documents: Iterable[Document]) -> None:
        self._fields: defaultdict[int, _Field] = defaultdict(_Field)
        split = cache(_with_pairs)  # Column names repeat from table to table.
        for place, document in enumerate(documents):
            if place % 500 == 0:
                spi.tick()
            for number, (text, weight) in enumerate(document):
                field = self._fields[number]
                found = set().union(*map(split, text.split()))
                field.weights.append(weight / math.sqrt(len(found) or 1))
                for word in found:
                    field.holders[word].append(place)
        for field in self._fields.values():
            field.choose_best_holders()
        vocabulary = sorted({word for field in self._fields.values() for word in field.holders})
        self._by_stem: dict[str, list[str]] = {}
        for word, stem in stems(vocabulary).items():
            self._by_stem.setdefault(stem, []).append(word)
        # Parts of words are searched for in one long text. A pair such as `sales2024` need not be in it, since the
        # same documents hold `sales`.
        self._words = [word for word in vocabulary if word.isalpha()]
        self._text = "".join(f" {word}" for word in self._words)
        self._starts = array("I", accumulate((len(word) + 1 for word in self._words), initial=0))

    def _containing(self, part: str) -> Iterator[str]:
        for match in islice(re.finditer(re.escape(part), self._text), _MOST_VARIANTS):
            yield self._words[bisect_right(self._starts, match.start()) - 1]

    def _variants(self, word: str, stem: str) -> dict[str, float]:
        """The indexed words that may mean this one, with their likeness, the likeliest first."""
        variants: dict[str, float] = {}
        if word.isalpha():
            root = commonprefix([word, stem])  # noqa: RUF071 - of letters, not of paths
            variants |= dict.fromkeys((word[:length] for length in range(3, min(len(word), 12))), _STARTS_ALIKE)
            variants |= dict.fromkeys(self._containing(f" {word[:5]}") if len(word) >= 3 else (), _STARTS_ALIKE)
            variants |= dict.fromkeys(self._containing(root) if len(root) >= 4 else (), _CONTAINS_IT)
        variants |= dict.fromkeys(self._by_stem.get(stem, ()), 1)
        return dict(sorted(variants.items(), key=lambda pair: pair[1], reverse=True))

    def _terms(self, question: str) -> list[tuple[dict[str, float], float]]:
        """The variants and the weight of each word, and of each pair of words that the index holds as one."""
        half = QUESTION_CHARACTERS // 2
        asked = words(question if len(question) <= 2 * half else f"{question[:half]} {question[-half:]}")
        pairs = {"".join(pair): pair for pair in pairwise(asked)}
        stem_of = stems([*asked, *pairs])
        terms = list({stem_of[word]: word for word in asked if stem_of[word]}.items())
        if len(terms) > MOST_TERMS:  # A long message asks its question at the start or at the end.
            terms = terms[: MOST_TERMS // 2] + terms[-MOST_TERMS // 2 :]
        wanted = [(self._variants(word, stem), _PHRASING_WEIGHT if word in _PHRASING else 1) for stem, word in terms]
        phrases = [(stem, pair) for text, pair in pairs.items() if (stem := stem_of[text]) and stem in self._by_stem]
        for stem, pair in phrases[:MOST_TERMS]:
            wanted.append(
                (dict.fromkeys(self._by_stem[stem], 1), _PHRASING_WEIGHT if _PHRASING.issuperset(pair) else 1)
            )
        return wanted

    def matches(self, question: str) -> list[Scores]:
        """For each of the question's terms that occurs, how well the documents match it."""
        by_term = [
            [_Hits(field, variants, weight) for field in self._fields.values()]
            for variants, weight in self._terms(question)
        ]
        # Among a thousand copies of `orders`, the right one is the one that a rare term such as `acme` also finds.
        # So the documents of the rarest terms are looked up in what was left unread of the common ones.
        every = list(chain.from_iterable(by_term))
        rarest_first = sorted((hits.likeness for hits in every if not hits.unread), key=len)
        promising = list(dict.fromkeys(chain.from_iterable(rarest_first)))[:MOST_DOCUMENTS]
        for hits in every:
            hits.also_look_at(promising)
        return [scores for term in by_term if (scores := totals(hits.scores() for hits in term))]

    def best(self, question: str) -> list[int]:
        """The places of the documents that match, best first."""
        return ordered(totals(self.matches(question)))


def totals(matches: Iterable[Scores]) -> Scores:
    summed: Scores = {}
    for scores in matches:
        in_both = {place: summed[place] + scores[place] for place in summed.keys() & scores.keys()}
        summed |= scores
        summed |= in_both
    return summed


def ordered(scores: Scores) -> list[int]:
    """Best first, and in the order of the index among equals."""
    return sorted(sorted(scores), key=scores.__getitem__, reverse=True)


def singulars(name: str) -> set[str]:
    """What the singular may be, if the name is an English plural."""
    return {re.sub("ies$", "y", name), name.removesuffix("es"), name.removesuffix("s")}
