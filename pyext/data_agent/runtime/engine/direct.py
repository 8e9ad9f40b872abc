"""run_tool: one call of one tool, with no model. A call that writes is a run of its own, so that history shows it."""

from .. import jsontext
from ..definitions.agent import DEFAULT_SECONDS
from ..journal import connection
from ..journal.rows import State
from ..jsontext import Json
from ..models import builtin
from ..models.messages import Call, Reply
from ..tools.base import Invocation, Tool
from . import calls, request, runner
from .budget import Allowances
from .cast import Cast
from .request import Request
from .run import Run
from .task import TaskLoop


async def call(cast: Cast, tool: Tool, arguments: Json) -> Json:
    tool.check_arguments(arguments)
    if not tool.writes:
        return await tool.call(arguments, Invocation(DEFAULT_SECONDS))
    result: Json = {}

    async def work(run: Run) -> None:
        assignment = next(each for each in cast.everyone if tool in each.tools)
        task = TaskLoop.start(run, assignment, Allowances(run.allowance), is_prompted=False)
        asked = Call("run_tool", tool.name, arguments)
        run.add_step("builtin", task.row, output=jsontext.dumps(Reply(calls=[asked], source=builtin.SOURCE)))
        step = calls.add_step(task, asked, tool, State.RUNNING)
        step.approved_by = cast.caller.name
        run.expect_for(DEFAULT_SECONDS)
        await run.save()
        result.update(await tool.call(arguments, Invocation(DEFAULT_SECONDS, step.run_id, step.position)))
        run.end_call(step, True, result)
        closing = Reply(text=f"{tool.name} was called.", source=builtin.SOURCE)
        task.finish(run.add_step("builtin", task.row, output=jsontext.dumps(closing)))

    session = await connection.session(cast.caller)
    await runner.drive(await runner.new_run(session, cast, Request(request.of_text(f"run_tool {tool.name}")), 0), work)
    return result
