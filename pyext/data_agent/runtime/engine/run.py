"""One run's rows, and the rules for changing them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from decimal import Decimal
from typing import Any

from .. import jsontext
from ..backend import loop
from ..errors import AgentError, Code
from ..journal import connection, spending, store, wire, writer
from ..journal.connection import Session
from ..journal.rows import Row, RunRow, State, Step, TaskRow, ThreadRow, TurnRow, now
from ..models.messages import Message, Usage
from . import transcript
from .budget import Allowance, Clock
from .cast import Cast
from .request import Params, Said

_LIVE = (State.RUNNING, State.RESUMING)


class Paused(Exception):
    """Unwinds the tasks of a run that now waits for a person."""


class Run:
    def __init__(self, cast: Cast, session: Session, row: RunRow, params: Params, said: Said) -> None:
        self.cast = cast
        self.session = session
        self.row = row
        self.params = params
        self.said = said
        self.tasks: list[TaskRow] = []
        self.steps: list[Step] = []
        # The conversation before this run, which every task sees.
        self.history: list[Message] = []
        self.undone: set[tuple[str, int]] = set()
        self.turn_row: TurnRow | None = None
        self.warnings: list[str] = []
        self.stored_bytes = 0
        self.is_live = False
        self.state_sent: State | None = None
        # Set while it waits on a model, the one place where cancel_run need not let a step finish.
        self.interruptible: asyncio.Timeout | None = None
        self._stop_requested = False
        self._changed: list[Row] = []
        self.clock = Clock()
        whose = f'team "{row.team_name}"'
        self.allowance = Allowance(whose, cast.budget, self.clock, row.seconds_used, self.steps)

    @property
    def question(self) -> str:
        return self.steps[0].input or ""

    def changed(self, *rows: Row) -> None:
        self._changed += rows

    def expect_for(self, seconds: float) -> None:
        """Tells standbys, which cannot see the journal's connection, how long the run may still be alive."""
        self.row.deadline = now() + timedelta(seconds=seconds)

    def hold_up(self, seconds: float) -> None:
        """Gives back time that other work in this backend took."""
        self.clock.held_up += seconds
        self.row.deadline += timedelta(seconds=seconds)
        # Only a running loop can move a timeout, and it takes this up before any timer that is due.
        loop.event_loop.call_soon(self._extend, self.interruptible, seconds)

    def _extend(self, wait: asyncio.Timeout | None, seconds: float) -> None:
        if wait and wait is self.interruptible and not wait.expired() and not self._stop_requested:
            wait.reschedule((wait.when() or 0) + seconds)

    def add_step(self, kind: str, task: TaskRow | None = None, state: State = State.SUCCEEDED, **fields: Any) -> Step:
        row = self.row
        fields.setdefault("owner", row.owner)
        fields.setdefault("writes", False)
        step = Step(
            **fields,
            run_id=row.run_id,
            invoker=row.invoker,
            end_user=row.end_user,
            position=len(self.steps),
            kind=kind,
            turn=row.turn,
            task_order=task.task_order if task else None,
            state=state,
        )
        if state == State.SUCCEEDED:
            step.end_date = step.start_date
        self.steps.append(step)
        self.changed(step)
        return step

    def end_call(self, step: Step, ok: bool, result: Any) -> None:
        step.output = jsontext.dumps({"status": "success" if ok else "error", "result": result})
        step.end_turn = self.row.turn
        step.end(State.SUCCEEDED if ok else State.FAILED)
        self.stored_bytes += len(step.output)
        self.changed(step)

    async def charge(self, step: Step, usage: Usage, cost: Decimal | None) -> None:
        step.input_tokens, step.output_tokens, step.cost = usage.input, usage.output, cost
        step.cached_tokens, step.cache_write_tokens = usage.cache_read, usage.cache_write
        self.row.input_tokens += usage.input
        self.row.output_tokens += usage.output
        if cost is not None:
            self.row.cost = (self.row.cost or 0) + cost
            self.cast.cost = (self.cast.cost or 0) + cost
        for limit in self.cast.blueprint.daily_limits:
            await spending.add(self.session, self.cast.caller, limit, usage.input + usage.output, cost)

    def add_turn(self, thread_id: int, parent_message_id: int) -> None:
        row = self.row
        self.turn_row = TurnRow(
            thread_id=thread_id, run_id=row.run_id, turn=row.turn, parent_message_id=parent_message_id
        )
        self.changed(self.turn_row)

    async def begin_turn(self, thread_id: int, parent_message_id: int, follows_latest: bool) -> None:
        """The first write of a run in an existing thread, which that thread may refuse."""
        turn = TurnRow(thread_id=thread_id, run_id=self.row.run_id, turn=0, parent_message_id=parent_message_id)
        self.expect_for(min(self.allowance.seconds_left, 60))
        self.session = await connection.session(self.cast.caller)
        # Live from now on: if this wait is cancelled the session closes, and a write that did commit reads as lost.
        self.go_live()
        try:
            await store.begin_turn(self.session, self.row, self.steps, turn, follows_latest)
        except AgentError:
            self.session.live_runs.discard(self.row.run_id)
            raise
        self.turn_row = turn

    def start_thread(self) -> None:
        """Makes the run's own conversation a thread, with what a stateless request had sent of it."""
        thread = ThreadRow(
            thread_id=int(self.row.conversation_id), invoker=self.row.invoker, end_user=self.row.end_user
        )
        self.changed(thread)
        if self.history:
            self.add_step("context", input=transcript.as_context(self.history))
        self.add_turn(thread.thread_id, 0)

    def move(self, states: tuple[State, ...], to: State) -> None:
        """Moves the run, and its tasks and delegations, from any of those states."""
        delegations = [step for step in self.steps if step.delegated_to is not None]
        rows: list[RunRow | TaskRow | Step] = [self.row, *self.tasks, *delegations]
        for row in rows:
            if row.state in states:
                row.state = to
                self.changed(row)

    def pause(self) -> None:
        if not self.turn_row:
            self.start_thread()
        self.move(_LIVE, State.WAITING)

    def fail(self, error: AgentError) -> None:
        message = jsontext.storable(error.message)
        self.row.error_code, self.row.outcome = error.code, None
        rows: list[RunRow | TaskRow | Step] = [self.row, *self.tasks, *self.steps]
        for row in rows:
            if isinstance(row, Step) and row.kind == "tool" and not row.end_date:
                self.end_call(row, False, {"error": message})
            elif not row.end_date:
                row.error_message = message
                row.end(State.FAILED)
                self.changed(row)

    def request_stop(self) -> None:
        self._stop_requested = True
        if self.interruptible and not self.interruptible.expired():
            self.interruptible.reschedule(0)

    def check_not_stopped(self) -> None:
        if loop.stop_reason:
            raise asyncio.CancelledError
        if self._stop_requested:
            if not self.session.is_open:
                raise wire.unavailable("the journal's connection was lost")
            raise AgentError(Code.CANCELLED, "the run was cancelled by cancel_run", "Start a new run.")

    def go_live(self) -> None:
        """From here on this session vouches for the run, and no other can."""
        self.row.journal = self.session.name
        self.session.live_runs.add(self.row.run_id)
        self.is_live = True

    async def write(self) -> None:
        await (await self._send())

    async def _send(self) -> asyncio.Future[None]:
        if not self.is_live:  # The server may have closed an idle journal since the run was set up.
            self.session = await connection.session(self.cast.caller)
            self.go_live()
        self.row.seconds_used = self.allowance.seconds_used
        self.row.last_write = "now"
        self.row.is_waiting = self.row.state == State.WAITING
        rows, self._changed = [self.row, *self._changed], []
        self.state_sent = self.row.state
        return writer.save(self.session, rows, None if self.row.state in _LIVE else self.row.run_id)

    async def save(self) -> None:
        """Commits what changed. The run goes on only if that worked and nobody has stopped it."""
        await self.write()
        self.check_not_stopped()

    @asynccontextmanager
    async def saving(self) -> AsyncIterator[None]:
        """`save`, while the block does work that leaves no trace outside this backend."""
        written = await self._send()
        if not writer.is_all_sent(self.session):  # The block may hold the thread for long.
            await written
        try:
            self.check_not_stopped()
            yield
        except BaseException:
            written.cancel()  # Only the wait: the write goes on.
            raise
        await written
        self.check_not_stopped()
