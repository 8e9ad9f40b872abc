"""The loop: one agent on one task. Ask the model, settle its calls, and repeat until it answers."""

import asyncio
import time

from .. import jsontext
from ..errors import AgentError, Code
from ..journal import spending
from ..journal.rows import State, Step, TaskRow
from ..models import builtin
from ..models.client import Attempts, Client
from ..models.messages import Exchange, Message, Offer, Prompt, Reply, Result, portable_id, wire_name
from ..tools.base import Tool
from . import calls, prompting, transcript
from .budget import Allowance, Allowances
from .cast import SUPERVISOR, Assignment
from .delegation import Delegate
from .request import ToolChoice
from .run import Run

MOST_CORRECTIONS = 2
_TRIMMED = "Earlier messages or long results were left out to fit the model's context window. They are still stored."


class TaskLoop:
    def __init__(self, run: Run, assignment: Assignment, row: TaskRow, within: Allowances) -> None:
        self.run = run
        self.assignment = assignment
        self.row = row
        whose = f'agent "{assignment.agent_name}"'
        self._allowance = Allowance(
            whose, assignment.agent.budget, run.clock, row.seconds_used, run.steps, row.task_order
        )
        self.budget = Allowances(self._allowance, *within.all)
        self.choice = run.params.tool_choice or ToolChoice()
        named = self.choice.name
        offered = [
            tool
            for tool in assignment.tools
            if not named or tool.declared_name in named or tool.name in named or isinstance(tool, Delegate)
        ]
        self.tools = [] if self.choice.type == "none" else offered
        self.messages: list[Message] = run.history + transcript.of_steps(self.steps, run.undone)
        self._system: str | None = None

    @classmethod
    def start(cls, run: Run, assignment: Assignment, within: Allowances, instruction: str = "") -> "TaskLoop":
        of_run = run.row
        row = TaskRow(
            run_id=of_run.run_id,
            invoker=of_run.invoker,
            end_user=of_run.end_user,
            owner=of_run.owner,
            task_order=len(run.tasks),
            team_name=of_run.team_name,
            agent_name=assignment.agent_name,
            task_name=assignment.task_name,
            member=assignment.member,
            conversation_id=f"{of_run.run_id}-task-{len(run.tasks)}",
            input_step=0,
        )
        if run.cast.is_team:
            text = prompting.task_input(run, assignment, instruction)
            row.input_step = run.add_step("prompt", row, input=text).position
        else:  # The person's message is the task.
            run.steps[0].task_order = 0
        run.tasks.append(row)
        run.changed(row)
        return cls(run, assignment, row, within)

    @property
    def steps(self) -> list[Step]:
        return self._allowance.steps()

    def tool(self, name: str) -> Tool | None:
        return next((tool for tool in self.tools if tool.name == name), None)

    async def delegate(self, worker: Assignment, instruction: str, step: Step) -> str:
        if step.delegated_to is None:
            step.delegated_to = len(self.run.tasks)
            task = TaskLoop.start(self.run, worker, self.budget, instruction)
        else:
            task = TaskLoop(self.run, worker, self.run.tasks[step.delegated_to], self.budget)
        text = await task.complete()
        self.run.expect_for(self.budget.seconds_left)
        return text

    async def complete(self) -> str:
        self.run.expect_for(self.budget.seconds_left)
        try:
            while True:
                await self._settle()
                if self.run.row.state == State.RESUMING:
                    self.run.move((State.RESUMING,), State.RUNNING)
                step, reply = await self._next_reply()
                correction = None if reply.calls else self._review(reply)
                self._store(step, reply)
                if correction:
                    self.run.add_step("prompt", self.row, input=correction)
                    self.messages.append(Prompt(correction, is_note=True))
                elif not reply.calls:
                    self.row.result_step = step.position
                    self.row.end(State.SUCCEEDED)
                    self.run.changed(self.row)
                    return reply.text
        finally:
            self.row.seconds_used = self._allowance.seconds_used

    async def _settle(self) -> None:
        steps = self.steps
        last = next((step for step in reversed(steps) if step.kind in transcript.REPLIES), None)
        if last:
            made = {step.call_id: step for step in steps if step.kind == "tool" and step.position > last.position}
            await calls.settle(self, transcript.reply_of(last).calls, made)

    def _store(self, step: Step, reply: Reply) -> None:
        step.output = jsontext.dumps(reply)
        self.run.stored_bytes += len(step.output)
        step.end(State.SUCCEEDED)
        self.run.changed(step)
        self.messages.append(reply)

    async def _next_reply(self) -> tuple[Step, Reply]:
        self.budget.check_another_step()
        client, steps = self.assignment.client, self.steps
        reply = None
        if len(steps) == 1 and steps[0].kind != "answer":
            reply = builtin.verified_call(steps[0].input or "", self.tools)
        if client and not reply:
            step, reply = await self._call_model(client)
        else:
            if not reply and not self.run.is_live:  # It may look values up, so it must show as running.
                await self.run.save()
            reply = reply or builtin.reply(self.messages, self.tools, self.assignment.agent.sample_questions)
            step = self.run.add_step("builtin", self.row, State.RUNNING)
        if reply.calls:
            self._identify_calls(step, reply)
        return step, reply

    def _identify_calls(self, step: Step, reply: Reply) -> None:
        """Gives each call its tool's declared name, and an id that no other call has."""
        declared = {wire_name(tool.name): tool.name for tool in self.assignment.tools}
        taken = {call.id for message in self.messages if isinstance(message, Reply) for call in message.calls}
        taken.update(other.call_id for other in self.run.steps if other.call_id)
        for place, call in enumerate(reply.calls):
            call.name = declared.get(call.name, call.name)
            if not call.id or call.id in taken or len(call.id) > 200:
                call.id = portable_id(f"{step.run_id}/{step.position}/{place}")
            taken.add(call.id)

    def _exchange(self, client: Client) -> Exchange:
        self._system = self._system or prompting.system(
            self.assignment, self.tools, self.messages, self.run.cast.caller
        )
        offers = [Offer(tool.name, tool.description, tool.schema) for tool in self.tools if tool.is_offered]
        window = client.model.context_window
        room = (window - min(window // 4, 16_000)) * transcript.BYTES_PER_TOKEN
        room -= len(self._system.encode()) + len(jsontext.encode(offers))
        messages, trimmed = transcript.fitted(self.messages, room)
        if trimmed and _TRIMMED not in self.run.warnings:
            self.run.warnings.append(_TRIMMED)
        owed = self._owed()
        forced = owed[0] if owed and self.choice.type == "tool" else None
        return Exchange(self._system, messages, offers, must_call=bool(owed), tool=forced)

    async def _call_model(self, client: Client) -> tuple[Step, Reply]:
        run = self.run
        for limit in run.cast.blueprint.daily_limits:
            await spending.check(run.session, run.cast.caller, limit)
        number = sum(step.kind == "model" for step in self.steps)
        step = run.add_step("model", self.row, State.RUNNING, name=client.model.name, step=number)
        run.row.model_calls += 1
        async with run.saving():
            exchange = self._exchange(client)
        attempts = Attempts(time.monotonic() + self.budget.seconds_left)
        try:
            async with asyncio.timeout(self.budget.seconds_left) as run.interruptible:
                reply, usage = await client.complete(exchange, attempts)
        except TimeoutError:
            run.check_not_stopped()
            raise self.budget.out_of_time() from None
        finally:
            run.interruptible = None
            step.attempts = attempts.count

        step.output = jsontext.dumps(reply)  # Kept in history even if the run fails on it.
        await run.charge(step, usage, client.cost(usage))
        self.budget.check_tokens(needed=0)
        if reply.incomplete and reply.calls and not any(call.problem for call in reply.calls):
            # Its arguments parse, but nobody knows that they are all there.
            reply.calls[-1].problem = f"the reply {reply.incomplete}"
        elif not reply.calls and (reply.incomplete or not reply.text.strip()):
            message = f'the reply of model "{client.model.name}" {reply.incomplete or "was empty"}'
            hint = "What it wrote is in user_ai_agent_model_history. An output limit is set in the model's options."
            raise AgentError(Code.INCOMPLETE, message, hint)
        return step, reply

    def _owed(self) -> list[str]:
        """The tools of which tool_choice still demands one (`required`) or all (`tool`)."""
        if self.choice.type not in ("required", "tool"):
            return []
        called = [self.tool(step.name or "") for step in self.steps if step.kind == "tool" and step.attempts != 0]
        used = {name for tool in called if tool and not tool.is_auxiliary for name in (tool.name, tool.declared_name)}
        if self.choice.type == "required":
            return [] if used else [tool.name for tool in self.tools if not tool.is_auxiliary]
        if self.assignment.member == SUPERVISOR:  # Its workers' tools are its to get used.
            of_run = {step.name for step in self.run.steps if step.kind == "tool" and step.attempts != 0}
            if any(name not in of_run and not self.tool(name) for name in self.choice.name):
                return ["delegate"]
        return [name for name in self.choice.name if name not in used and self.tool(name)]

    def _review(self, reply: Reply) -> str | None:
        """Finishes an answer, or says what the model must correct."""
        results = [message for message in self.messages if isinstance(message, Result)]
        if owed := self._owed():
            complaint: str | None = f"tool_choice requires a call to {' or '.join(map(wire_name, owed))} first"
        elif (schema := self.assignment.agent.output_schema) is not None:
            complaint = prompting.read_output(reply, schema)
        else:
            complaint = None
            for tool in self.assignment.tools:
                tool.finish(reply, results, self.run.warnings)
        if not complaint:
            return None
        reply.rejected = True
        rejected = sum(transcript.reply_of(step).rejected for step in self.steps if step.kind == "model")
        if not self.assignment.client or rejected >= MOST_CORRECTIONS:
            hint = reply.text if reply.declined else "Use a more capable model, or loosen the demand."
            raise AgentError(Code.INCOMPLETE, f"the model's answer was not accepted: {complaint}", hint)
        return f"Your answer was not accepted: {complaint}. Try again."
