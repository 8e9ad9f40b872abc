"""What a language model reads of a table or a chart. The caller still gets all of it."""

from .. import jsontext, limits
from ..jsontext import Json
from . import formats, snowflake
from .typed import Cell, ResultTable

CHART = {"chart": "It is shown to the user."}


def first_rows(table: ResultTable) -> list[list[Cell]]:
    """As many as a model is given, and at least one."""
    room = limits.MODEL_RESULT_BYTES
    for count, row in enumerate(table.rows):
        room -= len(jsontext.encode(row))
        if room < 0 and count:
            return table.rows[:count]
    return table.rows


def of_table(table: ResultTable) -> Json:
    rows = first_rows(table)
    is_cut = table.truncated or len(rows) < len(table.rows)
    brief = {"query_id": table.query_id, "truncated": is_cut} | snowflake.remarks(table)
    if is_cut:
        brief["note"] = f"Only the first {len(rows)} rows are here, and long values may be cut. Aggregate in SQL."
    return brief | {"columns": [column.name for column in table.columns], "rows": _with_percentages(table, rows)}


def _with_percentages(table: ResultTable, rows: list[list[Cell]]) -> list[list[Cell]]:
    """Given the fraction 0.0029, a small model writes 0.00%."""
    names = {name for name, format in table.formats.items() if format.style == "percent"}
    if not names:
        return rows
    is_percent = [column.name in names for column in table.columns]
    return [
        [
            formats.exact_percentage(cell) if cell and wanted else cell
            for cell, wanted in zip(row, is_percent, strict=True)
        ]
        for row in rows
    ]
