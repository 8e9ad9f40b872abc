"""Creates or replaces the definitions in some files: all of them or none, each after what it refers to."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psycopg

from ..database import Connection, value
from ..problem import Problem
from ..runtime import names
from ..runtime.errors import AgentError
from . import ordering, reading, storing
from .entries import Entry

# A grant to a role that has since been dropped can be neither revoked nor made again.
EXISTING_ROLES = "SELECT rolname::text FROM pg_catalog.pg_roles UNION ALL SELECT 'public'"
_ABOUT_SQL = re.compile(r"function .* does not exist|operator does not exist|syntax error")
_AFTER_TRANSLATION = (
    "Where Snowflake's SQL has no translation, rewrite it in SQL that both databases have, or compute it in a view."
)
_OTHER_DATABASE = "If its tables are in this database, pass --map-database with that name."

Listener = Callable[[str], None]


@dataclass
class Change:
    kind: str
    name: str
    action: str  # created, replaced or unchanged
    granted: list[str] = field(default_factory=list)
    revoked: list[str] = field(default_factory=list)
    enabled: bool | None = None  # None when that stayed as it was.
    notices: list[str] = field(default_factory=list)


def apply_files(
    connection: Connection,
    paths: Iterable[Path],
    *,
    name: str | None = None,
    map_databases: Collection[str] = (),
    dialect: str | None = None,
    dry_run: bool = False,
    warn: Listener = lambda warning: None,
    skip: Listener = lambda statement: None,
) -> list[Change]:
    """Paths may be folders. It works in one transaction, or in a savepoint of the caller's."""
    found = reading.read(paths, name, warn, skip)
    if map_databases or dialect or any(entry.is_from_script for entry in found.entries):
        # sqlglot is slow to import, so these wait until they are needed.
        from .mapping import drop_databases
        from .snowflake.databases import Databases

        databases = Databases(connection.info.dbname)
        for entry in found.entries:
            mapped = [*map_databases, *found.databases] if entry.is_from_script else map_databases
            if entry.kind == "semantic_model":
                databases.check(entry, mapped, is_translated=bool(dialect) or entry.is_from_script)
            if mapped:
                drop_databases(entry, mapped)
    with connection.transaction(force_rollback=dry_run):
        _qualify(connection, found.entries)
        for entry in found.entries:
            if entry.kind == "semantic_model" and (dialect or entry.is_from_script):
                _translate(connection, entry, warn)
        return _apply_all(connection, ordering.in_order(found.entries), warn)


def _qualify(connection: Connection, found: list[Entry]) -> None:
    """Writes each name in full and in one spelling, so that two entries for one definition are noticed."""
    current_schema, database = connection.execute("SELECT current_schema(), current_database()").fetchall()[0]
    seen: dict[tuple[str, str], Entry] = {}
    for entry in found:
        if entry.kind == "model":
            key = entry.name.strip()
            key = key[1:-1] if key.startswith('"') else names.fold(key)
        else:
            try:
                schema, name = names.parse(entry.name, database)
            except AgentError as error:
                raise Problem(f"{entry.source}: {error.message}", error.hint) from None
            key = entry.name = names.display(*filter(None, [schema or current_schema, name]))
        namespace = "agent" if entry.kind == "team" else entry.kind  # Agents and teams share their names.
        first = seen.setdefault((namespace, key), entry)
        if first is not entry:
            raise Problem(f"{entry.name} is defined twice: in {first.source} and in {entry.source}", "Keep one.")


def _translate(connection: Connection, entry: Entry, warn: Listener) -> None:
    from .dialect import translate_semantic_model
    from .snowflake import time_dimensions
    from .snowflake.catalog import Catalog

    catalog = Catalog(connection, own_schema=names.split(entry.name)[:-1])
    if entry.needs_time_dimensions:
        time_dimensions.mark(entry.spec, catalog)
    entry.spec, gaps = translate_semantic_model(entry.spec, catalog)
    entry.is_translated = True
    mistakes = []
    for gap in gaps:
        if query := re.match(r"verified_queries\[(\d+)\]", gap.path):
            if gap.is_whole:
                entry.untranslated_queries[int(query[1])] = str(gap)
        elif gap.is_whole and entry.is_from_script:
            mistakes.append(f"{entry.source}: {entry}: {entry.with_lines(str(gap))}")
        else:  # It is sent as it is, since a YAML file may mix in PostgreSQL's own SQL.
            warn(f"{entry.source}: not translated: {entry.with_lines(str(gap))}")
    if mistakes:
        raise Problem("\n".join(mistakes), "Correct it and try again. Nothing was changed.")


