"""Asks the rows whether the time decides a column's value, where no key or expression of the model says so.

A stored fiscal year and a region look alike in the model. But a region's rows share their moments with other regions'
rows, or alternate with them, while a year's rows all come before the next year's.
"""

from collections.abc import Collection

from msgspec import Struct

from ... import names
from ...errors import AgentError, Code
from .. import joins
from ..model import Column, Metric, SemanticModel
from ..request import Group
from ..selecting import Selector
from .periods import with_grain

_FIRST_ROWS = 500
# A value "returns" if another came between two of its moments.
_MOMENTS = """
SELECT value, at_once, place > lag(place) OVER same + 1 AS returns, {is_soon} AS is_soon
FROM (SELECT *, dense_rank() OVER (ORDER BY moment) AS place, count(*) OVER (PARTITION BY moment) AS at_once
      FROM (SELECT DISTINCT moment, value FROM ({rows}) AS dated) AS each_once) AS placed
WINDOW same AS (PARTITION BY value ORDER BY moment)
"""
# quote_nullable makes NULL a value like any other.
_ROWS = 'SELECT {time} AS moment, quote_nullable({column}::text) COLLATE "C" AS value {rows} WHERE {time} IS NOT NULL'
_MIXES = "bool_or(at_once > 1) OR (bool_or(returns AND is_soon) AND count(DISTINCT value) FILTER (WHERE returns) >= {})"


class Assumption(Struct, frozen=True):
    """The answer is right only if the time does not decide this column."""

    column: Column
    time: Column
    # Both are said if the rows do not bear it out.
    consequence: str
    remedy: str


class Proof(Struct):
    """An assumption holds if one of these queries gives true. The cheap one comes first."""

    queries: list[str]
    assumption: Assumption

    @property
    def refusal(self) -> AgentError:
        assumed = self.assumption
        cause = f"in its rows, {assumed.column.full_name} changes only with {assumed.time.full_name}"
        return AgentError(Code.INVALID, f"{assumed.consequence}: {cause}", assumed.remedy)


def needed_for(
    model: SemanticModel, assumed: Assumption, period: Group | None, metric: Metric, using: Collection[str]
) -> Proof | None:
    """There is none if no table leads to both columns. A row then has many values, which its time cannot decide."""
    column, time = assumed.column, assumed.time
    tables = {column.table, time.table}
    homes = [time.table] if len(tables) == 1 else [metric.table, time.table, column.table]
    if not (home := next((each for each in homes if joins.reach(model, each) >= tables), None)):
        return None
    steps = [step for table in sorted(tables) for step in joins.route(model, home, table, {*metric.using, *using})]
    joined = Selector(model).from_clause(home, steps, [time.ref, column.ref])
    rows = _ROWS.format(time=names.quote(*time.ref), column=names.quote(*column.ref), rows=joined)

    is_soon = _returns_soon(time, period)
    # A calendar's flag for "last month" is false before and after it, so there one returning value proves nothing.
    mixes = _MIXES.format(2 if column.table != metric.table and _has_dates(model, column.table) else 1)

    def verdict(test: str, read: str) -> str:
        return f"SELECT {test} FROM ({_MOMENTS.format(is_soon=is_soon, rows=read)}) AS moments"

    is_constant = "count(DISTINCT value) <= 1"
    return Proof([verdict(mixes, f"{rows} LIMIT {_FIRST_ROWS}"), verdict(f"{is_constant} OR {mixes}", rows)], assumed)


def _returns_soon(time: Column, period: Group | None) -> str:
    """What returns by the next period is in every period, as a weekend is in every month, and so hides none."""
    unit = period.unit if period and period.column is time and period.unit else "month"
    step = "3 months" if unit == "quarter" else f"1 {unit}"
    start = with_grain(Group(time, unit), "moment")
    return f"lag({start}) OVER same >= {start} - interval '{step}'"


def _has_dates(model: SemanticModel, name: str) -> bool:
    table = model.tables[name]
    stored = table.today.columns.values() if table.today else ()
    is_stored = any(each.family in ("date", "timestamp") for each in stored)
    return is_stored or any(column.is_dated for column in table.columns.values())
