"""Installs or upgrades.

The order of the steps matters. New files go into new folders, and the schema changes in one transaction at the end, so
the release that is running keeps working until that commits, and also if any step fails.
"""

import base64
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from ..database import Connection, connect, value
from ..problem import Problem
from . import bundles, leftovers, schema, server

# An arbitrary key. Advisory locks are per database, so this queues the installs of one database.
_INSTALL_LOCK = 0x646174615F6167
# The search path that a new session gets in this database. SHOW would give our own session's, which its role or its
# client may have set.
_SEARCH_PATH = """
SELECT current_database(), coalesce(
  (SELECT substr(item, length('search_path=') + 1)
   FROM pg_db_role_setting LEFT JOIN pg_database ON oid = setdatabase, unnest(setconfig) AS item
   WHERE setrole = 0 AND starts_with(item, 'search_path=') AND coalesce(datname = current_database(), true)
   ORDER BY setdatabase DESC LIMIT 1),
  (SELECT setting FROM pg_file_settings WHERE lower(name) = 'search_path' ORDER BY seqno DESC LIMIT 1),
  (SELECT boot_val FROM pg_settings WHERE name = 'search_path'))
"""
Report = Callable[[str], None]


def install(
    dsn: str,
    report: Report = lambda step: None,
    wheels: Path | None = None,
    search_path: bool = False,
    primary: str | None = None,
) -> None:
    """`wheels` is a folder to take the server's libraries from, and `search_path` adds our schema to the database's.

    `primary` is for a standby: the DSN of its primary, from which the journal's password is copied.
    """
    with connect(dsn) as connection:
        server.require_tested(connection)
        server.prepare(connection)
        connection.execute("SELECT pg_advisory_lock(%s)", [_INSTALL_LOCK])
        schema.pending_migrations(connection)
        if value(connection, "SELECT pg_is_in_recovery()"):
            _install_on_standby(connection, report, wheels, primary)
        else:
            _install_on_primary(connection, report, wheels, search_path)
    report("Testing the installation")
    with connect(dsn) as connection:
        connection.execute("SELECT data_agent_internal.call('installation.smoke_test')")


def _journal_step(connection: Connection, step: str, *arguments: object) -> Any:
    """Runs one function of runtime/journal/setup.py in the server."""
    return server.call(connection, "journal", bundles.names(), step, arguments)


def _send_files(connection: Connection, report: Report, wheels: Path | None) -> None:
    """Sends the libraries and the runtime, unless the server already has these versions of them."""
    facts = server.python_of(connection)
    for name, what, pack in (
        (
            bundles.wheels_name(bundles.LIBRARIES),
            "libraries",
            partial(bundles.wheels, bundles.LIBRARIES, facts, wheels),
        ),
        (bundles.wheels_name(bundles.NUMPY), "library NumPy", partial(bundles.wheels, bundles.NUMPY, facts, wheels)),
        (bundles.runtime_name(), "runtime", bundles.runtime),
    ):
        if (folder := bundles.folder(name, facts)) not in facts["folders"]:
            report(f"Sending the {what} for Python {'.'.join(map(str, facts['python']))}")
            server.call(connection, "unpack", folder, base64.b64encode(pack()).decode())


def set_up_journal(connection: Connection) -> str:
    """Gives this database's journal a role that can log in, and returns that role.

    The journal connects by itself and sees only what is committed, so this must not be called in a transaction.
    """
    role: str = _journal_step(connection, "create_login")
    _journal_step(connection, "prove_login", None)
    return role


def _install_on_primary(connection: Connection, report: Report, wheels: Path | None, search_path: bool) -> None:
    connection.execute("CREATE EXTENSION IF NOT EXISTS plpython3u")
    _send_files(connection, report, wheels)
    report("Setting up the roles")
    schema.create_roles(connection)
    journal = set_up_journal(connection)
    report("Updating the schema")

    def update() -> None:
        schema.apply(connection)
        if prefixes := list(schema.old_search_indexes(connection)):
            report("Converting the search indexes, which blocks writes to their tables")
            connection.execute("SELECT data_agent_internal.call('search.upgrade', VARIADIC %s::text[])", [prefixes])
        leftovers.record_folders(connection, journal)
        if search_path:
            _append_search_path(connection)

    server.change(connection, update)


def _install_on_standby(connection: Connection, report: Report, wheels: Path | None, primary: str | None) -> None:
    if not schema.is_current(connection):
        raise Problem("this is a standby, and its primary lacks this release", "Install on the primary first.")
    _send_files(connection, report, wheels)
    login = None
    if primary:
        with connect(primary) as upstream:
            server.prepare(upstream)
            address = psycopg.conninfo.make_conninfo(host=upstream.info.host, port=upstream.info.port)
            _journal_step(upstream, "create_login")
            login = _journal_step(upstream, "stored_login") | {"primary": address}
    _journal_step(connection, "prove_login", login)


def _append_search_path(connection: Connection) -> None:
    database, path = connection.execute(_SEARCH_PATH).fetchall()[0]
    if "data_agent" not in (part.strip(' "') for part in path.split(",")):
        appended = f"{path}, data_agent" if path.strip(' "') else "data_agent"
        connection.execute("SELECT set_config('search_path', %s, true)", [appended])
        connection.execute(sql.SQL("ALTER DATABASE {} SET search_path FROM CURRENT").format(sql.Identifier(database)))
