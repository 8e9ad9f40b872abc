"""Printing. Text from models and tables stays text: no markup is read, and no control character gets through."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

# C0 and C1 controls except tab and newline, and the characters that reorder text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(value: object, style: str = "") -> Text:
    if isinstance(value, datetime):
        value = value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    text = "" if value is None else str(value).replace("\r\n", "\n")
    return Text(_CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text), style)


def say(value: object = "", style: str = "") -> None:
    out.print(plain(value, style), soft_wrap=True)


def note(value: object, style: str = "dim") -> None:
    """Progress and errors, kept out of what a pipe reads."""
    err.print(plain(value, style), soft_wrap=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        grid.add_column(plain(column), overflow="fold")
    for row in rows:
        grid.add_row(*map(plain, row))
    out.print(grid)
