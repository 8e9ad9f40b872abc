"""Says in words what a request computes, so that the person can tell whether it is what they meant."""

from datetime import date, timedelta

from ..errors import excerpt
from .model import Column, Filter, Metric
from .request import Comparison, Request

_AGGREGATES = {
    "sum": "the sum of",
    "avg": "the average, over its rows, of",
    "median": "the median, over its rows, of",
    "min": "the lowest single value of",
    "max": "the highest single value of",
    "count": "the number of values of",
    "count_distinct": "the number of different values of",
}
_OPERATORS = {"=": "is", "in": "is", "!=": "is not", "not in": "is not"}


def _metric(metric: Metric) -> str:
    if metric.slot:
        return metric.name
    if metric.aggregation == "rows":
        return f"the number of rows in {metric.table}"
    return f"{_AGGREGATES[metric.aggregation or '']} {'.'.join(metric.needs[0])}"


def _filter(test: Filter | Comparison) -> str:
    if isinstance(test, Filter):
        return f"the filter {test.full_name} holds"
    subject = test.subject.full_name if isinstance(test.subject, Column) else _metric(test.subject)
    values = " or ".join(excerpt(value, 80) for value in test.values[:20]) + " or others" * (len(test.values) > 20)
    return f"{subject} {_OPERATORS.get(test.op, test.op)} {values}".strip()


def _span(start: Filter | Comparison, end: Filter | Comparison) -> str | None:
    """People read days as from the first to the last."""
    if isinstance(start, Filter) or isinstance(end, Filter) or not isinstance(start.subject, Column):
        return None
    if start.subject is not end.subject or (start.op, end.op) != (">=", "<") or "-" not in end.values[0]:
        return None
    try:
        last = date.fromisoformat(end.values[0]) - timedelta(days=1)
    except (ValueError, OverflowError):
        return None
    return f"{start.subject.full_name} is from {start.values[0]} to {last}"


def describe(request: Request) -> str:
    metrics = list(map(_metric, request.metrics))
    groups = [f"{each.grain} of " * bool(each.grain) + each.column.full_name for each in request.groups]
    text = " and ".join(metrics) or "the values"
    if groups:
        text += f" {'by' if metrics else 'of'} {' and '.join(groups)}"
    tests, pending = [], list(request.filters)
    while pending:
        span = _span(*pending[:2]) if len(pending) > 1 else None
        tests.append(span or _filter(pending[0]))
        del pending[: 2 if span else 1]
    if tests:
        text += f", where {' and '.join(tests)}"
    if request.order:
        place, descends = request.order[0]
        ordered = [*groups, *(each.name for each in request.metrics)][place]
        text += f", {'highest' if descends else 'lowest'} {ordered} first"
        text += " among those that have any rows" * (not descends and place >= len(groups))
    text += f", the first {request.limit}" if request.limit else ""
    return text + (" and any that tie" if request.keeps_ties else "")
