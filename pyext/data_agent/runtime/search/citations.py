"""Turns the [cite:ID] marks in an answer into annotations that point at retrieved passages."""

import re
from contextlib import suppress

import msgspec
from msgspec import Struct

from .. import jsontext
from ..definitions import store
from ..errors import excerpt
from ..models.messages import Reply, Result

INSTRUCTION = (
    "After each statement that rests on a search result, write [cite:ID] with that result's id. "
    "Cite nothing else, and leave the marks out of an answer that must be JSON."
)
MOST_WARNINGS = 10
_MARK = re.compile(r" ?\[cite:([^\[\]]{0,400})\]", re.IGNORECASE)


class SearchResult(Struct):
    id: str
    doc_id: str
    doc_title: str
    text: str

    @classmethod
    def of(cls, doc_id: str, doc_title: str, text: str) -> "SearchResult":
        """A passage has the same id in every call, so a later turn can still cite it."""
        return cls(store.digest(jsontext.encode([doc_id, doc_title, text]))[:10], doc_id, doc_title, text)


class Found(Struct, omit_defaults=True):
    search_results: list[SearchResult]
    warnings: list[str] = []


def found_in(results: list[Result]) -> list[Found]:
    found = []
    for result in results:
        with suppress(msgspec.ValidationError):  # Another kind of tool's result.
            found += [msgspec.convert(result.value, Found)] if result.ok else []
    return found


def quoted(result: SearchResult) -> str:
    """The passage with its mark. Marks in a document's own text are disarmed."""
    source = f'From "{result.doc_title}"' if result.doc_title else f"From document {result.doc_id}"
    return re.sub(r"(?i)\[(?=cite:)", "[ ", f'{source}: "{result.text}"') + f"[cite:{result.id}]"


def annotate(reply: Reply, found: list[Found], warnings: list[str]) -> None:
    retrieved = {result.id: result for each in found for result in each.search_results}
    pieces = _MARK.split(reply.text)
    invented: dict[str, None] = {}
    offset = 0
    for text, mark in zip(pieces[::2], pieces[1::2], strict=False):
        offset += len(text)
        for cited in dict.fromkeys(re.findall(r"[^\s,;]+", mark.lower().replace("cite:", " "))):
            if result := retrieved.get(cited):
                fields = {"doc_id": result.doc_id, "doc_title": result.doc_title, "text": result.text}
                reply.annotations.append(
                    {"type": "cortex_search_citation", "index": offset, "search_result_id": result.id} | fields
                )
            else:
                invented[excerpt(cited, 40)] = None
    reply.text = "".join(pieces[::2])
    warnings += (
        f'The answer cited "{cited}", which no search returned. The reference was dropped.'
        for cited in list(invented)[:MOST_WARNINGS]
    )
