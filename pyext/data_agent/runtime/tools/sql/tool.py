"""The SQL tool over a list of tables."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property, partial

import msgspec
from msgspec import Struct

from ... import limits, names
from ...backend.caller import Caller
from ...definitions.draft import Draft
from ...errors import AgentError, Code, choose_from, nearest
from ...jsontext import Json
from ...models.messages import wire_name
from ...outputs.typed import ResultTable
from ..base import Invocation, Tool, ToolContext, ToolDeclaration, object_schema, text_argument
from . import guard, parsing, ratios, relations, results, schema, tables, totals
from .describing import FULL, Table
from .lookups import Lookup, ValueLookup
from .opened_views import OpenedQuery
from .parsing import Mention, Name
from .querying import QueryTool, Resource, Rules, Verified
from .references import ResolvedQuery
from .selects import Relation
from .tables import Listed, Pattern
from .totals import Watched

_HEADING_BYTES = 220
_MOST_NAMES_COMPARED = 200
_MOST_DESCRIBED = 8
_TRUNCATION_HINT = "Dividing whole numbers has dropped the fraction. For a ratio, cast one to numeric and query again."
_HIDDEN_REMEDY = "The view joins tables itself, so add the value up from a table or view that has each row once."
_DOUBT_HINT = (
    "The total may be too high: a join inside {} may repeat the rows that it adds up, and this could not be checked. "
    "Use a table that has each of those rows once, or say so in the answer."
)


class _Resource(Resource):
    tables: list[str] = []
    verified_queries: list[Verified] = []


class SqlToolConfig(Struct):
    tables: list[Pattern]
    verified_queries: list[Verified]
    rules: Rules


def check(declared: ToolDeclaration, resource: Json | None, draft: Draft, path: str) -> SqlToolConfig:
    given = draft.problems.read(resource or {}, _Resource, path)
    mistakes = len(draft.problems.found)
    if not given.tables:
        draft.problems.add(path, "a SQL tool needs tables, as in tables: [shop.*], or a semantic_model")
    patterns = []
    for place, text in enumerate(given.tables):
        with draft.problems.at(f"{path}.tables[{place}]"):
            patterns.append(tables.read_pattern(text, draft.caller, draft.schemas))
    config = SqlToolConfig(patterns, given.verified_queries, given.rules(draft, path))
    if len(draft.problems.found) == mistakes:
        tool = SqlTool(declared, config, draft.caller)
        for place, verified in enumerate(given.verified_queries):
            with draft.problems.at(f"{path}.verified_queries[{place}].sql"):
                tool.rehearse(verified.sql)
    return config


def build(declared: ToolDeclaration, context: ToolContext) -> list[Tool]:
    config = msgspec.convert(declared.resource, SqlToolConfig)
    tool = SqlTool(declared, config, context.caller)
    return [tool, ValueLookup(declared, tool), TableLookup(declared, tool)]


def examine(declared: ToolDeclaration, caller: Caller) -> None:
    from . import checkup

    config = msgspec.convert(declared.resource, SqlToolConfig)
    checkup.check_tool(caller, tuple(config.tables), config.rules.functions, config.verified_queries)


class SqlTool(QueryTool):
    knows_the_date = True

    def __init__(self, declared: ToolDeclaration, config: SqlToolConfig, caller: Caller) -> None:
        super().__init__(declared, config.rules, config.verified_queries, caller)
        self._patterns = tuple(config.tables)

    @cached_property
    def visible(self) -> schema.Schema:
        """The tables as they were when this SQL call first needed them. The guard reads the catalog for each query."""
        return self.load()

    def fit(self, prompt_bytes: int) -> None:
        before = self.prompt_bytes
        super().fit(prompt_bytes)
        if self.prompt_bytes != before:
            vars(self).pop("visible", None)  # Clears the cached property.

    def tables_about(self, text: str, first: Collection[Name] = ()) -> list[Table]:
        return self.visible.about(text, first)

    def notes(self, question: str, is_thorough: bool) -> str:
        visible = self.visible
        left_out = visible.comments(question, self.guidance_bytes // 2) if visible.lacks_comments else []
        return "\n".join(filter(None, [*left_out, super().notes(question, is_thorough)]))

    def load(self) -> schema.Schema:
        has_guidance = self.verified_queries or self.rules.functions
        room = self.prompt_bytes - _HEADING_BYTES - (self.guidance_bytes if has_guidance else 0)
        return schema.load(self.caller, self._patterns, room)

    def guarded(self, sql: str) -> str:
        return guard.check(
            parsing.parse(sql),
            self.caller,
            self.rules.functions,
            lambda each: tables.with_schema(each, self._find(each)),
        )

    def _find(self, mention: Mention) -> Listed:
        return tables.find(mention, self.caller, self._patterns, self._unknown_table_hint)

    def _relation(self, mention: Mention) -> Relation:
        table = self._find(mention)
        return relations.read(table.schema, table.name, self.caller)

    def _read(
        self, watch: Callable[..., Watched], guarded: Callable[[str], str], seconds: float
    ) -> tuple[ResultTable, Watched]:
        def run(watched: Watched) -> tuple[ResultTable, Watched]:
            sql = guarded(watched.sql)
            with watched.explained(), self.caller.reading(seconds):
                return results.read(sql, self.rules.max_rows), watched

        first = watch(may_guess=True)
        try:
            return run(first)
        except AgentError as error:
            if error.code != Code.FALSE_KEY or not first.has_guessed:
                raise
        # Several of a view's own rows may share an id. Numbering them tells, but costs too much to be tried first.
        return run(watch(may_guess=False))

    def _settle_doubt(self, sql: str, doubted: set[int], seconds: float) -> str:
        """Runs a query that has passed once more, with the views at those places written out, only for its checks.

        This raises if rows repeat. If it cannot be told, it returns a hint. Any other error stays unseen, because it
        could speak of tables that the tool does not have.
        """
        query = parsing.parse(sql)
        found = {mention: self._find(mention) for mention in query.relations}
        views = ", ".join(sorted({names.display(found[each].name) for each in found if each.start in doubted}))
        try:
            opened = OpenedQuery(query, found, doubted, self.caller)
            watch = partial(Watched, opened.sql, opened.relation, False, is_trusted=opened.is_in_view)
            _, watched = self._read(watch, partial(opened.guarded, self.rules.functions), seconds)
            if not watched.doubted:
                return ""
        except AgentError as error:
            if error.code == Code.FALSE_KEY and error.message.startswith(totals.REPEATS):
                raise totals.refusal(f"a table inside {views}", _HIDDEN_REMEDY) from None
        return _DOUBT_HINT.format(views)

    def execute(self, sql: str, allow_repeats: bool, invocation: Invocation) -> ResultTable:
        seconds, began = min(self.rules.seconds, invocation.seconds), time.monotonic()
        result, watched = self._read(partial(Watched, sql, self._relation, allow_repeats), self.guarded, seconds)
        if watched.doubted:
            result.hint = self._settle_doubt(sql, watched.doubted, seconds - (time.monotonic() - began))
        may_truncate = ("/",) in parsing.parse(sql).operators and not self.is_verified(sql)
        if may_truncate and any(ratios.truncating_divisions(ResolvedQuery(sql, self.tables_of(sql)))):
            result.hint = f"{result.hint} {_TRUNCATION_HINT}".strip()
        return result

    def _unknown_table_hint(self, name: str) -> str:
        known = self.visible.tables
        if len(known) > _MOST_NAMES_COMPARED:
            known = self.visible.best(name)[:_MOST_NAMES_COMPARED] or known[:_MOST_NAMES_COMPARED]
        by_name = {table.name.casefold(): table for table in reversed(known)}
        if close := nearest(name.casefold(), by_name):
            return f"did you mean {by_name[close]}?"
        return choose_from("", map(str, known))

    def prompt(self, question: str) -> str:
        visible, name = self.visible, wire_name(self.name)
        lookup = wire_name(f"{self.name}_{TableLookup.SUFFIX}")
        if visible.description is None:
            heading = f"The tool {name} has {len(visible.tables)} tables. These seem relevant; {lookup} finds others:"
            nearest = self.nearest_verified(question)[:1] if self.verified_queries else []
            first = {mention.name[-2:] for each in nearest for mention in parsing.parse(each.sql).relations}
            body = visible.excerpt(question, visible.named(first))
        else:
            more = "" if visible.is_complete else f" ({lookup} shows what is cut short)"
            heading = f"Tables of the tool {name}{more}:"
            body = [visible.description or "(The user may read none of its tables.)"]
        return "\n".join([heading, *body, *self.guidance()])


class TableLookup(Lookup):
    SUFFIX = "tables"

    def __init__(self, declared: ToolDeclaration, tool: SqlTool) -> None:
        search = {"type": "string", "description": "One table's name, or words from tables, columns or comments."}
        description = f"Finds tables that {wire_name(tool.name)} can query, and shows their columns and keys."
        super().__init__(declared, self.SUFFIX, description, object_schema(["search"], search=search))
        self._tool = tool

    @property
    def is_offered(self) -> bool:
        return not self._tool.visible.is_complete

    async def call(self, arguments: Json, invocation: Invocation) -> Json:
        search = text_argument(arguments, "search")
        visible = self._tool.load()
        name: Name = (search,)
        with suppress(AgentError):
            name = tuple(names.split(search)[-2:])
        best, named = visible.best(search), visible.named([name])
        room = min(self._tool.prompt_bytes, limits.MODEL_RESULT_BYTES) * 3 // 4
        described = visible.describe((named or best)[:_MOST_DESCRIBED], search, room, FULL)
        invocation.diagnostics["tables"] = len(described)
        return {
            "tables": [*described.values()],
            "others": schema.names_of(best or visible.tables, described, room // 12),
        }
