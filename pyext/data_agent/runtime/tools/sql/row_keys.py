"""Follows an aggregate's value down to the rows that it comes from, and finds values that tell those rows apart."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from ...backend import spi
from .extra_columns import ExtraColumns
from .parsing import name_of
from .selects import Cell, Relation, Select, Source
from .terms import Term, by_source, computed_from, own_cells

_NO_KEY = "NULL::text"


class Untraceable(Exception):
    """Nothing tells apart the rows that a value comes from."""


class Aggregate(NamedTuple):
    function: str
    select: Select


class Equality(NamedTuple):
    """A column that must equal a column of another source, or a constant."""

    cell: Cell
    other_cell: Cell | None  # None for a constant.
    # An outer join keeps the column's rows anyway, so the equality holds only where the other source has a row.
    is_kept: bool

    @property
    def other(self) -> Source | None:
        return self.other_cell.source if self.other_cell else None


class _OuterUses(NamedTuple):
    """How a subquery depends on the FROM items around it."""

    looked_up: set[Cell]  # Their columns that it only finds its own rows by, as in `WHERE order_id = o.id`.
    others: set[Cell]
    unknown: set[Source]  # The items that a name may refer to, where that is not certain.

    @property
    def sources(self) -> set[Source]:
        return {cell.source for cell in self.looked_up | self.others} | self.unknown


class RowKeys:
    def __init__(self, selects: list[Select], extra: ExtraColumns, may_guess: bool) -> None:
        """Without `may_guess`, a view's rows are numbered where they can be, even if it has an `id`."""
        self._selects = selects
        self._extra = extra
        self._may_guess = may_guess
        self.has_guessed = False
        self._keys: dict[tuple[Aggregate, Source, frozenset[str], tuple[Select, Term] | None], list[str]] = {}
        # The tables whose hidden identity some key reads.
        self.identified: set[str] = set()

    def may_repeat(self, select: Select, term: Term) -> bool:
        """False when unique keys prove that the SELECT has each of the rows behind the term at most once."""
        sources = by_source(term.cells)
        if _join_may_repeat(select, sources):
            return True
        for source, columns in sources.items():
            if source.select and self._outer_uses[source.select].sources & set(select.sources):
                return True  # A lateral subquery can find the same row for several rows beside it.
            if source.view_key(columns):
                return True
            if any(self.may_repeat(branch, inner) for branch, inner in term.beneath(source, columns) if inner):
                return True
        return False

    def key(self, aggregate: Aggregate, select: Select, term: Term) -> list[str]:
        """Values, in that SELECT's names, that tell apart the rows behind the term. A NULL means no row."""
        values: list[str] = []
        # An outer join may find no row of one source, and still repeat the rows of the others. So the keys that are
        # NULL only then become one value.
        combined: list[str] = []
        sources = by_source(own_cells(aggregate.select, term.cells))
        for source, columns in sources.items():
            spi.tick()
            known = aggregate, source, frozenset(columns), term.inner.get(source)
            _require_in_reach(select, source)
            if known not in self._keys:
                self._keys[known] = self._source_key(aggregate, term, source, columns)
            if len(sources) > 1 and self._has_key_in_every_row(source):
                combined += self._keys[known]
            else:
                values += self._keys[known]
            if source.select and not self._extra.can_hand_on(source):
                values += self._outer_key(aggregate, select, source.select)
        return _as_one(combined) + values

    def condition(self, select: Select, term: Term) -> str:
        """SQL that is true in the rows where the term adds something."""
        tests = list(term.tests)
        for source, (chosen, inner) in term.inner.items():
            assert source.select
            _require_in_reach(select, source)
            branches = source.select.branches or [source.select]
            values = [self.condition(branch, inner) if branch is chosen else "false" for branch in branches]
            tests.append(_column(source, self._extra.append(source.select, values)))
        return in_order(tests)

    def _has_key_in_every_row(self, source: Source) -> bool:
        """False where several rows may have a NULL key: a UNION ALL, or a view that is told apart by its columns."""
        if relation := source.relation:
            return not relation.view and (not relation.is_identity_guessed or self._extra.can_number(source))
        if not source.select or not self._extra.can_hand_on(source):
            return True
        return not source.select.branches and all(map(self._has_key_in_every_row, source.select.sources))

    def _source_key(self, aggregate: Aggregate, term: Term, source: Source, columns: set[str]) -> list[str]:
        if source.select and self._extra.can_hand_on(source):
            return self._key_from_inside(aggregate, source, source.select, dict(term.beneath(source, columns)))
        if view_key := source.view_key(columns):
            return [_column(source, name) for name in view_key]
        if (relation := source.relation) and not source.renamed and self._can_read_identity(relation):
            must_number = relation.is_identity_guessed and not self._may_guess and self._extra.can_number(source)
            if not must_number:
                self.has_guessed |= relation.is_identity_guessed
                return [_column(source, name) for name in relation.identity]
        if source.select and source.select.group_key is not None and source.alias and not source.renamed:
            return _as_one([_column(source, name) for name in source.select.group_key])
        if not self._extra.can_number(source):
            raise Untraceable
        return [_column(source, self._extra.number(source))]

    def _key_from_inside(
        self, aggregate: Aggregate, source: Source, inner: Select, terms: dict[Select, Term | None]
    ) -> list[str]:
        if inner.branches:
            keys = [
                self._branch_key(aggregate, number, branch, terms[branch]) if branch in terms else _NO_KEY
                for number, branch in enumerate(inner.branches)
            ]
            return [_column(source, self._extra.append(inner, keys))]
        if not (term := terms[inner]):
            raise Untraceable
        # With no key at all there is only one row, and the constant says whether an outer join found it.
        key = self.key(aggregate, inner, term) or ["1"]
        return [_column(source, self._extra.append(inner, [value])) for value in key]

    def _branch_key(self, aggregate: Aggregate, number: int, branch: Select, term: Term | None) -> str:
        """As text, since the branches of a UNION ALL must agree on a type. NULL leaves a branch's rows unchecked."""
        try:
            if branch.is_grouped:
                key = _group_key_inside(branch) + self._outer_key(aggregate, branch, branch)
            elif term and origins(aggregate.function, term):
                key = self.key(aggregate, branch, term)
            else:
                raise Untraceable
        except Untraceable:
            return _NO_KEY
        listed = ", ".join([str(number), *key])
        return f"CASE WHEN num_nulls({listed}) = 0 THEN ROW({listed})::text END"

    def _can_read_identity(self, relation: Relation) -> bool:
        if relation.identity and relation.is_identity_hidden:
            # The tool adds the identity to every use of the table, or to none.
            sources = (source for select in self._selects for source in select.sources)
            uses = [each for each in sources if each.relation and each.relation.name == relation.name]
            if not all(self._extra.can_widen(each) and not each.reader.has_natural_join for each in uses):
                return False
            for each in uses:
                self._extra.widen(each)
            self.identified.add(relation.name)
        return bool(relation.identity)

    def _outer_key(self, aggregate: Aggregate, select: Select, lateral: Select) -> list[str]:
        """Values that tell apart the different results of a subquery that depends on the rows beside it."""
        uses = self._outer_uses[lateral]
        if uses.unknown - aggregate.select.outer_sources:
            raise Untraceable
        looked_up = by_source(own_cells(aggregate.select, frozenset(uses.looked_up)))
        for source in looked_up:
            _require_in_reach(select, source)
            if not source.alias:
                raise Untraceable
        values = [_column(source, name) for source, columns in looked_up.items() for name in sorted(columns)]
        return _as_one(values) + self.key(aggregate, select, Term(frozenset(uses.others)))

    @cached_property
    def _outer_uses(self) -> dict[Select, _OuterUses]:
        found: dict[Select, _OuterUses] = {}
        for select in self._selects:
            outer = select.outer_sources
            cells = [select.cell(node) for node in select.nodes("ColumnRef")] if outer else []
            looked_up = {each.cell for each in equalities(select) if each.other in select.sources} if outer else set()
            uses = _OuterUses(looked_up, set(filter(None, cells)) - looked_up, set())
            if None in cells:
                uses.unknown.update(outer)
            for inner in (*select.nested, *(each.select for each in select.sources if each.select)):
                uses.looked_up.update(found[inner].looked_up)
                uses.others.update(found[inner].others)
                uses.unknown.update(found[inner].unknown)
            found[select] = _OuterUses(
                {cell for cell in uses.looked_up if cell.source in outer},
                {cell for cell in uses.others if cell.source in outer},
                uses.unknown & outer,
            )
        return found


