"""The guard's first layer: one plain SELECT, and every name that it mentions."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct
from pglast import parser

from ... import jsontext, limits, names
from ...errors import AgentError, Code

Name = tuple[str, ...]
_ONLY_SELECT = "Send one SELECT statement that only reads."
_REFUSED = {
    "intoClause": "SELECT INTO",
    "lockingClause": "FOR UPDATE or FOR SHARE",
    "ParamRef": "a $n parameter",
    "CurrentOfExpr": "CURRENT OF",
}
_FROM_ITEMS = ("RangeVar", "RangeSubselect", "RangeFunction", "RangeTableFunc", "RangeTableSample", "JsonTable")
# A WITH clause is walked apart, with its own scope. The other two hold only a text or a number.
_NOT_WALKED = {"withClause", "String", "A_Const"}
_IDENTIFIER = rb'(?:"(?:[^"]|"")++"|[A-Za-z_\x80-\xff][\w$\x80-\xff]*+)'
_DOTTED_NAME = re.compile(_IDENTIFIER + rb"(?:\s*\.\s*" + _IDENTIFIER + rb")*")
# The scanner names a punctuation mark after its character's code.
OPENING, CLOSING, STAR, COMMA, DOT = (f"ASCII_{ord(mark)}" for mark in "()*,.")
OPENING_SQUARE, CLOSING_SQUARE = (f"ASCII_{ord(mark)}" for mark in "[]")
_CLAUSE_STARTS = {
    "FROM",
    "WHERE",
    "GROUP_P",
    "HAVING",
    "WINDOW",
    "ORDER",
    "LIMIT",
    "OFFSET",
    "FETCH",
    "UNION",
    "INTERSECT",
    "EXCEPT",
}
_CONTAINERS = (dict, list)
_NEW_SYNTAX = ("Json", "MergeSupportFunc")


class Mention(Struct, frozen=True):
    """A place where a query names a table or a function."""

    name: Name
    start: int  # In bytes.
    has_alias: bool = False


class Query(Struct):
    text: bytes  # Without a closing semicolon.
    relations: list[Mention] = []
    functions: list[Mention] = []
    operators: set[Name] = set()
    types: set[Name] = set()
    # `x.name` is a column, unless x has none of that name: then it calls the function name(x).
    row_attributes: set[str] = set()
    value_attributes: set[str] = set()
    from_items: int = 0  # How many tables, subqueries and functions its FROM clauses have in all.


@lru_cache(maxsize=64)
def parse(sql: str) -> Query:
    """Do not change the result: it is shared."""
    data = sql.encode()
    limits.check_size("the SQL", len(data), limits.SQL_BYTES)
    try:
        # parse_sql would overflow the C stack on a long chain of operators. This form reports an error.
        encoded = parser.parse_sql_json(sql).encode()
    except parser.ParseError as error:
        raise AgentError("42601", str(error.args[0]), "Write PostgreSQL's dialect of SQL.") from None
    jsontext.check_nesting(encoded, "the SQL", limits.SQL_NESTING)
    try:
        statements = msgspec.json.decode(encoded).get("stmts", [])
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise AgentError("42601", "the SQL holds an escape that is not valid text") from None
    if len(statements) != 1:
        raise AgentError(Code.FORBIDDEN, f"expected one statement, not {len(statements)}", _ONLY_SELECT)
    (statement,) = statements
    start = statement.get("stmt_location", 0)
    end = start + statement["stmt_len"] if statement.get("stmt_len") else len(data)
    if data[:start].strip():  # Parse again, so that positions count from the statement's start.
        return parse(data[start:end].decode())
    query = Query(data[:end])
    _walk(statement["stmt"], query)
    return query


def tree(sql: str) -> Any:
    """The parse tree, with positions as in `parse`."""
    return msgspec.json.decode(parser.parse_sql_json(parse(sql).text.decode()))


def within(tree: Any, having: str, stop_at: str = "") -> Iterator[Any]:
    """The nodes that have the key `having`, except those at or under a node that has the key `stop_at`."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict) and stop_at not in node:
            pending += node.values()
            if having in node:
                yield node


