"""Embeds the passages that have no vector."""

import asyncio
import time

from .. import jsontext
from ..backend import spi, sql_call
from ..errors import AgentError, Code
from ..models.refusals import Refusal
from .building import NOTICE_SECONDS
from .embedding import Embedder, blames_input, exceeds_whole_quota, is_rate_limit
from .service import Service
from .vectors import Vectors, extension_schema

BATCH_SIZE = 32
BATCHES_AT_ONCE = 8
BATCH_SECONDS = 600
MIN_TEXT_LENGTH = 200
# Providers count their quotas by the minute.
QUOTA_SECONDS = 60
FIRST_WAIT_SECONDS = 0.5
# A refresh waits for a rate limit until it has stored nothing for this long.
PATIENCE_SECONDS = 600


class Embedding:
    """Embeds the passages that have no vector. Only text that the caller can read goes to the model."""

    def __init__(self, service: Service, embedder: Embedder) -> None:
        extension_schema()
        self._reader = service.reader()
        self._embedder = embedder
        self._vectors = Vectors(service.index, embedder.identity)
        self.embedded = 0
        self.remaining = self._vectors.count_missing()
        self.error: AgentError | None = None
        self._is_stopped = False
        self._stored_at = time.monotonic()
        self._noticed_at = time.monotonic()
        self._shortened = 0

    def run(self, most: int | None) -> None:
        """Embeds up to `most` passages.

        An error would roll back the vectors that were stored, so it is raised only if there are none, and is otherwise
        left in `error`.
        """
        if self._vectors.dimensions:
            self._vectors.remove_orphans()
        after = 0
        while not self._is_stopped and self.embedded != most:
            count = min(BATCH_SIZE * BATCHES_AT_ONCE, most - self.embedded) if most else BATCH_SIZE * BATCHES_AT_ONCE
            if not (passages := self._vectors.missing(after, count)):
                break
            self._report_now_and_then()
            after = passages[-1].id
            hits = self._reader.read(passages)
            texts = [(passage, f"{hit.doc_title}\n{hit.text}".strip() or "(empty)") for passage, hit in hits.items()]
            sql_call.current.run_all(
                [self._embed(texts[start : start + BATCH_SIZE]) for start in range(0, len(texts), BATCH_SIZE)]
            )
        if self.error and not self.embedded:
            raise self.error
        self.remaining = self._vectors.count_missing()
        if self.embedded:
            self._report()

    def _report(self, remark: str = "") -> None:
        cut = f" ({self._shortened:,} shortened for the model)" if self._shortened else ""
        spi.notice(f"embedded {self.embedded:,} passages{cut}; {max(0, self.remaining):,} remain{remark}")

    def _report_now_and_then(self, remark: str = "", silence: float = 0) -> None:
        """`silence` is for how many seconds there will be nothing more to report."""
        if (until := time.monotonic() + silence) > self._noticed_at + NOTICE_SECONDS:
            self._report(remark)
            self._noticed_at = until

    async def _embed(self, batch: list[tuple[int, str]]) -> bool:
        """Returns whether the batch was stored as it is."""
        if self._is_stopped:
            return False
        try:
            vectors = await self._request([text for _, text in batch])
        except AgentError as error:
            await self._recover(batch, error)
            return False
        if not self._vectors.dimensions:
            self._vectors.create(len(vectors[0]))
        self._vectors.store({passage: jsontext.dumps(each) for (passage, _), each in zip(batch, vectors, strict=True)})
        self.embedded += len(batch)
        self.remaining -= len(batch)
        self._stored_at = time.monotonic()
        return True

    async def _request(self, texts: list[str]) -> list[list[float]]:
        """Waits out a rate limit, unless the texts together seem to be more than the quota ever allows."""
        waited = 0.0
        while True:
            try:
                return await self._embedder.embed(texts, BATCH_SECONDS, self._vectors.dimensions)
            except Refusal as refusal:
                if self._is_stopped or not is_rate_limit(refusal):
                    raise
                if len(texts) > 1 and (exceeds_whole_quota(refusal) or waited > QUOTA_SECONDS):
                    raise
                # Where the server names no time, each wait doubles the time waited so far.
                wait = max(refusal.wait, min(max(waited, FIRST_WAIT_SECONDS), QUOTA_SECONDS))
                if time.monotonic() + wait > self._stored_at + PATIENCE_SECONDS:
                    self._stop(refusal)
                    raise
            self._report_now_and_then("; waiting for the model's rate limit", wait)
            await asyncio.sleep(wait)
            waited += wait

    async def _recover(self, batch: list[tuple[int, str]], error: AgentError) -> None:
        """Handles a batch that failed.

        Servers refuse batches and texts that are too long, each in its own words. So a tiny request tests whether the
        server works at all, and if it does, the batch is halved. A vector stays for good, so a single text is shortened
        only if the server rejected the input. After any other failure, it is left for the next refresh.
        """
        if error.code != Code.MODEL or error.affects_every_run:  # Such as a daily limit, or no credit.
            self._stop(error)
        elif not self._is_stopped:
            try:
                await self._request(["test"])
            except AgentError:
                self._stop(error)
        if self._is_stopped:
            return
        passage, text = batch[0]
        if len(batch) > 1:
            await self._embed(batch[: len(batch) // 2])
            await self._embed(batch[len(batch) // 2 :])
        elif blames_input(error) and len(text) > MIN_TEXT_LENGTH:
            if await self._embed([(passage, text[: len(text) * 2 // 3])]):
                self._shortened += 1
        else:
            self.error = error

    def _stop(self, error: AgentError) -> None:
        if not self._is_stopped:
            self._is_stopped, self.error = True, error
