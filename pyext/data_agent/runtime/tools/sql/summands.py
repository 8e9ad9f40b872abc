"""Splits a value that adds up columns of several tables into its summands, so that each can be checked by itself.

`o.shipping + l.price` has two, and the first must not be repeated for each line. A product such as
`l.quantity * p.price` is one, which belongs to the combination of its rows.
"""

from collections.abc import Callable, Iterable
from itertools import islice, product
from typing import Any, NamedTuple, TypeVar

from ... import limits
from .extra_columns import ExtraColumns
from .parsing import name_of, within
from .selects import Cell, Cells, Output, Select, Source
from .terms import Term, by_source, computed_from, own_cells
from .written import Written

# Past any of these, a value is checked only as a whole.
MOST_SUMMANDS = 32
_MOST_STEPS = 200
_MOST_TEST_BYTES = limits.SQL_BYTES // 10

_ROUNDING = ("round", "trunc", "ceil", "ceiling", "floor")
_PLAIN_CALL = {"funcname", "args", "funcformat", "location"}
_TIME_TYPES = ("date", "time", "timetz", "timestamp", "timestamptz")
_MAKING_TIMES = ("date", "now", "to_date", "to_timestamp", "make_date", "make_timestamp", "make_timestamptz")
# Given dates or times, these return an amount.
_MEASURING = ("count", "sum", "avg", "age")
_MADE_OF_ARGUMENTS = ("FuncCall", "CoalesceExpr", "MinMaxExpr", "TypeCast")

Item = TypeVar("Item")


class _TooLarge(Exception):
    pass


class _Summand(NamedTuple):
    """A product of values in one SELECT."""

    tests: tuple[str, ...] = ()
    # The factors that are columns of a subquery, in which they may turn out to be sums.
    traced: Cells = frozenset()
    others: Cells | None = frozenset()  # What the other factors are computed from. None when that is not known.

    def times(self, other: "_Summand") -> "_Summand":
        others = None if self.others is None or other.others is None else self.others | other.others
        return _Summand(self.tests + other.tests, self.traced | other.traced, others)


