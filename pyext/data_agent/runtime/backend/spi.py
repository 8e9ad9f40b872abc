"""SQL in the caller's session, as the caller."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import plpy

from ..errors import AgentError, Code, Interrupted
from . import server

Row = dict[str, Any]
TIMED_OUT = "57014"
SLOW_SECONDS = 0.005
_CANCELLED = "canceling statement due to user request"

# Called with how long a timed statement held the thread.
after_slow_statement: list[Callable[[float], None]] = []
_plans: dict[tuple[str, tuple[str, ...]], Any] = {}
# Before PostgreSQL 18, plpy never frees a subtransaction object.
_spare_scopes: list[Any] = []


def _translate(error: Any) -> BaseException:
    code = getattr(error, "sqlstate", None) or Code.INTERNAL
    message = str(error.args[0]) if error.args else type(error).__name__
    if code == Code.INTERRUPTED:
        return Interrupted(message)
    _, detail, hint, *_ = getattr(error, "spidata", (None, None, None))
    return AgentError(code, message, hint or "", detail or "")


def _types(arguments: Sequence[object]) -> tuple[str, ...]:
    return tuple("pg_catalog.text[]" if isinstance(value, list) else "pg_catalog.text" for value in arguments)


def query(sql: str, *arguments: object) -> Sequence[Row]:
    """Runs one of our own statements from a kept plan. Arguments arrive as text, and lists as text[]."""
    key = sql, _types(arguments)
    try:
        if key not in _plans:
            _plans[key] = plpy.prepare(sql, list(key[1]))
        rows: Sequence[Row] = _plans[key].execute(arguments)
    except plpy.SPIError as error:
        raise _translate(error) from None
    return rows


def to_json(python_value: object, type_name: str) -> str:
    """A value that plpy made from that type, as PostgreSQL's own JSON."""
    try:
        plan = plpy.prepare("SELECT pg_catalog.to_json($1)::pg_catalog.text AS json", [type_name])
        return str(plan.execute([python_value])[0]["json"] or "null")
    except plpy.SPIError as error:
        raise _translate(error) from None


def value(sql: str, *arguments: object) -> Any:
    """The only column of the first row, or None."""
    rows = query(sql, *arguments)
    return next(iter(rows[0].values())) if rows else None


def execute(sql: str, *arguments: object) -> Any:
    """Runs generated SQL without keeping its plan. The result also has colnames(), coltypes() and coltypmods()."""
    try:
        return plpy.prepare(sql, list(_types(arguments))).execute(arguments) if arguments else plpy.execute(sql)
    except plpy.SPIError as error:
        raise _translate(error) from None


@cache
def statement(beside: str, name: str) -> str:
    """The text of <name>.sql in a module's folder."""
    return Path(beside).with_name(f"{name}.sql").read_text(encoding="utf-8")


def tick() -> None:
    """Lets the server notice a cancel, which it cannot while Python runs or waits."""
    query("SELECT 1")


@contextmanager
def subtransaction(*, keep: bool) -> Iterator[None]:
    """Never await inside one: another run would execute in it."""
    scope = _spare_scopes.pop() if _spare_scopes else plpy.subtransaction()
    scope.enter()
    try:
        yield
    except BaseException:
        keep = False
        raise
    finally:
        scope.exit(None if keep else Exception, None, None)
        _spare_scopes.append(server.rewound(scope))


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Turns our own timer's cancel into an ordinary error, and lets the caller's cancel through."""
    timer, began = server.Timer(seconds), time.monotonic()
    try:
        yield
    except Interrupted as cancel:
        if not timer.stop():
            # Any code can raise this SQLSTATE, as a foreign server does at its own timeout. A cancel has fixed words.
            is_cancel = any(words in cancel.error.message for words in (_CANCELLED, server.translated(_CANCELLED)))
            if is_cancel or timer.has_callers_fired:
                raise
            raise AgentError(TIMED_OUT, cancel.error.message) from None
        message = f"the statement was stopped after its time limit of {seconds:.3g} s"
        raise AgentError(TIMED_OUT, message, "Ask for less: add a filter, a LIMIT or an aggregate.") from None
    finally:
        if timer.stop():
            # It fired just after the statement ended, so its cancel is still pending.
            with suppress(Interrupted):
                tick()
        if (took := time.monotonic() - began) > SLOW_SECONDS:
            for callback in after_slow_statement:
                callback(took)


def commit() -> None:
    try:
        plpy.commit()
    except plpy.SPIError as error:
        raise _translate(error) from None


def notice(message: str) -> None:
    plpy.notice(message)


def log(message: str) -> None:
    """To the server log only: plpy.log would also reach a client that lowers client_min_messages."""
    with suppress(OSError), open(2, "w", closefd=False, encoding="utf-8", errors="replace") as server_log:
        server_log.write(f"data_agent: {message}\n")
