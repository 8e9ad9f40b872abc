"""Daily limits. A running total is kept only for the roles that have one."""

from decimal import Decimal

from msgspec import Struct

from ..backend import spi
from ..backend.caller import Caller
from ..definitions.model import Model
from ..errors import AgentError, Code
from .connection import Session

# A role's limits hold for each of its members, of whom a superuser is not one. An end user's own beats that for each.
_LIMITS = """
SELECT DISTINCT ON (role, per_end_user) id, end_user <> '' AS per_end_user, tokens, cost
FROM data_agent_internal.daily_limits
WHERE end_user IN ('', '*', $2) AND (role = $1::oid OR pg_has_role($1::oid, role, 'USAGE')
                                     AND NOT (SELECT rolsuper FROM pg_roles WHERE oid = $1::oid))
ORDER BY role, per_end_user, end_user = '*'
"""


class Limit(Struct):
    id: str
    per_end_user: bool
    tokens: int | None
    cost: Decimal | None


def limits_of(caller: Caller) -> list[Limit]:
    """Call it through the gateway."""
    return [Limit(**row) for row in spi.query(_LIMITS, caller.role, caller.end_user)]


async def add(session: Session, caller: Caller, limit: Limit, tokens: int, cost: Decimal | None) -> list[Decimal]:
    """Today's tokens and cost under that limit, with these."""
    totals = await session.value(
        "SELECT data_agent_internal.spend($1, $2::oid, $3, $4, $5)",
        *(limit.id, caller.role, caller.end_user if limit.per_end_user else None, tokens, cost or 0),
    )
    return [Decimal(total) for total in (totals or "").split()]


async def check(session: Session, caller: Caller, limit: Limit, model: Model) -> None:
    if limit.cost is not None and model.price is None:
        message = f'role "{caller.name}" has a daily cost limit, and model "{model.name}" has no price to count by'
        hint = "An administrator can add price to the model's spec: {input: 0, output: 0} if it is free."
        raise AgentError(Code.DAILY_LIMIT, message, hint)
    used = await add(session, caller, limit, 0, None)
    for what, so_far, most in zip(("token", "cost"), used, (limit.tokens, limit.cost), strict=True):
        if most is not None and so_far >= most:
            whose = f'end user "{caller.end_user}"' if limit.per_end_user else f'role "{caller.name}"'
            hint = "It starts again at midnight UTC. An administrator can change it with set_daily_limit."
            raise AgentError(Code.DAILY_LIMIT, f"{whose} has reached its daily {what} limit of {most}", hint)
