"""Where a text's headings and tables are, so that a passage can carry the ones that it stands under."""

import re
from bisect import bisect_right

# A start, from 0, and an end, both in bytes.
Range = tuple[int, int]

_LONGEST_HEADING = 200
_LONGEST_HEADER = 800
# Besides ASCII, it knows the bytes of a byte order mark and of a no-break space, which editors leave behind.
_MARKDOWN = rb"""(?mx)
    ^(?:\xef\xbb\xbf)?\ {0,3}(?:
      (?P<fence>```|~~~) (?s:.*?) (?:\n\ {0,3}(?P=fence)|\Z)
    | (?P<heading>\#{1,6}(?:[ \t]|\xc2\xa0)++\S[^\r\n]*+)
    | (?P<header>(?=[^\n|]*+\|)[^\n]++\n (?=[^\n|]*+\|)(?=[^\n-]*+-)(?:[-|: \t]|\xc2\xa0)++)
      \r?$ (?:\n[^\n|]*+\|[^\n]*+)*+
    | (?<![^\r\n]\n)(?<![^\n]\r\n)(?P<underlined>[\w\x80-\xff][^\r\n]*+) \r?\n(?:={3,}+|-{3,}+)[ \t\r]*+$
    )
"""


def character_start(text: bytes, place: int) -> int:
    """The nearest place, at or before this one, that is not inside a UTF-8 character."""
    while place < len(text) and text[place] & 0xC0 == 0x80:
        place -= 1
    return place


class Outline:
    def __init__(self, text: bytes, headings: list[Range], tables: list[tuple[int, int, int]]) -> None:
        """Adds Markdown's headings and tables to those given. A table is its start, its header's end and its end."""
        self._text = text
        self._headings = list(headings)
        self._tables = list(tables)
        for found in re.finditer(_MARKDOWN, text) if any(sign in text for sign in (b"#", b"|", b"---", b"===")) else ():
            if found["header"]:
                self._tables.append((*found.span("header"), found.end()))
            elif not found["fence"]:
                self._headings.append(found.span("heading" if found["heading"] else "underlined"))
        self._headings.sort()
        self._tables.sort()

    def header_at(self, place: int) -> Range | None:
        """The header of the table that goes on at this place."""
        index = bisect_right(self._tables, (place,))
        return self._tables[index - 1][:2] if index and place < self._tables[index - 1][2] else None

    def context(self, start: int) -> list[Range]:
        """The heading and the header that a passage lacks if it starts here."""
        ranges = []
        index = bisect_right(self._headings, (start,))
        starts_section = index < len(self._headings) and self._is_next(start, self._headings[index][0])
        if index and not starts_section:
            ranges.append(self._clip(self._headings[index - 1], start, _LONGEST_HEADING))
        if header := self.header_at(start):
            ranges.append(self._clip(header, start, _LONGEST_HEADER))
        return ranges

    def _is_next(self, start: int, place: int) -> bool:
        return place - start < _LONGEST_HEADING and not self._text[start:place].strip()

    def _clip(self, whole: Range, before: int, longest: int) -> Range:
        start, end = whole
        return start, character_start(self._text, min(end, before, start + longest))
