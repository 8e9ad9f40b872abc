"""The one door from SQL into the runtime."""

import importlib
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from . import jsontext
from .backend import caller, spi
from .errors import AgentError, Code, Interrupted

Outcome = tuple[list[str | None] | None, list[str] | None]
Function = TypeVar("Function", bound=Callable[..., Any])

_entries: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {}
_busy = False
# The run whose coroutine is executing, for current_run().
calling_run: ContextVar[str | None] = ContextVar("calling_run", default=None)


def entry(*required: str) -> Callable[[Function], Function]:
    """Publishes api/<module>.<function> to SQL. Its first arguments, named here, may not be NULL."""

    def publish(function: Function) -> Function:
        _entries[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function, required
        return function

    return publish


def as_agent_error(error: BaseException) -> AgentError:
    if isinstance(error, Interrupted):
        return error.error
    if isinstance(error, AgentError):
        return error
    spi.log("".join(traceback.format_exception(error)))
    return AgentError(Code.INTERNAL, f"internal error ({type(error).__name__})", "Report it with the server log.")


def call(name: str, schemas: list[str], arguments: list[str | None]) -> Outcome:
    try:
        result = calling_run.get() if name == "current_run" else _dispatch(name, schemas, arguments)
    except (Exception, Interrupted) as raised:
        error = as_agent_error(raised)
        detail = "\n".join(filter(None, [error.run_id and f"run_id: {error.run_id}", error.detail]))
        hint = error.hint or "Correct that and try again."
        return None, [jsontext.storable(str(text)) for text in (error.code, error.message, hint, detail)]
    return (result if isinstance(result, list) else [result]), None


def _dispatch(name: str, schemas: list[str], arguments: list[str | None]) -> Any:
    global _busy
    if _busy:
        raise AgentError(
            Code.WRONG_STATE,
            "data_agent functions cannot be called from inside a run",
            "A tool may call current_run(). To combine agents, define a team.",
        )
    _busy = True
    try:
        if name not in _entries:
            importlib.import_module(f"{__package__}.api.{name.partition('.')[0]}")
        function, required = _entries[name]
        for parameter, value in zip(required, arguments, strict=False):
            if value is None:
                raise AgentError(Code.INVALID, f"{parameter} is NULL", f"Pass a value for {parameter}.")
        return function(caller.identify(schemas), *arguments)
    finally:
        _busy = False
