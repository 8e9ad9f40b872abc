"""The SQL tool over a semantic model. It takes SQL over the logical tables, or metrics for the compiler."""

import re
from collections.abc import Collection, Iterator
from datetime import date
from functools import cached_property, partial

import msgspec
from msgspec import Struct, structs

from .. import names
from ..backend import catalog, sql_call
from ..backend.caller import Caller
from ..definitions.draft import Draft
from ..definitions.store import Definition
from ..errors import AgentError, Code
from ..jsontext import Json
from ..models.messages import wire_name
from ..outputs.typed import ResultTable
from ..tools.base import Invocation, Tool, ToolContext, ToolDeclaration, object_schema, text_argument
from ..tools.sql import results
from ..tools.sql.describing import Column, Table
from ..tools.sql.lookups import Lookup, ValueLookup
from ..tools.sql.parsing import Name
from ..tools.sql.querying import ALLOW_REPEATS, QueryTool, Resource, Rules
from ..tools.sql.totals import Watched
from . import access, keys, metric_arguments, refining, request, wording
from .compiler import compile_request
from .compiler.proofs import Proof
from .estimates import Estimator
from .keys import KeyCheck, KeyNotUnique
from .logical import Relations
from .model import SemanticModel
from .outline import Outline

_STAGED = re.compile(r'@((?:(?:"[^"]*"|[^"./])+\.)*)(?:"[^"]*"|[^"./])+/(?:.*/)?([^/]+)\.ya?ml', re.IGNORECASE)
_NO_SUCH_COLUMN = "42703"
_FOR_SQL = ("sql", "allow_repeats")
_DESCRIPTION = (
    "Answers from a semantic model. Pass metrics, dimensions and filters whenever they can say it: that applies each "
    "definition exactly and never counts a row twice. To compute more from them, add sql over the table result. "
    "Otherwise pass only sql."
)
_SQL = {
    "type": "string",
    "description": "One PostgreSQL SELECT over the logical tables. Metrics and filters are not columns: write out "
    "their whole expressions. Aggregate before you join from the one side to the many side. Division is exact here: "
    "div(a, b) drops the fraction. Beside metrics, it reads only the table result, which has a column for each "
    "dimension, the time grain and each metric. There, share(revenue) is called share_revenue.",
}


class _Resource(Resource):
    semantic_model: str = ""
    semantic_view: str = ""
    semantic_model_file: str = ""


class SemanticToolConfig(Struct):
    semantic_model: str  # The id of its definition.
    rules: Rules


def _stored_name(text: str) -> str:
    """@db.schema.stage/NAME.yaml means schema.NAME."""
    if not text.startswith("@"):
        return text
    if not (staged := _STAGED.fullmatch(text.strip())):
        raise AgentError(Code.INVALID, "a staged file is written @database.schema.stage/name.yaml")
    return staged[1] + names.quote(names.fold(staged[2]))


def check(declared: ToolDeclaration, resource: Json | None, draft: Draft, path: str) -> SemanticToolConfig:
    given = draft.problems.read(resource or {}, _Resource, path)
    rules = given.rules(draft, path)
    named = [text for text in (given.semantic_model, given.semantic_view, given.semantic_model_file) if text]
    if len(named) != 1:
        raise AgentError(Code.INVALID, "it needs exactly one of semantic_model, semantic_view and semantic_model_file")
    return SemanticToolConfig(draft.refer("semantic_model", _stored_name(named[0])).id, rules)


def build(declared: ToolDeclaration, context: ToolContext) -> list[Tool]:
    config = msgspec.convert(declared.resource, SemanticToolConfig)
    tool = SemanticTool(declared, config.rules, context.parts[config.semantic_model], context.caller)
    return [tool, ValueLookup(declared, tool), _TableLookup(declared, tool)]


def _asks_for_metrics(arguments: Json) -> bool:
    return any(arguments.get(key) for key in ("metrics", "dimensions", "filters"))


