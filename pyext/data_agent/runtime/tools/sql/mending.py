"""Corrects the slips in a small model's query that have only one reading. Told of them, it mostly repeats them.

The corrected query is a call of its own, so it passes the guard and shows in history like any other.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ... import names
from ...errors import AgentError
from ...jsontext import Json
from . import dialects, guard, links, parsing, references
from .describing import Column, Table, literal
from .guard import Edit
from .parsing import name_of, within
from .references import Reference, Scopes

MOST_ROUNDS = 6
_NOT_GROUPED = "42803"
_DATE_PARTS = ("year", "quarter", "month", "week", "day", "hour")
_WHOLE_NUMBERS = ("smallint", "integer", "bigint")
_JOINS = {"JOIN_INNER": "JOIN", "JOIN_LEFT": "LEFT JOIN"}


class _Query:
    def __init__(self, sql: str, tables: list[Table]) -> None:
        self.tables = tables
        self.parsed = parsing.parse(sql)
        self.nodes = list(references.nodes(sql, tables))
        self.scopes = {id(node): scopes for node, scopes in self.nodes}
        self.call_ends = parsing.call_ends(self.parsed.text)

    def span(self, node: Any) -> tuple[int, int]:
        """Of a column or a call."""
        if column := node.get("ColumnRef"):
            return column["location"], parsing.name_end(self.parsed.text, column["location"], name_of(column["fields"]))
        return node["FuncCall"]["location"], self.call_ends[node["FuncCall"]["location"]]

    def text(self, start: int, end: int) -> str:
        return self.parsed.text[start:end].decode()


def _resolved(node: Any, scopes: Scopes) -> tuple[Table, Column] | None:
    reference = Reference.of(node, scopes)
    return reference.resolved() if reference else None


def _is_misplaced(reference: Reference) -> bool:
    """Whether the table that it is taken from has neither that column nor just one that it may be short for."""
    meant = [table for alias, table in reference.visible.items() if reference.qualifier in (None, alias)]
    columns = [column.name.strip('"').lower() for table in meant if table for column in table.columns]
    name = reference.name.lower()
    return all(reference.visible.values()) and name not in columns and sum(name in each for each in columns) != 1


def _joins(query: _Query) -> Iterator[Edit]:
    """A join on a column that is not there, or on the keys of two different things, follows the keys instead."""
    for node, scopes in query.nodes:
        join = node.get("JoinExpr", {})
        test, joined = join.get("quals", {}).get("A_Expr", {}), join.get("rarg", {}).get("RangeVar")
        sides = [Reference.of(test.get(side), scopes) for side in ("lexpr", "rexpr")]
        known = [side for side in sides if side and side.qualifier and side.visible.get(side.qualifier)]
        if not joined or len(known) < 2 or name_of(test["name"]) != ("=",) or join["jointype"] not in _JOINS:
            continue
        found = [resolved for side in known if (resolved := side.resolved())]
        subjects = [links.subject(query.tables, *each) for each in found]
        # Two tables may share one key, so a join of two of one name that are both referred to is left alone.
        are_own_keys = len({column.name for _, column in found}) == 1 and all(
            subject == (table.oid, column.name) for subject, (table, column) in zip(subjects, found, strict=True)
        )
        if len(found) == 2 and (None in subjects or subjects[0] == subjects[1] or are_own_keys):
            continue
        earlier = dict(references.items([join["larg"]], {}))
        starts = {table.oid: names.display(alias) for alias in earlier if (table := scopes[0].get(alias))}
        alias = joined.get("alias", {}).get("aliasname") or joined["relname"]
        goal = scopes[0].get(alias)
        paths = links.paths(query.tables, starts, goal, names.display(alias)) if goal else []
        steps = paths[0] if len(paths) == 1 else []
        # A table on the way must not be one that the query joins later.
        later = {table.oid for table in scopes[0].values() if table and table is not goal} - starts.keys()
        if steps and later.isdisjoint(table.oid for table, _ in steps):
            clauses = [f"{table.name} ON {condition}" for table, condition in steps[:-1]]
            clauses.append(f"{steps[-1][0].name} {names.display(alias)} ON {steps[-1][1]}")
            end = query.span(test["rexpr"])[1]
            if "(" not in query.text(joined["location"], end):
                yield joined["location"], end, f" {_JOINS[join['jointype']]} ".join(clauses)
                return


def _qualifiers(query: _Query) -> Iterator[Edit]:
    """A column under the wrong table's name, when only one table in reach has it."""
    in_joins = {each["ColumnRef"]["location"] for n, _ in query.nodes for each in within(n.get("quals"), "ColumnRef")}
    for node, scopes in query.nodes:
        reference = Reference.of(node, scopes)
        if reference and reference.qualifier and node["ColumnRef"]["location"] not in in_joins:
            holders = reference.holders()
            if len(holders) == 1 and _is_misplaced(reference):
                ((alias, (_, column)),) = holders.items()
                yield *query.span(node), f"{names.display(alias)}.{column.name}"


