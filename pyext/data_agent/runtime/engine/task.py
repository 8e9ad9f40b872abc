"""The loop: one agent on one task. Ask the model, settle its calls, and repeat until it answers."""

import math

from .. import jsontext
from ..journal.rows import State, Step, TaskRow
from ..models import builtin
from ..models.client import Client
from ..models.messages import Message, Prompt, Reply, portable_id, wire_name
from ..tools.base import Tool
from . import asking, calls, prompting, repetition, review, transcript
from .budget import Allowance, Allowances
from .cast import SUPERVISOR, Assignment
from .delegation import Delegate
from .request import ToolChoice
from .run import Run

# The SQL tools' schemas may take about two thirds of a request between them.
PROMPT_BYTES_PER_TOKEN = 2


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
        self.instructions = ""
        self._prompt_bytes = math.inf

    @classmethod
    def start(
        cls, run: Run, assignment: Assignment, within: Allowances, instruction: str = "", is_prompted: bool = True
    ) -> "TaskLoop":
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
        if run.cast.is_team and is_prompted:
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

    @property
    def question(self) -> str:
        return self.run.steps[self.row.input_step].input or ""

    @property
    def has_data(self) -> bool:
        """Whether one of its queries or searches has succeeded."""
        called = (self.assignment.tool(step.name) for step in self.steps if step.state == State.SUCCEEDED)
        return any(tool and tool.reads_data for tool in called)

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
                correction = None if reply.calls else review.correction(self, reply)
                self._store(step, reply)
                if correction:
                    self._tell(correction)
                elif not reply.calls:
                    self.finish(step)
                    return reply.text
        finally:
            self.row.seconds_used = self._allowance.seconds_used

    def finish(self, answer: Step) -> None:
        self.row.result_step = answer.position
        self.row.end(State.SUCCEEDED)
        self.run.changed(self.row)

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
        elif client and client.is_constrained:
            reply = repetition.mended_call(self)
        if client and not reply:
            repetition.check(self)
            step, reply = await asking.next_reply(self, client)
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

    def system(self, room: int) -> str:
        """The system prompt for a request of so many tokens. It is kept, so that the task's calls all start alike."""
        self._fit_tools(room)
        if not self.instructions:
            self.instructions = prompting.system(self.assignment, self.tools, self.messages, self.run.cast.caller)
        return self.instructions

    def _fit_tools(self, room: int) -> None:
        readers = [tool for tool in self.tools if tool.is_guarded_query]
        share = int(room * PROMPT_BYTES_PER_TOKEN / (len(readers) or 1))
        if share < self._prompt_bytes * 0.9:
            self._prompt_bytes, self.instructions = share, ""
        for tool in readers:  # The runs of a batch share their tools.
            tool.fit(int(self._prompt_bytes))

    def add_notes(self, client: Client) -> None:
        """What the tools know of this one question comes after it, so that the prompt's start suits every question."""
        if all(step.kind in ("user", "prompt") for step in self.steps):
            self._fit_tools(client.room)
            notes = (tool.notes(self.question, client.is_constrained) for tool in self.tools)
            if text := "\n".join(filter(None, notes)):
                self._tell(text)

    def _tell(self, text: str) -> None:
        self.run.add_step("prompt", self.row, input=text)
        self.messages.append(Prompt(text, is_note=True))

    def owed(self) -> list[str]:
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
