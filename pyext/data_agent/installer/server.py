"""The server as the installer reaches it: through one superuser connection."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from psycopg import sql

from ..database import Connection, value
from ..problem import Problem
from ..versions import NEWEST_POSTGRES, OLDEST_GLIBC, OLDEST_POSTGRES, OLDEST_PYTHON

LOCK_ATTEMPTS = 10
Result = TypeVar("Result")

# A DO block takes no arguments and returns nothing, so both go through a setting. That works on a standby too.
_CALL = """
import json
request = json.loads(plpy.execute("SELECT current_setting('data_agent.message') AS m")[0]["m"])
scope = {"__name__": "remote"}
exec(request["source"], scope)
try:
    shared = [GD] if request["function"] == "journal" else []
    reply = {"result": scope[request["function"]](*shared, *request["arguments"])}
except Exception as error:
    reply = {"cause": str(error), "remedy": getattr(error, "hint", "")}
plpy.execute(plpy.prepare("SELECT set_config('data_agent.message', $1, true)", ["text"]), [json.dumps(reply)])
"""
# These keep the libraries and the journal's password out of logs and statistics, and override any of the installing
# role's own settings that would change what our scripts do.
_SETTINGS = """
SET search_path = pg_catalog, pg_temp; SET log_statement = none; SET log_min_duration_statement = -1;
SET log_parameter_max_length = 0; SET log_parameter_max_length_on_error = 0; SET statement_timeout = 0;
SET client_min_messages = warning; SET password_encryption = 'scram-sha-256'; SET standard_conforming_strings = on;
SET default_transaction_isolation = 'read committed'; SET pg_stat_statements.track_utility = off;
SET pgaudit.log_parameter = off
"""


def prepare(connection: Connection) -> None:
    """Refuses a server or a role that cannot work, before anything is changed."""
    check(connection)
    if value(connection, "SHOW is_superuser") != "on":
        raise Problem(
            f'role "{connection.info.user}" is not a superuser',
            "Connect as one, as in -d 'dbname=mydb user=postgres'. Only a superuser can manage PL/Python code.",
        )
    connection.execute(_SETTINGS)


def check(connection: Connection) -> None:
    """Refuses a server whose version, encoding or packages cannot work."""
    major = connection.info.server_version // 10000
    if major < OLDEST_POSTGRES:
        raise Problem(f"this server is PostgreSQL {major}", f"Upgrade it to {OLDEST_POSTGRES} or later.")
    if (encoding := value(connection, "SHOW server_encoding")) not in ("UTF8", "SQL_ASCII"):
        raise Problem(
            f"this database's encoding is {encoding}, which cannot store all that a model may write",
            "Use a database created with ENCODING 'UTF8'.",
        )
    if not value(connection, "SELECT true FROM pg_available_extensions WHERE name = 'plpython3u'"):
        raise Problem(
            "this server does not have plpython3u",
            f"On the server, install postgresql-plpython3-{major} (Debian, Ubuntu) or postgresql{major}-plpython3 "
            "(RHEL). No restart is needed. Most managed services do not offer it.",
        )


def change(connection: Connection, work: Callable[[], Result], rehearse: bool = False) -> Result:
    """Does the work in one transaction, which `rehearse` rolls back.

    While we wait for a lock, the runs that need the same table queue behind us, and their journal gives up after its
    own lock timeout. So we wait only briefly, roll back to let them through, and try again.
    """
    for attempt in range(LOCK_ATTEMPTS):
        if attempt:
            time.sleep(1)
        with (
            suppress(psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected),
            connection.transaction(force_rollback=rehearse),
        ):
            # Just over the default deadlock_timeout, after which PostgreSQL cancels an autovacuum that blocks us.
            connection.execute("SET LOCAL lock_timeout = '1200ms'")
            return work()
    raise Problem(
        "another transaction holds a lock on data_agent's objects or on a searched table; nothing was changed",
        "Let it end (see pg_stat_activity), and run this again.",
    )


def call(connection: Connection, function: str, *arguments: object) -> Any:
    """Calls a function of remote.py in the server."""
    source = Path(__file__).with_name("remote.py").read_text(encoding="utf-8")
    request = json.dumps({"source": source, "function": function, "arguments": arguments})
    with connection.transaction():
        connection.execute("SELECT set_config('data_agent.message', %s, true) IS NULL", [request])
        connection.execute(sql.SQL("DO LANGUAGE plpython3u {}").format(_CALL))
        reply = json.loads(value(connection, "SELECT current_setting('data_agent.message')"))
        if "cause" in reply:
            raise Problem(reply["cause"], reply["remedy"] or "Correct that on the server, and run this again.")
    return reply["result"]


def require_tested(connection: Connection) -> None:
    """The runtime relies on constants from the server's C headers, which a later version may change."""
    if (major := connection.info.server_version // 10000) > NEWEST_POSTGRES:
        remedy = f"Upgrade pg-data-agent. This release runs on PostgreSQL {OLDEST_POSTGRES} to {NEWEST_POSTGRES}."
        raise Problem(f"this server is PostgreSQL {major}, which this release was not tested on", remedy)


def python_of(connection: Connection) -> dict[str, Any]:
    """Facts about the server's Python and our folders there: see remote.describe. Raises if that Python cannot work."""
    version = tuple(map(int, _python_version(connection).split(".")))
    if version < OLDEST_PYTHON:
        raise Problem(
            f"this server's plpython3u runs Python {'.'.join(map(str, version))}",
            f"Install a plpython3u that was built for Python {'.'.join(map(str, OLDEST_PYTHON))} or later.",
        )
    facts: dict[str, Any] = call(connection, "describe")
    if facts["libc"][0] != "glibc":
        raise Problem(
            "this server does not run on Linux with glibc, where alone the SQL parser can be loaded safely",
            "Use a Debian-based or RHEL-based server or image, not Alpine.",
        )
    if tuple(map(int, facts["libc"][1].split(".")[:2])) < OLDEST_GLIBC:
        raise Problem(
            f"this server has glibc {facts['libc'][1]}, and its libraries need {'.'.join(map(str, OLDEST_GLIBC))}",
            "Use Debian 10, Ubuntu 20.04, RHEL 8, or a later release of one.",
        )
    return facts


def _python_version(connection: Connection) -> str:
    """This is asked before remote.py is sent, because an old Python could not even compile that file."""
    with connection.transaction():
        connection.execute(
            "DO LANGUAGE plpython3u $$import sys; "
            """plpy.execute("SET LOCAL data_agent.message = '%d.%d'" % sys.version_info[:2])$$"""
        )
        return str(value(connection, "SELECT current_setting('data_agent.message')"))
