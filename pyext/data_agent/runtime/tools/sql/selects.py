"""The SELECTs of one query: what each reads, how it joins, and where its output columns come from."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ... import limits
from ...backend import spi
from . import parsing
from .parsing import Mention, Query, name_of, within

_AGGREGATES = {"sum", "avg", "count", "min", "max", "string_agg", "array_agg", "bool_and", "bool_or"}
_MAKES_ROWS = ("unnest", "generate_", "_elements", "_each", "_to_table", "_matches", "_keys", "path_query")
_OWN_CLAUSES = "targetList", "havingClause", "sortClause", "distinctClause"


@dataclass
class Relation:
    """A tool's table, as far as counting its rows goes."""

    name: str
    columns: Collection[str]
    keys: list[list[str]]  # Each is known to be unique.
    identity: list[str]  # The columns that tell one row from another. Empty when nothing does.
    is_identity_hidden: bool = False  # The tool adds those columns only on request, and `*` would then show them.
    casts: dict[str, str] = field(default_factory=dict)
    named_keys: list[list[str]] = field(default_factory=list)  # Those that stand for a thing, enforced or not.
    # Whether an aggregate of these columns must take each row once.
    counts_once: Callable[[str, set[str]], bool] = lambda function, columns: True


@dataclass(eq=False)
class Source:
    """An item of a FROM clause: a table, a subquery or WITH query, or something that is neither, such as a function."""

    alias: str
    reader: "Select"
    relation: Relation | None = None
    select: "Select | None" = None
    renamed: tuple[str, ...] = ()

    @cached_property
    def outputs(self) -> "dict[str, Cells | None]":
        """A subquery's columns, under the names that its reader knows."""
        own = self.select.outputs if self.select else {}
        return dict(zip([*self.renamed, *list(own)[len(self.renamed) :]], own.values(), strict=False))

    @property
    def columns(self) -> Collection[str]:
        return self.relation.columns if self.relation else self.outputs

    @property
    def keys(self) -> list[list[str]]:
        if self.relation:
            return self.relation.keys
        key = self.select.group_key if self.select and not self.renamed else None
        return [] if key is None else [key]

    def cast_of(self, name: str) -> str | None:
        """What makes a numeric of a table's real or money, also where subqueries hand it on unchanged."""
        if self.relation:
            return self.relation.casts.get(name)
        cells = self.outputs.get(name)
        if not (self.select and cells and any(cells is each for each in self.select.unchanged)):
            return None
        ((source, inner_name),) = cells
        return source.cast_of(inner_name)

    def can_widen(self) -> bool:
        """Whether one more column in it would leave the query's result as it is."""
        reader = self.reader
        if reader.reads_whole_rows:
            return False
        return self not in reader.starred or (not reader.is_grouped and reader.can_widen)


Cell = tuple[Source, str]
Cells = frozenset[Cell]


