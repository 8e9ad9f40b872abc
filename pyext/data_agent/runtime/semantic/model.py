"""A semantic model as it is stored: every name resolved, and every expression ready to be put into SQL.

The names of the fields are the storage format, so a field can be added but not renamed.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Literal

from msgspec import Struct

from .. import names
from ..outputs.typed import Format
from ..tools.sql.querying import Verified
from ..tools.sql.stored import Family, Stored

# A logical table, and one of its columns.
Ref = tuple[str, str]


class Named(Struct, kw_only=True, eq=False, omit_defaults=True):
    """A column, a filter or a metric."""

    name: str
    table: str = ""
    description: str = ""
    synonyms: list[str] = []
    expr: str = ""  # As its author wrote it.
    sql: str = ""
    private: bool = False  # Only other expressions may use it.
    # The caller may not read something that it needs. While the model is being created: it has a mistake.
    unreadable: bool = False

    @property
    def is_offered(self) -> bool:
        return not (self.private or self.unreadable)

    @property
    def full_name(self) -> str:
        return names.display(self.table, self.name) if self.table else names.display(self.name)


class Column(Named, kw_only=True):
    """Its `sql` names only what `reads` lists: columns of the base table, and the table's related values."""

    is_fact: bool = False
    is_time: bool = False
    reads: list[str] = []
    type: str = ""
    family: Family = "other"
    unique: bool = False
    aggregation: str | None = None
    samples: list[str] = []
    is_enum: bool = False  # The samples are all of its values.
    format: Format | None = None

    @property
    def ref(self) -> Ref:
        return self.table, self.name

    @property
    def is_dated(self) -> bool:
        return self.family in ("date", "timestamp")

    @property
    def base_column(self) -> str | None:
        """The column that it stands for, or None if it is computed."""
        return self.reads[0] if self.reads and self.sql == names.quote(self.reads[0]) else None


class Filter(Named, kw_only=True):
    """Its `sql` names logical columns as "table"."column", and `needs` lists them."""

    needs: list[Ref] = []


class SortKey(Struct, frozen=True):
    ref: Ref
    descends: bool
    nulls_first: bool


class Metric(Named, kw_only=True):
    """A metric without `parts` aggregates its table's rows, and its `sql` is like a filter's.

    One with `parts` is derived from such metrics, and its `sql` names them by their slots. If it has a window, `needs`
    lists the dimensions that the window names.
    """

    slot: str  # A short name that is unique in the model, such as m3. Empty if the model does not define it.
    needs: list[Ref] = []
    parts: list[str] = []
    is_window: bool = False
    aggregation: str | None = None  # sum, count, avg and so on, when as a whole it is one.
    family: Family = "other"
    format: Format | None = None
    ignores_repeats: bool = False
    using: list[str] = []
    last_by: list[SortKey] = []  # If it is semi-additive, only each group's last rows in this order count.
    non_additive: list[Ref] = []  # What release 0.1.0 stored in place of `last_by`.


class Relationship(Struct, frozen=True, omit_defaults=True):
    """Each row of `source` has at most one in `target`, or so its author says."""

    name: str
    source: str
    target: str
    source_columns: tuple[str, ...]
    target_columns: tuple[str, ...]
    is_one_to_one: bool = False
    # How the last pair of columns matches. With asof, the target's is the latest that is not after the source's.
    # With range, it is the start of a range that holds the source's and stops just before `range_end`.
    match: Literal["equal", "asof", "range"] = "equal"
    range_end: str = ""

    @property
    def kind_name(self) -> str:
        return "an as-of relationship" if self.match == "asof" else f"a {self.match} relationship"

    @property
    def needs(self) -> list[Ref]:
        theirs = [*self.target_columns, self.range_end] if self.range_end else self.target_columns
        return [(self.source, each) for each in self.source_columns] + [(self.target, each) for each in theirs]

    def condition(self, spell: Callable[[str, str], str] = names.quote, equal: str = "{} = {}") -> str:
        """For as-of, it holds for every earlier row, and the join must still take the latest."""
        pairs = zip(self.source_columns, self.target_columns, strict=True)
        *keys, (ours, theirs) = [(spell(self.source, ours), spell(self.target, theirs)) for ours, theirs in pairs]
        tests = [equal.format(*pair) for pair in keys]
        if self.match == "equal":
            tests.append(equal.format(ours, theirs))
        elif self.match == "asof":
            tests.append(f"{ours} >= {theirs}")
        else:  # A NULL leaves that end of the range open.
            end = spell(self.target, self.range_end)
            tests += f"{ours} IS NOT NULL", f"({ours} < {theirs} OR {ours} >= {end}) IS NOT TRUE"
        return " AND ".join(tests)


