"""A filter's operator and values as SQL."""

import re

from ..errors import AgentError, Code
from ..tools.sql.describing import literal
from .request import Comparison, Operator

# Every way in which PostgreSQL reads a time of day. A value without one is a day, however its date is spelt.
_TIME_OF_DAY = re.compile(r"\d:\d|\d ?t\d|\d\s*[ap]\.?m\b|\d\s+\d{6}\b|\d{8}\s+\d{4}|\bnow\b|allballs", re.IGNORECASE)
NEGATIONS: dict[Operator, Operator] = {"!=": "=", "not in": "in"}


def means_days(test: Comparison) -> bool:
    """A day is more than its first moment."""
    if test.subject.family != "timestamp":
        return False
    kinds = {not _TIME_OF_DAY.search(each) for each in test.values}
    if len(kinds) > 1:
        raise AgentError(Code.INVALID, f"the filter on {test.subject.name} has both days and moments", "Pass one kind.")
    return any(kinds)


def as_sql(value: str, test: Comparison, lacks_operators: bool = False) -> str:
    if test.op.endswith("null"):
        return f"{value} {test.op.upper()}"
    is_date = test.subject.family == "date"
    if is_date and test.op == "<" and _TIME_OF_DAY.search(test.values[0]):
        return f"{value} < {literal(test.values[0])}::timestamp"  # Read as a date, it would lose the day that it is in.
    # The cast costs a date nothing, and its column may have become a timestamp since the model was created.
    if (is_date or means_days(test)) and test.op not in ("<", ">="):
        value += "::date"
    # A quoted value takes the subject's type. A real needs that to equal 0.1, but an integer cannot hold 4.5.
    is_whole = test.subject.family == "whole"
    listed = ", ".join(
        each if is_whole and re.fullmatch(r"-?[0-9]+\.[0-9]+", each) else literal(each) for each in test.values
    )
    among = f"{value} IN ({listed})"
    if lacks_operators:  # Arrays compare their items by the type's own rules, without naming an operator of it.
        found = (f"array_position(ARRAY[{value}], {literal(each)}) = 1" for each in test.values)
        among = f"({' OR '.join(found)})"
    if test.op in NEGATIONS:
        return f"({among}) IS NOT TRUE"
    return among if test.op in ("=", "in") else f"{value} {test.op} {listed}"