def origins(function: str, term: Term) -> list[str]:
    """The name of the first table or grouped subquery behind the term whose rows the aggregate must take once.

    A UNION ALL gives a name for each branch.
    """
    for source, columns in by_source(term.cells).items():
        spi.tick()
        found = []
        if _counts_once(source, function, columns):
            found.append(source.relation.name if source.relation else source.alias)
        for branch, inner in term.beneath(source, columns):
            if inner:
                found += origins(function, inner)
            elif branch.is_grouped and function != "count":
                found.append(source.alias)
        if found:
            return list(dict.fromkeys(found))
    return []


def views_behind(term: Term) -> Iterator[tuple[Source, set[str]]]:
    """The views with joins that the term is computed from, each with the columns that it reads there."""
    for source, columns in by_source(term.cells).items():
        if source.relation and source.relation.view:
            yield source, columns
        for _, inner in term.beneath(source, columns):
            yield from views_behind(inner) if inner else ()


def doubted_views(function: str, term: Term) -> list[Source]:
    """The views behind the term whose own joins may repeat rows in a way that no key of theirs would show."""
    return [
        source
        for source, columns in views_behind(term)
        if source.relation
        and source.relation.view
        and source.relation.view.hides_repeats(function, set(map(source.stored_name, columns)))
    ]


