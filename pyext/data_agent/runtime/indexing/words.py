"""Turns documents and queries into the terms that the index holds."""

from collections import Counter
from itertools import chain

from . import languages, tokens
from .folding import fold, unaccent

_LONGEST_TERM = 100  # In bytes.
# These bound what a connection remembers for each language that it uses, to about 20 MB.
_MOST_REMEMBERED = 100_000
_LONGEST_REMEMBERED = 40
# The new words of this many texts are stemmed by one statement.
_TEXTS_AT_ONCE = 16

_Terms = tuple[str, ...]


class _Vocabulary(dict[bytes, _Terms]):
    """The terms of the chunks that this connection has met in one language. A new chunk is noted in `unknown`."""

    def __init__(self, language: languages.Language) -> None:
        self.language = language
        self.unknown: list[bytes] = []
        self.size = 0

    def __missing__(self, chunk: bytes) -> _Terms:
        self.unknown.append(chunk)
        return ()

    def learn(self, chunks: set[bytes]) -> dict[bytes, _Terms]:
        if self.size > _MOST_REMEMBERED:
            self.clear()
            self.size = 0
        learnt = _terms_of_chunks(self.language, chunks)
        short = {chunk: terms for chunk, terms in learnt.items() if len(chunk) <= _LONGEST_REMEMBERED}
        self.update(short)
        # A chunk of Chinese has many terms, and a stop word has none.
        self.size += max(len(short), sum(map(len, short.values())))
        return learnt


_vocabularies: dict[int, _Vocabulary] = {}


def count(language: int, texts: list[str]) -> list[tuple[dict[str, int], int]]:
    """For each text, its terms with their counts, and its length. `language` is a text search configuration's oid."""
    signature = languages.signature(language)
    if language not in _vocabularies or _vocabularies[language].language.signature != signature:
        _vocabularies[language] = _Vocabulary(languages.Language(language, signature))
    counted = []
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        counted += _count(_vocabularies[language], list(map(tokens.unescape, texts[start : start + _TEXTS_AT_ONCE])))
    return [(terms, sum(terms.values())) for terms in counted]


def _count(vocabulary: _Vocabulary, texts: list[str]) -> list[Counter[str]]:
    counted, unknown = [], []
    for text in texts:
        vocabulary.unknown = []
        counted.append(Counter(chain.from_iterable(map(vocabulary.__getitem__, tokens.chunks(text)))))
        unknown.append(vocabulary.unknown)
    if any(unknown):
        learnt = vocabulary.learn(set().union(*unknown))
        for counts, chunks in zip(counted, unknown, strict=True):
            counts.update(chain.from_iterable(map(learnt.__getitem__, chunks)))
    if not vocabulary.language.is_plain:
        # A thesaurus or a parser of the user's own has to see the words together.
        for counts, text in zip(counted, texts, strict=True):
            for lexeme, times in vocabulary.language.lexemes(text).items():
                if term := _shorten("".join(fold(lexeme).split())):
                    counts[term] = max(counts[term], times)
    return counted


def _terms_of_chunks(language: languages.Language, chunks: set[bytes]) -> dict[bytes, _Terms]:
    read = {chunk: tokens.read(chunk) for chunk in chunks}
    words = {word for words, _ in read.values() for word in words}
    # An accented word is stemmed as it stands, which the stemmer expects, and as someone may type it.
    bare = {word: unaccent(word) for word in words if not word.isascii()}
    stems = language.stems({*words, *bare.values()})
    for word, without_accents in bare.items():
        if stems[word]:
            stems[word] = [term for term in {*map(unaccent, stems[word] + stems[without_accents])} if term]
    return {
        chunk: tuple(map(_shorten, [stem for word in words for stem in stems[word]] + others))
        for chunk, (words, others) in read.items()
    }


def _shorten(term: str) -> str:
    if len(term) <= _LONGEST_TERM // 4:
        return term
    return term.encode()[:_LONGEST_TERM].decode(errors="ignore")
