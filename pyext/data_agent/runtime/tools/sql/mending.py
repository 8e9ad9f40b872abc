"""Corrects the slips in a small model's query that have only one reading.

A small model that is told of a slip mostly repeats it. The corrected query is a call of its own, so it passes the
guard and shows in history like any other.

A name is a slip only if it stands for nothing. The tool's tables are not the whole database, so each rule first asks
the catalog whether the schema, column or function really exists. If so, the model meant that, and gets the error.
"""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property, partial
from typing import Any

from ... import names
from ...backend import spi
from ...errors import AgentError
from ...jsontext import Json
from . import dialects, guard, links, parsing, ranking, ratios
from .describing import Table, literal
from .guard import Edit
from .parsing import name_of, within
from .references import Reference, ResolvedQuery
from .selects import Select
from .tables import schema_exists

_MOST_ROUNDS = 6
_NOT_GROUPED = "42803"
_DATE_PARTS = ("year", "quarter", "month", "week", "day", "hour")
# What gives away a number that holds more than one part of a date, as year_month and date_key do.
_DATE_WORDS = re.compile("|".join((*_DATE_PARTS, "date")))
_JOINS = {"JOIN_INNER": "JOIN", "JOIN_LEFT": "LEFT JOIN"}
_HAS_OWN_FUNCTION = "SELECT true FROM pg_proc WHERE proname = $1::name AND pronamespace <> 'pg_catalog'::regnamespace"

_HAS_DOMAIN = "SELECT true FROM pg_type WHERE typname = $1::name AND typtype = 'd'"
_HAS_ROW_FUNCTION = """
SELECT true FROM pg_proc JOIN pg_type AS t ON t.oid = proargtypes[0] WHERE proname = $1::name AND typtype = 'c'
"""
_SYSTEM_COLUMNS = ("tableoid", "ctid", "xmin", "xmax", "cmin", "cmax")

# The names of all of a table's columns, including those that the caller may not read.
AllColumns = Callable[[Table], Collection[str]]


class _Query(ResolvedQuery):
    def __init__(self, sql: str, tables: list[Table], all_columns: AllColumns) -> None:
        super().__init__(sql, tables)
        by_oid = {table.oid: table for table in tables}
        self._all_columns = cache(lambda oid: all_columns(by_oid[oid]))

    @cached_property
    def _call_ends(self) -> dict[int, int]:
        return parsing.call_ends(self.parsed.text)

    def span(self, node: Any) -> tuple[int, int]:
        """Where a column or a call starts and ends."""
        if column := node.get("ColumnRef"):
            return column["location"], parsing.name_end(self.parsed.text, column["location"], name_of(column["fields"]))
        return node["FuncCall"]["location"], self._call_ends[node["FuncCall"]["location"]]

    def written(self, node: Any) -> str:
        start, end = self.span(node)
        return self.parsed.text[start:end].decode()

    def is_hidden(self, reference: Reference) -> bool:
        """Whether it names something real that the descriptions lack, such as a column that the caller may not read."""
        if reference.is_row or reference.name in _SYSTEM_COLUMNS:
            return True
        lacking = [table for table in _tables_meant(reference) if not table.column(reference.name)]
        if any(reference.name in self._all_columns(table.oid) for table in lacking):
            return True
        # `o.total` calls total(o), if there is such a function.
        return bool(lacking and reference.qualifier and spi.value(_HAS_ROW_FUNCTION, reference.name))

    def would_take_a_name(self, select: Select, table: Table) -> bool:
        """Whether a name that is valid now would stand for the table, or for its column, once it is joined there."""
        outer = select.outer_sources
        if any(source.alias == table.bare_name for source in outer):
            return True
        references = (self.reference(node, reader) for node, reader in self.nodes("ColumnRef"))
        bare = (each for each in references if each and not each.qualifier and table.column(each.name))
        return any(each.is_row or each.is_output or (each.cell and each.cell.source in outer) for each in bare)

    def tables_of(self, select: Select) -> dict[str, Table | None]:
        """Its own FROM items by alias. None stands for one that is no table."""
        return {source.alias: self.table(source) for source in select.sources}

    def named_but_not_joined(self, reference: Reference) -> list[Table]:
        """For `customers.name` with no customers in FROM, the table customers."""
        if reference.qualifier in reference.visible:
            return []
        return [table for table in self.tables if table.bare_name == reference.qualifier]


