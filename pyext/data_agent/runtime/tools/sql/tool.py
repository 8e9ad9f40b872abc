"""The SQL tool over a list of tables."""

import msgspec
from msgspec import Struct

from ...backend.caller import Caller
from ...definitions.draft import Draft
from ...definitions.tool import Declared
from ...jsontext import Json
from ..base import Setting, Tool
from . import tables
from .guard import Edit
from .parsing import Mention
from .querying import QueryTool, Resource, Rules, Verified
from .tables import Pattern


class _Resource(Resource):
    tables: list[str] = []
    verified_queries: list[Verified] = []


class Checked(Struct):
    tables: list[Pattern]
    verified_queries: list[Verified]
    rules: Rules


def check(declared: Declared, resource: Json | None, draft: Draft, path: str) -> Checked:
    given = draft.problems.read(resource or {}, _Resource, path)
    mistakes = len(draft.problems.found)
    if not given.tables:
        draft.problems.add(path, "a SQL tool needs tables, as in tables: [shop.*], or a semantic_model")
    patterns = []
    for place, text in enumerate(given.tables):
        with draft.problems.at(f"{path}.tables[{place}]"):
            patterns.append(tables.read_pattern(text, draft.caller, draft.schemas))
    checked = Checked(patterns, given.verified_queries, given.rules(draft, path))
    if len(draft.problems.found) == mistakes:
        tool = SqlTool(declared, checked, draft.caller)
        for place, verified in enumerate(given.verified_queries):
            with draft.problems.at(f"{path}.verified_queries[{place}].sql"):
                tool.rehearse(verified.sql)
    return checked


def build(declared: Declared, setting: Setting) -> list[Tool]:
    return [SqlTool(declared, msgspec.convert(declared.resource, Checked), setting.caller)]


class SqlTool(QueryTool):
    def __init__(self, declared: Declared, checked: Checked, caller: Caller) -> None:
        super().__init__(declared, checked.rules, checked.verified_queries, caller)
        self._patterns = checked.tables

    def locate(self, mention: Mention) -> Edit | None:
        return tables.load(self.caller, self._patterns).locate(mention)

    def prompt(self, question: str) -> str:
        description = tables.load(self.caller, self._patterns).description
        return "\n".join([f"Tables of the tool {self.name}:", description, *self.guidance(question)])
