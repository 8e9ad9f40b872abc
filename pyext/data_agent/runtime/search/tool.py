"""The search tool."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from .. import jsontext
from ..backend import spi
from ..definitions.draft import Draft
from ..definitions.tool import Declared
from ..errors import AgentError, Code, excerpt
from ..jsontext import Json
from ..models.messages import Offer, Reply, Result
from ..semantic.english.words import phrase
from ..shapes import Strict
from ..tools.base import Invocation, Setting, Tool, object_schema, text_argument
from ..tools.environment import Environment
from . import citations, filters
from .citations import Found, SearchResult
from .service import QUERY_BYTES, Service
from .source import Reader

MOST_QUOTED = 3
_FILTER = (
    'Optional. Narrows the search, as in {"@and": [{"@eq": {"column": "value"}}, {"@gte": {"column": 5}}]}. '
    "Operators: @eq, @gte, @lte, @contains (for arrays), @and, @or, @not. Columns: "
)
_WORDS = "SELECT tsvector_to_array(data_agent_internal.search_words($1::oid, $2))"
_SPELLINGS = """
SELECT word, tsvector_to_array(data_agent_internal.search_words($1::oid, word)) AS stems FROM unnest($2::text[]) AS word
"""
_TABLE = "SELECT relname::text FROM pg_class WHERE oid = $1::oid"
# Words that ask for a search, and are no part of what is sought.
_REQUEST = re.compile(r"(please |(can|could) you )*((find|show|give|get|tell) (me|us)|(search|look) for) ", re.I)
_ABOUT = re.compile(
    r"((are|is) there |do (we|you) have |find |show |list )?((an?|any|some|the|all|which|what) )?"
    r"(?P<noun>\w+) ((is|are) )?(about|mentions?|mentioning) ",
    re.I,
)
_ANY_TEXT = {"anything", "something", "document", "passage", "text", "information"}


class _Resource(Strict):
    search_service: str | None = None
    name: str | None = None
    max_results: Annotated[int, Meta(ge=1, le=100)] = 5
    filter: dict[str, Any] = {}
    id_column: str | None = None
    title_column: str | None = None
    execution_environment: Environment = field(default_factory=Environment)


class Checked(Struct):
    service: str
    max_results: int
    filter: str  # As JSON text, which keeps every digit of a number.
    id_column: str | None
    title_column: str | None
    seconds: float


def check(declared: Declared, resource: Json | None, draft: Draft, path: str) -> Checked:
    given = draft.problems.read(resource or {}, _Resource, path)
    if not (name := given.search_service or given.name):
        hint = "Create one with data_agent.create_search_service."
        raise AgentError(Code.INVALID, "a search tool needs search_service, the name of a search service", hint)
    definition = draft.refer("search_service", name)
    seconds = given.execution_environment.seconds
    service = Service(draft.caller, definition, seconds)
    shown: list[str | None] = []
    for key in ("id_column", "title_column"):
        shown.append(None)
        with draft.problems.at(f"{path}.{key}"):
            shown[-1] = service.column_name(getattr(given, key))
    if given.filter:
        with draft.problems.at(f"{path}.filter"):
            condition = filters.condition(given.filter, service.attributes)
            try:
                Reader(draft.caller, service.source, seconds, condition).read([])
            except AgentError as error:  # An author need not be able to read what the agent's users can.
                if error.code != Code.FORBIDDEN:
                    raise
    return Checked(definition.id, given.max_results, jsontext.dumps(given.filter), shown[0], shown[1], seconds)


def build(declared: Declared, setting: Setting) -> list[Tool]:
    return [SearchTool(declared, msgspec.convert(declared.resource, Checked), setting)]


class SearchTool(Tool):
    is_last_resort = True
    reads_data = True

    def __init__(self, declared: Declared, checked: Checked, setting: Setting) -> None:
        self._checked = checked
        self._setting = setting
        self._definition = setting.parts[checked.service]
        self._warnings: set[str] = set()
        properties: dict[str, Json] = {"query": {"type": "string", "description": "What to look for, in plain words."}}
        try:
            attributes = self._service(checked.seconds).attributes.values()
        except AgentError:  # A broken service fails its calls, and leaves the agent's other tools working.
            attributes = {}.values()
        if listed := ", ".join(f"{column.name} ({column.type})" for column in attributes if column.is_readable):
            properties["filter"] = {"type": "object", "description": _FILTER + listed}
        description = "Searches documents, and returns the passages that match best."
        super().__init__(declared, description, object_schema(["query"], **properties))

    def _service(self, seconds: float) -> Service:
        return Service(self._setting.caller, self._definition, seconds)

    def offer(self, is_constrained: bool) -> Offer:
        only_words = object_schema(["query"], query=self.schema["properties"]["query"])
        return Offer(self.name, self.description, only_words if is_constrained else self.schema)

    def prompt(self, question: str) -> str:
        return f"Citing the tool {self.name}: {citations.INSTRUCTION}"

    async def call(self, arguments: Json, invocation: Invocation) -> Json:
        checked = self._checked
        query, narrower = text_argument(arguments, "query"), arguments.get("filter")
        if isinstance(narrower, str):  # Small models send an object as text.
            narrower = jsontext.parse(narrower.strip() or "{}", "the filter")
        service = self._service(min(checked.seconds, invocation.seconds))
        reader = service.reader(jsontext.loads(checked.filter), narrower)
        reader.id_column, reader.title_column = map(service.column_name, (checked.id_column, checked.title_column))
        hits = await service.search(reader, query, checked.max_results, service.embedder(self._setting.client))
        invocation.diagnostics["rows"] = len(hits)
        self._warnings.update(service.warnings)
        results = [SearchResult.of(hit.doc_id, hit.doc_title, hit.text) for hit in hits]
        found: Json = msgspec.to_builtins(Found(results, service.warnings))
        return found

    def gave_data(self, rows: int | None) -> bool:
        return bool(rows)

    def finish(self, reply: Reply, results: list[Result], warnings: list[str]) -> None:
        found = citations.found_in(results)
        citations.annotate(reply, found, warnings)
        # The results include those of earlier turns, whose warnings were given then.
        warnings += sorted(self._warnings.intersection(text for each in found for text in each.warnings) - {*warnings})

    def propose(self, questions: list[str]) -> Json | None:
        question = questions[-1].strip()
        if not question or len(question.encode()) > QUERY_BYTES:
            return None
        if request := _REQUEST.match(question):
            question = question[request.end() :]
        if (about := _ABOUT.match(question)) and self._names_every_row(about["noun"]):
            question = question[about.end() :]
        return {"query": question}

    def _names_every_row(self, noun: str) -> bool:
        """In a table of films, "films about sharks" asks only for sharks."""
        table = spi.value(_TABLE, self._service(self._checked.seconds).source.relation)
        return bool(set(phrase(noun)) & {*_ANY_TEXT, *phrase(table)})

    def narrate(self, arguments: Json, result: Any) -> str | None:
        """Quotes the passages that hold most of the question. The best match alone may share just one word with it."""
        language = self._service(self._checked.seconds).source.language
        asked = set(spi.value(_WORDS, language, arguments["query"]))
        relevant = []
        closest: set[str] = set()
        for each in msgspec.convert(result, Found).search_results:
            shared = asked.intersection(spi.value(_WORDS, language, f"{each.doc_title} {each.text}"))
            closest = max(closest, shared, key=len)
            # Letters count too, because short words say little, and some languages list no stop words.
            if 2 * len(shared) > len(asked) and 2 * len("".join(shared)) > len("".join(asked)):
                relevant.append((len(shared), each))
        if closest and not relevant:
            raise self._partly_found(language, arguments["query"], closest)
        most = max((count for count, _ in relevant), default=0)
        return "\n\n".join([citations.quoted(each) for count, each in relevant if count == most][:MOST_QUOTED]) or None

    def _partly_found(self, language: Any, query: str, found: set[str]) -> AgentError:
        words = list(dict.fromkeys(re.findall(r"\w+", query)))
        spelt = [row for row in spi.query(_SPELLINGS, language, words) if row["stems"]]
        has, lacks = (
            excerpt(", ".join(f'"{row["word"]}"' for row in spelt if found.issuperset(row["stems"]) == is_held), 100)
            for is_held in (True, False)
        )
        message = f"Nothing relevant was found by {self.name} for the question as a whole"
        if has and lacks:
            message += f": the closest passage has {has} but not {lacks}. To see it, leave out what it lacks"
        return AgentError(Code.INVALID, f"{message}.")
