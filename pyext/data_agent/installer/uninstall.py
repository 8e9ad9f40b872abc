"""Removes the product from one database."""

from contextlib import suppress
from pathlib import Path

import psycopg
from psycopg import sql

from ..problem import Problem
from . import server
from .server import Connection, value

_COUNTED = {
    "definitions": "definitions WHERE digest <> 'builtin'",
    "runs with their history": "runs",
    "of those runs, unfinished": "runs WHERE end_date IS NULL",
    "threads": "threads",
}
_SHARED_ROLES = "starts_with(rolname, 'data_agent_') AND shobj_description(oid, 'pg_authid') ~ '^(May|Internal:) '"


def losses(connection: Connection) -> list[str]:
    if not value(connection, "SELECT to_regclass('data_agent_internal.migrations')"):
        raise Problem("pg-data-agent is not installed in this database", "Check -d.")
    counts = [
        f"{what}: {value(connection, f'SELECT count(*) FROM data_agent_internal.{source}'):,}"
        for what, source in _COUNTED.items()
    ]
    dependents = connection.execute(Path(__file__).with_name("dependents.sql").read_text(encoding="utf-8"))
    return [
        *counts,
        "this database's model keys and its journal's role",
        *(f"{name}, which depends on data_agent" for (name,) in dependents),
        "if no other database uses them, the data_agent_ roles and the runtime's files",
    ]


def uninstall(connection: Connection) -> None:
    oid = value(connection, "SELECT oid FROM pg_database WHERE datname = current_database()")
    journal = f"data_agent_journal_{oid}"
    with connection.transaction():
        connection.execute("SET LOCAL lock_timeout = '20s'")
        connection.execute("DROP SCHEMA data_agent, data_agent_internal CASCADE")
        if value(connection, "SELECT to_regrole(%s)", journal):
            connection.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", [journal])
            connection.execute(f"DROP OWNED BY {journal}; DROP ROLE {journal}")
    # Another database's objects keep the roles from being dropped, and then that database needs the runtime too.
    is_last = False
    with suppress(psycopg.errors.DependentObjectsStillExist):
        roles = [
            sql.Identifier(name)
            for (name,) in connection.execute(f"SELECT rolname FROM pg_roles WHERE {_SHARED_ROLES}")
        ]
        connection.execute(sql.SQL("DROP ROLE {}").format(sql.SQL(", ").join(roles)))
        is_last = True
    server.call(connection, "remove", "" if is_last else f"database-{oid}")
