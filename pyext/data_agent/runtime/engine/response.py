"""One turn's steps as Snowflake's response."""

from collections.abc import Collection
from typing import Any

from .. import jsontext
from ..journal.rows import State, Step
from ..jsontext import Json
from .request import OPTIONS, result_item
from .transcript import REPLIES, reply_of, result_of


def _item(kind: str, **payload: Any) -> Json:
    return {"type": kind, kind: payload}


def content(steps: list[Step], turn: int, is_answered: bool, undone: Collection[tuple[str, int]] = ()) -> list[Json]:
    """Only the answer is `text`. What a model says on the way there is `thinking`."""
    replies = [step for step in steps if step.kind in REPLIES and step.turn == turn and step.state == State.SUCCEEDED]
    items: list[Json] = []
    table: list[Json] = []
    closing: list[Json] = []
    for step in steps:
        if step.kind == "tool":
            if step.turn == turn:
                items.append(_tool_use(step))
                if step.waits_for and step.end_turn != turn:
                    closing.append({"type": "text", "text": _request_to_person(step), "is_elicitation": True})
            if step.end_turn == turn and step.output:
                result = result_of(step, undone)
                items.append(result_item(result, step.tool_type))
                # What a person or a client sent back is never drawn.
                value = result.value if result.ok and not step.waits_for and isinstance(result.value, dict) else {}
                if "chart_spec" in value:
                    items.append(_item("chart", tool_use_id=step.call_id, chart_spec=value["chart_spec"]))
                elif "result_set" in value:
                    shown = {key: value[key] for key in ("query_id", "result_set")}
                    table = [_item("table", tool_use_id=step.call_id, **shown)]
        elif step.kind in REPLIES and step.turn == turn and step.state == State.SUCCEEDED:
            reply = reply_of(step)
            is_answer = is_answered and step is replies[-1]
            thoughts = reply.thinking if is_answer else [*reply.thinking, reply.text]
            items += (_item("thinking", text=thought) for thought in thoughts if thought.strip())
            if is_answer:
                annotations = {"annotations": reply.annotations} if reply.annotations else {}
                closing.append({"type": "text", "text": reply.text} | annotations)
                if reply.suggestions:
                    queries = [{"query": question} for question in reply.suggestions]
                    closing.append({"type": "suggested_queries", "suggested_queries": queries})
    return items + table + closing


def _tool_use(step: Step) -> Json:
    head = {"tool_use_id": step.call_id, "type": step.tool_type, "name": step.name}
    permission = {"permission": {"options": OPTIONS}} if step.waits_for == "approval" else {}
    arguments = jsontext.loads(step.input or "{}")
    return _item("tool_use", **head, input=arguments, client_side_execute=step.waits_for == "client", **permission)


def _request_to_person(step: Step) -> str:
    if step.waits_for == "answer":
        return str(jsontext.loads(step.input or "{}")["question"])
    if step.waits_for == "approval":
        return f"Approve {step.name} with {step.input}? Run {step.run_id} waits for your decision."
    return f"Run {step.run_id} waits for the client to execute {step.name}."


def usage(steps: list[Step], turn: int) -> Json:
    totals: dict[str | None, list[int]] = {}
    for step in steps:
        if step.kind == "model" and step.turn == turn:
            used = (step.input_tokens, step.cached_tokens, step.cache_write_tokens, step.output_tokens)
            totals[step.name] = [
                so_far + (more or 0) for so_far, more in zip(totals.get(step.name, [0] * 4), used, strict=True)
            ]
    return {
        "tokens_consumed": [
            {
                "model_name": name,
                "input_tokens": {
                    "total": total,
                    "cache_read": read,
                    "cache_write": written,
                    "uncached": max(0, total - read - written),
                },
                "output_tokens": {"total": output},
            }
            for name, (total, read, written, output) in totals.items()
        ]
    }


def text_of(response: Json) -> str:
    return "\n\n".join(item["text"] for item in response["content"] if item["type"] == "text")
