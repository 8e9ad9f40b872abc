"""The SELECTs of one query: what each reads, what its names stand for, and where its output columns come from.

`from_clauses.read` builds these from a parse tree.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple, Protocol

from ... import names
from ...backend import spi
from .function_kinds import FunctionKinds
from .parsing import name_of, within

_CLAUSES_WITH_AGGREGATES = "targetList", "havingClause", "windowClause", "sortClause", "distinctClause"
# Among this many FROM items, resolving every name takes long enough that a cancel must be noticed meanwhile.
_MANY_SOURCES = 100


class View(Protocol):
    """What the definition of a view that joins tables says of a value that is computed from some of its columns."""

    weight: int  # See Select.

    def is_from_one_row(self, columns: set[str]) -> bool:
        """Whether they all come from one row of one table."""

    def key(self, columns: set[str]) -> list[str] | None:
        """If its joins may repeat the rows behind them, the readable columns that tell those rows apart."""

    def hides_repeats(self, function: str, columns: set[str]) -> bool:
        """Whether its joins may repeat something that the aggregate takes, and none of its columns would show that."""


@dataclass
class Relation:
    """A tool's table, as far as counting its rows goes."""

    name: str
    columns: Collection[str]
    keys: list[list[str]]  # Each is known to be unique.
    identity: list[str]  # The columns that tell one row from another. Empty when nothing does.
    is_identity_hidden: bool = False  # The tool adds those columns only on request, and `*` would then show them.
    is_identity_guessed: bool = False  # Only its name, such as `id`, suggests that the column is unique.
    casts: dict[str, str] = field(default_factory=dict)
    named_keys: list[list[str]] = field(default_factory=list)  # Those that stand for a thing, enforced or not.
    # Whether an aggregate of these columns must take each row once.
    counts_once: Callable[[str, set[str]], bool] = lambda function, columns: True
    unreadable: Collection[str] = ()  # The columns that the caller has no privilege on.
    times: Collection[str] = ()  # The columns that hold a date or a time.
    view: View | None = None


class Cell(NamedTuple):
    """One column of one item of a FROM clause."""

    source: "Source"
    name: str

    @property
    def sql(self) -> str:
        return names.quote(self.source.alias, self.name) if self.source.alias else names.quote(self.name)


Cells = frozenset[Cell]


class Output(NamedTuple):
    """A column that a SELECT or a join returns."""

    name: str | None  # None where PostgreSQL makes one up.
    cells: Cells | None  # What it is computed from. None when that is not known.
    is_plain: bool = False  # It is a source's column, unchanged.
    is_merged: bool = False  # USING has made it of two columns.
    target: Any = None  # Its entry in the select list, unless a `*` shows it.

    @property
    def plain_cell(self) -> Cell | None:
        return next(iter(self.cells)) if self.is_plain and self.cells else None


@dataclass(eq=False)
class Source:
    """An item of a FROM clause: a table, a subquery or WITH query, or something that is neither, such as a function."""

    alias: str  # Empty for a subquery that has none.
    reader: "Select"
    node: Any
    relation: Relation | None = None
    select: "Select | None" = None
    renamed: tuple[str, ...] = ()  # The names that an alias gives to its first columns.
    # The query uses more than its columns: its whole row, its schema or its system columns.
    is_used_whole: bool = False

    @cached_property
    def columns(self) -> list[str | None]:
        """Its columns' names in order, as far as they are known."""
        own = self.relation.columns if self.relation else [each.name for each in self._outputs]
        return [*self.renamed, *list(own)[len(self.renamed) :]]

    @property
    def _outputs(self) -> list[Output]:
        return self.select.outputs if self.select else []

    @cached_property
    def knows_columns(self) -> bool:
        """Whether `columns` has an entry for every column."""
        return bool(self.relation or (self.select and self.select.knows_outputs))

    def output(self, name: str, branch: "Select | None" = None) -> Output:
        """What a subquery's column is in the subquery, or in one branch of its UNION."""
        select, place = branch or self.select, self.columns.index(name)
        # Behind a `*` of unknown width, a column can be found by its name, but not by its place.
        is_by_place = name in self.renamed or (self.select and self.select.branches)
        if not select or place >= len(select.outputs) or (is_by_place and not select.knows_outputs):
            return Output(name, None)
        return select.outputs[place]

    def stored_name(self, name: str) -> str:
        """What the table itself calls a column that its alias may have renamed."""
        stored = list(self.relation.columns) if self.relation else []
        return dict(zip(self.renamed, stored, strict=False)).get(name, name)

    @property
    def keys(self) -> list[list[str]]:
        # A lateral subquery gives other rows for each row beside it, so its keys prove nothing.
        if self.renamed or self.node.get("lateral"):
            return []
        if self.relation:
            return self.relation.keys
        key = self.select.group_key if self.select else None
        return [] if key is None else [key]

    def view_key(self, columns: set[str]) -> list[str] | None:
        """See View.key."""
        if not self.relation or not self.relation.view:
            return None
        key = self.relation.view.key(set(map(self.stored_name, columns))) or []
        own_names = dict(zip(self.relation.columns, self.columns, strict=True))
        return [own_names[name] or name for name in key] or None

    def cast_of(self, name: str) -> str | None:
        """What makes a numeric of a table's real or money, also where subqueries hand it on unchanged."""
        if self.relation:
            return self.relation.casts.get(self.stored_name(name))
        if not self.select:
            return None
        cells = (self.output(name, branch).plain_cell for branch in self.select.branches or [self.select])
        casts = {cell.source.cast_of(cell.name) if cell else None for cell in cells}
        return casts.pop() if len(casts) == 1 else None


