"""Takes up a waiting run from its stored steps, in whichever backend the reply arrives."""

import os

from .. import jsontext
from ..backend.caller import Caller
from ..definitions import blueprint
from ..errors import AgentError, Code
from ..journal import receipts, store
from ..journal.connection import Session
from ..journal.rows import State, Step
from . import transcript
from .cast import Cast
from .request import Decision, Params, Said
from .run import Run

_HOW_TO_REPLY = {
    "answer": "Reply with text: resume_run(run_id, answer => '...'), or a text message in its thread.",
    "approval": "Decide with resume_run(run_id, approve => true), run_team's params.approve, or the item "
    '{"type": "permission_decision", "permission_decision": {"tool_use_id": "...", "decision": "Allow Once"}}.',
    "client": 'Send {"type": "tool_result", "tool_result": {"tool_use_id": "...", "content": [...]}} in its thread.',
}


def not_waiting(run_id: str) -> AgentError:
    error = AgentError(
        Code.WRONG_STATE,
        f"run {run_id} is not waiting for this reply: it has been resumed, or has ended",
        "The runs that wait are in data_agent.user_ai_agent_waiting_runs.",
    )
    error.run_id = run_id
    return error


async def load(session: Session, caller: Caller, run_id: str, said: Said, turn: int | None, root: str | None) -> Run:
    """The run with the reply checked. Nothing is written yet, so a mistake leaves it waiting."""
    stored = await store.load_run(session, caller, run_id)
    row = stored.row
    if row.state != State.WAITING or not stored.last_turn or turn not in (None, row.turn):
        raise not_waiting(run_id)
    cast = Cast(caller, blueprint.restore(caller, stored.snapshot))
    if root not in (None, cast.blueprint.root.id):
        message = f"this conversation has a waiting run of {cast.blueprint.root}"
        raise AgentError(Code.WRONG_STATE, message, f"Reply to that one, or call cancel_run('{run_id}').")
    params = jsontext.read(row.params, Params)
    run = Run(cast, session, row, params, said)
    run.tasks, run.turn_row = stored.tasks, stored.last_turn
    run.steps += stored.steps
    _check_reply(run, _waiting(run))
    room = cast.largest_window
    run.history = await transcript.of_thread(session, stored.first_parent, room) + transcript.context_of(run.steps)
    run.undone = await receipts.undone(session, run.steps)
    row.backend_pid = os.getpid()
    return run


def _waiting(run: Run) -> list[Step]:
    return [step for step in run.steps if step.state == State.WAITING and step.waits_for]


def _check_reply(run: Run, waiting: list[Step]) -> None:
    said, waits_for = run.said, waiting[0].waits_for or ""
    given = {"approval": set(said.decisions), "client": set(said.results)}.get(waits_for, set())
    waiting_ids = {step.call_id or "" for step in waiting}
    if strays := (said.decisions.keys() | said.results.keys()) - (waiting_ids & given):
        cause = f'does not wait for that kind of reply to "{min(strays)[:200]}"'
    elif waits_for == "answer":
        cause = "" if said.text else "waits for an answer to its question"
    elif waits_for == "approval" and said.approve is not None:
        cause = ""
    else:
        open_calls = ", ".join(f"{step.name} ({step.call_id})" for step in waiting if step.call_id not in given)
        cause = (
            open_calls and f"waits for {'a decision on' if waits_for == 'approval' else 'the result of'} {open_calls}"
        )
    if cause:
        error = AgentError(Code.INVALID, f"run {run.row.run_id} {cause}", _HOW_TO_REPLY[waits_for])
        error.run_id = run.row.run_id
        raise error
    for step in waiting:
        approved = said.decisions[step.call_id].allowed if step.call_id in said.decisions else said.approve
        if step.writes and approved and run.cast.caller.is_read_only:
            message = f'tool "{step.name}" writes, but this transaction or server is read-only; the run still waits'
            raise AgentError(Code.WRONG_STATE, message, "Approve it in a transaction on the primary that can write.")


async def accept(run: Run) -> None:
    """Records the reply, once the run is claimed. Only approved calls are then left for the loop."""
    said, parent = run.said, run.turn_row
    run.row.turn += 1
    waiting = _waiting(run)
    run.move((State.WAITING,), State.RESUMING)
    if said.approve is not None and waiting[0].waits_for == "approval":
        said.decisions = {step.call_id or "": Decision(said.approve) for step in waiting}
    run.add_step("answer", **said.as_step())
    if said.text and waiting[0].waits_for != "answer":  # The model reads it after the calls' results.
        run.add_step("prompt", run.tasks[waiting[0].task_order or 0], input=said.text)
    if parent:
        run.add_turn(parent.thread_id, parent.assistant_message_id)
    for step in waiting:
        step.state = State.RESUMING
        run.changed(step)
    await run.save()
    for step in waiting:
        if step.waits_for == "answer":
            run.end_call(step, True, {"answer": said.text})
        elif step.waits_for == "client":
            result = said.results[step.call_id or ""]
            run.end_call(step, result.ok, result.value)
        elif (decision := said.decisions[step.call_id or ""]).allowed:
            step.approved_by = run.cast.caller.name
        else:
            reason = {"reason": decision.reason} if decision.reason else {}
            run.end_call(step, False, {"error": "The person denied this call, so it was not made."} | reason)
