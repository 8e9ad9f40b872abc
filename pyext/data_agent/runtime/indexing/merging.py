"""Moves postings from where they are quick to write to where they are quick to read.

A write adds one row to the table `newest` for each passage. Every WRITES_PER_ROUND passages, the writer whose turn it
is sorts those rows' postings by term into the buckets of the table `recent`, and merges a few buckets into the blocks.
That is a *round*. So the work comes in small pieces, and a search has few rows to read beside the blocks.

A posting counts wherever it is, and a term may have two rows for one block. So a writer can skip every row that another
transaction is moving, and never waits.
"""

import json
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import plpy

from . import postings
from .tables import Tables

WRITES_PER_ROUND = 128
BUCKETS_PER_ROUND = 2
# If earlier rounds have left rows behind, one writer does not have to sort them all.
_MOST_SORTED = 8 * WRITES_PER_ROUND

_TAKE_NEWEST = """
DELETE FROM {index}_newest WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM {index}_newest WHERE number > $1 ORDER BY number LIMIT $2 FOR UPDATE SKIP LOCKED))
RETURNING number, passage, words, counts::text
"""
_TAKE_RECENT = """
DELETE FROM {index}_recent WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM {index}_recent WHERE bucket = $1 FOR UPDATE SKIP LOCKED))
RETURNING postings::text
"""
_ADD_RECENT = "INSERT INTO {index}_recent SELECT unnest($1), unnest($2)::jsonb"
# Takes the rows of the blocks $2 of the terms $1, which are about to get $3 more bytes. Rewriting a large row for a few
# removals would write most of the index again and again. So it stays, and the changes gather in a second row until
# they are an eighth of its size.
_TAKE_BLOCKS = """
DELETE FROM {index}_blocks WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM {index}_blocks WHERE ctid = ANY (ARRAY(
    SELECT found.ctid FROM unnest($1, $2, $3) AS asked (term, block, size), LATERAL (
      SELECT ctid, length(postings) AS size, sum(length(postings)) OVER () AS total FROM {index}_blocks AS b
      WHERE b.term = asked.term COLLATE "C" AND b.block = asked.block) AS found
    WHERE found.size <= 256 + 8 * (asked.size + total - found.size)))
  FOR UPDATE SKIP LOCKED))
RETURNING term, block, postings
"""
_ADD_BLOCKS = (
    "INSERT INTO {index}_blocks (term, block, passages, words, postings) SELECT * FROM unnest($1, $2, $3, $4, $5)"
)
_TRANSACTION = """
SELECT pg_current_xact_id()::text AS id, current_setting('transaction_isolation') <> 'read committed' AS keeps_snapshot
"""

# The low halves of postings, by term and block.
Blocks = dict[tuple[str, int], list[int]]

# For each index, the transaction of this backend's last round, and the number of the last write that it dealt with.
_last_rounds: dict[str, tuple[str, int]] = {}


def after_write(tables: Tables, number: int) -> None:
    """Does a round if one falls to the write with this number."""
    if number % WRITES_PER_ROUND:
        return
    transaction, keeps_snapshot = tables.query(_TRANSACTION)[0].values()
    # A transaction's own deleted rows stay in its way. A long COPY would read them all again in every round.
    earlier, after = _last_rounds.get(tables.prefix, ("", 0))
    last = None
    with _unless_moved(keeps_snapshot):
        last = _sort_into_buckets(tables, after if earlier == transaction else 0)
    _last_rounds[tables.prefix] = transaction, last or number
    first = number // WRITES_PER_ROUND * BUCKETS_PER_ROUND
    for bucket in range(first, first + BUCKETS_PER_ROUND):
        with _unless_moved(keeps_snapshot):
            _merge_bucket(tables, bucket % postings.BUCKETS)


def merge_all(tables: Tables) -> None:
    """Merges every posting into the blocks, except those that another transaction is moving."""
    with _unless_moved(tables.query(_TRANSACTION)[0]["keeps_snapshot"]):
        # Writers go on meanwhile, and may well be quicker than this loop. So it stops at the present write.
        present = tables.query("SELECT last_value FROM {index}_writes")[0]["last_value"]
        last: int | None = 0
        while last is not None and last < present:
            last = _sort_into_buckets(tables, last)
        for bucket in range(postings.BUCKETS):
            _merge_bucket(tables, bucket)


@contextmanager
def _unless_moved(keeps_snapshot: bool) -> Iterator[None]:
    """An older snapshot may show rows that another transaction has moved since. The work is then left for later."""
    with suppress(plpy.spiexceptions.SerializationFailure), plpy.subtransaction() if keeps_snapshot else nullcontext():
        yield


def _sort_into_buckets(tables: Tables, after: int) -> int | None:
    """Takes some of the writes after this one. Returns the number of the last, or None if there were none."""
    by_term = defaultdict(list)
    taken = tables.query(_TAKE_NEWEST, ("bigint", after), ("integer", _MOST_SORTED))
    for row in taken:
        shared = postings.without_count(row["passage"], row["words"])
        for term, count in json.loads(row["counts"]).items():
            by_term[term].append(shared | count << postings.LENGTH_BITS)
    buckets: dict[int, dict[str, str]] = defaultdict(dict)
    for term, found in by_term.items():
        buckets[postings.bucket_of(term)][term] = struct.pack(f">{len(found)}Q", *found).hex()
    rows = [json.dumps(each, ensure_ascii=False) for each in buckets.values()]
    tables.query(_ADD_RECENT, ("smallint[]", list(buckets)), ("text[]", rows))
    return max((row["number"] for row in taken), default=None)


def _merge_bucket(tables: Tables, bucket: int) -> None:
    blocks: Blocks = defaultdict(list)
    for row in tables.query(_TAKE_RECENT, ("smallint", bucket)):
        for term, digits in json.loads(row["postings"]).items():
            for block, low_half in struct.iter_unpack(">II", bytes.fromhex(digits)):
                blocks[term, block].append(low_half)
    add_to_blocks(tables, blocks)


def add_to_blocks(tables: Tables, blocks: Blocks) -> None:
    """Stores these postings and removals in their blocks."""
    if not blocks:
        return
    terms, numbers = zip(*blocks, strict=True)
    sizes = [4 * len(each) for each in blocks.values()]
    for row in tables.query(_TAKE_BLOCKS, ("text[]", list(terms)), ("integer[]", list(numbers)), ("integer[]", sizes)):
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
