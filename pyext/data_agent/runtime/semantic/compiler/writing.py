"""Writes a plan as SQL. Each step is a SELECT over the one before, and a step with nothing to do is left out."""

from collections.abc import Iterable

from ... import names
from ...tools.sql.describing import literal
from ..expressions import Expression
from ..model import SemanticModel, SortKey
from ..selecting import Selector, partition_by
from . import conditions
from .periods import with_grain
from .plan import Aggregate, Plan, Purpose, group_column
from .rows import RowReader, Rows, where

_RANK = names.quote("place in group")


class Writer:
    def __init__(self, model: SemanticModel, plan: Plan, selector: Selector) -> None:
        self._plan = plan
        self._reader = RowReader(model, plan, selector)
        self._groups = [group_column(place) for place in range(len(plan.groups))]
        self._outputs = [names.quote(name) for name in plan.output_names]

    def select(self) -> str:
        plan = self._plan
        first, *others = plan.aggregates
        has_later_steps = plan.look_backs or plan.has_windows or plan.tests
        if others or has_later_steps or first.source.last_by or first.counted_value:
            return self._ordered(self._filtered(self._looked_back(self._aligned())))
        return self._ordered(self._in_one_step(first))

    def _in_one_step(self, aggregate: Aggregate) -> str:
        """Most questions need only one GROUP BY, and people read the SQL."""
        rows = self._reader.rows(aggregate)
        calls = aggregate.results
        values = [Expression(each).substituted(lambda column: calls[column.name[0]]) for each in self._plan.values]
        return f"SELECT {_named([*rows.groups.values(), *values], self._outputs)}\n{rows.sql}{_group_by(rows)}"

    # Aggregate.

    def _aggregated(self, aggregate: Aggregate) -> str:
        rows, calls = self._reader.rows(aggregate), list(aggregate.results.values())
        if value := aggregate.counted_value:
            rows, calls = self._distinct_values(aggregate, rows, value), ["count(counted)"]
        values = [*rows.groups.values(), *calls]
        columns = [*map(group_column, rows.groups), *aggregate.calls]
        if self._has_hidden_groups:  # After the join, this tells a group of the answer from one that is only earlier.
            values.append("true")
            columns.append("found")
        body = f"{_named(values, columns)}\n{rows.sql}"
        if aggregate.source.last_by:
            return _last_snapshots(body, rows, aggregate.source.last_by)
        return f"SELECT {body}{_group_by(rows)}"

    def _distinct_values(self, aggregate: Aggregate, rows: Rows, value: str) -> Rows:
        """One row for each value in each group. PostgreSQL can hash this, but must sort for count(DISTINCT)."""
        columns = {place: group_column(place) for place in rows.groups}
        values = dict(rows.groups)
        period = self._plan.period if aggregate.purpose == Purpose.FIRST_SEEN else None
        if period is not None:  # A value then stands only in the period of its earliest row.
            values[period] = with_grain(self._plan.groups[period], f"min({rows.columns[period]})")
        # The counted value is selected after the groups.
        keys = [str(position) for position, place in enumerate(values, 1) if place != period] + [str(len(values) + 1)]
        listed = _named([*values.values(), value], [*columns.values(), "counted"])
        return Rows(f"FROM (SELECT {listed}\n{rows.sql}\nGROUP BY {', '.join(keys)}) AS each_once", columns, columns)

    # Align.

    @property
    def _has_hidden_groups(self) -> bool:
        """Whether some aggregate has groups that are not part of the answer."""
        return any(each.purpose == Purpose.EARLIER for each in self._plan.aggregates)

    def _aligned(self) -> str:
        """One row for each group that any aggregate has."""
        aggregates = self._plan.aggregates
        # Without groups the answer has one row, even if there is no last snapshot.
        needs_a_row = not self._groups and bool(aggregates[0].source.last_by)
        if len(aggregates) == 1 and not needs_a_row:
            return self._aggregated(aggregates[0])
        joined = "(SELECT) AS one_row" if needs_a_row else ""
        leading: list[str] = []  # The aggregates that bring groups of their own.
        columns: list[str] = []
        found: list[str] = []

        def group(place: int) -> str:
            return f"coalesce({', '.join(f'{side}.{group_column(place)}' for side in leading)})"

        for number, aggregate in enumerate(aggregates):
            side, is_leading = f"side{number}", aggregate.purpose != Purpose.TOTAL
            select = f"({self._aggregated(aggregate)}) AS {side}"
            if joined:
                same = (self._same(place, group(place), f"{side}.{group_column(place)}") for place in aggregate.groups)
                joined += f"\n{'FULL' if is_leading else 'LEFT'} JOIN {select} ON {' AND '.join(same) or 'true'}"
            else:
                joined = select
            if is_leading:
                leading.append(side)
            if aggregate.purpose == Purpose.SHOWN:
                found.append(f"{side}.found")
            columns += aggregate.calls
        if self._has_hidden_groups:
            columns.append(f"coalesce({', '.join(found)}) AS found")
        groups = [f"{group(place)} AS {name}" for place, name in enumerate(self._groups)]
        return f"SELECT {', '.join([*groups, *columns])}\nFROM {joined}"

    def _same(self, place: int, left: str, right: str) -> str:
        """Arrays make NULL equal NULL in a form that a full join can hash."""
        test = f"ARRAY[{left}] = ARRAY[{right}]"
        # If the group is an array itself, that would also make NULL equal an empty one.
        may_be_array = self._plan.groups[place].column.family == "other"
        return f"{test} AND ({left} IS NULL) = ({right} IS NULL)" if may_be_array else test

    # Window.

    def _looked_back(self, aligned: str) -> str:
        plan = self._plan
        if plan.period is None or not plan.look_backs:
            return aligned
        order = f"{partition_by(map(group_column, plan.other_groups))}ORDER BY {group_column(plan.period)}"
        listed = ["*"]
        for each in plan.look_backs:
            # The frame holds the one period at that distance, or nothing. lag() would step over a missing period.
            bound = f"interval {literal(each.interval)} PRECEDING"
            listed.append(f"first_value({each.of}) OVER ({order} RANGE BETWEEN {bound} AND {bound}) AS {each.column}")
        return f"SELECT {', '.join(listed)}\nFROM (\n{aligned}\n) AS periods"

    # Filter.

    def _filtered(self, totals: str) -> str:
        """Computes the values, and then drops the groups that fail a test. So a test changes no share or window."""
        plan = self._plan
        shown = ["found"] if self._has_hidden_groups else plan.shown_periods
        tested = [names.quote(f"tested {number}") for number in range(len(plan.tests))]
        values = [*self._groups, *plan.values, *(value for value, _ in plan.tests)]
        sql = f"SELECT {_named(values, [*self._outputs, *tested])}\nFROM (\n{totals}\n) AS totals{where(shown)}"
        if not plan.tests:
            return sql
        tests = (conditions.as_sql(column, test) for column, (_, test) in zip(tested, plan.tests, strict=True))
        return f"SELECT {', '.join(self._outputs)}\nFROM (\n{sql}\n) AS computed{where(tests)}"

    # Order.

    def _ordered(self, sql: str) -> str:
        order, outputs = self._plan.order, self._outputs
        descends = dict(order.keys)
        # Groups settle what the request leaves open, so that the same question gives the same rows.
        places = list(dict.fromkeys([*order.limit_per, *descends, *range(len(self._groups))]))

        def keys(chosen: Iterable[int], spelling: list[str]) -> list[str]:
            return [
                f"{spelling[place]} DESC NULLS LAST" if descends.get(place) else spelling[place] for place in chosen
            ]

        ranking = keys((place for place in places if place not in order.limit_per), outputs)
        if order.keeps_ties:
            scores = [place for place in descends if place not in order.limit_per]
            # Groups without a value do not tie: they only fill up the list.
            unranked = f"CASE WHEN {outputs[scores[0]]} IS NULL THEN ROW({', '.join(outputs[: len(self._groups)])}) END"
            ranking = [*keys(scores, outputs), unranked]

        limit = ""
        if order.limit_per:
            window = f"{partition_by(outputs[place] for place in order.limit_per)}ORDER BY {', '.join(ranking)}"
            ranked = f"SELECT *, rank() OVER ({window}) AS {_RANK} FROM (\n{sql}\n) AS ranked"
            sql = f"SELECT {', '.join(outputs)} FROM ({ranked}) AS best\nWHERE {_RANK} <= {order.limit}"
        elif order.keeps_ties:
            best = f"ORDER BY {', '.join(ranking)} FETCH FIRST {order.limit} ROWS WITH TIES"
            sql = f"SELECT * FROM (SELECT * FROM (\n{sql}\n) AS ranked {best}) AS best"
        elif order.limit:
            limit = f"\nLIMIT {order.limit}"
        positions = [str(place + 1) for place in range(len(outputs))]
        return f"{sql}\nORDER BY {', '.join(keys(places, positions))}{limit}" if places else sql + limit