class Summands:
    """For the value of one aggregate, which stands in `select`."""

    def __init__(self, sql: bytes, select: Select, extra: ExtraColumns) -> None:
        self._sql = sql
        self._select = select
        self._extra = extra
        self._steps = 0
        self._is_time: dict[int, bool] = {}  # By the id of a node.

    def of(self, value: Written) -> list[Term]:
        """Empty if the value is best checked as a whole. A summand of unknown origin has no cells."""
        return self._terms(lambda: self._split(self._select, value))

    def of_column(self, cell: Cell) -> list[Term]:
        return self._terms(lambda: [self._column(cell, cell.sql)])

    def _terms(self, split: Callable[[], list[_Summand]]) -> list[Term]:
        try:
            summands = [each for each in split() if each.traced or each.others != frozenset()]  # Without constants.
            terms = _few(term for each in summands for term in self._traced(each))
        except _TooLarge:
            return []
        return terms if len(terms) > 1 and sum(map(_test_bytes, terms)) <= _MOST_TEST_BYTES else []

    def is_from_one_row(self, cells: Cells | None) -> bool:
        """Whether all of these columns come from one row of one table, however many subqueries lie between."""
        if cells is None or len(sources := by_source(own_cells(self._select, cells))) > 1:
            return False
        for source, columns in sources.items():
            if source.relation and source.relation.view:
                return source.relation.view.is_from_one_row(set(map(source.stored_name, columns)))
            if source.select and self._extra.can_hand_on(source):
                branches = (each for each in source.select.branches or [source.select] if not each.is_grouped)
                return all(self.is_from_one_row(computed_from(source, columns, each)) for each in branches)
        return True

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise _TooLarge

    def _split(self, select: Select, value: Written) -> list[_Summand]:
        self._step()
        cells = select.cells(value.node)
        if cell := select.cell(value.node):
            return [self._column(cell, str(value))]
        if not self.is_from_one_row(cells) and (summands := self._split_operation(select, value)):
            return _few(summands)
        return [_Summand((_is_not_zero(value),), others=cells)]

    def _column(self, cell: Cell, sql: str) -> _Summand:
        cells = frozenset([cell])
        if self._extra.can_hand_on(cell.source) and not self.is_from_one_row(cells):
            return _Summand((f"{sql} IS NOT NULL",), traced=cells)
        return _Summand((_is_not_zero(sql),), others=cells)

    def _split_operation(self, select: Select, value: Written) -> list[_Summand]:
        """Empty for an operation whose result is not a sum of its operands, such as abs(a - b) or least(a, b)."""
        ((kind, node),) = value.node.items()
        if kind == "TypeCast" and node.get("location", -1) >= 0:
            return self._split(select, value.uncast())
        if kind == "FuncCall" and name_of(node["funcname"])[-1] in _ROUNDING and node.keys() == _PLAIN_CALL:
            return self._split(select, value.arguments(node["args"])[0])
        if kind == "A_Expr" and node["kind"] == "AEXPR_NULLIF":
            first = value.arguments([node["lexpr"], node["rexpr"]])[0]
            return self._when(select, first, f"{value} IS NOT NULL")
        if kind == "A_Expr" and node["kind"] == "AEXPR_OP":
            return self._split_arithmetic(select, value, name_of(node["name"]))
        if kind == "CaseExpr":
            chosen, results = value.choices()
            return [s for number, each in enumerate(results) for s in self._when(select, each, f"{chosen} = {number}")]
        summands: list[_Summand] = []
        if kind == "CoalesceExpr":
            passed: list[str] = []
            for each in value.arguments(node["args"]):
                summands += self._when(select, each, *passed, f"{each} IS NOT NULL")
                passed.append(f"{each} IS NULL")
        return summands

    def _when(self, select: Select, value: Written, *tests: str) -> list[_Summand]:
        return [_Summand(tests).times(each) for each in self._split(select, value)]

    def _split_arithmetic(self, select: Select, value: Written, operator: tuple[str, ...]) -> list[_Summand]:
        if operator in (("+",), ("-",)):
            operands = value.operands()
            # The time from an order to its line's delivery belongs to the line, and no date is added up in it.
            if any(self._is_a_time(select, each.node) for each in operands):
                return []
            return [summand for each in operands for summand in self._split(select, each)]
        if operator not in (("*",), ("/",)):
            return []
        left, right = value.operands()
        factors = self._split(select, right) if operator == ("*",) else [_Summand(others=select.cells(right.node))]
        return [one.times(other) for one, other in product(self._split(select, left), factors)]

    def _traced(self, summand: _Summand) -> list[Term]:
        if summand.others is None:
            return [Term(frozenset())]
        others, traced = by_source(summand.others), by_source(summand.traced)
        ways = [self._inside(source, columns, others.get(source, set())) for source, columns in traced.items()]
        cells = summand.traced | summand.others
        return _few(Term(cells, summand.tests, dict(zip(traced, way, strict=True))) for way in product(*ways))

    def _inside(self, source: Source, traced: set[str], others: set[str]) -> list[tuple[Select, Term]]:
        """The summands of a product of a subquery's columns, each with the branch that has it."""
        assert source.select
        found = []
        for branch in source.select.branches or [source.select]:
            summands = [_Summand(others=None if branch.is_grouped else computed_from(source, others, branch))]
            for name in () if branch.is_grouped else sorted(traced):
                factors = self._split_output(branch, source.output(name, branch))
                summands = _few(one.times(other) for one, other in product(summands, factors))
            found += [(branch, term) for each in summands for term in self._traced(each)]
        return found

    def _split_output(self, select: Select, output: Output) -> list[_Summand]:
        if select.makes_rows:  # A function that returns rows cannot stand in a test.
            return [_Summand(others=output.cells)]
        # A `*` may come to show an added column, and only the original text is edited to hide that.
        if output.target and not any(within(output.target, "A_Star")):
            return self._split(
                select, Written.in_select_list(output.target, self._sql, output.target is select.targets[-1])
            )
        if (cell := output.plain_cell) and cell.source.columns.count(cell.name) == 1:
            self._step()
            return [self._column(cell, cell.sql)]
        return [_Summand(others=output.cells)]

    def _is_a_time(self, select: Select, node: Any) -> bool:
        """Whether it is a date or a time, or a number that stands for one, such as its year."""
        if id(node) not in self._is_time:
            self._step()
            self._is_time[id(node)] = self._find_if_time(select, node)
        return self._is_time[id(node)]

    def _find_if_time(self, select: Select, node: Any) -> bool:
        if cell := select.cell(node):
            return self._holds_times(cell)
        ((kind, parts),) = node.items()
        if kind == "SQLValueFunction" or (
            kind == "TypeCast" and name_of(parts["typeName"]["names"])[-1] in _TIME_TYPES
        ):
            return True
        if kind == "FuncCall" and (function := name_of(parts["funcname"])[-1]) in (*_MAKING_TIMES, *_MEASURING):
            return function in _MAKING_TIMES
        if kind == "A_Expr" and name_of(parts["name"]) == ("-",) and self._is_a_time(select, parts["rexpr"]):
            return False
        return any(self._is_a_time(select, each) for each in _operands(kind, parts))

    def _holds_times(self, cell: Cell) -> bool:
        source, name = cell
        if source.relation:
            return source.stored_name(name) in source.relation.times
        if not source.select:
            return False
        branch = (source.select.branches or [source.select])[0]
        output = source.output(name, branch)
        if output.target:
            return self._is_a_time(branch, output.target["val"])
        return bool(output.plain_cell and self._holds_times(output.plain_cell))


def _is_not_zero(value: object) -> str:
    """This works for any type of number, for money, for an interval and for a boolean."""
    return f"{value}::text ~ '[1-9]|true'"


def _operands(kind: str, parts: Any) -> list[Any]:
    """The values that a node's result is made of."""
    if kind == "CaseExpr":
        found = [*(each["CaseWhen"]["result"] for each in parts["args"]), parts.get("defresult")]
    elif kind == "A_Expr" and name_of(parts["name"])[-1] in ("+", "-", "*", "/"):
        found = [parts.get("lexpr"), parts["rexpr"]]
    elif kind == "A_Expr":
        found = [parts["lexpr"]] if parts["kind"] == "AEXPR_NULLIF" else []
    else:
        found = [*parts.get("args", []), parts.get("arg")] if kind in _MADE_OF_ARGUMENTS else []
    return list(filter(None, found))


def _few(items: Iterable[Item]) -> list[Item]:
    found = list(islice(items, MOST_SUMMANDS + 1))
    if len(found) > MOST_SUMMANDS:
        raise _TooLarge
    return found


def _test_bytes(term: Term) -> int:
    return sum(map(len, term.tests)) + sum(_test_bytes(inner) for _, inner in term.inner.values())
