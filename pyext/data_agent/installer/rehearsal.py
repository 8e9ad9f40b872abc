"""install --dry-run: does the work in a transaction, lists it, and rolls it back."""

from pathlib import Path

from ..database import Connection, value
from . import bundles, schema, server

_ROLES = "SELECT rolname FROM pg_roles WHERE starts_with(rolname, 'data_agent_') ORDER BY 1"


def plan(connection: Connection) -> dict[str, list[str]]:
    """What an install would create, under a heading for each sort of thing."""
    server.require_tested(connection)
    server.prepare(connection)
    return server.change(connection, lambda: _rehearse(connection), rehearse=True)


def _marked(name: str, exists: bool) -> str:
    return f"{name} (exists)" if exists else name


def _rehearse(connection: Connection) -> dict[str, list[str]]:
    migrations = [path.name for path in schema.pending_migrations(connection)]
    database_oid = value(connection, "SELECT oid FROM pg_database WHERE datname = current_database()")
    grants, searched = [], []
    existing = {name for (name,) in connection.execute(_ROLES)}
    roles = existing
    if not value(connection, "SELECT pg_is_in_recovery()"):
        connection.execute("CREATE EXTENSION IF NOT EXISTS plpython3u")
        schema.create_roles(connection)
        schema.apply(connection)
        searched = sorted({table for table in schema.old_search_indexes(connection).values() if table})
        roles = {name for (name,) in connection.execute(_ROLES)} | {f"data_agent_journal_{database_oid}"}
        listed = connection.execute(Path(__file__).with_name("privileges.sql").read_text(encoding="utf-8"))
        grants = [grant for (grant,) in listed]
    facts = server.python_of(connection)
    folders = [bundles.folder(name, facts) for name in bundles.names()]
    folders.append(f"database-{database_oid}")
    return {
        "Roles": [_marked(role, role in existing) for role in sorted(roles)],
        "Migrations": migrations,
        **({"Tables that cannot be written while their search indexes are converted": searched} if searched else {}),
        "Grants (the routines for models, keys, limits and retention also check for data_agent_admin)": grants,
        "Files": [_marked(f"{facts['root']}/{folder}", folder in facts["folders"]) for folder in folders],
    }
