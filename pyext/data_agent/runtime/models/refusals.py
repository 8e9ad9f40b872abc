"""What a response other than 200 means: whether to try again, after how long, and what to change first."""

import re
from typing import Any

from .. import jsontext
from ..errors import AgentError, Code, excerpt
from .http import Response

_BAD_REQUEST = (400, 413, 422)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low|\"quotaId\":\"\w*PerDay")
_RETRY_DELAY = re.compile(r'"retryDelay":"(\d{1,9}(?:\.\d+)?)s"')
_MILLISECONDS = re.compile(r"\d{1,12}(?:\.\d+)?", re.ASCII)
_TOO_LONG = re.compile(
    r"context_length_exceeded|maximum context length|(prompt|input) is too long|maximum model length"
    r"|exceed\w* (the )?(available |model's )?(context|maximum number of tokens)|context length of only",
    re.IGNORECASE,
)
# In the words of OpenAI and vLLM, llama.cpp, LM Studio, Gemini, Anthropic and Mistral.
_WINDOW = re.compile(
    r"(?:context length is |model length of |\"n_ctx\":|context size \(|length of only |tokens allowed \(?"
    r"|\d (?:tokens )?> )(\d{3,9})|(\d{3,9}) maximum context length"
)
# In the words of Ollama, vLLM, llama.cpp and OpenRouter.
_NO_TOOLS = re.compile(r"does not support tools|--enable-auto-tool-choice|requires --jinja|that support tool use")


class Refusal(AgentError):
    """An HTTP error from a model's server. It is not a model declining to answer, which is an incomplete Reply."""

    def __init__(self, model: str, path: str, response: Response, body: Any, explained: str) -> None:
        status = response.status
        super().__init__(Code.MODEL, explained)
        # The message with the rest of the body, since some causes show only in a code beside it.
        self.error_text = f"{explained} {excerpt(jsontext.dumps(body), 8000)}"
        is_temporary = status in (408, 409, 429) or status >= 500
        is_final = response.header("x-should-retry") == "false"
        has_no_credit = status == 402 or bool(_NO_CREDIT.search(self.error_text))
        self.is_too_long = status != 429 and bool(_TOO_LONG.search(self.error_text))
        self.refuses_tools = bool(_NO_TOOLS.search(self.error_text))
        # Whether a batch should give up. Anthropic also sends x-should-retry: false for one bad request, which says
        # nothing about the other runs, so that header counts only with a temporary status.
        self.affects_every_run = has_no_credit or status == 401 or (is_temporary and is_final)
        self.is_retryable = is_temporary and not (self.affects_every_run or self.is_too_long or self.refuses_tools)
        self.rejects_request = status in _BAD_REQUEST
        self.is_rate_limit = status == 429 and self.is_retryable
        self.wait = self._wait(response)
        self.hint = "Check the account's credit and quota." if has_no_credit else _hint(model, path, status)

    def _wait(self, response: Response) -> float:
        if _MILLISECONDS.fullmatch(milliseconds := response.header("retry-after-ms")):
            return float(milliseconds) / 1000
        delay = _RETRY_DELAY.search(self.error_text)
        return max(response.retry_after, float(delay[1]) if delay else 0)

    @property
    def stated_window(self) -> int | None:
        match = _WINDOW.search(self.error_text)
        return int(match[1] or match[2]) if match else None


def _hint(model: str, path: str, status: int) -> str:
    if status in (401, 403):
        return f"An administrator can store its key with `data-agent key set {model}`."
    if 300 <= status < 400:
        return "Redirects are not followed. An administrator can set base_url to the final address."
    if status in _BAD_REQUEST:
        return "Check the model's options, and that its context_window is no larger than the server's."
    if status == 404:
        return f'Check its model, and that its base_url\'s path is right: it is "{path}", often "/v1".'
    if status == 429:
        return "Try again later, or set max_concurrency on the model."
    return CHECK_THE_SERVER


CHECK_THE_SERVER = "Check that its server is up, and its base_url and model. `data-agent doctor` tests each model."


def explanation(body: Any) -> str:
    """The provider's own message, wherever it put it."""
    while True:
        if isinstance(body, list) and body:
            body = body[0]
        elif isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
            body = inner
        else:
            return excerpt(body if isinstance(body, str) else jsontext.dumps(body), 1000)
