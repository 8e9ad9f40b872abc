"""One event loop for the backend, driven so that a cancel is noticed and no task outlives its call."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from ..errors import Interrupted
from . import server, spi

Result = TypeVar("Result")

TICK_SECONDS = 0.05
# How long interrupted runs get to record their failure.
GRACE_SECONDS = 1.0

event_loop = asyncio.new_event_loop()
# Why the current call is being wound up, for the runs to record.
stop_reason: BaseException | None = None
# Called on each tick, and after each call.
on_tick: list[Callable[[], None]] = []
on_finish: list[Callable[[], None]] = [server.trim_once]

_workers: set[asyncio.Task[Any]] = set()
_errands: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()


def run_all(coroutines: list[Coroutine[Any, Any, Result]]) -> list[Result]:
    """Runs them side by side. The first exception stops the rest and is raised."""
    global stop_reason
    stop_reason = None
    tasks = [event_loop.create_task(coroutine) for coroutine in coroutines]
    _workers.update(tasks)
    for task in tasks:
        task.add_done_callback(_finished)
    try:
        next_tick = event_loop.time() + TICK_SECONDS
        while _workers and not stop_reason:
            _run_for(next_tick - event_loop.time())
            while _errands and not stop_reason:
                _do_errand(*_errands.popleft())
            if _workers and not stop_reason and event_loop.time() >= next_tick - 0.001:
                spi.tick()
                for callback in on_tick:
                    callback()
                next_tick = event_loop.time() + TICK_SECONDS
    except (Exception, Interrupted) as error:
        stop_reason = error
    finally:
        _wind_up()
    if stop_reason:
        raise stop_reason
    return [task.result() for task in tasks]


def run(coroutine: Coroutine[Any, Any, Result]) -> Result:
    return run_all([coroutine])[0]


async def while_stopped(function: Callable[[], Result]) -> Result:
    """Calls it between two turns of the loop. A user's PL/Python may start a loop, and Python runs one at a time."""
    done: asyncio.Future[Result] = event_loop.create_future()
    _errands.append((partial(copy_context().run, function), done))
    event_loop.stop()
    return await done


def _do_errand(function: Callable[[], Any], done: asyncio.Future[Any]) -> None:
    """A cancel passes through, and stops every run."""
    try:
        if not done.cancelled():
            done.set_result(function())
    except Exception as error:
        done.set_exception(error)


def interrupt(reason: Interrupted) -> None:
    """Called by the run that saw the cancel, so that no other run takes a further step meanwhile."""
    global stop_reason
    if not stop_reason:
        stop_reason = reason
        event_loop.stop()


def _run_for(seconds: float) -> None:
    timer = event_loop.call_later(seconds, event_loop.stop)
    event_loop.run_forever()
    timer.cancel()


def _finished(task: asyncio.Task[Any]) -> None:
    global stop_reason
    _workers.discard(task)
    if not task.cancelled() and (error := task.exception()) and not stop_reason:
        stop_reason = error
        event_loop.stop()
    if not _workers:
        event_loop.stop()


def _wind_up() -> None:
    if _workers:
        for task in _workers:
            task.cancel()
        _run_for(GRACE_SECONDS)
    for callback in on_finish:
        callback()
    # A task left on the loop would go on in the next call, as the next caller's role.
    while leftovers := asyncio.all_tasks(event_loop):
        for task in leftovers:
            task.cancel()
        _run_for(0)
    _workers.clear()
    _errands.clear()
