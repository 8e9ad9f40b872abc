"""The numbers that a tool's result holds, and those that follow from it by counting and adding up."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import accumulate, combinations, pairwise, permutations, product
from operator import add, mul, sub
from statistics import median
from typing import Any

from .. import jsontext
from . import reading

# These keys hold our own identifiers, whose digits could match any figure by chance.
_IDS = ("query_id", "note")
_INTERVAL = re.compile(
    r"(?:(-?\d{1,9}) years? ?)?(?:(-?\d\d?) mons? ?)?(?:(-?\d{1,9}) days? ?)?"
    r"(?:([-+]?\d{1,9}):(\d\d):(\d\d(?:\.\d+)?))?"
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DAY = 86_400
# Among this many numbers or fewer, any two may be combined. Among more, only neighbours are, because otherwise almost
# any figure would match some pair.
MAX_COMBINED = 16
Pair = tuple[float, float]


def number_in(cell: Any) -> float | None:
    """The cell's value, if it is a number, an amount of money, a percentage, or an interval, counted in days."""
    with suppress(ValueError, TypeError, OverflowError):
        text = cell.removesuffix("%") if isinstance(cell, str) else cell
        number = float(text.replace("$", "").replace(",", "") if isinstance(text, str) and "$" in text else text)
        return number if math.isfinite(number) and not isinstance(cell, bool) else None
    if isinstance(cell, str) and cell and (interval := _INTERVAL.fullmatch(cell)):
        years, months, days, hours, minutes, seconds = (float(part or 0) for part in interval.groups())
        return years * 365 + months * 30 + days + (hours * 3600 + minutes * 60 + seconds) / _DAY
    return None


def _day(cell: Any) -> float | None:
    """A date or timestamp as a number of days."""
    with suppress(ValueError):
        if isinstance(cell, str) and _DATE.match(cell):
            return (datetime.fromisoformat(cell).replace(tzinfo=None) - datetime.min).total_seconds() / _DAY
    return None


def _numeric(columns: list[list[Any]]) -> list[list[float]]:
    """The first few columns that hold numbers."""
    numbers = ([number or 0 for number in map(number_in, column)] for column in columns[:MAX_COMBINED])
    return [column for column in numbers if any(column)][:4]


def _tables(value: Any) -> Iterator[list[list[Any]]]:
    """Any JSON as tables of plain values: a list of lists or of objects is one, and so is a lone object."""
    if not isinstance(value, list):
        value = [value]
    rows = [
        [cell for key, cell in item.items() if key not in _IDS] if isinstance(item, dict) else item for item in value
    ]
    rows = [row if isinstance(row, list) else [row] for row in rows]
    yield [[None if isinstance(cell, dict | list) else cell for cell in row] for row in rows]
    for nested in (cell for row in rows for cell in row if isinstance(cell, dict | list)):
        yield from _tables(nested)