def outermost(tree: Any, having: str) -> Iterator[Any]:
    """The nodes that have a key, and are not under another that has it."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict) and having in node:
            yield node
        elif type(node) in _CONTAINERS:
            pending += node.values() if isinstance(node, dict) else node


def name_of(parts: list[Any]) -> Name:
    """The parser's list of String nodes as a name. A `*` is left out."""
    return tuple(part["String"]["sval"] for part in parts if "String" in part)


def relation_name(range_var: Any) -> Name:
    return tuple(range_var[part] for part in ("catalogname", "schemaname", "relname") if part in range_var)


def name_end(sql: bytes, start: int, name: Name) -> int:
    """Where the dotted name that the parser found at `start` ends."""
    written = _DOTTED_NAME.match(sql, start)
    if not written or tuple(names.split(written[0].decode())) != name:
        message = f"the name {names.display(*name)} holds a comment or an escape"
        raise AgentError(Code.INVALID, message, "Write it plainly.")
    return written.end()


@lru_cache(maxsize=4)
def tokens(sql: bytes) -> list[Any]:
    """Without comments. Each has a name, a start and the position of its last byte. Do not change the result."""
    scanned = parser.scan(re.sub(rb"[\x80-\xff]", b"_", sql).decode())  # So that positions are in bytes.
    return [token for token in scanned if not token.name.endswith("_COMMENT")]


@lru_cache(maxsize=4)
def closing_brackets(sql: bytes) -> dict[int, int]:
    """For where each round or square bracket opens, where it closes. Do not change the result."""
    closings, opened = {}, []
    for token in tokens(sql):
        if token.name in (OPENING, OPENING_SQUARE):
            opened.append(token.start)
        elif token.name in (CLOSING, CLOSING_SQUARE):
            closings[opened.pop()] = token.start
    return closings


def brackets(sql: bytes) -> list[tuple[int, int]]:
    """Where each pair of brackets opens and closes, in the order in which they open."""
    return sorted(closing_brackets(sql).items())


def tokens_between(sql: bytes, start: int, end: int) -> list[Any]:
    every, position = tokens(sql), attrgetter("start")
    return every[bisect_left(every, start, key=position) : bisect_left(every, end, key=position)]


def top_level(sql: bytes, start: int) -> Iterator[Any]:
    """The tokens from a position to the end of the brackets around it. Of further brackets, only the two ends."""
    every, closings, position = tokens(sql), closing_brackets(sql), attrgetter("start")
    place = bisect_left(every, start, key=position)
    while place < len(every) and every[place].name not in (CLOSING, CLOSING_SQUARE):
        yield every[place]
        if every[place].start in closings:
            place = bisect_left(every, closings[every[place].start], key=position)
            yield every[place]
        place += 1


def clause_end(sql: bytes, start: int) -> int:
    """Where the last token ends of the clause, such as a select list or a FROM clause, that goes on at `start`."""
    end, before = start, ["", ""]
    for token in top_level(sql, start):
        name = "IDENT" if before[-1] in ("AS", DOT) else token.name  # There, any keyword is just a name.
        is_inside_value = before[-1] == "WITHIN" or before in (["IS", "DISTINCT"], ["NOT", "DISTINCT"])
        if name in _CLAUSE_STARTS and not is_inside_value:
            break
        end, before = token.end + 1, [before[-1], name]
    return end


def call_ends(sql: bytes) -> dict[int, int]:
    """For where each token starts, where the call that it begins would end, with its FILTER."""
    closings, every = closing_brackets(sql), tokens(sql)
    # For a bracket that FILTER follows, where the filter's own brackets close.
    filters = {
        before.start: closings[after.start]
        for before, token, after in zip(every, every[1:], every[2:], strict=False)
        if (token.name, after.name) == ("FILTER", OPENING)
    }
    ends, end = {}, 0
    for token in reversed(every):
        if token.name == OPENING:
            end = filters.get(closings[token.start], closings[token.start]) + 1
        ends[token.start] = end
    return ends


