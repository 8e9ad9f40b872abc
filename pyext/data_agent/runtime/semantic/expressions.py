"""One SQL expression from a spec: proof that it is only that, and the names in it."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from pglast import parser

from .. import limits
from ..backend import spi
from ..errors import AgentError, Code
from ..tools.sql import parsing
from ..tools.sql.parsing import Name, name_end, name_of

_SELECT = "SELECT "
_IS_AGGREGATE = "SELECT true FROM pg_proc WHERE proname = $1::name AND prokind = 'a' LIMIT 1"
_IGNORE_REPEATS = ("min", "max", "bool_and", "bool_or", "every")


class Aggregate(Struct, eq=False):
    name: str
    ignores_repeats: bool


class Reference(Struct):
    name: Name
    start: int
    end: int
    within: Aggregate | None


class Expression:
    def __init__(self, text: str) -> None:
        text = text.strip()
        self._text = (_SELECT + text + "\n" * ("--" in text)).encode()
        # Text that parses both bare and in brackets can neither close a bracket nor end the statement.
        parsing.parse(self._text.decode())
        parsing.parse(f"{_SELECT}({text}\n)")
        select = msgspec.json.decode(parser.parse_sql_json(self._text.decode()))["stmts"][0]["stmt"]["SelectStmt"]
        targets = select.pop("targetList", [])
        if len(targets) != 1 or select.keys() - {"limitOption", "op"}:
            raise AgentError(Code.INVALID, "it must be one expression", "Write one, such as price * quantity.")
        self._tree = targets[0]["ResTarget"]["val"]
        self.aggregates: list[Aggregate] = []
        self.has_window = False
        self.references = sorted(self._walk(), key=lambda each: each.start)

    def _walk(self) -> Iterator[Reference]:
        pending: list[tuple[Any, Aggregate | None]] = [(self._tree, None)]
        while pending:
            node, within = pending.pop()
            if isinstance(node, list):
                pending += ((item, within) for item in node)
            elif isinstance(node, dict):
                if "SubLink" in node:
                    hint = "Put it in a view, and make the view the base table."
                    raise AgentError(Code.INVALID, "an expression cannot hold a subquery", hint)
                if column := node.get("ColumnRef"):
                    yield self._reference(column, within)
                elif call := node.get("FuncCall"):
                    within = self._note(call) or within
                pending += ((child, within) for child in node.values())

    def _reference(self, column: Any, within: Aggregate | None) -> Reference:
        name = name_of(column["fields"])
        if len(name) != len(column["fields"]) or len(name) > 2:
            raise AgentError(Code.INVALID, "a name must be column or table.column", "Leave out * and the schema.")
        return Reference(name, column["location"], name_end(self._text, column["location"], name), within)

    def _note(self, call: Any) -> Aggregate | None:
        name = _function_name(call)
        if "over" in call:
            self.has_window = True
        elif spi.value(_IS_AGGREGATE, name):
            self.aggregates.append(Aggregate(name, "agg_distinct" in call or name in _IGNORE_REPEATS))
            return self.aggregates[-1]
        return None

    def substituted(self, replace: Callable[[Reference], str]) -> str:
        """Safe to put wherever a value may stand."""
        pieces, position, size = [], len(_SELECT), len(self._text)
        for reference in self.references:
            pieces += [self._text[position : reference.start], replace(reference).encode()]
            position, size = reference.end, size + len(pieces[-1])
            limits.check_size("the expression, with those that it names,", size, limits.SQL_BYTES)
        sql = b"".join([*pieces, self._text[position:]]).decode()
        is_one_name = "ColumnRef" in self._tree and not sql.endswith("\n")
        return sql if is_one_name or ("FuncCall" in self._tree and sql.endswith(")")) else f"({sql})"

    def aggregation(self, of_metric: Callable[[int], str | None]) -> str | None:
        """What it is as a whole: a sum, a count, an avg. `of_metric` says so for the name at a position."""

        def of(node: Any) -> str | None:
            ((kind, body),) = node.items()
            if kind == "ColumnRef":
                return of_metric(body["location"])
            if kind == "TypeCast":
                return of(body["arg"])
            if kind == "CoalesceExpr" or (kind == "FuncCall" and _function_name(body) == "round"):
                return of(body["args"][0]) if body.get("args") else None
            if kind == "FuncCall":
                return _function_name(body)
            if kind == "A_Expr" and "lexpr" in body and name_of(body["name"])[0] in ("+", "-"):
                return "sum" if {of(body["lexpr"]), of(body["rexpr"])} <= {"sum", "count"} else None
            return None

        return of(self._tree)


def _function_name(call: Any) -> str:
    return name_of(call["funcname"])[-1]
