"""A stored model as one caller may use it today."""

import re
from collections.abc import Callable
from functools import cache, partial

from .. import names
from ..backend import catalog
from ..backend.caller import Caller
from ..definitions.store import Definition
from ..errors import AgentError, Code
from ..tools.environment import DEFAULT_SECONDS
from ..tools.sql import results, stored
from ..tools.sql.stored import Stored, StoredColumn
from .logical import Relations
from .model import Ref, SemanticModel, Table, TableInput


def load(definition: Definition, caller: Caller) -> SemanticModel:
    """The result is cached and shared between calls, so do not change it."""
    key = "semantic", definition.digest
    return catalog.remembered(caller, key, lambda: _narrowed(definition, partial(_may_run, caller)))


def load_without_planning(definition: Definition) -> SemanticModel:
    """It reads only the catalog, so a query counts as unreadable unless all of its tables' columns are readable."""
    return _narrowed(definition, lambda model, table: False)


def _may_run(caller: Caller, model: SemanticModel, table: Table) -> bool:
    """Only the server knows every way in which a query needs a column, such as a whole row or a NATURAL JOIN."""
    try:
        guarded = Relations(model, caller, model.functions).physical(f"SELECT * FROM {table.rows}")
        with caller.reading(DEFAULT_SECONDS):
            results.columns_of(guarded)
    except AgentError as error:
        return error.code != Code.FORBIDDEN  # Any other error is reported to whoever reads the table.
    return True


def _narrowed(definition: Definition, may_run: Callable[[SemanticModel, Table], bool]) -> SemanticModel:
    """The model with everything that the caller may not read marked as unreadable."""
    model = definition.read(SemanticModel)
    places = list({place for table in model.tables.values() for place in table.base_tables})
    found = dict(zip(places, stored.read(places), strict=True))
    for table in model.tables.values():
        reads = {name for column in table.columns.values() for name in column.reads} - table.related.keys()
        inputs = table.query.inputs if table.query else [TableInput(table.schema, table.base, sorted(reads))]
        stored_columns = (_columns_today(definition, each, found[each.schema, each.name]) for each in inputs)
        readable = [[column.is_readable for column in columns.values()] for columns in stored_columns]
        table.unreadable |= not all(map(any, readable))
        if table.query and not table.unreadable and not all(map(all, readable)):
            table.unreadable = not may_run(model, table)  # The caller can run all of a query, or none of it.
        table.today = table.query.described if table.query else found[table.schema, table.base]

    @cache
    def is_unreadable(ref: Ref) -> bool:
        table = model.tables[ref[0]]
        if table.unreadable or not table.today:
            return True
        reads = table.columns[ref[1]].reads
        related = (needed for name in reads if name in table.related for needed in table.related[name].all_needs)
        own = (table.today.columns[name] for name in reads if name not in table.related)
        return not all(column.is_readable for column in own) or any(map(is_unreadable, related))

    for column in (column for table in model.tables.values() for column in table.columns.values()):
        column.unreadable = is_unreadable(column.ref)
    for named in model.filters:
        named.unreadable = model.tables[named.table].unreadable or any(map(is_unreadable, named.needs))
    for metric in model.metrics.values():
        metric.unreadable = any(map(is_unreadable, [*metric.needs, *(key.ref for key in metric.last_by)]))
        metric.unreadable |= bool(metric.table) and model.tables[metric.table].unreadable
    for metric in model.metrics.values():
        metric.unreadable |= any(part.unreadable for part in model.aggregates(metric))
    model.verified_queries = [each for each in model.verified_queries if not names_unreadable(model, each.sql)]
    return model


def _columns_today(definition: Definition, read: TableInput, today: Stored | None) -> dict[str, StoredColumn]:
    """Going on without a lost column would hide its metrics, and a language model would answer with a similar one."""
    lost = f"table {names.display(read.schema, read.name)}"
    if today:
        if not (missing := [name for name in read.columns if name not in today.columns]):
            return today.columns
        lost = f"column {' and '.join(map(names.display, missing))} of {names.display(read.schema, read.name)}"
    message = f"{definition} reads {lost}, which was dropped or renamed"
    raise AgentError(Code.WRONG_STATE, message, "Put it back, or replace the semantic model with its new name.")


def names_unreadable(model: SemanticModel, sql: str) -> bool:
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
