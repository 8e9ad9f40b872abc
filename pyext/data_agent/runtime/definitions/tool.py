"""Tools as they are declared: inline in an agent, or stored under their own name."""

from typing import Any, Literal

from msgspec import Struct

from ..jsontext import Json
from ..models.messages import wire_name
from ..shapes import Strict
from ..tools import families
from .draft import Draft, Spec

RESERVED = ("ask_human", "delegate")


class Declared(Struct):
    name: str
    type: str
    description: str = ""
    input_schema: Json | None = None
    # In the form that its family's `check` returned. None for a tool that the client executes.
    resource: Any = None


class _Input(Strict):
    name: str
    description: str = ""


class _ToolSpec(Spec, kw_only=True):
    function: str | None = None
    instruction: str = ""
    tool_inputs: list[_Input] = []
    writes: bool | None = None
    approval: Literal["required", "none"] | None = None
    tool_type: Literal["sql", "search", "rag", "function"] | None = None
    tool_params: dict[str, Any] = {}


def check(document: Json, draft: Draft) -> Declared:
    spec = draft.problems.read(document, _ToolSpec)
    draft.problems.raise_any()
    tool = Declared(draft.name, spec.tool_type or "function", spec.instruction or spec.description)
    if tool.type != "function":
        for key in ("function", "writes", "approval"):
            if getattr(spec, key) is not None:
                draft.problems.add(key, "is for function tools; remove it, or remove tool_type")
        families.check(tool, spec.tool_params, draft, "tool_params")
    elif not spec.function:
        draft.problems.add("function", "is required, unless tool_type is sql or search")
    else:
        if spec.tool_inputs:
            tool.input_schema = {
                "properties": {each.name: {"description": each.description} for each in spec.tool_inputs}
            }
        resource = {"identifier": spec.function, "writes": spec.writes, "approval": spec.approval}
        families.check(tool, resource | spec.tool_params, draft, "function")
    return tool


def check_names(tools: list[Declared], draft: Draft, path: str) -> None:
    """Names must stay distinct after they are made legal for the provider."""
    seen = dict.fromkeys(RESERVED, "a built-in tool")
    for tool in tools:
        for name in families.names_of(tool):
            if other := seen.get(wire_name(name)):
                draft.problems.add(path, f'the name "{name}" clashes with {other}; rename one')
                break
            seen[wire_name(name)] = f'{"tool" if name == tool.name else "a lookup of tool"} "{tool.name}"'
