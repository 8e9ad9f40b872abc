"""The Chat Completions format, which most providers and local servers speak."""

import re
from typing import Any
from urllib.parse import urlsplit

from .. import jsontext
from ..jsontext import Json
from .messages import Exchange, Prompt, Reply, Usage, count, read_call, result_text, wire_ids, wire_name

PATH = "/chat/completions"
# DeepSeek, vLLM, Ollama, OpenRouter and Gemini each want their own of these back.
_OPAQUE = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_INCOMPLETE = {
    "length": "was cut off by its output limit",
    "model_length": "was cut off by its context window",
    "content_filter": "was withheld by the provider's content filter",
    "insufficient_system_resource": "was cut off by the provider",
    "error": "was cut off by an error at the provider",
}
_INLINE_THINKING = re.compile(r"\s*<think>(.*?)</think>\s*", re.DOTALL)


def headers(key: str | None, base_url: str) -> list[str]:
    if not key:
        return []
    if (urlsplit(base_url).hostname or "").endswith((".azure.com", ".azure.us", ".azure.cn")):
        return [f"api-key: {key}"]
    return [f"Authorization: Bearer {key}"]


def request(exchange: Exchange, source: str, options: Json) -> Json:
    ids = wire_ids(exchange.messages, source)
    messages: list[Json] = [{"role": "system", "content": exchange.system}]
    for message in exchange.messages:
        if isinstance(message, Prompt):
            messages.append({"role": "user", "content": message.text})
        elif isinstance(message, Reply):
            messages.append(_assistant(message, message.source == source, ids))
        else:
            messages.append({"role": "tool", "tool_call_id": ids[message.call_id], "content": result_text(message)})
    body: Json = dict(options)
    if exchange.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": wire_name(tool.name), "description": tool.description, "parameters": tool.schema},
            }
            for tool in exchange.tools
        ]
    else:
        body.pop("parallel_tool_calls", None)  # OpenAI refuses it without tools.
    if exchange.must_call:
        named = exchange.tool and len(exchange.tools) > 1
        body["tool_choice"] = (
            {"type": "function", "function": {"name": wire_name(exchange.tool or "")}} if named else "required"
        )
    return body | {"messages": messages}


def _assistant(reply: Reply, own: bool, ids: dict[str, str]) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": ids[call.id],
                "type": "function",
                "function": {"name": wire_name(call.name), "arguments": jsontext.dumps(call.arguments)},
            }
            | (call.opaque if own and call.opaque else {})
            for call in reply.calls
        ]
    return message | (reply.opaque if own and reply.opaque else {})


def _opaque(fields: Json) -> Json | None:
    return {key: fields[key] for key in _OPAQUE if fields.get(key) is not None} or None


def _text(content: Any, kind: str = "text") -> str:
    """Mistral sends a list of chunks where the others send a string."""
    if isinstance(content, list):
        return "".join(_text(chunk.get(kind)) for chunk in content if chunk.get("type") == kind)
    return content if isinstance(content, str) and kind == "text" else ""


def read(body: Json) -> tuple[Reply, Usage]:
    choice = body["choices"][0]
    message = choice["message"]
    reply = Reply(text=_text(message.get("content")), opaque=_opaque(message))
    thinking = _text(message.get("reasoning_content") or message.get("reasoning"))
    thinking = thinking or _text(message.get("content"), "thinking")
    if inline := _INLINE_THINKING.match(reply.text):
        thinking, reply.text = inline[1].strip(), reply.text[inline.end() :]
    reply.thinking = [thinking] if thinking else []
    reply.calls = [
        read_call(call.get("id"), call["function"].get("name"), call["function"].get("arguments", ""), _opaque(call))
        for call in message.get("tool_calls") or []
    ]
    refusal = _text(message.get("refusal"))
    reply.incomplete = f"was a refusal: {refusal}" if refusal else _INCOMPLETE.get(choice.get("finish_reason"))

    used = body.get("usage") or {}
    details = used.get("prompt_tokens_details") or {}
    prompt = count(used.get("prompt_tokens"))
    return reply, Usage(
        input=prompt,
        cache_read=count(details.get("cached_tokens") or used.get("prompt_cache_hit_tokens")),
        cache_write=count(details.get("cache_write_tokens")),
        # Gemini bills thinking but counts it only in the total.
        output=max(count(used.get("completion_tokens")), count(used.get("total_tokens")) - prompt),
    )
