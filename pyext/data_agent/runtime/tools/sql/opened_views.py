"""A query with some of its views written out, so that the check on totals can see the rows of the tables inside.

It runs as the caller, so PostgreSQL refuses it unless the caller may read those tables. Its rows are never shown.
"""

from collections.abc import Collection, Mapping

from ... import limits, names
from ...backend.caller import Caller
from ...errors import AgentError, Code
from . import guard, parsing, relations, stored, tables
from .parsing import Mention, Query
from .selects import Relation
from .tables import Listed


class OpenedQuery:
    def __init__(self, query: Query, found: Mapping[Mention, Listed], places: Collection[int], caller: Caller) -> None:
        """The query must have passed the guard. `found` has its tables, and `places` says which are to be opened."""
        self._caller = caller
        self._views: list[range] = []  # Where each view's definition stands in `sql`.
        edits: list[guard.Edit] = []
        growth = 0
        for mention, table in sorted(found.items(), key=lambda each: each[0].start):
            is_opened = mention.start in places
            edit = self._opened(query, mention, table.schema, 0) if is_opened else tables.with_schema(mention, table)
            if edit:
                start, end, text = edit
                if is_opened:
                    self._views.append(range(start + growth, start + growth + len(text.encode())))
                growth += len(text.encode()) - (end - start)
                edits.append(edit)
        self.sql = guard.edited(query, edits)

    def _opened(self, query: Query, mention: Mention, schema: str, level: int) -> guard.Edit:
        definition = stored.definition(schema, mention.name[-1])
        if not definition.is_transparent:
            raise AgentError(Code.FORBIDDEN, "the view's definition may give other rows than the view")
        inner, edits = parsing.parse(definition.sql), []
        for each in inner.relations if level < relations.MOST_LEVELS else ():
            if self.relation(each).view:
                edits.append(self._opened(inner, each, relations.place_of(each)[0], level + 1))
                limits.check_size("the SQL", sum(len(text) for _, _, text in edits), limits.SQL_BYTES)
        alias = "" if mention.has_alias else f" {names.quote(mention.name[-1])}"
        end = parsing.name_end(query.text, mention.start, mention.name)
        return mention.start, end, f"({guard.edited(inner, edits)}){alias}"

    def is_in_view(self, place: int) -> bool:
        return any(place in view for view in self._views)

    def relation(self, mention: Mention) -> Relation:
        return relations.read(*relations.place_of(mention), self._caller)

    def guarded(self, functions: list[list[str]], sql: str) -> str:
        """Each table in it is the tool's own, or comes from the definition of one."""
        return guard.check(parsing.parse(sql), self._caller, functions, lambda mention: None)
