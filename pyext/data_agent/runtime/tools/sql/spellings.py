"""Finds how a table spells a text, whatever its case, accents and punctuation marks, by the folding that search uses.

The server can fold only ASCII in that way. So it compares those values itself, and sends the others to be folded here.
"""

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
           ELSE {{may_match}} END
"""
# Greek, Cyrillic, Hebrew, Arabic, Indic, Thai, kana, Chinese and Korean letters, none of which folds to ASCII.
_NO_OTHER_SCRIPT = (
    r"value OPERATOR(pg_catalog.!~) "
    r"E'[\\u0391-\\u0481\\u05d0-\\u05ea\\u0621-\\u063f\\u0900-\\u0e7f\\u3041-\\u30ff\\u4e00-\\u9fff\\uac00-\\ud7a3]'"
)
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
        may_match=_NO_OTHER_SCRIPT if all(map(str.isascii, folded)) else "true",
    )
    for row in spi.stream(candidates, list(folded)):
        if fold(row["value"]) in folded:
            yield row["place"], row["value"]


def meant(text: str, values: Iterable[str]) -> list[str]:
    """The values that spell the text. Where a table has both Peña and Pena, each name means only itself."""
    alike = [value for value in values if fold(value) == fold(text)]
    return [value for value in alike if normalise(value) == normalise(text)] or alike
