"""The column that fill_column reads rows for and writes answers to, always as the caller."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from .. import jsontext, names
from ..backend import spi
from ..backend.caller import Caller
from ..errors import AgentError, Code
from ..tools.sql import parsing

ROWS_PER_PAGE = 500
STATEMENT_SECONDS = 3600


class Row(Struct):
    key: list[str]
    version: str | None
    input: str | None
    value: Any = None


class Target:
    def __init__(self, caller: Caller, table: str, column: str, input_sql: str, where: str | None) -> None:
        with caller.reading(STATEMENT_SECONDS):
            oid = spi.value("SELECT pg_catalog.to_regclass($1)::pg_catalog.oid", table)
        if not oid:
            raise AgentError(Code.NOT_FOUND, f'table "{table}" does not exist', "Write it as schema.table.")
        self.column = ".".join(names.split(column))
        found = spi.query(spi.statement(__file__, "fill_target"), oid, self.column)[0]
        self.table: str = found["name"]
        self.key_names: list[str] = found["keys"]
        if not found["column_type"]:
            raise AgentError(Code.NOT_FOUND, f'{self.table} has no column "{self.column}"', "Add it first.")
        if not self.key_names:
            raise AgentError(Code.INVALID, f"{self.table} has no primary key", "Add one: answers are matched by it.")
        # Off the search path, a key type's own operators would give way to those of a type that sorts otherwise.
        self._caller = structs.replace(caller, schemas=list(dict.fromkeys([*caller.schemas, *found["key_schemas"]])))
        self._has_policies: bool = found["has_policies"]
        self._version = f"{self.table}.xmin::pg_catalog.text" if found["shows_xmin"] else "NULL::pg_catalog.text"
        self._types: list[str] = found["key_types"]
        self._column_type: str = found["column_type"]
        self._keys = ", ".join(f"{self.table}.{names.quote(name)}" for name in self.key_names)
        for expression in filter(None, (input_sql, where)):  # It must not close the bracket that it is put in.
            parsing.parse(f"SELECT {expression}\n")
        self._input = f"({input_sql}\n)::pg_catalog.text"
        # Hidden from the planner: a new column has no statistics, so it would expect few NULLs and plan badly.
        self._unfilled = f"coalesce({self.table}.{names.quote(self.column)} IS NULL, true)"
        self._where = f"{self._unfilled} AND ({where or 'true'}\n)"
        self.write([])  # A missing privilege must show before anything is paid for.

    def _key_at(self, array: str) -> str:
        return ", ".join(f"{array}[{place}]::{type_name}" for place, type_name in enumerate(self._types, 1))

    def unfilled(self) -> Iterator[Row]:
        """In key order, a page at a time, so that no cursor or snapshot stays open."""
        last: list[str] = []
        texts = ", ".join(f"{self.table}.{names.quote(name)}::pg_catalog.text" for name in self.key_names)
        while True:
            after = f"AND ({self._keys}) > ({self._key_at('$1')})" if last else ""
            # Only a lock makes the policies for UPDATE apply, and the rollback frees it.
            scope, lock = (
                (self._caller.writing, "FOR NO KEY UPDATE") if self._has_policies else (self._caller.reading, "")
            )
            with spi.subtransaction(keep=False), scope(STATEMENT_SECONDS):
                # Along the key's index, so that the table is read once in all.
                spi.execute("SET LOCAL enable_sort = off; SET LOCAL jit = off")
                page = spi.execute(
                    f"SELECT ARRAY[{texts}] AS key, {self._version} AS version, {self._input} AS input "
                    f"FROM {self.table} WHERE {self._where} {after} ORDER BY {self._keys} LIMIT {ROWS_PER_PAGE} {lock}",
                    last,
                )
            yield from (Row(**row) for row in page)
            if len(page) < ROWS_PER_PAGE:
                return
            last = page[-1]["key"]

    def write(self, rows: list[Row]) -> set[int]:
        """The places of the rows that were written. One that was filled, deleted or given another input is not."""
        columns = '"fill place" integer, "fill key" pg_catalog.text[], "fill version" pg_catalog.text, '
        columns += f'"fill input" pg_catalog.text, "fill value" {self._column_type}'
        given = [
            {"fill place": place} | {f"fill {name}": getattr(row, name) for name in Row.__struct_fields__}
            for place, row in enumerate(rows)
        ]
        its_key = self._key_at('"fill key"')
        with self._caller.writing(STATEMENT_SECONDS):
            spi.execute("SET CONSTRAINTS ALL IMMEDIATE")  # At the commit, one bad answer would undo the others.
            written = spi.execute(
                f'UPDATE {self.table} SET {names.quote(self.column)} = "fill value" '
                f'FROM pg_catalog.jsonb_to_recordset($1::pg_catalog.jsonb) AS "fill row" ({columns}) '
                f"WHERE ({self._keys}) = ({its_key}) AND {self._unfilled} "
                f'AND ({self._version} = "fill version" OR {self._input} = "fill input") '
                'RETURNING "fill place"',
                jsontext.dumps(given),
            )
        return {row["fill place"] for row in written}