def _has_own_function(name: str) -> bool:
    return bool(spi.value(_HAS_OWN_FUNCTION, name))


def _tables_meant(reference: Reference) -> list[Table]:
    return [table for alias, table in reference.visible.items() if table and reference.qualifier in (None, alias)]


def _is_misplaced(query: _Query, reference: Reference) -> bool:
    """Whether the table that it is taken from has neither that column nor just one that it may be short for."""
    columns = [column.bare_name.lower() for table in _tables_meant(reference) for column in table.columns]
    name = reference.name.lower()
    if not all(reference.visible.values()) or name in columns or sum(name in each for each in columns) == 1:
        return False
    return not query.is_hidden(reference)


def _is_wrong_join(query: _Query, sides: list[Reference]) -> bool:
    """Whether one of the two columns is not there, or they are the keys of two different things."""
    found = [resolved for side in sides if (resolved := side.resolved())]
    if len(found) < 2:
        return not any(map(query.is_hidden, sides))
    roots = [links.root_key(query.tables, table, column) for table, column in found]
    # Two tables may share one key, so a join of `a.id` to `b.id` is left alone.
    are_own_keys = roots == [(table.oid, column.name) for table, column in found]
    if are_own_keys and found[0][1].name == found[1][1].name:
        return False
    return None not in roots and roots[0] != roots[1]


def _joins(query: _Query) -> Iterator[Edit]:
    """A join on a column that is not there, or on the keys of two different things, follows the keys instead."""
    for node, select in query.nodes("JoinExpr"):
        join = node["JoinExpr"]
        test, joined = join.get("quals", {}).get("A_Expr", {}), join["rarg"].get("RangeVar")
        sides = [query.reference(test.get(side), select) for side in ("lexpr", "rexpr")]
        known = [side for side in sides if side and side.qualifier and side.visible.get(side.qualifier)]
        if not joined or len(known) < 2 or name_of(test["name"]) != ("=",) or join["jointype"] not in _JOINS:
            continue
        if not _is_wrong_join(query, known):
            continue
        tables = query.tables_of(select)
        earlier_nodes = {id(each["RangeVar"]) for each in within(join["larg"], "RangeVar")}
        earlier = [source.alias for source in select.sources if id(source.node) in earlier_nodes]
        starts = {table.oid: names.display(alias) for alias in earlier if (table := tables[alias])}
        alias = joined.get("alias", {}).get("aliasname") or joined["relname"]
        goal = tables.get(alias)
        paths = links.paths(query.tables, starts, goal, names.display(alias)) if goal else []
        steps = paths[0] if len(paths) == 1 else []
        # A table on the way must not be one that the query joins later.
        later = {table.oid for table in tables.values() if table and table is not goal} - starts.keys()
        if any(query.would_take_a_name(select, table) for table, _ in steps[:-1]):
            continue
        if steps and later.isdisjoint(table.oid for table, _ in steps):
            clauses = [f"{table.name} ON {condition}" for table, condition in steps[:-1]]
            clauses.append(f"{steps[-1][0].name} {names.display(alias)} ON {steps[-1][1]}")
            start, end = joined["location"], query.span(test["rexpr"])[1]
            if b"(" not in query.parsed.text[start:end]:
                yield start, end, f" {_JOINS[join['jointype']]} ".join(clauses)
                return


def _qualifiers(query: _Query) -> Iterator[Edit]:
    """A column under the wrong table's name, when only one table in reach has it."""
    conditions = [node["JoinExpr"].get("quals") for node, _ in query.nodes("JoinExpr")]
    in_joins = set(map(id, within(conditions, "ColumnRef")))
    for node, select in query.nodes("ColumnRef"):
        reference = query.reference(node, select)
        if reference and reference.qualifier and id(node) not in in_joins:
            holders = reference.holders()
            if len(holders) == 1 and _is_misplaced(query, reference):
                ((alias, (table, column)),) = holders.items()
                named = [each for each in query.named_but_not_joined(reference) if each.column(reference.name)]
                if not named or table in named:
                    yield *query.span(node), f"{names.display(alias)}.{column.name}"


