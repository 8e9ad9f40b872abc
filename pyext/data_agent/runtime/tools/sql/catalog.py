"""Keeps what was read from the catalog for as long as it stays true for this caller."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ...backend import server, spi
from ...backend.caller import Caller

Value = TypeVar("Value")
MOST_ENTRIES = 32

# The server announces every committed catalog change except comments, so those are summed up here. What a
# transaction has changed itself, or sees through an old snapshot, is not announced either.
_STATE = """
SELECT pg_current_xact_id_if_assigned() IS NULL
       AND current_setting('transaction_isolation') = 'read committed' AS settled,
       (SELECT count(*) || '/' || sum(hashtext(xmin::text || ctid::text))
        FROM pg_description WHERE objoid >= 16384) AS comments
"""

_version: object = None
_entries: dict[Hashable, Any] = {}


def refresh() -> None:
    """Call it before a tool is built, and before each query."""
    global _version
    # Taking a lock makes the backend read its announcements. The rollback frees it to be taken again next time.
    with spi.subtransaction(keep=False):
        state = spi.query(_STATE)[0]
    version = (server.catalog_changes(), state["comments"]) if state["settled"] else object()
    if version != _version:
        _version = version
        _entries.clear()


def remembered(caller: Caller, key: Hashable, load: Callable[[], Value]) -> Value:
    key = (caller.role, *caller.schemas, key)
    if key not in _entries:
        if len(_entries) >= MOST_ENTRIES:
            del _entries[next(iter(_entries))]
        _entries[key] = load()
    value: Value = _entries[key]
    return value
