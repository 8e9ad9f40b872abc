"""Which of an answer's figures nothing in the conversation supports."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain, combinations, product
from typing import Any

from ..backend import spi
from . import arithmetic, reading
from .percentages import Rates
from .reading import Figure, Meaning
from .results import MAX_COMBINED, Pair, ResultNumbers

# Arithmetic is tried only on this many of the latest results.
MAX_RESULTS = 12
# Several steps of arithmetic give so many numbers that an invented figure may match one by chance. Such a match counts
# only if its estimated chance is below this.
MAX_CHANCE = 0.4
# How many times an answer may build on figures that it has itself stated.
MAX_STEPS = 3
# The chance of a match is estimated from how many numbers lie within this fraction of the figure.
_NEIGHBOURHOOD = 0.25
# A long answer is read in pieces, so that a cancel is noticed. They end at a line where they can.
_PIECE = re.compile(r".{1,50000}(?:\n|\Z)|.{1,50000}", re.DOTALL)
_YEARS = range(1900, 2100)


class _NumberSet:
    """Sorted numbers to look figures up in. With `max_chance`, a match does not count where they lie too densely."""

    def __init__(self, numbers: Iterable[float], max_chance: float | None = None) -> None:
        # Signs are left out, since a fall of 5 is a change of -5.
        self._sorted = sorted({float(f"{abs(number):.13g}") for number in numbers if abs(number) < 1e300})
        self._max_chance = max_chance

    def _count(self, middle: float, reach: float) -> int:
        return bisect_right(self._sorted, middle + reach) - bisect_left(self._sorted, middle - reach)

    def matches(self, figure: Figure) -> bool:
        for meaning in figure.meanings:
            if self._count(meaning.value, max(meaning.tolerance, meaning.value * 1e-12)):
                reach = max(meaning.value * _NEIGHBOURHOOD, 4 * meaning.tolerance, 1e-300)
                chance = (self._count(meaning.value, reach) - 1) * meaning.tolerance / reach
                if self._max_chance is None or chance < self._max_chance:
                    return True
        return bool(figure.parts) and all(map(self.matches, figure.parts))


def _unmatched(
    figures: list[Figure], plain: Iterable[float], percentages: Iterable[float], max_chance: float | None = None
) -> list[Figure]:
    """The figures that match no number. A percentage is looked for in `percentages`, and any other in `plain`."""
    needed = {each.is_percent for each in figures}
    sets = {is_percent: _NumberSet(percentages if is_percent else plain, max_chance) for is_percent in needed}
    unmatched = [each for each in figures if not sets[each.is_percent].matches(each)]
    if unmatched:  # More work follows, so the server gets a chance to notice a cancel.
        spi.tick()
    return unmatched


def unsupported(answer: str, results: list[Any], messages: list[str], instructions: list[str], today: str) -> list[str]:
    """The figures in the answer that have no source.

    `results` are the tools' results as the model read them, and `messages` are the conversation's. `instructions`
    starts with the agent's own.
    """
    if not (figures := _stated(answer)):
        return []
    latest_first = [ResultNumbers(result, today) for result in reversed(results)]
    doubted = _untraced(answer, figures, latest_first, messages, instructions, today)
    doubted += _out_by_a_hundred(figures, latest_first, messages, instructions)
    return list(dict.fromkeys(f"{each.text}%" if each.is_percent else each.text for each in doubted))


def _out_by_a_hundred(
    figures: list[Figure], results: list[ResultNumbers], messages: list[str], instructions: list[str]
) -> list[Figure]:
    """The percentages that a result gives only if a fraction is taken for a percentage, or the reverse."""
    if not (figures := [each for each in figures if each.is_percent and not each.is_in_points]):
        return []
    rates = Rates(results, messages)
    wrong = _NumberSet(rates.wrong)
    if not (suspects := [each for each in figures if wrong.matches(_to_a_tenth(each))]):
        return []
    texts = [*messages, *instructions, *(text for each in results for text in each.texts)]
    written = _values(each for text in texts for each in _stated(text) if each.is_percent)
    pairs = [pair for each in results[:MAX_RESULTS] for pair in each.pairs]
    return _unmatched(suspects, (), chain([100], rates.right, written, arithmetic.ratios(pairs)))


def _to_a_tenth(figure: Figure) -> Figure:
    """Otherwise 1% would be taken for a rounding of any fraction over a half."""
    return Figure(figure.text, [Meaning(each.value, min(each.tolerance, 0.1)) for each in figure.meanings])


def _untraced(
    answer: str,
    figures: list[Figure],
    latest_first: list[ResultNumbers],
    messages: list[str],
    instructions: list[str],
    today: str,
) -> list[Figure]:
    """Figures are first looked for as they stand, and those that remain are compared with ever longer arithmetic."""
    unmatched = figures
    for literals in _literal_numbers(latest_first, [*reversed(messages), *instructions], today):
        as_percentages = chain([100], literals, (100 * number for number in literals))
        if not (unmatched := _unmatched(unmatched, literals, as_percentages)):
            return []

    recent = latest_first[:MAX_RESULTS]
    totals = [number for each in recent for number in (*each.totals, *each.spans)]
    # Any whole number up to the number of rows may be a count of some of them.
    counts = range(max((each.row_count for each in recent), default=-1) + 1)
    pairs = [pair for each in recent for pair in each.pairs]
    # The numbers that an answer is most likely to work with.
    prompts = messages[-1:] + instructions[:1]
    given = [number for text in prompts for number in reading.numbers(text[:4000])[:MAX_COMBINED]]
    first = [number for each in recent for number in each.literals[: 2 * MAX_COMBINED]][: 4 * MAX_COMBINED]
    near = list({*first, *totals[: 2 * MAX_COMBINED], *given})
    rates = [*totals, *arithmetic.percentages(pairs), *arithmetic.as_percentages(near)]
    rates += (
        100 * rows / each.row_count for each in recent for rows in range(1, min(each.row_count, 2 * MAX_COMBINED))
    )
    rates += arithmetic.growth_rates(pairs[: 4 * MAX_COMBINED]) if arithmetic.speaks_of_compounding(answer) else ()
    unmatched = _unmatched(unmatched, (*counts, *totals, *arithmetic.amounts(pairs)), rates)
    unmatched = _unmatched(unmatched, (number for each in recent[:2] for number in each.combined), (), MAX_CHANCE)
    unmatched = _not_derived(unmatched, near, list({*first, *given}), pairs[: 4 * MAX_COMBINED], answer)

    # An answer may also work on from figures that it has stated, as in a total and then a share of that total.
    for _ in range(MAX_STEPS):
        unmatched_ids = {id(each) for each in unmatched}
        supported = [each for each in figures if id(each) not in unmatched_ids][: 2 * MAX_COMBINED]
        amounts, rates = (_values(each for each in supported if each.is_percent == kind) for kind in (False, True))
        pairs = list(combinations(amounts, 2))
        points = list(arithmetic.sums(rates))
        plain = chain(arithmetic.amounts(pairs), arithmetic.sums(amounts), points)
        unmatched = _unmatched(unmatched, plain, chain(arithmetic.percentages(pairs), points))
        with_sources = list(product(amounts, near))[: MAX_COMBINED**2]
        unmatched = _not_derived(unmatched, amounts, [*amounts, *rates], with_sources, answer)
        if len(unmatched) == len(unmatched_ids):
            break
    return unmatched


def _not_derived(
    unmatched: list[Figure], numbers: list[float], operands: list[float], pairs: list[Pair], answer: str
) -> list[Figure]:
    """The figures left after trying other units for `numbers`, one operation on `pairs`, and two on `operands`."""
    if not unmatched:
        return unmatched
    steps = list(arithmetic.amounts([*pairs[: 2 * MAX_COMBINED], *combinations(operands[:MAX_COMBINED], 2)]))
    converted = _NumberSet(arithmetic.conversions([*numbers, *arithmetic.amounts(pairs[: 2 * MAX_COMBINED])], answer))
    has_rates = arithmetic.speaks_of_rates(answer)
    unmatched = [
        each
        for each in unmatched
        if not ((has_rates or arithmetic.is_unit(each.following)) and converted.matches(each))
    ]
    operands = operands[: 2 * MAX_COMBINED]
    for some in (pairs, list(combinations(operands, 2)), list(product(steps, operands[:MAX_COMBINED]))):
        unmatched = _unmatched(unmatched, arithmetic.amounts(some), arithmetic.percentages(some), MAX_CHANCE)
    unmatched = _unmatched(unmatched, arithmetic.conversions(numbers, answer), (), MAX_CHANCE)
    return _unmatched(unmatched, arithmetic.with_rates(operands), (), MAX_CHANCE)


def _stated(answer: str) -> list[Figure]:
    """The answer's distinct figures."""
    figures: dict[tuple[str, bool], Figure] = {}
    for place, piece in enumerate(_PIECE.findall(answer)):
        if place > 0:
            spi.tick()
        figures.update(((each.text, each.is_percent), each) for each in reading.stated(piece))
    return list(figures.values())


def _values(figures: Iterable[Figure]) -> list[float]:
    return list(dict.fromkeys(meaning.value for figure in figures for meaning in figure.meanings))


def _literal_numbers(results: list[ResultNumbers], texts: list[str], today: str) -> Iterator[list[float]]:
    """The numbers that stand in the conversation, a source at a time, so that most answers need only the first."""
    years = {int(today[:4])}
    for literals in chain(
        (each.literals for each in results),
        (reading.numbers(piece) for text in texts for piece in _PIECE.findall(text)),
    ):
        yield literals
        years.update(int(number) for number in literals if number % 1 == 0 and int(number) in _YEARS)
    # An answer may name the year before or after one that was mentioned.
    yield [year + step for year in years for step in (-1, 0, 1)]
