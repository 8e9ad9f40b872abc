"""The stored values that a question names. They are read as the caller, so privileges and row security apply."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from heapq import nsmallest

from ...backend.caller import Caller
from ...errors import AgentError
from ...indexing.folding import fold, normalise
from . import ranking, spellings
from .describing import Table, literal

# This comes before every question's first model call, so it looks only at the start of a few tables, and briefly.
SECONDS = 0.25
MOST_TABLES = 12
MOST_COLUMNS = 40
MOST_ROWS = 10_000
MOST_VALUES = 10
QUESTION_CHARACTERS = 1000
LONGEST_PHRASE = 5
_STORED_KINDS = ("r", "p", "m")  # Tables, partitioned tables and materialized views.
_WORD = re.compile(r"[\w\u0300-\u036f]+(?:[-.@&/][\w\u0300-\u036f]+)*")
_QUOTED = re.compile(r"""(?<!\w)["'`“‘«„]([^"'`“”‘’«»]{1,100})["'`”’»“](?!\w)""")
_SENTENCE_START = re.compile(r"(?:^|[.?!:\n])\W*$")


def phrases(question: str, is_thorough: bool) -> list[str]:
    """What could be a value, folded. Unless thorough, only what is quoted or has a capital in mid-sentence."""
    text = question[:QUESTION_CHARACTERS]
    words = list(_WORD.finditer(text))
    found = {fold(quoted) for quoted in _QUOTED.findall(text)}
    starts = [
        place
        for place, word in enumerate(words)
        if is_thorough
        or word[0][1:] != word[0][1:].lower()
        or (word[0][0].isupper() and not _SENTENCE_START.search(text, max(0, word.start() - 5), word.start()))
    ]
    stems = ranking.stems(words[place][0].lower() for place in starts) if starts else {}
    for place in starts:
        first = words[place]
        found.update(fold(text[first.start() : last.end()]) for last in words[place + 1 : place + LONGEST_PHRASE])
        # Alone, "in" is a word and "IN" may be India.
        if len(first[0]) > 1 and not first[0].isdigit() and (stems[first[0].lower()] or first[0].isupper()):
            found.add(fold(first[0]))
    return sorted(found.union(*map(ranking.singulars, (phrase for phrase in found if len(phrase) > 3))))


def _is_part(phrase: str, other: str) -> bool:
    return phrase != other and f" {phrase} " in f" {other} "


def note_on_values(
    question: str, wanted: list[str], tables: list[Table], caller: Caller, guarded: Callable[[str], str]
) -> str:
    """A line for the model on each of the wanted phrases that is a stored value, with the columns that hold it."""
    deadline = time.monotonic() + SECONDS
    found: dict[str, list[str]] = {}
    # Reading a view or a foreign table can cost anything.
    for table in [each for each in tables if each.kind in _STORED_KINDS][:MOST_TABLES]:
        columns = [column.name for column in table.columns if column.is_text][:MOST_COLUMNS]
        if not columns or (seconds := deadline - time.monotonic()) <= 0:
            continue
        with suppress(AgentError):  # It is only a help, and the model's own query will meet any real error.
            sql = guarded(f"SELECT {', '.join(columns)} FROM {table.name} LIMIT {MOST_ROWS}")
            with caller.reading(seconds):
                for place, value in nsmallest(MOST_VALUES, spellings.matching(sql, len(columns), set(wanted))):
                    found.setdefault(value, []).append(f"{table.short_name}.{columns[place]}")
    # If the question says "New York", it does not also name the value "York".
    whole = [value for value in found if not any(_is_part(fold(value), fold(other)) for other in found)]
    # Nor does it name "Peña" if it says "Pena", and the table has that too.
    as_typed = [value for value in whole if normalise(value) in normalise(question[:QUESTION_CHARACTERS])]
    whole = [value for value in whole if value in as_typed or fold(value) not in map(fold, as_typed)]
    # A small model filters on whatever it is told of. So a common word is mentioned only if the table spells it
    # differently, and if it is not a word of the schema: "payment" may be both a table and another table's value.
    schema_names = [name for table in tables for name in (table.bare_name, *(each.name for each in table.columns))]
    schema_words = set().union(*map(ranking.singulars, ranking.words(" ".join(schema_names) if whole else "")))
    quoted_or_capitalised = phrases(question, is_thorough=False) if whole else []
    whole = [
        value
        for value in whole
        if fold(value) in quoted_or_capitalised or (value not in question and fold(value) not in schema_words)
    ]
    longest = sorted(whole, key=len, reverse=True)[:MOST_VALUES]
    lines = [f"{literal(value)} is a value of {' and '.join(found[value][:3])}." for value in longest]
    return "\n".join(lines)
