"""Calls a model's endpoint: keys, bounded retries, and errors that quote the provider."""

import asyncio
import random
import re
import time
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from .. import jsontext, limits
from ..definitions.model import Model
from ..errors import AgentError, Code, excerpt
from ..jsontext import Json
from . import anthropic, http, keys, openai, responses
from .messages import Exchange, Provider, Reply, Usage
from .throttle import Throttle

PROVIDERS: dict[str, Provider] = {"openai": openai, "anthropic": anthropic}
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 8
# Anything shorter is a placeholder for a local server, and masking it would mangle answers.
SHORTEST_SECRET = 8

# The models that have told this backend to use the Responses format.
_moved: set[str] = set()


class Attempts:
    """One call's deadline on the monotonic clock, and how many requests it took."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self.count = 0


class Client:
    """Lives for one SQL call, so a rotated key is read by the next."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.source = f"{model.name}/{model.model}/{model.endpoint_token[:8]}"
        self._base = urlsplit(model.base_url)
        wants_responses = self._base.path.endswith(responses.PATH) or self.source in _moved
        self._provider: Provider = responses if wants_responses else PROVIDERS[model.provider]
        self._throttle = Throttle(model.max_concurrency)
        self._key = keys.read(model)

    async def complete(self, exchange: Exchange, attempts: Attempts) -> tuple[Reply, Usage]:
        provider = self._provider
        request = {"model": self.model.model} | provider.request(exchange, self.source, self.model.options)
        while True:
            try:
                body = await self.post(provider.PATH, request, attempts)
                break
            except AgentError as error:
                # OpenAI's recent models take tools only in its newer format.
                if provider.PATH == openai.PATH and "v1/responses" in error.message:
                    _moved.add(self.source)
                    self._provider = responses
                    return await self.complete(exchange, attempts)
                # Some reasoning models refuse a forced tool. The engine enforces the choice anyway.
                unforced = re.search("tool.choice", error.message, re.IGNORECASE) and request.pop("tool_choice", None)
                if not unforced and not provider.amend(request, error.message):
                    raise
        try:
            reply, usage = provider.read(body, request)
        except (LookupError, TypeError, AttributeError):
            raise self.failure(f"sent no reply: {_explanation(body)}") from None
        if len(reply.calls) > limits.CALLS_PER_REPLY:
            raise self.failure(f"made {len(reply.calls)} tool calls at once; the limit is {limits.CALLS_PER_REPLY}")
        reply.source = self.source
        return reply, usage

    async def post(self, path: str, request: Json, attempts: Attempts) -> Any:
        """The JSON that the endpoint answers with."""
        url = self._base._replace(path=self._base.path.removesuffix(responses.PATH) + path).geturl()
        headers = self._provider.headers(self._key, self.model.base_url)
        data = jsontext.encode(request)
        failures = 0
        while True:
            successes = self._throttle.successes
            wait = min(FIRST_WAIT_SECONDS * 2**failures, LONGEST_WAIT_SECONDS) * random.uniform(0.5, 1)
            async with self._throttle.slot():
                attempts.count += 1
                try:
                    response = await http.post(url, headers, data, self.model.timeout, self.model.ca_file)
                except http.TransportError as error:
                    failure, may_pass, limited = self.failure(f"cannot be reached: {error}"), error.may_pass, False
                else:
                    if response.status == 200:
                        self._throttle.succeeded()
                        return self._decode(response)
                    failure = self._refusal(response)
                    limited = response.status == 429
                    may_pass = response.status in (408, 409, 429) or response.status >= 500
                    wait = max(wait, response.retry_after)
                in_time = time.monotonic() + wait < attempts.deadline
                if limited and in_time:
                    self._throttle.slow_down(wait)
            if not may_pass or failures >= self.model.max_retries:
                raise failure
            if not in_time:
                failure.message += f" (a retry in {wait:.0f} s would pass the time budget)"
                raise failure
            await asyncio.sleep(wait)
            # While other runs get through, a 429 only means that the batch is too fast.
            failures = 0 if limited and self._throttle.successes > successes else failures + 1

    def _masked(self, data: bytes) -> bytes:
        if self._key and len(self._key) >= SHORTEST_SECRET:
            escaped = jsontext.encode(self._key)[1:-1]
            for form in {self._key.encode(), escaped, escaped.replace(b"/", b"\\/")}:
                data = data.replace(form, b"[key]")
        return data

    def _decode(self, response: http.Response) -> Any:
        data = self._masked(response.body)
        try:
            return jsontext.parse(data, "its reply", limits.REPLY_BYTES)
        except AgentError as error:
            text = excerpt(" ".join(data[:2000].decode(errors="replace").split()))
            if response.status == 200:
                raise self.failure(f"sent no reply: {error.message}: {text}") from None
            return text

    def _refusal(self, response: http.Response) -> AgentError:
        error = self.failure(f"answered HTTP {response.status}: {_explanation(self._decode(response))}")
        if response.status in (401, 403):
            error.hint = f"An administrator can store its key with `data-agent key set {self.model.name}`."
        elif 300 <= response.status < 400:
            error.hint = "Redirects are not followed. An administrator can set base_url to the final address."
        elif response.status in (400, 413, 422):
            error.hint = "Check the model's options, and that its context_window is no larger than the server's."
        elif response.status == 404:
            error.hint = (
                f'Check its model, and that its base_url\'s path is right: it is "{self._base.path}", often "/v1".'
            )
        elif response.status == 429:
            error.hint = "Try again later, or set max_concurrency on the model."
        return error

    def failure(self, what: str) -> AgentError:
        what = jsontext.storable(what)
        if self._key and len(self._key) >= SHORTEST_SECRET:  # It may have come in \u escapes.
            what = what.replace(self._key, "[key]")
        hint = "Check that its server is up, and its base_url and model. `data-agent doctor` tests each model."
        return AgentError(Code.MODEL, f'model "{self.model.name}" {what}', hint)

    def cost(self, usage: Usage) -> Decimal | None:
        if not (price := self.model.price):
            return None
        uncached = max(0, usage.input - usage.cache_read - usage.cache_write)
        per_million = (
            uncached * price.input
            + usage.cache_read * (price.input if price.cache_read is None else price.cache_read)
            + usage.cache_write * (price.input if price.cache_write is None else price.cache_write)
            + usage.output * price.output
        )
        return per_million / 1_000_000


def _explanation(body: Any) -> str:
    """The provider's own message, wherever it put it."""
    while True:
        if isinstance(body, list) and body:
            body = body[0]
        elif isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
            body = inner
        else:
            return excerpt(body if isinstance(body, str) else jsontext.dumps(body), 1000)
