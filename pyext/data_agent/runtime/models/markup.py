"""A chat template's markup that a server has left in a reply's text: thinking, and tool calls."""

import re
from collections.abc import Collection
from typing import Any

from .. import jsontext
from ..errors import AgentError
from .messages import Call, Reply, read_call

# Some templates open the tag themselves, so that the model writes only its end. A tag in backticks is being discussed.
_THINKING = re.compile(r"\s*(?:<(think|thinking)>(.*?)(?:</\1>|\Z)|(.*?)(?<!`)</think>)\s*", re.DOTALL)
# In the templates of Hermes and Qwen, Granite, Llama, Mistral, and others that follow them.
_OPENING = re.compile(r"(?<!`)(?:<\|?(?:tool|function)_?calls?\|?>|<\|python_tag\|>|\[TOOL_CALLS\]|(?=<function=))")
_NAME_FIRST = re.compile(r"(?:<function=)?([\w-]+)(?:>|\[ARGS\])?\s*(?=\{)")
_FENCE = re.compile(r"```(?:json|tool_call|tool_code)?\s*")
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_STRUCTURE = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]', re.DOTALL)
_BARE = re.compile(r'(?:\[\s*)?\{\s*"(?:name|tool|tool_name|function|tool_calls?|type|arguments)"\s*:')
MOST_TRIED = 20
UNREADABLE = 'a tool call was written as text that is not {"name": ..., "arguments": {...}} in valid JSON'


def unfenced(text: str) -> str:
    fenced = _FENCED.fullmatch(text.strip())
    return (fenced[1] if fenced else text).strip()


def take_thinking(reply: Reply) -> None:
    if ("<think" in reply.text[:200] or "</think>" in reply.text) and (match := _THINKING.match(reply.text)):
        reply.thinking += filter(None, [(match[2] or match[3] or "").strip()])
        reply.text = reply.text[match.end() :]


def _json_at(text: str, start: int) -> tuple[Any, int]:
    """The object or array that starts there, or None, and where it ends."""
    depth = 0
    for token in _STRUCTURE.finditer(text, start) if text.startswith(("[", "{"), start) else ():
        depth += (token[0] in "[{") - (token[0] in "]}")
        if not depth:
            try:
                return jsontext.parse(text[start : token.end()], "the call"), token.end()
            except AgentError:
                break
    return None, start


def _calls_in(value: Any) -> list[Call]:
    if isinstance(value, list):
        return [call for each in value for call in _calls_in(each)]
    if not isinstance(value, dict):
        return []
    for wrapper in ("tool_calls", "tool_call", "function"):
        if isinstance(value.get(wrapper), dict | list):
            return _calls_in(value[wrapper])
    name = value.get("name") or value.get("tool") or value.get("tool_name") or value.get("function")
    given = [value[key] for key in ("arguments", "parameters", "args", "input") if key in value]
    return [read_call("", name, given[0])] if isinstance(name, str) and given else []


def _tagged(piece: str) -> list[Call]:
    piece = _FENCE.sub("", piece.strip(), count=1) if piece.lstrip().startswith("```") else piece.strip()
    named = _NAME_FIRST.match(piece)
    value, _ = _json_at(piece, named.end() if named else 0)
    return [read_call("", named[1], value)] if named and value is not None else _calls_in(value)


def _bare(text: str, offered: Collection[str]) -> tuple[str, list[Call]]:
    """What precedes the first call, and the calls. JSON that names no tool is an answer, unless it is all there is."""
    before, position = text, 0
    calls: list[Call] = []
    for _ in range(MOST_TRIED):
        if not (match := _BARE.search(text, position)):
            break
        value, end = _json_at(text, match.start())
        is_alone = not _FENCE.sub("", text[: match.start()] + text[end:]).strip()
        found = [call for call in _calls_in(value) if is_alone or call.name in offered]
        if value is None and any(f'"{name}"' in text[match.end() : match.end() + 80] for name in offered):
            found = [_unreadable()]
        if found and not calls:
            before = _FENCE.sub("", text[: match.start()])
        calls += found
        position = max(end, match.end())
    return before, calls


def _unreadable() -> Call:
    return Call("", "unnamed", {}, problem=UNREADABLE)


def has_tagged_call(text: str) -> bool:
    return bool(_OPENING.search(text))


def take_calls(reply: Reply, offered: Collection[str]) -> bool:
    """Moves calls out of the text. One that cannot be read is still a call, whose error tells the model so."""
    before, *pieces = _OPENING.split(reply.text)
    if pieces:
        calls = [call for piece in pieces if piece.strip() for call in _tagged(piece) or [_unreadable()]]
        calls = calls or [_unreadable()]
    else:
        before, calls = _bare(reply.text, offered)
    if calls:
        reply.replace_with_calls(before.strip(), calls)
    return bool(calls)
