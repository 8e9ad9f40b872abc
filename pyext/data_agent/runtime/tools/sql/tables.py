"""Which relations a `tables:` resource holds."""

from collections.abc import Callable, Sequence

import msgspec
from msgspec import Struct

from ... import names
from ...backend import catalog, spi
from ...backend.caller import Caller
from ...errors import AgentError, Code
from .guard import Edit
from .parsing import Mention

# A schema and a table, or None for all of its tables.
Pattern = tuple[str, str | None]
_HAS_SCHEMA = "SELECT true FROM pg_namespace WHERE nspname = $1::name"


class Listed(Struct, array_like=True, gc=False):
    """A relation that a pattern matches, as tables.sql returns it."""

    oid: int
    schema: str
    name: str
    column_count: int
    is_partition: bool
    is_readable: bool

    def __str__(self) -> str:
        return names.display(self.schema, self.name)


def schema_exists(name: str) -> bool:
    return bool(spi.value(_HAS_SCHEMA, name))


def matching(patterns: Sequence[Pattern]) -> list[Listed]:
    text = spi.value(spi.statement(__file__, "tables"), [each[0] for each in patterns], [each[1] for each in patterns])
    return msgspec.json.decode(text, type=list[Listed])


def _named(name: str, caller: Caller, patterns: tuple[Pattern, ...]) -> list[Listed]:
    """Asks for the one name, so that a query costs the same in a schema of any size."""
    known: dict[str, list[Listed]] = catalog.remembered(caller, ("named", patterns), dict)
    if name not in known:
        found = matching([(schema, name) for schema, wanted in patterns if wanted in (name, None)])
        if not (found := [each for each in found if not each.is_partition or (each.schema, name) in patterns]):
            return []
        known[name] = found
    return known[name]


def find(mention: Mention, caller: Caller, patterns: tuple[Pattern, ...], remedy: Callable[[str], str]) -> Listed:
    """The tool's table that a query names. For a name that is not one of them, `remedy` gives the error's hint."""
    found = _named(mention.name[-1], caller, patterns)
    if len(mention.name) > 1:
        found = [table for table in found if table.schema == mention.name[-2]]
    elif len(found) > 1:
        found = [table for table in found if table.is_readable] or found[:1]
    if not found:
        message = f"{names.display(*mention.name)} is not one of this tool's tables"
        raise AgentError(Code.FORBIDDEN, message, remedy(mention.name[-1]))
    if len(found) > 1:
        message = f"{names.display(*mention.name)} could mean {' or '.join(map(str, found[:10]))}"
        raise AgentError(Code.INVALID, message, "Write the schema before it.")
    return found[0]


def with_schema(mention: Mention, table: Listed) -> Edit | None:
    """Writes the schema before a bare name, so that the search path cannot lead it elsewhere."""
    return None if len(mention.name) > 1 else (mention.start, mention.start, names.quote(table.schema) + ".")


def require_listed(patterns: Sequence[Pattern], found: list[Listed]) -> None:
    """Fails if a listed table or schema is gone, because a model would then answer from a similar one."""
    present = {(table.schema, table.name) for table in found}
    schemas_found = {table.schema for table in found}
    for schema, name in patterns:
        if (schema, name) in present or (name is None and (schema in schemas_found or schema_exists(schema))):
            continue
        what = f"table {names.display(schema, name)}" if name else f"schema {names.display(schema)}"
        message = f"a SQL tool lists {what}, which was dropped or renamed"
        raise AgentError(Code.WRONG_STATE, message, "Put it back, or replace the definition with its new name.")


def read_pattern(text: str, caller: Caller, schemas: list[str]) -> Pattern:
    """Parses `schema.*` or `[schema.]table`, and checks that it names something."""
    if text.strip().endswith(".*"):
        # `*` is not a name, so any name takes its place while the schema is parsed.
        schema, _ = names.parse(text.strip().removesuffix("*") + "every", caller.database)
        if schema and schema_exists(schema):
            return schema, None
        raise AgentError(Code.NOT_FOUND, f'schema "{schema}" does not exist', "Check its spelling and its quotes.")
    schema, name = names.parse(text, caller.database)
    searched = [schema] if schema else schemas
    schemas_found = {table.schema for table in matching([(each, name) for each in searched])}
    if not schemas_found:
        raise AgentError(Code.NOT_FOUND, f"table {text} does not exist", "Write schema.table, or schema.* for all.")
    return next(each for each in searched if each in schemas_found), name
