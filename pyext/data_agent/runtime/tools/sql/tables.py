"""The tables of a `tables:` resource, as one caller may see them."""

from functools import cached_property

import msgspec
from msgspec import Struct

from ... import names
from ...backend import spi
from ...backend.caller import Caller
from ...errors import AgentError, Code, choose_from
from . import catalog
from .guard import Edit
from .parsing import Mention

# A schema and a table, or None for all of its tables.
Pattern = tuple[str, str | None]
_KINDS = {"v": "VIEW", "m": "MATERIALIZED VIEW"}


class Column(Struct, array_like=True, gc=False):
    number: int
    name: str
    sql_name: str
    type: str
    comment: str | None
    labels: tuple[str, ...]


class Key(Struct, array_like=True):
    kind: str
    columns: list[int]
    target: int
    target_columns: list[int]


class Table(Struct):
    oid: int
    schema: str
    name: str
    sql_name: str
    kind: str
    comment: str | None
    columns: list[Column]  # Empty when the caller may read none.
    keys: list[Key]

    def column_list(self, numbers: list[int]) -> str | None:
        """None unless the caller may read them all."""
        readable = {column.number: column.sql_name for column in self.columns}
        return ", ".join(readable[number] for number in numbers) if readable.keys() >= set(numbers) else None


class Tables:
    def __init__(self, patterns: list[Pattern]) -> None:
        schemas, table_names = [schema for schema, _ in patterns], [name for _, name in patterns]
        text = spi.value(spi.statement(__file__, "tables"), schemas, table_names)
        self.all = msgspec.json.decode(text, type=list[Table])
        self.readable = {table.oid: table for table in self.all if table.columns}
        self._schema_order = list(dict.fromkeys(schemas))
        self._by_name: dict[str, list[Table]] = {}
        for table in self.all:
            self._by_name.setdefault(table.name, []).append(table)

    def locate(self, mention: Mention) -> Edit | None:
        """Writes the schema before a bare name, so that the search path cannot lead it elsewhere."""
        found = self._by_name.get(mention.name[-1], [])
        if len(mention.name) > 1:
            found = [table for table in found if table.schema == mention.name[-2]]
        elif len(found) > 1:
            found = [table for table in found if table.columns] or found[:1]
        shown = names.display(*mention.name)
        if not found:
            known = [table.sql_name for table in self.readable.values()]
            hint = choose_from(shown if len(mention.name) > 1 else f"{self._schema_order[0]}.{shown}", known)
            raise AgentError(Code.FORBIDDEN, f"{shown} is not one of this tool's tables", hint)
        if len(found) > 1:
            message = f"{shown} could mean {' or '.join(table.sql_name for table in found)}"
            raise AgentError(Code.INVALID, message, "Write the schema before it.")
        return None if len(mention.name) > 1 else (mention.start, mention.start, names.quote(found[0].schema) + ".")

    def describe(self, table: Table) -> str:
        lines = [f"{_KINDS.get(table.kind, 'TABLE')} {table.sql_name}{_remark(table.comment)}"]
        for column in table.columns:
            labels = ", ".join("'" + label.replace("'", "''") + "'" for label in column.labels)
            lines.append(f"  {column.sql_name} {column.type}{labels and f' ENUM ({labels})'}{_remark(column.comment)}")
        for key in table.keys:
            own, target = table.column_list(key.columns), self.readable.get(key.target)
            if own and key.kind != "f":
                lines.append(f"  {'PRIMARY KEY' if key.kind == 'p' else 'UNIQUE'} ({own})")
            elif own and target and (theirs := target.column_list(key.target_columns)):
                lines.append(f"  FOREIGN KEY ({own}) REFERENCES {target.sql_name} ({theirs})")
        return "\n".join(lines)

    @cached_property
    def description(self) -> str:
        return "\n".join(map(self.describe, self.readable.values())) or "(The user may read none of its tables.)"


def _remark(comment: str | None) -> str:
    return f" -- {' '.join(comment.split())}" if comment else ""


def load(caller: Caller, patterns: list[Pattern]) -> Tables:
    return catalog.remembered(caller, ("tables", *patterns), lambda: Tables(patterns))


def read_pattern(text: str, caller: Caller, schemas: list[str]) -> Pattern:
    """Checks that `schema.*` or `[schema.]table` names something."""
    if text.strip().endswith(".*"):
        schema, _ = names.parse(text.strip().removesuffix("*") + "every", caller.database)
        if schema and spi.value("SELECT true FROM pg_namespace WHERE nspname = $1::name", schema):
            return schema, None
        raise AgentError(Code.NOT_FOUND, f'schema "{schema}" does not exist', "Check its spelling and its quotes.")
    schema, name = names.parse(text, caller.database)
    searched = [schema] if schema else schemas
    homes = {table.schema for table in Tables([(each, name) for each in searched]).all}
    if not homes:
        raise AgentError(Code.NOT_FOUND, f"table {text} does not exist", "Write schema.table, or schema.* for all.")
    return next(each for each in searched if each in homes), name