class Select:
    def __init__(self, node: Any, outer: "list[list[Source]]", functions: FunctionKinds) -> None:
        self.node = node
        self._functions = functions
        self.targets = [each["ResTarget"] for each in node.get("targetList", [])]
        self.sources: list[Source] = []
        # The FROM items of the SELECTs around it that it may refer to, the nearest SELECT's first.
        self.outer = outer
        self.nested: list[Select] = []  # Every SELECT that is written directly inside it.
        self.branches: list[Select] = []  # The operands of a UNION, INTERSECT or EXCEPT.
        self.is_union_all = False
        self.used_as: list[Source] = []
        self.star: list[Output] = []  # What a bare `*` stands for.
        # Each condition of a join, with the sources that it cannot remove rows of.
        self.conditions: list[tuple[Any, list[Source]]] = [(node.get("whereClause"), [])]
        self.has_natural_join = False
        self.has_search_or_cycle = False  # Those clauses add columns to a recursive WITH query.
        self.is_sealed = False  # Something reads it that is not followed here, so it must stay as it is.
        self.weight = 1  # How many SELECTs its rows pass through, a WITH query counting once for each use.
        self.resolve = cache(self._resolve)

    @property
    def scopes(self) -> list[list[Source]]:
        return [self.sources, *self.outer]

    @property
    def outer_sources(self) -> set[Source]:
        return {source for scope in self.outer for source in scope}

    def source_named(self, alias: str) -> Source | None:
        return next((each for scope in self.scopes for each in scope if each.alias == alias), None)

    def cell(self, node: Any) -> Cell | None:
        """What a column reference stands for, if that is certain."""
        written = column_name(node)
        return self.resolve(*written) if written else None

    def _resolve(self, qualifier: str | None, name: str) -> Cell | None:
        if len(self.sources) > _MANY_SOURCES:
            spi.tick()
        if qualifier:
            source = self.source_named(qualifier)
            return Cell(source, name) if source and name in source.columns else None
        for scope in self.scopes:
            if source := next((each for each in scope if name in each.columns), None):
                return Cell(source, name)
            if not all(each.knows_columns for each in scope):
                break
        return None

    def cells(self, value: Any) -> Cells | None:
        """The columns that a value is computed from. None when one is unknown, or the value is not one for each row."""
        found = set(map(self.cell, _value_columns(value)))
        if None in found or any(within(value, "over")) or self._functions.makes_rows(value):
            return None
        return frozenset(filter(None, found))

    def nodes(self, kind: str) -> list[Any]:
        """The nodes of one kind in its clauses, from first to last, but not those of the SELECTs inside it."""
        clauses = [clause for key, clause in self.node.items() if key not in ("larg", "rarg")]
        return list(within(clauses, kind, stop_at="SelectStmt"))[::-1]

    def calls(self) -> Iterator[Any]:
        """The function calls that could be its own aggregates."""
        return within([self.node.get(clause) for clause in _CLAUSES_WITH_AGGREGATES], "funcname", stop_at="SubLink")

    def starred_by(self, target: Any) -> list[Source]:
        """The sources whose columns an entry of the select list shows as `*` or `alias.*`."""
        fields = target["val"].get("ColumnRef", {}).get("fields", [{}])
        if "A_Star" not in fields[-1]:
            return []
        return [each for each in self.sources if name_of(fields)[-1:] in ((), (each.alias,))]

    def shown_by(self, target: Any) -> list[Output]:
        """The outputs that one entry of the select list makes."""
        if not (starred := self.starred_by(target)):
            return [Output(_label(target), self.cells(target["val"]), "ColumnRef" in target["val"], target=target)]
        return outputs_of(starred[0]) if name_of(target["val"]["ColumnRef"]["fields"]) else self.star

    @cached_property
    def outputs(self) -> list[Output]:
        if self.branches:
            return [Output(each.name, None) for each in self.branches[0].outputs]
        return [output for target in self.targets for output in self.shown_by(target)]

    @cached_property
    def labels(self) -> set[str | None]:
        """The names of its outputs, apart from those that are just the name of the column that they show."""
        return {_label(each) for each in self.targets if "name" in each or not column_name(_without_casts(each["val"]))}

    @cached_property
    def knows_outputs(self) -> bool:
        """Whether `outputs` has an entry for every column, in the right order."""
        if self.branches:
            return self.branches[0].knows_outputs and not self.has_search_or_cycle
        for target in self.targets:
            if any(within(target["val"], "A_Star", stop_at="SubLink")):
                starred = self.starred_by(target)
                if not starred or self.has_natural_join or not all(each.knows_columns for each in starred):
                    return False
        return "valuesLists" not in self.node

    @property
    def is_distinct(self) -> bool:
        is_distinct_operation = bool(self.branches) and not self.node.get("all")
        return is_distinct_operation or self.node.get("distinctClause") == [{}]

    @cached_property
    def is_grouped(self) -> bool:
        """Whether each of its rows may stand for several of its sources'."""
        if "groupClause" in self.node or "havingClause" in self.node or self.is_distinct:
            return True
        return any(map(self._functions.is_aggregate, self.calls()))

    @cached_property
    def makes_rows(self) -> bool:
        """Whether its select list turns one row or group into several."""
        return self._functions.makes_rows(self.targets)

    @cached_property
    def group_key(self) -> list[str] | None:
        """The outputs that tell its groups apart. None when it is not grouped, or they cannot all be named."""
        labels = [each.name for each in self.outputs]
        if not self.is_grouped or not self.knows_outputs or (self.makes_rows and not self.is_distinct):
            return None
        key = labels if self.is_distinct else list(map(self._output_grouped_by, self.node.get("groupClause", [])))
        return list(filter(None, key)) if all(name and labels.count(name) == 1 for name in key) else None

    def _output_grouped_by(self, item: Any) -> str | None:
        """The name of the output that an item of GROUP BY stands for."""
        if number := item.get("A_Const", {}).get("ival", {}).get("ival"):
            return self.outputs[number - 1].name if 0 < number <= len(self.outputs) else None
        if cell := self.cell(item):
            return next((each.name for each in self.outputs if each.plain_cell == cell), None)
        for target in self.targets:
            if column_name(item) == (None, _label(target)) or _without_places(target["val"]) == _without_places(item):
                return _label(target)
        return None


