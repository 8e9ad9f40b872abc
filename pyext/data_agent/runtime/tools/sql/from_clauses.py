"""Resolves the names in a query's FROM clauses to tables, WITH queries and subqueries."""

from collections.abc import Callable
from typing import Any

from ... import limits
from ...backend import spi
from . import parsing
from .function_kinds import FunctionKinds
from .parsing import Mention, Query, name_of
from .selects import Output, Relation, Select, Source, column_name, outputs_of

# By name, each WITH query in scope with the names that it gives to its columns. None for one that is not read yet.
_WithQueries = dict[str, tuple[Select, tuple[str, ...]] | None]
_READ_APART = ("withClause", "fromClause", "larg", "rarg")
# A set operation with no more than these has no ORDER BY, LIMIT or WITH of its own.
_BARE_SET_OPERATION = {"op", "all", "larg", "rarg", "limitOption"}


def read(query: Query, relation_of: Callable[[Mention], Relation | None]) -> list[Select]:
    """Every SELECT of the query, each after those that it reads, and so the outermost last."""
    reader = _Reader({mention.start: relation_of(mention) for mention in query.relations}, FunctionKinds(query))
    reader.read(parsing.tree(query.text.decode())["stmts"][0]["stmt"]["SelectStmt"], [], {})
    for name, select in reader.with_queries:
        select.is_sealed |= name in reader.used_early
    return reader.selects


class _Reader:
    def __init__(self, relations: dict[int, Relation | None], functions: FunctionKinds) -> None:
        self._relations = relations  # By where the query names each.
        self._functions = functions
        self.selects: list[Select] = []
        self.with_queries: list[tuple[str, Select]] = []
        self.used_early: set[str] = set()  # The recursive WITH queries, which are used before they have been read.

    def read(self, node: Any, outer: list[list[Source]], named: _WithQueries) -> Select:
        spi.tick()
        select = Select(node, outer, self._functions)
        named = self._read_with_clause(select, named)
        for item in node.get("fromClause", []):
            select.star += self._add(item, select, named)
        if "larg" in node:
            self._read_branches(select, named)
        other_clauses = [clause for key, clause in node.items() if key not in _READ_APART]
        self._read_subqueries([other_clauses, [condition for condition, _ in select.conditions[1:]]], select, named)
        _note_whole_uses(select)
        self.selects.append(select)
        return select

    def _read_nested(self, node: Any, parent: Select, outer: list[list[Source]], named: _WithQueries) -> Select:
        parent.nested.append(self.read(node, outer, named))
        return parent.nested[-1]

    def _read_subqueries(self, tree: Any, select: Select, named: _WithQueries) -> None:
        for subquery in parsing.outermost(tree, "SelectStmt"):
            self._read_nested(subquery["SelectStmt"], select, _in_reach(select), named)

    def _read_with_clause(self, select: Select, named: _WithQueries) -> _WithQueries:
        clause = select.node.get("withClause", {})
        queries = [each["CommonTableExpr"] for each in clause.get("ctes", [])]
        named = dict(named) if queries else named
        if clause.get("recursive"):
            named |= dict.fromkeys(each["ctename"] for each in queries)
        for each in queries:
            inner = self._read_nested(each["ctequery"]["SelectStmt"], select, select.outer, named)
            inner.has_search_or_cycle = "search_clause" in each or "cycle_clause" in each
            self.with_queries.append((each["ctename"], inner))
            named[each["ctename"]] = inner, name_of(each.get("aliascolnames", []))
        return named

    def _read_branches(self, select: Select, named: _WithQueries) -> None:
        select.is_union_all = True
        pending = [select.node]  # A chain of set operations is too long for recursion.
        while pending:
            node = pending.pop()
            if node is select.node or ("larg" in node and node.keys() <= _BARE_SET_OPERATION):
                select.is_union_all &= node["op"] == "SETOP_UNION" and "all" in node
                pending += node["rarg"], node["larg"]
            else:
                select.branches.append(self._read_nested(node, select, select.outer, named))
                select.weight += select.branches[-1].weight

    def _add(self, node: Any, select: Select, named: _WithQueries) -> list[Output]:
        """Adds the sources in one item of a FROM clause, and returns the item's columns."""
        ((kind, item),) = node.items()
        if kind == "JoinExpr" and "alias" not in item:
            return self._add_join(item, select, named)
        alias = item.get("alias", {})
        source = Source(alias.get("aliasname") or item.get("relname", ""), select, item)
        source.renamed = name_of(alias.get("colnames", []))
        if kind == "RangeSubselect":
            outer = _in_reach(select) if item.get("lateral") else select.outer
            source.select = self._read_nested(item["subquery"]["SelectStmt"], select, outer, named)
        elif kind == "RangeVar" and item["location"] in self._relations:
            source.relation = self._relations[item["location"]]
        elif kind == "RangeVar" and (with_query := named.get(item["relname"])):
            source.select, own_names = with_query
            source.renamed += own_names[len(source.renamed) :]
        elif kind == "RangeVar":
            self.used_early.add(item["relname"])
        elif kind == "JoinExpr":
            # The alias hides the joined items from this SELECT, so they are read as those of a SELECT of their own.
            join = {key: part for key, part in item.items() if key != "alias"}
            hidden = self._read_nested({"fromClause": [{kind: join}]}, select, _in_reach(select), named)
            for each in hidden.sources:
                each.is_used_whole = True
        else:
            self._read_subqueries(item, select, named)
        # WITH queries that each read the one before twice would take exponential time to follow.
        if source.select and source.select.weight > limits.NESTING:
            source.select.is_sealed = True
            source.select = None
        if source.select:
            source.select.used_as.append(source)
            select.weight += source.select.weight
        if source.relation and source.relation.view:
            select.weight += source.relation.view.weight
        select.sources.append(source)
        return outputs_of(source)

    def _add_join(self, join: Any, select: Select, named: _WithQueries) -> list[Output]:
        start = len(select.sources)
        left_columns = self._add(join["larg"], select, named)
        middle = len(select.sources)
        right_columns = self._add(join["rarg"], select, named)
        left, right = select.sources[start:middle], select.sources[middle:]
        kept = {"JOIN_INNER": [], "JOIN_LEFT": left, "JOIN_RIGHT": right}.get(join["jointype"], left + right)
        using = name_of(join.get("usingClause", []))
        select.conditions += ((each, kept) for each in (join.get("quals"), *(_using(n, left, right) for n in using)))
        select.has_natural_join |= "isNatural" in join
        # The columns of USING come first, and only once.
        leading = right_columns if join["jointype"] == "JOIN_RIGHT" else left_columns
        by_name = {each.name: each for each in leading}
        merged = [by_name.get(name, Output(name, None))._replace(is_merged=True) for name in using]
        return [*merged, *(each for each in (*left_columns, *right_columns) if each.name not in using)]


