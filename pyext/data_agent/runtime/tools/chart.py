"""data_to_chart: the model says which result to draw and how. The data never passes through it."""

import msgspec
from msgspec import Struct

from .. import jsontext
from ..definitions.draft import Draft
from ..definitions.tool import Declared
from ..errors import AgentError, Code, choose_from, excerpt
from ..jsontext import Json
from ..shapes import Problems, Strict
from . import vegalite
from .base import Invocation, Setting, Tool, object_schema


class _Arguments(Strict):
    mark: str = ""
    x: str = ""
    y: list[str] = []
    series: str = ""
    title: str = ""
    query_id: str = ""


class _RowType(Struct):
    name: str
    type: str = "text"


class _Metadata(Struct, rename="camel"):
    row_type: list[_RowType]


class _ResultSet(Struct, rename="camel"):
    result_set_meta_data: _Metadata
    data: list[list[str | None]]

    def __post_init__(self) -> None:
        if any(len(row) != len(self.result_set_meta_data.row_type) for row in self.data):
            raise ValueError("a row does not have one value for each column")


def check(declared: Declared, resource: Json | None, draft: Draft, path: str) -> None:
    if resource:
        draft.problems.add(path, "a data_to_chart tool takes no resource; remove it")


def build(declared: Declared, setting: Setting) -> list[Tool]:
    return [ChartTool(declared)]


class ChartTool(Tool):
    def __init__(self, declared: Declared) -> None:
        super().__init__(
            declared,
            "Shows the user a chart of an earlier query's result. Name its columns; never repeat its data.",
            object_schema(
                [],
                mark={"type": "string", "enum": list(vegalite.MARKS)},
                x={"type": "string", "description": "The column of categories or times."},
                y={"type": "array", "items": {"type": "string"}, "description": "The numeric columns."},
                series={"type": "string", "description": "A column that splits one y by colour."},
                title={"type": "string"},
                query_id={"type": "string", "description": "Omit it for the latest result."},
            ),
        )

    async def call(self, arguments: Json, invocation: Invocation) -> Json:
        problems = Problems("the arguments", {"data": "remove it: the data comes from the query's result"})
        given = problems.read(arguments, _Arguments)
        problems.raise_any()
        result = _chosen(invocation, given.query_id)
        spec = vegalite.chart(result, given.mark.lower(), given.x, given.y, given.series, given.title)
        invocation.diagnostics["points"] = len(spec["data"]["values"])
        return {"query_id": result.get("query_id"), "chart_spec": jsontext.dumps(spec)}


def _chosen(invocation: Invocation, query_id: str) -> Json:
    earlier = [result for result in invocation.earlier if isinstance(result.value, dict)]
    queries = [result for result in earlier if result.ok and "result_set" in result.value]
    if not queries:
        raise AgentError(Code.INVALID, "there is no result to draw yet", "Run a query first.")
    named = [result for result in queries if query_id in ("", result.value.get("query_id"), result.call_id)]
    if not named:
        known = [str(result.value.get("query_id")) for result in queries]
        raise AgentError(
            Code.INVALID, f'no result has the query_id "{excerpt(query_id)}"', choose_from(query_id, known)
        )
    value: Json = named[-1].value
    since = earlier[earlier.index(named[-1]) + 1 :]
    if not query_id and any(not result.ok and result.name == named[-1].name for result in since):
        hint = "Correct it and run it again, or pass the query_id of an earlier result."
        raise AgentError(Code.INVALID, "the latest query failed, so there is no result to draw", hint)
    try:  # A conversation without a thread brings its earlier results along, in any shape.
        return value | {"result_set": msgspec.to_builtins(msgspec.convert(value["result_set"], _ResultSet))}
    except msgspec.ValidationError as error:
        raise AgentError(Code.INVALID, f"that result cannot be read: {error}", "Run the query again.") from None
