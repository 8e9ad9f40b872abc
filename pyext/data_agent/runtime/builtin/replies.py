"""The next reply of `builtin`: a call that needs no guessing, its result in words, or why it cannot answer."""

from contextlib import suppress

from ..errors import AgentError
from ..kinds.registry import load
from ..models.messages import BUILTIN, Call, Message, Prompt, Reply, Result
from ..tools.base import Tool
from .answerer import MOST_SUGGESTIONS, Answerer

_CANNOT = "I can't answer that."
_WHY = "I am the built-in model, not a language model: I answer only from what this agent's tools define."


def _answerers(tools: list[Tool]) -> dict[str, Answerer]:
    return {tool.name: load(tool.answerer)(tool) if tool.answerer else Answerer() for tool in tools}


def reply(messages: list[Message], tools: list[Tool], sample_questions: list[str]) -> Reply:
    asked = [place for place, message in enumerate(messages) if isinstance(message, Prompt) and not message.is_note]
    questions = [message.text for place in asked if isinstance(message := messages[place], Prompt)] or [""]
    since = messages[asked[-1] if asked else 0 :]
    calls = {call.id: call for message in since if isinstance(message, Reply) for call in message.calls}
    answerers = _answerers(tools)
    reasons = []
    for result in since:
        if isinstance(result, Result) and result.name in answerers:
            if not result.ok:
                return _decline([f"The tool {result.name} failed: {result.value.get('error')}."], [])
            try:
                if text := answerers[result.name].narrate(calls[result.call_id].arguments, result.output):
                    return Reply(text=text, source=BUILTIN)
                reasons.append(f"Nothing relevant was found by {result.name}.")
            except AgentError as refusal:
                reasons.append(refusal.message)

    tried = {call.name for call in calls.values()}
    for name, answerer in sorted(answerers.items(), key=lambda pair: pair[1].is_last_resort):
        try:
            if name not in tried and (arguments := answerer.propose(questions)):
                return Reply(calls=[Call("", name, arguments)], source=BUILTIN)
        except AgentError as refusal:
            reasons.append(refusal.message)
    suggestions = [each for answerer in answerers.values() for each in answerer.suggestions()] or sample_questions
    return _decline([*reasons, _WHY], suggestions[:MOST_SUGGESTIONS])


def exact_answerers(tools: list[Tool]) -> dict[str, Answerer]:
    return {name: answerer for name, answerer in _answerers(tools).items() if answerer.is_exact}


def exact_call(question: str, answerers: dict[str, Answerer]) -> Reply | None:
    """A first call for a small language model, which seldom rebuilds a metric or its growth rightly in SQL."""
    for name, answerer in answerers.items():
        with suppress(AgentError):  # It says why the question cannot be read, and then the model gets to try.
            if arguments := answerer.propose([question]):
                return Reply(calls=[Call("", name, arguments)], source=BUILTIN)
    return None


def _decline(reasons: list[str], suggestions: list[str]) -> Reply:
    text = " ".join([_CANNOT, *reasons])
    if suggestions:
        text += " Try:" + "".join(f"\n- {question}" for question in suggestions)
    return Reply(text=text, source=BUILTIN, declined=True, suggestions=suggestions)
