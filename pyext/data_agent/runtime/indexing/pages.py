"""Reads the visible text of HTML, and remembers where each piece of it came from."""

import re
from array import array
from bisect import bisect_left, bisect_right

from . import markup

# What may stand between two pieces of text, from the weakest to the strongest.
_GAPS = (b"", b" ", b" | ", b"\n", b"\n\n")
_NONE, _SPACE, _CELL, _LINE, _PARAGRAPH = range(5)
_PIECE = rf"(?a)({markup.ENTITY})|(\s+)|&|[^\s&]++(?: [^\s&]++)*+"
# The parser sees the source with one character for each byte and on one line, so its column is a place in bytes. It
# sees no & either, since entities are pieces of their own. A backslash may escape an attribute's quotes in JSON.
_MASKED = b"<&\x1c\x1d\x1e\x1f" + bytes(range(128, 256))
_MASK = bytes.maketrans(b"\n\\" + _MASKED, b"  " + b"?" * len(_MASKED))


class Page:
    """`text` is what a reader sees, in UTF-8. `headings` and `tables` are places in it, as an Outline takes them."""

    def __init__(self, source: str) -> None:
        self.text = bytearray()
        self.headings: list[tuple[int, int]] = []
        self.tables: list[tuple[int, int, int]] = []
        self._source = source.encode().decode("latin-1")
        # For each piece of text: where it starts and ends in `text`, and where in the source.
        self._starts, self._ends, self._source_starts, self._source_ends = (array("q") for _ in range(4))
        self._tag_gap = self._space_gap = _NONE
        self._in_markdown_row = False
        self._heading: int | None = None
        self._open_tables: list[_Table] = []
        # For each name, the elements that are open, with the number of pieces before those that are hidden.
        self._open: dict[str, list[int | None]] = {}
        self._parse()

    def source_range(self, start: int, end: int) -> tuple[int, int]:
        """The bytes of the source that show this part of the text. They neither start nor end inside markup."""
        first, last = bisect_right(self._ends, start), bisect_left(self._starts, end) - 1
        if first > last:
            return 0, 0
        return self._in_source(first, start), self._in_source(last, end)

    def _in_source(self, piece: int, place: int) -> int:
        start, end = self._source_starts[piece], self._source_ends[piece]
        into = max(0, place - self._starts[piece])
        is_whole = place >= self._ends[piece] or (into and self._source[start] == "&")
        return end if is_whole else start + into

    def _parse(self) -> None:
        # The import takes milliseconds, which a writer of plain text should not pay.
        from html.parser import HTMLParser

        masked = bytearray(self._source.encode("latin-1").translate(_MASK))
        for place in markup.tag_starts(self._source):
            masked[place] = ord("<")
        parser = HTMLParser()
        vars(parser).update(
            handle_starttag=self._start,
            handle_endtag=self._end,
            handle_data=lambda data: self._data(parser.getpos()[1], len(data)),
            # Newer versions of Python read the tags inside other elements as text too, such as those in <title>.
            CDATA_CONTENT_ELEMENTS=("script", "style"),
            RCDATA_CONTENT_ELEMENTS=(),
        )
        parser.feed(masked.decode())
        parser.close()
        while self._open_tables:
            self._end_table()

    def _start(self, name: str, attributes: list[tuple[str, str | None]]) -> None:
        is_hidden = name in markup.UNSEEN or any(
            key == "hidden" or (key == "style" and "display:none" in (value or "").lower().replace(" ", ""))
            for key, value in attributes
        )
        if is_hidden or self._open.get(name):
            self._open.setdefault(name, []).append(len(self._starts) if is_hidden else None)
        self._separate(name)
        if name in markup.HEADINGS:
            self._heading = len(self._starts)
        elif name == "table":
            self._open_tables.append(_Table(len(self._starts)))
        elif self._open_tables:
            self._open_tables[-1].note(name, len(self._starts))

    def _end(self, name: str) -> None:
        # A hidden element is dropped only at its end tag, so that an unclosed one cannot hide the other columns.
        if self._open.get(name) and (pieces := self._open[name].pop()) is not None:
            self._keep_only(pieces)
        self._separate(name)
        if name in markup.HEADINGS and self._heading is not None:
            if self._heading < len(self._starts):
                self.headings.append((self._starts[self._heading], len(self.text)))
            self._heading = None
        elif name == "table" and self._open_tables:
            self._end_table()

    def _end_table(self) -> None:
        table = self._open_tables.pop()
        if table.has_header and table.first_row < table.second_row < len(self._starts):
            self.tables.append((self._starts[table.first_row], self._ends[table.second_row - 1], len(self.text)))

    def _keep_only(self, pieces: int) -> None:
        for places in (self._starts, self._ends, self._source_starts, self._source_ends):
            del places[pieces:]
        end = self._ends[-1] if self._ends else 0
        if end < len(self.text):
            # The gap before the hidden text must still separate what comes before it from what follows.
            self._tag_gap = max(self._tag_gap, _LINE if self.text[end] == ord("\n") else _SPACE)
        del self.text[end:]
        for found in (self.headings, self.tables):
            while found and found[-1][-1] > end:
                found.pop()

    def _separate(self, name: str) -> None:
        if name in markup.INLINE:
            return
        if name in markup.PARAGRAPHS:
            gap = _PARAGRAPH
        elif name in markup.LINES and not (name == "br" and self._in_markdown_row):
            gap = _LINE
        else:
            gap = _CELL if name in markup.CELLS else _SPACE
        self._tag_gap = max(self._tag_gap, gap)

    def _data(self, start: int, size: int) -> None:
        for found in re.compile(_PIECE).finditer(self._source, start, start + size):
            shown = markup.decode(found[1]) if found[1] else found[2]
            if shown is None:
                self._add(found[0].encode("latin-1"), *found.span())
            elif shown.strip():
                self._add(shown.encode(), *found.span())
            elif shown:
                # Line breaks are kept, because the text may be Markdown or have columns of plain text.
                self._space_gap = max(self._space_gap, (_SPACE, _LINE, _PARAGRAPH)[min(shown.count("\n"), 2)])

    def _add(self, piece: bytes, start: int, end: int) -> None:
        gap = self._tag_gap if self._tag_gap > _SPACE else max(self._tag_gap, self._space_gap)
        self._tag_gap = self._space_gap = _NONE
        if gap >= _LINE or not self.text:
            self._in_markdown_row = piece.startswith(b"|")
        if self.text:
            self.text += _GAPS[gap]
        self._starts.append(len(self.text))
        self.text += piece
        self._ends.append(len(self.text))
        self._source_starts.append(start)
        self._source_ends.append(end)


class _Table:
    """A table that is being read. Its first row is its header if it has <th> or stands in <thead>."""

    def __init__(self, pieces: int) -> None:
        # These count the pieces of text before each row.
        self.first_row = self.second_row = pieces
        self.has_header = False
        self._rows = 0

    def note(self, name: str, pieces: int) -> None:
        if name == "tr":
            self._rows += 1
            if self._rows == 2:
                self.second_row = pieces
        elif name in ("th", "thead") and self._rows < 2:
            self.has_header = True