def _in_reach(select: Select) -> list[list[Source]]:
    """What a subquery at this point of the SELECT may refer to. FROM items that come later are not among it."""
    return [list(select.sources), *select.outer]


def _using(name: str, left: list[Source], right: list[Source]) -> Any:
    """USING (name) as the condition that it stands for."""
    holders = [[each.alias for each in side if name in each.columns][:1] for side in (left, right)]
    if not all(holders) or [""] in holders:
        return None
    one, other = ({"ColumnRef": {"fields": [{"String": {"sval": part}} for part in (*each, name)]}} for each in holders)
    return {"A_Expr": {"kind": "AEXPR_OP", "name": [{"String": {"sval": "="}}], "lexpr": one, "rexpr": other}}


def _note_whole_uses(select: Select) -> None:
    in_select_list = {id(target["val"]) for target in select.targets if select.starred_by(target)}
    for node in select.nodes("ColumnRef"):
        written = name_of(node["ColumnRef"]["fields"])
        column = column_name(node)
        has_schema = len(node["ColumnRef"]["fields"]) > 2
        is_column = id(node) in in_select_list or select.cell(node)
        if written and (has_schema or not is_column):
            alias = column[0] if column and column[0] else written[-1]
            source = select.source_named(alias)
            # A name that is not among a subquery's known columns may still be one of its other columns.
            if source and (has_schema or alias == written[-1] or source.relation):
                source.is_used_whole = True
