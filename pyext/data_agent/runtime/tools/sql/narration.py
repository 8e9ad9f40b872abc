"""A result set as plain text, for answers that no language model writes."""

from ...errors import excerpt
from ...jsontext import Json

MOST_ROWS = 20


def in_words(result: Json) -> str:
    table = result["result_set"]
    columns = [column["name"] for column in table["resultSetMetaData"]["rowType"]]
    rows = [["NULL" if cell is None else excerpt(cell) for cell in row] for row in table["data"][:MOST_ROWS]]
    if not rows:
        return "The query found no rows."
    if len(columns) == 1:
        text = f"{columns[0]}: {', '.join(row[0] for row in rows)}"
    else:
        text = "\n".join(", ".join(map("{}: {}".format, columns, row)) for row in rows)
    if result["truncated"] or len(rows) < len(table["data"]):
        total = f"{'at least ' * result['truncated']}{len(table['data'])}"
        text += f"\n(The first {len(rows)} of {total} rows.)"
    return text
