"""The plan of a compiled query. Its steps run in this order: aggregate, align, window, filter, order.

Between the steps, the groups are the columns d0, d1 and so on, and the aggregates' results are t0, t1 and so on.
"""

from enum import Enum, auto

from msgspec import Struct

from ..expressions import Call
from ..keys import KeyCheck
from ..model import Metric, SortKey
from ..request import Comparison, Group
from .conditions import Condition
from .proofs import Proof


def group_column(place: int) -> str:
    return f"d{place}"


class Source(Struct, frozen=True):
    """The rows that a metric aggregates. Metrics with the same source are computed in one pass."""

    table: str
    using: tuple[str, ...] = ()
    # For a semi-additive metric, only each group's last rows in this order count.
    last_by: tuple[SortKey, ...] = ()


class Purpose(Enum):
    # The groups of the answer.
    SHOWN = auto()
    # The same groups over whole periods, starting early enough for `previous` and `growth`.
    EARLIER = auto()
    # Coarser groups, for `share`.
    TOTAL = auto()
    # Each distinct value is counted in the period in which it first appears, for `running`.
    FIRST_SEEN = auto()


class Subtotals(Struct):
    """The source's rows, filtered and then aggregated by their join keys."""

    sql: str
    # By an aggregate's column, the SQL that gives its call's result from the subtotals.
    combined: dict[str, str]
    key_checks: list[KeyCheck]


class Aggregate(Struct, eq=False):
    """One GROUP BY over one source."""

    source: Source
    purpose: Purpose
    conditions: list[Condition]
    groups: list[int]  # Places among the plan's groups.
    calls: dict[str, Call] = {}  # By the column that holds its result.
    metrics: list[Metric] = []
    subtotals: Subtotals | None = None

    @property
    def results(self) -> dict[str, str]:
        """The SQL of each of its columns."""
        return self.subtotals.combined if self.subtotals else {column: call.sql for column, call in self.calls.items()}

    @property
    def counted_value(self) -> str | None:
        """If all that it does is count the distinct values of one expression in each group, that expression."""
        calls = list(self.calls.values())
        is_one_count = len(calls) == 1 and calls[0].name == "count" and calls[0].is_distinct
        return calls[0].counted_value() if is_one_count and self.groups and not self.source.last_by else None


class LookBack(Struct):
    """A column that holds what another column held some time before."""

    column: str
    of: str
    interval: str


class Order(Struct):
    keys: list[tuple[int, bool]]  # A place among the outputs, and whether it descends.
    limit: int | None
    limit_per: list[int]
    keeps_ties: bool


class Plan(Struct, kw_only=True):
    groups: list[Group]
    # The place of the group that orders the periods, if a step needs one.
    period: int | None = None
    using: list[str]
    proofs: list[Proof] = []

    # Aggregate, and align the results on their groups.
    aggregates: list[Aggregate] = []
    # Window. Looking back comes first, since it reads periods that are then dropped by `shown_periods`.
    look_backs: list[LookBack] = []
    shown_periods: list[str] = []
    values: list[str] = []  # For each metric that was asked for, SQL over the columns so far.
    has_windows: bool = False
    # Filter. Each test comes with the SQL of the value that it tests.
    tests: list[tuple[str, Comparison]] = []
    # Order.
    order: Order
    output_names: list[str]

    @property
    def other_groups(self) -> list[int]:
        """The places of the groups other than the period."""
        return [place for place in range(len(self.groups)) if place != self.period]
