"""How far the build of an index has come. It is stored, so that a build in steps can go on after a cancel."""

from msgspec import Struct

from ..backend import spi
from ..backend.gateway import privileged
from ..definitions.store import Definition
from .index import Index
from .source import SourceTable

# Long work reports its progress this often.
NOTICE_SECONDS = 5

# The planner's estimate of the rows in table $1, or in its partitions.
_ROWS = """
SELECT sum(greatest(reltuples, 0))::bigint FROM pg_class
WHERE relkind = 'r' AND oid IN (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid))
"""


class Progress(Struct):
    """The rows up to `last_id` have been read."""

    last_id: str | None
    rows: int


def progress(index: Index) -> Progress | None:
    """None once the index is built."""
    sql = index.sql("SELECT last_id, rows FROM {index}_build")
    return next((Progress(**row) for row in index.reading(lambda: spi.query(sql))), None)


@privileged
def record(index: Index, reached: Progress | None) -> None:
    spi.query(index.sql("DELETE FROM {index}_build"))
    if reached:
        spi.query(index.sql("INSERT INTO {index}_build VALUES ($1, $2::bigint)"), reached.last_id, reached.rows)


def describe(rows: int, source: SourceTable) -> str:
    estimate = spi.value(_ROWS, source.relation) or 0
    return f"{rows:,} of about {estimate:,} rows are indexed" if estimate > rows else f"{rows:,} rows are indexed"


def remedy(definition: Definition) -> str:
    name = definition.full_name.replace("'", "''")
    return f"Its owner builds it with CALL data_agent.refresh_search_service_in_steps('{name}')."
