"""From a request to a response: starts or resumes a run, executes its tasks, and records how it ended."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from .. import entry, jsontext
from ..backend import loop, spi
from ..backend.caller import Caller
from ..errors import AgentError, Code, Interrupted
from ..journal import connection, store, writer
from ..journal.connection import Session
from ..journal.rows import RunRow, State, new_message_id, new_run_id
from ..jsontext import Json
from ..models.messages import Reply
from . import response, resuming, review, transcript
from .budget import Allowances
from .cast import Cast
from .request import Request, Said
from .run import Paused, Run
from .task import TaskLoop

_driven: dict[str, Run] = {}


def _hold_up_others(seconds: float) -> None:
    for run_id, run in _driven.items():
        if run_id != entry.calling_run.get():
            run.hold_up(seconds)


def _request_stop(run_id: str) -> None:
    if run := _driven.get(run_id):
        run.request_stop()


spi.after_slow_statement.append(_hold_up_others)
connection.on_stop.append(_request_stop)


async def respond(cast: Cast, request: Request) -> Json:
    return response_of(await execute(cast, request))


async def execute(cast: Cast, request: Request) -> Run:
    """The run, once it has succeeded or paused."""
    session = await connection.session(cast.caller)
    parent = 0
    if request.thread_id:
        head = await store.find_turn(session, cast.caller, request.thread_id, request.parent_message_id)
        if head.turn:
            parent = head.turn.assistant_message_id
            if head.state == State.WAITING and head.turn.turn == head.run_turn:
                root = cast.blueprint.root.id
                run = await resuming.load(session, cast.caller, head.turn.run_id, request.said, head.turn.turn, root)
                run.warnings += request.warnings
                run.params.tool_choice = request.params.tool_choice or run.params.tool_choice
                run.cast.check(run.params)
                if request.params.client_metadata is not None:
                    run.warnings.append("client_metadata was ignored: a resumed run keeps what it started with.")
                return await drive(run)
            if not request.said.is_only_text:
                raise resuming.not_waiting(head.turn.run_id)
            if head.state in (State.RUNNING, State.RESUMING):
                message = f"run {head.turn.run_id} is still answering in this thread"
                raise AgentError(Code.WRONG_STATE, message, "Wait for it to end, or call cancel_run.")
    cast.check(request.params)
    run = await new_run(session, cast, request, parent)
    if request.thread_id:
        await run.begin_turn(request.thread_id, parent, follows_latest=request.parent_message_id is None)
    return await drive(run)


async def resume(caller: Caller, run_id: str, said: Said) -> Json:
    session = await connection.session(caller)
    return response_of(await drive(await resuming.load(session, caller, run_id, said, None, None)))


async def new_run(session: Session, cast: Cast, request: Request, parent: int) -> Run:
    caller, root, said, params = cast.caller, cast.blueprint.root, request.said, request.params
    called = {call.id for message in request.earlier if isinstance(message, Reply) for call in message.calls}
    if (
        said.decisions
        or said.approve is not None
        or not called.issuperset(said.results)
        or (cast.is_team and said.results)
    ):
        hint = "Send it with the thread_id and the assistant_message_id of the response that paused, or use resume_run."
        raise AgentError(Code.WRONG_STATE, "no run waits for this decision or tool result", hint)
    params.conversation_id = str(request.thread_id or new_message_id())
    row = RunRow(
        run_id=new_run_id(),
        invoker=str(caller.role),
        end_user=caller.end_user,
        owner=str(root.owner),
        kind=root.kind,
        team_schema=root.schema_name,
        team_name=root.name,
        definition_hash=cast.blueprint.digest,
        conversation_id=params.conversation_id,
        params=jsontext.dumps(params),
    )
    run = Run(cast, session, row, params, said)
    run.warnings += request.warnings
    run.history = [*request.earlier, *said.results.values()]
    if parent:
        run.history = await transcript.of_thread(session, parent, cast.largest_window)
    run.add_step("user" if said.text else "answer", **said.as_step())
    if request.create_thread and not request.thread_id:
        run.start_thread()
    owners = {part.owner for part in cast.blueprint.parts.values()}
    await store.remember(session, caller, owners, cast.blueprint.digest, cast.blueprint.snapshot)
    return run


async def drive(run: Run, work: Callable[[Run], Awaitable[None]] | None = None) -> Run:
    """Does the run's tasks, or else `work`, and records how that ended."""
    row = run.row
    if row.state == State.WAITING:
        await _claim(run)
    _driven[row.run_id] = run
    token = entry.calling_run.set(row.run_id)
    try:
        try:
            if row.state == State.WAITING:
                await resuming.accept(run)
            await (work or _do_tasks)(run)
        except Paused:
            blueprint = run.cast.blueprint
            await store.keep_snapshot(run.session, blueprint.digest, blueprint.snapshot)
            run.pause()
            await run.save()  # A cancel_run that came just before would otherwise leave it waiting.
        else:
            row.outcome = review.outcome(run, final_reply(run))
            row.end(State.SUCCEEDED)
            await run.write()
    except BaseException as cause:
        await _record_failure(run, cause)
    finally:
        _driven.pop(row.run_id, None)
        entry.calling_run.reset(token)
    return run