def _named(values: list[str], columns: list[str]) -> str:
    return ", ".join(f"{value} AS {column}" for value, column in zip(values, columns, strict=True))


def _positions(rows: Rows) -> list[str]:
    return [str(position) for position in range(1, len(rows.groups) + 1)]


def _group_by(rows: Rows) -> str:
    return f"\nGROUP BY {', '.join(_positions(rows))}" if rows.groups else ""


def _last_snapshots(body: str, rows: Rows, last_by: tuple[SortKey, ...]) -> str:
    """Each snapshot is aggregated, and each group keeps its last. That sorts the snapshots, not all of the rows."""
    positions, keys = _positions(rows), [names.quote(*key.ref) for key in last_by]
    # A month follows from its snapshot's date. Left out of GROUP BY, it is computed for each snapshot, not each row.
    others = (at for at, place in zip(positions, rows.groups, strict=True) if rows.columns[place] not in keys)
    body += f"\nGROUP BY {', '.join([*others, *keys])}\nORDER BY {', '.join([*positions, *map(_reversed, last_by)])}"
    return f"SELECT DISTINCT ON ({', '.join(positions)}) {body}" if positions else f"SELECT {body} LIMIT 1"


def _reversed(key: SortKey) -> str:
    """The opposite of the declared order, which puts the last rows first."""
    return f"{names.quote(*key.ref)} {'ASC' if key.descends else 'DESC'} NULLS {'LAST' if key.nulls_first else 'FIRST'}"
