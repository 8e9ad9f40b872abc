"""Reads the postings of a query's terms."""

from functools import cached_property

from ..backend import spi
from ..indexing import postings
from .arrays import Integers, from_bigints, np
from .index import Index

# A term with up to this many postings is read whole at once. A longer one is read only as far as it is needed.
SHORT_TERM = 4096


class Term:
    """`passages` is the number of passages that hold the term."""

    def __init__(self, index: Index, row: spi.Row) -> None:
        self._index = index
        self.text: str = row["term"]
        self.passages: int = row["passages"]
        self._stored_words: int = row["words"]
        self.is_short = self.passages <= SHORT_TERM and self.text != postings.EVERY_PASSAGE
        self._row = row
        self._recent = from_bigints(row["recent"])
        if len(self._recent):
            self.passages += int(self._signs.sum())

    @cached_property
    def _signs(self) -> Integers:
        """For each recent posting, 1 if it adds a passage and -1 if it removes one."""
        return np.where(self._recent & postings.COUNT_MASK, 1, -1)

    @property
    def words(self) -> int:
        """The total length of the passages. It is known only for the term that every passage holds."""
        recent = (self._signs * (self._recent & postings.MOST_LENGTH)).sum() if len(self._recent) else 0
        return self._stored_words + int(recent)

    def read(self, near: Integers | None = None) -> Integers:
        """Its postings in order, one for each passage. It may leave out those that are not of the sorted `near`."""
        row = self._row if self.is_short else self._index.blocks(self.text, None if near is None else _blocks_of(near))
        blocks = np.frombuffer(row["sizes"] or b"", ">i4").astype(np.int64)
        found = (blocks[::2] << postings.BLOCK_SHIFT).repeat(blocks[1::2] >> 2)
        found |= np.frombuffer(row["postings"] or b"", "<u4")
        if len(self._recent):
            found = np.concatenate((found, self._recent))
        found.sort(kind="stable")  # This kind takes one pass if they are in order already.
        if not len(self._recent) and not row["has_removals"]:
            return found
        # A removal sorts just before the posting that it cancels. A posting is here twice if a writer has merged it
        # into a block since the recent ones were read.
        ids = found >> postings.PASSAGE_SHIFT
        is_kept = (found & postings.COUNT_MASK).astype(np.bool_)
        is_kept[1:] &= ids[1:] != ids[:-1]
        return found if is_kept.all() else found[is_kept]


def _blocks_of(ids: Integers) -> list[int]:
    """The numbers of the blocks that these sorted passages are in."""
    blocks = ids >> postings.PASSAGE_TO_BLOCK_SHIFT
    numbers: list[int] = blocks[:1].tolist() + blocks[1:][blocks[1:] != blocks[:-1]].tolist()
    return numbers


def look_up(index: Index, texts: list[str]) -> tuple[Term, list[Term]]:
    """The term that every passage holds, and these terms in alphabetical order."""
    every, *terms = (Term(index, row) for row in index.terms([postings.EVERY_PASSAGE, *sorted(texts)], SHORT_TERM))
    return every, terms
