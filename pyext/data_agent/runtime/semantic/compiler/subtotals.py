"""Aggregates a table's rows by their join keys before the joins, which then have far fewer rows to match.

It costs a second aggregation, which is wasted where the keys seldom repeat. So the server's estimates decide.
"""

from ... import names
from .. import joins
from ..estimates import Estimator
from ..expressions import EXTREMES, Call
from ..model import Ref, Relationship, SemanticModel
from ..selecting import Selector
from .plan import Aggregate, Plan, Subtotals
from .rows import where

# With fewer rows, there is less time to gain than the estimates take.
FEWEST_ROWS = 10_000
# Each parallel worker hands over a subtotal for every key. At 20 rows for each, that costs more than the join saves.
FEWEST_ROWS_PER_KEY = 50
# More subtotals than this would not fit in the default work_mem.
MOST_KEYS = 20_000
# The sum of bigints is a numeric, so it is cast back. A sum of reals would lose digits that their average keeps.
_CASTS = {"bigint": "::bigint", "numeric": "", "double precision": ""}


def add_subtotals(model: SemanticModel, plan: Plan, estimator: Estimator) -> None:
    for aggregate in plan.aggregates:
        if _can_be_split(model, plan, aggregate):
            aggregate.subtotals = _subtotals(model, aggregate, _first_joins(model, plan, aggregate), estimator)


def _can_be_split(model: SemanticModel, plan: Plan, aggregate: Aggregate) -> bool:
    """Whether the joins only give the groups. A filter on a joined table may let an index skip most of the rows."""
    table = aggregate.source.table
    tables = {*(owner for owner, _ in _needs(aggregate)), *(each.table for each in aggregate.conditions)}
    if not (aggregate.groups and aggregate.calls) or aggregate.source.last_by or tables - {table}:
        return False
    return (
        {group.column.table for group in plan.groups} <= joins.reach(model, table) - {table}
        and all(map(_can_be_combined, aggregate.calls.values()))
        and all(_groups_as_it_joins(model, way) for way in _first_joins(model, plan, aggregate))
    )


def _needs(aggregate: Aggregate) -> list[Ref]:
    tested = [ref for condition in aggregate.conditions for ref in condition.needs]
    return tested + [ref for metric in aggregate.metrics for ref in metric.needs]


def _can_be_combined(call: Call) -> bool:
    return call.name in EXTREMES or (call.name in ("sum", "count", "avg") and not call.is_distinct)


def _first_joins(model: SemanticModel, plan: Plan, aggregate: Aggregate) -> list[Relationship]:
    source = aggregate.source
    tables = (plan.groups[place].column.table for place in aggregate.groups)
    return list(dict.fromkeys(joins.route(model, source.table, end, {*source.using, *plan.using})[0] for end in tables))


def _groups_as_it_joins(model: SemanticModel, way: Relationship) -> bool:
    """GROUP BY takes two spellings of a citext for one key, although they match different rows of a text column."""
    pairs = zip(way.source_columns, way.target_columns, strict=True)
    columns = [(model.column((way.source, ours)), model.column((way.target, theirs))) for ours, theirs in pairs]
    are_alike = all(ours.type == theirs.type or ours.family == theirs.family == "whole" for ours, theirs in columns)
    return way.match == "equal" and are_alike


def _subtotals(
    model: SemanticModel, aggregate: Aggregate, ways: list[Relationship], estimator: Estimator
) -> Subtotals | None:
    """None where they would not pay, or would change a result."""
    table, selector = aggregate.source.table, Selector(model)
    keys = list(dict.fromkeys((table, name) for way in ways for name in way.source_columns))
    rows = selector.from_clause(table, [], [*keys, *_needs(aggregate)]) + where(
        each.sql for each in aggregate.conditions
    )
    listed_keys = ", ".join(names.quote(*key) for key in keys)

    if (row_count := estimator.rows(f"SELECT {rows}")) < FEWEST_ROWS:
        return None
    # The server guesses 200 keys where it has no statistics. The joined tables' sizes say how many there can be.
    possible_keys = 1.0
    for way in ways:
        possible_keys *= estimator.rows(Selector(model).select(way.target, way.target_columns))
    most_keys = min(MOST_KEYS, row_count / FEWEST_ROWS_PER_KEY)
    if possible_keys > most_keys or estimator.rows(f"SELECT {rows} GROUP BY {listed_keys}") > most_keys:
        return None

    parts = {part.sql: part for call in aggregate.calls.values() for part in _parts(call)}
    aliases = {sql: names.quote(f"subtotal {number}") for number, sql in enumerate(parts)}
    listed = ", ".join(f"{sql} AS {alias}" for sql, alias in aliases.items())
    totals: dict[str, str] = {}
    for (sql, part), type_name in zip(parts.items(), estimator.types(f"SELECT {listed} {rows}"), strict=True):
        if part.name in EXTREMES:
            totals[sql] = f"{part.name}({aliases[sql]})"
        elif type_name in _CASTS:
            totals[sql] = f"(sum({aliases[sql]}){_CASTS[type_name]})"
        else:
            return None
    combined = {column: _combined(call, totals) for column, call in aggregate.calls.items()}
    return Subtotals(f"SELECT {listed_keys}, {listed}\n{rows}\nGROUP BY {listed_keys}", combined, selector.key_checks)


def _parts(call: Call) -> list[Call]:
    return [call.renamed("sum"), call.renamed("count")] if call.name == "avg" else [call]


def _combined(call: Call, totals: dict[str, str]) -> str:
    total, *count = (totals[part.sql] for part in _parts(call))
    return f"({total} / nullif({count[0]}, 0))" if count else total