def column_name(node: Any) -> tuple[str | None, str] | None:
    """The qualifier and the name, if the node is a reference to one column."""
    fields = node.get("ColumnRef", {}).get("fields") if isinstance(node, dict) else None
    if not fields or "String" not in fields[-1]:
        return None
    *qualifiers, name = name_of(fields)
    return qualifiers[-1] if qualifiers else None, name


def outputs_of(source: Source) -> list[Output]:
    """What `alias.*` stands for."""
    return [Output(name, frozenset([Cell(source, name)]) if name else None, True) for name in source.columns]


def _value_columns(value: Any) -> list[Any]:
    """Its column references, apart from those that only choose a branch of a CASE."""
    tests = [case["CaseWhen"]["expr"] for case in within(value, "CaseWhen")]
    tests += (case["CaseExpr"].get("arg") for case in within(value, "CaseExpr"))
    choosing = set(map(id, within(tests, "ColumnRef", stop_at="SubLink")))
    return [column for column in within(value, "ColumnRef", stop_at="SubLink") if id(column) not in choosing]


def _without_casts(value: Any) -> Any:
    while "TypeCast" in value:
        value = value["TypeCast"]["arg"]
    return value


def _label(target: Any) -> str | None:
    """The name of the output that an entry of the select list makes, in the cases where PostgreSQL's rule is simple."""
    value = _without_casts(target["val"])
    if "name" in target:
        return str(target["name"])
    if "FuncCall" in value:
        return name_of(value["FuncCall"]["funcname"])[-1]
    written = column_name(value)
    return written[1] if written else None


def _without_places(tree: Any) -> list[Any]:
    """A flat form that is equal for one expression written in two places."""
    flat, pending = [], [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            pending += (part for pair in node.items() if pair[0] != "location" for part in pair)
        elif isinstance(node, list):
            pending += node
        else:
            flat.append(node)
    return flat
