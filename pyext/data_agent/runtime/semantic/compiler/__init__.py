"""The metric compiler: a request in, one SELECT out.

`planning` turns the request into a `plan`, and `writing` turns the plan into SQL. Each metric is aggregated over its
own table's rows, with only joins that cannot multiply them, and metrics meet only after they are aggregated.
"""

from msgspec import Struct

from .. import arithmetic
from ..estimates import Estimator
from ..keys import KeyCheck
from ..model import SemanticModel
from ..request import Request
from ..selecting import Selector
from .planning import plan_request
from .proofs import Proof
from .subtotals import add_subtotals
from .writing import Writer


class Compiled(Struct):
    sql: str
    # The keys that its joins rely on and that no index enforces.
    key_checks: list[KeyCheck]
    # What the rows must show before it may run.
    proofs: list[Proof]


def compile_request(model: SemanticModel, request: Request, estimator: Estimator | None = None) -> Compiled:
    """An estimator can make the SQL faster, and never changes its rows."""
    plan, selector = plan_request(model, request), Selector(model)
    if estimator:
        add_subtotals(model, plan, estimator)
    sql = Writer(model, plan, selector).select()
    return Compiled(arithmetic.exact(sql), selector.key_checks, plan.proofs)
