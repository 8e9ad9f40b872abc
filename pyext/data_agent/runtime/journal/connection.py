"""The journal's connection. It lives in Python's memory, where the caller's SQL cannot reach it."""

import asyncio
import os
import select
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import psycopg
from psycopg import pq

from ..backend import loop, secrets
from ..backend.caller import Caller
from ..errors import AgentError, Code
from ..jsontext import Json
from . import routes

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
    f"-c idle_session_timeout={IDLE_SECONDS}s"
)


class Session:
    """One login. Its random name is stored on each live run, and the views look for it to prove the run alive."""

    def __init__(self, connection: psycopg.AsyncConnection[Any], name: str, host: str) -> None:
        self.name = name
        self.host = host
        self.live_runs: set[str] = set()
        # What this session has already made sure is stored.
        self.known: set[object] = set()
        self.is_executing = False
        self._connection = connection
        self._wire = connection.pgconn
        self._prepared: dict[str, bytes] = {}
        self._lock = asyncio.Lock()
        self._last_used = time.monotonic()

    @property
    def is_open(self) -> bool:
        return self._wire.status == pq.ConnStatus.OK

    def was_dropped(self) -> bool:
        """Or is about to be. An idle connection has something to read only when the server has said goodbye."""
        if self._lock.locked() or self.live_runs:
            return False
        if time.monotonic() - self._last_used > IDLE_SECONDS - 2:
            return True
        poller = select.poll()
        poller.register(self._wire.socket, select.POLLIN)
        return bool(poller.poll(0))

    def close(self) -> None:
        if self.is_open:
            loop.event_loop.remove_reader(self._wire.socket)
            loop.event_loop.remove_writer(self._wire.socket)
        self._wire.finish()

    async def value(self, sql: str, *arguments: object) -> str | None:
        """Runs one statement in a transaction of its own, and returns the first column of its first row."""
        # Other runs share the connection, so a run that is cancelled must leave its statement to finish.
        statement = loop.event_loop.create_task(self.execute(sql, *arguments))
        statement.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(statement)

    async def execute(self, sql: str, *arguments: object) -> str | None:
        """`value` for the writer, which is cancelled only when the whole call is over."""
        values = [each if each is None or isinstance(each, bytes) else str(each).encode() for each in arguments]
        async with self._lock:
            try:
                if sql not in self._prepared:
                    name = b"s%d" % len(self._prepared)
                    self._wire.send_prepare(name, sql.encode())
                    await self._result()
                    self._prepared[sql] = name
                self._wire.send_query_prepared(self._prepared[sql], values)
                self.is_executing = not self._wire.flush()
                result = await self._result()
            except psycopg.Error as error:
                self.close()
                raise unavailable(f"history could not be written or read: {_first_line(error)}") from None
            except asyncio.CancelledError:
                self.close()  # Its answer would reach the next statement.
                raise
            finally:
                self.is_executing = False
        self._last_used = time.monotonic()
        found = result.get_value(0, 0) if result.ntuples else None
        return None if found is None else found.decode()

    async def _result(self) -> pq.abc.PGresult:
        # psycopg's cursors would cost more than the statement does.
        events = loop.event_loop
        while self._wire.flush():
            await self._ready(events.add_writer, events.remove_writer)
        results = []
        while True:
            while self._wire.is_busy():
                await self._ready(events.add_reader, events.remove_reader)
                self._wire.consume_input()
            if (result := self._wire.get_result()) is None:
                break
            results.append(result)
        if results[0].status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(results[0])
        return results[0]

    async def _ready(self, watch: Any, unwatch: Any) -> None:
        ready = loop.event_loop.create_future()
        socket = self._wire.socket
        watch(socket, lambda: None if ready.done() else ready.set_result(None))
        try:
            await ready
        finally:
            unwatch(socket)


current: Session | None = None
_opening = asyncio.Lock()


def _first_line(error: psycopg.Error) -> str:
    return str(error).strip().partition("\n")[0]


def unavailable(message: str) -> AgentError:
    hint = "Each running connection needs a second one for history. Run `data-agent doctor` to find the cause."
    return AgentError(Code.JOURNAL, message, hint)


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
                gssencmode="disable",
                target_session_attrs="primary",
            )
            return Session(connection, name, route["host"])
        except psycopg.Error as error:
            failures.append(_first_line(error))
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
    # A run whose last write failed must not look alive, so nothing may go on vouching for it.
    if current and current.live_runs:
        current.close()


loop.on_finish.append(_disown_live_runs)
