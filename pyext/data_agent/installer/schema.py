"""Brings the schemas up to date, in the caller's transaction."""

import hashlib
from pathlib import Path

from ..database import Connection, value
from ..problem import Problem
from ..runtime.kinds.registry import KINDS
from . import bundles

SQL = bundles.PACKAGE / "sql"
# Only an index of storage format 1 has a table of this name.
_OLD_SEARCH_INDEXES = """
SELECT prefix, (data_agent_internal.search_source(prefix)).relation::regclass::text
FROM pg_class, left(relname, -length('_postings')) AS prefix
WHERE relnamespace = 'data_agent_internal'::regnamespace AND relname ~ '^search_[0-9a-f]+_postings$'
"""


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _hash(path: Path) -> str:
    return hashlib.sha256(_text(path).encode()).hexdigest()


def pending_migrations(connection: Connection) -> list[Path]:
    """The migrations still to apply. Raises if the database holds one that this release lacks or has changed."""
    shipped = {path.name: path for path in sorted((SQL / "migrations").glob("*.sql"))}
    if not value(connection, "SELECT to_regclass('data_agent_internal.migrations')"):
        if value(connection, "SELECT to_regnamespace('data_agent')"):
            raise Problem('this database has a schema "data_agent" that is not ours', "Rename or drop it first.")
        return list(shipped.values())
    applied = dict(connection.execute("SELECT name, sha256 FROM data_agent_internal.migrations").fetchall())
    for name, digest in applied.items():
        if name not in shipped:
            raise Problem(
                f"this database is newer than this release: it has migration {name}", "Upgrade pg-data-agent."
            )
        if _hash(shipped[name]) != digest:
            raise Problem(f"migration {name} was edited after it was applied", "Install from an unchanged release.")
    return [path for name, path in shipped.items() if name not in applied]


def is_current(connection: Connection) -> bool:
    """Whether exactly this release is installed.

    It looks at the function that loads the runtime, because only a superuser can read the table of migrations.
    """
    source = value(connection, "SELECT prosrc FROM pg_proc WHERE oid = to_regproc('data_agent_internal.python')")
    return bundles.runtime_name() in (source or "")


def create_roles(connection: Connection) -> None:
    connection.execute(_text(SQL / "roles.sql"))


def _list_kinds(connection: Connection) -> None:
    """The scripts make functions and views for each kind of definition that they find in pg_temp.kinds."""
    connection.execute(
        "CREATE TEMPORARY TABLE kinds (name text, view text, name_column text, has_schema boolean) ON COMMIT DROP"
    )
    rows = [(name, kind.view, kind.name_column, kind.has_schema) for name, kind in KINDS.items()]
    connection.cursor().executemany("INSERT INTO pg_temp.kinds VALUES (%s, %s, %s, %s)", rows)


def apply(connection: Connection) -> None:
    _list_kinds(connection)
    for path in pending_migrations(connection):
        connection.execute(_text(path))
        connection.execute("INSERT INTO data_agent_internal.migrations VALUES (%s, %s)", [path.name, _hash(path)])
    for folder in ("internal", "api", "views"):
        for path in sorted((SQL / folder).glob("*.sql")):
            text = _text(path).replace("{{runtime}}", bundles.runtime_name())
            text = text.replace("{{folders}}", repr(bundles.names()))
            connection.execute(text.replace("{{indexing}}", bundles.indexing_source()))
    for path in sorted(SQL.glob("grants*.sql")):
        connection.execute(_text(path))
    connection.execute("CALL data_agent_internal.retire_stale_roles()")


def old_search_indexes(connection: Connection) -> dict[str, str | None]:
    """After `apply`, the prefix of each search index that is still to be converted, with its table if it has one."""
    return dict(connection.execute(_OLD_SEARCH_INDEXES).fetchall())
