"""The FROM and WHERE of an aggregate, in which each row of its table appears at most once in each group."""

from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from ... import names
from ...errors import AgentError, Code
from .. import joins
from ..keys import KeyCheck
from ..model import Metric, Ref, Relationship, SemanticModel
from ..request import Group
from ..selecting import Selector
from . import conditions
from .conditions import Condition
from .periods import with_grain
from .plan import Aggregate, Plan, group_column

_MANY_SIDE = "many side"


class Rows(Struct):
    sql: str
    # By their places in the plan, the SQL of each group, and of the column that it is computed from.
    groups: dict[int, str]
    columns: dict[int, str]


class _From(Struct):
    """A FROM clause that is being put together."""

    table: str
    steps: list[Relationship] = []
    needs: list[Ref] = []
    rows: str = ""  # A SELECT that stands for the table, if it is not read as it is.
    last_join: str = ""
    tests: list[str] = []


class RowReader:
    def __init__(self, model: SemanticModel, plan: Plan, selector: Selector) -> None:
        self._model = model
        self._plan = plan
        self._selector = selector

    def rows(self, aggregate: Aggregate) -> Rows:
        model, source = self._model, aggregate.source
        using = {*source.using, *self._plan.using}
        reached = joins.reach(model, source.table)
        clause = _From(source.table)
        groups = {place: self._plan.groups[place] for place in aggregate.groups}
        near = {place: group for place, group in groups.items() if group.column.table in reached}
        far = {place: group for place, group in groups.items() if place not in near}
        # The many side is joined with its groups computed already, so each of those is its own column.
        far_columns = {place: names.quote(_MANY_SIDE, group_column(place)) for place in far}
        grouped = {place: self._group(clause, group, using) for place, group in near.items()} | far_columns
        columns = {place: names.quote(*group.column.ref) for place, group in near.items()} | far_columns

        if aggregate.subtotals:
            clause.rows = aggregate.subtotals.sql
            self._selector.key_checks += aggregate.subtotals.key_checks
        else:
            self._read_source(clause, aggregate, far, using)
        self._check_own_key(source.table, aggregate.metrics)
        return Rows(self._written(clause), dict(sorted(grouped.items())), columns)

    def _read_source(self, clause: _From, aggregate: Aggregate, far: dict[int, Group], using: set[str]) -> None:
        """Adds the conditions, the groups on the many side, and the columns that the metrics need."""
        source, own_conditions = aggregate.source, aggregate.conditions
        reached = joins.reach(self._model, source.table)
        if far_tables := {group.column.table for group in self._plan.groups} - reached:
            own_conditions = self._join_many_side(clause, far_tables, far, own_conditions, using)
        self._filter(clause, own_conditions, using)

        sorted_by = [key.ref for key in source.last_by]
        for ref in [*sorted_by, *(ref for metric in aggregate.metrics for ref in metric.needs)]:
            self._need(clause, ref, source.using)

    def _need(self, clause: _From, ref: Ref, using: Iterable[str]) -> None:
        clause.steps += joins.route(self._model, clause.table, ref[0], set(using))
        clause.needs.append(ref)

    def _group(self, clause: _From, group: Group, using: set[str]) -> str:
        self._need(clause, group.column.ref, using)
        return with_grain(group, names.quote(*group.column.ref))

    def _filter(self, clause: _From, tests: list[Condition], using: set[str]) -> None:
        reached = joins.reach(self._model, clause.table)
        self._filter_directly(clause, [each for each in tests if each.table in reached], using)
        for keyword, together in self._many_side_tests([each for each in tests if each.table not in reached]):
            clause.tests.append(f"{keyword} ({self._matching_rows(clause, together, using)})")

    def _filter_directly(self, clause: _From, tests: list[Condition], using: set[str]) -> None:
        for each in tests:
            clause.steps += joins.route(self._model, clause.table, each.table, using)
            for other in dict.fromkeys(table for table, _ in each.needs):
                clause.steps += joins.route(self._model, each.table, other, ())
            clause.needs += each.needs
            clause.tests.append(each.sql)

    def _many_side_tests(self, tests: list[Condition]) -> Iterator[tuple[str, list[Condition]]]:
        """The sets of conditions that one row of the many side must pass together, or that none may pass."""
        shared: list[Condition] = []
        equalities: dict[Ref, list[Condition]] = {}
        for each in tests:
            test = each.comparison
            if test and test.op in conditions.NEGATIONS:  # A post is "not about dogs" when none of its tags is dogs.
                opposite = structs.replace(test, op=conditions.NEGATIONS[test.op])
                yield "NOT EXISTS", [conditions.from_comparison(self._model, opposite)]
            elif test and test.op in ("=", "in"):
                equalities.setdefault(each.needs[0], []).append(each)
            else:
                shared.append(each)
        # No one tag is both cats and dogs, so two such tests of one column ask for a row of each.
        shared += (same[0] for same in equalities.values() if len(same) == 1)
        apart = [each for same in equalities.values() if len(same) > 1 for each in same]
        for each in apart:
            yield "EXISTS", [*shared, each]
        if shared and not apart:
            yield "EXISTS", shared

    def _many_side(self, outer: _From, tables: set[str], using: set[str]) -> tuple[_From, Relationship]:
        """A clause over the table that leads to these, and the relationship that ties its rows to the outer ones."""
        many, meeting = joins.many_side(self._model, outer.table, tables)
        *steps, link = joins.route(self._model, many, meeting, using)
        joins.check_reversible(link)
        for name in link.target_columns:
            self._need(outer, (meeting, name), using)
        return _From(many, steps, [(link.source, name) for name in link.source_columns]), link

    def _matching_rows(self, outer: _From, tests: list[Condition], using: set[str]) -> str:
        """For EXISTS: the rows of the many side that belong to the outer row and pass the tests."""
        inner, link = self._many_side(outer, {each.table for each in tests}, using)
        many, one = names.display(inner.table), names.display(link.target)
        if any(each.comparison and each.comparison.op == "is null" for each in tests):
            message = f'"is null" could ask for rows of {many} with a NULL, or for having no such rows'
            raise AgentError(Code.INVALID, message, "Write SQL with EXISTS or NOT EXISTS.")
        inner.tests.append(self._selector.on(link))
        self._filter_directly(inner, tests, using)
        # Joining that table again would hide the outer one of the same name.
        if any(link.target in (step.source, step.target) for step in inner.steps):
            message = f"a filter on {many} that also tests {one} cannot narrow it"
            raise AgentError(Code.INVALID, message, "Write SQL for this.")
        return f"SELECT {self._written(inner)}"

    def _join_many_side(
        self, outer: _From, tables: set[str], groups: dict[int, Group], tests: list[Condition], using: set[str]
    ) -> list[Condition]:
        """Pairs each row with each of its groups on the many side, once. Returns the conditions that are left."""
        model = self._model
        inner, link = self._many_side(outer, tables, using)
        reached, reached_inside = joins.reach(model, outer.table), joins.reach(model, inner.table)

        def is_inner(test: Condition) -> bool:
            """Whether it tests the very rows that give the groups."""
            is_related = test.table in reached_inside or inner.table in joins.reach(model, test.table)
            return is_related and test.table not in reached

        inner_tests = list(filter(is_inner, tests))
        if groups or inner_tests:  # The total for a share has no such groups, but must be filtered in the same way.
            keys = {name: f"k{place}" for place, name in enumerate(link.source_columns)}
            listed = [f"{names.quote(link.source, name)} AS {alias}" for name, alias in keys.items()]
            listed += (f"{self._group(inner, each, using)} AS {group_column(place)}" for place, each in groups.items())
            self._filter(inner, inner_tests, using)

            def spell(table: str, name: str) -> str:
                return names.quote(_MANY_SIDE, keys[name]) if table == link.source else names.quote(table, name)

            pairs = f"SELECT DISTINCT {', '.join(listed)}\n{self._written(inner)}"
            outer.last_join = f"\nJOIN ({pairs}) AS {names.quote(_MANY_SIDE)} ON {self._selector.on(link, spell)}"
        return [each for each in tests if not is_inner(each)]

    def _written(self, clause: _From) -> str:
        return (
            self._selector.from_clause(clause.table, clause.steps, clause.needs, clause.rows)
            + clause.last_join
            + where(clause.tests)
        )

    def _check_own_key(self, name: str, metrics: list[Metric]) -> None:
        """Where a row stands for a thing, such as a customer, a repeated key would count that thing twice."""
        table, key = self._model.tables[name], self._model.key(name)
        is_referenced = any(way.target == name for way in self._model.equality_joins)
        matters = any(each.aggregation == "rows" or (is_referenced and not each.ignores_repeats) for each in metrics)
        if key and matters and not table.enforces(key):
            self._selector.key_checks.append(KeyCheck(name, key, self._selector.select(name, key)))


def where(tests: Iterable[str]) -> str:
    joined = " AND ".join(tests)
    return f"\nWHERE {joined}" if joined else ""
