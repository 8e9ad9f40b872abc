"""Calendar periods: their SQL, how far `previous` looks back, and which rows that needs."""

import re
from contextlib import suppress
from datetime import date, timedelta

from msgspec import Struct

from ...errors import AgentError, Code
from .. import joins
from ..calendar import MONTHS_IN, period_start
from ..model import Column, SemanticModel
from ..request import GRAINS, Calculation, Comparison, Grain, Group, Request
from . import conditions
from .conditions import Condition

_ISO_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_NAMES_A_PERIOD = re.compile(r"(?:^|[_ ])(?:year|quarter|month|week|fiscal|fy|[yqm]td)(?:$|[_ ])", re.IGNORECASE)
# A week's first day is a Monday, and so is the day this many weeks before.
_WEEKS_IN = {"week": 1, "quarter": 13, "year": 52}
# A filter with one of these operators can leave out the period before one that it keeps.
_STARTING = (">=", ">", "=", "in")


class Distance(Struct, frozen=True):
    count: int
    unit: Grain

    def __str__(self) -> str:
        return f"{self.count} {self.unit}"


class Widening(Struct):
    """The rows that looking back needs."""

    conditions: list[Condition]
    # The first period of the answer, for each filter that starts with a whole period. None if some filter does not.
    starts: list[date] | None


def with_grain(group: Group, value: str) -> str:
    """For a group with a grain, the start of the value's period in the session's time zone."""
    if not group.grain:
        return value
    if group.grain != "hour":
        return f"date_trunc('{group.grain}', {value}::timestamp)::date"
    if group.column.family == "date":
        raise AgentError(Code.INVALID, f"{group.column.full_name} has no time of day", "Use a grain of a day or more.")
    return f"date_trunc('hour', {value})"


def check_one_period(request: Request, calculation: Calculation) -> None:
    """A calculation over time needs exactly one group of dates to run along."""
    dated = [group.column.full_name for group in request.groups if group.column.is_dated]
    if not dated:
        raise AgentError(Code.INVALID, f"{calculation.expr} needs periods", "Add a time_grain, such as month.")
    if len(dated) > 1:
        message = f"{calculation.expr} could run along {' or '.join(dated)}"
        raise AgentError(Code.INVALID, message, "Group by only one of them.")


def distance(period: Group, calculation: Calculation) -> Distance:
    grain = period.unit
    if not grain:
        raise AgentError(Code.INVALID, f"{calculation.expr} needs periods", "Add a time_grain, such as day.")
    unit = calculation.unit or grain
    # Months differ in length, so neither a week nor each hour of a month has a match in the month before.
    if grain == "week" and unit in _WEEKS_IN:
        return Distance(_WEEKS_IN[unit], "week")
    if GRAINS.index(unit) < GRAINS.index(grain) or (grain in ("hour", "week") and unit in MONTHS_IN):
        message = f"{calculation.expr} looks back by one {unit}, which is no whole number of {grain}s"
        raise AgentError(Code.INVALID, message, f"Use {unit} as the time_grain, or leave the {unit} out.")
    return Distance(MONTHS_IN[unit], "month") if unit in MONTHS_IN else Distance(1, unit)


def follows_from(model: SemanticModel, column: Column, time: Column) -> bool:
    """Whether the model shows that the time decides the column's value, as it decides a year."""
    ways_in = [way for way in model.equality_joins if way.target == time.table]
    has_one_row_a_day = time.family == "date" and (time.unique or model.tables[time.table].enforces([time.name]))
    keys = [
        model.column((way.source, name))
        for way in ways_in
        if has_one_row_a_day or way.target_columns == (time.name,)
        for name in way.source_columns
    ]
    calendars = [time.table] if keys else []
    for way in model.ways_out[time.table]:
        if all(_is_computed_from(model.column((way.source, name)), time) for name in way.source_columns):
            calendars.append(way.target)
    if any(column.table in joins.reach(model, calendar) for calendar in calendars):
        return True
    # A few mistyped rows would make a stored year look like a region to the test of the rows, so its name counts too.
    names_a_period = column.table == time.table and not column.is_fact and bool(_NAMES_A_PERIOD.search(column.name))
    return names_a_period or any(_is_computed_from(column, each) for each in (time, *keys))


def _is_computed_from(column: Column, other: Column) -> bool:
    return column.table == other.table and bool(column.reads) and set(column.reads) <= set(other.reads)


def widened(model: SemanticModel, period: Group, tests: list[Condition], distances: list[Distance]) -> Widening:
    """The conditions, with each filter on the time moved back to the start of the earliest period that is needed."""
    kept: list[Condition] = []
    starts: list[date | None] = []
    for each in tests:
        test = each.comparison
        if not test or test.subject is not period.column or test.op not in _STARTING:
            kept.append(each)
            continue
        starts.append(None)
        with suppress(ValueError, OverflowError):  # Without a first day that we can read, every earlier row is read.
            first = _first_day(test)
            start = period_start(first, period.unit or "day")
            earliest = min(_back(start, how_far) for how_far in distances)
            kept.append(conditions.from_comparison(model, Comparison(period.column, ">=", [earliest.isoformat()])))
            if start == first and test.op in (">=", ">"):
                starts[-1] = start
    return Widening(kept, None if None in starts else [start for start in starts if start])


def _first_day(test: Comparison) -> date:
    if not all(map(_ISO_DAY.fullmatch, test.values)):
        raise ValueError("only the server can read other spellings")
    first = min(map(date.fromisoformat, test.values))
    return first + timedelta(days=1) if test.op == ">" else first


def _back(day: date, how_far: Distance) -> date:
    return period_start(day, how_far.unit, -how_far.count)
