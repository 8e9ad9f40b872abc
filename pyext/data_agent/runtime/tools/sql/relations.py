"""What the check on totals needs to know of a table or view."""

from ... import limits, names
from ...backend import catalog
from ...backend.caller import Caller
from ...errors import AgentError, Code
from . import parsing, stored
from .parsing import Mention
from .ranking import singulars
from .selects import Relation, View
from .views import JoinedView, UnreadView

# How deep views on views are followed. This also ends a circle of views.
MOST_LEVELS = 8
_LOCKED = "55P03"


def read(schema: str, name: str, caller: Caller) -> Relation:
    try:
        return _remembered(schema, name, caller, MOST_LEVELS)
    except AgentError as error:
        if error.code != _LOCKED:
            raise
    return _remembered(schema, name, caller, levels=0)  # This reads no definition.


def place_of(mention: Mention) -> tuple[str, str]:
    """In a view's definition, only a catalog has no schema before it."""
    return mention.name[-2] if len(mention.name) > 1 else "pg_catalog", mention.name[-1]


def _remembered(schema: str, name: str, caller: Caller, levels: int) -> Relation:
    known: dict[tuple[str, str, int], Relation] = catalog.remembered(caller, "relations", dict)
    if (schema, name, levels) not in known:
        known[schema, name, levels] = _from_catalog(schema, name, caller, levels)
    return known[schema, name, levels]


def _from_catalog(schema: str, name: str, caller: Caller, levels: int) -> Relation:
    (found,) = stored.read([(schema, name)])
    if not found:
        message = f"table {names.display(schema, name)} has just been dropped or renamed"
        raise AgentError(Code.NOT_FOUND, message, "Try again.")
    # Inside a view, the rights that count are its owner's. Nothing is read there: the keys only explain its columns.
    is_inside_view = 0 < levels < MOST_LEVELS
    readable = {each for each, column in found.columns.items() if column.is_readable or is_inside_view}
    keys = [key for key in found.keys if readable.issuperset(key)]
    # A view has neither keys nor row addresses. A column that is named like its own id most likely is one.
    own_ids = ("id", *(f"{noun}{end}" for noun in sorted(singulars(name)) for end in ("_id", "id")))
    identity = found.row_address or next(iter(keys), [])
    return Relation(
        name,
        found.columns,
        found.keys,
        identity or [each for each in own_ids if each in readable][:1],
        is_identity_guessed=not identity,
        casts=found.numeric_casts,
        named_keys=keys,
        unreadable=found.columns.keys() - readable,
        times={each for each, column in found.columns.items() if column.category == "D"},
        view=_view(schema, name, readable, caller, levels) if found.has_query else None,
    )


def _view(schema: str, name: str, readable: set[str], caller: Caller, levels: int) -> View | None:
    """None for a view that joins nothing."""
    if not levels:
        return UnreadView()
    try:
        definition = stored.definition(schema, name).sql
        mentions = parsing.parse(definition).relations
        inner = {each.name: _remembered(*place_of(each), caller, levels - 1) for each in mentions}
        view = JoinedView(definition, readable, lambda mention: inner[mention.name])
    except AgentError as error:
        if error.code == _LOCKED:  # A lock goes away, so it must not be remembered.
            raise
        return UnreadView()
    if not view.has_joins:
        return None
    return view if view.weight <= limits.NESTING else UnreadView()
