"""Ranks a large schema's tables for a question: by their own words, and by those of the tables that they join."""

import hashlib
import heapq
import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from ...backend import spi
from . import catalog, ranking
from .ranking import Scores
from .tables import Listed

# What a match passes on to the tables one join away, from how many tables for each term, and how far.
PASSED_ON = 0.6
SOURCES = 40
JOINS = 2
# A table or a column name that joins more tables than this says less and less about each of them.
CROWD = 12
LEADERS = 3
_KEY = re.compile(r"(.+?)_?(?:id|key|code|no|number|name)")


class _Outline(Struct, array_like=True, gc=False):
    comment: str
    columns: list[str]
    column_comments: str
    targets: list[int]


class Finder:
    def __init__(self, tables: list[Listed], outlines: list[_Outline]) -> None:
        self._tables = tables
        self._index = ranking.Index(
            [
                (table.name, 3),
                (table.schema, 0.5),
                (outline.comment, 2),
                (" ".join(outline.columns), 3),
                (outline.column_comments, 2),
            ]
            for table, outline in zip(tables, outlines, strict=True)
        )
        places = {table.oid: place for place, table in enumerate(tables)}
        self._targets = [[places[oid] for oid in outline.targets if oid in places] for outline in outlines]
        declared = ((place, target) for place, targets in enumerate(self._targets) for target in targets)
        joined: list[set[int]] = [set() for _ in tables]
        for one, other in (*declared, *_likely_joins(tables, outlines)):
            if one != other:
                joined[one].add(other)
                joined[other].add(one)
        self._joined = [tuple(sorted(others)) for others in joined]
        self._openness = [min(1, CROWD / (len(others) or 1)) for others in joined]

    def _spread(self, scores: Scores) -> Scores:
        """A linking table holds none of the question's words, but lies between tables that do."""
        reached = scores
        for _ in range(JOINS):
            sources = heapq.nlargest(SOURCES, reached.items(), key=lambda pair: pair[1])
            reached = {}
            for source, score in sources:
                for other in self._joined[source]:
                    passed = score * PASSED_ON * min(self._openness[source], self._openness[other])
                    if passed > scores.get(other, 0):
                        scores[other] = reached[other] = passed
        return scores

    def best(self, question: str) -> list[Listed]:
        matches = self._index.matches(question)
        # However well its neighbourhood does, the best matches come first, with the tables that their keys lead to.
        leaders = ranking.ordered(matches)[:LEADERS]
        leaders += [target for leader in leaders for target in self._targets[leader][:CROWD]]
        ranked = ranking.ordered(map(self._spread, matches))
        return [
            self._tables[place] for place in dict.fromkeys([*leaders[:LEADERS], *ranked[:CROWD], *leaders, *ranked])
        ]


def _likely_joins(tables: list[Listed], outlines: list[_Outline]) -> Iterator[tuple[int, int]]:
    """Views and warehouses declare no foreign keys. There, `order_id` leads to `orders` and to other `order_id`s."""
    named: dict[tuple[str, str], int] = {}
    holders: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for place, (table, outline) in enumerate(zip(tables, outlines, strict=True)):
        name = table.name.lower()
        for singular in (re.sub("ies$", "y", name), name.removesuffix("es"), name.removesuffix("s")):
            named.setdefault((table.schema, singular), place)
        for column in outline.columns:
            holders[table.schema, column].append(place)
    spi.tick()
    for (schema, column), places in holders.items():
        if key := _KEY.fullmatch(column.lower()):
            if (target := named.get((schema, key[1]))) is not None:
                yield from ((place, target) for place in places)
            elif len(places) <= CROWD:
                yield from ((one, other) for one in places for other in places if one < other)


# Any catalog change, even a temporary table, empties the catalog's cache. A finder is costly to build, so it is kept
# by what it was built from, and roles that may read the same things share one.
_built: catalog.Recent[Finder] = catalog.Recent(4)


def of(tables: list[Listed], oids: str) -> Finder:
    text = spi.value(spi.statement(__file__, "outline"), oids).encode()
    digest = hashlib.blake2b(text + msgspec.json.encode(tables)).digest()
    return _built.get(digest, lambda: Finder(tables, msgspec.json.decode(text, type=list[_Outline])))
