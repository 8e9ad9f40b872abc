"""What the catalog says of a relation today: its columns, its true keys, and what the caller may read."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, structs

from ... import jsontext
from ...backend import catalog, spi
from ...backend.caller import Caller
from ...errors import AgentError, Code

Family = Literal["text", "whole", "number", "date", "timestamp", "boolean", "other"]
# By a type's output function, or else by its category.
_FAMILIES: dict[str, Family] = {
    **dict.fromkeys(("int2out", "int4out", "int8out"), "whole"),
    **dict.fromkeys(("timestamp_out", "timestamptz_out"), "timestamp"),
    **dict.fromkeys(("S", "E"), "text"),
    "date_out": "date",
    "B": "boolean",
    "N": "number",
}
_TYPE = "SELECT format_type(oid, NULL), typoutput::text, typcategory FROM pg_type WHERE oid = $1::oid"
# A sum of reals keeps only six digits, and money has no average and loses fractions of a cent. A real goes through
# its text, because the direct cast rounds it to six digits too.
REAL_TO_NUMERIC, MONEY_TO_NUMERIC = "::text::numeric", "::numeric"
_TO_NUMERIC = {"float4out": REAL_TO_NUMERIC, "cash_out": MONEY_TO_NUMERIC}  # By a type's output function.
# Only a superuser can create a base type, so no ordinary user can put a schema on this list.
_TYPE_SCHEMAS = """
SELECT coalesce(array_agg(DISTINCT n.nspname::text), '{}')
FROM pg_cast JOIN pg_type AS t ON t.oid = castsource JOIN pg_namespace AS n ON n.oid = t.typnamespace
WHERE castcontext = 'i' AND t.typtype = 'b' AND t.typelem = 0 AND n.nspname <> 'pg_catalog'
  AND has_schema_privilege(n.oid, 'USAGE')
"""


class Type(Struct):
    type: str
    output: str
    category: str

    @property
    def family(self) -> Family:
        return _FAMILIES.get(self.output) or _FAMILIES.get(self.category, "other")


class StoredColumn(Type):
    has_operators: bool  # False when they are in a schema that the caller may not use.
    is_readable: bool


class Stored(Struct):
    may_use_schema: bool
    columns: dict[str, StoredColumn]
    keys: list[list[str]]  # Those that an index enforces, the primary one first.
    row_address: list[str]  # The system columns that tell its rows apart, if the caller may read any.
    has_query: bool = False  # It is a view, materialized or not.

    @property
    def numeric_casts(self) -> dict[str, str]:
        """For each column that must be cast before it is added up or averaged, the cast."""
        return {name: _TO_NUMERIC[each.output] for name, each in self.columns.items() if each.output in _TO_NUMERIC}


def read(places: Sequence[tuple[str, str]]) -> list[Stored | None]:
    """For each schema and name."""
    rows = spi.query(spi.statement(__file__, "stored"), [each[0] for each in places], [each[1] for each in places])
    return [row["relation"] and jsontext.read(row["relation"], Stored) for row in rows]


class Definition(Struct):
    sql: str
    is_transparent: bool  # Whoever may run that query gets the view's own rows from it.


def definition(schema: str, view: str) -> Definition:
    """Printing it locks the view's tables, which the query itself may not need. So this waits only briefly for them."""
    with spi.subtransaction(keep=False):
        spi.query("SELECT set_config('lock_timeout', '200ms', true)")
        rows = spi.query(spi.statement(__file__, "definition"), schema, view)
    if not rows:
        raise AgentError(Code.NOT_FOUND, f"view {view} has just been dropped or renamed", "Try again.")
    return Definition(**rows[0])


def type_of(oid: int) -> Type:
    return Type(*spi.query(_TYPE, oid)[0].values())


def with_type_schemas(caller: Caller) -> Caller:
    """The caller, with the schemas of types such as citext at the end of its search path.

    When such a type's own operators are off the path, PostgreSQL silently compares it as the type that it casts to.
    """
    schemas = catalog.remembered(caller, "type schemas", lambda: spi.value(_TYPE_SCHEMAS))
    missing = [schema for schema in schemas if schema not in caller.schemas]
    return structs.replace(caller, schemas=caller.schemas + missing) if missing else caller
