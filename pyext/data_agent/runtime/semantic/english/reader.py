"""From a conversation's questions to the compiler's arguments, or to a sentence that says why not."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import TYPE_CHECKING

from ... import names
from ...backend import spi
from ...errors import AgentError
from ...jsontext import Json
from ...tools.sql import catalog, results
from .. import joins, request
from ..compiler import compile_request
from ..model import Column, literal
from . import grammar, terms
from .grammar import Parsed
from .meaning import Interpretation
from .terms import Question, Values, refusal
from .vocabulary import Vocabulary
from .words import Role

if TYPE_CHECKING:
    from ..tool import SemanticTool

MOST_FOLLOW_UPS = 20
MOST_SPELLINGS = 1000
_NAMED = (Role.METRIC, Role.FACT, Role.DIMENSION, Role.FILTER)


class Reader:
    def __init__(self, tool: "SemanticTool", digest: str) -> None:
        self._tool = tool
        self._model = tool.model
        # It holds parts of the model, so the two must be of one reading of the catalog.
        self._vocabulary = catalog.remembered(
            tool.caller, ("vocabulary", digest, id(self._model)), lambda: Vocabulary(self._model)
        )
        self._deadline = time.monotonic() + tool.rules.seconds  # For all of its lookups together.
        self._today = date.fromisoformat(tool.caller.today)

    def arguments(self, questions: list[str]) -> Json:
        try:
            return self._arguments(questions)
        except AgentError as error:
            if error.code == spi.TIMED_OUT:
                raise refusal("Looking for the question's unknown words in the tables took too long.") from None
            is_sentence = error.message.startswith(("the ", "say ", "no ", "this "))  # Else it starts with a name.
            message = error.message[0].upper() + error.message[1:] if is_sentence else error.message
            raise AgentError(error.code, f"{message}.") from None

    def _arguments(self, questions: list[str]) -> Json:
        turns = self._turns(questions[-MOST_FOLLOW_UPS - 1 :])
        arguments = Interpretation(self._model, self._vocabulary, turns).arguments()
        compile_request(self._model, request.read(self._model, arguments))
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
        if not (turns[0].measures or turns[0].is_listing):
            raise refusal("the question does not say what to measure")
        return turns

    def _parse(self, text: str, earlier: list[str]) -> Parsed:
        question = Question(text, self._vocabulary, self._today)
        found = question.terms({})
        if stretches := question.possible_values():
            tables = set(self._tables(found))
            if not any(term.roles.keys() & {Role.METRIC, Role.FACT} for term in found):
                for each in earlier:
                    with suppress(AgentError):
                        tables.update(self._tables(Question(each, self._vocabulary, self._today).terms({})))
            values: Values = {}
            for table in sorted({other for each in tables for other in joins.reach(self._model, each)}):
                for column, stretch, value in self._lookup(table, list(stretches)):
                    values.setdefault(stretches[stretch], {}).setdefault(column, []).append(value)
            found = question.terms(values)
        terms.check_known(found)
        return grammar.parse(found)

    def _tables(self, found: list[terms.Term]) -> Iterator[str]:
        for term in found:
            yield from (table.name for table in term.roles.get(Role.TABLE, []))
            yield from request.homes(self._model, term.roles.get(Role.METRIC, []))
            yield from (named.table for role in _NAMED[1:] for named in term.roles.get(role, []))

    def _lookup(self, name: str, stretches: list[str]) -> Iterator[tuple[Column, str, str]]:
        """One pass over the table's text dimensions, as the caller. The author's samples count even without rows."""
        table = self._model.tables[name]
        columns = [each for each in table.columns.values() if each.is_offered and each.family == "text"]
        if not columns:
            return
        cells = ", ".join(
            f'({n}, t.{names.quote(each.name)}::text COLLATE "default")' for n, each in enumerate(columns)
        )
        wanted = ", ".join(f"({n}, lower({literal(text)}))" for n, text in enumerate(stretches))
        sql = self._tool.relations.physical(
            "SELECT DISTINCT c.place, w.stretch, c.spelling "
            f"FROM ({table.select(each.name for each in columns)}) AS t, "
            f"LATERAL (VALUES {cells}) AS c (place, spelling), (VALUES {wanted}) AS w (stretch, lowered) "
            "WHERE lower(c.spelling) = w.lowered"
        )
        with self._tool.caller.reading(max(0.001, self._deadline - time.monotonic())):
            result = results.read(sql, MOST_SPELLINGS)
        if result["truncated"]:
            raise refusal("the question matches too many values")
        found = {(int(place), int(stretch), value) for place, stretch, value in result["result_set"]["data"]}
        stored = {(place, stretch) for place, stretch, _ in found}
        lowered = {text.lower(): n for n, text in enumerate(stretches)}
        for place, column in enumerate(columns):
            for value in column.samples:
                if value.lower() in lowered and (place, lowered[value.lower()]) not in stored:
                    found.add((place, lowered[value.lower()], value))
        yield from ((columns[place], stretches[stretch], value) for place, stretch, value in sorted(found))

    def examples(self) -> list[str]:
        """Questions that this model answers."""
        found: dict[str, None] = {}
        for text in islice(self._candidates(), 30):
            with suppress(AgentError):
                if len(found) < 5 and self._arguments([text]):
                    found[text[0].upper() + text[1:]] = None
        return list(found)

    def _candidates(self) -> Iterator[str]:
        columns = self._model.offered_columns()
        measures = [each.name for each in self._model.metrics.values() if each.is_offered]
        measures += (each.name for each in columns if each.is_fact and each.aggregation)
        measures += (f"number of {table.name}" for table in self._model.tables.values() if not table.unreadable)
        dimensions = [each for each in columns if each.family == "text" and not each.is_fact and not each.unique]
        groups = ["month", *(each.name for each in sorted(dimensions, key=lambda each: not each.samples))]
        for place, measure in enumerate(measures):
            for group in groups[2 * place : 2 * place + 2] or [""]:
                yield f"{measure}{group and ' by '}{group}".replace("_", " ")
