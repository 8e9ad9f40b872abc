"""What the compiler is asked for, with every name found in the semantic model."""

from typing import Literal, get_args

from msgspec import Struct

from .. import names
from ..outputs.formats import PERCENT
from ..outputs.typed import Format
from ..tools.sql.stored import Family
from .model import Column, Filter, Metric

Grain = Literal["hour", "day", "week", "month", "quarter", "year"]
GRAINS: tuple[Grain, ...] = get_args(Grain)
Operator = Literal[
    "=", "!=", "<", "<=", ">", ">=", "in", "not in", "like", "ilike", "not like", "not ilike", "is null", "is not null"
]
CalculationKind = Literal["share", "running", "previous", "growth"]
AGGREGATES = {
    **{name: name + "({})" for name in ("sum", "avg", "min", "max", "count")},
    "count_distinct": "count(DISTINCT {})",
    "median": "percentile_cont(0.5) WITHIN GROUP (ORDER BY {})",
}


class Group(Struct):
    column: Column
    grain: Grain | None = None

    @property
    def name(self) -> str:
        return self.grain or self.column.name

    @property
    def unit(self) -> Grain | None:
        """The length of its periods. A column of dates has days even without a grain."""
        return self.grain or ("day" if self.column.family == "date" else None)

    @property
    def format(self) -> Format | None:
        return Format(self.grain) if self.grain in ("month", "quarter", "year") else self.column.format


class Calculation(Struct, eq=False):
    """A metric set against its values in other groups."""

    kind: CalculationKind
    metric: Metric
    # For previous and growth: how far to look back, if not by one period.
    unit: Grain | None = None
    # For share: the groups within which the shares add up to one.
    within: list[Group] = []

    @property
    def looks_back(self) -> bool:
        return self.kind in ("previous", "growth")

    @property
    def _options(self) -> list[str]:
        return [self.unit] if self.unit else [group.name for group in self.within]

    @property
    def name(self) -> str:
        return "_".join([self.kind, self.metric.name, *self._options])

    @property
    def expr(self) -> str:
        return f"{self.kind}({', '.join([argument(self.metric), *self._options])})"

    @property
    def table(self) -> str:
        return self.metric.table

    @property
    def family(self) -> Family:
        return "number" if self.kind in ("share", "growth") else self.metric.family

    @property
    def format(self) -> Format | None:
        return PERCENT if self.kind in ("share", "growth") else self.metric.format


Measure = Metric | Calculation


class Comparison(Struct):
    subject: Column | Measure
    op: Operator
    values: list[str]


class Request(Struct):
    """Its outputs are its groups and then its metrics. `order` and `limit_per` hold places among those."""

    metrics: list[Measure]
    groups: list[Group]
    filters: list[Filter | Comparison] = []
    order: list[tuple[int, bool]] = []  # Each with whether it descends.
    limit: int | None = None
    limit_per: list[int] = []
    using: list[str] = []

    @property
    def period_place(self) -> int | None:
        """The place of the first group of dates or times."""
        return next((place for place, group in enumerate(self.groups) if group.column.is_dated), None)

    @property
    def period(self) -> Group | None:
        return None if self.period_place is None else self.groups[self.period_place]

    @property
    def measure_tests(self) -> list[tuple[Measure, Comparison]]:
        """The filters that test groups, not rows."""
        tests = (each for each in self.filters if isinstance(each, Comparison))
        return [(test.subject, test) for test in tests if not isinstance(test.subject, Column)]

    @property
    def measures(self) -> list[Measure]:
        """All that must be computed."""
        return [*self.metrics, *(measure for measure, _ in self.measure_tests)]

    @property
    def keeps_ties(self) -> bool:
        """Whether the limit cuts a ranking by metrics alone, where any choice among equals would be arbitrary."""
        ranked_by = [place for place, _ in self.order if place not in self.limit_per]
        return bool(self.limit and self.groups and ranked_by) and min(ranked_by) >= len(self.groups)

    @property
    def output_names(self) -> list[str]:
        """Short names, with the table's where two would be the same, and a number where that is not enough."""
        wanted = [(each.name, each.column.table, each.column.name) for each in self.groups]
        wanted += [(each.name, each.table, each.name) for each in self.metrics]
        short = [name for name, _, _ in wanted]
        found: list[str] = []
        for place, (name, table, own) in enumerate(wanted, 1):
            chosen = name if short.count(name) == 1 or not table else f"{table}_{own}"
            chosen = _cut(chosen, names.NAME_BYTES)
            while chosen in found:
                chosen = f"{_cut(chosen, names.NAME_BYTES - 4)}_{place}"
            found.append(chosen)
        return found

    @property
    def formats(self) -> dict[str, Format]:
        """By output name."""
        outputs: list[Group | Measure] = [*self.groups, *self.metrics]
        return {name: each.format for name, each in zip(self.output_names, outputs, strict=True) if each.format}


def _cut(name: str, most_bytes: int) -> str:
    return name.encode()[:most_bytes].decode(errors="ignore")


def aggregate(column: Column, how: str) -> Metric:
    """A metric that the semantic model does not define, such as avg(price)."""
    is_count = how.startswith("count")
    return Metric(
        name=column.name if how == column.aggregation else f"{how}_{column.name}",
        table=column.table,
        expr=f"{how}({column.full_name})",
        sql=AGGREGATES[how].format(names.quote(*column.ref)),
        slot="",
        needs=[column.ref],
        aggregation=how,
        family="whole" if is_count else column.family,
        format=None if is_count else column.format,
        ignores_repeats=how in ("min", "max", "count_distinct"),
    )


def row_count(table: str) -> Metric:
    expr = f"count({names.display(table)}.*)"
    name = f"count_{table}"
    return Metric(name=name, table=table, expr=expr, sql="count(*)", slot="", aggregation="rows", family="whole")


def argument(measure: Measure) -> str:
    """How the tool's arguments name it."""
    return measure.full_name if isinstance(measure, Metric) and measure.slot else measure.expr
