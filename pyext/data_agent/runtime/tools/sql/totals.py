"""Keeps the totals in written SQL right: no row is added up once for each of its matches, and no real loses digits.

The text cannot tell whether a join repeats rows, since a condition may leave one match. So unless the keys rule it out,
each aggregate compares, as it runs, how many rows it sees with how many different ones.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from ... import names
from ...backend import spi
from ...errors import AgentError, Code
from . import guard, parsing, selects
from .parsing import Mention, name_of, within
from .selects import Cells, Relation, Select, Source

_ADDING = ("sum", "avg", "count")
_NOT_A_BOOLEAN = "22P02"
_MARK = "repeated rows of table {}."
# Plain SQL has no RAISE, but a cast of the mark fails and quotes it. The result is still named after the aggregate.
_WATCH = "CASE WHEN (CASE WHEN {test} THEN '{mark}' ELSE 'false' END)::boolean THEN NULL ELSE "
_REMEDY = (
    "Aggregate the many side before the join, test it with EXISTS, or use count(DISTINCT ...). "
    "If each match is meant to count, call again with allow_repeats: true."
)


class _Untraceable(Exception):
    """Nothing tells apart the rows that a value comes from."""


class Watched:
    """A query with its checks written in. Run `sql` inside `explained`, after the guard has passed it."""

    def __init__(self, sql: str, relation_of: Callable[[Mention], Relation], allow_repeats: bool) -> None:
        self.sql = sql
        # The tables whose hidden identity `sql` reads.
        self.identified: set[str] = set()
        self._watched: list[str] = []
        query = self._query = parsing.parse(sql)
        if not any(call.name[-1] in _ADDING for call in query.functions):
            return
        relations = [relation_of(mention) for mention in query.relations]
        is_simple = len(relations) < 2 and len(query.functions) < 2 and query.from_items < 2
        if (is_simple or allow_repeats) and not any(each.casts for each in relations):
            return
        self._selects = selects.read(query, relation_of)
        self._passed_up: defaultdict[Select, dict[str, str]] = defaultdict(dict)
        self._brackets = parsing.brackets(query.text)
        edits: list[guard.Edit] = []
        for select in self._selects:
            for call in (each for each in select.calls() if name_of(each["funcname"])[-1] in _ADDING):
                spi.tick()
                edits += self._casts(select, call)
                if not allow_repeats and _is_checkable(select, call):
                    edits += self._watch(select, call)
        for select, columns in self._passed_up.items():
            places = (node["location"] for node in within(select.node["fromClause"], "location"))
            place = parsing.from_keyword(query.text, min(each for each in places if each >= 0))
            added = "".join(f", {value} AS {names.quote(name)} " for value, name in columns.items())
            edits.append((place, place, added))
        self.sql = guard.edited(query, edits)

    @contextmanager
    def explained(self, other_remedy: str = "") -> Iterator[None]:
        try:
            yield
        except AgentError as error:
            for place, name in enumerate(self._watched if error.code == _NOT_A_BOOLEAN else ()):
                if _MARK.format(place) in error.message:
                    message = f"a join repeats rows of {name}, so a sum, avg or count takes them more than once"
                    raise AgentError(Code.FALSE_KEY, message, f"{other_remedy} {_REMEDY}".strip()) from None
            raise

    def _casts(self, select: Select, call: Any) -> Iterator[guard.Edit]:
        """PostgreSQL adds reals up as reals, and has no average of money. The other two pairs are right as they are."""
        wanted = {"sum": "::text::numeric", "avg": "::numeric"}.get(name_of(call["funcname"])[-1])
        for node in selects.value_columns(call.get("args")):
            if wanted and (cell := select.cell(node)) and cell[0].cast_of(cell[1]) == wanted:
                column = node["ColumnRef"]
                end = parsing.name_end(self._query.text, column["location"], name_of(column["fields"]))
                yield end, end, wanted

    def _watch(self, select: Select, call: Any) -> list[guard.Edit]:
        function, cells = name_of(call["funcname"])[-1], select.cells(call["args"])
        try:
            origins = _origins(cells)
            repeated = next(
                (source for source, columns in origins.items() if _counts_once(source, function, columns)), None
            )
            if not repeated or not cells or not _may_repeat(select, cells):
                return []
            key = ", ".join(self._identity(select, cells)) or "1"
        except _Untraceable:
            return []
        name = names.display(repeated.relation.name if repeated.relation else repeated.alias)
        if name not in self._watched:
            self._watched.append(name)
        arguments = self._arguments(call)
        counted = f"FILTER (WHERE num_nulls({key}) = 0 AND {_contributes(call, arguments)})"
        if "over" in call:
            partition = ", ".join(filter(None, [key if key != "1" else "", _partition(arguments[-1][0])]))
            test = f"count(*) {counted} OVER ({partition and 'PARTITION BY '}{partition}\n) > 1"
        else:
            different = f"count(DISTINCT ({key})) {counted}"
            test = f"count(*) {counted} > {different}"
            # In a group that is one row of the table, its average is unharmed, and its count is that of its matches.
            grouped = {cell[0] for item in select.node.get("groupClause", []) if (cell := select.cell(item))}
            if function != "sum" and grouped & {source for source, _ in cells}:
                test += f" AND {different} > 1"
        start, end, mark = call["location"], arguments[-1][1], _MARK.format(self._watched.index(name))
        return [(start, start, _WATCH.format(test=test, mark=mark)), (end, end, " END ")]

    def _arguments(self, call: Any) -> list[tuple[str, int]]:
        """What stands in the brackets of the call, of its FILTER and of its OVER, and where each ends."""
        count = 1 + len(call.keys() & {"agg_filter", "over"})
        return list(parsing.bracketed(self._query.text, self._brackets, call["location"], count))

    def _identity(self, select: Select, cells: Cells) -> list[str]:
        """Values, in that SELECT's terms, that tell apart the rows behind these columns."""
        values: list[str] = []
        for source, columns in _by_source(cells).items():
            inner, key = source.select, next(iter(source.keys), None)
            if relation := source.relation:
                key = self._own_identity(relation)
            elif inner and not inner.is_grouped:
                key = self._pass_up(inner, self._identity(inner, _beneath(source, columns)))
            elif inner and key is None:  # It does not select all that it groups by.
                groups = [inner.cell(item) for item in inner.node.get("groupClause", [{}])]
                if not all(groups):
                    raise _Untraceable
                key = self._pass_up(inner, [names.quote(cell[0].alias, cell[1]) for cell in groups if cell])
            values += (names.quote(source.alias, name) for name in key or ())
        return values

    def _own_identity(self, relation: Relation) -> list[str]:
        if not relation.identity:
            raise _Untraceable
        if relation.is_identity_hidden:
            sources = (source for select in self._selects for source in select.sources)
            if not all(each.can_widen() for each in sources if each.relation and each.relation.name == relation.name):
                raise _Untraceable
            self.identified.add(relation.name)
        return relation.identity

    def _pass_up(self, select: Select, values: list[str]) -> list[str]:
        """Adds them to a subquery's output, and returns their names there."""
        if not select.can_widen:
            raise _Untraceable
        columns = self._passed_up[select]
        prefix = f"row key {self._selects.index(select)}"
        return [columns.setdefault(value, f"{prefix}.{len(columns)}") for value in values]


