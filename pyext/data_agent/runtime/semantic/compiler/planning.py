"""Turns a request into a plan: which aggregates it needs, and how each requested value follows from them."""

from functools import partial
from itertools import product

from ... import names
from ...errors import AgentError, Code
from ...tools.sql.describing import literal
from .. import arithmetic, joins
from ..expressions import EXTREMES, Call, Expression
from ..model import Column, Filter, Metric, SemanticModel
from ..request import Calculation, Group, Measure, Request
from ..selecting import partition_by
from . import conditions, formulas, periods, proofs
from .conditions import Condition
from .formulas import CallWriter
from .plan import Aggregate, LookBack, Order, Plan, Purpose, Source, group_column
from .proofs import Assumption


def plan_request(model: SemanticModel, request: Request) -> Plan:
    return _Planner(model, request).build()


class _Planner:
    def __init__(self, model: SemanticModel, request: Request) -> None:
        self._model = model
        self._request = request
        order = Order(request.order, request.limit, request.limit_per, request.keeps_ties)
        self._plan = Plan(groups=request.groups, using=request.using, order=order, output_names=request.output_names)
        self._every_group = list(range(len(request.groups)))
        self._conditions: list[Condition] = []
        for each in request.filters:
            if isinstance(each, Filter):
                self._conditions.append(conditions.from_named_filter(each))
            elif isinstance(each.subject, Column):
                self._conditions.append(conditions.from_comparison(model, each))
        self._shown_conditions = self._conditions
        self._earlier_conditions: list[Condition] | None = None  # None while the shown aggregates hold those periods.
        self._aggregates: dict[object, Aggregate] = {}
        self._column_count = 0

    def build(self) -> Plan:
        plan, request = self._plan, self._request
        for measure in request.measures:
            self._refuse_unknown_order(measure if isinstance(measure, Metric) else measure.metric)
        self._plan_periods([each for each in request.measures if isinstance(each, Calculation)])
        plan.values = [self._value(each) for each in request.metrics]
        plan.tests = [(self._value(measure), test) for measure, test in request.measure_tests]
        if not self._aggregates:
            self._shown(Source(self._listed_table()))
        # The aggregates that give the answer's groups come first, since the others are joined to them.
        plan.aggregates = sorted(self._aggregates.values(), key=lambda each: each.purpose.value)
        return plan

    def _refuse_unknown_order(self, metric: Metric) -> None:
        """Where the order of the snapshots was not stored, each group must have only one snapshot."""
        fixed = {group.column.ref for group in self._plan.groups if group.unit == Group(group.column).unit}
        fixed |= {each.needs[0] for each in self._conditions if conditions.picks_one_value(each)}
        for ref in (ref for part in self._model.aggregates(metric) for ref in part.non_additive if ref not in fixed):
            message = f"{metric.full_name} cannot be added up across {names.display(*ref)}"
            hint = "Release 0.1.0 did not store which rows come last. Replace the semantic model with the same spec."
            raise AgentError(Code.INVALID, message, hint)

    def _listed_table(self) -> str:
        """Without a metric, the table that leads to all of the dimensions."""
        tables = list(dict.fromkeys(group.column.table for group in self._plan.groups))
        leading = (table for table in tables if joins.reach(self._model, table).issuperset(tables))
        return next(leading, None) or joins.junction(self._model, tables[0], set(tables[1:]))

    def _plan_periods(self, calculations: list[Calculation]) -> None:
        if over_time := [each for each in calculations if each.kind != "share"]:
            periods.check_one_period(self._request, over_time[0])
            self._plan.period = self._request.period_place
        distances = [periods.distance(self._period, each) for each in over_time if each.looks_back]
        if not distances:
            return
        self._refuse_hidden_periods([each.metric for each in over_time if each.looks_back])
        widening = periods.widened(self._model, self._period, self._conditions, distances)
        if widening.starts is None:
            # The filter cuts through a period. Its shown part and the whole of it are then aggregated apart.
            self._earlier_conditions = widening.conditions
        else:
            self._shown_conditions = widening.conditions
            self._plan.shown_periods = [f"{self._period_column} >= {literal(str(day))}" for day in widening.starts]

    def _refuse_hidden_periods(self, metrics: list[Metric]) -> None:
        """Another column or a named filter may select by time too, and its SQL does not tell us how.

        Looking back must ignore "this year" but respect "this region", so we refuse rather than guess.
        """
        time = self._period.column
        remedy = (
            f"Use only {time.full_name} for time, with dates as the filter's values. "
            "Or ask for the metric itself, and compare its periods with sql over the table result."
        )
        others = [group.column for group in self._plan.groups if group is not self._period]
        harms = {each: f"grouping by {each.full_name} could part a period from the one before it" for each in others}
        for test in self._conditions:
            if not (test.comparison and test.comparison.subject is time):
                harm = f"the filter on {test.name} could hide the period before, or a part of it"
                harms |= dict.fromkeys(map(self._model.column, test.needs), harm)
        parts = [part for metric in metrics for part in self._model.aggregates(metric)]
        for column, harm in harms.items():
            self._assume(Assumption(column, time, harm, remedy), parts)

    def _assume(self, assumed: Assumption, metrics: list[Metric]) -> None:
        """Refuses now if the model says otherwise. If it does not, the rows must bear the assumption out."""
        if assumed.column is assumed.time or periods.follows_from(self._model, assumed.column, assumed.time):
            raise AgentError(Code.INVALID, assumed.consequence, assumed.remedy)
        # A balance can be ordered by a year, a month and a day, none of which tells the moments apart.
        for metric in metrics if assumed.time.is_dated else ():
            proof = proofs.needed_for(self._model, assumed, self._request.period, metric, self._plan.using)
            if proof and proof not in self._plan.proofs:
                self._plan.proofs.append(proof)

    @property
    def _period(self) -> Group:
        assert self._plan.period is not None
        return self._plan.groups[self._plan.period]

    @property
    def _period_column(self) -> str:
        assert self._plan.period is not None
        return group_column(self._plan.period)

    def _value(self, measure: Measure) -> str:
        if isinstance(measure, Metric):
            self._plan.has_windows |= measure.is_window
            return self._formula(measure, self._current)
        metric = measure.metric
        if metric.is_window:
            message = f"{measure.expr} is not possible, because {metric.name} is a window already"
            raise AgentError(Code.INVALID, message, "Apply it to the metric inside the window.")
        if measure.kind in ("share", "growth") and metric.family not in ("whole", "number"):
            raise AgentError(Code.INVALID, f"{measure.expr} needs a number, and {metric.name} is not one")
        for part in self._model.aggregates(metric):
            self._shown(_source(part))
        self._plan.has_windows |= not measure.looks_back
        if measure.kind == "share":
            return self._share(measure)
        if measure.kind == "running":
            running = self._formula(metric, partial(self._so_far, measure))
            return f"(CASE WHEN {self._period_column} IS NOT NULL THEN {running} END)"
        earlier = self._formula(metric, partial(self._earlier, periods.distance(self._period, measure)))
        # NULL and infinity have no period before them. To a window, each would be its own.
        previous = f"(CASE WHEN isfinite({self._period_column}) THEN {earlier} END)"
        if measure.kind == "previous":
            return previous
        # Dividing by the absolute value keeps the sign right when a loss shrinks.
        return f"(({self._formula(metric, self._current)} - {previous}) / nullif(abs({previous}), 0))"

    def _formula(self, metric: Metric, write_call: CallWriter) -> str:
        return formulas.written(self._model, metric, self._plan.groups, write_call)

    def _share(self, share: Calculation) -> str:
        metric, groups = share.metric, self._plan.groups
        parts = self._model.aggregates(metric)
        calls = (call for part in parts for call in Expression(part.sql).aggregates)
        is_total = all(call.name in ("sum", "count") for call in calls)
        if not is_total or any(arithmetic.is_ratio(self._model, each) for each in (metric, *parts)):
            message = f"{share.expr} is not possible, because {metric.name} is not a total that groups have parts of"
            raise AgentError(Code.INVALID, message, "Take the share of a sum or a count.")
        within = [place for place, group in enumerate(groups) if group in share.within]
        across = [group.column for place, group in enumerate(groups) if place not in within]
        for column, part in product(across, parts):
            harm = f"{share.expr} is not possible, because {metric.name} does not add up across {column.full_name}"
            remedy = f"Ask for share({metric.name}, {column.full_name})."
            for key in part.last_by:
                self._assume(Assumption(column, self._model.column(key.ref), harm, remedy), [part])
        total = self._formula(metric, partial(self._total, share, within))
        return f"({self._formula(metric, self._current)} / nullif({total}, 0))"

    # Each of the next four says what stands for one aggregate call of a metric.

    def _current(self, metric: Metric, call: Call) -> str:
        return call.or_empty(self._shown_column(metric, call))

    def _total(self, share: Calculation, within: list[int], metric: Metric, call: Call) -> str:
        # Groups can have different last days, so the balance of the whole may leave some of them out. Their own
        # balances are added up instead, which makes each a part of the total.
        if self._adds_up(metric, call):
            return f"sum({self._current(metric, call)}) OVER ({partition_by(map(group_column, within)).strip()})"
        if metric.last_by:
            message = f"{share.expr} is not possible, because the groups' last values of {metric.name} have no total"
            raise AgentError(Code.INVALID, message, f"Ask for {metric.name} itself.")
        aggregate = self._aggregate(_source(metric), Purpose.TOTAL, self._conditions, within)
        return call.or_empty(self._column(aggregate, metric, call))

    def _so_far(self, running: Calculation, metric: Metric, call: Call) -> str:
        window = f"OVER ({partition_by(map(group_column, self._plan.other_groups))}ORDER BY {self._period_column})"
        if not metric.last_by and (call.name in EXTREMES or self._adds_up(metric, call)):
            combine = call.name if call.name in EXTREMES else "sum"
            return f"{combine}({self._current(metric, call)}) {window}"
        if call.name == "avg" and not call.is_distinct:
            total, count = (self._so_far(running, metric, call.renamed(name)) for name in ("sum", "count"))
            return f"({total} / nullif({count}, 0))"
        if call.name == "count" and call.is_distinct and not metric.last_by:
            self._refuse_many_side(metric, call)
            aggregate = self._aggregate(_source(metric), Purpose.FIRST_SEEN, self._conditions, self._every_group, call)
            return f"sum(coalesce({self._column(aggregate, metric, call)}, 0)) {window}"
        self._refuse_many_side(metric, call)
        if metric.last_by:
            cause, remedy = "does not add up over time", f"Ask for {metric.name} itself, which is each period's last."
        elif call.name == "count":
            cause, remedy = "would count a row again in each period", "Use count_distinct of the table's key."
        else:
            cause, remedy = f"uses {call.name}, which cannot be carried on from period to period", "Write SQL for this."
        raise AgentError(Code.INVALID, f"{running.expr} is not possible, because {metric.name} {cause}", remedy)

    def _earlier(self, distance: periods.Distance, metric: Metric, call: Call) -> str:
        if self._earlier_conditions is None:
            column = self._shown_column(metric, call)
        else:
            self._refuse_many_side(metric, call)
            aggregate = self._aggregate(_source(metric), Purpose.EARLIER, self._earlier_conditions, self._every_group)
            column = self._column(aggregate, metric, call)
        look_back = LookBack(f"{column}_{distance.count}_{distance.unit}_before", column, str(distance))
        if look_back not in self._plan.look_backs:
            self._plan.look_backs.append(look_back)
        return call.or_empty(look_back.column)

    def _adds_up(self, metric: Metric, call: Call) -> bool:
        """Whether nothing that the call counts is in two groups."""
        return call.name in ("sum", "count") and not call.is_distinct and not self._many_side_group(metric)

    def _many_side_group(self, metric: Metric) -> Column | None:
        reached = joins.reach(self._model, metric.table)
        return next((group.column for group in self._plan.groups if group.column.table not in reached), None)

    def _refuse_many_side(self, metric: Metric, call: Call) -> None:
        """A row may then be in several groups. That is right for a count or an extreme, and wrong for an amount."""
        if not (column := self._many_side_group(metric)):
            return
        ours, theirs = names.display(metric.table), names.display(column.table)
        try:
            joins.many_side(self._model, metric.table, {column.table})
        except AgentError:
            cause = f"no many-to-one relationship leads from {ours} to {theirs}"
        else:
            if call.name == "count" or call.name in EXTREMES:
                return
            cause = f"a row of {ours} can have many rows of {theirs}, and would be counted for each"
        message = f"{metric.name} cannot be grouped by {column.full_name}: {cause}"
        raise AgentError(Code.INVALID, message, f"Group by a dimension of {ours}, or of a table that it refers to.")

    def _shown(self, source: Source) -> Aggregate:
        return self._aggregate(source, Purpose.SHOWN, self._shown_conditions, self._every_group)

    def _shown_column(self, metric: Metric, call: Call) -> str:
        self._refuse_many_side(metric, call)
        return self._column(self._shown(_source(metric)), metric, call)

    def _aggregate(
        self, source: Source, purpose: Purpose, tests: list[Condition], groups: list[int], only_for: Call | None = None
    ) -> Aggregate:
        key = (source, purpose, tuple(groups), only_for.sql if only_for else None)
        return self._aggregates.setdefault(key, Aggregate(source, purpose, tests, groups))

    def _column(self, aggregate: Aggregate, metric: Metric, call: Call) -> str:
        if metric not in aggregate.metrics:
            aggregate.metrics.append(metric)
        column = next((column for column, known in aggregate.calls.items() if known.sql == call.sql), None)
        if column is None:
            column = f"t{self._column_count}"
            aggregate.calls[column] = call
            self._column_count += 1
        return column


def _source(metric: Metric) -> Source:
    return Source(metric.table, tuple(metric.using), tuple(metric.last_by))
