"""Not a language model. It asks the tools for calls that need no guessing, and otherwise says that it cannot."""

from ..errors import AgentError
from ..tools.base import Tool
from .messages import Call, Message, Prompt, Reply, Result

SOURCE = "builtin"
MOST_SUGGESTIONS = 5
_CANNOT = "I can't answer that."
_WHY = "I am the built-in model, not a language model: I answer only from what this agent's tools define."


def verified_call(question: str, tools: list[Tool]) -> Reply | None:
    for tool in tools:
        if arguments := tool.verified(question):
            return Reply(calls=[Call("", tool.name, arguments)], source=SOURCE)
    return None


def reply(messages: list[Message], tools: list[Tool], sample_questions: list[str]) -> Reply:
    asked = [place for place, message in enumerate(messages) if isinstance(message, Prompt) and not message.is_note]
    questions = [message.text for place in asked if isinstance(message := messages[place], Prompt)] or [""]
    since = messages[asked[-1] if asked else 0 :]
    calls = {call.id: call for message in since if isinstance(message, Reply) for call in message.calls}
    by_name = {tool.name: tool for tool in tools}
    reasons = []
    for result in since:
        if isinstance(result, Result) and result.name in by_name:
            if not result.ok:
                return _decline([f"The tool {result.name} failed: {result.value.get('error')}."], [])
            try:
                if text := by_name[result.name].narrate(calls[result.call_id].arguments, result.value):
                    return Reply(text=text, source=SOURCE)
                reasons.append(f"Nothing relevant was found by {result.name}.")
            except AgentError as refusal:
                reasons.append(refusal.message)

    tried = {call.name for call in calls.values()}
    for tool in sorted(tools, key=lambda tool: tool.is_last_resort):
        try:
            if tool.name not in tried and (arguments := tool.propose(questions)):
                return Reply(calls=[Call("", tool.name, arguments)], source=SOURCE)
        except AgentError as refusal:
            reasons.append(refusal.message)
    suggestions = [each for tool in tools for each in tool.suggestions()] or sample_questions
    return _decline([*reasons, _WHY], suggestions[:MOST_SUGGESTIONS])


def _decline(reasons: list[str], suggestions: list[str]) -> Reply:
    text = " ".join([_CANNOT, *reasons])
    if suggestions:
        text += " Try:" + "".join(f"\n- {question}" for question in suggestions)
    return Reply(text=text, source=SOURCE, declined=True, suggestions=suggestions)