class Select:
    def __init__(self, node: Any) -> None:
        self.node = node
        self.weight = 1  # How many SELECTs its rows pass through, a WITH query counting once for each use.
        self.sources: list[Source] = []
        self.used_as: list[Source] = []
        # Each condition of a join, with the sources that it cannot remove rows of.
        self.conditions: list[tuple[Any, list[Source]]] = [(node.get("whereClause"), [])]
        self.has_natural_join = False
        self.is_sealed = False  # Something reads it that is not followed here, so it must stay as it is.
        self.targets = [each["ResTarget"] for each in node.get("targetList", [])]

    def cell(self, node: Any) -> Cell | None:
        """What a column reference stands for, if it is one of this SELECT's own sources."""
        fields = node.get("ColumnRef", {}).get("fields", [{}])
        if "String" not in fields[-1]:
            return None
        *qualifiers, name = name_of(fields)
        named = (each for each in self.sources if qualifiers[-1:] in ([], [each.alias]))
        return next(((each, name) for each in named if name in each.columns), None)

    def cells(self, value: Any) -> Cells | None:
        """The columns that a value is computed from. None when it also depends on other rows or another SELECT."""
        found = set(map(self.cell, value_columns(value)))
        return None if None in found or any(within(value, "over")) else frozenset(filter(None, found))

    def calls(self) -> Iterator[Any]:
        """The function calls that could be its own aggregates."""
        return within([self.node.get(clause) for clause in _OWN_CLAUSES], "funcname", stop_at="SubLink")

    @cached_property
    def starred(self) -> list[Source]:
        return [source for target in self.targets for source in self._starred_by(target)]

    def _starred_by(self, target: Any) -> list[Source]:
        fields = target["val"].get("ColumnRef", {}).get("fields", [{}])
        qualifier = name_of(fields)[-1:]
        return [each for each in self.sources if qualifier in ((), (each.alias,))] if "A_Star" in fields[-1] else []

    @cached_property
    def outputs(self) -> dict[str, Cells | None]:
        outputs: dict[str, Cells | None] = {}
        for target in self.targets:
            if starred := self._starred_by(target):
                outputs |= {name: frozenset([(each, name)]) for each in starred for name in each.columns}
            else:
                outputs[_label(target)] = self.cells(target["val"])
        return outputs

    @cached_property
    def unchanged(self) -> list[Cells | None]:
        """The outputs that are a source's column as it is."""
        computed = {_label(target) for target in self.targets if "ColumnRef" not in target["val"]}
        return [cells for name, cells in self.outputs.items() if name not in computed]

    @cached_property
    def is_grouped(self) -> bool:
        """Whether each of its rows may stand for several of its sources'."""
        aggregates = (name_of(call["funcname"])[-1] in _AGGREGATES and "over" not in call for call in self.calls())
        return "groupClause" in self.node or self._is_distinct or any(aggregates)

    @property
    def _is_distinct(self) -> bool:
        return bool(self.node.get("distinctClause") == [{}])

    @cached_property
    def group_key(self) -> list[str] | None:
        """The outputs that tell its groups apart. None when it is not grouped, or does not select them all."""
        if self._is_distinct or not self.is_grouped:
            return list(self.outputs) if self._is_distinct else None
        key = [self.output_of(item) for item in self.node.get("groupClause", [])]
        return None if None in key else list(filter(None, key))

    def output_of(self, item: Any) -> str | None:
        """The output that an item of GROUP BY stands for."""
        place = item.get("A_Const", {}).get("ival", {}).get("ival")
        cell, written = self.cell(item), name_of(item.get("ColumnRef", {}).get("fields", []))
        for number, target in enumerate(self.targets, 1):
            is_same = self.cell(target["val"]) == cell if cell else _unplaced(target["val"]) == _unplaced(item)
            if number == place or is_same or (not cell and written == (_label(target),)):
                return _label(target)
        return None

    @cached_property
    def reads_whole_rows(self) -> bool:
        aliases = {(each.alias,) for each in self.sources}
        spread = {id(target["val"]) for target in self.targets if self._starred_by(target)}
        named = (each for each in within(self.node, "ColumnRef") if id(each) not in spread and not self.cell(each))
        return self.has_natural_join or any(name_of(each["ColumnRef"]["fields"]) in aliases for each in named)

    @cached_property
    def can_widen(self) -> bool:
        is_subquery = bool(self.used_as and self.sources) and not (self._is_distinct or self.is_sealed)
        return is_subquery and all(source.can_widen() for source in self.used_as)

    def may_repeat(self, read: Collection[Source]) -> bool:
        """False when the keys prove that each combination of these sources' rows comes at most once."""
        called = (name_of(call["funcname"])[-1] for call in within(self.targets, "funcname", stop_at="SubLink"))
        if any(part in name for name in called for part in _MAKES_ROWS) and not self.is_grouped:
            return True
        single = set(read)
        while unsettled := [each for each in self.sources if each not in single]:
            spi.tick()
            fixed = {cell for cell, other in self._equalities if other is None or other in single}
            more = [each for each in unsettled if any(all((each, name) in fixed for name in key) for key in each.keys)]
            if not more:
                return True
            single.update(more)
        return False

    @cached_property
    def _equalities(self) -> list[tuple[Cell, Source | None]]:
        """Each column that must equal a column of another source, or else a constant."""
        found: list[tuple[Cell, Source | None]] = []
        for condition, kept in self.conditions:
            for sides in _equated(condition):
                for one, other in (sides, sides[::-1]):
                    cell, theirs = self.cell(one), self.cell(other)
                    source = theirs[0] if theirs else None
                    # An outer join keeps the rows of its outer side, whatever its condition says of them.
                    if cell and (theirs or "A_Const" in other) and (cell[0] not in kept or source not in [*kept, None]):
                        found.append((cell, source))
        return found


def value_columns(value: Any) -> list[Any]:
    """Its column references, apart from those that only choose a branch of a CASE."""
    tests = [case["CaseWhen"]["expr"] for case in within(value, "CaseWhen")]
    tests += (case["CaseExpr"].get("arg") for case in within(value, "CaseExpr"))
    choosing = set(map(id, _columns(tests)))
    return [column for column in _columns(value) if id(column) not in choosing]


def _columns(tree: Any) -> Iterator[Any]:
    return within(tree, "ColumnRef", stop_at="SubLink")


def _label(target: Any) -> str:
    value = target["val"]
    while "TypeCast" in value:
        value = value["TypeCast"]["arg"]
    parts = value.get("ColumnRef", {}).get("fields") or value.get("FuncCall", {}).get("funcname", [])
    return str(target.get("name") or (name_of(parts) or (f"column {target['location']}",))[-1])


