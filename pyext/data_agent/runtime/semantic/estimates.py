"""What the server expects of a query, without running it."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from .. import jsontext
from ..backend import spi
from ..tools.sql import results, stored
from .logical import Relations


class Estimator:
    """Planning can call functions, so the SQL is guarded and is planned where the query itself would run."""

    def __init__(self, relations: Relations, reading: Callable[[], AbstractContextManager[None]]) -> None:
        self._relations = relations
        self._reading = reading

    def rows(self, sql: str) -> float:
        guarded = self._relations.physical(sql)
        with self._reading():
            explained = spi.execute(f"EXPLAIN (FORMAT JSON) {guarded}")[0]["QUERY PLAN"]
        return float(jsontext.loads(explained)[0]["Plan"]["Plan Rows"])

    def types(self, sql: str) -> list[str]:
        guarded = self._relations.physical(sql)
        with self._reading():
            columns = results.columns_of(guarded)
        return [stored.type_of(oid).type for _, oid, _ in columns]