class ResultNumbers:
    def __init__(self, value: Any, today: str) -> None:
        """`value` is what the model read of the result."""
        is_query = isinstance(value, dict) and "columns" in value and "rows" in value
        self._tables = list(_tables(value["rows"] if is_query else value))
        self._labels = jsontext.dumps([value["columns"], value.get("reading"), value.get("hint")]) if is_query else ""
        self._today = today
        self._value = value
        self._names = value["columns"] if is_query else None

    @property
    def named_columns(self) -> Iterator[tuple[str, list[Any]]]:
        """Outside a query's result, any text in the result may say what a column holds, and stands for its name."""
        if self._names is not None:
            return zip(map(str, self._names), self._columns[0], strict=False)
        text = jsontext.dumps(self._value)
        return ((text, column) for columns in self._columns for column in columns)

    @property
    def texts(self) -> list[str]:
        """The cells that hold more than a number."""
        cells = (cell for table in self._tables for row in table for cell in row)
        return [cell for cell in cells if isinstance(cell, str) and number_in(cell) is None]

    @cached_property
    def row_count(self) -> int:
        return max(map(len, self._tables))

    @cached_property
    def literals(self) -> list[float]:
        """The numbers that stand in the result: in its cells, inside its texts, and in its column names."""
        found = reading.numbers(self._labels)
        for cell in dict.fromkeys(cell for table in self._tables for row in table for cell in row if cell is not None):
            number = number_in(cell)
            is_interval = number is not None and _INTERVAL.fullmatch(str(cell))
            if number is not None:
                found.append(number)
                if is_interval:  # The number is in days, and an answer may give hours or minutes.
                    found += (number * 24, number * 1440)
            if number is None or is_interval:
                found += reading.numbers(re.sub(r"(?<=\d)[-:](?=\d)", ";", str(cell)))
        return found

    @cached_property
    def _columns(self) -> list[list[list[Any]]]:
        return [list(map(list, zip(*table, strict=False))) for table in self._tables]

    @cached_property
    def _groups(self) -> list[list[float]]:
        """Each column's numbers, split by the values of each column that repeats them."""
        found: list[list[float]] = []
        for columns in self._columns:
            numeric = [column for column in columns if any(map(number_in, column))]
            for keys, column in product(
                [each for each in columns if 1 < len(set(each)) < len(each)][:MAX_COMBINED], numeric
            ):
                groups: defaultdict[Any, list[float]] = defaultdict(list)
                for key, cell in zip(keys, column, strict=True):
                    groups[key].append(number_in(cell) or 0)
                found += groups.values()
        return found

    @cached_property
    def totals(self) -> list[float]:
        """Of each column: its sum, average and median, and the sums of its first rows and of its groups."""
        found: list[float] = []
        for column in (column for columns in self._columns for column in columns):
            if values := [number for number in map(number_in, column) if number is not None]:
                running = list(accumulate(values[:MAX_COMBINED]))
                found += (sum(values), sum(values) / len(values), median(values), *running[1:])
                found += (sum(values) - first for first in running[:3])
        for columns in self._columns[:MAX_COMBINED]:  # Weighted sums and averages.
            for one, other in permutations(_numeric(columns), 2):
                found += (weighted := sum(map(mul, one, other)), weighted / (sum(other) or 1))
        return found + [sum(group) / by for group in self._groups for by in (1, len(group))]

    @cached_property
    def spans(self) -> list[float]:
        """The days between dates, and from each to today."""
        days = [day for table in self._tables for row in table for day in map(_day, row) if day]
        today = _day(self._today)
        pairs = combinations(days, 2) if len(days) <= MAX_COMBINED else [*pairwise(days), (min(days), max(days))]
        between = [abs(one - other) for one, other in (*pairs, *((day, today or day) for day in days[:MAX_COMBINED]))]
        return [*between, *(span + 1 for span in between), *(span / 365.25 // 1 for span in between)]

    @cached_property
    def combined(self) -> list[float]:
        """Sums and averages of any few rows, for each column and for two columns taken together."""
        found: list[float] = []
        for columns in self._columns[:MAX_COMBINED]:
            numeric = [column[:MAX_COMBINED] for column in _numeric(columns)]
            derived = [list(map(how, one, other)) for one, other in combinations(numeric, 2) for how in (sub, mul)]
            for values in (*numeric, *derived):
                runs = [values[start:end] for start, end in combinations(range(len(values) + 1), 2)]
                some = (rows for size in range(2, 6) for rows in combinations(values[:10], size))
                found += (sum(rows) / by for rows in (*runs, *some) for by in (1, len(rows)))
            derived = [list(map(add, one, other)) for one, other in combinations(numeric, 2)]
            found += (total / 2 for totals in derived for total in totals)
        return found

    @cached_property
    def pairs(self) -> list[Pair]:
        """The numbers that an analyst would compare."""
        found: list[Pair] = []
        for group in self._groups:
            if len(group) > 1:
                found += product(group, [sum(group)])
        for text in (cell for table in self._tables for row in table for cell in row if isinstance(cell, str)):
            numbers = reading.numbers(text) if " " in text else []
            found += (pair for gap in (1, 2, 3) for pair in zip(numbers, numbers[gap:], strict=False))
        for table, columns in zip(self._tables, self._columns, strict=True):
            lines = [[n for n in map(number_in, line) if n is not None] for line in (*columns, *table)]
            by_column, by_row = list(filter(None, lines[: len(columns)])), lines[len(columns) :]
            for values in (each for each in by_column if len(each) > 1):
                found += combinations(values, 2) if len(values) <= MAX_COMBINED else pairwise(values)
                found += product([*values, *accumulate(values[:5])], [sum(values)])
                found += ((max(values), min(values)), (values[0], values[-1]), (sum(values), len(table)))
            for values in (each for each in (*by_row, list(map(sum, by_column))) if len(each) > 1):
                found += combinations(values[:MAX_COMBINED], 2)
                found += ((value, sum(values)) for value in values[:MAX_COMBINED])
        return found