async def _claim(run: Run) -> None:
    run.expect_for(min(run.allowance.seconds_left, 60))
    if run.row.run_id in run.session.live_runs:  # Twice in one batch.
        raise resuming.not_waiting(run.row.run_id)
    # Live from now on: if this wait is cancelled the session closes, and a claim that did commit reads as lost.
    run.go_live()
    if not await store.claim(run.session, run.row):
        run.session.live_runs.discard(run.row.run_id)
        raise resuming.not_waiting(run.row.run_id)


async def _do_tasks(run: Run) -> None:
    within = Allowances(run.allowance)
    for order, assignment in enumerate([run.cast.supervisor] if run.cast.supervisor else run.cast.workers):
        if order >= len(run.tasks):
            await TaskLoop.start(run, assignment, within).complete()
        elif run.tasks[order].state != State.SUCCEEDED:
            await TaskLoop(run, assignment, run.tasks[order], within).complete()


async def _record_failure(run: Run, cause: BaseException) -> None:
    """Always raises."""
    if isinstance(cause, Interrupted):
        loop.interrupt(cause)
    stopping = isinstance(cause, asyncio.CancelledError | Interrupted)
    error = entry.as_agent_error(loop.stop_reason or cause if stopping else cause)
    error.run_id = error.run_id or run.row.run_id
    if run.state_sent == State.SUCCEEDED or (stopping and run.state_sent == State.WAITING):
        written = writer.save(run.session, [])  # Its last write is on its way.
    else:
        run.fail(error)
        written = asyncio.create_task(run.write())
    try:
        await asyncio.wait([written])  # Which a cancel leaves running.
    except asyncio.CancelledError:
        stopping = True
    with suppress(AgentError):  # The journal has closed, so the run reads as FAILED anyway.
        await written
    if stopping:
        raise asyncio.CancelledError
    raise error from None


def final_reply(run: Run) -> Reply:
    task = run.tasks[0 if run.cast.supervisor else -1]
    return transcript.reply_of(run.steps[task.result_step or 0])


def response_of(run: Run) -> Json:
    row, turn = run.row, run.turn_row
    is_answered = row.state == State.SUCCEEDED
    metadata = {"run_id": row.run_id, "usage": response.usage(run.steps, row.turn)}
    if turn:
        metadata |= {key: getattr(turn, key) for key in ("thread_id", "user_message_id", "assistant_message_id")}
    result = {
        "role": "assistant",
        "content": response.content(run.steps, row.turn, is_answered),
        "status": "completed" if is_answered else "waiting_for_human",
        "metadata": metadata,
    }
    if is_answered and run.cast.everyone[-1].agent.output_schema is not None:
        result["output"] = final_reply(run).output
    if run.warnings:
        result["warnings"] = [{"message": warning} for warning in run.warnings]
    return result
