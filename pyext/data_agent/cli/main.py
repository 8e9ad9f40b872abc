"""The data-agent command: its subcommands, and how it reports errors."""

import sys

import psycopg
import typer

from ..problem import Problem
from ..runtime.errors import AgentError
from . import definitions, demo, installing, sandbox, terminal

app = typer.Typer(
    help="AI data agents that run inside PostgreSQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (demo, installing, definitions):
    app.add_typer(group.app)
app.add_typer(sandbox.app, name="sandbox")


def _explain(error: Exception) -> tuple[str, str | None]:
    if isinstance(error, Problem):
        return str(error), error.remedy
    if isinstance(error, AgentError):
        return error.message, error.hint
    if isinstance(error, psycopg.Error) and error.sqlstate:
        told = error.diag
        if isinstance(error, psycopg.errors.InvalidSchemaName) and "data_agent" in str(error):
            return "pg-data-agent is not installed in this database", "Check -d, or run `data-agent install`."
        if isinstance(error, psycopg.errors.InsufficientPrivilege) and not told.message_hint:
            return str(told.message_primary), "Connect as a role that has it. Agents need GRANT data_agent_user."
        return "\n".join(filter(None, [told.message_primary, told.message_detail])), told.message_hint
    if isinstance(error, psycopg.Error):
        return str(error).strip(), "Check that the server is up, and name it with -d DSN or the PG* variables."
    if isinstance(error, UnicodeDecodeError):
        return f"the input is not UTF-8: {error}", "Save it as UTF-8."
    return str(error), None


def main() -> None:
    try:
        app()
    except (Problem, AgentError, psycopg.Error, OSError, UnicodeDecodeError) as error:
        cause, remedy = _explain(error)
        terminal.note(f"Error: {cause}", "red")
        if remedy:
            terminal.note(remedy, "")
        sys.exit(1)
