"""Cuts a question into terms: the longest phrases that mean something."""

from collections.abc import Iterator
from datetime import date
from itertools import pairwise
from typing import Any

from msgspec import Struct

from ...errors import AgentError, Code, excerpt
from ...indexing.folding import fold
from ...semantic.model import Column
from . import periods, words
from .vocabulary import Vocabulary
from .words import KEYWORDS, Phrase, Role, Word

MOST_WORDS = 60
MOST_CHARACTERS = 1000
_LONGEST_VALUE = 10
# For each phrase, the columns that hold it, with their spellings of it.
Values = dict[Phrase, dict[Column, list[str]]]


class Term(Struct):
    text: str
    words: list[Word]
    roles: dict[Role, Any]
    follows_verb: bool = False  # As "in 2024" does in "orders were in 2024", although "were" is no term.

    @property
    def phrase(self) -> Phrase:
        return tuple(words.singular(word.text) for word in self.words)

    @property
    def is_plural(self) -> bool:
        return self.phrase != tuple(word.text for word in self.words)

    @property
    def is_everyday(self) -> bool:
        """Whether it is likelier to be English than a value, as April is likelier to be a month than a customer."""
        return len(self.words) == 1 and (self.words[0].is_everyday or periods.is_part_of_year(self.words[0].text))


def refusal(message: str) -> AgentError:
    return AgentError(Code.INVALID, message)


def maybe_a_value(term: Term, otherwise: str) -> AgentError:
    return refusal(f'"{term.text}" could be {otherwise}, or a value; name its dimension before it')


def not_a_filter(term: Term) -> AgentError:
    return refusal(
        f'"{term.text}" names a column, and does not say which rows you mean; group by it, '
        "or have a filter for those rows added to the semantic model"
    )


class Question:
    def __init__(self, text: str, vocabulary: Vocabulary, today: date) -> None:
        self.text = text.strip().rstrip("?.!？。 ")
        self._all = words.split(self.text[:MOST_CHARACTERS])
        if len(self.text) > MOST_CHARACTERS or len(self._all) > MOST_WORDS:
            raise refusal(f"the question is too long: I read up to {MOST_WORDS} words")
        self._words = [word for word in self._all if not word.is_silent]
        self._vocabulary = vocabulary
        self._today = today

    def terms(self, values: Values) -> list[Term]:
        """A word that means nothing is a term without roles."""
        found: list[Term] = []
        place = 0
        longest = max(self._vocabulary.longest, periods.MOST_WORDS)
        while place < len(self._words):
            for end in range(min(len(self._words), place + longest), place, -1):
                term = self._term(self._words[place:end], values)
                if term.roles:
                    break
            term.follows_verb = bool(found) and self._has_verb(found[-1], term)
            found.append(term)
            place += len(term.words)
        return found

    def _has_verb(self, before: Term, term: Term) -> bool:
        """Whether the earlier of two neighbouring terms is a verb, or a silent one stands between them."""
        between = (word.text for word in self._all if before.words[-1].end <= word.start < term.words[0].start)
        return not words.SILENT_VERBS.isdisjoint(between) or bool(before.roles.keys() & {Role.VERB, Role.CLOSER})

    def _term(self, span: list[Word], values: Values) -> Term:
        term = Term(self.text[span[0].start : span[-1].end], span, {})
        plain = [word.text for word in span]
        term.roles = KEYWORDS.get(tuple(plain), {}) | self._vocabulary.meanings(term.phrase)
        if tuple(plain) in values:
            term.roles[Role.VALUE] = {column: _fullest(each) for column, each in values[tuple(plain)].items()}
        if period := periods.read(plain, self._today):
            term.roles[Role.PERIOD] = period
        if len(span) == 1 and (number := periods.number(plain[0])) is not None:
            term.roles[Role.NUMBER] = number
        return term

    def possible_values(self) -> dict[str, Phrase]:
        """Each stretch of the text around an unknown word or a number, with the words that it would stand for."""
        terms = self.terms({})
        is_open = {
            term.words[0].start
            for term in terms
            if not term.roles
            or Role.VERB in term.roles
            or (Role.EVERY_GRAIN in term.roles and term.phrase in self._vocabulary.samples)
        }
        for before, term in pairwise(terms):  # As in "customer 12".
            if (
                before.roles.keys() & {Role.DIMENSION, Role.TABLE}
                and not before.is_plural
                and Role.NUMBER in term.roles
            ):
                is_open.add(term.words[0].start)
        return dict(self._stretches(is_open))

    def _stretches(self, is_open: set[int]) -> Iterator[tuple[str, Phrase]]:
        for place, first in enumerate(self._all):
            for end in range(place + 1, min(len(self._all), place + _LONGEST_VALUE) + 1):
                span = self._all[place:end]
                plain = tuple(word.text for word in span if not word.is_silent)
                is_operator = len(plain) == 1 and plain[0] in words.NEGATIONS | words.COMPARISONS
                if any(word.start in is_open for word in span) and not is_operator:
                    text = self.text[first.start : span[-1].end]
                    yield text, plain
                    if end == len(self._all):  # The question's last full stop may belong to "Acme Inc."
                        yield text + ".", plain


def _fullest(spellings: list[str]) -> list[str]:
    """Whoever writes "The Gap" does not also mean Gap."""
    longest = max(len(fold(each).rstrip(".")) for each in spellings)
    return [each for each in spellings if len(fold(each).rstrip(".")) == longest]


def check_known(terms: list[Term], gaps: list[str]) -> None:
    """`gaps` are sentences about where an unknown word could not be looked for."""
    unknown = [term for term in terms if not term.roles]
    plain = {term.words[0].text: excerpt(term.text, 40) for term in unknown}
    for word, text in plain.items():
        if word in words.NEGATIONS:
            raise refusal(f'''I do not handle a negation such as "{"n't" if word == "t" else text}"''')
        if word in words.COMPARISONS:
            raise refusal(f'I do not handle a comparison such as "{text}"')
    if len(plain) == 1 and periods.is_part_of_year(word):
        raise refusal(f'"{text}" needs a year')
    if plain:
        listed = ", ".join(f'"{text}"' for text in list(plain.values())[:5])
        cause = f"I found {listed} neither among the names nor among the related values that you may read"
        raise refusal(". ".join([cause, *gaps]))
