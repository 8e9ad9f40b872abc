"""Metrics, dimensions and filters in, one SELECT out.

Each metric is aggregated over its own table's rows, with only joins that cannot multiply them. Metrics of different
tables meet after they are aggregated. A join to a key that no index enforces comes with a claim to be checked.
"""

import re
from collections.abc import Iterable

from msgspec import Struct, structs

from .. import names
from ..errors import AgentError, Code
from ..tools.sql.describing import literal
from . import joins
from .keys import Claim
from .model import Column, Filter, Metric, Model, Ref, Relationship
from .request import Comparison, Group, Request

_DAY = re.compile(r"[\d/.-]+|today|yesterday|tomorrow", re.IGNORECASE)


class Compiled(Struct):
    sql: str
    claims: list[Claim]


class _Condition(Struct):
    table: str
    needs: list[Ref]
    sql: str
    seeks_null: bool = False


def compile_request(model: Model, request: Request) -> Compiled:
    compiler = _Compiler(model, request)
    return Compiled(compiler.select(), compiler.claims)


def _grouped(group: Group) -> str:
    value = names.quote(*group.column.ref)
    if not group.grain:
        return value
    if group.grain == "hour" and group.column.family == "date":
        raise AgentError(Code.INVALID, f"{group.column.full_name} has no time of day", "Use a grain of a day or more.")
    if group.grain == "hour":
        return f"date_trunc('hour', {value})"
    return f"date_trunc('{group.grain}', {value}::timestamp)::date"


def _means_days(test: Comparison) -> bool:
    """A day is more than its first moment."""
    if test.subject.family != "timestamp":
        return False
    kinds = {bool(_DAY.fullmatch(each.strip())) for each in test.values}
    if len(kinds) > 1:
        raise AgentError(Code.INVALID, f"the filter on {test.subject.name} has both days and moments", "Pass one kind.")
    return any(kinds)


def _test(value: str, test: Comparison) -> str:
    if test.op.endswith("null"):
        return f"{value} {test.op.upper()}"
    if _means_days(test) and test.op not in ("<", ">="):
        value += "::date"
    # A quoted value takes the subject's type. A real needs that to equal 0.1, but an integer cannot hold 4.5.
    is_whole = test.subject.family == "whole"
    listed = ", ".join(
        each if is_whole and re.fullmatch(r"-?[0-9]+\.[0-9]+", each) else literal(each) for each in test.values
    )
    if test.op in ("!=", "not in"):
        return f"({value} IN ({listed})) IS NOT TRUE"
    return f"{value} IN ({listed})" if test.op in ("=", "in") else f"{value} {test.op} {listed}"


def _output_names(request: Request) -> list[str]:
    wanted = [(each.name, each.column.table, each.column.name) for each in request.groups]
    wanted += [(each.name, each.table, each.name) for each in request.metrics]
    short = [name for name, _, _ in wanted]
    return [name if short.count(name) == 1 or not table else f"{table}_{own}" for name, table, own in wanted]


