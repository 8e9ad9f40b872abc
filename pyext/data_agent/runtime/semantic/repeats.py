"""Stops written SQL from adding up a row once for each of its matches in a join.

The text cannot tell whether a join repeats rows, since a condition may leave one match. So each aggregate that is at
risk compares, as it runs, the rows that it sees with their different keys.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import names
from ..backend import spi
from ..errors import AgentError, Code
from ..tools.sql import guard, parsing
from ..tools.sql.parsing import Query, name_of, within
from . import joins
from .model import Model, Table

_ADDING = ("sum", "avg", "count")
_NOT_A_BOOLEAN = "22P02"
_MARK = "repeated rows of table {}."
# Plain SQL has no RAISE, but a cast of the mark fails and quotes it. The result is still named after the aggregate.
_WATCH = (
    "CASE WHEN (CASE WHEN count(*) FILTER (WHERE num_nulls({key}) = 0) > count(DISTINCT ({key})) "
    "FILTER (WHERE num_nulls({key}) = 0) THEN '{mark}' ELSE 'false' END)::boolean THEN NULL ELSE "
)


def watched(model: Model, sql: str) -> str:
    """The same query over the logical tables. Run it inside `explained`."""
    query = parsing.parse(sql)
    if len(query.relations) < 2 or not any(call.name[-1] in _ADDING for call in query.functions):
        return sql
    ends = parsing.call_ends(query.text)
    edits: list[guard.Edit] = []
    for start, alias, table in _at_risk(model, query):
        key = ", ".join(names.quote(alias, name) for name in model.key(table.name))
        mark = _MARK.format(list(model.tables).index(table.name))
        edits += (start, start, _WATCH.format(key=key, mark=mark)), (ends[start], ends[start], " END ")
    return guard.edited(query, edits)


@contextmanager
def explained(model: Model) -> Iterator[None]:
    try:
        yield
    except AgentError as error:
        for place, name in enumerate(model.tables if error.code == _NOT_A_BOOLEAN else ()):
            if _MARK.format(place) in error.message:
                raise AgentError(
                    Code.FALSE_KEY,
                    f"a join repeats rows of {names.display(name)}, so a sum, avg or count takes them more than once",
                    "Pass metrics instead of sql. Or aggregate the many side before the join, test it with EXISTS, or "
                    "use count(DISTINCT ...). If each match is meant to count, aggregate over the join as a subquery.",
                ) from None
        raise


def _at_risk(model: Model, query: Query) -> Iterator[tuple[int, str, Table]]:
    """Each call's start, with the table that it adds up, where the FROM clause has more than that table's parents."""
    tables = {mention.start: model.logical(mention.name) for mention in query.relations}
    for select in within(parsing.tree(query.text.decode()), "fromClause"):
        items = list(_joined(select["fromClause"]))
        sources = {_alias(item): table for item in items if (table := tables.get(item.get("location", -1)))}
        clauses = [select.get(key) for key in ("targetList", "havingClause", "sortClause", "distinctClause")]
        for call in within(clauses, "funcname", stop_at="SubLink"):
            spi.tick()
            function = name_of(call["funcname"])[-1]
            is_plain = function in _ADDING and not call.keys() & {"over", "agg_distinct"}
            if is_plain and (read := _sole_source(call, sources)):
                table = sources[read[0]]
                key, parents = set(model.key(table.name)), joins.reach(model, table.name) - {table.name}
                may_repeat = sum(each.name in parents for each in sources.values()) < len(items) - 1
                if may_repeat and key and key <= set(table.offered) and _is_per_row(model, table, function, read[1]):
                    yield call["location"], read[0], table


def _joined(clause: list[Any]) -> Iterator[Any]:
    """The items of a FROM clause. All but the plain tables are empty."""
    pending = list(clause)
    while pending:
        ((kind, item),) = pending.pop().items()
        if kind == "JoinExpr" and "alias" not in item:
            pending += item["larg"], item["rarg"]
        else:
            yield item if kind == "RangeVar" and "colnames" not in item.get("alias", {}) else {}


def _alias(item: Any) -> str:
    return str(item["alias"]["aliasname"] if "alias" in item else item["relname"])


def _sole_source(call: Any, sources: dict[str, Table]) -> tuple[str, set[str]] | None:
    """The alias and the columns that a call reads, if they are all of one table."""
    read: dict[str, set[str]] = {}
    for column in within(call, "fields"):
        *qualifier, name = name_of(column["fields"]) or ("",)
        owners = [alias for alias, table in sources.items() if qualifier in ([], [alias]) and name in table.offered]
        if len(owners) != 1:
            return None
        read.setdefault(owners[0], set()).add(name)
    return read.popitem() if len(read) == 1 else None


def _is_per_row(model: Model, table: Table, function: str, columns: set[str]) -> bool:
    """Whether the model takes this once for each row. Other sums may be honest, as of prices over order lines."""
    if function == "count":
        return bool(columns & set(model.key(table.name)))
    figures = [[column] for column in table.columns.values() if column.aggregation in ("sum", function)]
    for metric in model.metrics.values():
        if metric.table == table.name and metric.aggregation in ("sum", function):
            numbers = [each for each in map(model.column, metric.needs) if each.family in ("whole", "number")]
            figures.append([each for each in numbers if each.is_fact] or numbers)
    read = {table.columns[name].sql for name in columns}  # A metric may name the base column that a fact renames.
    return any(figure and read.issuperset(each.sql for each in figure) for figure in figures)
