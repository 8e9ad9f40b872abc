"""What every SQL tool shares, whether its relations are real tables or a semantic model's."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from ... import limits, names
from ...backend.caller import Caller
from ...definitions.draft import Draft
from ...definitions.tool import Declared
from ...errors import AgentError, Code, excerpt
from ...jsontext import Json
from ...shapes import Strict
from .. import routines
from ..base import Invocation, Tool, object_schema, text_argument
from ..environment import Environment
from . import catalog, narration, ranking, results
from .describing import fitting, size

_indexes: catalog.Recent[ranking.Index] = catalog.Recent(8)


class Verified(Struct):
    question: str
    sql: str

    def __str__(self) -> str:
        return f"Verified: {self.question}\n{self.sql}"


class Rules(Struct):
    """The common keys as they are stored."""

    functions: list[list[str]]
    max_rows: int
    seconds: float
    prompt_bytes: int

    def fit(self, context_window: int | None) -> None:
        """A byte of prompt for each token of the window is about a third of it."""
        self.prompt_bytes = min(self.prompt_bytes, max(2000, context_window or limits.MB))


class Resource(Strict):
    """The common keys as an author writes them."""

    functions: list[str] = []
    max_rows: Annotated[int, Meta(ge=1, le=limits.RESULT_ROWS)] = 1000
    max_prompt_bytes: Annotated[int, Meta(ge=2000, le=limits.MB)] = 24_000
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
    return " ".join(question.casefold().split()).rstrip("?.!。？ ")


class QueryTool(Tool, ABC):
    """A subclass says what its relations are, in `guarded` and in `prompt`."""

    is_guarded_query = True

    def __init__(self, declared: Declared, rules: Rules, verified_queries: list[Verified], caller: Caller) -> None:
        super().__init__(
            declared,
            "Runs one read-only PostgreSQL SELECT over this tool's tables and returns its rows.",
            object_schema(["sql"], sql={"type": "string", "description": "One SELECT statement."}),
        )
        self.rules = rules
        self.verified_queries = verified_queries
        self.caller = caller

    @abstractmethod
    def guarded(self, sql: str) -> str:
        """The SQL to run in its place."""

    @property
    def guidance_bytes(self) -> int:
        """The part of the prompt that `guidance` may take."""
        return self.rules.prompt_bytes // 4

    def nearest_verified(self, question: str) -> list[Verified]:
        """Those that share words with the question, best first."""
        asked = tuple(each.question for each in self.verified_queries)
        index = _indexes.get(asked, lambda: ranking.Index([(each, 1)] for each in asked))
        return [self.verified_queries[place] for place in index.best(question)]

    def guidance(self, question: str) -> list[str]:
        """The lines that end the prompt: further functions, and the verified queries or the nearest of them."""
        callable_names = ", ".join(names.display(*function) for function in self.rules.functions)
        lines = (
            [f"Its SQL may also call: {excerpt(callable_names, self.guidance_bytes // 4)}"] if callable_names else []
        )
        everything = [*lines, *map(str, self.verified_queries)]
        if sum(map(size, everything)) <= self.guidance_bytes:
            return everything
        return fitting([*lines, *map(str, self.nearest_verified(question))], self.guidance_bytes)

    def reading(self, invocation: Invocation) -> AbstractContextManager[None]:
        return self.caller.reading(min(self.rules.seconds, invocation.seconds))

    def rehearse(self, sql: str) -> None:
        """Checks SQL without running it. An author need not be able to read what the agent's users can."""
        catalog.refresh()
        guarded = self.guarded(sql)
        try:
            with self.caller.reading(self.rules.seconds):
                results.columns_of(guarded)
        except AgentError as error:
            if error.code != Code.FORBIDDEN:
                raise

    def execute(self, sql: str, invocation: Invocation) -> Json:
        catalog.refresh()
        guarded = self.guarded(sql)
        with self.reading(invocation):
            result = results.read(guarded, self.rules.max_rows)
        invocation.diagnostics["rows"] = len(result["result_set"]["data"])
        return result | {"sql": sql, "verified_query_used": any(each.sql == sql for each in self.verified_queries)}

    async def call(self, arguments: Json, invocation: Invocation) -> Json:
        return self.execute(text_argument(arguments, "sql"), invocation)

    def verified(self, question: str) -> Json | None:
        asked = normalised(question)
        return next(({"sql": each.sql} for each in self.verified_queries if normalised(each.question) == asked), None)

    def narrate(self, arguments: Json, result: Any) -> str | None:
        return narration.in_words(result)

    def suggestions(self) -> list[str]:
        return [each.question for each in self.verified_queries]


class Lookup(Tool):
    """Helps a model to write SQL for a query tool, and is offered beside it."""

    is_auxiliary = True

    def __init__(self, declared: Declared, suffix: str, description: str, schema: Json) -> None:
        super().__init__(declared, description, schema)
        self.name = f"{declared.name}_{suffix}"
        self.description = description  # The author's own is about the query tool.
