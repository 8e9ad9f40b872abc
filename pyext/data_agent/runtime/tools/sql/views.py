"""The joins inside a view. Its definition comes from the catalog, where every role can read it."""

from collections.abc import Callable

from . import from_clauses, parsing, row_keys
from .extra_columns import ExtraColumns
from .parsing import Mention
from .row_keys import RowKeys
from .selects import Cell, Relation, Select, Source
from .summands import Summands
from .terms import Term, by_source, computed_from


class JoinedView:
    """See selects.View. The definition is read as a subquery, but it is never run or changed here."""

    def __init__(self, definition: str, readable: set[str], relation_of: Callable[[Mention], Relation | None]) -> None:
        self._readable = readable
        query = parsing.parse(f"SELECT FROM ({definition}) AS defined")
        selects = from_clauses.read(query, relation_of)
        self._text, self._top = query.text, selects[-1]
        (self._source,) = self._top.sources
        self._extra = ExtraColumns(query, selects, copied=[])
        self._keys = RowKeys(selects, self._extra, may_guess=True)
        self.weight = self._top.weight
        self.has_joins = not selects[-2].is_grouped and any(map(_joins, selects))

    def _whole(self, columns: set[str]) -> Term:
        return Term(frozenset(Cell(self._source, name) for name in columns if name in self._source.columns))

    def _may_repeat(self, term: Term) -> bool:
        return bool(row_keys.origins("sum", term)) and self._keys.may_repeat(self._top, term)

    def _summands(self) -> Summands:
        return Summands(self._text, self._top, self._extra)

    def is_from_one_row(self, columns: set[str]) -> bool:
        return self._summands().is_from_one_row(self._whole(columns).cells)

    def key(self, columns: set[str]) -> list[str] | None:
        whole = self._whole(columns)
        shown = {Cell(self._source, name): name for name in self._source.columns if name in self._readable and name}
        return _shown_key(self._top, whole, shown) if self._may_repeat(whole) else None

    def hides_repeats(self, function: str, columns: set[str]) -> bool:
        whole = self._whole(columns)
        if row_keys.doubted_views(function, whole) or (self._may_repeat(whole) and not self.key(columns)):
            return True
        # Where a column is a sum of several tables' columns, no key would tell which of them added anything.
        terms = (term for cell in whole.cells if function == "sum" for term in self._summands().of_column(cell))
        return any(self._may_repeat(term) or row_keys.doubted_views(function, term) for term in terms)


class UnreadView:
    """See selects.View. Its definition could not be read, so any total of it is in doubt."""

    weight = 1

    def is_from_one_row(self, columns: set[str]) -> bool:
        return True

    def key(self, columns: set[str]) -> list[str] | None:
        return None

    def hides_repeats(self, function: str, columns: set[str]) -> bool:
        return True


def _joins(select: Select) -> bool:
    has_joined_view = any(each.relation and each.relation.view for each in select.sources)
    return len(select.sources) > 1 or select.makes_rows or has_joined_view


def _shown_key(select: Select, term: Term, shown: dict[Cell, str]) -> list[str] | None:
    """The view's columns that tell apart the rows behind the term. `shown` names the cells that the view hands on."""
    shown = dict(shown)
    # Where an outer join keeps a row without a match, the other side's column does not name that row.
    equalities = [(cell, other) for cell, other, is_kept in row_keys.equalities(select) if other and not is_kept]
    while more := {one: shown[other] for one, other in equalities if other in shown and one not in shown}:
        shown |= more
    key: list[str] = []
    for source, columns in by_source(term.cells).items():
        own = {cell.name: name for cell, name in shown.items() if cell.source is source}
        if (found := _shown_source_key(source, columns, own)) is None:
            return None
        key += found
    return list(dict.fromkeys(key)) or None


def _shown_source_key(source: Source, columns: set[str], shown: dict[str, str]) -> list[str] | None:
    inner, candidates = source.select, source.keys
    if inner and not inner.is_grouped:
        # Two branches of a UNION ALL may give one key to different rows.
        if inner.branches or not (cells := computed_from(source, columns, inner)):
            return None
        plain = ((source.output(name).plain_cell, outside) for name, outside in shown.items())
        return _shown_key(inner, Term(cells), {cell: outside for cell, outside in plain if cell})
    if key := source.view_key(columns):
        candidates = [key]
    return next(([shown[name] for name in key] for key in candidates if all(name in shown for name in key)), None)
