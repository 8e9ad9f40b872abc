"""Moves postings from where they are quick to write to where they are quick to read.

A write adds one row to the newest bucket for each passage. Every WRITES_PER_ROUND passages, the writer whose turn it
is sorts that bucket's rows into the other buckets, by term, and merges a few of those into the blocks. So the work
comes in small pieces, and a search has few recent rows to read.

A posting counts wherever it is, and a term may have two rows for one block. So a writer can skip every row that another
transaction is moving, and never waits.
"""

import json
import struct
from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext, suppress

import plpy

from . import postings
from .tables import Tables

WRITES_PER_ROUND = 128
BUCKETS_PER_ROUND = 2

_TAKE_RECENT = """
DELETE FROM {index}_recent WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM {index}_recent WHERE bucket = $1 AND number > $2 FOR UPDATE SKIP LOCKED))
RETURNING postings::text
"""
_ADD_RECENT = (
    "INSERT INTO {index}_recent SELECT bucket, $1, postings::jsonb FROM unnest($2, $3) AS given (bucket, postings)"
)
_TAKE_BLOCKS = """
DELETE FROM {index}_blocks WHERE ctid = ANY (ARRAY(
  SELECT found.ctid FROM unnest($1, $2) AS asked (term, block), LATERAL (
    SELECT ctid FROM {index}_blocks AS b WHERE b.term = asked.term COLLATE "C" AND b.block = asked.block
    FOR UPDATE SKIP LOCKED) AS found))
RETURNING term, block, postings
"""
_ADD_BLOCKS = (
    "INSERT INTO {index}_blocks (term, block, passages, words, postings) SELECT * FROM unnest($1, $2, $3, $4, $5)"
)
_TRANSACTION = """
SELECT pg_current_xact_id()::text AS id, current_setting('transaction_isolation') = 'read committed' AS is_fresh
"""

# The low halves of postings, by term and block.
Blocks = dict[tuple[str, int], list[int]]

# For each index, the transaction and the number of this backend's last round.
_last_rounds: dict[str, tuple[str, int]] = {}


def encode(by_term: dict[str, int]) -> str:
    """A row of recent postings: a JSON object that gives each term's postings as 16 hexadecimal digits apiece."""
    return json.dumps({term: f"{posting:016x}" for term, posting in by_term.items()}, ensure_ascii=False)


def after_writes(tables: Tables, numbers: Iterable[int]) -> None:
    """Does the rounds that fall to the writes with these numbers."""
    for number in numbers:
        if number % WRITES_PER_ROUND == 0:
            first = number // WRITES_PER_ROUND * BUCKETS_PER_ROUND
            _merge(tables, number, [(first + step) % postings.BUCKETS for step in range(BUCKETS_PER_ROUND)])


def merge_all(tables: Tables) -> None:
    _merge(tables, tables.query("SELECT nextval('{index}_writes')")[0]["nextval"], range(postings.BUCKETS))


def _merge(tables: Tables, number: int, buckets: Iterable[int]) -> None:
    """Sorts the newest bucket into the others, and merges these buckets into the blocks."""
    transaction, is_fresh = tables.query(_TRANSACTION)[0].values()
    # A transaction's own deleted rows stay in its way. A long COPY would read them all again in every round.
    earlier, after = _last_rounds.get(tables.prefix, ("", 0))
    _last_rounds[tables.prefix] = transaction, number
    # An older snapshot may show rows that another transaction has moved since. The work is then left to a later round.
    with (
        suppress(plpy.spiexceptions.SerializationFailure),
        nullcontext() if is_fresh else plpy.subtransaction(),
    ):
        _sort_into_buckets(tables, number, after if earlier == transaction else 0)
        for bucket in buckets:
            blocks: Blocks = defaultdict(list)
            for term, digits in _take_recent(tables, bucket, 0).items():
                for block, low_half in struct.iter_unpack(">II", bytes.fromhex(digits)):
                    blocks[term, block].append(low_half)
            add_to_blocks(tables, blocks)


def _take_recent(tables: Tables, bucket: int, after: int) -> dict[str, str]:
    by_term = defaultdict(list)
    for row in tables.query(_TAKE_RECENT, ("smallint", bucket), ("bigint", after)):
        for term, digits in json.loads(row["postings"]).items():
            by_term[term].append(digits)
    return {term: "".join(pieces) for term, pieces in by_term.items()}


def _sort_into_buckets(tables: Tables, number: int, after: int) -> None:
    buckets: dict[int, dict[str, str]] = defaultdict(dict)
    for term, digits in _take_recent(tables, postings.NEWEST_BUCKET, after).items():
        buckets[postings.bucket_of(term)][term] = digits
    rows = [json.dumps(each, ensure_ascii=False) for each in buckets.values()]
    tables.query(_ADD_RECENT, ("bigint", number), ("smallint[]", list(buckets)), ("text[]", rows))


def add_to_blocks(tables: Tables, blocks: Blocks) -> None:
    """Rewrites each of these blocks with the given postings and removals."""
    if not blocks:
        return
    terms, numbers = zip(*blocks, strict=True)
    for row in tables.query(_TAKE_BLOCKS, ("text[]", list(terms)), ("integer[]", list(numbers))):
        blocks[row["term"], row["block"]] += struct.unpack(f"<{len(row['postings']) // 4}I", row["postings"])
    rows = []
    for (term, block), mixed in sorted(blocks.items()):
        added, removals = postings.settle(mixed)
        if kept := sorted(added + removals):
            words = _total_length(added) - _total_length(removals) if term == postings.EVERY_PASSAGE else 0
            rows.append((term, block, len(added) - len(removals), words, struct.pack(f"<{len(kept)}I", *kept)))
    if rows:
        types = ("text[]", "integer[]", "integer[]", "integer[]", "bytea[]")
        tables.query(_ADD_BLOCKS, *zip(types, map(list, zip(*rows, strict=True)), strict=True))


def _total_length(found: list[int]) -> int:
    return sum(each & postings.MOST_LENGTH for each in found)
