"""A posting says that a passage holds a term. It is one integer, so that a sorted list is in the order of the passages.

From its highest bits to its lowest, it holds the passage's id, how often the term occurs, and the passage's length.
A count of 0 makes it a *removal*, which cancels that passage's posting wherever the two meet.

Passages with consecutive ids form *blocks*. The postings of one block differ only in their low 32 bits, and the table
of blocks stores only those.
"""

import zlib
from collections.abc import Sequence

LENGTH_BITS = 11
COUNT_BITS = 7
PASSAGE_SHIFT = LENGTH_BITS + COUNT_BITS
BLOCK_SHIFT = 32
MOST_LENGTH = (1 << LENGTH_BITS) - 1
MOST_COUNT = (1 << COUNT_BITS) - 1
COUNT_MASK = MOST_COUNT << LENGTH_BITS
IN_BLOCK_MASK = (1 << BLOCK_SHIFT) - 1
# Turns a passage's id into its block's number.
PASSAGE_TO_BLOCK_SHIFT = BLOCK_SHIFT - PASSAGE_SHIFT

# Every passage holds this term, so its postings give the number of passages and their total length.
EVERY_PASSAGE = ""

# Recent postings are stored in this many buckets, by term.
BUCKETS = 128


def bucket_of(term: str) -> int:
    return zlib.crc32(term.encode()) % BUCKETS


def without_count(passage: int, length: int) -> int:
    """What all of a passage's postings have in common."""
    return passage << PASSAGE_SHIFT | length


def capped(counts: dict[str, int]) -> dict[str, int]:
    """BM25 hardly tells larger counts apart."""
    if max(counts.values()) <= MOST_COUNT:
        return counts
    return {term: min(count, MOST_COUNT) for term, count in counts.items()}


def settle(postings: Sequence[int]) -> tuple[list[int], list[int]]:
    """One term's postings and its removals, without those that cancel each other."""
    added = [each for each in postings if each & COUNT_MASK]
    if len(added) == len(postings):
        return added, []
    removals = {each >> PASSAGE_SHIFT: each for each in postings if not each & COUNT_MASK}
    kept = [each for each in added if removals.pop(each >> PASSAGE_SHIFT, None) is None]
    return kept, list(removals.values())
