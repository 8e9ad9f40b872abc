"""Whether an agent's rows are the gold rows, whatever its columns are called and whichever others it adds."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal

Cell = str | None
# Relative. A float4 has about seven digits, and a numeric division at least sixteen.
FLOAT_TOLERANCE = Decimal("1e-6")
EXACT_TOLERANCE = Decimal("1e-12")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d{1,3})?", re.ASCII)
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d) 00:00:00([-+][\d:]+)?")


@dataclass(frozen=True)
class Column:
    type: str  # fixed and real are numbers, as in a result set.
    cells: tuple[Cell, ...]


@dataclass
class Expected:
    """Rows of one rank may come in any order. With more rows than `count`, a LIMIT cuts through the last rank."""

    columns: list[Column]
    ranks: list[int]
    count: int
    is_ordered: bool = True


def columns_of(types: Sequence[str], rows: Sequence[Sequence[Cell]]) -> list[Column]:
    return [Column(kind, tuple(row[place] for row in rows)) for place, kind in enumerate(types)]


def difference(expected: Expected, given: list[Column]) -> str | None:
    """None when the rows are right."""
    count = len(given[0].cells) if given else 0
    if count != expected.count:
        return f"rows: {count:,}, expected {expected.count:,}"
    if len(given) < len(expected.columns):
        return f"columns: {len(given)}, expected {len(expected.columns)}"
    if _assignable(expected, Counter(given), expected.ranks, expected.ranks[:count]):
        return None
    if any(expected.ranks) and _assignable(expected, Counter(given), [0] * len(expected.ranks), [0] * count):
        return "the rows are in another order" if expected.is_ordered else None
    return "the values differ"


def _assignable(expected: Expected, free: Counter[Column], gold_rows: list[int], given_rows: list[int]) -> bool:
    """Gives each wanted column a free one. Rows that agree on the columns so far share a number."""
    wanted, ranks = expected.columns, expected.ranks
    certain = ranks.index(ranks[-1]) if ranks else 0  # Only rows of the last rank can be left out.
    choices: list[tuple[int, Column, Counter[Column], list[int], list[int]]] = []

    def offer(place: int, free: Counter[Column], gold: list[int], given: list[int]) -> None:
        spelt = set(wanted[place].cells)  # Columns that are spelt alike are tried first.
        for column in sorted(free, key=lambda column: spelt.issuperset(column.cells)):
            choices.append((place, column, free, gold, given))

    if not wanted:
        return True
    offer(0, free, gold_rows, given_rows)
    while choices:
        place, column, free, *so_far = choices.pop()
        numbers: dict[Hashable, int] = {}
        gold, given = (
            [numbers.setdefault(pair, len(numbers)) for pair in zip(rows, cells, strict=True)]
            for rows, cells in zip(so_far, _comparable(wanted[place], column), strict=True)
        )
        if Counter(gold[:certain]) <= Counter(given) <= Counter(gold):
            if place + 1 == len(wanted):
                return True
            offer(place + 1, free - Counter([column]), gold, given)
    return False


def _comparable(gold: Column, given: Column) -> list[list[Hashable]]:
    """Both columns, with one spelling for each value."""
    types, cells = {gold.type, given.type}, {cell for cell in (*gold.cells, *given.cells) if cell is not None}
    spelling: dict[Cell, Hashable] = {}
    if types & {"fixed", "real"}:
        tolerance = FLOAT_TOLERANCE if "real" in types else EXACT_TOLERANCE
        first = None
        for number, cell in sorted((Decimal(cell), cell) for cell in cells if _NUMBER.fullmatch(cell)):
            if first is None or not _are_close(first, number, tolerance):
                first = number
            spelling[cell] = first
    else:  # date_trunc gives a timestamp where a cast gives a date.
        spelling = {cell: match[1] for cell in cells if (match := _MIDNIGHT.fullmatch(cell))}
    return [[spelling.get(cell, cell) for cell in column.cells] for column in (gold, given)]


def _are_close(low: Decimal, high: Decimal, tolerance: Decimal) -> bool:
    if low == low.to_integral_value() and high == high.to_integral_value():  # Counts and ids are exact.
        return low == high
    return high - low <= tolerance * max(abs(low), abs(high))
