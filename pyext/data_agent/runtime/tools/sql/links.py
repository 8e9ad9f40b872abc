"""How tables join: by their foreign keys, and where none is declared, by the names of their columns."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from os.path import commonprefix

from . import ranking
from .describing import Column, Key, Table
from .ranking import singulars

# Each table to join, with its condition.
Path = list[tuple[Table, str]]

LIKELY = "likely"
# A column's name that says what it identifies, and then that it is a key.
KEY_NAME = re.compile(r"(.+?)_?(?:id|key|code|no|number|name)")
_BARE_KEYS = ("id", "key", "code", "no", "number", "name")
_KINDS = {
    "number": re.compile(r"(small|big)?int|numeric"),
    "text": re.compile(r"text|character|citext"),
}
MOST_JOINS = 3


@lru_cache(maxsize=4096)
def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _kind(column: Column) -> str:
    return next((kind for kind, types in _KINDS.items() if types.match(column.type)), column.type)


def _abbreviates(column: str, table: str) -> bool:
    """As `custid` does `customers`."""
    return column.endswith("id") and table.startswith(column.removesuffix("id"))


def _owner(candidates: list[tuple[Table, Column]]) -> tuple[Table, Column] | None:
    """The only one, or `orders` where `orders` and `order_lines` both have an `order_id`."""
    shortest = min(candidates, key=lambda each: len(each[0].bare_name))
    stems = tuple(singulars(shortest[0].bare_name))
    return shortest if all(table.bare_name.startswith(stems) for table, _ in candidates) else None


def _aliases(table: Table, prefix: str) -> Iterator[tuple[str, Column]]:
    """The names by which other tables would refer to it, each with the column that they mean."""
    name = _letters(table.bare_name)
    subjects = singulars(name) | singulars(name.removeprefix(prefix))
    primary = next((key.columns for key in table.keys if key.kind == "p"), None)
    if primary and len(primary) > 1:
        return
    own_prefix = commonprefix([column.name for column in table.columns]).rpartition("_")[0]  # noqa: RUF071
    for column in table.columns:
        spelt = _letters(column.name)
        if primary and column.name not in primary:
            continue
        if primary or spelt == "id":  # Whatever it calls its key, others may call it `order_id`.
            yield from ((subject + end, column) for subject in subjects for end in {"id", spelt} & {*_BARE_KEYS})
        if (key := KEY_NAME.fullmatch(spelt)) and (primary or key[1] in subjects or _abbreviates(spelt, name)):
            unprefixed = (spelt.removeprefix(start) for start in ("", prefix, _letters(own_prefix)))
            yield from ((each, column) for each in set(unprefixed) if each not in _BARE_KEYS)


@lru_cache(maxsize=4096)
def _endings(column: str, own_prefix: str) -> list[str]:
    """A role or the table's own prefix may come first, as in `first_payer_id`. But `passport_id` is no `port_id`."""
    parts = ranking.words(column)
    whole_words = ["".join(parts[start:]) for start in range(max(1, len(parts) - 1))]
    return [_letters(column), *whole_words, _letters(column).removeprefix(own_prefix)]


def infer(tables: list[Table]) -> None:
    """Adds a likely key wherever a column is named after one other table's key, and has its type."""
    schemas: defaultdict[str, list[Table]] = defaultdict(list)
    for table in tables:
        schemas[table.parts[0]].append(table)
    for together in schemas.values():
        prefix = commonprefix([_letters(table.bare_name) for table in together])  # noqa: RUF071
        targets: defaultdict[str, dict[int, tuple[Table, Column]]] = defaultdict(dict)
        for table in together:
            for alias, column in _aliases(table, prefix):
                targets[alias][table.oid] = table, column
        owners = {alias: _owner(list(candidates.values())) for alias, candidates in targets.items()}
        for table in together:
            own_prefix = _letters(commonprefix([column.name.strip('"') for column in table.columns]))  # noqa: RUF071
            declared = {name for key in table.keys if key.kind == "f" for name in key.columns}
            for column in (each for each in table.columns if each.name not in declared):
                endings = _endings(column.name, own_prefix)
                target, theirs = next((owners[end] for end in endings if end in owners), None) or (table, column)
                if target is not table and _kind(column) == _kind(theirs):
                    table.keys.append(Key(LIKELY, [column.name], target.oid, target.name, theirs.name))


def subject(tables: list[Table], table: Table, column: Column) -> tuple[int, str] | None:
    """The table and column whose values a key holds, at the end of its chain. None for a column that is no key."""
    keys = {
        (each.oid, key.columns[0]): (key.target_oid, key.target_columns)
        for each in tables
        for key in each.keys
        if key.target_columns and len(key.columns) == 1
    }
    held = table.oid, column.name
    for _ in range(MOST_JOINS):
        held = keys.get(held, held)
    return held if held in keys.values() else None


def parents(tables: list[Table], table: Table | None, alias: str) -> list[tuple[Table, str]]:
    """The tables that it refers to, each with the join's condition."""
    by_oid = {each.oid: each for each in tables}
    return [
        (target, _condition(alias, key.columns, target.spelt_name, key.target_columns.split(", ")))
        for key in (table.keys if table else ())
        if key.target_columns and (target := by_oid.get(key.target_oid))
    ]


def namesakes(tables: list[Table], table: Table | None, alias: str) -> list[tuple[Table, str]]:
    """The other tables that share a column with it that is named like a key, such as city_name, with that condition."""
    return [
        (other, _condition(alias, [column.name], other.spelt_name, [column.name]))
        for column in (table.columns if table else ())
        if KEY_NAME.fullmatch(_letters(column.name)) and _letters(column.name) not in _BARE_KEYS
        for other in tables
        if other is not table
        and any((each.name, _kind(each)) == (column.name, _kind(column)) for each in other.columns)
    ]


def paths(tables: list[Table], starts: dict[int, str], goal: Table, goal_alias: str) -> list[Path]:
    """The shortest ways to a table from any of those in a query, which are given with their aliases."""
    by_oid = {table.oid: table for table in tables}
    ways: defaultdict[int, list[tuple[int, list[str], list[str]]]] = defaultdict(list)
    for table in tables:
        for key in table.keys:
            if key.target_columns and key.target_oid in by_oid:
                theirs = key.target_columns.split(", ")
                ways[table.oid].append((key.target_oid, key.columns, theirs))
                ways[key.target_oid].append((table.oid, theirs, key.columns))
    aliases = {table.oid: table.spelt_name for table in tables} | {goal.oid: goal_alias} | starts
    reached: dict[int, list[Path]] = {oid: [[]] for oid in starts}
    latest = dict(reached)
    for _ in range(MOST_JOINS):
        further: defaultdict[int, list[Path]] = defaultdict(list)
        for oid, so_far in latest.items():
            for other, ours, theirs in ways[oid]:
                if other not in reached:
                    step = by_oid[other], _condition(aliases[other], theirs, aliases[oid], ours)
                    further[other] += ([*path, step] for path in so_far[:2])
        if goal.oid in further:
            return further[goal.oid]
        reached |= further
        latest = further
    return []


def _condition(left: str, ours: list[str], right: str, theirs: list[str]) -> str:
    return " AND ".join(f"{left}.{one} = {right}.{other}" for one, other in zip(ours, theirs, strict=False))
