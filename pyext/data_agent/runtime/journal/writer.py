"""Commits changed rows. While one write is under way, the rows of every other run gather for the next."""

import asyncio
from collections.abc import Iterable, Iterator
from functools import partial

from .. import jsontext
from ..backend import loop
from . import connection, wire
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


class _Group:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.rows: dict[int, Row] = {}
        self.ended: list[str] = []
        self.waiters: list[asyncio.Future[None]] = []
        self.is_sent = False


# Only the first can have been sent.
_groups: list[_Group] = []


def save(session: Session, rows: Iterable[Row], ends_run: str | None = None) -> asyncio.Future[None]:
    """Done once the rows are committed. Cancelling the wait does not stop the write."""
    if not _groups or _groups[-1].is_sent or _groups[-1].session is not session:
        _groups.append(_Group(session))
    group = _groups[-1]
    group.rows.update((id(row), row) for row in rows)
    if ends_run:
        group.ended.append(ends_run)
    group.waiters.append(written := loop.event_loop.create_future())
    if len(session.live_runs) == 1:
        _send_next()
    elif len(group.waiters) == 1:  # The other runs that are ready get to join it.
        loop.event_loop.call_soon(_send_next)
    return written


def is_all_sent(session: Session) -> bool:
    """Whether the server will commit every saved row without more work from us."""
    return all(group.is_sent for group in _groups) and session.is_all_sent


def _send_next() -> None:
    if not _groups or _groups[0].is_sent:
        return
    group = _groups[0]
    group.is_sent = True
    group.session.submit(_WRITE, _arguments(group), partial(_written, group))


def _arguments(group: _Group) -> Iterator[object]:
    tables: dict[type, list[Row]] = {}
    for row in group.rows.values():
        tables.setdefault(type(row), []).append(row)
    yield from (jsontext.encode(tables[table]) if table in tables else None for table in _TABLES)
    live = group.session.live_runs
    idle = len(live) <= len(group.ended) and live.issubset(group.ended)
    yield f"{connection.IDLE_SECONDS if idle else 0}s"


def _written(group: _Group, cancelled: str | None, failure: str | None) -> None:
    _groups.remove(group)
    if not failure:
        group.session.live_runs.difference_update(group.ended)
    _stop(cancelled)
    for waiter in group.waiters:
        wire.settle(waiter, None, failure)
    _send_next()


def _poll() -> None:
    """Notices cancel_run while a run waits on its model. It queues, since other runs' writes may leave no gap."""
    session = connection.current
    if not session or session.is_polling:
        return
    # A run that is being written hears of it from that write.
    writing = (row.run_id for group in _groups for row in group.rows.values() if isinstance(row, RunRow))
    if quiet := session.live_runs.difference(writing):
        session.is_polling = True
        session.submit(_CANCELLED, [",".join(quiet)], partial(_polled, session))


def _polled(session: Session, cancelled: str | None, _failure: str | None) -> None:
    session.is_polling = False
    _stop(cancelled)


def _stop(cancelled: str | None) -> None:
    if cancelled:
        connection.stop(cancelled.split(","))


loop.on_tick.append(_poll)
