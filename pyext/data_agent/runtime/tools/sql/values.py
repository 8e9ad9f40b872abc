"""The real spelling of a value. It is read from the table as the caller, so privileges and row security apply."""

import time
from collections.abc import Iterable
from contextlib import suppress
from heapq import nsmallest
from itertools import islice
from typing import Protocol

from ...backend import spi
from ...backend.caller import Caller
from ...errors import AgentError
from ...indexing.folding import fold
from . import spellings
from .describing import Column, Table, literal
from .ranking import words

CHARACTERS = 200
CANDIDATES = 200
HINT_SECONDS = 2
MOST_HINTS = 4
_MOST_PIECES = 24
# The distinct values are narrowed down by the pieces of the text that each holds. The server does that for the values
# that it can fold, and sends all the others. This runs on the caller's search path, so it qualifies every name.
_CANDIDATES = """
WITH different AS MATERIALIZED (
  SELECT value, {is_ascii} AS is_ascii, pg_catalog.lower(value) AS lowered FROM (
    SELECT DISTINCT data_agent_internal.first_characters(pg_catalog.concat(value), {characters})
                    COLLATE pg_catalog."C" AS value
    FROM ({sql}
    ) AS asked (value) WHERE pg_catalog.num_nonnulls(value)::pg_catalog.bool) AS shortened
)
(SELECT value FROM different WHERE is_ascii ORDER BY {shared} DESC, pg_catalog.length(value), value LIMIT {most})
UNION ALL SELECT value FROM different WHERE NOT is_ascii
"""
_HOLDS = "pg_catalog.strpos(lowered, ${})::pg_catalog.bool::pg_catalog.int4"


class GuardedTables(Protocol):
    """What a lookup needs of a SQL tool."""

    @property
    def caller(self) -> Caller: ...

    @property
    def seconds(self) -> float: ...

    def guarded(self, sql: str) -> str: ...


def closest(tool: GuardedTables, select_sql: str, text: str, seconds: float, most: int = 10) -> list[str]:
    """Of the values that a SELECT of one column gives, those most like the text, best first."""
    from difflib import SequenceMatcher

    text = text.strip()[:CHARACTERS]
    folded = fold(text)
    # A misspelt text still shares most of its pieces of three letters with the value. A short one needs shorter pieces.
    length = min(3, max(1, (len(folded) + 1) // 2))
    pieces = list(dict.fromkeys(folded[start : start + length] for start in range(len(folded) - length + 1)))
    pieces = [folded, *pieces[:: len(pieces) // _MOST_PIECES + 1]]
    shared = " OPERATOR(pg_catalog.+) ".join(map(_HOLDS.format, range(1, len(pieces) + 1)))
    sql = _CANDIDATES.format(
        sql=tool.guarded(select_sql), is_ascii=spellings.IS_ASCII, characters=CHARACTERS, shared=shared, most=CANDIDATES
    )

    def by_shared_pieces(value: str) -> tuple[int, int, str]:
        return -sum(map(fold(value).__contains__, pieces)), len(value), value

    with tool.caller.reading(min(tool.seconds, seconds)):
        candidates = nsmallest(CANDIDATES, (row["value"] for row in spi.stream(sql, *pieces)), key=by_shared_pieces)
    wanted = " ".join(words(folded))
    meant = spellings.meant(text, candidates)

    def likeness(value: str) -> tuple[bool, bool, float]:
        plain = " ".join(words(fold(value)))
        initials = "".join(word[0] for word in plain.split())
        contained = wanted in plain or wanted == initials or plain == "".join(word[0] for word in wanted.split())
        ratio = SequenceMatcher(None, wanted, plain).ratio()
        return value == text, value in meant, ratio + 0.5 if contained else ratio

    return sorted(candidates, key=likeness, reverse=True)[:most]


def near_misses(
    tool: GuardedTables, tested: Iterable[tuple[Table, Column, str]], seconds: float
) -> tuple[str, dict[str, dict[str, str]]]:
    """A hint with the values most like each text that its column lacks.

    Also, by column, the stored spelling of each text that differs from it only in what folding removes.
    """
    deadline = time.monotonic() + min(seconds, HINT_SECONDS)
    hints = []
    as_stored: dict[str, dict[str, str]] = {}
    for table, column, text in islice(tested, MOST_HINTS):
        if (left := deadline - time.monotonic()) <= 0:
            break
        bare = text.strip("%")
        is_pattern = bare != text
        with suppress(AgentError):  # The query itself succeeded, and its result stands.
            near = closest(tool, f"SELECT {column.name} FROM {table.name}", bare, left, most=5)
            if near and not any(bare in value if is_pattern else bare == value for value in near):
                listed = ", ".join(map(literal, near))
                hints.append(f"{table.short_name}.{column.name} has no {literal(text)}. Its nearest values: {listed}.")
                if len(same := spellings.meant(bare, near)) == 1:
                    as_stored.setdefault(f"{table.name}.{column.name}", {})[text] = text.replace(bare, same[0])
    if hints:
        hints.append("Query again if one of these is meant.")
    return " ".join(hints), as_stored
