"""A tool's tables as one caller may see them: all of them where they fit, and otherwise those that a question needs."""

import weakref
from collections.abc import Collection, Container
from typing import TYPE_CHECKING

from ...backend import spi
from ...backend.caller import Caller
from . import catalog, describing, tables
from .describing import BRIEF, FULL, Detail, fitting, size
from .parsing import Name
from .tables import Listed, Pattern

if TYPE_CHECKING:
    from .finder import Finder

# No column's line is shorter, and few are shorter than the usual one.
_LEAST_COLUMN_BYTES, _USUAL_COLUMN_BYTES = 10, 16
_MOST_NAMES = 300
_COMMENTS = """
SELECT count(*) || '/' || coalesce(sum(hashtid(ctid) # hashtext(xmin::text)), 0)
FROM pg_description WHERE objoid = ANY ((SELECT $1::oid[])::oid[])
"""


class _Listing:
    def __init__(self, patterns: tuple[Pattern, ...]) -> None:
        self.tables = [table for table in tables.matching(patterns) if table.is_readable]
        self.offered = {table.oid for table in self.tables}
        self.oids = describing.oid_array(self.tables)
        self.width = sum(table.width for table in self.tables)


class Schema:
    def __init__(self, listing: _Listing, room: int) -> None:
        self._listing = listing
        self._room = room
        self._finder: weakref.ref[Finder] | None = None
        self.tables = listing.tables
        # The same for every question, so that providers' caches hit. None when the tables do not fit.
        self.description = self._all(FULL)
        self.is_complete = self.description is not None
        if not self.is_complete:
            self.description = self._all(BRIEF)

    def _all(self, detail: Detail) -> str | None:
        if self._listing.width * _LEAST_COLUMN_BYTES > self._room:
            return None
        found = describing.read(self.tables, self._listing.offered, detail)
        text = "\n".join(describing.whole(table, detail) for table in found)
        return text if size(text) <= self._room else None

    def best(self, question: str) -> list[Listed]:
        from . import finder

        if not (found := self._finder and self._finder()):
            found = finder.of(self.tables, self._listing.oids)
            self._finder = weakref.ref(found)  # That module decides how many stay in memory.
        return found.best(question)

    def named(self, wanted: Collection[Name]) -> list[Listed]:
        searched = self.tables if wanted else []
        return [each for each in searched if (each.name,) in wanted or (each.schema, each.name) in wanted]

    def describe(self, wanted: list[Listed], question: str, room: int, detail: Detail) -> dict[int, str]:
        """By oid, as many as there is room for. No table takes more than a quarter of a room that others want."""
        share = room // min(4, len(wanted) or 1)
        candidates, left = [], room
        for table in wanted:
            if left <= 0:
                break
            candidates.append(table)
            left -= min(share // 2, (table.width + 1) * _USUAL_COLUMN_BYTES)
        found = describing.read(candidates, self._listing.offered, detail)
        texts = {describing.within(table, detail, share, question): table.oid for table in found}
        return {texts[text]: text for text in fitting(texts, room)}

    def excerpt(self, question: str, first: list[Listed]) -> list[str]:
        """The best tables with their columns, and then the names of the next."""
        best = [*first, *(table for table in self.best(question)[: 2 * _MOST_NAMES] if table not in first)]
        for_names = self._room // 12
        # Where nothing matches, a few tables show the model what words the schema uses.
        described = self.describe(best or self.tables[:4], question, self._room - for_names, BRIEF)
        lead = "Other tables include: "
        rest = names_of([*best[:_MOST_NAMES], *self.tables[:_MOST_NAMES]], described, for_names - size(lead))
        return [*described.values(), lead + ", ".join(rest)] if rest else [*described.values()]


def names_of(candidates: list[Listed], described: Container[int], room: int) -> list[str]:
    return fitting(
        dict.fromkeys(str(table) for table in candidates[: 2 * _MOST_NAMES] if table.oid not in described), room
    )


def load(caller: Caller, patterns: tuple[Pattern, ...], room: int) -> Schema:
    listing = catalog.remembered(caller, ("listing", patterns), lambda: _Listing(patterns))
    comments = spi.value(_COMMENTS, listing.oids)
    return catalog.remembered(caller, ("schema", patterns, room, comments), lambda: Schema(listing, room))
