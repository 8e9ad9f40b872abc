"""Stored steps as the conversation that a model reads."""

from bisect import bisect_right
from collections.abc import Collection, Iterable

from msgspec import Struct, structs

from .. import jsontext, limits
from ..errors import excerpt
from ..journal import receipts, store
from ..journal.connection import Session
from ..journal.rows import State, Step
from ..journal.store import StoredTurn
from ..models import builtin, tokens
from ..models.messages import Call, Message, Prompt, Reply, Result, text_of

# For the role's markers, and a call's id.
TOKENS_PER_MESSAGE = 12
TURNS_PER_PAGE = 250
PAGE_BYTES = limits.MB
# Enough for any result that a chart could be drawn from later.
KEPT_RESULT_BYTES = 512 * limits.KB
REPLIES = ("model", "builtin")
UNDONE = "This call's changes were undone: they were rolled back or are not committed."
_ARGUMENT_CHARACTERS = 2000
_CUT = "Only the first rows are here. Aggregate in SQL."
_NO_RESULT = {"error": "The run stopped before this call returned. It may not have been made."}


class _Stored(Struct, omit_defaults=True):
    prompt: Prompt | None = None
    reply: Reply | None = None
    result: Result | None = None


def reply_of(step: Step) -> Reply:
    return jsontext.read(step.output or "{}", Reply)


def result_of(step: Step, undone: Collection[tuple[str, int]] = ()) -> Result:
    output = jsontext.loads(step.output or "{}")
    if (step.run_id, step.position) in undone:
        return Result(step.call_id or "", step.name or "", False, {"error": UNDONE, "was": output.get("result")})
    return Result(step.call_id or "", step.name or "", output.get("status") == "success", output.get("result"))


def as_context(messages: list[Message]) -> str:
    return jsontext.dumps([{type(message).__name__.lower(): message} for message in messages])


def context_of(steps: Iterable[Step]) -> list[Message]:
    contexts = (jsontext.read(step.input or "[]", list[_Stored]) for step in steps if step.kind == "context")
    stored = [each for context in contexts for each in context]
    return [message for each in stored if (message := each.prompt or each.reply or each.result)]


def of_steps(steps: Iterable[Step], undone: Collection[tuple[str, int]] = ()) -> list[Message]:
    messages: list[Message] = []
    for step in steps:
        if step.kind in ("user", "prompt"):
            messages.append(Prompt(step.input or "", is_note=step.kind == "prompt" and bool(messages)))
        elif step.kind in REPLIES and step.state == State.SUCCEEDED:
            messages.append(reply_of(step))
        elif step.kind == "tool" and step.output:
            messages.append(result_of(step, undone))
    return messages


def _of_turn(turn: StoredTurn, undone: Collection[tuple[str, int]]) -> list[Message]:
    steps = [step for step in turn.steps if (step.end_turn if step.kind == "tool" else step.turn) == turn.turn]
    if turn.kind == "agent":
        return context_of(steps) + of_steps(steps, undone)
    # Each of a team's tasks has a conversation of its own. The thread holds what the person said and saw.
    messages = context_of(steps) + [Prompt(step.input or "") for step in steps if step.kind in ("user", "answer")]
    if turn.state == State.SUCCEEDED and turn.turn == turn.run_turn:
        last = reply_of([step for step in steps if step.kind in REPLIES][-1])
        messages.append(Reply(text=last.text, unsupported=last.unsupported))
    else:
        asked = [step.input or "" for step in turn.steps if step.waits_for and step.turn == turn.turn]
        messages.append(Reply(text="\n".join(asked) or "(The run did not finish.)"))
    messages += (
        Prompt(f"{step.name}: {UNDONE}", is_note=True) for step in steps if (step.run_id, step.position) in undone
    )
    return messages


async def of_thread(session: Session, message_id: int, most_tokens: int) -> list[Message]:
    """The path to that message. Older turns that no context window would hold stay unread."""
    pages: list[list[Message]] = []
    while message_id and most_tokens > 0:
        turns = await store.ancestors(session, message_id, TURNS_PER_PAGE, PAGE_BYTES)
        undone = await receipts.undone(session, [step for turn in turns for step in turn.steps])
        pages.append([_kept(message) for turn in reversed(turns) for message in _of_turn(turn, undone)])
        message_id = turns[-1].parent_message_id if turns else 0
        most_tokens -= sum(map(_size, pages[-1])) if message_id else 0
    return [message for page in reversed(pages) for message in page]


