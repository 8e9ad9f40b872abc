"""Adds rows to an index, and removes them."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from . import merging, passages, postings, words
from .tables import Tables, Typed

TITLE_CHARACTERS = 300
# The server can notice a cancel only between two such groups of passages.
_ANALYSED_AT_ONCE = 256

_ADD_PASSAGE = """
INSERT INTO {index}_passages (place, words, is_html, digest, doc_key, doc_id, spans, terms)
VALUES ($1, $2, $3, $4, data_agent_internal.search_key($5), $5, $6, $7) RETURNING id, words
"""
# A statement locks its main table before those in WITH. Everyone locks the passages first, or a writer could deadlock
# with search_protect, so both inserts are in WITH.
_ADD_PASSAGE_TO_NEWEST = f"""
WITH added AS ({_ADD_PASSAGE}),
noted AS (INSERT INTO {{index}}_newest (passage, words, counts) SELECT id, words, $8 FROM added RETURNING number)
SELECT number FROM noted
"""
# Identical rows have a copy each. The oldest goes, which is also the one that a refresh would remove.
_FIND_PASSAGES = """
SELECT min(id) AS id FROM {index}_passages
WHERE doc_key = data_agent_internal.search_key($1) AND digest = $2 GROUP BY place
"""
_REMOVE_PASSAGE = "DELETE FROM {index}_passages WHERE id = $1 RETURNING words, terms"
_ADD_REMOVAL = "INSERT INTO {index}_newest (passage, words, counts) VALUES ($1, $2, $3) RETURNING number"
_REMOVE_VECTORS = "SELECT data_agent_internal.search_remove_vectors($1, $2)"

# A row's id, title, text and digest, as search_document in sql/internal/060_search.sql gives them.
Document = Sequence[bytes]

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def text_of(stored: bytes) -> str:
    """A SQL_ASCII database may hold bytes that are not UTF-8. Each becomes one question mark, so offsets stay right."""
    return stored.decode(errors="surrogateescape").encode(errors="replace").decode()


def follow(prefix: str, language: int, old: Document | None, new: Document | None) -> None:
    """Updates the index for one changed row. It changes nothing that another row's writer needs."""
    tables = Tables(prefix)
    if old:
        found = tables.query(_FIND_PASSAGES, ("text", text_of(old[0])), ("bytea", old[3]))
        remove(tables, [row["id"] for row in found])
    if new:
        for values, counts in _analyse(language, [new]):
            added = tables.query(_ADD_PASSAGE_TO_NEWEST, *values, ("jsonb", _to_json(counts)))
            merging.after_write(tables, added[0]["number"])


def remove(tables: Tables, ids: list[int]) -> None:
    """Removes these passages, with their postings and vectors."""
    for passage in ids:
        for gone in tables.query(_REMOVE_PASSAGE, ("bigint", passage)):
            counts = _to_json(dict.fromkeys(_unpack(gone["terms"]), 0))
            added = tables.query(_ADD_REMOVAL, ("bigint", passage), ("smallint", gone["words"]), ("jsonb", counts))
            merging.after_write(tables, added[0]["number"])
    tables.query(_REMOVE_VECTORS, ("text", tables.prefix), ("bigint[]", ids))


class Loader:
    """Adds many rows. Their postings go straight to the blocks, a whole block at a time, so `finish` must follow."""

    def __init__(self, tables: Tables, language: int) -> None:
        self._tables = tables
        self._language = language
        self._block = 0
        self._waiting: dict[str, list[int]] = defaultdict(list)

    def add(self, documents: list[Document]) -> None:
        for values, counts in _analyse(self._language, documents):
            added = self._tables.query(_ADD_PASSAGE, *values)[0]
            shared = postings.without_count(added["id"], added["words"])
            if (block := shared >> postings.BLOCK_SHIFT) != self._block:
                self.finish()
                self._block = block
            low_half, waiting = shared & postings.IN_BLOCK_MASK, self._waiting
            for term, count in counts.items():
                waiting[term].append(low_half | count << postings.LENGTH_BITS)

    def finish(self) -> None:
        merging.add_to_blocks(self._tables, {(term, self._block): each for term, each in self._waiting.items()})
        self._waiting = defaultdict(list)


def _split(documents: list[Document]) -> Iterator[tuple[Document, int, passages.Passage, str]]:
    """Each passage, with its row, its place in the row, and the text to index."""
    for document in documents:
        doc_id, title, body, _ = document
        # A title's words count twice in each of its row's passages.
        opening = (passages.visible(text_of(title))[:TITLE_CHARACTERS] + "\n") * 2
        for place, passage in enumerate(passages.split(text_of(body)) if doc_id else []):
            yield document, place, passage, opening + passage.text


def _analyse(language: int, documents: list[Document]) -> Iterator[tuple[list[Typed], dict[str, int]]]:
    """For each passage, the arguments of _ADD_PASSAGE, and its terms with their counts."""
    pieces = _split(documents)
    while group := list(islice(pieces, _ANALYSED_AT_ONCE)):
        counted = words.count(language, [text for *_, text in group])
        for ((doc_id, _, _, digest), place, passage, _), (counts, length) in zip(group, counted, strict=True):
            counts[postings.EVERY_PASSAGE] = 1
            values: list[Typed] = [
                ("integer", place),
                ("smallint", min(length, postings.MOST_LENGTH)),
                ("boolean", passage.is_html),
                ("bytea", digest),
                ("text", text_of(doc_id)),
                ("integer[]", passage.spans),
                ("bytea", _pack(counts)),
            ]
            yield values, postings.capped(counts)


def _pack(terms: Iterable[str]) -> bytes:
    """These lists are a third of an index, and too short for PostgreSQL to compress. A small window starts quickly."""
    packer = zlib.compressobj(wbits=-9, memLevel=4, strategy=zlib.Z_HUFFMAN_ONLY)
    return packer.compress(" ".join(terms).encode()) + packer.flush()


def _unpack(packed: bytes) -> list[str]:
    return zlib.decompress(packed, wbits=-9).decode().split(" ")
