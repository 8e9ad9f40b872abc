"""The SQL tool over a list of tables."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from ... import limits
from ...backend.caller import Caller
from ...definitions.draft import Draft
from ...definitions.tool import Declared
from ...errors import AgentError, Code
from ...jsontext import Json
from ...shapes import Strict
from .. import routines
from ..base import Invocation, Setting, Tool, object_schema, text_argument
from ..environment import Environment
from . import catalog, guard, narration, parsing, results, tables
from .tables import Pattern


class Verified(Struct):
    question: str
    sql: str


class _Resource(Strict):
    tables: list[str] = []
    verified_queries: list[Verified] = []
    functions: list[str] = []
    max_rows: Annotated[int, Meta(ge=1, le=limits.RESULT_ROWS)] = 1000
    execution_environment: Environment = field(default_factory=Environment)
    warehouse: Any = None


class Checked(Struct):
    tables: list[Pattern]
    verified_queries: list[Verified]
    functions: list[list[str]]
    max_rows: int
    seconds: float


def check(declared: Declared, resource: Json | None, draft: Draft, path: str) -> Checked:
    given = draft.problems.read(resource or {}, _Resource, path)
    checked = Checked([], given.verified_queries, [], given.max_rows, given.execution_environment.seconds)
    mistakes = len(draft.problems.found)
    if not given.tables:
        draft.problems.add(path, "a SQL tool needs tables, as in tables: [shop.*], or a semantic_model")
    for place, text in enumerate(given.tables):
        with draft.problems.at(f"{path}.tables[{place}]"):
            checked.tables.append(tables.read_pattern(text, draft.caller, draft.schemas))
    for place, text in enumerate(given.functions):
        with draft.problems.at(f"{path}.functions[{place}]"):
            routine = routines.resolve(text, draft.caller, draft.schemas)[0]
            checked.functions.append([routine.schema, routine.name])
    if len(draft.problems.found) == mistakes:
        tool = SqlTool(declared, checked, draft.caller)
        for place, verified in enumerate(given.verified_queries):
            with draft.problems.at(f"{path}.verified_queries[{place}].sql"):
                tool.rehearse(verified.sql)
    return checked


def build(declared: Declared, setting: Setting) -> list[Tool]:
    return [SqlTool(declared, msgspec.convert(declared.resource, Checked), setting.caller)]


def normalised(question: str) -> str:
    return " ".join(question.casefold().split()).rstrip("?.!。？ ")


class SqlTool(Tool):
    def __init__(self, declared: Declared, checked: Checked, caller: Caller) -> None:
        super().__init__(
            declared,
            "Runs one read-only PostgreSQL SELECT over this tool's tables and returns its rows.",
            object_schema(["sql"], sql={"type": "string", "description": "One SELECT statement."}),
        )
        self._checked = checked
        self._caller = caller
        self._verified = {normalised(each.question): each.sql for each in checked.verified_queries}
        catalog.refresh()

    def prompt(self, question: str) -> str:
        sections = [f"Tables of the tool {self.name}:", tables.load(self._caller, self._checked.tables).description]
        if self._checked.functions:
            sections.append("Its SQL may also call: " + ", ".join(map(".".join, self._checked.functions)))
        sections += (f"Verified: {each.question}\n{each.sql}" for each in self._checked.verified_queries)
        return "\n".join(sections)

    def _guarded(self, sql: str) -> str:
        query = parsing.parse(sql)
        locate = tables.load(self._caller, self._checked.tables).locate
        return guard.check(query, self._caller, self._checked.functions, locate)

    def rehearse(self, sql: str) -> None:
        """Checks SQL without running it. An author need not be able to read what the agent's users can."""
        guarded = self._guarded(sql)
        try:
            with self._caller.reading(self._checked.seconds):
                results.columns_of(guarded)
        except AgentError as error:
            if error.code != Code.FORBIDDEN:
                raise

    async def call(self, arguments: Json, invocation: Invocation) -> Json:
        sql = text_argument(arguments, "sql")
        catalog.refresh()
        guarded = self._guarded(sql)
        with self._caller.reading(min(self._checked.seconds, invocation.seconds)):
            result = results.read(guarded, self._checked.max_rows)
        invocation.diagnostics["rows"] = len(result["result_set"]["data"])
        return result | {"sql": sql, "verified_query_used": sql in self._verified.values()}

    def verified(self, question: str) -> Json | None:
        sql = self._verified.get(normalised(question))
        return {"sql": sql} if sql else None

    def narrate(self, arguments: Json, result: Any) -> str:
        return narration.in_words(result)

    def suggestions(self) -> list[str]:
        return [each.question for each in self._checked.verified_queries]
