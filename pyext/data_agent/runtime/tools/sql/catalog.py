"""Keeps what was read from the catalog for as long as it stays true for this caller."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from ...backend import server, spi
from ...backend.caller import Caller

Value = TypeVar("Value")
MOST_ENTRIES = 64

# The server announces every committed catalog change except comments. What a transaction has changed itself, or
# sees through an old snapshot, is not announced either. Only a lock that it does not hold yet makes the backend read
# its announcements, so this takes one on a catalog that nothing else uses.
_SETTLED = """
SELECT current_setting('transaction_isolation') = 'read committed' AND (
  pg_current_xact_id_if_assigned() IS NULL OR current_setting('track_counts')::boolean AND NOT EXISTS (
    -- It has written, but to no catalog.
    SELECT FROM pg_class WHERE oid < 16384 AND relkind = 'r' AND 0 < pg_stat_get_xact_tuples_inserted(oid)
      + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid))) AS settled,
  current_user::text AS reader
WHERE NOT EXISTS (SELECT FROM pg_transform WHERE false)
"""


class Recent(Generic[Value]):
    """Forgets the least recently used value first."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.values: dict[Hashable, Value] = {}

    def get(self, key: Hashable, load: Callable[[], Value]) -> Value:
        value = self.values[key] = self.values.pop(key) if key in self.values else load()
        if len(self.values) > self._most:
            del self.values[next(iter(self.values))]
        return value


_version: object = None
# What else decides how the catalog reads. The role is the caller's, unless a tool has set another.
_reader = ""
_entries: Recent[Any] = Recent(MOST_ENTRIES)


def refresh() -> None:
    """Call it before a tool is built, before each query, and after a tool has written."""
    global _version, _reader
    with spi.subtransaction(keep=False):  # The rollback frees the lock to be taken again next time.
        settled, _reader = spi.query(_SETTLED)[0].values()
    version = server.catalog_changes() if settled else object()
    if version != _version:
        _version = version
        _entries.values.clear()


def remembered(caller: Caller, key: Hashable, load: Callable[[], Value]) -> Value:
    """Not for comments: a change to one goes unnoticed."""
    value: Value = _entries.get((caller.role, _reader, *caller.schemas, key), load)
    return value
