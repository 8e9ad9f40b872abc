"""SQL that reads logical tables from their base tables, and joins them without multiplying rows."""

from collections.abc import Callable, Iterable

from .. import limits, names
from ..errors import AgentError, Code
from . import joins
from .expressions import Expression
from .keys import KeyCheck
from .model import Ref, RelatedValue, Relationship, SemanticModel, Table

Spelling = Callable[[str, str], str]
_VALID_UNTIL = "valid until"


class Selector:
    """Whoever runs its SQL must also run the `key_checks` that it collects."""

    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self.key_checks: list[KeyCheck] = []

    def select(self, name: str, wanted: Iterable[str], distinct: bool = False, with_address: bool = False) -> str:
        """A SELECT of some of a logical table's columns."""
        table = self._model.tables[name]
        columns = [table.columns[each] for each in dict.fromkeys(wanted)]
        if table.unreadable or any(column.unreadable for column in columns):
            message = f"this needs a column of {names.display(name)} that you may not read"
            raise AgentError(Code.FORBIDDEN, message, "Ask its owner for SELECT on the column.")
        address = table.row_address if with_address else {}
        listed = [
            column.sql if column.base_column == column.name else f"{column.sql} AS {names.quote(column.name)}"
            for column in columns
        ]
        listed += (f"{column} AS {names.quote(alias)}" for alias, column in address.items())
        reads = [*(each for column in columns for each in column.reads), *address.values()]
        keyword = "SELECT DISTINCT" if distinct else "SELECT"
        sql = f"{keyword} {', '.join(listed)} FROM {self.source(table, reads)}"
        limits.check_size("the SQL of a logical table", len(sql), limits.SQL_BYTES)
        return sql

    def source(self, table: Table, reads: Iterable[str]) -> str:
        """For FROM: the base table, with its related values, and with any real or money column as a numeric."""
        reads = list(dict.fromkeys(reads))
        related = {name: table.related[name] for name in reads if name in table.related}
        casts = table.today.numeric_casts if table.today else {}
        if not related and casts.keys().isdisjoint(reads):
            return table.rows
        if related:
            return self._with_related(table, [name for name in reads if name not in related], related)
        listed = (f"{names.quote(name)}{casts.get(name, '')} AS {names.quote(name)}" for name in reads)
        return f"(SELECT {', '.join(listed)} FROM {table.rows}) AS {names.quote(table.base)}"

    def unjoined(self, home: str, needs: list[Ref]) -> str:
        """A FROM list that gives an expression its names and types. It is for checking SQL, never for running it."""
        tables = dict.fromkeys([home, *(name for name, _ in needs)])
        return ", ".join(f"({self._needed(name, needs)}) AS {names.quote(name)}" for name in tables)

    def from_clause(self, table: str, steps: list[Relationship], needs: list[Ref], rows: str = "") -> str:
        """`rows` is a SELECT to read in place of the first table."""
        steps = joins.tree(table, steps)
        needs = [*(ref for step in steps for ref in step.needs), *needs]
        joined = "".join(self._left_join(step, needs) for step in steps)
        return f"FROM ({rows or self._needed(table, needs)}) AS {names.quote(table)}{joined}"

    def on(self, step: Relationship, spell: Spelling = names.quote) -> str:
        if not any(self._model.tables[table].lacks_operators(name) for table, name in step.needs):
            return step.condition(spell)
        # Arrays compare their items by the type's own rules, without naming an operator of it.
        # But to an array NULL equals NULL, which a join must not follow.
        present = (f"{spell(step.source, name)} IS NOT NULL" for name in step.source_columns)
        return " AND ".join([step.condition(spell, equal="ARRAY[{}] = ARRAY[{}]"), *present])

    def _needed(self, table: str, needs: list[Ref], distinct: bool = False) -> str:
        return self.select(table, (column for name, column in needs if name == table), distinct)

    def _left_join(self, step: Relationship, needs: list[Ref], spell: Spelling = names.quote) -> str:
        alias, on = names.quote(step.target), self.on(step, spell)
        is_enforced = step.match != "range" and self._model.tables[step.target].enforces(step.target_columns)
        # Rows that repeat a key do no harm as long as they agree in every column that is used.
        rows = self._needed(step.target, needs, distinct=not is_enforced)
        if not is_enforced:
            self.key_checks.append(KeyCheck(step.target, step.target_columns, rows, step.range_end))
        if step.match != "asof":
            return f"\nLEFT JOIN ({rows}) AS {alias} ON {on}"

        *keys, start = map(names.quote, step.target_columns)
        if is_enforced:  # The index that enforces the key also finds the latest row.
            latest = f"SELECT * FROM ({rows}) AS {alias} WHERE {on} ORDER BY {start} DESC LIMIT 1"
            return f"\nLEFT JOIN LATERAL ({latest}) AS {alias} ON true"
        next_start = f"lead({start}) OVER ({partition_by(keys)}ORDER BY {start})"
        versions = f"SELECT *, {next_start} AS {names.quote(_VALID_UNTIL)} FROM ({rows}) AS {alias}"
        is_replaced = f"{spell(step.source, step.source_columns[-1])} >= {names.quote(step.target, _VALID_UNTIL)}"
        return f"\nLEFT JOIN ({versions}) AS {alias} ON {on} AND ({is_replaced}) IS NOT TRUE"

    def _with_related(self, table: Table, reads: list[str], related: dict[str, RelatedValue]) -> str:
        lookups = [value for value in related.values() if not value.link]
        steps = joins.tree(table.name, (step for value in lookups for step in value.steps))
        links = [value.link for value in related.values() if value.link]
        needs = [ref for way in (*steps, *links) for ref in way.needs]
        keys = [table.columns[name] for owner, name in dict.fromkeys(needs) if owner == table.name]

        def spell(owner: str, name: str) -> str:
            """A logical key may have the name of another base column, so the table's own keys get other names."""
            is_own = owner == table.name
            return names.quote(owner, f"key {keys.index(table.columns[name])}" if is_own else name)

        own = [*map(names.quote, reads), *(f'{key.sql} AS "key {place}"' for place, key in enumerate(keys))]
        base = self.source(table, [*reads, *(name for key in keys for name in key.reads)])
        rows = f"(SELECT {', '.join(own)} FROM {base}) AS {names.quote(table.name)}"
        needs += (ref for value in lookups for ref in value.needs)
        rows += "".join(self._left_join(step, needs, spell) for step in steps)
        listed = [names.quote(table.name, name) for name in reads]
        for name, value in related.items():
            sql = value.sql
            if value.link:
                rows += self._aggregate_join(name, value, value.link, spell)
                sql = Expression(value.sql).aggregates[0].or_empty(names.quote(name, name))
            listed.append(f"{sql} AS {names.quote(name)}")
        return f"(SELECT {', '.join(listed)} FROM {rows}) AS {names.quote(table.base)}"

    def _aggregate_join(self, alias: str, value: RelatedValue, link: Relationship, spell: Spelling) -> str:
        keys = [(link.source, name) for name in link.source_columns]
        grouped = ", ".join(names.quote(*ref) for ref in dict.fromkeys(keys))
        rows = self.from_clause(value.many_side, value.steps, [*keys, *value.needs])
        totals = f"SELECT {grouped}, {value.sql} AS {names.quote(alias)} {rows} GROUP BY {grouped}"
        on = self.on(link, lambda owner, name: names.quote(alias, name) if owner == link.source else spell(owner, name))
        return f"\nLEFT JOIN ({totals}) AS {names.quote(alias)} ON {on}"


def partition_by(columns: Iterable[str]) -> str:
    """The start of a window's definition."""
    listed = ", ".join(columns)
    return f"PARTITION BY {listed} " if listed else ""
