"""What a logical table reads: a table or a view, or else a query."""

from contextlib import suppress

from .. import names
from ..backend.caller import Caller
from ..definitions.draft import Draft
from ..errors import AgentError, Code
from ..tools.environment import DEFAULT_SECONDS
from ..tools.sql import guard, parsing, results, stored
from ..tools.sql.stored import Stored, StoredColumn
from . import spec
from .logical import Relations
from .model import BaseQuery, SemanticModel, Table, TableInput


def spec_name(text: str) -> str:
    """A name by SQL's rules. What SQL would need quotes for, such as Unit Price, stands as it is."""
    with suppress(AgentError):
        if len(parts := names.split(text)) == 1:
            return parts[0]
    return names.split(names.quote(text.strip()))[0]


def find(given: spec.BaseTable, table: Table, functions: list[list[str]], draft: Draft) -> None:
    """Fills in what the table reads, and the columns that this has today."""
    parts = [part for part in (given.database, given.schema, given.table) if part]
    if given.definition and not parts:
        table.base = table.name
        table.query = _base_query(given.definition, draft)
        table.today = table.query.described = _described(table, functions, draft.caller)
    elif given.definition or not given.table:
        raise AgentError(Code.INVALID, "it needs either a table or a definition")
    elif given.database and not given.schema:
        raise AgentError(Code.INVALID, "it has a database but no schema")
    else:
        (table.schema, table.base), table.today = _located(names.display(*map(spec_name, parts)), draft)


def _described(table: Table, functions: list[list[str]], caller: Caller) -> Stored:
    """The query's columns, as if it were a view. It reads no row."""
    relations = Relations(SemanticModel(tables={table.name: table}), caller, functions, types_only=True)
    guarded = relations.physical(f"SELECT * FROM {table.rows}")
    with caller.reading(DEFAULT_SECONDS):
        described = results.columns_of(guarded)
    columns: dict[str, StoredColumn] = {}
    for name, oid, _ in described:
        if name in columns:
            raise AgentError(Code.INVALID, f'the query has two columns "{name}"; rename one with AS')
        found = stored.type_of(oid)
        columns[name] = StoredColumn(found.type, found.output, found.category, has_operators=True, is_readable=True)
    return Stored(may_use_schema=True, columns=columns, keys=[], row_address=[])


def _located(written: str, draft: Draft) -> tuple[tuple[str, str], Stored]:
    schema, name = names.parse(written, draft.caller.database)
    places = [(each, name) for each in ([schema] if schema else draft.schemas)]
    for place, today in zip(places, stored.read(places), strict=True):
        if today and not today.may_use_schema:
            hint = "Ask its owner for USAGE on the schema. You need no privilege on the table."
            raise AgentError(Code.FORBIDDEN, f'permission denied for schema "{place[0]}"', hint)
        if today:
            return place, today
    hint = """Check its schema and spelling. A name with capitals needs its quotes, as in '"Orders"'."""
    raise AgentError(Code.NOT_FOUND, f"table {written} does not exist", hint)


def _base_query(sql: str, draft: Draft) -> BaseQuery:
    """Each table gets its schema, so that the query reads the same tables on every caller's search path."""
    query = parsing.parse(sql)
    tree = parsing.tree(query.text.decode())
    words = {node["sval"] for node in parsing.within(tree, "sval") if isinstance(node["sval"], str)}
    edits: list[guard.Edit] = []
    inputs: dict[tuple[str, str], TableInput] = {}
    for mention in query.relations:
        place, today = _located(names.display(*mention.name), draft)
        inputs.setdefault(place, TableInput(*place, [name for name in today.columns if name in words]))
        edits.append((mention.start, parsing.name_end(query.text, mention.start, mention.name), names.quote(*place)))
    return BaseQuery(guard.edited(query, edits), list(inputs.values()))
