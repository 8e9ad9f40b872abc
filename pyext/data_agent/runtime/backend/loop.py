"""One event loop for the backend, driven so that a cancel is noticed and no task outlives its call."""

import asyncio
from collections.abc import Callable, Coroutine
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


def run_all(coroutines: list[Coroutine[Any, Any, Result]]) -> list[Result]:
    """Runs them side by side. The first exception stops the rest and is raised."""
    global stop_reason
    stop_reason = None
    tasks = [event_loop.create_task(coroutine) for coroutine in coroutines]
    _workers.update(tasks)
    for task in tasks:
        task.add_done_callback(_finished)
    try:
        while _workers and not stop_reason:
            _run_for(TICK_SECONDS)
            if _workers and not stop_reason:
                spi.tick()
                for callback in on_tick:
                    callback()
    except (Exception, Interrupted) as error:
        stop_reason = error
    finally:
        _wind_up()
    if stop_reason:
        raise stop_reason
    return [task.result() for task in tasks]


def run(coroutine: Coroutine[Any, Any, Result]) -> Result:
    return run_all([coroutine])[0]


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
