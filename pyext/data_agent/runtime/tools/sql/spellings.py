"""Finds how a table spells a text, whatever its case, accents and punctuation marks, by the folding that search uses.

The server can fold only ASCII in that way. So it compares those values itself, and sends the others to be folded here.
"""

import string
from collections.abc import Collection, Iterable, Iterator

from ...backend import spi
from ...indexing.folding import fold, normalise

# These run on the caller's search path, so they qualify every name. `value` must have the collation "C".
IS_ASCII = r"value OPERATOR(pg_catalog.!~) E'[^\\x01-\\x7f]'"
_CANDIDATES = f"""
SELECT DISTINCT place, value FROM ({{sql}}
) AS sample ({{cells}}), LATERAL (VALUES {{pairs}}) AS cell (place, value)
WHERE CASE WHEN pg_catalog.octet_length(value) OPERATOR(pg_catalog.>) {{longest}} THEN false
           WHEN {IS_ASCII} THEN pg_catalog.lower(value) OPERATOR(pg_catalog.=) ANY ($1)
           ELSE value OPERATOR(pg_catalog.!~) $2 END
"""
# Greek, Cyrillic, Hebrew, Arabic, Indic, Thai, kana, Chinese and Korean letters, none of which folds to ASCII.
_OTHER_SCRIPTS = r"\u0391-\u0481\u05d0-\u05ea\u0621-\u063f\u0900-\u0e7f\u3041-\u30ff\u4e00-\u9fff\uac00-\ud7a3"
# An accent, a full-width form or an invisible character makes a value longer than its folded form.
_MOST_BYTES_FOR_ONE = 4


def matching(sql: str, columns: int, folded: Collection[str]) -> Iterator[tuple[int, str]]:
    """The values of a guarded query that fold to one of these texts, each with its column's place.

    Read them inside Caller.reading.
    """
    places = range(columns)
    candidates = _CANDIDATES.format(
        sql=sql,
        cells=", ".join(f"c{place}" for place in places),
        pairs=", ".join(f'({place}, c{place}::pg_catalog.text COLLATE pg_catalog."C")' for place in places),
        longest=_MOST_BYTES_FOR_ONE * max(len(text.encode()) for text in folded),
    )
    for row in spi.stream(candidates, list(folded), _foreign_to("".join(folded))):
        if fold(row["value"]) in folded:
            yield row["place"], row["value"]


def _foreign_to(text: str) -> str:
    """A pattern for characters that cannot fold to any in the text. It keeps most values from being sent at all."""
    absent = "".join(each for each in string.ascii_letters + string.digits if each.lower() not in text)
    # The control character keeps the brackets from being empty.
    return rf"[\u0001{absent}{_OTHER_SCRIPTS if text.isascii() else ''}]"


def meant(text: str, values: Iterable[str]) -> list[str]:
    """The values that spell the text. Where a table has both Peña and Pena, each name means only itself."""
    alike = [value for value in values if fold(value) == fold(text)]
    return [value for value in alike if normalise(value) == normalise(text)] or alike
