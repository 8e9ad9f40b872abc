"""A term is a value that an aggregate adds up, or one summand of it, as the rows that it comes from."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field

from .selects import Cells, Select, Source


@dataclass(frozen=True, eq=False)
class Term:
    """In the names of one SELECT. `Term(cells)` is the whole of a value that is computed from those columns."""

    cells: Cells
    # SQL conditions, to be tried in this order. The term adds something only in the rows where they all hold.
    tests: tuple[str, ...] = ()
    # For a subquery whose columns are sums themselves: the branch, and the summand there, that this term goes on in.
    inner: Mapping[Source, tuple[Select, "Term"]] = field(default_factory=dict)

    @property
    def columns(self) -> Hashable:
        """Equal for terms that are computed from the same columns, all the way down."""
        return self.cells, frozenset((source, branch, term.columns) for source, (branch, term) in self.inner.items())

    def beneath(self, source: Source, columns: set[str]) -> Iterator[tuple[Select, "Term | None"]]:
        """What it is inside a subquery, in each branch that it comes from. None for a grouped or unknown value."""
        if source in self.inner:
            branch, term = self.inner[source]
            yield branch, term if term.cells else None
        elif source.select and not source.select.is_grouped:
            for branch in source.select.branches or [source.select]:
                cells = None if branch.is_grouped else computed_from(source, columns, branch)
                yield branch, Term(cells) if cells else None


def by_source(cells: Cells) -> dict[Source, set[str]]:
    """In the order of the FROM clause."""
    grouped: dict[Source, set[str]] = {}
    for source, name in sorted(cells, key=lambda cell: (cell.source.reader.sources.index(cell.source), cell.name)):
        grouped.setdefault(source, set()).add(name)
    return grouped


def computed_from(source: Source, columns: set[str], branch: Select) -> Cells | None:
    """What one branch of a subquery computes these columns from, if that is known."""
    found = [source.output(name, branch).cells for name in columns]
    return None if None in found else frozenset().union(*filter(None, found))


def own_cells(select: Select, cells: Cells) -> Cells:
    """Without the columns of outer queries, which are constants while the SELECT runs."""
    outer = select.outer_sources
    return frozenset(cell for cell in cells if cell.source not in outer)
