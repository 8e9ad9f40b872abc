"""Finds the figures in a text, and what each may mean in any locale."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import count

from msgspec import Struct

_SPACES = " \u00a0\u202f\u2009"
_NUMBER = (
    rf"\d{{1,3}}(?:[{_SPACES}'’]\d{{3}})+(?:[.,]\d+)?(?!\d)"  # 1 234,56 and 1'234.56
    r"|\d+(?:[.,]\d+)*(?:[eE][-+]?\d{1,2}(?!\w))?|(?<![\w.])\.\d+"
)
# The words that multiply a figure, by their factor. A billion is 1e9 or 1e12, depending on the language.
_SCALES = {
    (1e3,): r"[kK千]|(?i:thousand|tsd|tausend|mille|mil|mila)",
    (1e4,): r"[万萬만]",
    (1e5,): r"L|LPA|(?i:lakhs?|lacs?)|लाख",
    (1e6,): r"[mM]|MM|百万|(?i:mn|mio|mln|mi|mill?i[oó]n\w*|mill[oó]n\w*|milh[õã]\w+|miljoen)",
    (1e7,): r"千万|(?i:crores?|cr)|करोड़",
    (1e8,): r"[亿億억]",
    (1e9,): r"[bB]|(?i:bn|mrd|mds?|mill?iard\w*|miljard|mil millones|bilh[õã]\w+)",
    (1e9, 1e12): r"(?i:bill[ioó]+n\w*)",
    (1e12,): r"[T兆]|(?i:tn|trillion)",
}
_SCALE = "|".join(f"(?P<scale{place}>{words})" for place, words in enumerate(_SCALES.values()))
_PERCENT = (
    r"[%％]|ポイント|个百分点|(?P<tenths>[成割])"
    r"|(?i:(?P<basis>basis ?p|bps?\b)|per ?cent|pct|pp\b|prozent|pour ?cent"
    r"|por ?cie?nto|procent|points?\b|pts\b|punt|pont)"
)
_POINTS = re.compile("po[in]|pts|punt|ポ|b", re.IGNORECASE)
_TEENS = ["eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_UNITS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_WORDS = {word: 11 + place for place, word in enumerate(_TEENS)} | {
    f"{tens}{unit}": 20 + 10 * place + more
    for place, tens in enumerate(_TENS)
    for more, unit in enumerate(["", *(f"-{unit}" for unit in _UNITS)])
}
# An answer's "one" or "two" is rarely a claim, but a document's may support its "1" or "2".
_SMALL_WORDS = {word: float(1 + place) for place, word in enumerate([*_UNITS, "ten"])}
_SMALL_WORD = re.compile(rf"\b(?:{'|'.join(_SMALL_WORDS)})\b", re.IGNORECASE | re.ASCII)
_MULTIPLES = {
    "twice": (2.0,),
    "doubl": (2.0,),
    "tripl": (3.0,),
    "half": (0.5,),
    "third": (1 / 3, 2 / 3),
    "quarters": (0.75,),
    "a quarter": (0.25,),
    "dozen": (12.0,),
}
_VERSION = re.compile(r"\b(\d{1,4}\.\d{1,4})\.\d")
_HAN_NUMBER = re.compile("[〇零一二三四五六七八九十百千万萬亿億]{1,20}(?!分之)")
_SPELT = rf"\b(?ai:{'|'.join(_TEENS)}|(?:{'|'.join(_TENS)})(?:-(?:{'|'.join(_UNITS)}))?)\b"
_FIGURE = re.compile(
    r"(?P<myriads>\d+[亿億억] ?\d[\d,]*[万萬만](?:\d[千천]|\d[\d,]*\d)?|\d+[万萬만] ?(?:\d[千천]|\d[\d,]*\d))"
    rf"|(?P<digits>{_NUMBER}|{_SPELT})"
    rf"(?:[{_SPACES}]?(?:{_SCALE})(?![A-Za-zÀ-ÿ千万]))?(?:[{_SPACES}*]*(?P<percent>{_PERCENT}))?"
)
# As in "from 1.2 to 1.6 million".
_SHARED_SCALE = re.compile(rf"\D{{1,8}}(?:{_NUMBER}) ?(?:{_SCALE})\b")
# Words that mark the figure after them as approximate.
_HEDGE = re.compile(
    r"[~≈<>≥≤约約近超]|およそ|\b(about|around|roughly|approx\w*|nearly|almost|over|under|above|below|than|least|most|some"
    r"|close|shy|short|between|within|zwischen|entre"
    r"|exceed\w*|rund|etwa|ca|circa|cerca|knapp|fast|gut|über|unter|als|ungefähr|environ|près|presque|plus|moins"
    r"|un[oa]s|casi|más|menos|aprox\w*|alrededor|quase|mais|quasi|oltre|ongeveer|bijna|ruim)\b",
    re.IGNORECASE,
)
# In English, German, French, Spanish, Portuguese, Italian and Dutch.
_MONTH = (
    r"(?i:jan(?:uar[yi]?|vier|eiro)?|enero|gennaio|feb(?:ruar[yi]?|rero|braio)?|f[ée]v(?:rier|ereiro)?|m[aä]r(?:ch|[zsç]o?)?"
    r"|maart|a[pbv]r(?:ile?)?|ma(?:yo?|io?|ggio)|mei|jun(?:[ei]|[ih]o)?|juin|giugno|jul(?:[yi]|[ih]o)?|juillet|luglio"
    r"|aug(?:ust(?:us)?)?|août|agosto|sep(?:t(?:i?embre|ember)?)?|set+embr[oe]|o[ck]t(?:ober|[ou]bre)?|ottobre|outubro"
    r"|nov(?:i?embr[eo]|ember)?|d[eéi][cz](?:i?embr[eo]|ember)?)\b\.?"
)
_TABLE_ROW = re.compile(r"^[ \t]*\|[ *]*(\d{1,3})[ *.]*(?=\|)", re.MULTILINE)
# These hold digits that state no quantity.
_NO_FIGURE = re.compile(
    r"```sql.*?(?:```|\Z)|https?://\S+|^[ \t>#*]*\(?\d{1,3}[.)][ *]+(?=\w)|\[\^?\d{1,3}\]"
    r"|(?<![\w.,])\d+(?:st|nd|rd|th|er|e|º|ª)\b|[#第]\d+"
    r"|(?<!\w)(?!(?:EUR|USD|GBP|CHF|JPY|INR|CNY|Rs)\d)[A-Za-z_]+-?\d\w*(?:[.-]\d\w*)*"  # Q1, SKU-8841 and v2.1
    r"|\b\d{1,2}(?::\d\d){1,2}(?:\.\d+)?|\b\d{1,2} ?(?:[ap]\.?m\b|[AP]\.?M\b|h ?\d\d\b|Uhr)"  # Times of day.
    r"|\+\d{1,3}[ .-]\(?\d[\d ()-]{6,14}\d\b(?![.,]\d)|\(?\b\d{3}\)?[ -]\d{3}-\d{4}\b"  # Telephone numbers.
    r"|(?<![\d.,])(?<!\d[ \u00a0\u202f'’])0\d+(?:[ ./-]\d{2,8})*"  # No quantity starts with a zero.
    r"|\b\d\d? ?[-–] ?\d\d? ?[ap]\.?m\b|\b\d\d?\.(?:er|º|ª)|\b[0-3]?\d/[0-3]?\d/\d\d\b"
    r"|(?:out of|von|sur|sobre|/) ?(?:5|10|100)\b(?![.,]?\d)"
    r"|(?<!\w)['’]\d\d\b|\b24/7\b|\b(?:per|pro|par|por|every|each|cada|in|je) 1(?:[,. ]?0)+\b(?![.,]\d)"
    r"|\b\d\d?\.\d\d ?(?:[ap]m|Uhr)\b"
    # A month's first or last day only marks a period, and needs no source.
    rf"|\b(?:0?1|2[89]|3[01])\.? (?:de )?(?={_MONTH})|\b{_MONTH} (?:0?1|2[89]|3[01])\b(?![.,]?\d)"
    r"|\d{1,2}月(?:\d{1,2}日)?",
    re.DOTALL | re.MULTILINE,
)
_DATE = re.compile(r"\b(?:(\d{4})[-/.][01]?\d[-/.][0-3]?\d|[0-3]?\d[-/.][0-3]?\d[-/.](\d{4})|(\d{4})-[01]\d)(?![\d])")
# Tolerances, in units of a figure's last digit. The first allows rounding, with a tie going either way. The second also
# allows cutting digits off, and stops short of the next number.
_HALF, _UNDER_ONE = 0.5001, 0.9999


class Meaning(Struct, frozen=True):
    """One way to read a figure."""

    value: float
    # How far the exact number may be from it.
    tolerance: float


class Figure(Struct):
    text: str
    meanings: list[Meaning]
    is_percent: bool = False
    # What it stands for if its separators are not those of one number, as in "3,5" or "2 400".
    parts: "list[Figure]" = []
    # The text right after it, which may name its unit.
    following: str = ""
    # A percentage that is written in points, which may also be those of a score.
    is_in_points: bool = False


def _values(digits: str) -> Iterator[tuple[float, int]]:
    """Each value that the digits can have, with its decimal places. 1,234 and 1.234 can each be read in two ways."""
    if digits.lower() in _WORDS:
        yield _WORDS[digits.lower()], 0
        return
    plain, _, exponent = re.sub(rf"[{_SPACES}'’]", "", digits.lower()).partition("e")
    power = int(exponent or 0)
    for point, comma in (".,", ",."):
        whole, _, fraction = plain.partition(point)
        is_grouped = comma not in whole or re.fullmatch(rf"[1-9]\d{{0,2}}(\{comma}\d{{2,3}})*\{comma}\d{{3}}", whole)
        if is_grouped and (fraction.isdecimal() or not fraction):
            yield float(f"{whole.replace(comma, '') or 0}.{fraction}e{power}"), len(fraction) - power


def _meanings(digits: str, scales: tuple[float, ...], is_hedged: bool) -> list[Meaning]:
    meanings: list[Meaning] = []
    for value, places in dict.fromkeys(_values(digits) if len(digits) < 60 else ()):
        unit = 10.0**-places
        # Models often cut decimals off instead of rounding them.
        tolerance = unit * (_UNDER_ONE if is_hedged or places > 0 else _HALF)
        if not places and value:
            significant = str(int(value)).rstrip("0")
            rounded_to = 10.0 ** (len(str(int(value))) - len(significant))
            if is_hedged:
                tolerance = max(unit, min(rounded_to, value / 4)) * _UNDER_ONE
            elif value >= 100 and len(significant) > 1:
                tolerance = rounded_to * _HALF
        meanings += (Meaning(value * scale, tolerance * scale) for scale in scales)
    return meanings


def _scales_of(match: re.Match[str]) -> tuple[float, ...]:
    return next((scales for place, scales in enumerate(_SCALES) if match[f"scale{place}"]), (1.0,))


def _figure(match: re.Match[str]) -> Figure:
    is_hedged = bool(_HEDGE.search(match.string, max(0, match.start() - 24), match.start()))
    is_hedged = is_hedged or match.string.startswith(("+", "多", "余", "以上", "左右"), match.end())
    if myriads := match["myriads"]:
        sizes = dict.fromkeys("亿億억", 1e8) | dict.fromkeys("万萬만", 1e4) | {"千": 1e3, "천": 1e3, "": 1.0}
        pieces = [
            (float(part[:30]), sizes[size]) for part, size in re.findall(r"(\d+)(\D?)", re.sub("[, ]", "", myriads))
        ]
        total = sum(part * size for part, size in pieces)
        return Figure(myriads, _meanings(f"{total / pieces[-1][1]:.0f}", (pieces[-1][1],), is_hedged))
    digits = match["digits"]
    place = next((place for place in range(len(_SCALES)) if match[f"scale{place}"]), None)
    scales = _scales_of(match)
    if place is not None and re.fullmatch("[A-Za-z]|mi", match[f"scale{place}"]):  # It may be metres, litres or bytes.
        scales += (1.0,)
    elif place is None and (shared := _SHARED_SCALE.match(match.string, match.end())):
        scales += _scales_of(shared)
    if match["basis"]:
        scales = (0.01, 1.0)
    elif match["tenths"]:
        scales = (10.0, 1.0)
    pieces_of = re.split(rf"[,{_SPACES}]", digits) if digits.count(".") < 2 else re.split(r"\D+", digits)
    parts = [Figure(part, _meanings(part, (1.0,), False)) for part in pieces_of] if len(pieces_of) > 1 else []
    meanings = _meanings(digits, scales, is_hedged)
    is_list = not meanings or " " in digits
    text = digits if place is None else match.string[match.start() : match.end(f"scale{place}")]
    following, percent = match.string[match.end() : match.end() + 16], match["percent"] or ""
    return Figure(text, meanings, bool(percent), parts if is_list else [], following, bool(_POINTS.match(percent)))


def _in_ascii(text: str) -> str:
    """The text with the digits of other scripts replaced by 0 to 9."""
    return text if text.isascii() else re.sub(r"(?![0-9])\d", lambda digit: str(unicodedata.digit(digit[0])), text)


def stated(answer: str) -> Iterator[Figure]:
    """The quantities that an answer states. Of a date in digits, that is its year."""
    text = _DATE.sub(lambda date: f";{date[1] or date[2] or date[3]};", _in_ascii(answer))
    ranks = count(1)  # A first column that runs 1, 2, 3 only numbers the rows.
    text = _TABLE_ROW.sub(lambda cell: "|" if int(cell[1]) == next(ranks) else cell[0], text)
    return map(_figure, _FIGURE.finditer(_NO_FIGURE.sub(";", text)))


def numbers(text: str) -> list[float]:
    """Every number that a source may be read to hold. It accepts more than `stated`, which reads answers."""
    found = [_figure(match) for match in _FIGURE.finditer(_in_ascii(text))]
    in_digits = [meaning.value for figure in found for each in (figure, *figure.parts) for meaning in each.meanings]
    in_digits += map(float, _VERSION.findall(text))
    spelt = [share for word, shares in _MULTIPLES.items() if word in text.lower() for share in shares]
    spelt += [_SMALL_WORDS[word.lower()] for word in _SMALL_WORD.findall(text)]
    return list(dict.fromkeys([*in_digits, *spelt, *map(_han_number, _HAN_NUMBER.findall(text))]))


def _han_number(numerals: str) -> float:
    total = group = digit = 0.0
    for value in map(unicodedata.numeric, numerals):
        if value >= 10_000:
            total, group, digit = total + ((group + digit) or 1) * value, 0, 0
        elif value >= 10:
            group, digit = group + (digit or 1) * value, 0
        else:
            digit = 10 * digit + value
    return total + group + digit