def _joins_to_column(query: _Query, tables: dict[str, Table | None], reference: Reference) -> list[tuple[Table, str]]:
    """Each table that would bring in the column, with its join: along a key, or failing that along a shared column."""
    allowed = query.named_but_not_joined(reference) or query.tables
    for neighbours in (links.parents, links.sharing_a_key):
        joins = [
            (target, condition)
            for alias, table in tables.items()
            for target, condition in neighbours(query.tables, table, names.display(alias))
            if target.column(reference.name)
            and target in allowed
            and target not in tables.values()
            and target.bare_name not in tables
        ]
        if joins:
            return joins
    return []


def _missing_table(query: _Query) -> Iterator[Edit]:
    """A column of a table that the query has not joined, where only one join leads there."""
    for select in query.selects:
        tables = query.tables_of(select)
        if len(select.node.get("fromClause", [])) != 1 or any(select.outer) or not all(tables.values()):
            continue
        for node in select.nodes("ColumnRef"):
            reference = query.reference(node, select)
            if reference and not reference.is_output and _is_misplaced(query, reference):
                joins = _joins_to_column(query, tables, reference)
                if len(joins) == 1 and not query.would_take_a_name(select, joins[0][0]):
                    ((target, condition),) = joins
                    end = parsing.clause_end(query.parsed.text, select.sources[0].node["location"])
                    yield end, end, f" LEFT JOIN {target.name} ON {condition} "
                    return


def _extracts(query: _Query) -> Iterator[Edit]:
    """EXTRACT from what is that number already: a column such as `year`, or the days between two dates."""
    for node, select in query.nodes("FuncCall"):
        name, arguments = name_of(node["FuncCall"]["funcname"]), node["FuncCall"].get("args", [])
        if name != ("pg_catalog", "extract") or len(arguments) != 2:
            continue
        part = arguments[0].get("A_Const", {}).get("sval", {}).get("sval", "").lower()
        source = query.resolved(arguments[1], select)
        difference = arguments[1].get("A_Expr", {})
        dates = [query.resolved(difference.get(side), select) for side in ("lexpr", "rexpr")]
        if source and source[1].type in ratios.WHOLE_TYPES and _holds_only(source[1].bare_name, part):
            yield *query.span(node), query.written(arguments[1])
        elif part == "day" and all(each and each[1].type == "date" for each in dates):
            one, other = (query.written(difference[side]) for side in ("lexpr", "rexpr"))
            yield *query.span(node), f"({one} {name_of(difference['name'])[0]} {other})"


def _holds_only(column: str, part: str) -> bool:
    """Whether a column is named after that part of a date, and after no other."""
    is_named = not {part, f"{part}s"}.isdisjoint(ranking.words(column))
    return is_named and set(_DATE_WORDS.findall(column.lower())) <= {part}


def _date_part_calls(query: _Query) -> Iterator[Edit]:
    """Other dialects' YEAR(x)."""
    for node, select in query.nodes("FuncCall"):
        name, arguments = name_of(node["FuncCall"]["funcname"]), node["FuncCall"].get("args", [])
        is_date_part = len(name) == len(arguments) == 1 and name[0] in _DATE_PARTS
        column = query.reference(arguments[0], select) if is_date_part else None
        if not column or column.is_row or _has_own_function(name[0]):  # year(books) is books.year.
            continue
        # Where there is a type called year, year(number) is a cast to it.
        is_date = (found := column.resolved()) and found[1].type.startswith(("date", "time"))
        if is_date or not spi.value(_HAS_DOMAIN, name[0]):
            yield *query.span(node), f"EXTRACT({name[0].upper()} FROM {query.written(arguments[0])})"


