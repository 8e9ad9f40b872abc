"""Makes the names in a semantic view's SQL mean here what they mean in Snowflake.

The text is edited and not generated again, since it is still to be translated from Snowflake's dialect.
"""

from collections.abc import Iterable

from sqlglot import exp

from ...responses import Json
from ...runtime import names
from .spec_parts import COLUMN_KEYS, key_of, parts
from .translation import Untranslatable, parse


def prefer_logical_columns(table: Json) -> None:
    """In a fact or dimension, Snowflake takes a bare name for a logical column first, and we for a base column.

    With its table before it, a name means the logical column here too.
    """
    columns = [column for key in COLUMN_KEYS for column in parts(table.get(key)) if isinstance(column.get("expr"), str)]
    trees = [(column, tree_of(column["expr"])) for column in columns]
    computed = {key_of(column) for column, tree in trees if not _is_stored(tree, key_of(column))}
    for column, tree in trees:
        references = tree.find_all(exp.Column) if tree else ()
        bare = [each for each in references if not each.table and each.name.lower() in computed]
        others = [each.this for each in bare if each.name.lower() != key_of(column)]
        column["expr"] = _qualified(column["expr"], others, str(table.get("name")))


def _is_stored(tree: exp.Expr | None, name: str) -> bool:
    return isinstance(tree, exp.Column) and tree.name.lower() == name


def in_full(query: str, database: str, schema: str) -> str:
    """Puts the script's current schema, and then its database, before each name of a table that lacks it."""
    if schema:
        query = _qualified(query, (table.this for table in tables_of(query) if not table.db), names.quote(schema))
    if database:
        schemas = (table.args["db"] for table in tables_of(query) if table.db and not table.catalog)
        query = _qualified(query, schemas, names.quote(database))
    return query


def tables_of(query: str) -> list[exp.Table]:
    """The stored tables that a query reads."""
    tree = tree_of(query)
    if tree is None:
        return []
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    named = (table for table in tree.find_all(exp.Table) if isinstance(table.this, exp.Identifier))
    return [table for table in named if table.db or table.name.lower() not in own]


def tree_of(sql: str) -> exp.Expr | None:
    try:
        return parse(sql).unnest()
    except Untranslatable:
        return None  # Translating it reports why.


def _qualified(sql: str, identifiers: Iterable[exp.Expr], qualifier: str) -> str:
    starts = sorted({identifier.meta["start"] for identifier in identifiers if "start" in identifier.meta})
    return f"{qualifier}.".join(sql[start:end] for start, end in zip([0, *starts], [*starts, len(sql)], strict=True))
