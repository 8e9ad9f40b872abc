"""The guard for a semantic model: SQL over logical tables becomes SQL over base tables."""

from bisect import bisect_left
from collections.abc import Collection
from functools import cached_property, partial
from operator import attrgetter

from .. import names
from ..backend.caller import Caller
from ..errors import AgentError, Code, choose_from
from ..tools.sql import guard, parsing
from ..tools.sql.parsing import Mention, Query, name_end
from ..tools.sql.selects import Relation
from . import arithmetic
from .keys import KeyCheck
from .model import SemanticModel, Table
from .selecting import Selector


class Relations:
    def __init__(
        self, model: SemanticModel, caller: Caller, functions: list[list[str]], types_only: bool = False
    ) -> None:
        """With `types_only`, the SQL is only for checking. It reads no table, and so needs no privilege on one."""
        self._model = model
        self._caller = caller
        self._functions = functions
        self._types_only = types_only

    @cached_property
    def _bases(self) -> set[tuple[str, ...]]:
        return {base for table in self._model.tables.values() for base in table.base_tables}

    def physical(self, sql: str) -> str:
        """For SQL that we put together from the model's expressions. They pass the guard again for each caller."""
        query = parsing.parse(arithmetic.exact(sql))
        return guard.check(query, self._caller, self._functions, lambda mention: self._as_base(query, mention))

    def expanded(
        self, sql: str, is_verified: bool = False, distinct: Collection[str] = (), addressed: Collection[str] = ()
    ) -> str:
        """Guards SQL over the logical tables, and writes each of them out.

        Only a verified query may also name the base tables, since that goes around what the model leaves out. The
        tables in `distinct` lose their repeated rows, and those in `addressed` also show their rows' addresses.
        """
        query = parsing.parse(arithmetic.exact(sql))

        def locate(mention: Mention) -> guard.Edit | None:
            if is_verified and mention.name[-2:] in self._bases:
                return self._as_base(query, mention)
            table = self._logical(mention)
            rows = Selector(self._model).select(
                table.name, table.offered, table.name in distinct, table.name in addressed
            )
            return _replacement(query, mention, self.physical(rows))

        return guard.check(query, self._caller, self._functions, locate)

    def _as_base(self, query: Query, mention: Mention) -> guard.Edit | None:
        if mention.name[-2:] not in self._bases:
            raise self._unknown(mention)
        if not self._types_only:
            return None
        # One row of NULLs has the table's types. OFFSET 0 keeps the planner from computing with those NULLs.
        return _replacement(query, mention, f"SELECT (NULL::{names.quote(*mention.name[-2:])}).* OFFSET 0")

    def key_checks(self, sql: str, distinct: Collection[str]) -> list[KeyCheck]:
        """The keys that the query's joins may rely on, and those that its tables' own columns are joined by."""
        mentions = [each for each in parsing.parse(sql).relations if len(each.name) == 1]
        named = {self._logical(each).name for each in mentions}
        selector = Selector(self._model)
        for table in (self._model.tables[name] for name in sorted(named)):
            if table.related:
                selector.select(table.name, table.offered)
        ways = (way for ways in self._model.ways_out.values() for way in ways if way.match == "equal")
        for way in ways if len(named) > 1 else ():
            table, key = self._model.tables[way.target], way.target_columns
            is_joined = table.name in named and (way.source in named or set(key) == set(table.key))
            if is_joined and not table.enforces(key) and all(table.columns[name].is_offered for name in key):
                is_distinct = table.name in distinct
                rows = selector.select(table.name, table.offered if is_distinct else key, is_distinct)
                selector.key_checks.append(KeyCheck(table.name, key, rows))
        return selector.key_checks

    def relation(self, mention: Mention) -> Relation:
        """What the check on totals needs to know of a logical table."""
        if not (table := self._model.logical(mention.name)):  # The guard decides whether it may be read at all.
            return Relation(mention.name[-1], (), [], [])
        key = list(self._model.key(table.name))
        key = key if set(key) <= set(table.offered) else []
        is_joined_to = any(way.target == table.name for way in self._model.equality_joins)
        return Relation(
            table.name,
            table.offered,
            # A declared key that joins lead to is among the key checks, so it holds or the query fails.
            keys=[key] if key and (table.enforces(key) or (is_joined_to and key == table.key)) else [],
            identity=key or list(table.row_address),
            is_identity_hidden=not key,
            named_keys=[key],
            times={name for name, column in table.columns.items() if column.family in ("date", "timestamp")},
            counts_once=partial(_counts_once, self._model, table),
        )

    def _logical(self, mention: Mention) -> Table:
        if not (table := self._model.logical(mention.name)):
            raise self._unknown(mention)
        return table

    def _unknown(self, mention: Mention) -> AgentError:
        known = [names.display(table.name) for table in self._model.tables.values() if not table.unreadable]
        message = f"{names.display(*mention.name)} is not one of the semantic model's tables"
        return AgentError(Code.FORBIDDEN, message, choose_from(mention.name[-1], known))


def _counts_once(model: SemanticModel, table: Table, function: str, columns: set[str]) -> bool:
    """Whether these columns make an amount, which a join must not repeat.

    A product's price is none if the model does not add it up, so it may be summed over order lines.
    """
    amounts = [[column] for column in table.columns.values() if column.aggregation in ("sum", function)]
    amounts += ([column] for column in table.columns.values() if column.is_fact and not column.aggregation)
    for metric in model.metrics.values():
        if metric.table == table.name and metric.aggregation in ("sum", function):
            numbers = [each for each in map(model.column, metric.needs) if each.family in ("whole", "number")]
            amounts.append([each for each in numbers if each.is_fact] or numbers)
    read = {table.columns[name].sql for name in columns}  # A metric may name the base column that a fact renames.
    return any(amount and read.issuperset(each.sql for each in amount) for amount in amounts)


def _replacement(query: Query, mention: Mention, select: str) -> guard.Edit:
    """Puts a subquery in a table's place. The words that only a table can have around it go too."""
    start, end = mention.start, name_end(query.text, mention.start, mention.name)
    tokens = parsing.tokens(query.text)
    first, after = (bisect_left(tokens, position, key=attrgetter("start")) for position in (start, end))
    following = [token.name for token in tokens[after : after + 3]]
    if "TABLESAMPLE" in (following if following[:1] == ["AS"] else following[: 1 + mention.has_alias]):
        message = f"TABLESAMPLE cannot be used on {names.display(*mention.name)} in a semantic model"
        raise AgentError(Code.INVALID, message, "Leave it out, or put it in a view.")
    if following[:1] == [parsing.STAR]:
        end = tokens[after].end + 1
    if tokens[first - 1].name == "ONLY":
        first -= 1
    subquery = f"({select})" if mention.has_alias else f"({select}) {names.quote(mention.name[-1])}"
    if tokens[first - 1].name == "TABLE":
        return tokens[first - 1].start, end, f"SELECT * FROM {subquery}"
    return tokens[first].start, end, subquery
