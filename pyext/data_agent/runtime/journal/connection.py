"""The journal's connection. It lives in Python's memory, where the caller's SQL cannot reach it."""

import asyncio
import os
import select
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import psycopg

from ..backend import loop, secrets
from ..backend.caller import Caller
from ..errors import AgentError, Code
from ..jsontext import Json
from . import routes
from .wire import Wire, first_line, unavailable

Result = TypeVar("Result")

LOGIN_FILE = "journal.json"
IDLE_SECONDS = 10
CONNECT_SECONDS = 5
# The journal must never wait on its caller for long: the server cannot see that deadlock.
# The rest overrides whatever the database or the server sets for everyone.
_OPTIONS = (
    "-c search_path=pg_catalog,pg_temp -c lock_timeout=3s -c statement_timeout=30s -c jit=off "
    "-c default_transaction_isolation=read\\ committed -c default_transaction_read_only=off -c DateStyle=ISO "
    "-c log_parameter_max_length_on_error=0 -c plan_cache_mode=force_generic_plan -c enable_seqscan=off "
    "-c quote_all_identifiers=off -c array_nulls=on -c standard_conforming_strings=on "
    f"-c idle_session_timeout={IDLE_SECONDS}s"
)

# Called with the id of a live run that must stop: cancel_run asked for it, or the journal was lost.
on_stop: list[Callable[[str], None]] = []


def stop(run_ids: Iterable[str]) -> None:
    for run_id in run_ids:
        for callback in on_stop:
            loop.event_loop.call_soon(callback, run_id)  # A tick comes while the loop stands still.


class Session(Wire):
    """One login. Its random name is stored on each live run, and the views look for it to prove the run alive."""

    def __init__(self, connection: psycopg.AsyncConnection[Any], name: str, host: str) -> None:
        super().__init__(connection)
        self.name = name
        self.host = host
        self.live_runs: set[str] = set()
        # What this session has already made sure is stored.
        self.known: set[object] = set()
        self.is_polling = False

    def close(self, why: str = "the connection was closed") -> None:
        if self.is_open:
            stop(self.live_runs)  # They read as FAILED from now on.
        super().close(why)

    def was_dropped(self) -> bool:
        """Or is about to be. An idle connection has something to read only when the server has said goodbye."""
        if self.is_busy or self.live_runs:
            return False
        if time.monotonic() - self.last_used > IDLE_SECONDS - 2:
            return True
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return bool(poller.poll(0))


current: Session | None = None
_opening = asyncio.Lock()


def close() -> None:
    if current:
        current.close()


async def log_in(login: Json, database: str, on_standby: bool) -> Session:
    name = f"data_agent journal {os.urandom(12).hex()}"
    failures = []
    for route in routes.candidates(login, on_standby):
        try:
            connection = await psycopg.AsyncConnection.connect(
                **route,
                dbname=database,
                user=login["role"],
                password=login["password"],
                application_name=name,
                options=_OPTIONS,
                client_encoding="UTF8",
                connect_timeout=CONNECT_SECONDS,
                # A primary that vanishes without a goodbye is given up after about half a minute.
                keepalives_idle=10,
                keepalives_interval=5,
                tcp_user_timeout=30_000,
                gssencmode="disable",
                target_session_attrs="primary",
            )
            return Session(connection, name, route["host"])
        except psycopg.Error as error:
            failures.append(first_line(error))
    raise unavailable("the journal cannot log in: " + ("; ".join(failures) or "the server has no address"))


async def session(caller: Caller) -> Session:
    """The open session, or a new one when it was closed between runs."""
    global current
    async with _opening:
        if current and current.is_open and current.was_dropped():
            current.close()
        if not current or not current.is_open:
            login = secrets.read(LOGIN_FILE)
            if not login:
                raise AgentError(
                    Code.WRONG_STATE,
                    f'database "{caller.database}" has no journal on this server: it is a clone or a restored copy',
                    "Run `data-agent install` on it.",
                )
            current = await log_in(login, caller.database, caller.on_standby)
        return current


def use(caller: Caller, action: Callable[..., Awaitable[Result]], *arguments: object) -> Result:
    """Runs action(session, caller, *arguments) from outside the loop."""

    async def with_session() -> Result:
        return await action(await session(caller), caller, *arguments)

    return loop.run(with_session())


def _disown_live_runs() -> None:
    # A run whose last write failed must not look alive, and a statement's answer must not reach the next call.
    if current and (current.live_runs or current.is_busy):
        current.close()


loop.on_finish.append(_disown_live_runs)
