"""Maps a tool's type to the module that checks and builds it. Each is imported only when an agent uses it."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING, Literal

import msgspec

from ..jsontext import Json
from .base import Setting, Tool

if TYPE_CHECKING:
    from ..definitions.draft import Draft
    from ..definitions.tool import Declared

ToolType = Literal[
    "sql", "cortex_analyst_text_to_sql", "search", "cortex_search", "function", "generic", "data_to_chart"
]
_MODULES = {
    **dict.fromkeys(("sql", "cortex_analyst_text_to_sql"), "tools.sql.tool"),
    **dict.fromkeys(("search", "cortex_search", "rag"), "search.tool"),
    **dict.fromkeys(("function", "generic"), "tools.function"),
    "data_to_chart": "tools.chart",
}


_SEMANTIC_KEYS = {"semantic_model", "semantic_view", "semantic_model_file"}


def module_of(declared: "Declared", resource: Json | None) -> ModuleType:
    name = _MODULES[declared.type.lower()]
    if name == "tools.sql.tool" and resource and _SEMANTIC_KEYS & resource.keys():
        name = "semantic.tool"
    return importlib.import_module(f"..{name}", __package__)


def names_of(declared: "Declared") -> list[str]:
    """Its own, and those of the lookups that it may bring."""
    suffixes = ("_values", "_tables") if _MODULES[declared.type.lower()] == "tools.sql.tool" else ()
    return [declared.name + suffix for suffix in ("", *suffixes)]


def check(declared: "Declared", resource: Json | None, draft: "Draft", path: str) -> None:
    with draft.problems.at(path):
        declared.resource = msgspec.to_builtins(module_of(declared, resource).check(declared, resource, draft, path))


def build(declared: "Declared", setting: Setting, owner: int) -> list[Tool]:
    tools: list[Tool] = module_of(declared, declared.resource).build(declared, setting)
    for tool in tools:
        tool.owner = owner
    return tools
