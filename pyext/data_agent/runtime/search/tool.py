"""The search tool."""

import math
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from .. import jsontext
from ..definitions.draft import Draft
from ..definitions.ignoring import ignore
from ..errors import AgentError, Code
from ..jsontext import Json
from ..models.messages import Offer, Reply, Result
from ..outputs.typed import Passages
from ..shapes import Strict
from ..tools.base import Invocation, Tool, ToolContext, ToolDeclaration, object_schema, text_argument
from ..tools.environment import Environment
from ..tools.guiding import GuidingTool
from . import citations, columns, filters
from .service import Service
from .source import RowReader

_FILTER = (
    'Optional. Narrows the search, as in {"@and": [{"@eq": {"column": "value"}}, {"@gte": {"column": 5}}]}. '
    "Operators: @eq, @gte, @lte, @contains (for arrays), @and, @or, @not. Columns: "
)
_NO_STAGES = "a citation holds the document's id and title, and no path to a file"
_IGNORED = {
    "experimental": "there are no experimental switches",
    "stage_path": _NO_STAGES,
    "relative_path_column": _NO_STAGES,
    "base_url": _NO_STAGES,
}


class _DescribedColumn(Strict):
    description: str = ""
    filterable: bool | None = None
    # The search service decides what is searched, and the catalog knows the type.
    searchable: bool = False
    type: str = ""


class _Resource(Strict):
    search_service: str | None = None
    name: str | None = None
    max_results: Annotated[int, Meta(ge=1, le=100)] = 5
    filter: dict[str, Any] = {}
    id_column: str | None = None
    title_column: str | None = None
    execution_environment: Environment = field(default_factory=Environment)
    columns_and_descriptions: dict[str, _DescribedColumn] = {}
    experimental: Any = None
    stage_path: str = ""
    relative_path_column: str = ""
    base_url: str = ""


class SearchToolConfig(Struct):
    service: str
    max_results: int
    filter: str  # As JSON text, which keeps every digit of a number.
    id_column: str | None
    title_column: str | None
    seconds: float
    # What the author says of some columns, and those that the model is not invited to filter by.
    descriptions: dict[str, str] = {}
    not_offered: list[str] = []


def check(declared: ToolDeclaration, resource: Json | None, draft: Draft, path: str) -> SearchToolConfig:
    given = draft.problems.read(resource or {}, _Resource, path)
    if not (name := given.search_service or given.name):
        hint = "Create one with data_agent.create_search_service."
        raise AgentError(Code.INVALID, "a search tool needs search_service, the name of a search service", hint)
    definition = draft.refer("search_service", name)
    seconds = given.execution_environment.seconds
    service = Service(draft.caller, definition, seconds)
    id_column = title_column = None
    with draft.problems.at(f"{path}.id_column"):
        id_column = service.column_name(given.id_column)
    with draft.problems.at(f"{path}.title_column"):
        title_column = service.column_name(given.title_column)
    if given.filter:
        with draft.problems.at(f"{path}.filter"):
            condition = filters.condition(given.filter, service.attributes)
            try:
                RowReader(draft.caller, service.source, seconds, condition).read([])
            except AgentError as error:  # An author need not be able to read what the agent's users can.
                if error.code != Code.FORBIDDEN:
                    raise
    for key, reason in _IGNORED.items():
        if getattr(given, key):
            ignore(draft, f"{path}.{key}", reason)
    config = SearchToolConfig(
        definition.id, given.max_results, jsontext.dumps(given.filter), id_column, title_column, seconds
    )
    for text, described in given.columns_and_descriptions.items():
        with draft.problems.at(f"{path}.columns_and_descriptions.{text}"):
            _describe_column(text, described, service, config)
    return config


def _describe_column(text: str, described: _DescribedColumn, service: Service, config: SearchToolConfig) -> None:
    if described.filterable:
        name = columns.find(text, service.attributes, "one of the search service's attributes").name
    else:
        name = columns.find(text, service.columns).name
    if described.filterable is False:
        config.not_offered.append(name)
    if described.description.strip():
        config.descriptions[name] = described.description.strip()


def build(declared: ToolDeclaration, context: ToolContext) -> list[Tool]:
    return [SearchTool(declared, msgspec.convert(declared.resource, SearchToolConfig), context)]


class SearchTool(GuidingTool):
    reads_data = True

    def __init__(self, declared: ToolDeclaration, config: SearchToolConfig, context: ToolContext) -> None:
        self._config = config
        self._context = context
        self._definition = context.parts[config.service]
        self._warnings: set[str] = set()
        properties: dict[str, Json] = {"query": {"type": "string", "description": "What to look for, in plain words."}}
        try:
            attributes = list(self.service().attributes.values())
        except AgentError:  # A broken service fails its calls, and leaves the agent's other tools working.
            attributes = []
        offered = [column for column in attributes if column.is_readable and column.name not in config.not_offered]
        if listed := ", ".join(f"{column.name} ({column.type})" for column in offered):
            properties["filter"] = {"type": "object", "description": _FILTER + listed}
        description = "Searches documents, and returns the passages that match best."
        description += "".join(f"\n{name}: {text}" for name, text in config.descriptions.items())
        super().__init__(declared, description, object_schema(["query"], **properties))

    def service(self, most_seconds: float = math.inf) -> Service:
        return Service(self._context.caller, self._definition, min(self._config.seconds, most_seconds))

    def offer(self, is_constrained: bool) -> Offer:
        only_words = object_schema(["query"], query=self.schema["properties"]["query"])
        return Offer(self.name, self.description, only_words if is_constrained else self.schema)

    def prompt(self, question: str) -> str:
        return f"Citing the tool {self.name}: {citations.INSTRUCTION}"

    async def call(self, arguments: Json, invocation: Invocation) -> Passages:
        config = self._config
        query, models_filter = text_argument(arguments, "query"), arguments.get("filter")
        if isinstance(models_filter, str):  # Small models send an object as text.
            models_filter = jsontext.parse(models_filter.strip() or "{}", "the filter")
        service = self.service(invocation.seconds)
        reader = service.reader(jsontext.loads(config.filter), models_filter)
        reader.id_column, reader.title_column = map(service.column_name, (config.id_column, config.title_column))
        meaning = await service.embed(query, service.embedder(self._context.client))
        hits = service.search(reader, query, config.max_results, meaning)
        invocation.diagnostics["rows"] = len(hits)
        self._warnings.update(service.warnings)
        return Passages([citations.passage(hit.doc_id, hit.doc_title, hit.text) for hit in hits], service.warnings)

    def gave_data(self, rows: int | None) -> bool:
        return bool(rows)

    def finish(self, reply: Reply, results: list[Result], warnings: list[str]) -> None:
        found = [result.output for result in results if result.ok and isinstance(result.output, Passages)]
        citations.annotate(reply, found, warnings)
        # The results include those of earlier turns, whose warnings were given then.
        warnings += sorted(self._warnings.intersection(text for each in found for text in each.warnings) - {*warnings})
