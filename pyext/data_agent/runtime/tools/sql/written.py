"""The text of an expression's operands. The parse tree says where an operator stands, but not where an operand ends."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from . import parsing

_OPENERS = (parsing.OPENING, parsing.OPENING_SQUARE, "CASE")
_CLOSERS = (parsing.CLOSING, parsing.CLOSING_SQUARE, "END_P")


@dataclass(frozen=True)
class Written:
    """A node of the parse tree, with exactly the tokens that it is written with."""

    node: Any
    sql: bytes
    tokens: list[Any]

    @classmethod
    def between(cls, node: Any, sql: bytes, start: int, end: int) -> "Written":
        return cls(node, sql, parsing.tokens_between(sql, start, end))

    @classmethod
    def in_select_list(cls, target: Any, sql: bytes, is_last: bool) -> "Written":
        start = target["location"]
        commas = (token.start for token in parsing.top_level(sql, start) if token.name == parsing.COMMA)
        tokens = parsing.tokens_between(sql, start, parsing.clause_end(sql, start) if is_last else next(commas))
        if "name" in target:
            tokens = tokens[: -2 if tokens[-2].name == "AS" else -1]
        return cls(target["val"], sql, tokens)

    def __str__(self) -> str:
        return f"({self.sql[self.tokens[0].start : self.tokens[-1].end + 1].decode()})"

    def _bare(self) -> list[Any]:
        """Its tokens, without the brackets around them all."""
        tokens, closings = self.tokens, parsing.closing_brackets(self.sql)
        while closings.get(tokens[0].start) == tokens[-1].start:
            tokens = tokens[1:-1]
        return tokens

    def _parts(self, nodes: list[Any], pieces: list[list[Any]]) -> list["Written"]:
        return [Written(node, self.sql, piece) for node, piece in zip(nodes, pieces, strict=True)]

    def operands(self) -> list["Written"]:
        """Of an operator, which may also be written OPERATOR(+)."""
        operation, tokens = self.node["A_Expr"], self._bare()
        place = next(place for place, token in enumerate(tokens) if token.start == operation["location"])
        after = place + (4 if tokens[place].name == "OPERATOR" else 1)
        if "lexpr" not in operation:
            return self._parts([operation["rexpr"]], [tokens[after:]])
        return self._parts([operation["lexpr"], operation["rexpr"]], [tokens[:place], tokens[after:]])

    def arguments(self, nodes: list[Any]) -> list["Written"]:
        """Of a plain call, such as round(a, b) or COALESCE(a, b)."""
        tokens = self._bare()
        opening = next(place for place, token in enumerate(tokens) if token.name == parsing.OPENING)
        return self._parts(nodes, _split(tokens[opening + 1 : -1], [parsing.COMMA]))

    def uncast(self) -> "Written":
        """The value that `value::type` or CAST(value AS type) casts."""
        cast, tokens = self.node["TypeCast"], self._bare()
        before = [token for token in tokens if token.start < cast["location"]]
        return Written(cast["arg"], self.sql, before or _split(tokens[2:-1], ["AS"])[0])

    def choices(self) -> tuple[str, list["Written"]]:
        """For a CASE: SQL that gives the number, from 0, of the result that it chooses; and those results."""
        case = self.node["CaseExpr"]
        subject, *pieces = _split(self._bare()[1:-1], ["WHEN", "THEN", "ELSE"])
        whens = [each["CaseWhen"] for each in case["args"]]
        ends = 2 * len(whens)
        tests = self._parts([each["expr"] for each in whens], pieces[:ends:2])
        results = self._parts([each["result"] for each in whens], pieces[1:ends:2])
        if "defresult" in case:
            results += self._parts([case["defresult"]], pieces[ends:])
        start = f"CASE {Written(case['arg'], self.sql, subject)}" if subject else "CASE"
        numbered = " ".join(f"WHEN {test} THEN {number}" for number, test in enumerate(tests))
        return f"{start} {numbered} ELSE {len(tests)} END", results


def _split(tokens: list[Any], separators: Collection[str]) -> list[list[Any]]:
    """At the separators that stand in no brackets and in no further CASE."""
    pieces: list[list[Any]] = [[]]
    depth, before = 0, ""
    for token in tokens:
        name = "IDENT" if before in ("AS", parsing.DOT) else token.name  # There, any keyword is just a name.
        depth += (name in _OPENERS) - (name in _CLOSERS)
        if not depth and name in separators:
            pieces.append([])
        else:
            pieces[-1].append(token)
        before = name
    return pieces
