"""Cuts a row's text into passages. The index keeps only their places, from which `render` makes their text again."""

import re
from collections.abc import Iterator

from . import markup
from .outline import Outline, Range, character_start
from .pages import Page

# 2,000 bytes is about what small embedding models read. A page of text is still better found whole.
_LONGEST = 2000
_LONGEST_WHOLE = 3000
# The best places to cut come first: after a paragraph, a sentence, a word. Stored embeddings are kept only for passages
# that stay the same, so a change to these or to the sizes makes every service embed its long texts again.
_ENDINGS = (r"(?s).*\n\r?\n", r"(?as).*(?:[.!?]\s|\n|。)", r"(?as).*\s")
_ENDINGS_IN_TABLE = (_ENDINGS[0], r"(?s).*\n", *_ENDINGS[1:])


class Passage:
    """`spans` are pairs of a start, from 1, and a size, in the UTF-8 bytes of the row's text.

    The last pair is the passage's own text. Before it may come its section's heading and its table's header.
    """

    __slots__ = ("is_html", "spans", "text")

    def __init__(self, ranges: list[Range], is_html: bool, text: str) -> None:
        self.spans = [number for start, end in ranges for number in (start + 1, end - start)]
        self.is_html = is_html
        self.text = text


def split(body: str) -> list[Passage]:
    """The passages of a row's text. There is always at least one."""
    source = body.encode()
    page = Page(body) if markup.is_html(body) else None
    is_html = page is not None
    text = bytes(page.text) if page else source
    if len(text) <= _LONGEST_WHOLE:
        return [Passage([(0, len(source))], is_html, text.decode() if page else body)]
    outline = Outline(text, page.headings, page.tables) if page else Outline(text, [], [])
    passages = []
    for own in _cuts(text, outline):
        ranges = [*outline.context(own[0]), own]
        if page:
            ranges = [page.source_range(*each) for each in ranges]
        pieces = [source[start:end].decode() for start, end in ranges]
        passages.append(Passage(ranges, is_html, render(pieces, is_html)))
    return passages


def render(pieces: list[str], is_html: bool) -> str:
    """A passage's text, from what its spans cut out of the row."""
    return "\n".join([Page(piece).text.decode() for piece in pieces] if is_html else pieces)


def visible(text: str) -> str:
    """What a reader sees of a text that may be HTML."""
    return render([text], markup.is_html(text))


def _cuts(text: bytes, outline: Outline) -> Iterator[Range]:
    """Ranges of about equal size that cover the text."""
    start = 0
    while (rest := len(text) - start) > _LONGEST:
        end = character_start(text, start + min(_LONGEST, rest // (rest // _LONGEST + 1) + _LONGEST // 8))
        most = text[start:end].decode()
        for ending in _ENDINGS_IN_TABLE if outline.header_at(end) else _ENDINGS:
            if found := re.compile(ending).match(most, len(most) // 2):
                end = start + len(most[: found.end()].encode())
                break
        yield start, end
        start = end
    yield start, len(text)
