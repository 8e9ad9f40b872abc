"""A task's limits on time, steps and tokens: its agent's own, within its supervisor's and its team's."""

import time

from ..definitions.agent import Budget
from ..errors import AgentError, Code
from ..journal.rows import Step


class Clock:
    """One run's time. It stands still while other runs' SQL holds the backend's only thread."""

    def __init__(self) -> None:
        self.held_up = 0.0

    def now(self) -> float:
        return time.monotonic() - self.held_up


class Allowance:
    def __init__(
        self, whose: str, budget: Budget, clock: Clock, used: float, steps: list[Step], task: int | None = None
    ) -> None:
        self.whose = whose
        self.budget = budget
        self._steps = steps
        self._task = task
        self._clock = clock
        self._began = clock.now() - used  # So time spent waiting for a person does not count.

    def steps(self) -> list[Step]:
        """Of its task, or of the whole run."""
        return [step for step in self._steps if self._task in (None, step.task_order)]

    @property
    def seconds_used(self) -> float:
        return self._clock.now() - self._began

    @property
    def seconds_left(self) -> float:
        return (self.budget.seconds or float("inf")) - self.seconds_used

    def tokens_left(self) -> float:
        return self.budget.tokens - sum(step.output_tokens or 0 for step in self.steps()) if self.budget.tokens else 1

    def spent(self, name: str, key: str) -> AgentError:
        message = f"the {name} budget of {self.whose} ran out ({key}: {getattr(self.budget, key):g})"
        return AgentError(Code.BUDGET, message, f"Ask for less at once, or raise budget.{key} in its spec.")


class Allowances:
    def __init__(self, *allowances: Allowance) -> None:
        self.all = allowances
        self._first_to_end = min(allowances, key=lambda allowance: allowance.seconds_left)

    @property
    def seconds_left(self) -> float:
        return self._first_to_end.seconds_left

    def out_of_time(self) -> AgentError:
        return self._first_to_end.spent("time", "seconds")

    def check_time(self) -> None:
        if self.seconds_left <= 0:
            raise self.out_of_time()

    def check_tokens(self, needed: int) -> None:
        for allowance in self.all:
            if allowance.tokens_left() < needed:
                raise allowance.spent("token", "tokens")

    def check_another_step(self) -> None:
        self.check_time()
        self.check_tokens(needed=1)
        for allowance in self.all:
            most = allowance.budget.steps
            if most and sum(step.kind == "model" for step in allowance.steps()) >= most:
                raise allowance.spent("step", "steps")