def _divisions(query: _Query) -> Iterator[Edit]:
    """One whole amount divided by another is a ratio, but PostgreSQL would cut its fraction off."""
    return ((place, place, "* 1.0 ") for place in ratios.truncating_divisions(query))


def _labels(query: _Query) -> Iterator[Edit]:
    """HAVING cannot see an output's name, so it gets the call that the name stands for."""
    for select in query.selects:
        calls = {each["name"]: each["val"] for each in select.targets if "name" in each and "FuncCall" in each["val"]}
        for node in within(select.node.get("havingClause"), "ColumnRef", stop_at="SubLink"):
            reference = query.reference(node, select)
            if not reference or reference.qualifier or reference.name not in calls:
                continue
            if all(reference.visible.values()) and not reference.resolved() and not query.is_hidden(reference):
                yield *query.span(node), query.written(calls[reference.name])


def _grouping(query: _Query) -> Iterator[Edit]:
    """A column that is selected beside the groups, and is not among them."""
    for select in query.selects:
        groups = select.node.get("groupClause", [])
        if groups and all("ColumnRef" in each for each in groups):
            grouped = [reference for each in groups if (reference := query.reference(each, select))]
            for target in select.targets:
                found, label = query.resolved(target["val"], select), target.get("name")
                if found and not any(each.resolved() == found or each.name == label for each in grouped):
                    end = query.span(groups[-1])[1]
                    yield end, end, f", {query.written(target['val'])}"


def _spellings(query: _Query, spellings: dict[str, dict[str, str]]) -> Iterator[Edit]:
    """A text that its column holds only in another spelling. Another column may hold it just as it is written."""
    ends = {token.start: token.end + 1 for token in parsing.tokens(query.parsed.text)}
    for node, select in query.nodes("A_Expr"):
        test = node["A_Expr"]
        if found := query.resolved(test.get("lexpr"), select):
            of_column = spellings.get(f"{found[0].name}.{found[1].name}", {})
            for value in test["rexpr"].get("List", {}).get("items", [test["rexpr"]]):
                constant = value.get("A_Const", {})
                if as_stored := of_column.get(constant.get("sval", {}).get("sval")):
                    yield constant["location"], ends[constant["location"]], literal(as_stored)


def _schemas(query: _Query) -> Iterator[Edit]:
    """A table under a schema that does not exist, when only one table has that name."""
    for mention in query.parsed.relations:
        found = [table for table in query.tables if table.bare_name == mention.name[-1]]
        if len(found) != 1 or len(mention.name) != 2 or found[0].parts == mention.name:
            continue
        # The server reads pg_temp as an alias, which the catalog does not show.
        if mention.name[0] != "pg_temp" and not schema_exists(mention.name[0]):
            yield mention.start, parsing.name_end(query.parsed.text, mention.start, mention.name), found[0].name


def _foreign_calls(query: _Query) -> Iterator[Edit]:
    return dialects.foreign_calls(query.parsed, _has_own_function)


def mended(sql: str, tables: list[Table], all_columns: AllColumns, diagnostics: Json) -> str | None:
    """None when there is nothing to correct. `diagnostics` are those of the call that ran the SQL."""
    # Every name in a query that has run stands for something, so only its joins, divisions and texts can be slips.
    rules: list[Callable[[_Query], Iterator[Edit]]] = [_joins]
    if "code" in diagnostics:
        rules = [_foreign_calls, _schemas, _joins, _qualifiers, _missing_table, _extracts, _date_part_calls, _labels]
    rules += _divisions, partial(_spellings, spellings=diagnostics.get("spellings", {}))
    if diagnostics.get("code") == _NOT_GROUPED:
        rules.append(_grouping)
    try:
        text = original = parsing.parse(sql).text.decode()
        # Each round applies the first rule that finds something, and then reads the query afresh.
        for _ in range(_MOST_ROUNDS):
            query = _Query(text, tables, all_columns)
            found = (list(rule(query)) for rule in rules)
            if not (edits := next(filter(None, found), None)):
                break
            text = guard.edited(query.parsed, edits)
    except AgentError:
        return None
    return text if text != original else None