class RelatedValue(Struct, omit_defaults=True):
    """What a column takes from other tables: a value of the row that it refers to, or an aggregate of the many side."""

    sql: str  # Like a filter's.
    needs: list[Ref]
    steps: list[Relationship]  # The joins that it needs. For an aggregate they start at the many side.
    link: Relationship | None = None  # For an aggregate, the last step from the many side to the column's table.
    many_side: str = ""

    @property
    def all_needs(self) -> list[Ref]:
        ways = [*self.steps, self.link] if self.link else self.steps
        return [*self.needs, *(ref for way in ways for ref in way.needs)]


class TableInput(Struct):
    """A table that is read, with the columns that are needed. For a query, those whose names stand in it."""

    schema: str
    name: str
    columns: list[str]


class BaseQuery(Struct):
    """A query in place of a base table."""

    sql: str  # Each table in it is written with its schema.
    inputs: list[TableInput]
    # Its columns as they were at creation. Finding them again would mean planning the author's SQL.
    described: Stored | None = None


class Table(Struct, kw_only=True, eq=False, omit_defaults=True):
    name: str
    schema: str
    base: str
    query: BaseQuery | None = None
    description: str = ""
    synonyms: list[str] = []
    key: list[str] = []
    columns: dict[str, Column] = {}
    related: dict[str, RelatedValue] = {}  # By the name that a column's `sql` has for it.
    unreadable: bool = False
    # The base table as it is today, for this caller. It is filled in when the model is loaded.
    today: Stored | None = None

    def enforces(self, key: Iterable[str]) -> bool:
        """Whether an index keeps these columns unique."""
        stored = {self.columns[name].base_column for name in key}
        return any(stored.issuperset(each) for each in (self.today.keys if self.today else ()))

    def lacks_operators(self, name: str) -> bool:
        """Whether the operators of this column's type are in a schema that the caller may not use."""
        column = self.today.columns.get(self.columns[name].base_column or "") if self.today else None
        return bool(column and not column.has_operators)

    @property
    def row_address(self) -> dict[str, str]:
        """The base table's system columns that tell rows apart, by the names that a SELECT can give them."""
        return {f"row {name}": name for name in (self.today.row_address if self.today else ())}

    @property
    def offered(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.is_offered]

    @property
    def texts(self) -> list[Column]:
        return [column for column in self.columns.values() if column.is_offered and column.family == "text"]

    @property
    def rows(self) -> str:
        """The base table or the query, as it stands in FROM."""
        return (
            f"({self.query.sql}\n) AS {names.quote(self.base)}" if self.query else names.quote(self.schema, self.base)
        )

    @property
    def base_tables(self) -> list[tuple[str, str]]:
        return [(each.schema, each.name) for each in self.query.inputs] if self.query else [(self.schema, self.base)]


class SemanticModel(Struct, kw_only=True, dict=True):
    description: str = ""
    instructions: list[str] = []
    functions: list[list[str]] = []
    tables: dict[str, Table] = {}
    metrics: dict[str, Metric] = {}  # By slot.
    filters: list[Filter] = []
    relationships: list[Relationship] = []
    verified_queries: list[Verified] = []

    def column(self, ref: Ref) -> Column:
        return self.tables[ref[0]].columns[ref[1]]

    def logical(self, name: tuple[str, ...]) -> Table | None:
        """The table that SQL means by this name."""
        return (self.tables.get(name[0]) or self.tables.get(name[0].removeprefix("__"))) if len(name) == 1 else None

    def key(self, table: str) -> tuple[str, ...]:
        """The declared one, or else the columns that another table refers to."""
        referenced = (way.target_columns for way in self.equality_joins if way.target == table)
        return tuple(self.tables[table].key) or next(referenced, ())

    def offered_columns(self) -> list[Column]:
        return [column for table in self.tables.values() for column in table.columns.values() if column.is_offered]

    def has_amounts(self, table: str) -> bool:
        """Whether it has facts or metrics, and does not only describe other tables' rows."""
        has_facts = any(column.is_fact for column in self.tables[table].columns.values())
        return has_facts or any(metric.table == table for metric in self.metrics.values())

    def aggregates(self, metric: Metric) -> list[Metric]:
        """The metrics that read rows for it."""
        return [self.metrics[slot] for slot in metric.parts] or [metric]

    @property
    def equality_joins(self) -> list[Relationship]:
        return [way for way in self.relationships if way.match == "equal"]

    @cached_property
    def ways_out(self) -> dict[str, list[Relationship]]:
        """For each table, the joins that cannot multiply its rows."""
        ways: dict[str, list[Relationship]] = {name: [] for name in self.tables}
        for way in self.relationships:
            if way.source != way.target:
                ways[way.source].append(way)
                if way.is_one_to_one:
                    back = (way.target, way.source, way.target_columns, way.source_columns)
                    ways[way.target].append(Relationship(way.name, *back, is_one_to_one=True))
        return ways
