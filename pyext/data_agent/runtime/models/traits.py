"""What this backend has learnt of a model from its server and its replies. It holds nobody's text."""

import time

from .servers import Served

# A server can be restarted with another model or window under the same name.
KEPT_SECONDS = 300
# Smaller models write SQL into prose about as often as they call a tool.
RELIABLE_PARAMETERS = 10_000_000_000
MOST_LAPSES = 2


class Traits:
    def __init__(self) -> None:
        self.expires = time.monotonic() + KEPT_SECONDS
        self.served: Served | None = None  # Until the server has been asked.
        self.window: int | None = None
        # Real tokens for each estimated one.
        self.density = 1.0
        # Replies in a row that held a call as text.
        self.lapses = 0
        self.refuses_tools = False
        self.refuses_schemas = False

    @property
    def needs_constraint(self) -> bool:
        served = self.served or Served()
        is_small = (served.parameters or RELIABLE_PARAMETERS) < RELIABLE_PARAMETERS
        return is_small or not served.takes_tools or self.lapses >= MOST_LAPSES


_known: dict[str, Traits] = {}


def of(source: str) -> Traits:
    if source not in _known or _known[source].expires < time.monotonic():
        _known[source] = Traits()
    return _known[source]
