"""The words of a question, and whether a passage has them.

The index has several terms for a compound, an accented word or a Chinese word. Here each counts once, as for a reader.
"""

import re
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise

from msgspec import Struct

from ..indexing import tokens

# Gives each text's terms, as the index would have them.
Analysis = Callable[[list[str]], list[set[str]]]

# PostgreSQL lists no stop words for Chinese and Japanese. These only ask, or join other words.
_ASKING = re.compile(
    "请问|請問|[什甚][么麼]|怎[么麼][样樣]?|如何|多少|哪[些个個里裡]|[你我][们們]|[是的吗嗎呢]"
    "|について|教えて|ください|何?ですか|ますか|と?は|[のをが]"
)


class Word(Struct, frozen=True):
    text: str
    letters: int
    # A passage has the word if it has all the terms of any one of these.
    signs: frozenset[frozenset[str]]
    # In a script without spaces each character is a word. Those of one stretch share a number, so they print as one.
    stretch: int | None = None

    def is_in(self, terms: set[str]) -> bool:
        return any(sign <= terms for sign in self.signs)


def read(question: str, analyse: Analysis) -> list[Word]:
    """Each word once, without the stop words."""
    spaced, unspaced = tokens.runs(_ASKING.sub(" ", question))
    parts = {token: [part for part in tokens.JOINER.split(token) if part] for token in spaced}
    texts = [*spaced, *(part for each in parts.values() for part in each)]
    for characters in unspaced:
        texts += [*characters, *map("".join, pairwise(characters))]
    terms = dict(zip(texts, analyse(texts), strict=True))
    words = [word for token in parts for word in _words(token, parts[token], terms)]
    for stretch, characters in enumerate(unspaced):
        words += _characters(characters, stretch, terms)
    different: dict[object, Word] = {}
    for place, word in enumerate(words):
        different.setdefault(word.signs if word.stretch is None else place, word)
    return list(different.values())


def spelt(words: list[Word], found: set[Word]) -> Iterator[tuple[str, bool]]:
    """The words as they were typed, each with whether it was found."""
    for (stretch, is_held), group in groupby(words, lambda word: (word.stretch, word in found)):
        texts = [word.text for word in group]
        yield from ((text, is_held) for text in (texts if stretch is None else ["".join(texts)]))


def _whole(terms: set[str]) -> frozenset[str]:
    """The term that stands for all of a token, which is the longest."""
    return frozenset(sorted(terms, key=lambda term: (len(term), term))[-1:])


def _words(token: str, parts: list[str], terms: dict[str, set[str]]) -> Iterator[Word]:
    """A compound counts as its parts, and a passage with the whole has them all."""
    joined = set().union(*(terms[part] for part in parts))
    if not joined <= terms[token]:  # A decimal has no parts.
        parts, joined = [token], terms[token]
    for part in parts:
        if own := terms[part]:
            # A word is found by any of its stems. SKU8841 is found by both of its parts, but not by SKU alone.
            is_code = any(map(str.isdigit, part))
            signs = [_whole(own), frozenset(own) - _whole(own)] if is_code else [frozenset([term]) for term in own]
            signs.append(_whole(terms[token] - joined))
            yield Word(part, max(map(len, own)), frozenset(filter(None, signs)))


def _characters(characters: list[str], stretch: int, terms: dict[str, set[str]]) -> Iterator[Word]:
    """A character counts only beside one of its neighbours, since most passages have it in some other word."""
    pairs = list(map("".join, pairwise(characters))) or characters
    for place, character in enumerate(characters):
        signs = frozenset(_whole(terms[pair]) for pair in pairs[max(0, place - 1) : place + 1] if terms[pair])
        # By its bytes, one of these weighs as much as three letters.
        yield Word(character, len(character.encode()), signs, stretch)