def _walk(root: Any, query: Query) -> None:
    """Refuses anything but a plain SELECT, and fills in the names that the query mentions."""
    # Each node comes with the WITH queries in its scope. Without recursion, depth costs no stack.
    pending: list[tuple[Any, frozenset[str]]] = [(root, frozenset())]
    keys: list[str] = []
    while pending:
        node, in_scope = pending.pop()
        if "withClause" in node:
            # Without RECURSIVE, a WITH query sees only those before it: its own name still means the table.
            queries = [each["CommonTableExpr"] for each in node["withClause"]["ctes"]]
            if node["withClause"].get("recursive"):
                in_scope |= {each["ctename"] for each in queries}
            for each in queries:
                pending.append((each, in_scope))
                if each["ctename"] not in in_scope:
                    in_scope |= {each["ctename"]}
        for key, child in node.items():
            if type(child) not in _CONTAINERS or key in _NOT_WALKED:
                continue
            if key in _REFUSED or (key.endswith("Stmt") and key != "SelectStmt"):
                what = _REFUSED.get(key) or key.removesuffix("Stmt").upper()
                raise AgentError(Code.FORBIDDEN, f"{what} is not allowed", _ONLY_SELECT)
            if key in _NOTES:
                _NOTES[key](child, in_scope, query)
            keys.append(key)
            if type(child) is dict:
                pending.append((child, in_scope))
            else:
                for item in child:
                    pending.append((item, in_scope))
    query.from_items = sum(map(keys.count, _FROM_ITEMS))
    if "RangeFunction" in keys:  # The function's alias can stand for a plain value, and not only for a row.
        query.value_attributes |= query.row_attributes
    # To a server that is older than this parser, json_value(...) calls a function of that name.
    if any(key.startswith(_NEW_SYNTAX) for key in keys):
        for token, following in pairwise(tokens(query.text)):
            if token.name.startswith(("JSON", "MERGE_ACTION")) and following.name == OPENING:
                word = query.text[token.start : token.end + 1].decode().lower()
                query.functions.append(Mention((word,), token.start))


def _note_relation(node: Any, in_scope: frozenset[str], query: Query) -> None:
    name = relation_name(node)
    if len(name) > 1 or name[0] not in in_scope:
        query.relations.append(Mention(name, node["location"], "alias" in node))


def _note_function(node: Any, _: frozenset[str], query: Query) -> None:
    query.functions.append(Mention(name_of(node["funcname"]), node.get("location", -1)))


def _note_operator(field: str, node: Any, _: frozenset[str], query: Query) -> None:
    if operator := name_of(node.get(field, [])):
        query.operators.add(operator)


def _note_type(node: Any, _: frozenset[str], query: Query) -> None:
    query.types.add(name_of(node["names"]))


def _note_column(node: Any, _: frozenset[str], query: Query) -> None:
    if len(node["fields"]) > 1:
        query.row_attributes.update(name_of(node["fields"][-1:]))


def _note_field(node: Any, _: frozenset[str], query: Query) -> None:
    query.value_attributes.update(name_of(node["indirection"]))


def _check_sample(node: Any, _: frozenset[str], query: Query) -> None:
    if name_of(node["method"]) not in (("system",), ("bernoulli",)):
        raise AgentError(Code.FORBIDDEN, "this TABLESAMPLE method is not allowed", "Use SYSTEM or BERNOULLI.")


# By its key in the parse tree, what to do with each kind of node that names something.
_NOTES: dict[str, Callable[[Any, frozenset[str], Query], None]] = {
    "RangeVar": _note_relation,
    "FuncCall": _note_function,
    "A_Expr": partial(_note_operator, "name"),
    "SubLink": partial(_note_operator, "operName"),
    "SortBy": partial(_note_operator, "useOp"),
    "typeName": _note_type,
    "TypeName": _note_type,
    "ColumnRef": _note_column,
    "A_Indirection": _note_field,
    "RangeTableSample": _check_sample,
}
