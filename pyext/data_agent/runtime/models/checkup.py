"""For `doctor`: whether a model can call tools, and which window its server really has."""

from . import traits
from .client import Client
from .endpoint import Attempts
from .messages import Exchange, Offer, Prompt

_SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
_EXCHANGE = Exchange(
    "Take facts from your tools.",
    [Prompt("What is the status of order 7? Look it up.")],
    [Offer("look_up_order", "Gives the status of an order.", _SCHEMA)],
)


async def examine(client: Client, attempts: Attempts) -> str:
    client.traits = traits.Traits()  # What this connection has learnt may be out of date.
    if client.should_ask_server:
        await client.ask_server()
    reply, _ = await client.complete(_EXCHANGE, attempts, lambda room: _EXCHANGE)
    if not reply.calls:
        calling = "did not call the tool that it was asked to, so agents with tools need another model"
    elif client.is_constrained:
        calling = "calls tools through constrained JSON output"
    else:
        calling = "writes tool calls as text, which is read" if client.traits.lapses else "calls tools"
    real, stated = client.traits.window, client.model.context_window
    if not real:
        return f"{calling}; its server does not tell its window, so {stated:,} tokens are assumed"
    used = f", of which context_window allows {stated:,}" if stated < real else ""
    return f"{calling}; its server's window is {real:,} tokens{used}"
