"""Calls an OpenAI-compatible embeddings endpoint."""

import asyncio
import time

import msgspec
from msgspec import Struct

from .. import jsontext
from ..definitions import store
from ..errors import excerpt
from ..models.client import Attempts, Client

# pgvector keeps 16-bit floats at the least, and a vector of zeros has no direction.
_LARGEST = 65_000
_SMALLEST = 1e-6


class _Item(Struct):
    embedding: list[float]
    index: int = 0


class _Reply(Struct):
    data: list[_Item]


class Embedder:
    def __init__(self, client: Client) -> None:
        self._client = client
        model = client.model
        # The address is left out: moving a model to another server keeps its vectors.
        self.identity = f"{model.model}/{store.digest(msgspec.json.encode(model.options, order='sorted'))}"

    async def embed(self, texts: list[str], seconds: float, dimensions: int) -> list[list[float]]:
        """`dimensions` is that of the stored vectors, or 0."""
        client = self._client
        request = client.model.options | {"model": client.model.model, "input": texts, "encoding_format": "float"}
        try:
            async with asyncio.timeout(seconds):
                body = await client.post("/embeddings", request, Attempts(time.monotonic() + seconds))
        except TimeoutError:
            raise client.failure(f"sent no embeddings within {seconds:.3g} s") from None
        try:
            items = msgspec.json.decode(jsontext.encode(body), type=_Reply).data
        except msgspec.ValidationError:
            raise client.failure(f"sent no embeddings: {excerpt(jsontext.dumps(body))}") from None
        vectors = [item.embedding for item in sorted(items, key=lambda item: item.index)]
        if len(vectors) != len(texts):
            raise client.failure(f"sent {len(vectors)} embeddings for {len(texts)} texts")
        for vector in vectors:
            if not _SMALLEST <= max(map(abs, vector), default=0) <= _LARGEST:
                raise client.failure("sent an embedding that is empty, all zeros or out of range")
            if len(vector) != (expected := dimensions or len(vectors[0])):
                error = client.failure(f"sent an embedding of {len(vector)} dimensions instead of {expected}")
                error.hint = "If the server now runs another model, give its name in the model's definition."
                raise error
        return vectors
