"""An error as a cause and a remedy."""

import psycopg

from ..problem import Problem
from ..runtime.errors import AgentError
from . import terminal

EXPECTED = (Problem, AgentError, psycopg.Error, OSError, UnicodeError)
_NOT_INSTALLED = "pg-data-agent is not installed in this database", "Check -d, or run `data-agent install`."


def explain(error: BaseException) -> tuple[str, str | None]:
    if isinstance(error, Problem):
        return str(error), error.remedy
    if isinstance(error, AgentError):
        return error.message, error.hint
    if isinstance(error, psycopg.Error) and error.sqlstate:
        told = error.diag
        if isinstance(error, psycopg.errors.InvalidSchemaName) and "data_agent" in str(error):
            return _NOT_INSTALLED
        if isinstance(error, psycopg.errors.UndefinedTable) and '"data_agent.' in str(error):
            return _NOT_INSTALLED
        if isinstance(error, psycopg.errors.InsufficientPrivilege) and " dba_" in str(error):
            return str(told.message_primary), "Leave out --all, or ask for data_agent_auditor or data_agent_admin."
        if isinstance(error, psycopg.errors.InsufficientPrivilege) and not told.message_hint:
            return str(told.message_primary), "Connect as a role that has it. Agents need GRANT data_agent_user."
        return "\n".join(filter(None, [told.message_primary, told.message_detail])), told.message_hint
    if isinstance(error, psycopg.Error):
        return str(error).strip(), "Check that the server is up, and name it with -d DSN or the PG* variables."
    if isinstance(error, UnicodeError):
        return f"the input is not UTF-8: {error}", "Save it as UTF-8."
    return str(error), None


def report(error: BaseException) -> None:
    cause, remedy = explain(error)
    terminal.note(f"Error: {cause}", "red")
    if remedy:
        terminal.note(remedy[0].upper() + remedy[1:], "")
