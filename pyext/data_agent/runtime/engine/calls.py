"""Settles the tool calls of one reply: executes them in order, or pauses where a person is needed."""

import time
from typing import TYPE_CHECKING, Any

from .. import jsontext, limits
from ..errors import AgentError, Code, choose_from, excerpt
from ..journal.rows import State, Step
from ..jsontext import Json
from ..models import markup
from ..models.messages import Call, Result
from ..tools.base import Invocation, Tool
from . import prompting
from .delegation import Delegate
from .run import Paused

if TYPE_CHECKING:
    from .task import TaskLoop


async def settle(task: "TaskLoop", calls: list[Call], steps: dict[str | None, Step]) -> None:
    """`steps` holds the calls that were already made or shown, by id."""
    for place, call in enumerate(calls):
        step = steps.get(call.id)
        if step and step.end_date:
            continue
        tool = task.tool(call.name)
        if step:  # It was on offer when it was called, whatever tool_choice says now.
            await _resume(task, call, task.assignment.tool(call.name), step)
        elif refusal := _refusal(task, call, tool):
            step = add_step(task, call, tool, State.RUNNING)
            step.attempts = 0  # It never ran, so it does not satisfy tool_choice.
            _record_error(task, step, refusal)
        elif tool and tool.waits_for:
            _pause(task, calls[place:], tool.waits_for, steps)
        elif tool:
            await _execute(task, call, tool, add_step(task, call, tool, State.RUNNING))


def _refusal(task: "TaskLoop", call: Call, tool: Tool | None) -> AgentError | None:
    if call.problem == markup.UNREADABLE:
        return AgentError(Code.INVALID, call.problem, "Call the tool again.")
    if not tool:
        remedy = choose_from(call.name, [each.name for each in task.tools if each.is_offered])
        return AgentError(Code.NOT_FOUND, f'there is no tool "{call.name}" on offer', remedy)
    if call.problem:
        return AgentError(Code.INVALID, call.problem, "Call it again with one JSON object of arguments.")
    try:
        tool.check_arguments(call.arguments)
        if isinstance(tool, Delegate):
            prompting.handed_over(task.run, tool.worker(call.arguments))
    except AgentError as error:
        return error
    return None


def add_step(task: "TaskLoop", call: Call, tool: Tool | None, state: State) -> Step:
    task.run.row.tool_calls += 1
    return task.run.add_step(
        *("tool", task.row, state),
        name=call.name,
        agent_name=task.row.agent_name,
        task_name=task.row.task_name,
        input=jsontext.dumps(call.arguments),
        call_id=call.id,
        tool_type=tool.type if tool else "unknown",
        owner=str(tool.owner) if tool else task.run.row.owner,
        writes=bool(tool and tool.writes),
    )


def _pause(task: "TaskLoop", remaining: list[Call], waits_for: str, steps: dict[str | None, Step]) -> None:
    """Shows together the calls that wait for the same thing, up to one whose outcome could change the person's mind."""
    task.budget.check_another_step()  # Nobody is asked for a run that could not go on.
    for call in remaining[:1] if waits_for == "answer" else remaining:
        tool = task.tool(call.name)
        if isinstance(tool, Delegate) or (tool and tool.waits_for not in (None, waits_for)):
            break
        if tool and tool.waits_for == waits_for and call.id not in steps and not _refusal(task, call, tool):
            add_step(task, call, tool, State.WAITING).waits_for = waits_for
    raise Paused


async def _resume(task: "TaskLoop", call: Call, tool: Tool | None, step: Step) -> None:
    """An approved call, or a delegation whose worker had paused."""
    if refusal := _refusal(task, call, tool):
        _record_error(task, step, refusal)
    elif tool:
        if step.delegated_to is None:
            step.state = State.RUNNING
            task.run.changed(step)
        await _execute(task, call, tool, step)


async def _execute(task: "TaskLoop", call: Call, tool: Tool, step: Step) -> None:
    run = task.run
    if isinstance(tool, Delegate):
        text = await task.delegate(tool.worker(call.arguments), call.arguments["instruction"], step)
        _record(task, step, True, {"result": text})
        return
    limits.check_size("the run's tool output", run.stored_bytes, limits.RUN_BYTES)
    # A query can start while its record is being committed, unless an earlier call kept a cancel unheard.
    if tool.is_guarded_query and run.steps[step.position - 1].kind == "model":
        async with run.saving():
            await _call(task, call, tool, step)
    else:
        await run.save()  # First, so that a call which may have written is on record and is never made twice.
        await _call(task, call, tool, step)


async def _call(task: "TaskLoop", call: Call, tool: Tool, step: Step) -> None:
    task.budget.check_time()
    earlier = [message for message in task.messages if isinstance(message, Result)]
    invocation = Invocation(task.budget.seconds_left, step.run_id, step.position, earlier)
    began = time.monotonic()
    try:
        result = await tool.call(call.arguments, invocation)
    except AgentError as error:
        _record_error(task, step, error, _timed(invocation, began))
    else:
        _record(task, step, True, result, _timed(invocation, began))


def _timed(invocation: Invocation, began: float) -> Json:
    return invocation.diagnostics | {"milliseconds": round((time.monotonic() - began) * 1000, 3)}


def _record(task: "TaskLoop", step: Step, ok: bool, result: Any, diagnostics: Json | None = None) -> None:
    step.diagnostics = jsontext.dumps(diagnostics) if diagnostics else None
    task.run.end_call(step, ok, result)
    task.messages.append(Result(step.call_id or "", step.name or "", ok, result))


def _record_error(task: "TaskLoop", step: Step, error: AgentError, diagnostics: Json | None = None) -> None:
    told = {"error": error.message, "detail": error.detail, "hint": error.hint}
    told = {key: jsontext.storable(excerpt(text, 4000)) for key, text in told.items() if text}
    _record(task, step, False, told, (diagnostics or {}) | {"code": error.code} | told)
