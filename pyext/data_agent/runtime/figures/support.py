"""Which of an answer's figures nothing in the conversation supports."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain, combinations, product
from typing import Any

from ..backend import spi
from . import arithmetic, reading
from .reading import Figure
from .results import FEW, Numbers, Pair

# Arithmetic is tried on so many of the latest results.
MOST_RESULTS = 12
# A long derivation counts only where an invented figure would match one less often than this.
MOST_LUCK = 0.4
MOST_STEPS = 3
_NEIGHBOURHOOD = 0.25
# A long answer is read in pieces, so that a cancel is noticed. They end at a line where they can.
_PIECE = re.compile(r".{1,50000}(?:\n|\Z)|.{1,50000}", re.DOTALL)
_YEARS = range(1900, 2100)


class _Pool:
    def __init__(self, numbers: Iterable[float], most_luck: float | None = None) -> None:
        # Signs are left out, since a fall of 5 is a change of -5.
        self._sorted = sorted({float(f"{abs(number):.13g}") for number in numbers if abs(number) < 1e300})
        self._most_luck = most_luck

    def _count(self, middle: float, reach: float) -> int:
        return bisect_right(self._sorted, middle + reach) - bisect_left(self._sorted, middle - reach)

    def holds(self, figure: Figure) -> bool:
        for meaning in figure.meanings:
            if self._count(meaning.value, max(meaning.leeway, meaning.value * 1e-12)):
                reach = max(meaning.value * _NEIGHBOURHOOD, 4 * meaning.leeway, 1e-300)
                luck = (self._count(meaning.value, reach) - 1) * meaning.leeway / reach
                if self._most_luck is None or luck < self._most_luck:
                    return True
        return bool(figure.parts) and all(map(self.holds, figure.parts))


def _not_in(
    figures: list[Figure], plain: Iterable[float], percentages: Iterable[float], most_luck: float | None = None
) -> list[Figure]:
    spi.tick()
    pools = {kind: _Pool(percentages if kind else plain, most_luck) for kind in {each.is_percent for each in figures}}
    return [each for each in figures if not pools[each.is_percent].holds(each)]


def unsupported(answer: str, results: list[Any], said: list[str], instructions: list[str], today: str) -> list[str]:
    """`results` are as the model read them, and `said` are the messages. The agent's own instructions come first."""
    pieces = _PIECE.findall(answer)
    figures = list({(each.text, each.is_percent): each for piece in pieces for each in _stated(piece)}.values())
    latest_first = [Numbers(result, today) for result in reversed(results)]
    left = figures
    for held in _held(latest_first, [*reversed(said), *instructions], today):
        if not (left := _not_in(left, held, (100, *held, *(100 * number for number in held)))):
            return []

    recent = latest_first[:MOST_RESULTS]
    totals = [number for each in recent for number in (*each.totals, *each.spans)]
    # Any whole number up to the number of rows may be a count of some of them.
    counts = range(max((each.most_rows for each in recent), default=-1) + 1)
    pairs = [pair for each in recent for pair in each.pairs]
    # The numbers that an answer is most likely to work with.
    given = [number for text in (said[-1:] + instructions[:1]) for number in reading.numbers(text[:4000])[:FEW]]
    first = [number for each in recent for number in each.held[: 2 * FEW]][: 4 * FEW]
    near = list({*first, *totals[: 2 * FEW], *given})
    rates = [*totals, *arithmetic.percentages(pairs), *arithmetic.as_percentages(near)]
    rates += (100 * rows / each.most_rows for each in recent for rows in range(1, min(each.most_rows, 2 * FEW)))
    rates += arithmetic.growth_rates(pairs[: 4 * FEW]) if arithmetic.speaks_of_compounding(answer) else ()
    left = _not_in(left, (*counts, *totals, *arithmetic.amounts(pairs)), rates)
    left = _not_in(left, (number for each in recent[:2] for number in each.combined), (), MOST_LUCK)
    left = _not_derived(left, near, list({*first, *given}), pairs[: 4 * FEW], answer)

    # An answer may also work on from figures that it has stated, as in a total and then a share of that total.
    for _ in range(MOST_STEPS):
        doubted = {id(each) for each in left}
        sound = [each for each in figures if id(each) not in doubted][: 2 * FEW]
        amounts, rates = (_values(each for each in sound if each.is_percent == kind) for kind in (False, True))
        pairs = list(combinations(amounts, 2))
        points = list(arithmetic.sums(rates))
        plain = chain(arithmetic.amounts(pairs), arithmetic.sums(amounts), points)
        left = _not_in(left, plain, chain(arithmetic.percentages(pairs), points))
        left = _not_derived(left, amounts, [*amounts, *rates], list(product(amounts, near))[: FEW * FEW], answer)
        if len(left) == len(doubted):
            break
    return [each.text + "%" * each.is_percent for each in left]


def _not_derived(
    left: list[Figure], numbers: list[float], operands: list[float], pairs: list[Pair], answer: str
) -> list[Figure]:
    """Tries other units for the numbers, one step of arithmetic on the pairs, and two on the operands."""
    if not left:
        return left
    steps = list(arithmetic.amounts([*pairs[: 2 * FEW], *combinations(operands[:FEW], 2)]))
    converted = _Pool(arithmetic.conversions([*numbers, *arithmetic.amounts(pairs[: 2 * FEW])], answer))
    has_rates = arithmetic.speaks_of_rates(answer)
    left = [each for each in left if not ((has_rates or arithmetic.is_unit(each.following)) and converted.holds(each))]
    operands = operands[: 2 * FEW]
    for some in (pairs, list(combinations(operands, 2)), list(product(steps, operands[:FEW]))):
        left = _not_in(left, arithmetic.amounts(some), arithmetic.percentages(some), MOST_LUCK)
    left = _not_in(left, arithmetic.conversions(numbers, answer), (), MOST_LUCK)
    return _not_in(left, arithmetic.with_rates(operands), (), MOST_LUCK)


def _stated(text: str) -> Iterator[Figure]:
    spi.tick()
    return reading.stated(text)


def _values(figures: Iterable[Figure]) -> list[float]:
    return list(dict.fromkeys(meaning.value for figure in figures for meaning in figure.meanings))


def _held(results: list[Numbers], texts: list[str], today: str) -> Iterator[list[float]]:
    """The numbers that stand in the conversation, a source at a time, so that most answers need only the first."""
    years = {int(today[:4])}
    for held in chain(
        (each.held for each in results), (reading.numbers(piece) for text in texts for piece in _PIECE.findall(text))
    ):
        yield held
        years.update(int(number) for number in held if number % 1 == 0 and int(number) in _YEARS)
    yield [year + step for year in years for step in (-1, 0, 1)]  # "The year before" has a name.
