"""Calls an OpenAI-compatible embeddings endpoint, within the caller's daily limits."""

import asyncio
import time
from typing import Any

import msgspec
from msgspec import Struct

from .. import jsontext
from ..backend.caller import Caller
from ..backend.gateway import privileged
from ..definitions import store
from ..errors import AgentError, excerpt
from ..journal import connection, spending
from ..models.client import Client
from ..models.endpoint import Attempts
from ..models.messages import Usage, count
from ..models.refusals import Refusal

# Bounds for a vector's largest component. It must fit the 16-bit floats of pgvector's halfvec, and a vector of zeros
# has no cosine distance.
_MAX_COMPONENT = 65_000
_MIN_COMPONENT = 1e-6
_BYTES_PER_TOKEN = 4


def is_rate_limit(refusal: Refusal) -> bool:
    """Whether the quota will come back. Groq reports its limit of tokens per minute as 413, with this code."""
    has_code = '"code":"rate_limit_exceeded"' in refusal.error_text
    return refusal.is_rate_limit or (has_code and not refusal.affects_every_run)


def exceeds_whole_quota(refusal: Refusal) -> bool:
    """Whether a rate limit says, in the words of OpenAI and Groq, that a minute's quota is less than this request."""
    return "Request too large" in refusal.error_text


def blames_input(error: AgentError) -> bool:
    """Whether the server rejected what it was sent, so that the same request can never pass."""
    return isinstance(error, Refusal) and error.rejects_request and not is_rate_limit(error)


class _Item(Struct):
    embedding: list[float]
    index: int = 0


class _Reply(Struct):
    data: list[_Item]
    usage: Any = None


class Embedder:
    def __init__(self, client: Client, caller: Caller) -> None:
        self._client = client
        self._caller = caller
        self._limits = privileged(spending.limits_of)(caller)
        model = client.model
        # Stored vectors are valid for one identity. It leaves out the address, so a model can move to another server.
        self.identity = f"{model.model}/{store.digest(msgspec.json.encode(model.options, order='sorted'))}"

    async def embed(self, texts: list[str], seconds: float, dimensions: int) -> list[list[float]]:
        """A vector for each text. `dimensions` is the length of the stored vectors, or 0 if there are none yet."""
        client = self._client
        request = client.model.options | {"model": client.model.model, "input": texts}
        for limit in self._limits:
            journal = await connection.open_journal(self._caller)
            await spending.check(journal, self._caller, limit, client.model.name, client.model.price is not None)
        try:
            async with asyncio.timeout(seconds):
                body = await client.endpoint.post("/embeddings", request, Attempts(time.monotonic() + seconds))
        except TimeoutError:
            raise client.endpoint.failure(f"sent no embeddings within {seconds:.3g} s") from None
        try:
            reply = msgspec.json.decode(jsontext.encode(body), type=_Reply)
        except msgspec.ValidationError:
            raise client.endpoint.failure(f"sent no embeddings: {excerpt(jsontext.dumps(body))}") from None
        await self._charge(texts, reply.usage)
        vectors = [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
        if len(vectors) != len(texts):
            raise client.endpoint.failure(f"sent {len(vectors)} embeddings for {len(texts)} texts")
        for vector in vectors:
            if not _MIN_COMPONENT <= max(map(abs, vector), default=0) <= _MAX_COMPONENT:
                raise client.endpoint.failure("sent an embedding that is empty, all zeros or out of range")
            if len(vector) != (expected := dimensions or len(vectors[0])):
                error = client.endpoint.failure(f"sent an embedding of {len(vector)} dimensions instead of {expected}")
                error.hint = "If the server now runs another model, give its name in the model's definition."
                raise error
        return vectors

    async def _charge(self, texts: list[str], usage: Any) -> None:
        """Adds the tokens to the caller's daily usage. They are estimated if the server does not count them."""
        counted = count(usage.get("total_tokens")) if isinstance(usage, dict) else 0
        tokens = counted or len("".join(texts).encode()) // _BYTES_PER_TOKEN + 1
        cost = self._client.cost(Usage(input=tokens))
        for limit in self._limits:
            await spending.add(await connection.open_journal(self._caller), self._caller, limit, tokens, cost)
