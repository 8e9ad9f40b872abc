"""Which tables and columns a query's names stand for, as far as that can be told without running it."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from . import parsing
from .describing import Column, Table
from .parsing import name_of, within

# FROM items by alias. None stands for a subquery, a WITH query or a function, whose columns are not known.
Scopes = list[dict[str, Table | None]]


class Reference(Struct):
    """A column as the query writes it, with the FROM items that it can see: its own SELECT's first, then outer ones."""

    qualifier: str | None
    name: str
    scopes: Scopes

    @classmethod
    def of(cls, node: Any, scopes: Scopes) -> "Reference | None":
        fields = node.get("ColumnRef", {}).get("fields", []) if isinstance(node, dict) else []
        if not fields or "String" not in fields[-1]:
            return None
        *qualifiers, name = name_of(fields)
        return cls(qualifiers[-1] if qualifiers else None, name, scopes)

    @property
    def visible(self) -> dict[str, Table | None]:
        return {alias: table for scope in reversed(self.scopes) for alias, table in scope.items()}

    def holders(self) -> dict[str, tuple[Table, Column]]:
        """By alias, the visible tables that have a column of this name."""
        found = ((alias, table, table.column(self.name)) for alias, table in self.visible.items() if table)
        return {alias: (table, column) for alias, table, column in found if column}

    def resolved(self) -> tuple[Table, Column] | None:
        holders = self.holders()
        return holders.get(self.qualifier) if self.qualifier else next(reversed(holders.values()), None)


def items(clause: list[Any], tables: dict[int, Table]) -> Iterator[tuple[str, Table | None]]:
    for node in clause:
        ((kind, item),) = node.items()
        if kind == "JoinExpr":
            yield from items([item["larg"], item["rarg"]], tables)
        elif alias := item.get("alias", {}).get("aliasname") or item.get("relname"):
            yield alias, tables.get(item.get("location", -1)) if kind == "RangeVar" else None


def nodes(sql: str, tables: list[Table]) -> Iterator[tuple[Any, Scopes]]:
    """Every node of the query's tree, with the FROM items that it can see."""
    by_name = {name: table for table in tables for name in (table.parts, table.parts[-1:])}
    mentioned = {
        each.start: by_name[name] for each in parsing.parse(sql).relations if (name := each.name[-2:]) in by_name
    }
    pending: list[tuple[Any, Scopes]] = [(parsing.tree(sql), [])]
    while pending:
        node, scopes = pending.pop()
        if isinstance(node, list):
            pending += ((item, scopes) for item in reversed(node))
        elif isinstance(node, dict):
            if "fromClause" in node:
                # A WITH query does not see the FROM items of the SELECT that it belongs to.
                pending.append((node.get("withClause"), scopes))
                scopes = [dict(items(node["fromClause"], mentioned)), *scopes]
                node = {key: child for key, child in node.items() if key != "withClause"}
            yield node, scopes
            pending += ((child, scopes) for child in reversed(node.values()))


def columns(sql: str, tables: list[Table]) -> list[Reference]:
    return [found for node, scopes in nodes(sql, tables) if (found := Reference.of(node, scopes))]


def compared_texts(sql: str, tables: list[Table]) -> Iterator[tuple[Table, Column, str]]:
    """Each text that a column is tested against with =, IN or LIKE."""
    for node, scopes in nodes(sql, tables):
        if (test := node.get("A_Expr")) and name_of(test["name"])[-1] in ("=", "~~", "~~*"):
            sides = [test.get("lexpr"), test.get("rexpr")]
            found = [Reference.of(each, scopes) for each in within(sides, "ColumnRef", stop_at="SubLink")]
            if len(found) == 1 and found[0] and (resolved := found[0].resolved()) and resolved[1].is_text:
                for constant in within(sides, "A_Const", stop_at="SubLink"):
                    if text := constant["A_Const"].get("sval", {}).get("sval"):
                        yield *resolved, text
