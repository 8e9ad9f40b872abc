"""The client's connection."""

from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from .problem import Problem

Connection = psycopg.Connection[Any]


def connect(dsn: str, database: str | None = None) -> Connection:
    """`dsn` may be a bare database name, as psql takes it. `database` beats the one in it."""
    try:
        options = conninfo_to_dict(dsn) if "=" in dsn or "://" in dsn else {"dbname": dsn or None}
    except psycopg.ProgrammingError:  # libpq would quote the part that it cannot read, which is often the password.
        raise Problem(
            "the connection string is malformed, or has an unknown option",
            "Write 'host=... dbname=... user=...' with single quotes around a value that holds a space, "
            "or postgresql://user:password@host/dbname with symbols percent-encoded.",
        ) from None
    options = {"fallback_application_name": "data-agent", **options, "client_encoding": "UTF8"}
    if database:
        options["dbname"] = database
    connection = psycopg.connect(make_conninfo("", **options), autocommit=True)
    # psycopg reads no other style of date, and the order of day and month in input stays. The rest are the defaults.
    connection.execute("SET DateStyle = ISO; SET quote_all_identifiers = off; SET array_nulls = on")
    return connection


def value(connection: Connection, query: str, *arguments: object) -> Any:
    row = connection.execute(query, arguments or None).fetchone()
    return row[0] if row else None
