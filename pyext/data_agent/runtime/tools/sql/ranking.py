"""Finds the documents that share words with a question. Made for identifiers, which glue and shorten their words."""

import math
import re
import unicodedata
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate, islice, pairwise
from os.path import commonprefix

from ...backend import spi

# Texts with their weights. Every document of an index has the same fields in the same order.
Document = list[tuple[str, float]]
Scores = dict[int, float]

MOST_TERMS = 48
QUESTION_CHARACTERS = 4000
# What a word counts for when it holds the question's word (`customerid`), or only starts like it (`cust`).
INSIDE, ALIKE = 0.7, 0.4
_MOST_VARIANTS = 500
# These say what to do with the data more often than which data, yet many columns are named with them.
PHRASING = 0.3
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

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f]")
# Scripts without spaces are cut into overlapping pairs of characters.
_SPACELESS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_SPACELESS}]{{2}}))|(\d+|[^\W\d_{_SPACELESS}]+|[{_SPACELESS}])")
_STEMS = """
SELECT ARRAY(SELECT coalesce((ts_lexize('english_stem', word))[1], '') FROM unnest(string_to_array($1, ' ')) AS word)
"""


def words(text: str) -> list[str]:
    plain = _HUMP.sub(" ", text).casefold()
    if not plain.isascii():
        plain = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", plain)))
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
    def __init__(self) -> None:
        self.holders: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        self.weights = array("f")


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
        self._words = sorted({word for field in self._fields.values() for word in field.holders})
        self._by_stem: dict[str, list[str]] = {}
        for word, stem in stems(self._words).items():
            self._by_stem.setdefault(stem, []).append(word)
        self._text = "".join(f" {word}" for word in self._words)
        self._starts = array("I", accumulate((len(word) + 1 for word in self._words), initial=0))

    def _containing(self, part: str) -> Iterator[str]:
        for match in islice(re.finditer(re.escape(part), self._text), _MOST_VARIANTS):
            yield self._words[bisect_right(self._starts, match.start()) - 1]

    def _variants(self, word: str, stem: str) -> dict[str, float]:
        """The indexed words that may mean this one, the least likely first."""
        variants: dict[str, float] = {}
        if word.isalpha():
            root = commonprefix([word, stem])  # noqa: RUF071 - of letters, not of paths
            variants |= dict.fromkeys((word[:length] for length in range(3, min(len(word), 12))), ALIKE)
            variants |= dict.fromkeys(self._containing(f" {word[:5]}") if len(word) >= 3 else (), ALIKE)
            variants |= dict.fromkeys(self._containing(root) if len(root) >= 4 else (), INSIDE)
        variants |= dict.fromkeys(self._by_stem.get(stem, ()), 1)
        return dict(sorted(variants.items(), key=lambda pair: pair[1]))

    def _matches(self, variants: dict[str, float], weight: float) -> Scores:
        scores: Scores = {}
        for field in self._fields.values():
            likeness: Scores = {}
            for variant, alike in variants.items():
                likeness |= dict.fromkeys(field.holders.get(variant, ()), alike)
            # Rarity is judged within a field: `customer` is in many tables' columns, but in few tables' names.
            rarity = weight * math.log(1 + len(field.weights) / max(1, sum(likeness.values())))
            for place, alike in likeness.items():
                scores[place] = scores.get(place, 0) + alike * rarity * field.weights[place]
        return scores

    def matches(self, question: str) -> list[Scores]:
        """For each of the question's terms that occurs, how well each document matches it."""
        half = QUESTION_CHARACTERS // 2
        asked = words(question if len(question) <= 2 * half else f"{question[:half]} {question[-half:]}")
        pairs = {"".join(pair): pair for pair in pairwise(asked)}
        stem_of = stems([*asked, *pairs])
        terms = list({stem_of[word]: word for word in asked if stem_of[word]}.items())
        if len(terms) > MOST_TERMS:  # A long message asks its question at the start or at the end.
            terms = terms[: MOST_TERMS // 2] + terms[-MOST_TERMS // 2 :]
        wanted = [(self._variants(word, stem), PHRASING if word in _PHRASING else 1) for stem, word in terms]
        phrases = [(stem, pair) for text, pair in pairs.items() if (stem := stem_of[text]) and stem in self._by_stem]
        for stem, pair in phrases[:MOST_TERMS]:
            wanted.append((dict.fromkeys(self._by_stem[stem], 1), PHRASING if _PHRASING.issuperset(pair) else 1))
        return [scores for variants, weight in wanted if (scores := self._matches(variants, weight))]

    def best(self, question: str) -> list[int]:
        """The places of the documents that match at all, best first."""
        return ordered(totals(self.matches(question)))


def totals(matches: Iterable[Scores]) -> Scores:
    summed: Scores = {}
    for scores in matches:
        for place, score in scores.items():
            summed[place] = summed.get(place, 0) + score
    return summed


def ordered(scores: Scores) -> list[int]:
    return sorted(sorted(scores), key=scores.__getitem__, reverse=True)


def singulars(name: str) -> set[str]:
    return {re.sub("ies$", "y", name), name.removesuffix("es"), name.removesuffix("s")}