def _unplaced(tree: Any) -> list[Any]:
    """A flat form that is equal for one expression written in two places."""
    flat, pending = [], [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            pending += (part for pair in node.items() if pair[0] != "location" for part in pair)
        elif isinstance(node, list):
            pending += node
        else:
            flat.append(node)
    return flat


def _equated(condition: Any) -> Iterator[tuple[Any, Any]]:
    pending = [condition or {}]
    while pending:
        node = pending.pop()
        if node.get("BoolExpr", {}).get("boolop") == "AND_EXPR":
            pending += node["BoolExpr"]["args"]
        elif (test := node.get("A_Expr")) and (test["kind"], name_of(test["name"])) == ("AEXPR_OP", ("=",)):
            yield test.get("lexpr", {}), test["rexpr"]


def _using(name: str, left: list[Source], right: list[Source]) -> Any:
    """USING (name) as the condition that it stands for."""
    holders = [[each.alias for each in side if name in each.columns][:1] for side in (left, right)]
    columns = ({"ColumnRef": {"fields": [{"String": {"sval": part}} for part in (*each, name)]}} for each in holders)
    test = dict(zip(("lexpr", "rexpr"), columns, strict=True), kind="AEXPR_OP", name=[{"String": {"sval": "="}}])
    return {"A_Expr": test} if all(holders) else None


class _Reader:
    def __init__(self, query: Query, relation_of: Callable[[Mention], Relation]) -> None:
        self.relations = {mention.start: relation_of(mention) for mention in query.relations}
        self.selects: list[Select] = []
        self.with_queries: list[Source] = []
        self.followed: set[int] = set()  # Where each table or WITH query is named that has become a source.

    def read(self, node: Any, named: dict[str, Source]) -> Select:
        """`named` holds the WITH queries in scope, each as a source without a reader."""
        spi.tick()
        select = Select(node)
        for each in (each["CommonTableExpr"] for each in node.get("withClause", {}).get("ctes", [])):
            query = self.read(each["ctequery"]["SelectStmt"], named)
            renamed = name_of(each.get("aliascolnames", []))
            self.with_queries.append(Source(each["ctename"], query, select=query, renamed=renamed))
            named = named | {each["ctename"]: self.with_queries[-1]}
        for item in node.get("fromClause", []):
            self._add(item, select, named)
        members = [node]  # A chain of set operations is too long for recursion.
        while members:
            for side in filter(None, map(members.pop().get, ("larg", "rarg"))):
                if "larg" in side and "withClause" not in side:
                    members.append(side)
                else:
                    self.read(side, named)
        rest = [child for key, child in node.items() if key not in ("withClause", "fromClause", "larg", "rarg")]
        for link in parsing.outermost([rest, [condition for condition, _ in select.conditions[1:]]], "SubLink"):
            self.read(link["SubLink"]["subselect"]["SelectStmt"], named)
        self.selects.append(select)
        return select

    def _add(self, node: Any, select: Select, named: dict[str, Source]) -> list[Source]:
        ((kind, item),) = node.items()
        if kind == "JoinExpr" and "alias" not in item:
            left, right = (self._add(item[side], select, named) for side in ("larg", "rarg"))
            kept = {"JOIN_INNER": [], "JOIN_LEFT": left, "JOIN_RIGHT": right}.get(item["jointype"], left + right)
            using = (_using(name, left, right) for name in name_of(item.get("usingClause", [])))
            select.conditions += ((condition, kept) for condition in (item.get("quals"), *using))
            select.has_natural_join |= "isNatural" in item
            return left + right
        alias = item.get("alias", {})
        source = Source(alias.get("aliasname") or item.get("relname", ""), select)
        source.renamed = name_of(alias.get("colnames", []))
        if kind == "RangeSubselect":
            source.select = self.read(item["subquery"]["SelectStmt"], named)
        elif kind == "RangeVar" and item["location"] in self.relations:
            source.relation = None if source.renamed else self.relations[item["location"]]
        elif kind == "RangeVar" and (query := named.get(item["relname"])):
            source.select, source.renamed = query.select, source.renamed + query.renamed[len(source.renamed) :]
        # A lateral subquery's rows differ with the row beside it, so its keys prove nothing.
        if source.select and (item.get("lateral") or not source.alias or source.select.weight > limits.NESTING):
            source.select = None
        if kind == "RangeVar" and (source.relation or source.select):
            self.followed.add(item["location"])
        if source.select:
            source.select.used_as.append(source)
            select.weight += source.select.weight
        select.sources.append(source)
        return [source]


def read(query: Query, relation_of: Callable[[Mention], Relation]) -> list[Select]:
    """Every SELECT of the query, each after those that it reads."""
    reader = _Reader(query, relation_of)
    tree = parsing.tree(query.text.decode())
    reader.read(tree["stmts"][0]["stmt"]["SelectStmt"], {})
    # What is also read in a place that was not followed, such as a function's arguments, must keep its columns.
    elsewhere = [table for table in within(tree, "relname") if table["location"] not in reader.followed]
    unfollowed = {table["relname"] for table in elsewhere}
    for each in reader.with_queries:
        each.reader.is_sealed = each.alias in unfollowed
    tables = {reader.relations[each["location"]].name for each in elsewhere if each["location"] in reader.relations}
    for relation in reader.relations.values():
        if relation.is_identity_hidden and relation.name in tables:
            relation.identity = []
    return reader.selects
