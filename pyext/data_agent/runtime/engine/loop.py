"""The agent's loop: get a reply, settle its calls, and repeat until a reply stands as the answer."""

from ..journal.rows import REPLIES, State, Step, StepKind
from ..models.messages import BUILTIN, Call, Reply, portable_id, wire_name
from ..tools.guiding import guides_among
from . import asking, calls, handover, repetition, review, transcript
from .run import Run
from .task import ActiveTask


async def do_tasks(run: Run) -> None:
    """Does what is left of the team's tasks, in order. A supervisor's own task is the only one here."""
    team = run.team
    for order, assignment in enumerate([team.supervisor] if team.supervisor else team.workers):
        if order >= len(run.tasks):
            prompt = handover.task_prompt(run, assignment) if team.is_team else None
            await complete(ActiveTask.start(run, assignment, run.meter, prompt))
        elif run.tasks[order].state != State.SUCCEEDED:
            await complete(ActiveTask(run, assignment, run.tasks[order], run.meter))


async def complete(task: ActiveTask) -> str:
    """Goes on from wherever the task's steps end, and returns its answer."""
    run = task.run
    run.expect_for(task.meter.seconds_left)
    try:
        if last := next((step for step in reversed(task.steps) if _is_whole_reply(step)), None):
            await calls.settle(task, last, transcript.reply_of(last), complete)
        while True:
            if run.row.state == State.RESUMING:
                run.move((State.RESUMING,), State.RUNNING)
            step, reply = await _next_reply(task)
            _identify_calls(task, step, reply)
            correction = None if reply.calls else review.correction(task, reply)
            run.end_reply(step, reply)
            task.messages.append(reply)
            if reply.calls:
                await calls.settle(task, step, reply, complete)
            elif correction:
                task.tell(correction)
            else:
                task.finish(step)
                return reply.text
    finally:
        task.row.seconds_used = task.meter.seconds_used


def _is_whole_reply(step: Step) -> bool:
    return step.kind in REPLIES and step.state == State.SUCCEEDED


async def _next_reply(task: ActiveTask) -> tuple[Step, Reply]:
    task.meter.check_another_step()
    client = task.assignment.client
    if reply := _known_call(task):
        return _as_builtin(task, reply)
    if not client:
        return _as_builtin(task, await _builtin_reply(task))
    repetition.check(task)
    await asking.prepare(task, client)
    if client.is_constrained and (reply := await _exact_call(task)):
        return _as_builtin(task, reply)
    return await asking.next_reply(task, client)


def _as_builtin(task: ActiveTask, reply: Reply) -> tuple[Step, Reply]:
    return task.run.add_step(StepKind.BUILTIN, task.row, State.RUNNING), reply


def _is_first_reply(task: ActiveTask) -> bool:
    return len(task.steps) == 1 and task.steps[0].kind != StepKind.RESUMPTION


def _known_call(task: ActiveTask) -> Reply | None:
    """A call that no model needs to write: a verified query, or a constrained model's last with its slips corrected."""
    if _is_first_reply(task):
        return _verified_call(task)
    client = task.assignment.client
    return repetition.mended_call(task) if client and client.is_constrained else None


async def _builtin_reply(task: ActiveTask) -> Reply:
    from ..builtin import replies

    await _show_as_running(task.run)
    return replies.reply(task.messages, task.tools, task.assignment.agent.sample_questions)


async def _exact_call(task: ActiveTask) -> Reply | None:
    """Earlier messages and instructions can change what a question means, and `builtin` would notice neither."""
    if not _is_first_reply(task) or task.run.earlier_messages or task.assignment.agent.texts:
        return None
    from ..builtin import replies

    if not (answerers := replies.exact_answerers(task.tools)):
        return None
    await _show_as_running(task.run)
    return replies.exact_call(task.question, answerers)


async def _show_as_running(run: Run) -> None:
    """Before `builtin` reads a question. It may look values up in the tables, which can take long."""
    if not run.recorder.owns_run:
        await run.save()


def _verified_call(task: ActiveTask) -> Reply | None:
    """A question that an author has verified gets its query, whichever the model."""
    for tool in guides_among(task.tools):
        if arguments := tool.verified(task.question):
            return Reply(calls=[Call("", tool.name, arguments)], source=BUILTIN)
    return None


def _identify_calls(task: ActiveTask, step: Step, reply: Reply) -> None:
    """Gives each call its tool's declared name, and an id that no other call has."""
    if not reply.calls:
        return
    declared = {wire_name(tool.name): tool.name for tool in task.assignment.tools}
    taken = {call.id for message in task.messages if isinstance(message, Reply) for call in message.calls}
    taken.update(other.call_id for other in task.run.steps if other.call_id)
    for place, call in enumerate(reply.calls):
        call.name = declared.get(call.name, call.name)
        if not call.id or call.id in taken or len(call.id) > 200:
            call.id = portable_id(f"{step.run_id}/{step.position}/{place}")
        taken.add(call.id)
