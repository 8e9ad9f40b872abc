"""Finds percentages that are out by a factor of 100, as when the fraction 0.25 is stated as 0.25%."""

import re
from itertools import combinations
from statistics import median

from .results import MAX_COMBINED, ResultNumbers, number_in

_NAMES_PERCENT = re.compile(r"%|per_?cent|pct|prozent|procent|pourcent|porcent|(?<![a-z])(?:perc|pc|pp)(?![a-z])", re.I)
_HUNDRED = r"(?<![\w.])100(?:\.0*)?(?![\w.])"
_SCALES_BY_HUNDRED = re.compile(rf"{_HUNDRED}(?:::\w+)?\)? *\*|[*/] *\(?{_HUNDRED}")


class Rates:
    """The numbers of some results, sorted by what they mean before a percent sign."""

    def __init__(self, results: list[ResultNumbers], messages: list[str]) -> None:
        """Among the `messages` are the arguments of the queries that gave the results."""
        queries = " ".join(message for message in messages if message.startswith("{"))
        self._is_scaled = bool(_SCALES_BY_HUNDRED.search(queries))
        self._divides = "/" in queries
        self.right: list[float] = []
        self.wrong: list[float] = []
        for name, cells in (column for result in results for column in result.named_columns):
            values = [number for number in map(number_in, cells) if number is not None]
            if not values:
                continue
            stated = _with_totals(values)
            hundredfold = [100 * number for number in stated]
            if any(str(cell).endswith("%") for cell in cells):
                self.right += stated
                self.wrong += hundredfold
            elif self._holds_fractions(name, values):
                self.right += hundredfold
                self.wrong += stated
            else:
                self.right += (*stated, *hundredfold)

    def _holds_fractions(self, name: str, values: list[float]) -> bool:
        if self._is_scaled:
            return False
        if self._divides:  # Then even a column that is named "percent" holds fractions, and a growth may pass 1.
            return median(map(abs, values)) <= 1
        return max(map(abs, values)) <= 1 and not _NAMES_PERCENT.search(name)


def _with_totals(values: list[float]) -> list[float]:
    """The values, and what else an answer states in their unit."""
    pairs = combinations(values[:MAX_COMBINED], 2)
    both = (one + sign * other for one, other in pairs for sign in (1, -1))
    return [*values, sum(values), sum(values) / len(values), *both]