def in_order(tests: list[str]) -> str:
    """Like AND, but each test runs only where those before it hold. One may keep the next from dividing by zero."""
    *guards, last = tests or ["true"]
    return "".join(f"CASE WHEN {guard}\nTHEN " for guard in guards) + last + " END" * len(guards)


def _counts_once(source: Source, function: str, columns: set[str]) -> bool:
    """A count of anything but a table's key is taken for a count of the join's rows."""
    if relation := source.relation:
        stored = set(map(source.stored_name, columns))
        if function == "count":
            return any(stored == set(key) for key in relation.named_keys)
        return relation.counts_once(function, stored)
    is_grouped = bool(source.select and source.select.is_grouped)
    return is_grouped and function != "count" and not _is_constant(source, columns)


def _require_in_reach(select: Select, source: Source) -> None:
    """A lateral subquery cannot name an outer item if it uses the same alias itself."""
    if source.alias and select.source_named(source.alias) is not source:
        raise Untraceable


def _column(source: Source, name: str) -> str:
    return Cell(source, name).sql


def _as_one(values: list[str]) -> list[str]:
    """A group's key may hold NULLs, so several values become one that is NULL only if they all are."""
    listed = ", ".join(values)
    return [f"CASE WHEN num_nonnulls({listed}) > 0 THEN ROW({listed}) END"] if len(values) > 1 else values


def _group_key_inside(select: Select) -> list[str]:
    """In the grouped SELECT's own terms. Numbering is the last resort, because no filter is pushed down through it."""
    if select.makes_rows:  # Those rows are made after any numbering.
        raise Untraceable
    groups = [select.cell(item) for item in select.node.get("groupClause", [])]
    if not all(cell and cell.source.alias for cell in groups):
        return ["row_number() OVER ()"]
    return _as_one([cell.sql for cell in groups if cell])


def _is_constant(source: Source, columns: set[str]) -> bool:
    """Whether it is a UNION of SELECTs without FROM. Such a list of weights is meant to count for each match."""
    branches = source.select.branches if source.select else []
    return bool(branches) and not any(each.sources or computed_from(source, columns, each) for each in branches)


def _join_may_repeat(select: Select, read: Collection[Source]) -> bool:
    """False when the keys prove that each combination of these sources' rows comes at most once."""
    if not select.is_grouped and select.makes_rows:
        return True
    equal = [(each.cell, each.other, each.is_kept) for each in equalities(select)]
    # The sources that have at most one row for each such combination.
    single = {*read, *select.outer_sources}
    # The sources that surely have a row there. Of several that a value reads, an outer join may have found only some.
    present = set(read) if len(read) == 1 else set()
    while unsettled := [each for each in select.sources if each not in single]:
        spi.tick()
        matched = {cell for cell, other, is_kept in equal if is_kept and other in present}
        fixed = matched | {cell for cell, other, is_kept in equal if not is_kept and (not other or other in single)}
        more = [each for each in unsettled if any(all((each, name) in fixed for name in key) for key in each.keys)]
        if not more:
            return True
        single.update(more)
        present.update({cell.source for cell in matched} & single)
    return False


def equalities(select: Select) -> Iterator[Equality]:
    for condition, kept in select.conditions:
        for sides in _equated(condition):
            for one, other in (sides, sides[::-1]):
                cell, theirs = select.cell(one), select.cell(other)
                source = theirs.source if theirs else None
                if cell and (theirs or "A_Const" in other) and (cell.source not in kept or source not in [*kept, None]):
                    yield Equality(cell, theirs, cell.source in kept)


def _equated(condition: Any) -> Iterator[tuple[Any, Any]]:
    pending = [condition or {}]
    while pending:
        node = pending.pop()
        if node.get("BoolExpr", {}).get("boolop") == "AND_EXPR":
            pending += node["BoolExpr"]["args"]
        elif (test := node.get("A_Expr")) and (test["kind"], name_of(test["name"])) == ("AEXPR_OP", ("=",)):
            yield _as_before_text(test.get("lexpr", {})), _as_before_text(test["rexpr"])


def _as_before_text(node: Any) -> Any:
    """A view's definition casts each varchar to text where it is compared. Different values stay different."""
    cast = node.get("TypeCast")
    return (
        cast["arg"] if cast and (name_of(cast["typeName"]["names"]) == ("text",) or "A_Const" in cast["arg"]) else node
    )
