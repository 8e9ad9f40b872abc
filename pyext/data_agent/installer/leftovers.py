"""The folders and roles that upgrades and dropped databases leave behind.

They are reported and never removed, because a run that began before an upgrade may still import from an old folder.
"""

import re
import shlex

from psycopg import sql

from ..database import Connection, value
from . import bundles

_JOURNALS = """
SELECT rolname, d.oid, shobj_description(r.oid, 'pg_authid') FROM pg_roles AS r
LEFT JOIN pg_database AS d ON rolname = 'data_agent_journal_' || d.oid
WHERE rolname ~ '^data_agent_journal_[0-9]+$' ORDER BY 1
"""
_OUR_FOLDER = re.compile(r"[rw][0-9a-f]+-\d+|database-\d+|pgsql_tmp\w+")


def record_folders(connection: Connection, journal: str) -> None:
    """Notes which folders this database uses, in the comment on its journal's role.

    That comment commits together with the upgrade, and every database and standby of the cluster can read it.
    """
    comment = f"Internal: the journal of a database that uses {', '.join(bundles.names())}."
    connection.execute(sql.SQL("COMMENT ON ROLE {} IS {}").format(sql.Identifier(journal), comment))


def removals(connection: Connection, python_minor: str) -> list[str]:
    """The commands that would remove what no database needs. Only a superuser can list the folders."""
    journals = connection.execute(_JOURNALS).fetchall()
    recorded = (word for _, database, comment in journals if database for word in re.findall(r"\w+", comment or ""))
    needed = {f"{word}-{python_minor}" for word in recorded}
    needed |= {f"database-{oid}" for (oid,) in connection.execute("SELECT oid FROM pg_database")}
    present = value(connection, "SELECT ARRAY(SELECT pg_ls_dir('data_agent') ORDER BY 1)")
    commands = []
    if folders := [folder for folder in present if _OUR_FOLDER.fullmatch(folder) and folder not in needed]:
        root = shlex.quote(f"{value(connection, 'SHOW data_directory')}/data_agent")
        commands.append(f"cd {root} && rm -r {' '.join(folders)}")
    if roles := [role for role, database, _ in journals if not database]:
        commands.append(f"DROP ROLE {', '.join(roles)};")
    return commands
