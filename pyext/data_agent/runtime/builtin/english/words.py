"""A text as words, and the English words that mean the same in every semantic model."""

import re
from enum import Enum, auto
from typing import Any

from msgspec import Struct

Phrase = tuple[str, ...]
# A symbol is a word of its own, so that >, % and - are never overlooked. Only a hyphen within a word is a space.
_TOKEN = re.compile(r"[0-9]{4}-[0-9]{2}(?:-[0-9]{2})?\b|['’]s\b|[^\W_]+|(?<=[^\W\d])(-)(?=[^\W\d])|[^\s_]")
SILENT_VERBS = {"is", "are", "was", "were", "do", "does", "did"}
_SILENT = {*SILENT_VERBS, "the", "our", "we", "please", "'s", "’s", *"\"'“”‘’"}
# They mean nothing here, but may happen to be a grade, a state or a country.
_EVERYDAY = re.compile(
    "an|me|my|us|it|its|he|she|his|her|you|they|this|that|am|be|can|will|to|as|so|if|up|any|hi|hey|yes"
    "|spring|summer|autumn|fall|winter"
)


class Role(Enum):
    # From the semantic model and its rows.
    METRIC = auto()
    FACT = auto()
    TABLE = auto()
    DIMENSION = auto()
    FILTER = auto()
    VALUE = auto()
    # From English.
    PERIOD = auto()
    NUMBER = auto()
    GRAIN = auto()
    EVERY_GRAIN = auto()
    TREND = auto()
    AGGREGATION = auto()
    COUNT = auto()
    DIFFERENT = auto()
    BY = auto()
    PER = auto()
    IN = auto()
    ALL = auto()
    AND = auto()
    OR = auto()
    COMMA = auto()
    TOP = auto()
    MOST = auto()
    HAS = auto()
    OPENER = auto()
    HOW_MUCH = auto()
    LIST = auto()
    FOLLOW = auto()
    CLOSER = auto()
    VERB = auto()
    OVERALL = auto()
    CALCULATION = auto()
    PERIOD_OVER_PERIOD = auto()


_GRAINS = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month", "quarterly": "quarter"}
_GRAINS |= {"yearly": "year", "annual": "year", "annually": "year"}
_ENGLISH: list[tuple[Role, Any, str]] = [
    *((Role.EVERY_GRAIN, grain, word) for word, grain in _GRAINS.items()),
    *((Role.GRAIN, grain, f"{grain}|{grain}s|calendar {grain}") for grain in set(_GRAINS.values())),
    (Role.TREND, True, "trend|trend of|trend in|over time"),
    (Role.AGGREGATION, "sum", "total|sum|sum of|total of"),
    (Role.AGGREGATION, "avg", "average|avg|mean|average of"),
    (Role.AGGREGATION, "median", "median|median of"),
    (Role.AGGREGATION, "max", "maximum|max|highest|largest|biggest"),
    (Role.AGGREGATION, "min", "minimum|min|lowest|smallest"),
    (Role.CALCULATION, "growth", "growth|growth rate|growth of|growth in|growth rate of|growth rate in"),
    (Role.CALCULATION, "share", "share|shares|share of|shares of|share of total|percentage of|percent of"),
    (Role.CALCULATION, "share", "percentage of total|percent of total|proportion of"),
    (Role.CALCULATION, "running", "cumulative|running total|running total of|running sum of"),
    *(
        (Role.PERIOD_OVER_PERIOD, unit, f"{unit} over {unit}|{unit} on {unit}|{short}")
        for unit, short in (("year", "yoy"), ("quarter", "qoq"), ("month", "mom"), ("week", "wow"))
    ),
    (Role.COUNT, True, "how many|number of|count of|count|total number of"),
    (Role.DIFFERENT, True, "different|distinct|unique"),
    (Role.BY, True, "by|for each|for every|in each|in every|within each|of each|from each|each"),
    (Role.BY, True, "broken down by|breakdown by|split by|grouped by|ranked by"),
    (Role.PER, True, "per"),
    (Role.IN, True, "in|for|from|of|during|on|at|with|across|within"),
    (Role.ALL, True, "all"),
    (Role.AND, True, "and|&|, and"),
    (Role.OR, True, "or|, or"),
    (Role.COMMA, True, ","),
    (Role.TOP, "desc", "top"),
    (Role.TOP, "asc", "bottom"),
    (Role.MOST, "desc", "most|highest|greatest"),
    (Role.MOST, "asc", "least|fewest|lowest"),
    (Role.HAS, True, "has|have|had|with|made|generated"),
    (Role.OPENER, True, "what|who|show|show me|show us|give me|tell me|get|find|can you|could you"),
    (Role.OPENER, True, "i want|i need|i want to know|i would like|calculate|compute|display"),
    (Role.HOW_MUCH, True, "how much"),
    (Role.LIST, True, "list|list of|which|some|some of|all"),
    (Role.FOLLOW, True, "and|what about|how about|now|same|same but"),
    (Role.CLOSER, True, "there|have|exist|make|get|earn|generate|receive"),
    (Role.VERB, True, "placed"),  # It says nothing, unless it is also a status.
    (Role.OVERALL, True, "in total|overall|altogether|combined|together"),
]
KEYWORDS: dict[Phrase, dict[Role, Any]] = {}
for _role, _meaning, _phrases in _ENGLISH:
    for _phrase in _phrases.split("|"):
        KEYWORDS.setdefault(tuple(_phrase.split()), {})[_role] = _meaning

# These change a question's meaning, so they never pass as a value of some column.
NEGATIONS = {"not", "no", "non", "never", "none", "nor", "without", "except", "excluding", "exclude", "outside", "but"}
NEGATIONS |= {"other", "besides", "minus", "t"}
COMPARISONS = {"than", "over", "under", "above", "below", "more", "less", "fewer"}
COMPARISONS |= {"vs", "versus", "compare", "compared"}
COMPARISONS |= {"change", "increase", "decrease", "difference", "percent", "percentage", *"<>=%"}


class Word(Struct):
    text: str  # In lower case.
    start: int
    end: int
    is_code: bool  # Among small letters, IS and US may be countries.

    @property
    def is_silent(self) -> bool:
        return self.text in _SILENT and not self.is_code

    @property
    def is_everyday(self) -> bool:
        return self.text in ("a", "i", "ok") or (not self.is_code and bool(_EVERYDAY.fullmatch(self.text)))


def split(text: str) -> list[Word]:
    shouts = text.isupper()
    return [
        Word(match[0].lower(), *match.span(), match[0].isupper() and not shouts)
        for match in _TOKEN.finditer(text)
        if not match[1]
    ]


def singular(word: str) -> str:
    """Good enough to make a noun and its plural equal."""
    if word == "sell":  # "How many units did we sell" asks for units sold.
        return "sold"
    if len(word) <= 2 or word.endswith(("ss", "us", "is")):
        return word
    return re.sub(r"(?<=ss|ch|sh|us)es$|(?<=x)es$|s$", "", re.sub(r"(?<=..)ies$", "y", word))


def phrase(text: str) -> Phrase:
    return tuple(singular(word.text) for word in split(text) if not word.is_silent)
