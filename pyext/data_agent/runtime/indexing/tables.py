"""Runs our statements on one index's tables, which search/create_index.sql describes."""

from typing import Any

import plpy

# An argument's type and its value.
Typed = tuple[str, object]

_plans: dict[tuple[str, str], Any] = {}


class Tables:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def query(self, template: str, *typed: Typed) -> Any:
        """Runs a statement from a kept plan."""
        if not (plan := _plans.get((self.prefix, template))):
            sql = template.format(index=f"data_agent_internal.{self.prefix}")
            plan = _plans[self.prefix, template] = plpy.prepare(sql, [name for name, _ in typed])
        return plan.execute([value for _, value in typed])
