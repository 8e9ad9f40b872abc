"""Anthropic's Messages format, with thinking and prompt caching."""

from ..jsontext import Json
from .messages import Exchange, Prompt, Reply, Usage, count, read_call, result_text, wire_ids, wire_name

PATH = "/messages"
# The API requires max_tokens, and counts thinking against it.
ANSWER_TOKENS = 8192
_CACHE = {"cache_control": {"type": "ephemeral"}}
_INCOMPLETE = {
    "max_tokens": "was cut off by its output limit",
    "model_context_window_exceeded": "was cut off by its context window",
    "pause_turn": "was paused by the provider",
    "refusal": "was a refusal",
}


def headers(key: str | None, base_url: str) -> list[str]:
    return ["anthropic-version: 2023-06-01", *([f"x-api-key: {key}"] if key else [])]


def request(exchange: Exchange, source: str, options: Json) -> Json:
    ids = wire_ids(exchange.messages, source)
    messages: list[Json] = []
    for message in exchange.messages:
        blocks: list[Json]
        if isinstance(message, Prompt):
            role, blocks = "user", [{"type": "text", "text": message.text}]
        elif isinstance(message, Reply):
            role, blocks = "assistant", _assistant(message, message.source == source, ids)
        else:
            block = {"type": "tool_result", "tool_use_id": ids[message.call_id], "content": result_text(message)}
            role, blocks = "user", [block | {"is_error": not message.ok}]
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    # One cache breakpoint after the tools and the system prompt, and one that moves with the conversation.
    messages[-1]["content"][-1] |= _CACHE

    thinking = options.get("thinking") or {}
    body: Json = {"max_tokens": ANSWER_TOKENS + count(thinking.get("budget_tokens"))} | options
    if exchange.tools:
        body["tools"] = [
            {"name": wire_name(tool.name), "description": tool.description, "input_schema": tool.schema}
            for tool in exchange.tools
        ]
    # The API refuses to force a tool while thinking is on; the engine enforces the choice anyway.
    if exchange.must_call and thinking.get("type", "disabled") == "disabled":
        named = exchange.tool and len(exchange.tools) > 1
        body["tool_choice"] = {"type": "tool", "name": wire_name(exchange.tool or "")} if named else {"type": "any"}
    return body | {"system": [{"type": "text", "text": exchange.system} | _CACHE], "messages": messages}


def _assistant(reply: Reply, own: bool, ids: dict[str, str]) -> list[Json]:
    uses = (
        {"type": "tool_use", "id": ids[call.id], "name": wire_name(call.name), "input": call.arguments}
        for call in reply.calls
    )
    blocks: list[Json]
    if own and reply.opaque:
        blocks = [next(uses) if block["type"] == "tool_use" else block for block in reply.opaque]
    else:
        blocks = [{"type": "text", "text": reply.text}, *uses]
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def read(body: Json) -> tuple[Reply, Usage]:
    blocks = body["content"]
    reply = Reply(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        thinking=[str(block["thinking"]) for block in blocks if block["type"] == "thinking" and block.get("thinking")],
        calls=[
            read_call(block.get("id"), block.get("name"), block.get("input", {}))
            for block in blocks
            if block["type"] == "tool_use"
        ],
        incomplete=_INCOMPLETE.get(body.get("stop_reason") or ""),
    )
    if any(block["type"] in ("thinking", "redacted_thinking") for block in blocks):
        # Signed blocks must return in their place among the others. The calls are stored already.
        reply.opaque = [{"type": "tool_use"} if block["type"] == "tool_use" else block for block in blocks]

    used = body.get("usage") or {}
    cache_read, cache_write = count(used.get("cache_read_input_tokens")), count(used.get("cache_creation_input_tokens"))
    total = count(used.get("input_tokens")) + cache_read + cache_write
    return reply, Usage(total, cache_read, cache_write, count(used.get("output_tokens")))
