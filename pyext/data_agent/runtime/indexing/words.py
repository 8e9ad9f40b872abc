"""Turns documents and queries into the terms that the index holds."""

from collections import Counter
from itertools import chain

from . import languages, tokens
from .folding import fold, unaccent

_LONGEST_TERM = 100  # In bytes.
# Together these bound a connection's memory of chunks to about 10 MB for each language that it uses.
_MOST_REMEMBERED = 50_000
_LONGEST_REMEMBERED = 40

_Terms = dict[bytes, tuple[str, ...]]
_remembered: dict[int, tuple[languages.Language, _Terms]] = {}


def count(language: int, texts: list[str]) -> list[tuple[dict[str, int], int]]:
    """For each text, its terms with their counts, and its length. `language` is a text search configuration's oid."""
    signature = languages.signature(language)
    if language not in _remembered or _remembered[language][0].signature != signature:
        _remembered[language] = languages.Language(language, signature), {}
    counted = [_count(*_remembered[language], tokens.unescape(text)) for text in texts]
    return [(terms, sum(terms.values())) for terms in counted]


def _count(language: languages.Language, known: _Terms, text: str) -> dict[str, int]:
    if len(known) > _MOST_REMEMBERED:
        known.clear()
    chunks = tokens.chunks(text)
    new = _terms(language, set(chunks).difference(known))
    known.update(new)
    counts = Counter(chain.from_iterable(map(known.__getitem__, chunks)))
    for chunk in new:
        if len(chunk) > _LONGEST_REMEMBERED:
            del known[chunk]
    if not language.is_plain:
        # A thesaurus or a parser of the user's own has to see the words together.
        for lexeme, times in language.lexemes(text).items():
            if term := _shorten("".join(fold(lexeme).split())):
                counts[term] = max(counts[term], times)
    return counts


def _terms(language: languages.Language, chunks: set[bytes]) -> _Terms:
    if not chunks:
        return {}
    read = {chunk: tokens.read(chunk) for chunk in chunks}
    by_word = _terms_of_words(language, {word for words, _ in read.values() for word in words})
    return {
        chunk: by_word[words[0]]
        if len(words) == 1 and not grams
        else (*chain.from_iterable(map(by_word.__getitem__, words)), *map(_shorten, grams))
        for chunk, (words, grams) in read.items()
    }


def _terms_of_words(language: languages.Language, words: set[str]) -> dict[str, tuple[str, ...]]:
    """A word is stemmed with its accents, as the stemmer expects, and without them, as someone may type it."""
    bare = {word: unaccent(word) for word in words if not any(map(str.isdigit, word))}
    stems = language.stems({*bare, *bare.values()})
    terms = {}
    for word in words:
        if word not in bare:
            found = [word]
        elif stems[word] and bare[word] != word:
            found = stems[word] + stems[bare[word]]
        else:
            found = stems[word]
        terms[word] = tuple({_shorten(term) for term in map(unaccent, found) if term})
    return terms


def _shorten(term: str) -> str:
    if len(term) <= _LONGEST_TERM // 4:
        return term
    return term.encode()[:_LONGEST_TERM].decode(errors="ignore")
