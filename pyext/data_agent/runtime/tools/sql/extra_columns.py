"""Adds columns to a query's subqueries and tables, in ways that leave the query's result as it is."""

from collections import defaultdict
from functools import cache, cached_property
from typing import Any

from ... import names
from . import parsing
from .guard import Edit
from .parsing import Query, name_of, within
from .selects import Cell, Select, Source

_COMPARISONS = ("=", "<", ">", "<=", ">=", "~~", "BETWEEN")
_QUERY_STARTS = ("SELECT", "WITH", "VALUES", "TABLE", parsing.OPENING)


class ExtraColumns:
    """Ask with a `can_` method before each change. `edits` then gives all the changes as text."""

    def __init__(self, query: Query, selects: list[Select], copied: list[Any]) -> None:
        """The text of the `copied` nodes is written again elsewhere, where no edit would reach it."""
        self._text = query.text
        self._selects = selects
        self._copied = {id(node["SelectStmt"]) for node in within(copied, "SelectStmt")}
        # For each SELECT, the names of its new outputs, by their value in each of its branches.
        self._appended: defaultdict[Select, dict[tuple[str, ...], str]] = defaultdict(dict)
        self._numbered: dict[Source, str] = {}
        self._widened: set[Source] = set()
        self._spelt_out: set[Select] = set()
        self.can_append = cache(self._can_append)

    def _can_append(self, select: Select) -> bool:
        """Whether a subquery, or every branch of a UNION ALL, may return one more column."""
        if not select.used_as or select.is_sealed or (select.branches and not select.is_union_all):
            return False
        return all(map(_has_select_list, select.branches or [select])) and all(map(self.can_widen, select.used_as))

    def can_hand_on(self, source: Source) -> bool:
        """Whether a subquery can hand on the keys of the rows that it reads. If not, its rows count as their own."""
        return bool(source.select and not source.select.is_grouped and self.can_append(source.select))

    def can_widen(self, source: Source) -> bool:
        """Whether its reader can be kept from noticing one more column in it."""
        reader = source.reader
        if source.is_used_whole or (reader.has_natural_join and not source.relation):
            return False
        return not _stars_over(source) or self._can_pass_on(reader) or self._can_spell_out(reader)

    def _can_pass_on(self, select: Select) -> bool:
        return not select.is_grouped and self.can_append(select)

    def _can_spell_out(self, select: Select) -> bool:
        stars = [target for target in select.targets if select.starred_by(target)]
        is_editable = id(select.node) not in self._copied and _is_written(select)
        return is_editable and select.knows_outputs and all(_star_as_list(select, star) for star in stars)

    def widen(self, source: Source) -> None:
        """Where a `*` would show the new column, it either passes it on to a further reader, or is spelt out."""
        if source in self._widened:
            return
        self._widened.add(source)
        if _stars_over(source) and self._can_pass_on(source.reader):
            for use in source.reader.used_as:
                self.widen(use)
        elif _stars_over(source):
            self._spelt_out.add(source.reader)

    def append(self, select: Select, values: list[str]) -> str:
        """Adds one output, given as a value for each branch, and returns its name."""
        for use in select.used_as:
            self.widen(use)
        columns = self._appended[select]
        return columns.setdefault(tuple(values), f"row key {self._selects.index(select)}.{len(columns)}")

    def can_number(self, source: Source) -> bool:
        is_only = "relname" in source.node and "inh" not in source.node  # ONLY cannot stand before a subquery.
        return not is_only and self.can_widen(source) and not self._needs_unreadable_columns(source)

    def _needs_unreadable_columns(self, source: Source) -> bool:
        """Numbering leaves those out. An alias would then rename other columns, and a use would not be denied."""
        if not source.relation or not source.relation.unreadable:
            return False
        if source.renamed or source.reader.has_natural_join or _stars_over(source):
            return True
        used = {select.cell(node) for select in self._selects for node in select.nodes("ColumnRef")}
        return any(Cell(source, name) in used for name in source.relation.unreadable)

    def number(self, source: Source) -> str:
        """Puts a subquery around it that gives each row a key, and returns the name of that column."""
        self.widen(source)
        return self._numbered.setdefault(source, f"row number {len(self._numbered)}")

    def edits(self) -> list[Edit]:
        edits: list[Edit] = []
        for select, columns in self._appended.items():
            for number, branch in enumerate(select.branches or [select]):
                end = parsing.clause_end(self._text, branch.targets[-1]["location"])
                edits += ((end, end, f", {values[number]} AS {names.quote(name)} ") for values, name in columns.items())
        for select in self._spelt_out:
            for star in (target for target in select.targets if select.starred_by(target)):
                start = star["location"]
                end = next(each.end + 1 for each in parsing.top_level(self._text, start) if each.name == parsing.STAR)
                edits.append((start, end, f" {_star_as_list(select, star)} "))
        for source, name in self._numbered.items():
            edits += self._numbering(source, name)
        return edits

    def _numbering(self, source: Source, name: str) -> list[Edit]:
        # PostgreSQL pushes a condition down through a window function only if it is on the window's partition. So
        # rows are numbered within the columns that the query compares, and a filter on a view can still use an index.
        is_renamed = "colnames" in source.node.get("alias", {})
        compared = [] if is_renamed else sorted(cell.name for cell in self._compared if cell.source is source)
        partition = [names.quote(each) for each in compared if source.columns.count(each) == 1]
        window = f"PARTITION BY {', '.join(partition)}" if partition else ""
        key = f"ROW({', '.join([*partition, f'row_number() OVER ({window})'])}) AS {names.quote(name)}"
        if "subquery" in source.node:
            opening, closing = self._brackets_around(source.node["subquery"])
            return [(opening, opening, f"(SELECT *, {key} FROM "), (closing + 1, closing + 1, " AS numbered)")]
        columns = "*"
        if (relation := source.relation) and relation.unreadable:
            columns = ", ".join(names.quote(each) for each in relation.columns if each not in relation.unreadable)
        start = source.node["location"]
        end = parsing.name_end(self._text, start, parsing.relation_name(source.node))
        following = next(parsing.top_level(self._text, end), None)
        if following and following.name == parsing.STAR:  # `orders *` is an old way to write `orders`.
            end = following.end + 1
        alias = "" if "alias" in source.node else f" {names.quote(source.alias)}"
        return [(start, start, f"(SELECT {columns}, {key} FROM "), (end, end, f"){alias}")]

    @cached_property
    def _compared(self) -> set[Cell]:
        """The columns that stand directly in a comparison, also where subqueries hand them on unchanged."""
        found = set()
        for select in self._selects:
            for node in within([condition for condition, _ in select.conditions], "A_Expr", stop_at="SelectStmt"):
                test = node["A_Expr"]
                for side in ("lexpr", "rexpr") if name_of(test["name"])[-1] in _COMPARISONS else ():
                    cell = select.cell(test.get(side))
                    while cell:
                        found.add(cell)
                        cell = cell.source.output(cell.name).plain_cell
        return found

    def _brackets_around(self, subquery: Any) -> tuple[int, int]:
        """The parse tree does not say where a subquery is, but only where the names and values in it are."""
        places = [node["location"] for node in within(subquery, "location") if node["location"] >= 0]
        first, last = min(places), max(places)
        return max(
            (opening, closing)
            for opening, closing in parsing.brackets(self._text)
            if opening < first
            and last < closing
            and next(parsing.top_level(self._text, opening + 1)).name in _QUERY_STARTS
        )


def _is_written(select: Select) -> bool:
    """False for `TABLE orders`, where the parser makes up the select list."""
    return bool(select.targets) and select.targets[-1].get("location", -1) >= 0


def _has_select_list(select: Select) -> bool:
    """Whether it has a select list that can grow without changing which rows it returns."""
    return _is_written(select) and not select.is_distinct


def _stars_over(source: Source) -> bool:
    return any(source in source.reader.starred_by(target) for target in source.reader.targets)


def _star_as_list(select: Select, star: Any) -> str | None:
    """The columns that a `*` stands for. None if one of them has no name that means only it."""
    if star["location"] != star["val"]["ColumnRef"]["location"]:  # It stands in brackets.
        return None
    listed = []
    all_names = [each.name for each in select.star]
    for output in select.shown_by(star):
        if not output.plain_cell:
            return None
        source, name = output.plain_cell
        if output.is_merged or not source.alias:
            listed.append(names.quote(name))
            count = all_names.count(name)
        else:
            listed.append(names.quote(source.alias, name))
            count = source.columns.count(name)
        if count != 1:
            return None
    return ", ".join(listed)
