"""A task's limits on time, steps and tokens: its agent's own, within its supervisor's and its team's."""

import time
from collections.abc import Callable

from msgspec import Struct

from ..definitions.agent import Budget
from ..errors import AgentError, Code
from ..journal.rows import Step


class Allowance(Struct):
    whose: str
    budget: Budget
    began: float  # On the monotonic clock, moved forward by any time spent waiting for a person.
    steps: Callable[[], list[Step]]

    @classmethod
    def of(cls, whose: str, budget: Budget, seconds_used: float, steps: Callable[[], list[Step]]) -> "Allowance":
        return cls(whose, budget, time.monotonic() - seconds_used, steps)

    @property
    def seconds_used(self) -> float:
        return time.monotonic() - self.began

    @property
    def deadline(self) -> float:
        return self.began + (self.budget.seconds or float("inf"))

    def tokens_left(self) -> float:
        return self.budget.tokens - sum(step.output_tokens or 0 for step in self.steps()) if self.budget.tokens else 1

    def spent(self, name: str, key: str) -> AgentError:
        message = f"the {name} budget of {self.whose} ran out ({key}: {getattr(self.budget, key):g})"
        return AgentError(Code.BUDGET, message, f"Ask for less at once, or raise budget.{key} in its spec.")


class Allowances:
    def __init__(self, *allowances: Allowance) -> None:
        self.all = allowances
        self._first_to_end = min(allowances, key=lambda allowance: allowance.deadline)
        self.deadline = self._first_to_end.deadline

    def out_of_time(self) -> AgentError:
        return self._first_to_end.spent("time", "seconds")

    def check_time(self) -> None:
        if time.monotonic() >= self.deadline:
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
