"""Snowflake's databases all become the one that we are connected to. That must not put one table in another's place."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ...problem import Problem
from ...runtime import names
from ...runtime.errors import AgentError
from ..entries import Entry
from .references import tables_of
from .spec_parts import parts
from .translation import stored_identifier

_OTHER_DATABASE = "If that table is in this database, pass --map-database with the other's name."


class _Use(NamedTuple):
    """A table that is named with its database."""

    database: str
    table: str
    path: str
    verified_query: int | None = None


class Databases:
    """Give it each semantic model of one `apply`, before the names of databases are taken out."""

    def __init__(self, current: str) -> None:
        self._current = current
        self._of_table: dict[str, str] = {}

    def check(self, entry: Entry, mapped: Collection[str], is_translated: bool) -> None:
        known = {name.strip().strip('"').casefold() for name in (*mapped, self._current)}
        for use in _uses(entry):
            # Translation takes every database's name out of a query, so the server cannot refuse an unknown one.
            is_lost = is_translated and use.database not in known and not use.path.endswith("base_table")
            cause = f"{use.path}: {use.database}.{use.table} is in another database"
            if not is_lost:
                self._claim(entry, use)
            elif use.verified_query is None:
                raise _problem(entry, cause, _OTHER_DATABASE)
            else:
                entry.untranslated_queries[use.verified_query] = f"{cause}; if it is here, pass --map-database"

    def _claim(self, entry: Entry, use: _Use) -> None:
        if (first := self._of_table.setdefault(use.table, use.database)) != use.database:
            cause = f"{use.path}: {first}.{use.table} and {use.database}.{use.table} would be one table here"
            remedy = "Copy one of them into another schema, and name it so. If they are one, name only one database."
            raise _problem(entry, cause, remedy)


def _problem(entry: Entry, cause: str, remedy: str) -> Problem:
    return Problem(f"{entry.source}: {entry}: {entry.with_lines(cause)}", f"{remedy} Nothing was changed.")


def _uses(entry: Entry) -> Iterator[_Use]:
    for place, table in enumerate(parts(entry.spec.get("tables"))):
        for base in parts([table.get("base_table")]):
            path = f"tables[{place}].base_table"
            if isinstance(base.get("definition"), str):
                yield from _in_query(base["definition"], f"{path}.definition")
            elif len(name := _split([base.get(key) for key in ("database", "schema", "table")])) == 3:
                yield _Use(name[0].casefold(), names.display(*name[1:]), path)
    for place, query in enumerate(parts(entry.spec.get("verified_queries"))):
        yield from _in_query(str(query.get("sql")), f"verified_queries[{place}].sql", place)


def _split(written: list[object]) -> list[str]:
    try:
        return list(names.split(".".join(str(part) for part in written if part)))
    except AgentError:
        return []  # The server names the mistake.


def _in_query(sql: str, path: str, verified_query: int | None = None) -> Iterator[_Use]:
    for table in (each for each in tables_of(sql) if each.catalog):
        name = names.display(*map(stored_identifier, table.parts[-2:]))
        yield _Use(table.catalog.casefold(), name, path, verified_query)
