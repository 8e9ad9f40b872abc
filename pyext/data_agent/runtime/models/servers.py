"""What a self-hosted server says about a model: Ollama, llama.cpp and vLLM each tell some of it."""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from ..jsontext import Json
from .endpoint import Endpoint

Shape = TypeVar("Shape")
INQUIRY_SECONDS = 3
# llama.cpp's grammar lets a model think first, and one that would rather write prose does so there until it is cut off.
_NO_THINKING = {"reasoning_format": "none", "chat_template_kwargs": {"enable_thinking": False}}


class Served(Struct):
    window: int | None = None
    parameters: int | None = None
    takes_tools: bool = True
    # Ollama shortens a prompt that is too long, and answers as if nothing had happened.
    cuts_silently: bool = False
    # What it needs besides a schema, to hold the whole of a reply to it.
    constraining: Json = {}


class _Meta(Struct):
    n_ctx: int | None = None
    n_params: int | None = None


class _Listed(Struct):
    id: str
    max_model_len: int | None = None
    meta: _Meta = field(default_factory=_Meta)


class _List(Struct):
    data: list[_Listed]


class _Loaded(Struct):
    name: str
    context_length: int | None = None


class _Running(Struct):
    models: list[_Loaded]


class _Size(Struct):
    parameters: int | None = field(name="general.parameter_count", default=None)


class _Shown(Struct):
    capabilities: list[str] | None = None
    model_info: _Size = field(default_factory=_Size)


def _as(shape: type[Shape], body: Any) -> Shape | None:
    try:
        return msgspec.convert(body, shape)
    except msgspec.ValidationError:
        return None


async def ask(endpoint: Endpoint) -> Served:
    listed = _as(_List, await endpoint.inquire(f"{endpoint.root}/models", INQUIRY_SECONDS))
    for each in listed.data if listed else ():
        # llama.cpp serves its one model under any name.
        is_ours = each.id == endpoint.model.model or (listed and len(listed.data) == 1)
        if is_ours and (each.max_model_len or each.meta.n_params):
            constraining = _NO_THINKING if each.meta.n_params else {}
            return Served(each.max_model_len or each.meta.n_ctx, each.meta.n_params, constraining=constraining)
    return await _ask_ollama(endpoint) or Served()


async def _ask_ollama(endpoint: Endpoint) -> Served | None:
    api, name = endpoint.root.removesuffix("/v1") + "/api", endpoint.model.model

    async def loaded() -> dict[str, int | None] | None:
        running = _as(_Running, await endpoint.inquire(f"{api}/ps", INQUIRY_SECONDS))
        return {each.name.lower(): each.context_length for each in running.models} if running else None

    if (windows := await loaded()) is None:
        return None
    tagged = (name if ":" in name else f"{name}:latest").lower()
    if tagged not in windows:  # It settles the window as it loads the model, which a request without a prompt does.
        await endpoint.inquire(f"{api}/generate", endpoint.model.timeout, {"model": name, "stream": False})
        windows = await loaded() or {}
    shown = _as(_Shown, await endpoint.inquire(f"{api}/show", INQUIRY_SECONDS, {"model": name})) or _Shown()
    takes_tools = shown.capabilities is None or "tools" in shown.capabilities
    return Served(windows.get(tagged), shown.model_info.parameters, takes_tools, cuts_silently=True)
