"""From a conversation's questions to the compiler's arguments, or to a sentence that says why not."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import islice

from ... import names
from ...backend import catalog, spi
from ...errors import AgentError
from ...indexing.folding import fold
from ...jsontext import Json
from ...semantic import choosing, joins, metric_arguments
from ...semantic.compiler import compile_request
from ...semantic.model import Column, Named, Relationship
from ...semantic.selecting import Selector
from ...semantic.tool import SemanticTool
from ...tools.sql import spellings
from ..answerer import MOST_SUGGESTIONS
from . import grammar, suggesting, terms
from .grammar import Parsed
from .meaning import Interpretation
from .terms import Question, Values, refusal
from .vocabulary import Vocabulary
from .words import Phrase, Role

MOST_FOLLOW_UPS = 20
MOST_SPELLINGS = 1000
MOST_CANDIDATES = 40
GLANCE_SECONDS = 1
_COLUMNS = (Role.FACT, Role.DIMENSION, Role.FILTER)


class Reader:
    def __init__(self, tool: SemanticTool) -> None:
        self._tool = tool
        self._model = tool.model
        # It holds parts of the model, so the two must be of one reading of the catalog.
        self._vocabulary = catalog.remembered(
            tool.caller, ("vocabulary", tool.definition.digest, id(self._model)), lambda: Vocabulary(self._model)
        )
        self._deadline = time.monotonic() + tool.rules.seconds  # For all of its lookups together.
        self._today = date.fromisoformat(tool.caller.today)
        self._failed: dict[str, str] = {}  # For a table whose lookup failed, a sentence that says so.
        # The last question, as far as it was read.
        self._asked: Question | None = None
        self._terms: list[terms.Term] = []
        self._values: Values = {}

    def arguments(self, questions: list[str]) -> Json:
        try:
            return self._arguments(questions)
        except AgentError as error:
            if error.code == spi.TIMED_OUT:
                raise refusal("Looking for the question's unknown words in the tables took too long.") from None
            message = self._as_sentence(error.message)
            if isinstance(error, joins.SeveralWays):
                message += ". The model's author can choose one, with using_relationships on a metric"
            raise AgentError(error.code, f"{message}.") from None

    def _as_sentence(self, message: str) -> str:
        """It starts with a capital, unless it starts with one of the model's names, whose letters must stay."""
        model = self._model
        things: list[Named | Relationship] = [*model.metrics.values(), *model.offered_columns(), *model.relationships]
        named = {*model.tables, *(each.name for each in things)}
        first_word = message.partition(" ")[0]
        is_name = first_word in named or not first_word.isalpha()
        return message if is_name else message[0].upper() + message[1:]

    def _arguments(self, questions: list[str]) -> Json:
        if all(table.unreadable for table in self._model.tables.values()):
            remedy = "ask their owner for SELECT on them, and USAGE on their schema"
            raise refusal(f"You may read none of the semantic model's tables; {remedy}")
        return self._compiled(self._turns(questions[-MOST_FOLLOW_UPS - 1 :]))

    def _compiled(self, turns: list[Parsed]) -> Json:
        meaning = Interpretation(self._model, self._vocabulary, turns)
        arguments = meaning.arguments()
        # Such a table might have given a value a second meaning. One that the answer cannot reach has no say.
        if failed := self._failed.keys() & choosing.shared_reach(self._model, meaning.tables):
            raise refusal(self._failed[min(failed)])
        compile_request(self._model, metric_arguments.read(self._model, arguments))
        return arguments

    def _turns(self, questions: list[str]) -> list[Parsed]:
        """The last question, after those that it follows."""
        turns = [self._parse(questions[-1], questions[:-1])]
        last = turns[0]
        if not (last.measures or last.groups or last.conditions or last.has_trend):
            raise refusal("the question does not say what to measure")
        for place in reversed(range(len(questions) - 1)):
            if not turns[0].follows:
                break
            try:
                turns.insert(0, self._parse(questions[place], questions[:place]))
            except AgentError:
                raise refusal("this follows a question that I could not read; ask it in full") from None
        if turns[0].follows and len(turns) > MOST_FOLLOW_UPS:
            raise refusal(f"I keep track of up to {MOST_FOLLOW_UPS} follow-ups; ask it in full")
        if not (turns[0].measures or turns[0].is_listing):
            raise refusal("the question does not say what to measure")
        return turns

    def _parse(self, text: str, earlier: list[str]) -> Parsed:
        question = Question(text, self._vocabulary, self._today)
        found = question.terms({})
        values: Values = {}
        if is_last := not self._asked:
            self._asked, self._terms, self._values = question, found, values
        if stretches := question.possible_values():
            tables = set(self._tables(found))
            if not any(term.roles.keys() & {Role.METRIC, Role.FACT} for term in found):
                for each in earlier:
                    with suppress(AgentError):
                        tables.update(self._tables(Question(each, self._vocabulary, self._today).terms({})))
            related = {other for each in tables for other in joins.reach(self._model, each)}
            self._collect(related, stretches, values, self._deadline)
            found = question.terms(values)
            if not all(term.roles for term in found):
                # The question will be refused. A glance at the other tables keeps the refusal from denying a value.
                failed = dict(self._failed)
                with suppress(AgentError):
                    others = self._model.tables.keys() - related
                    self._collect(others, stretches, values, min(self._deadline, time.monotonic() + GLANCE_SECONDS))
                found, self._failed = question.terms(values), failed
        if is_last:
            self._terms = found
        terms.check_known(found, [*self._hidden(), *self._failed.values()])
        return grammar.parse(found)

    def _collect(self, tables: set[str], stretches: dict[str, Phrase], values: Values, deadline: float) -> None:
        folded = {fold(text) for text in stretches}
        found: dict[str, list[tuple[Column, str]]] = {}
        try:
            for table in sorted(tables):
                for column, value in self._lookup(table, folded, deadline):
                    found.setdefault(fold(value), []).append((column, value))
        finally:  # A glance that runs out of time keeps what it has seen.
            for text, phrase in stretches.items():
                alike = found.get(fold(text), [])
                meant = spellings.meant(text, (value for _, value in alike))
                for column, value in alike:
                    if value in meant:
                        values.setdefault(phrase, {}).setdefault(column, []).append(value)

    def _hidden(self) -> Iterator[str]:
        """It counts what the caller may not read, and names none of it."""
        tables = self._model.tables.values()
        readable = sum(not table.unreadable for table in tables)
        if readable < len(tables):
            yield f"You may read only {readable} of the semantic model's {len(tables)} tables"
        elif any(column.unreadable for table in tables for column in table.columns.values()):
            yield "You may read only some of the semantic model's columns"

    def _tables(self, found: list[terms.Term], roles: tuple[Role, ...] = _COLUMNS) -> Iterator[str]:
        for term in found:
            yield from (table.name for table in term.roles.get(Role.TABLE, []))
            yield from choosing.tables_of(self._model, term.roles.get(Role.METRIC, []))
            yield from (named.table for role in roles for named in term.roles.get(role, []))

    def _lookup(self, name: str, folded: set[str], deadline: float) -> Iterator[tuple[Column, str]]:
        """One pass over the table's text dimensions, as the caller. The author's samples count even without rows."""
        table = self._model.tables[name]
        if not (columns := table.texts):
            return
        cells = ", ".join(f"t.{names.quote(each.name)}::text" for each in columns)
        rows = Selector(self._model).select(name, (each.name for each in columns))
        sql = self._tool.relations.physical(f"SELECT {cells} FROM ({rows}) AS t")
        try:
            with self._tool.caller.reading(max(0.001, deadline - time.monotonic())):
                found = set(islice(spellings.matching(sql, len(columns), folded), MOST_SPELLINGS + 1))
        except AgentError as error:
            if error.code == spi.TIMED_OUT:
                raise
            self._failed[name] = f"I could not look for values in {names.display(name)}: {error.message}"
            return
        if len(found) > MOST_SPELLINGS:
            raise refusal("the question matches too many values")
        stored = {(place, fold(value)) for place, value in found}
        for place, column in enumerate(columns):
            samples = (value for value in column.samples if fold(value) in folded)
            found.update((place, value) for value in samples if (place, fold(value)) not in stored)
        yield from ((columns[place], value) for place, value in sorted(found))

    def rephrasings(self) -> list[str]:
        """The refused question, with what it left open settled in each way. It reads no table again."""
        if not self._asked:
            return []
        return self._answerable(suggesting.rephrasings(self._model, self._asked.text, self._terms))

    def examples(self) -> list[str]:
        """Questions that this model answers, about the tables that were asked about if there are any."""
        return self._answerable(suggesting.examples(self._model, self.subjects()))

    def subjects(self) -> list[str]:
        measured = [term for term in self._terms if term.roles.keys() & {Role.TABLE, Role.METRIC, Role.FACT}]
        return list(dict.fromkeys(self._tables(measured or self._terms, (Role.FACT,) if measured else _COLUMNS)))

    def _answerable(self, candidates: Iterator[str]) -> list[str]:
        found: dict[str, None] = {}
        for text in islice(candidates, MOST_CANDIDATES):
            spi.tick()
            with suppress(AgentError):
                read = Question(text, self._vocabulary, self._today).terms(self._values)
                terms.check_known(read, [])
                if (parsed := grammar.parse(read)).measures or parsed.is_listing:
                    self._compiled([parsed])
                    found[text[0].upper() + text[1:]] = None
            if len(found) == MOST_SUGGESTIONS:
                break
        return list(found)