def _missing_table(query: _Query) -> Iterator[Edit]:
    """A column of a table that the query has not joined, where only one join leads there."""
    for select, scopes in query.nodes:
        is_plain = len(select.get("fromClause", [])) == 1 and len(scopes) == 1 and all(scopes[0].values())
        if not is_plain or any(within(select["fromClause"], "RangeSubselect")):
            continue
        labels = {each["ResTarget"].get("name") for each in select["targetList"]}
        wanted = (Reference.of(node, scopes) for node in within(select, "ColumnRef", stop_at="SubLink"))
        for reference in (each for each in wanted if each and each.name not in labels and _is_misplaced(each)):
            for neighbours in (links.parents, links.namesakes):
                joins = [
                    f" LEFT JOIN {target.name} ON {condition} "
                    for alias, table in scopes[0].items()
                    for target, condition in neighbours(query.tables, table, names.display(alias))
                    if target.column(reference.name)
                    and target not in scopes[0].values()
                    and target.bare_name not in scopes[0]
                ]
                if joins:
                    break
            if len(joins) == 1:
                first = min(each["RangeVar"]["location"] for each in within(select["fromClause"], "RangeVar"))
                end = parsing.clause_end(query.parsed.text, first)
                yield end, end, joins[0]
                return


def _functions(query: _Query) -> Iterator[Edit]:
    """EXTRACT from what is a number already, and other dialects' YEAR(x)."""
    for node, scopes in query.nodes:
        call = node.get("FuncCall", {})
        name, arguments = name_of(call.get("funcname", [])), call.get("args", [])
        if name[-1:] == ("extract",) and len(arguments) == 2:
            part = arguments[0].get("A_Const", {}).get("sval", {}).get("sval", "").lower()
            source = _resolved(arguments[1], scopes)
            difference = arguments[1].get("A_Expr", {})
            dates = [_resolved(difference.get(side), scopes) for side in ("lexpr", "rexpr")]
            if source and source[1].type in _WHOLE_NUMBERS and part in source[1].name.lower():
                yield *query.span(node), query.text(*query.span(arguments[1]))
            elif part == "day" and all(each and each[1].type == "date" for each in dates):
                one, other = (query.text(*query.span(difference[side])) for side in ("lexpr", "rexpr"))
                yield *query.span(node), f"({one} {name_of(difference['name'])[0]} {other})"
        elif len(name) == len(arguments) == 1 and name[0] in _DATE_PARTS and "ColumnRef" in arguments[0]:
            yield *query.span(node), f"EXTRACT({name[0].upper()} FROM {query.text(*query.span(arguments[0]))})"


def _is_whole(node: Any, query: _Query) -> bool:
    """A column of whole numbers, a count, or a sum of such, also inside nullif, coalesce or a subquery."""
    while inner := (node.get("CoalesceExpr", {}).get("args") or [_nullif_value(node)])[0]:
        node = inner
    if targets := node.get("SubLink", {}).get("subselect", {}).get("SelectStmt", {}).get("targetList"):
        return _is_whole(targets[0]["ResTarget"]["val"], query)
    scopes = query.scopes.get(id(node), [])
    if column := _resolved(node, scopes):
        return column[1].type in _WHOLE_NUMBERS
    call = node.get("FuncCall", {})
    name = name_of(call.get("funcname", []))
    if name in (("min",), ("max",)) and "args" in call:
        return _is_whole(call["args"][0], query)
    if name != ("sum",):
        return name == ("count",)
    (value,) = call["args"][:1] if "args" in call else [{}]
    branches = [each["CaseWhen"]["result"] for each in value.get("CaseExpr", {}).get("args", [])] or [value]
    # The sum of bigints is a numeric.
    kinds = (found[1].type if (found := _resolved(each, scopes)) else each.get("A_Const", {}) for each in branches)
    return all(kind in ("smallint", "integer") if isinstance(kind, str) else "ival" in kind for kind in kinds)


