"""A stored model as one caller may use it today."""

import re
from collections.abc import Sequence

from .. import jsontext
from ..backend import spi
from ..backend.caller import Caller
from ..definitions.store import Definition
from ..tools.sql import catalog
from .model import Filter, Metric, Model


def base_tables(places: list[tuple[str, str]]) -> Sequence[spi.Row]:
    schemas, tables = [schema for schema, _ in places], [table for _, table in places]
    return spi.query(spi.statement(__file__, "base_tables"), schemas, tables)


def load(definition: Definition, caller: Caller) -> Model:
    """Do not change the result: it is shared."""
    return catalog.remembered(caller, ("semantic", definition.digest), lambda: _narrowed(definition.read(Model)))


def _narrowed(model: Model) -> Model:
    tables = list(model.tables.values())
    found = {row["place"]: row for row in base_tables([(table.schema, table.base) for table in tables])}
    for place, table in enumerate(tables, 1):
        row = found.get(place, {"readable": [], "keys": "[]"})
        readable = set(row["readable"])
        table.unreadable, table.enforced_keys = not readable, jsontext.loads(row["keys"])
        for column in table.columns.values():
            column.unreadable = table.unreadable or not readable.issuperset(column.reads)
    formulas: list[Filter | Metric] = [*model.filters, *model.metrics.values()]
    for each in formulas:
        each.unreadable = any(model.column(ref).unreadable for ref in each.needs)
        each.unreadable |= bool(each.table) and model.tables[each.table].unreadable
    for metric in model.metrics.values():
        metric.unreadable |= any(part.unreadable for part in model.aggregates(metric))
    model.verified_queries = [each for each in model.verified_queries if not names_unreadable(model, each.sql)]
    return model


def names_unreadable(model: Model, sql: str) -> bool:
    """Whether SQL over the logical tables seems to name something unreadable."""
    text = sql.casefold()
    words = {word.removeprefix("__") for word in re.findall(r"[\w$]+", text)}

    def is_named(name: str) -> bool:
        return name.casefold() in (words if name.isidentifier() else text)

    named = [table for table in model.tables.values() if is_named(table.name)]
    columns = [column for table in named for column in table.columns.values() if not column.private]
    # A name that another of its tables offers may well mean that one. The server has the last word.
    readable = {column.name for column in columns if not column.unreadable}
    return any(table.unreadable for table in named) or any(
        is_named(column.name) for column in columns if column.name not in readable
    )
