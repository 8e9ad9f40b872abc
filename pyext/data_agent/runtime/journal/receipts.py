"""Whether a tool's writes lasted. pg_xact_status cannot tell: it says committed after a savepoint's rollback."""

from ..backend import spi
from ..backend.gateway import privileged
from .connection import Session
from .rows import State, Step

_AMONG = """
SELECT string_agg(run_id || '/' || position, ',') FROM data_agent_internal.receipts
WHERE run_id = ANY (string_to_array($1, ','))
"""


@privileged
def issue(run_id: str, position: int) -> None:
    """Call it in the subtransaction that holds the tool's changes."""
    spi.query("INSERT INTO data_agent_internal.receipts VALUES ($1, $2::integer)", run_id, position)


async def undone(session: Session, steps: list[Step]) -> set[tuple[str, int]]:
    """The writing calls whose changes are neither committed nor part of the caller's open transaction."""
    writes = {(step.run_id, step.position) for step in steps if step.writes and step.state == State.SUCCEEDED}
    if not writes:
        return writes
    run_ids = ",".join({run_id for run_id, _ in writes})
    found = set(f"{await session.value(_AMONG, run_ids)},{privileged(spi.value)(_AMONG, run_ids)}".split(","))
    return {(run_id, position) for run_id, position in writes if f"{run_id}/{position}" not in found}
