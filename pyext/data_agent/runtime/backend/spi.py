"""SQL in the caller's session, as the caller."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import plpy

from ..errors import AgentError, Code, Interrupted

Row = dict[str, Any]
TIMED_OUT = "57014"
_ROWS_AT_ONCE = 1000

_plans: dict[tuple[str, tuple[str, ...]], Any] = {}


def _translate(error: Any) -> BaseException:
    code = getattr(error, "sqlstate", None) or Code.INTERNAL
    message = str(error.args[0]) if error.args else type(error).__name__
    if code == Code.INTERRUPTED:
        return Interrupted(message)
    _, detail, hint, *_ = getattr(error, "spidata", (None, None, None))
    return AgentError(code, message, hint or "", detail or "")


@contextmanager
def translating() -> Iterator[None]:
    """For code that calls plpy itself: makes its errors ours."""
    try:
        yield
    except plpy.SPIError as error:
        raise _translate(error) from None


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


def stream(sql: str, *arguments: object) -> Iterator[Row]:
    """The rows of generated SQL, with only a few in memory at once. Read them inside a subtransaction.

    If the reader stops early, it is the end of that subtransaction that closes the cursor.
    """
    with translating():
        cursor = plpy.prepare(sql, list(_types(arguments))).cursor(arguments)
        while rows := cursor.fetch(_ROWS_AT_ONCE):
            yield from rows
        cursor.close()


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
    scope = plpy.subtransaction()
    scope.enter()
    try:
        yield
    except BaseException:
        keep = False
        raise
    finally:
        scope.exit(None if keep else Exception, None, None)


def commit() -> None:
    try:
        plpy.commit()
    except plpy.SPIError as error:
        raise _translate(error) from None


def warning(message: str, hint: str = "") -> None:
    plpy.warning(message, **({"hint": hint} if hint else {}))


def notice(message: str) -> None:
    plpy.notice(message)


def log(message: str) -> None:
    """To the server log only: plpy.log would also reach a client that lowers client_min_messages."""
    with suppress(OSError), open(2, "w", closefd=False, encoding="utf-8", errors="replace") as server_log:
        server_log.write(f"data_agent: {message}\n")
