"""What every SQL tool shares, whether its relations are real tables or a semantic model's."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, suppress
from functools import cached_property, partial
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from ... import limits, names
from ...backend import catalog, sql_call
from ...backend.caller import Caller
from ...definitions.draft import Draft
from ...errors import AgentError, Code, excerpt
from ...indexing.folding import normalise
from ...jsontext import Json
from ...models.messages import Offer
from ...outputs.typed import ResultTable
from ...shapes import Strict
from .. import routines
from ..base import Invocation, ToolDeclaration, object_schema, text_argument
from ..environment import Environment
from ..guiding import GuidingTool
from . import mentions, parsing, ranking, references, results, stored, values
from .describing import Column, Table, fitting, size
from .parsing import Name

SMALLEST_PROMPT = 2000
MOST_EXAMPLES = 5
_SYNTAX_ERROR = "42601"
_DESCRIPTION = "Runs one read-only PostgreSQL SELECT over this tool's tables and returns its rows."
_SQL = {"type": "string", "description": "One SELECT statement."}
ALLOW_REPEATS = {
    "type": "boolean",
    "description": "Only if a row is meant to be added up once for each match in a join.",
}
_ADVICE = (
    "Write the simplest query that answers the question. Add no filter and no join that the question does not "
    "need. Select every value that it asks for, and compute ratios in the query."
)


_indexes: catalog.Recent[ranking.Index] = catalog.Recent(8)


class Verified(Struct):
    question: str
    sql: str

    def __str__(self) -> str:
        return f"Verified: {self.question}\n{self.sql}"


class Rules(Struct):
    """The resource keys that every SQL tool has, as they are stored."""

    functions: list[list[str]]
    max_rows: int
    seconds: float
    prompt_bytes: int


class Resource(Strict):
    """The resource keys that every SQL tool has, as an author writes them."""

    functions: list[str] = []
    max_rows: Annotated[int, Meta(ge=1, le=limits.RESULT_ROWS)] = 1000
    max_prompt_bytes: Annotated[int, Meta(ge=SMALLEST_PROMPT, le=limits.MB)] = 24_000
    execution_environment: Environment = field(default_factory=Environment)
    warehouse: Any = None

    def rules(self, draft: Draft, path: str) -> Rules:
        rules = Rules([], self.max_rows, self.execution_environment.seconds, self.max_prompt_bytes)
        for place, text in enumerate(self.functions):
            with draft.problems.at(f"{path}.functions[{place}]"):
                routine = routines.resolve(text, draft.caller, draft.schemas)[0]
                rules.functions.append([routine.schema, routine.name])
        return rules


def normalised(question: str) -> str:
    """The same for one question, however its letters, apostrophes and hyphens were typed."""
    text = normalise(question).casefold()
    text = re.sub(r"\b(what|who|where|when|how|there)'?s\b", r"\1 is", text).replace("'re ", " are ")
    # A hyphen between numbers, or before one, may be a range or a minus.
    text = re.sub(r"(?<=[^\W\d])-(?=\w)|(?<=\d)-(?=[^\W\d])", " ", text)
    return " ".join(text.split()).rstrip("?.!。 ")


class QueryTool(GuidingTool, ABC):
    """A subclass says what its relations are, in `guarded`, `tables_about`, `prompt` and `execute`."""

    is_guarded_query = True
    reads_data = True

    def __init__(
        self, declared: ToolDeclaration, rules: Rules, verified_queries: list[Verified], caller: Caller
    ) -> None:
        super().__init__(declared, _DESCRIPTION, object_schema(["sql"], sql=_SQL, allow_repeats=ALLOW_REPEATS))
        # A constrained model fills in every argument that it is shown, so it is offered only the SQL.
        self._plain_offer = Offer(self.name, f"{self.description} {_ADVICE}", object_schema(["sql"], sql=_SQL))
        self.rules = rules
        self.prompt_bytes = rules.prompt_bytes
        self.verified_queries = verified_queries
        self._caller = caller

    @cached_property
    def caller(self) -> Caller:
        return stored.with_type_schemas(self._caller)

    @property
    def seconds(self) -> float:
        """The time limit of each query."""
        return self.rules.seconds

    @abstractmethod
    def execute(self, sql: str, allow_repeats: bool, invocation: Invocation) -> ResultTable:
        """Guards and runs a model's SQL."""

    @abstractmethod
    def guarded(self, sql: str) -> str:
        """Passes SQL through the guard, and returns the SQL to run in its place."""

    @abstractmethod
    def tables_about(self, text: str, first: Collection[Name] = ()) -> list[Table]:
        """The tables that are named, and those that suit the text, as the caller may read them."""

    def all_columns(self, table: Table) -> Collection[str]:
        """The names of a table's columns, including those that the caller may not read."""
        found = stored.read([(table.parts[0], table.bare_name)])[0] if len(table.parts) == 2 else None
        return found.columns if found else ()

    def offer(self, is_constrained: bool) -> Offer:
        return self._plain_offer if is_constrained else super().offer(is_constrained)

    def fit(self, prompt_bytes: int) -> None:
        self.prompt_bytes = min(self.rules.prompt_bytes, max(SMALLEST_PROMPT, prompt_bytes))

    @property
    def guidance_bytes(self) -> int:
        """The part of the prompt that `guidance` may take."""
        return self.prompt_bytes // 4

    def nearest_verified(self, question: str) -> list[Verified]:
        """The verified queries that share words with the question, best first."""
        asked = tuple(each.question for each in self.verified_queries)
        index = _indexes.get(asked, lambda: ranking.Index([(each, 1)] for each in asked))
        return [self.verified_queries[place] for place in index.best(question)]

    @property
    def _functions_line(self) -> list[str]:
        listed = ", ".join(names.display(*function) for function in self.rules.functions)
        return [f"Its SQL may also call: {excerpt(listed, self.guidance_bytes // 4)}"] if listed else []

    @property
    def _all_verified_fit(self) -> bool:
        return sum(map(size, [*self._functions_line, *map(str, self.verified_queries)])) <= self.guidance_bytes

    def guidance(self) -> list[str]:
        """The lines that end the prompt: further functions, and the verified queries if they all fit."""
        return [*self._functions_line, *map(str, self.verified_queries if self._all_verified_fit else [])]

    def notes(self, question: str, is_thorough: bool) -> str:
        nearest = [] if self._all_verified_fit else self.nearest_verified(question)[:MOST_EXAMPLES]
        lines = fitting(map(str, nearest), self.guidance_bytes)
        if wanted := mentions.phrases(question, is_thorough):
            lines.append(
                mentions.note_on_values(question, wanted, self.tables_about(question), self.caller, self.guarded)
            )
        return "\n".join(filter(None, lines))

    def mended(self, arguments: Json, diagnostics: Json) -> Json | None:
        from . import dialects, mending

        with suppress(AgentError):
            written = text_argument(arguments, "sql")
            sql = dialects.with_quoted_intervals(written) if diagnostics.get("code") == _SYNTAX_ERROR else written
            mended = mending.mended(sql, self.tables_of(sql), self.all_columns, diagnostics) or sql
            if mended != written:
                return {"sql": mended}
        return None

    def accepts(self, sql: str) -> bool:
        with suppress(AgentError):
            return bool(self.guarded(sql))
        return False

    def reading(self, invocation: Invocation) -> AbstractContextManager[None]:
        return self.caller.reading(min(self.rules.seconds, invocation.seconds))

    def rehearse(self, sql: str) -> None:
        """Checks SQL without running it. An author need not be able to read what the agent's users can."""
        guarded = self.guarded(sql)
        try:
            with self.caller.reading(self.rules.seconds):
                results.columns_of(guarded)
        except AgentError as error:
            if error.code != Code.FORBIDDEN:
                raise

    def is_verified(self, sql: str) -> bool:
        return any(each.sql == sql for each in self.verified_queries)

    async def call(self, arguments: Json, invocation: Invocation) -> ResultTable:
        sql = text_argument(arguments, "sql")
        is_verified = self.is_verified(sql)
        allow_repeats = is_verified or arguments.get("allow_repeats") in (True, "true")
        execute = partial(self.execute, sql, allow_repeats, invocation)
        try:
            # An author's function may be PL/Python that runs an event loop of its own.
            result = await sql_call.current.outside_loop(execute) if self.rules.functions else execute()
        except AgentError as error:
            from . import teaching

            teaching.teach(error, sql, lambda: self.tables_of(sql))
            raise
        invocation.diagnostics["rows"] = len(result.rows)
        result.sql, result.is_verified = sql, is_verified
        return self.with_near_values(result, lambda: references.compared_texts(sql, self.tables_of(sql)), invocation)

    def tables_of(self, sql: str) -> list[Table]:
        return self.tables_about(sql, {mention.name[-2:] for mention in parsing.parse(sql).relations})

    def with_near_values(
        self, result: ResultTable, tested: Callable[[], Iterable[tuple[Table, Column, str]]], invocation: Invocation
    ) -> ResultTable:
        """When a query finds nothing, one of the texts that it tested may be spelt otherwise in the table."""
        rows = result.rows
        if len(rows) > 1 or any(cell not in (None, "0") for row in rows for cell in row):
            return result
        hint, spellings = values.near_misses(self, tested(), invocation.seconds)
        if spellings:
            invocation.diagnostics["spellings"] = spellings
        result.hint = f"{result.hint} {hint}".strip()
        return result

    def verified(self, question: str) -> Json | None:
        asked = normalised(question)
        return next(({"sql": each.sql} for each in self.verified_queries if normalised(each.question) == asked), None)