def _kept(message: Message) -> Message:
    """Of an earlier turn's long result, only as much as a model reads stays in memory."""
    if not isinstance(message, Result) or len(jsontext.encode(message.value)) <= KEPT_RESULT_BYTES:
        return message
    value = message.value
    if isinstance(value, dict) and "result_set" in value and "rows" in message.shown:
        value = value | {"result_set": value["result_set"] | {"data": message.shown["rows"]}, "truncated": True}
    elif isinstance(value, dict) and "search_results" in value:  # Citations need these, and there are few.
        return message
    else:
        value = message.shown if isinstance(value, dict) and "chart_spec" in value else {"start": message.text}
    return Result(message.call_id, message.name, message.ok, value)


def _size(message: Message) -> int:
    """In tokens. A model's own reasoning goes back to it, and counts."""
    thinking = message.thinking if isinstance(message, Reply) and message.opaque else []
    return tokens.estimate("".join([text_of(message), *thinking]).encode()) + TOKENS_PER_MESSAGE


def _paired(messages: list[Message]) -> list[list[Message]]:
    """Splits at each of the person's prompts. Every call is followed by one result, in the order of the calls."""
    turns: list[list[Message]] = []
    for place, message in enumerate(messages):
        if not turns or (isinstance(message, Prompt) and not message.is_note):
            turns.append([])
        if isinstance(message, Prompt):
            turns[-1].append(message)
        elif isinstance(message, Reply) and (message.calls or message.text.strip()):
            results = {}
            while place + 1 < len(messages) and not isinstance(later := messages[place := place + 1], Reply):
                if isinstance(later, Result):
                    results[later.call_id] = later
            answers = [results.get(call.id) or Result(call.id, call.name, False, _NO_RESULT) for call in message.calls]
            if message.mends and len(turns[-1]) > 2:
                turns[-1][-2:] = [message, *answers]  # It takes the place of the call that it corrects.
            elif message.source == builtin.SOURCE and message.calls:
                # Servers that sign their own calls refuse one that they did not make, so it goes as text.
                turns[-1] += (
                    Prompt(f"{call.name} was called for you with {jsontext.dumps(call.arguments)}. "
                           f"Its result: {answer.text}", is_note=True)
                    for call, answer in zip(message.calls, answers, strict=True)
                )  # fmt: skip
            else:
                turns[-1] += [message, *answers]
    return turns


def _shortened(result: Result, room: int) -> Result:
    """As much of its start as fits. A table loses whole rows, so that no number is cut in two."""
    shown = result.shown
    is_table = isinstance(shown, dict) and isinstance(shown.get("rows"), list) and "columns" in shown

    def first(length: int) -> Result:
        start = shown | {"rows": shown["rows"][:length], "note": _CUT} if is_table else {"start": result.text[:length]}
        return structs.replace(result, value=start | {"truncated": True})

    lengths = range(len(shown["rows"] if is_table else result.text))
    shorter = first(max(0, bisect_right(lengths, room, key=lambda length: _size(first(length))) - 1))
    return min(result, shorter, key=_size)


def _with_short_arguments(call: Call) -> Call:
    texts = {name: jsontext.dumps(value) for name, value in call.arguments.items()}
    long = {
        name: excerpt(text, _ARGUMENT_CHARACTERS) for name, text in texts.items() if len(text) > _ARGUMENT_CHARACTERS
    }
    return structs.replace(call, arguments=call.arguments | long)


def fitted(messages: list[Message], room: int) -> tuple[list[Message], bool, int]:
    """What to send, whether anything was left out, and by how many tokens it is still too long.

    A call never loses its result.
    """
    turns = _paired(messages)
    sizes = [sum(map(_size, turn)) for turn in turns]
    excess = sum(sizes) - room
    first = 0
    if excess > 0:
        # In whole quarters of the room, so that the prefix stays the same, and cached, for many turns.
        quarter = max(1, room // 4)
        to_drop = -(-excess // quarter) * quarter
        while first < len(turns) - 1 and to_drop > 0:
            to_drop -= sizes[first]
            excess -= sizes[first]
            first += 1
    kept = [message for turn in turns[first:] for message in turn]
    trimmed = first > 0 or excess > 0
    for place, message in enumerate(kept):
        if excess > 0 and isinstance(message, Result):
            kept[place] = _shortened(message, _size(message) - excess)
            excess -= _size(message) - _size(kept[place])
    for place, message in enumerate(kept):
        if excess > 0 and isinstance(message, Reply) and message.calls:
            kept[place] = structs.replace(message, calls=list(map(_with_short_arguments, message.calls)))
            excess -= _size(message) - _size(kept[place])
    return kept, trimmed, excess
