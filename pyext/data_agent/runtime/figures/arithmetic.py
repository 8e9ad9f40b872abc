"""The simple arithmetic that an honest answer may have done."""

import re
from collections.abc import Iterable, Iterator
from itertools import combinations, product

from .results import Pair

_TIME = re.compile(
    r"\b(?:ms|h|hrs?|ans?|mes|(?:milli)?se[ck]\w*|min\w*|hour\w*|da(?:y|il)\w*|week\w*|month\w*|year\w*|annual\w*|quarter\w*"
    r"|stund\w+|tage?n?|woche\w*|monat\w*|jahr\w*|heure\w*|jour\w*|semai?n\w+|mois|hora\w*|d[ií]as?|meses|a[ñn]os?)\b"
    r"|\d ?[dhms]\b|[分秒時时天日週周月年]",
    re.IGNORECASE,
)
_BYTES = re.compile(r"\b[kmgt]i?[bo]\b|bytes", re.IGNORECASE)
_IMPERIAL = re.compile(
    r"\b(?:miles?|mi|mph|lbs?|pounds?|inch\w*|feet|foot|ft|gal\w*|oz|ounces?|sq|acres?)\b", re.IGNORECASE
)
_METRIC = re.compile(
    r"(?<![a-z])(?:[kcm]?[mgl]|[kmg]wh?|t|cents?|ct|ton\w*|(?:kilo|centi|milli)?(?:met|lit|gram)\w*)\b|°", re.I
)
_RATE = re.compile(r"\b(?:per|pro|par|por|every|each|cada|in|je|sur) 1[,. ]?0")
# The conversion factors that are tried when an answer mentions such a unit.
_FACTORS = {
    _TIME: (7, 12, 24, 30, 52, 60, 365, 1440, 3600, 60_000, 86_400),
    _BYTES: (1024, 1024**2, 1024**3, 1024**4, 10**9, 10**12),
    _IMPERIAL: (1.609344, 0.45359237, 2.54, 0.3048, 3.785412, 28.349523, 10.76391, 2.471054),
    _METRIC: (10,),
    _RATE: (10**4, 10**5),
}
# For an answer such as "2 hours 5 minutes": the sizes of its two units, measured in the unit of the source's number.
_TIME_PARTS = ((60, 1), (3600, 60), (1440, 60), (86_400, 3600), (24, 1), (12, 1), (365, 30))
_TIME_PARTS_OF_DAYS = ((1, 1 / 24), (1 / 24, 1 / 1440), (1 / 1440, 1 / 86_400))


def amounts(pairs: Iterable[Pair]) -> Iterator[float]:
    """The sum, difference, product and both ratios of each pair."""
    for one, other in pairs:
        yield from (one + other, one - other, one * other)
        if one and other:
            yield from (one / other, other / one)


def percentages(pairs: Iterable[Pair]) -> Iterator[float]:
    """For each pair, one as a share of the other, the change between them, and their sum and difference in points."""
    for one, other in pairs:
        # A difference of rates is in points, whether they are held as fractions or as percentages.
        if (largest := max(abs(one), abs(other))) <= 100:
            yield from (scale * (one + sign * other) for sign in (1, -1) for scale in (1, 100 if largest <= 1 else 1))
        yield from ratios([(one, other)])


def ratios(pairs: Iterable[Pair]) -> Iterator[float]:
    """For each pair, one as a percentage of the other, and the change between them."""
    for one, other in pairs:
        for part, whole in ((one, other), (other, one)):
            if whole:
                yield from (100 * part / whole, 100 * (part - whole) / whole)


def growth_rates(pairs: Iterable[Pair]) -> Iterator[float]:
    """The compound growth from the first of each pair to the second, over 2 to 10 periods."""
    factors = (other / one for one, other in pairs if one > 0 and other > 0)
    return (100 * (factor ** (1 / periods) - 1) for factor in factors for periods in range(2, 11))


def speaks_of_compounding(answer: str) -> bool:
    return bool(re.search(r"(?i)cagr|compound|annuali[sz]ed|(?:a|per) year on average|p\.a\.", answer))


def as_percentages(numbers: Iterable[float]) -> Iterator[float]:
    """Reads each number as a fraction, as basis points, as the rest of 100%, and as the change that a ratio means."""
    for number in numbers:
        if abs(number) <= 2:
            yield from (100 * number, 100 * (1 - number))
        if 0 < number < 100:
            yield from (100 - number, number / 100)


def sums(numbers: list[float]) -> Iterator[float]:
    """The sum and difference of any two numbers, and the sum of any run of neighbours."""
    yield from (one + sign * other for one, other in combinations(numbers, 2) for sign in (1, -1))
    yield from (sum(numbers[start:end]) for start, end in combinations(range(len(numbers) + 1), 2))


def with_rates(numbers: list[float]) -> Iterator[float]:
    """Each number with a tax or discount added or removed, and its small multiples."""
    for number, rate in product(numbers, (rate / 100 for rate in numbers if 0 < rate < 100)):
        yield from (number * rate, number / rate, number * (1 + rate), number * (1 - rate), number / (1 + rate))
    yield from (number * times for number in numbers if number >= 100 for times in range(2, 10))


def is_unit(following: str) -> bool:
    """Whether the words after a figure give it a unit."""
    return any(unit.search(f"0{following}") for unit in _FACTORS)


def speaks_of_rates(answer: str) -> bool:
    """Whether the answer has a phrase such as "per 1,000"."""
    return bool(_RATE.search(answer))


def conversions(numbers: Iterable[float], answer: str) -> Iterator[float]:
    """The numbers in the units that the answer mentions. Any amount may also be in cents, thousands or millions."""
    spoken = [unit for unit in _FACTORS if unit.search(answer)]
    factors = {100, 10**3, 10**6, *(factor for unit in spoken for factor in _FACTORS[unit])}
    for number in numbers:
        yield from (converted for factor in factors for converted in (number * factor, number / factor))
        for whole, part in (*_TIME_PARTS, *_TIME_PARTS_OF_DAYS) if _TIME in spoken else ():
            yield from (number // whole, number % whole / part)
        if "°" in answer:
            yield from (number * 1.8 + 32, (number - 32) / 1.8)
