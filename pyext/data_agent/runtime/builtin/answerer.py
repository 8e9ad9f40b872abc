"""What `builtin` needs for each type of tool, since it has no language model to write arguments or answers."""

from ..jsontext import Json
from ..outputs.typed import Output

MOST_SUGGESTIONS = 5


class Answerer:
    """A subclass is made from one tool, for one reply. The registry of tool types names it."""

    # It proposes something for any question, so the tools that give exact answers go first.
    is_last_resort = False
    # What it proposes is what a language model should ask for too.
    is_exact = False

    def propose(self, questions: list[str]) -> Json | None:
        """Arguments that answer the last question without guessing. An AgentError says why there are none."""
        return None

    def narrate(self, arguments: Json, output: Output) -> str | None:
        """The answer in words, or None when the output holds none. An AgentError says why it holds none."""
        return None

    def suggestions(self) -> list[str]:
        """Questions that it could answer."""
        return []