def _apply_all(connection: Connection, ordered: list[Entry], warn: Listener) -> list[Change]:
    """Reports every mistake of the first kind that has any. Later kinds might fail only because of those."""
    changes, mistakes, remedy = [], [], ""
    failed_kind = None
    for entry in ordered:
        if failed_kind not in (None, entry.kind):
            break
        try:
            with connection.transaction():
                changes.append(_apply(connection, entry, warn))
            continue
        except storing.Refused as refusal:
            message, hint = refusal.message, refusal.hint
        except psycopg.Error as error:
            if not error.diag.message_hint:  # It is not about this entry, since our own errors all have a remedy.
                raise
            message, hint = error.diag.message_primary or "", error.diag.message_hint
        mistakes.append(f"{entry.source}: {entry}: {entry.with_lines(message)}")
        failed_kind, remedy = entry.kind, remedy or _remedy(entry, message, hint)
    if mistakes:
        raise Problem("\n".join(mistakes), f"{remedy} Nothing was changed.")
    return changes


def _remedy(entry: Entry, message: str, hint: str) -> str:
    """The server knows neither this command's options, nor that it was sent a translation."""
    if "but this is database" in message:
        return _OTHER_DATABASE
    if entry.is_translated and _ABOUT_SQL.search(message):
        return _AFTER_TRANSLATION
    return hint


def _describe(connection: Connection, entry: Entry) -> Any:
    try:
        with connection.transaction():
            return value(connection, "SELECT data_agent.describe(%s, %s)", entry.kind, entry.name)
    except psycopg.errors.UndefinedObject:
        return None


def _has_lost_its_table(connection: Connection, service: Entry) -> bool:
    try:
        with connection.transaction():
            connection.execute("SELECT FROM data_agent.search(%s, '', 1)", [service.name])  # It calls no model.
    except psycopg.DatabaseError as error:  # A disabled service fails too, but with another hint.
        return "replace => true" in (error.diag.message_hint or "")
    return False


def _apply(connection: Connection, entry: Entry, warn: Listener) -> Change:
    before = _describe(connection, entry)
    change = Change(entry.kind, entry.name, "replaced" if before else "created")
    is_search_service = entry.kind == "search_service"
    if before and entry.if_not_exists:
        change.action = "unchanged"
        change.notices = ["it exists, and the statement says IF NOT EXISTS"]
    elif (
        is_search_service and before and before.get("spec") == entry.spec and not _has_lost_its_table(connection, entry)
    ):
        change.action = "unchanged"  # Storing it again would lose its embeddings.
    else:
        # An unchanged spec is stored again too, because that checks it against today's tables.
        stored, change.notices = storing.store(connection, entry, warn)
        if before and before.get("spec") == stored and not is_search_service:
            change.action = "unchanged"
    was_enabled = before["enabled"] if before else True
    if entry.enabled not in (None, was_enabled):
        connection.execute("SELECT data_agent.set_enabled(%s, %s, %s)", [entry.kind, entry.name, entry.enabled])
        change.enabled = entry.enabled
    if entry.grants is not None:
        had = set(before["grants"] if before else ())
        has = _set_grants(connection, entry, had, set(entry.grants))
        change.granted, change.revoked = sorted(has - had), sorted(had - has)
    return change


def _set_grants(connection: Connection, entry: Entry, had: set[str], wanted: set[str]) -> set[str]:
    """Returns the roles that now have a grant, as the server spells them."""
    revocable = f"SELECT ARRAY(SELECT unnest(%s::text[]) INTERSECT ({EXISTING_ROLES}))"
    for role in value(connection, revocable, list(had - wanted)):
        connection.execute("SELECT data_agent.revoke_usage(%s, %s, %s)", [entry.kind, entry.name, role])
    for role in sorted(wanted - had):
        connection.execute("SELECT data_agent.grant_usage(%s, %s, %s)", [entry.kind, entry.name, role])
    return set(_describe(connection, entry)["grants"])