class SemanticTool(QueryTool):
    def __init__(self, declared: ToolDeclaration, rules: Rules, definition: Definition, caller: Caller) -> None:
        super().__init__(declared, rules, [], caller)
        self.description = "\n".join(filter(None, [declared.description.strip(), _DESCRIPTION]))
        self.schema = object_schema([], **metric_arguments.PROPERTIES, sql=_SQL, allow_repeats=ALLOW_REPEATS)
        self.definition = definition
        self.verified_queries = self.model.verified_queries
        self.rules = structs.replace(rules, functions=rules.functions + self.model.functions)

    @property
    def model(self) -> SemanticModel:
        return access.load(self.definition, self.caller)

    @property
    def relations(self) -> Relations:
        return Relations(self.model, self.caller, self.rules.functions)

    @cached_property
    def outline(self) -> Outline:
        return catalog.remembered(self.caller, ("outline", self.definition.digest), lambda: Outline(self.model))

    @property
    def outline_bytes(self) -> int:
        return self.prompt_bytes - self.guidance_bytes

    def prompt(self, question: str) -> str:
        lines = [f"Logical tables of the tool {wire_name(self.name)}. {self.model.description}".strip()]
        if self.outline.fits(self.outline_bytes):
            lines.append(self.outline.whole or "(The user may read none of them.)")
        else:
            lines.append(self.outline.about(question, self.outline_bytes))
            lines.append(f"This is an extract. {wire_name(self.name + '_tables')} finds the rest.")
        return "\n".join([*lines, *self.model.instructions, *self.guidance()])

    def tables_about(self, text: str, first: Collection[Name] = ()) -> list[Table]:
        return self.outline.tables

    def all_columns(self, table: Table) -> Collection[str]:
        return self.model.tables[table.bare_name].columns

    def guarded(self, sql: str) -> str:
        return self.relations.expanded(sql)

    async def call(self, arguments: Json, invocation: Invocation) -> ResultTable:
        # Some models fill in every argument that they do not mean with something empty.
        given = {key: value for key, value in arguments.items() if value not in (None, "", [], 0)}
        if "sql" in given and not _asks_for_metrics(given):
            return await self._call_with_sql(given, invocation)
        asked = metric_arguments.read(self.model, {key: given[key] for key in given if key not in _FOR_SQL})
        compute = partial(self._compute, asked, text_argument(given, "sql") if "sql" in given else "", invocation)
        result = await sql_call.current.outside_loop(compute) if self.rules.functions else compute()
        invocation.diagnostics["rows"] = len(result.rows)
        return self.with_near_values(result, lambda: self._tested_texts(asked), invocation)

    def mended(self, arguments: Json, diagnostics: Json) -> Json | None:
        # A correction would hold only the SQL, and lose the metrics that it reads.
        return None if _asks_for_metrics(arguments) else super().mended(arguments, diagnostics)

    def _compute(self, asked: request.Request, outer_sql: str, invocation: Invocation) -> ResultTable:
        compiled = compile_request(self.model, asked, Estimator(self.relations, partial(self.reading, invocation)))
        for proof in compiled.proofs:
            self._prove(proof, invocation)
        sql, formats, reading = compiled.sql, asked.formats, wording.describe(asked)
        if outer_sql:
            sql, formats = refining.over(sql, outer_sql), refining.formats_kept(outer_sql, formats)
            reading = f"the given sql over {reading}"
        try:
            result = self._read(self.relations.physical(sql), compiled.key_checks, invocation)
        except AgentError as error:
            if outer_sql and error.code == _NO_SUCH_COLUMN:
                error.hint = f"The columns of result are: {', '.join(map(names.display, asked.output_names))}."
            raise
        place = None if outer_sql else asked.period_place  # The given SQL may have moved or changed that column.
        periods = [] if place is None else [row[place] for row in result.rows]
        result.sql = sql
        result.reading = reading + wording.unequal_periods(asked, periods, date.fromisoformat(self.caller.today))
        result.formats = {column.name: formats[column.name] for column in result.columns if column.name in formats}
        return result

    def _prove(self, proof: Proof, invocation: Invocation) -> None:
        for guarded in map(self.relations.physical, proof.queries):
            with self.reading(invocation):
                if results.read(guarded, 1).rows == [["true"]]:
                    return
        raise proof.refusal

    async def _call_with_sql(self, arguments: Json, invocation: Invocation) -> ResultTable:
        try:
            return await super().call(arguments, invocation)
        except AgentError as error:
            words = set(re.findall(r"\w+", error.message)) if error.code == _NO_SUCH_COLUMN else ()
            if metric := next((m for m in self.model.metrics.values() if m.is_offered and m.name in words), None):
                remedy = "Pass it in metrics, and read it with sql from the table result"
                if not (metric.parts or metric.last_by):
                    remedy += f", or write {metric.expr}"
                error.hint = f"{metric.name} is a metric, not a column. {remedy}."
            raise

    def _tested_texts(self, asked: request.Request) -> Iterator[tuple[Table, Column, str]]:
        tables = {table.bare_name: table for table in self.outline.tables}
        for test in (each for each in asked.filters if isinstance(each, request.Comparison)):
            table = tables.get(test.subject.table) if test.op in ("=", "in") else None
            if table and (column := table.column(test.subject.name)) and column.is_text:
                yield from ((table, column, text) for text in test.values)

    def execute(self, sql: str, allow_repeats: bool, invocation: Invocation) -> ResultTable:
        relations, is_verified = self.relations, self.is_verified(sql)
        watched = Watched(sql, relations.relation, allow_repeats)
        distinct: set[str] = set()
        while True:
            try:
                guarded = relations.expanded(watched.sql, is_verified, distinct, watched.identified)
                with watched.explained("Pass metrics instead of sql."):
                    return self._read(guarded, relations.key_checks(sql, distinct), invocation)
            except KeyNotUnique as repeated:
                if repeated.table in distinct or self.model.has_amounts(repeated.table):
                    raise
                distinct.add(repeated.table)  # Its rows only describe others, so equal ones can be read as one.

    def _read(self, guarded: str, checks: list[KeyCheck], invocation: Invocation) -> ResultTable:
        violations = {check: self.relations.physical(check.violation) for check in dict.fromkeys(checks)}
        with self.reading(invocation):
            return keys.read(guarded, violations, self.rules.max_rows)


class _TableLookup(Lookup):
    def __init__(self, declared: ToolDeclaration, tool: SemanticTool) -> None:
        description = f"Describes the logical tables, columns and metrics of {wire_name(tool.name)} that match words."
        super().__init__(declared, "tables", description, object_schema(["search"], search={"type": "string"}))
        self._tool = tool

    @property
    def is_offered(self) -> bool:
        return not self._tool.outline.fits(self._tool.outline_bytes)

    async def call(self, arguments: Json, invocation: Invocation) -> Json:
        return {"tables": self._tool.outline.about(text_argument(arguments, "search"), self._tool.outline_bytes // 2)}