def _is_checkable(select: Select, call: Any) -> bool:
    if "args" not in call or call.keys() & {"agg_distinct", "agg_order"}:
        return False
    # A window over groups no longer sees the join's rows, and a named one is spelt out elsewhere.
    return "over" not in call or not (select.is_grouped or call["over"].keys() & {"name", "refname"})


def _contributes(call: Any, arguments: list[tuple[str, int]]) -> str:
    """The condition under which a row changes the aggregate."""
    value = re.sub(r"(?i)^\s*all\b", "", arguments[0][0])
    test = f"({value}\n) <> '0'" if name_of(call["funcname"])[-1] == "sum" else f"({value}\n) IS NOT NULL"
    if "agg_filter" not in call:
        return test
    # CASE, because the aggregate's own filter may be what keeps its value from dividing by zero.
    return f"CASE WHEN {re.sub('(?i)where', '', arguments[1][0], count=1)}\nTHEN {test} END"


def _partition(window: str) -> str:
    """What follows PARTITION BY, up to the window's order or frame."""
    text, depth = window.encode(), 0
    tokens = parsing.tokens(text)
    if not tokens or tokens[0].name != "PARTITION":
        return ""
    for before, token in pairwise(tokens[1:]):
        depth += (token.name == "ASCII_40") - (token.name == "ASCII_41")
        is_name = before.name in ("BY", "ASCII_44", "ASCII_46")  # A column may be called range.
        if not depth and not is_name and token.name in ("ORDER", "ROWS", "RANGE", "GROUPS"):
            return text[tokens[2].start : token.start].decode()
    return text[tokens[2].start :].decode()


def _by_source(cells: Cells) -> dict[Source, set[str]]:
    """In the order of the FROM clause."""
    grouped: dict[Source, set[str]] = {}
    for source, name in sorted(cells, key=lambda cell: cell[0].reader.sources.index(cell[0])):
        grouped.setdefault(source, set()).add(name)
    return grouped


def _beneath(source: Source, columns: set[str]) -> Cells:
    """What a subquery that does not group computes these columns from."""
    found = [source.outputs[name] for name in columns]
    if not all(found):
        raise _Untraceable
    return frozenset().union(*filter(None, found))


def _origins(cells: Cells | None) -> dict[Source, set[str]]:
    """The tables and grouped subqueries that the values come from, with their columns."""
    origins: dict[Source, set[str]] = {}
    pending = [cells or frozenset()]
    while pending:
        spi.tick()
        for source, columns in _by_source(pending.pop()).items():
            if source.select and not source.select.is_grouped:
                pending.append(_beneath(source, columns))
            else:
                origins.setdefault(source, set()).update(columns)
    return origins


def _may_repeat(select: Select, cells: Cells) -> bool:
    read = _by_source(cells)
    return select.may_repeat(read) or any(
        _may_repeat(source.select, _beneath(source, columns))
        for source, columns in read.items()
        if source.select and not source.select.is_grouped
    )


def _counts_once(source: Source, function: str, columns: set[str]) -> bool:
    """A count of anything but a key is taken for a count of the join's rows."""
    if function == "count":
        return source.relation is not None and any(columns == set(key) for key in source.relation.named_keys)
    return not source.relation or source.relation.counts_once(function, columns)
