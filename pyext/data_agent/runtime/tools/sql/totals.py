"""Keeps the totals in written SQL right: no row is added up once for each of its matches, and no real loses digits.

The text cannot tell whether a join repeats rows, since a condition may leave one match. So unless the keys rule it out,
each aggregate compares, as it runs, how many rows it sees with how many different ones.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from ... import names
from ...backend import spi
from ...errors import AgentError, Code
from . import from_clauses, guard, parsing, row_keys, stored
from .extra_columns import ExtraColumns
from .parsing import Mention, name_of
from .row_keys import Aggregate, RowKeys, Untraceable
from .selects import Relation, Select
from .summands import Summands
from .terms import Term, own_cells
from .written import Written

REPEATS = "a join repeats rows of"
_CHECKED_FUNCTIONS = ("sum", "avg", "count")
_ARITHMETIC = (("+",), ("-",), ("*",), ("/",))
_TYPE_KEEPING = ("abs", "sum", "min", "max")
_NOT_A_BOOLEAN = "22P02"
_MARK = "repeated rows of table {}."
# Plain SQL has no RAISE, but a cast of the mark fails and quotes it. The result is still named after the aggregate.
_WATCH = " CASE WHEN (CASE WHEN {test} THEN '{mark}' ELSE 'false' END)::boolean THEN NULL ELSE "
_REMEDY = (
    "Aggregate the many side before the join, test it with EXISTS, or use count(DISTINCT ...). "
    "If each match is meant to count, call again with allow_repeats: true."
)


def refusal(repeated: str, *remedies: str) -> AgentError:
    message = f"{REPEATS} {repeated}, so a sum, avg or count takes them more than once"
    return AgentError(Code.FALSE_KEY, message, " ".join(filter(None, [*remedies, _REMEDY])))


class _Fault(NamedTuple):
    repeated: str
    remedy: str


class Watched:
    """A query with its checks written in. Run `sql` inside `explained`, after the guard has passed it."""

    def __init__(
        self,
        sql: str,
        relation_of: Callable[[Mention], Relation],
        allow_repeats: bool,
        may_guess: bool = True,
        is_trusted: Callable[[int], bool] = lambda place: False,
    ) -> None:
        """`is_trusted` says, by where an aggregate stands in the text, that it needs no check."""
        self.sql = sql
        # Whether a check takes a view's `id` to be unique. If it is not, that check fails although no row repeats.
        self.has_guessed = False
        # The tables whose hidden identity `sql` reads.
        self.identified: set[str] = set()
        # Where the query names each view whose own joins may repeat rows in a way that `sql` cannot see.
        self.doubted: set[int] = set()
        self._faults: list[_Fault] = []  # For each mark.
        query = parsing.parse(sql)
        self._text = query.text
        if not any(call.name[-1] in _CHECKED_FUNCTIONS for call in query.functions):
            return
        relations = [relation_of(mention) for mention in query.relations]
        is_simple = len(relations) < 2 and len(query.functions) < 2 and query.from_items < 2
        is_simple = is_simple and not any(each.view for each in relations)
        if (is_simple or allow_repeats) and not any(each.casts for each in relations):
            return
        selects = from_clauses.read(query, relation_of)
        calls = [(select, call) for select in selects for call in select.calls() if _name(call) in _CHECKED_FUNCTIONS]
        # A check repeats the text of its aggregate's value, filter and window.
        extra = ExtraColumns(query, selects, copied=[[call, select.node.get("windowClause")] for select, call in calls])
        keys = RowKeys(selects, extra, may_guess)
        edits: list[guard.Edit] = []
        for select, call in calls:
            spi.tick()
            edits += self._casts(select, call)
            if not allow_repeats and _is_checkable(select, call) and not is_trusted(call["location"]):
                for alike in _grouped(self._terms(select, call, extra)):
                    edits += self._check(select, call, alike, keys)
        self.identified, self.has_guessed = keys.identified, keys.has_guessed
        self.sql = guard.edited(query, edits + extra.edits())

    @contextmanager
    def explained(self, other_remedy: str = "") -> Iterator[None]:
        """Turns the failed cast of a mark into an error that says what is wrong."""
        try:
            yield
        except AgentError as error:
            for place, fault in enumerate(self._faults if error.code == _NOT_A_BOOLEAN else ()):
                if _MARK.format(place) in error.message:
                    raise refusal(fault.repeated, other_remedy, fault.remedy) from None
            raise

    def _casts(self, select: Select, call: Any) -> Iterator[guard.Edit]:
        """PostgreSQL adds reals up as reals, and has no average of money."""
        for node in _amounts(call.get("args", [])):
            cast = cell.source.cast_of(cell.name) if (cell := select.cell(node)) else None
            if (_name(call), cast) == ("sum", stored.REAL_TO_NUMERIC):
                column = node["ColumnRef"]
                end = parsing.name_end(self._text, column["location"], name_of(column["fields"]))
                yield end, end, stored.REAL_TO_NUMERIC
            elif (_name(call), cast) == ("avg", stored.MONEY_TO_NUMERIC):
                # The whole value is cast, because money does not mix with numeric in it.
                start, end = _read_call(self._text, call).value_span
                yield start, start, " ("
                # Replacing the next byte puts this after the check of an aggregate that the value ends with.
                yield end, end + 1, f"){stored.MONEY_TO_NUMERIC} {chr(self._text[end])}"
                return

    def _terms(self, select: Select, call: Any, extra: ExtraColumns) -> list[Term]:
        """Only a sum is split. The average of `a - b` is taken over the pairs of rows that it is computed for."""
        if _name(call) == "sum" and len(call["args"]) == 1:
            value = Written.between(call["args"][0], self._text, *_read_call(self._text, call).value_span)
            if terms := Summands(self._text, select, extra).of(value):
                return [replace(term, cells=own_cells(select, term.cells)) for term in terms]
        return [Term(own_cells(select, select.cells(call["args"]) or frozenset()))]

    def _check(self, select: Select, call: Any, alike: list[Term], keys: RowKeys) -> list[guard.Edit]:
        function, term = _name(call), alike[0]
        if not (origins := row_keys.origins(function, term)):
            return []
        self.doubted |= {each.node["location"] for each in row_keys.doubted_views(function, term)}
        if not keys.may_repeat(select, term):
            return []
        try:
            key = keys.key(Aggregate(function, select), select, term)
            condition = " OR ".join(keys.condition(select, each) for each in alike) if term.tests else None
        except Untraceable:
            return []
        written = _read_call(self._text, call)
        listed = ", ".join(key) or "1"
        counted = f"FILTER (WHERE num_nulls({listed}) = 0 AND {_contributes(function, written, condition)})"
        # One row that repeats alone keeps its average. Grouped by its own table, its count is that of its matches.
        grouped = {cell.source for item in select.node.get("groupClause", []) if (cell := select.cell(item))}
        is_grouped_by_own = any(each.source in grouped for each in term.cells)
        may_repeat_alone = function == "avg" or (function == "count" and is_grouped_by_own)
        if "over" in call:
            partition = _partition(self._text, select, call["over"])
            repeats, rows = (f"count(*) {counted} OVER ({_window(each)})" for each in ([*key, *partition], partition))
            test = f"{repeats} > 1 AND {rows} > {repeats}" if may_repeat_alone else f"{repeats} > 1"
        else:
            different = f"count(DISTINCT ({listed})) {counted}"
            test = f"count(*) {counted} > {different}" + (f" AND {different} > 1" if may_repeat_alone else "")
        # DISTINCT needs an aggregate to read the same in ORDER BY as in the select list, so they share their mark.
        fault = _fault(origins, term)
        if fault not in self._faults:
            self._faults.append(fault)
        watch = _WATCH.format(test=test, mark=_MARK.format(self._faults.index(fault)))
        return [(call["location"], call["location"], watch), (written.end, written.end, " END ")]


def _grouped(terms: list[Term]) -> Iterable[list[Term]]:
    """Two branches of a CASE that each take a column once take it twice, so they share one check."""
    groups: dict[Hashable, list[Term]] = {}
    for term in terms:
        groups.setdefault(term.columns, []).append(term)
    return groups.values()


def _fault(origins: list[str], term: Term) -> _Fault:
    """It names a view and its columns, but not the tables inside it, which the caller may have no right to."""
    repeated = " or ".join(names.display(name) if name else "a subquery" for name in origins)
    for source, columns in row_keys.views_behind(term):
        if source.relation and (key := source.view_key(columns)):
            once = ", ".join(
                names.display(source.stored_name(name)) for name in dict.fromkeys([*key, *sorted(columns)])
            )
            view = names.display(source.relation.name)
            remedy = f"The view {view} joins tables itself. Take each row once first, with SELECT DISTINCT {once}."
            return _Fault(f"a table inside {view}" if origins == [source.relation.name] else repeated, remedy)
    return _Fault(repeated, "")


def _name(call: Any) -> str:
    return name_of(call["funcname"])[-1]


def _amounts(values: list[Any]) -> Iterator[Any]:
    """The columns that reach the value as amounts. One that is compared or rounded must keep its own type for that."""
    pending = list(values)
    while pending:
        node = pending.pop()
        ((kind, parts),) = node.items()
        if kind == "ColumnRef":
            yield node
        elif kind == "A_Expr" and parts["kind"] == "AEXPR_NULLIF":
            pending.append(parts["lexpr"])
        elif kind == "A_Expr" and name_of(parts["name"]) in _ARITHMETIC:
            pending += (parts[side] for side in ("lexpr", "rexpr") if side in parts)
        elif kind == "CaseExpr":
            pending += (each["CaseWhen"]["result"] for each in parts["args"])
            pending += [parts["defresult"]] if "defresult" in parts else []
        elif kind in ("CoalesceExpr", "MinMaxExpr") or (kind == "FuncCall" and _name(parts) in _TYPE_KEEPING):
            pending += parts.get("args", [])
        elif kind == "TypeCast" and name_of(parts["typeName"]["names"])[-1] == "numeric":
            pending.append(parts["arg"])


def _is_checkable(select: Select, call: Any) -> bool:
    if "args" not in call or call.keys() & {"agg_distinct", "agg_within_group"}:
        return False
    # A window over groups no longer sees the join's rows.
    return not ("over" in call and select.is_grouped)


class _WrittenCall(NamedTuple):
    value: str
    value_span: tuple[int, int]
    filter: str | None
    end: int  # After its FILTER and its OVER.


def _read_call(sql: bytes, call: Any) -> _WrittenCall:
    closings = parsing.closing_brackets(sql)
    tokens = parsing.top_level(sql, call["location"])
    opening = next(each.start for each in tokens if each.name == parsing.OPENING)
    first = next(parsing.top_level(sql, opening + 1))
    start = first.end + 1 if first.name in ("ALL", "DISTINCT") else first.start
    value_end, condition = parsing.clause_end(sql, start), None
    if "agg_filter" in call:
        opening = next(each.start for each in tokens if each.name == parsing.OPENING)
        where = next(parsing.top_level(sql, opening + 1))
        condition = sql[where.end + 1 : closings[opening]].decode()
    end = closings[opening] + 1
    if "over" in call:
        window = next(parsing.top_level(sql, call["over"]["location"]))  # Its name, or its opening bracket.
        end = closings.get(window.start, window.end) + 1
    return _WrittenCall(sql[start:value_end].decode(), (start, value_end), condition, end)


def _contributes(function: str, written: _WrittenCall, term_condition: str | None) -> str:
    """The condition under which a row changes the aggregate. Summands count even in a row where they cancel out."""
    is_whole_sum = function == "sum" and not term_condition
    test = f"({written.value}\n) <> '0'" if is_whole_sum else f"({written.value}\n) IS NOT NULL"
    return row_keys.in_order(list(filter(None, [written.filter, test, term_condition])))


def _window(partition: list[str]) -> str:
    return f"PARTITION BY {', '.join(partition)}\n" if partition else ""


def _partition(sql: bytes, select: Select, window: Any) -> list[str]:
    """The text of a window's PARTITION BY, which may stand in a named window that it builds on. Empty without one."""
    named = {each["WindowDef"]["name"]: each["WindowDef"] for each in select.node.get("windowClause", [])}
    # `OVER w` has w as its name, and `(w ORDER BY day)` has it as its refname.
    name = window.get("name") or window.get("refname")
    while name in named:
        window = named.pop(name)
        name = window.get("refname")
    if "partitionClause" not in window:
        return []
    tokens = list(parsing.top_level(sql, window["location"] + 1))
    start = next(place for place, token in enumerate(tokens) if token.name == "BY") + 1
    end = len(tokens)
    for place in range(start + 1, len(tokens)):
        is_name = tokens[place - 1].name in (parsing.COMMA, parsing.DOT)  # A column may be called range.
        if tokens[place].name in ("ORDER", "ROWS", "RANGE", "GROUPS") and not is_name:
            end = place
            break
    return [sql[tokens[start].start : tokens[end - 1].end + 1].decode()]