class _Compiler:
    def __init__(self, model: Model, request: Request) -> None:
        self.model = model
        self.request = request
        self.claims: list[Claim] = []
        self.conditions: list[_Condition] = []
        self.having: list[tuple[Metric, Comparison]] = []
        self.metrics = [self._slotted(metric, place) for place, metric in enumerate(request.metrics)]
        for place, each in enumerate(request.filters, len(request.metrics)):
            if isinstance(each, Filter):
                self.conditions.append(_Condition(each.table, each.needs, each.sql))
            elif isinstance(each.subject, Column):
                ref = each.subject.ref
                self.conditions.append(_Condition(ref[0], [ref], _test(names.quote(*ref), each), each.op == "is null"))
            else:
                self.having.append((self._slotted(each.subject, place), each))

    @staticmethod
    def _slotted(metric: Metric, place: int) -> Metric:
        return metric if metric.slot else structs.replace(metric, slot=f"a{place}")

    def select(self) -> str:
        request = self.request
        wanted = [*self.metrics, *(metric for metric, _ in self.having)]
        by_table: dict[str, list[Metric]] = {}
        for part in dict.fromkeys(part for metric in wanted for part in self.model.aggregates(metric)):
            by_table.setdefault(part.table, []).append(part)

        if len(by_table) > 1 or any(metric.parts for metric in wanted) or self.having:
            values = [f"d{place}" for place in range(len(request.groups))]
            values += (metric.sql if metric.parts else metric.slot for metric in self.metrics)
            rest = f"FROM (\n{self._side_by_side(by_table)}\n) AS totals"
            rest += _where(_test(metric.sql if metric.parts else metric.slot, test) for metric, test in self.having)
        else:
            values = [*map(_grouped, request.groups), *(metric.sql for metric in self.metrics)]
            rest = self._rows(next(iter(by_table), None) or self._listed_table(), self.metrics) + self._group_by()
        outputs = zip(values, _output_names(request), strict=True)
        sql = f"SELECT {', '.join(f'{value} AS {names.quote(name)}' for value, name in outputs)}\n{rest}"

        order = dict(request.order) | {n: False for n in range(len(request.groups)) if n not in dict(request.order)}
        if order:
            sql += "\nORDER BY " + ", ".join(f"{n + 1}{' DESC NULLS LAST' * down}" for n, down in order.items())
        return sql + (f"\nLIMIT {request.limit}" if request.limit else "")

    def _group_by(self) -> str:
        places = range(1, len(self.request.groups) + 1)
        return f"\nGROUP BY {', '.join(map(str, places))}" if places else ""

    def _listed_table(self) -> str:
        """Without a metric: the table that leads to all of the dimensions."""
        tables = list(dict.fromkeys(group.column.table for group in self.request.groups))
        leading = (table for table in tables if joins.reach(self.model, table).issuperset(tables))
        return next(leading, None) or joins.junction(self.model, tables[0], set(tables[1:]))

    def _side_by_side(self, by_table: dict[str, list[Metric]]) -> str:
        places = range(len(self.request.groups))
        groups = [f"{_grouped(group)} AS d{place}" for place, group in enumerate(self.request.groups)]
        sides: list[str] = []
        values, joined = [], ""

        def so_far(place: int) -> str:
            return f"coalesce({', '.join(f'{side}.d{place}' for side in sides)})"

        for table, metrics in by_table.items():
            side, rows = f"side{len(sides)}", self._rows(table, metrics)
            listed = ", ".join([*groups, *(f"{each.sql} AS {each.slot}" for each in metrics), "true AS found"])
            select = f"(SELECT {listed}\n{rows}{self._group_by()}) AS {side}"
            # Arrays make NULL equal NULL in a form that a full join can hash.
            same = " AND ".join(f"ARRAY[{so_far(place)}] = ARRAY[{side}.d{place}]" for place in places)
            joined += f"\nFULL JOIN {select} ON {same or 'true'}" if sides else select
            sides.append(side)
            for each in metrics:
                value = f"{side}.{each.slot}"
                if groups and len(by_table) > 1:  # Where a table has no rows, a count is still 0.
                    of_none = f"SELECT {each.sql} FROM {self.model.unjoined(table, each.needs)} WHERE false"
                    value = f"CASE WHEN {side}.found THEN {value} ELSE ({of_none}) END"
                values.append(f"{value} AS {each.slot}")
        return f"SELECT {', '.join([*(f'{so_far(n)} AS d{n}' for n in places), *values])}\nFROM {joined}"

    def _rows(self, table: str, metrics: list[Metric]) -> str:
        """FROM and WHERE, with each of the table's rows at most once."""
        reached = joins.reach(self.model, table)
        for group in self.request.groups:
            if group.column.table not in reached:
                raise self._cannot_group(table, metrics, group.column)
        near = [each for each in self.conditions if each.table in reached]
        far = [each for each in self.conditions if each.table not in reached]
        needs = [group.column.ref for group in self.request.groups] + [ref for each in near for ref in each.needs]

        steps = []
        for using in {tuple(metric.using) for metric in metrics} or {()}:
            using += tuple(self.request.using)
            for group in self.request.groups:
                steps += joins.route(self.model, table, group.column.table, using)
            steps += self._routes(table, near, using)
        for metric in metrics:
            self._check_additive(metric)
            needs += metric.needs
            for other in dict.fromkeys(name for name, _ in metric.needs):
                steps += joins.route(self.model, table, other, metric.using)
        self._claim_own_key(table, metrics)

        tests = [each.sql for each in near]
        if far:
            exists, link = self._exists(table, far)
            tests.append(exists)
            needs += link.needs[len(link.source_columns) :]
        return self._from(table, steps, needs) + _where(tests)

    def _routes(self, table: str, conditions: list[_Condition], using: Iterable[str]) -> list[Relationship]:
        steps = []
        for each in conditions:
            steps += joins.route(self.model, table, each.table, set(using))
            for other in dict.fromkeys(name for name, _ in each.needs):
                steps += joins.route(self.model, each.table, other, ())
        return steps

    def _exists(self, table: str, conditions: list[_Condition]) -> tuple[str, Relationship]:
        """Keeps the rows of which some row on the many side passes, and keeps each of them once."""
        many = joins.junction(self.model, table, {each.table for each in conditions})
        if any(each.seeks_null for each in conditions):
            message = f'"is null" could ask for rows of {names.display(many)} with a NULL, or for having no such rows'
            raise AgentError(Code.INVALID, message, "Write SQL with EXISTS or NOT EXISTS.")
        *steps, link = joins.route(self.model, many, table, self.request.using)
        # A filter that looks back at the table itself means the row outside.
        steps += (step for step in self._routes(many, conditions, self.request.using) if step != link)
        needs = [*link.needs, *(ref for each in conditions for ref in each.needs)]
        if any(step.target == table or step.source == table for step in steps) or any(
            name == table for each in conditions for name, _ in each.needs
        ):
            message = f"a filter on {names.display(many)} that also tests {names.display(table)} cannot narrow it"
            raise AgentError(Code.INVALID, message, "Write SQL for this.")
        tests = _where([link.condition(), *(each.sql for each in conditions)])
        return f"EXISTS (SELECT {self._from(many, steps, needs)}{tests})", link

    def _from(self, table: str, steps: list[Relationship], needs: list[Ref]) -> str:
        steps = joins.tree(table, steps)
        needs = [*(ref for step in steps for ref in step.needs), *needs]
        sql = f"FROM ({self.model.select(table, needs)}) AS {names.quote(table)}"
        for step in steps:
            # Rows that repeat a key do no harm as long as they agree in everything that is used.
            is_enforced = self.model.tables[step.target].enforces(step.target_columns)
            rows = self.model.select(step.target, needs, distinct=not is_enforced)
            if not is_enforced:
                self.claims.append(Claim(step.target, step.target_columns, rows))
            sql += f"\nLEFT JOIN ({rows}) AS {names.quote(step.target)} ON {step.condition()}"
        return sql

    def _claim_own_key(self, name: str, metrics: list[Metric]) -> None:
        """Where a row stands for a thing, such as a customer, a repeated key counts that thing twice."""
        table = self.model.tables[name]
        key, referenced = self.model.key(name), any(way.target == name for way in self.model.relationships)
        matters = any(each.aggregation == "rows" or (referenced and not each.ignores_repeats) for each in metrics)
        if key and matters and not table.enforces(key):
            self.claims.append(Claim(name, key, table.select(key)))

    def _check_additive(self, metric: Metric) -> None:
        fixed = {
            group.column.ref
            for group in self.request.groups
            if not group.grain or (group.grain, group.column.family) == ("day", "date")
        }
        for each in self.request.filters:
            if isinstance(each, Comparison) and isinstance(each.subject, Column) and each.op in ("=", "in"):
                fixed |= {each.subject.ref} if len(each.values) == 1 and not _means_days(each) else set()
        for ref in metric.non_additive:
            if ref not in fixed:
                message = f"{metric.full_name} cannot be added up across {names.display(*ref)}"
                raise AgentError(Code.INVALID, message, "Group by that dimension, or filter it to one value.")

    def _cannot_group(self, table: str, metrics: list[Metric], column: Column) -> AgentError:
        ours, theirs = names.display(table), names.display(column.table)
        try:
            joins.junction(self.model, table, {column.table})
            cause = f"a row of {ours} can have many rows of {theirs}, and would be counted for each"
        except AgentError:
            cause = f"no many-to-one relationship leads from {ours} to {theirs}"
        message = f"{metrics[0].name} cannot be grouped by {column.full_name}: {cause}"
        return AgentError(Code.INVALID, message, f"Group by a dimension of {ours}, or of a table that it refers to.")


def _where(tests: Iterable[str]) -> str:
    joined = " AND ".join(tests)
    return joined and f"\nWHERE {joined}"
