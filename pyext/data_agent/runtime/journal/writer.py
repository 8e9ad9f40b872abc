"""Commits changed rows. While one write is under way, the rows of every other run gather for the next."""

import asyncio
from collections.abc import Callable, Iterable

from .. import jsontext
from ..backend import loop
from ..errors import AgentError
from . import connection
from .connection import Session
from .rows import Row, RunRow, Step, TaskRow, ThreadRow, TurnRow

_TABLES = (RunRow, TaskRow, Step, ThreadRow, TurnRow)
# The server closes an idle journal, but never one that vouches for a live run.
_WRITE = """
SELECT array_to_string(data_agent_internal.write_history($1, $2, $3, $4, $5), ','),
       set_config('idle_session_timeout', $6, false)
"""
_CANCELLED = """
SELECT string_agg(run_id, ',') FROM data_agent_internal.runs
WHERE run_id = ANY (string_to_array($1, ',')) AND cancel_requested
"""

# For each live run, what to call when cancel_run asks it to stop.
cancel_handlers: dict[str, Callable[[], None]] = {}


class _Group:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.rows: dict[int, Row] = {}
        self.ended: list[str] = []
        self.waiters: list[asyncio.Future[None]] = []


_groups: list[_Group] = []
_writing: asyncio.Task[None] | None = None


def save(session: Session, rows: Iterable[Row], ends_run: str | None = None) -> asyncio.Future[None]:
    """Done once the rows are committed. Cancelling the wait does not stop the write."""
    if not _groups or _groups[-1].session is not session:
        _groups.append(_Group(session))
    group = _groups[-1]
    group.rows.update((id(row), row) for row in rows)
    if ends_run:
        group.ended.append(ends_run)
    group.waiters.append(loop.event_loop.create_future())
    _start()
    return group.waiters[-1]


def is_all_sent(session: Session) -> bool:
    """Whether the server will commit every saved row without more work from us."""
    return not _groups and session.is_executing


def _start() -> None:
    global _writing
    if not _writing or _writing.done():
        _writing = loop.event_loop.create_task(_write_groups())


async def _write_groups() -> None:
    if not _groups:
        await _poll()
    while _groups:
        group = _groups.pop(0)
        try:
            await _write(group)
            failure = None
        except AgentError as error:
            failure = error
        for waiter in group.waiters:
            if waiter.done():
                continue
            if failure:
                waiter.set_exception(connection.unavailable(failure.message))
            else:
                waiter.set_result(None)


async def _write(group: _Group) -> None:
    session = group.session
    tables: dict[type, list[Row]] = {}
    for row in group.rows.values():
        tables.setdefault(type(row), []).append(row)
    idle = len(session.live_runs) <= len(group.ended) and session.live_runs.issubset(group.ended)
    cancelled = await session.execute(
        _WRITE,
        *(jsontext.encode(tables[table]) if table in tables else None for table in _TABLES),
        f"{connection.IDLE_SECONDS if idle else 0}s",
    )
    session.live_runs.difference_update(group.ended)
    _stop(cancelled)


async def _poll() -> None:
    """Notices cancel_run, or a lost journal, while the runs wait on their models."""
    if session := connection.current:
        try:
            _stop(await session.execute(_CANCELLED, ",".join(session.live_runs)))
        except AgentError:
            _stop(",".join(session.live_runs))


def _stop(run_ids: str | None) -> None:
    for run_id in (run_ids or "").split(","):
        if handler := cancel_handlers.pop(run_id, None):
            handler()


def _on_tick() -> None:
    if cancel_handlers:
        _start()


loop.on_tick.append(_on_tick)
loop.on_finish.append(_groups.clear)