def _nullif_value(node: Any) -> Any:
    return node["A_Expr"]["lexpr"] if node.get("A_Expr", {}).get("kind") == "AEXPR_NULLIF" else None


def _totals_divided(query: _Query) -> Iterator[Edit]:
    """One whole amount divided by another is a ratio, but PostgreSQL would cut its fraction off."""
    for node, _ in query.nodes:
        division = node.get("A_Expr", {})
        if name_of(division.get("name", [])) == ("/",) and "lexpr" in division:
            dividend = division["lexpr"]
            product = dividend.get("A_Expr", {})
            factors = [product.get(side, {}) for side in ("lexpr", "rexpr")]
            if name_of(product.get("name", [])) == ("*",):  # As in 100 * count(x).
                dividend = next((a for a, b in (factors, factors[::-1]) if "ival" in b.get("A_Const", {})), {})
            if _is_whole(dividend, query) and _is_whole(division["rexpr"], query):
                yield division["location"], division["location"], "* 1.0 "


def truncates_a_ratio(sql: str, tables: list[Table]) -> bool:
    return any(_totals_divided(_Query(sql, tables)))


def _labels(query: _Query) -> Iterator[Edit]:
    """HAVING cannot see an output's name, so it gets the call that the name stands for."""
    for select, scopes in query.nodes:
        targets = (each["ResTarget"] for each in select.get("targetList", []))
        calls = {each["name"]: each["val"] for each in targets if "name" in each and "FuncCall" in each["val"]}
        for node in within(select.get("havingClause"), "ColumnRef", stop_at="SubLink"):
            reference = Reference.of(node, scopes)
            is_label = reference and not reference.qualifier and not reference.resolved()
            if reference and is_label and reference.name in calls and all(reference.visible.values()):
                yield *query.span(node), query.text(*query.span(calls[reference.name]))


def _grouping(query: _Query) -> Iterator[Edit]:
    """A column that is selected beside the groups, and is not among them."""
    for select, scopes in query.nodes:
        groups = select.get("groupClause", [])
        if groups and all("ColumnRef" in each for each in groups):
            grouped = [Reference.of(each, scopes) for each in groups]
            for target in (each["ResTarget"] for each in select["targetList"]):
                found, label = _resolved(target["val"], scopes), target.get("name")
                if found and not any(each and (each.resolved() == found or each.name == label) for each in grouped):
                    end = query.span(groups[-1])[1]
                    yield end, end, f", {query.text(*query.span(target['val']))}"


def _spellings(query: _Query, respelt: dict[str, str]) -> Iterator[Edit]:
    """A text that its column holds only in another case."""
    ends = {token.start: token.end + 1 for token in parsing.tokens(query.parsed.text)}
    for test in (node["A_Expr"] for node, _ in query.nodes if "ColumnRef" in node.get("A_Expr", {}).get("lexpr", {})):
        for value in test["rexpr"].get("List", {}).get("items", [test["rexpr"]]):
            constant = value.get("A_Const", {})
            if stored := respelt.get(constant.get("sval", {}).get("sval")):
                yield constant["location"], ends[constant["location"]], literal(stored)


def _schemas(query: _Query) -> Iterator[Edit]:
    """A table under a schema that does not have it, when only one table has that name."""
    for mention in query.parsed.relations:
        found = [table for table in query.tables if table.bare_name == mention.name[-1]]
        if len(found) == 1 and len(mention.name) > 1 and found[0].parts != mention.name[-2:]:
            yield mention.start, parsing.name_end(query.parsed.text, mention.start, mention.name), found[0].name


def _foreign_calls(query: _Query) -> Iterator[Edit]:
    return dialects.foreign_calls(query.parsed)


_RULES = _foreign_calls, _schemas, _joins, _qualifiers, _missing_table, _functions, _totals_divided, _labels


def mended(sql: str, tables: list[Table], diagnostics: Json) -> str | None:
    """None when there is nothing to correct."""
    rules: list[Callable[[_Query], Iterator[Edit]]] = [
        *_RULES,
        partial(_spellings, respelt=diagnostics.get("respelt", {})),
    ]
    rules += [_grouping] if diagnostics.get("code") == _NOT_GROUPED else []
    try:
        text = original = parsing.parse(sql).text.decode()
        for _ in range(MOST_ROUNDS):
            query = _Query(text, tables)
            found = (list(rule(query)) for rule in rules)
            if not (edits := next(filter(None, found), None)):
                break
            text = guard.edited(query.parsed, edits)
    except AgentError:
        return None
    return text if text != original else None
