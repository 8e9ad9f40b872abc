"""A result set as plain text, for answers that no language model writes."""

import re

from ...errors import excerpt
from ...jsontext import Json

MOST_ROWS = 20


def _cell(kind: str, text: str | None) -> str:
    if text is None:
        return "NULL"
    # A numeric quotient is padded to 16 digits or more.
    return excerpt(re.sub(r"\.?0{8,}$", "", text) if kind == "fixed" and "." in text else text)


def in_words(result: Json) -> str:
    table = result["result_set"]
    columns = [column["name"] for column in table["resultSetMetaData"]["rowType"]]
    kinds = [column["type"] for column in table["resultSetMetaData"]["rowType"]]
    rows = [list(map(_cell, kinds, row)) for row in table["data"][:MOST_ROWS]]
    if not rows:
        return "The query found no rows."
    if table["data"] == [[None] * len(columns)]:
        return f"There is no value for {' or '.join(columns)}: no row matches, or none has one."
    if len(columns) == 1:
        text = f"{columns[0]}: {', '.join(row[0] for row in rows)}"
    else:
        text = "\n".join(", ".join(map("{}: {}".format, columns, row)) for row in rows)
    if result.get("truncated") or len(rows) < len(table["data"]):
        total = f"{'at least ' * bool(result.get('truncated'))}{len(table['data'])}"
        text += f"\n(The first {len(rows)} of {total} rows.)"
    return text
