"""Adds rows to an index, and removes them."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from . import merging, passages, postings, words
from .tables import Tables

TITLE_CHARACTERS = 300
# The server can notice a cancel only between two such groups of passages.
_PASSAGES_AT_ONCE = 256

_ADD_PASSAGES = """
INSERT INTO {index}_passages (place, words, is_html, digest, doc_key, doc_id, spans, terms)
SELECT place, words, is_html, digest, data_agent_internal.search_key(doc_id), doc_id, spans::integer[], terms
FROM unnest($1, $2, $3, $4, $5, $6, $7) AS given (place, words, is_html, digest, doc_id, spans, terms)
RETURNING id
"""
_PASSAGE_TYPES = ("integer[]", "smallint[]", "boolean[]", "bytea[]", "text[]", "text[]", "bytea[]")
# Identical rows have a copy each. The oldest goes, which is also the one that a refresh would remove.
_FIND_PASSAGES = """
SELECT min(id) AS id FROM {index}_passages
WHERE doc_key = data_agent_internal.search_key($1) AND digest = $2 GROUP BY place
"""
_REMOVE_PASSAGES = "DELETE FROM {index}_passages WHERE id = ANY ($1) RETURNING id, words, terms"
_REMOVE_VECTORS = "SELECT data_agent_internal.search_remove_vectors($1, $2)"
_ADD_NEWEST = f"""
INSERT INTO {{index}}_recent SELECT {postings.NEWEST_BUCKET}, nextval('{{index}}_writes'), unnest($1)::jsonb
RETURNING number
"""

# A row's id, title, text and digest, as search_document in sql/internal/060_search.sql gives them.
Document = Sequence[bytes]


def text_of(stored: bytes) -> str:
    """A SQL_ASCII database may hold bytes that are not UTF-8. Each becomes one question mark, so offsets stay right."""
    return stored.decode(errors="surrogateescape").encode(errors="replace").decode()


def follow(prefix: str, language: int, old: Document | None, new: Document | None) -> None:
    """Updates the index for one changed row. It changes nothing that another row's writer needs."""
    tables = Tables(prefix)
    if old:
        remove(
            tables, [row["id"] for row in tables.query(_FIND_PASSAGES, ("text", text_of(old[0])), ("bytea", old[3]))]
        )
    if new:
        for group in _add_passages(tables, language, [new]):
            _add_newest(tables, list(group.values()))


def remove(tables: Tables, ids: list[int]) -> None:
    """Removes these passages, with their postings and vectors."""
    for start in range(0, len(ids), _PASSAGES_AT_ONCE):
        group = ("bigint[]", ids[start : start + _PASSAGES_AT_ONCE])
        removals = [
            postings.of_passage(
                row["id"], dict.fromkeys([*_unpack(row["terms"]), postings.EVERY_PASSAGE], 0), row["words"]
            )
            for row in tables.query(_REMOVE_PASSAGES, group)
        ]
        _add_newest(tables, removals)
        tables.query(_REMOVE_VECTORS, ("text", tables.prefix), group)


class Loader:
    """Adds many rows. Their postings go straight to the blocks, a whole block at a time, so `finish` must follow."""

    def __init__(self, tables: Tables, language: int) -> None:
        self._tables = tables
        self._language = language
        self._block = 0
        self._waiting: dict[str, list[int]] = defaultdict(list)

    def add(self, documents: list[Document]) -> None:
        for group in _add_passages(self._tables, self._language, documents):
            for passage, by_term in group.items():
                if (block := passage >> postings.PASSAGE_TO_BLOCK_SHIFT) != self._block:
                    self.finish()
                    self._block = block
                waiting = self._waiting
                for term, posting in by_term.items():
                    waiting[term].append(posting & postings.IN_BLOCK_MASK)

    def finish(self) -> None:
        merging.add_to_blocks(self._tables, {(term, self._block): each for term, each in self._waiting.items()})
        self._waiting = defaultdict(list)


def _add_newest(tables: Tables, by_passage: list[dict[str, int]]) -> None:
    rows = tables.query(_ADD_NEWEST, ("text[]", [merging.encode(each) for each in by_passage]))
    merging.after_writes(tables, [row["number"] for row in rows])


def _split(documents: list[Document]) -> Iterator[tuple[str, bytes, int, passages.Passage, str]]:
    """Each passage, with its row's id and digest, its place in the row, and the text to index."""
    for doc_id, title, body, digest in documents:
        # A title's words count twice in each of its row's passages.
        opening = (passages.visible(text_of(title))[:TITLE_CHARACTERS] + "\n") * 2 if title else ""
        for place, passage in enumerate(passages.split(text_of(body)) if doc_id else []):
            yield text_of(doc_id), digest, place, passage, opening + passage.text


def _add_passages(tables: Tables, language: int, documents: list[Document]) -> Iterator[dict[int, dict[str, int]]]:
    """Stores the rows' passages. Yields a group at a time, with each passage's postings under its id."""
    pieces = _split(documents)
    while group := list(islice(pieces, _PASSAGES_AT_ONCE)):
        counted = words.count(language, [text for *_, text in group])
        rows = [
            (
                place,
                min(length, postings.MOST_LENGTH),
                passage.is_html,
                digest,
                doc_id,
                _array(passage.spans),
                _pack(counts),
            )
            for (doc_id, digest, place, passage, _), (counts, length) in zip(group, counted, strict=True)
        ]
        stored = tables.query(_ADD_PASSAGES, *zip(_PASSAGE_TYPES, map(list, zip(*rows, strict=True)), strict=True))
        yield {
            row["id"]: postings.of_passage(row["id"], counts | {postings.EVERY_PASSAGE: 1}, length)
            for row, (counts, length) in zip(stored, counted, strict=True)
        }


def _pack(terms: Iterable[str]) -> bytes:
    """These lists are a third of an index, and too short for PostgreSQL to compress. A small window starts quickly."""
    packer = zlib.compressobj(wbits=-9, memLevel=4, strategy=zlib.Z_HUFFMAN_ONLY)
    return packer.compress(" ".join(terms).encode()) + packer.flush()


def _unpack(packed: bytes) -> list[str]:
    return zlib.decompress(packed, wbits=-9).decode().split(" ")


def _array(numbers: list[int]) -> str:
    return "{" + ",".join(map(str, numbers)) + "}"
