"""The protocol that every tool implements."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from ..backend.caller import Caller
from ..errors import AgentError, Code
from ..jsontext import Json
from ..models.messages import Offer, Reply, Result

if TYPE_CHECKING:
    from ..definitions.store import Definition
    from ..definitions.tool import Declared
    from ..models.client import Client


class Setting(Struct):
    """What a tool is built from, once for each SQL call."""

    caller: Caller
    parts: "dict[str, Definition]"
    client: "Callable[[str], Client]"  # For a model among the parts, by id.


class Invocation(Struct):
    seconds: float  # Left of the run's time budget.
    run_id: str | None = None  # None when run_tool calls a tool that only reads.
    position: int = 0
    earlier: list[Result] = field(default_factory=list)  # The conversation's results so far.
    diagnostics: Json = field(default_factory=dict)  # Stored as tool_output.


class Tool:
    """An AgentError from `call` goes to the model, which may try again."""

    writes = False
    # All that it does is run one SELECT behind the guard.
    is_guarded_query = False
    # It is a SQL or search tool, so its agent's figures are checked.
    reads_data = False
    # Its arguments can say "today" without giving the date.
    knows_the_date = False
    # A constrained model is not offered it.
    distracts_small_models = False
    # It only serves another tool, so calling it does not satisfy tool_choice.
    is_auxiliary = False
    # "approval", "answer" or "client" when a call pauses the run.
    waits_for: str | None = None

    def __init__(self, declared: "Declared", description: str, schema: Json) -> None:
        self.name = declared.name
        # One declaration may offer several tools. tool_choice knows them all by its name.
        self.declared_name = declared.name
        self.type = declared.type
        self.description = "\n".join(filter(None, [declared.description.strip(), description]))
        self.schema = schema
        self.owner = 0

    @property
    def is_offered(self) -> bool:
        """Whether a model is told of it."""
        return True

    def offer(self, is_constrained: bool) -> Offer:
        """A constrained model fills in every argument that it is shown, so a tool may show it fewer."""
        return Offer(self.name, self.description, self.schema)

    def prompt(self, question: str) -> str:
        """Its section of the system prompt. `question` holds what the person has asked so far."""
        return ""

    def fit(self, prompt_bytes: int) -> None:
        """Keeps its section of the prompt within that size from now on."""

    def notes(self, question: str, is_thorough: bool) -> str:
        """What it knows that bears on this one question. `is_thorough` is for a model that needs all the help."""
        return ""

    def mended(self, arguments: Json, diagnostics: Json) -> Json | None:
        """A constrained model's arguments with their plain slips corrected, given what that call recorded."""
        return None

    def accepts(self, sql: str) -> bool:
        """Whether that query is over its tables."""
        return False

    def gave_data(self, rows: int | None) -> bool:
        """Whether a call that succeeded, and found so many rows, gave an answer something to rest on."""
        return not (self.is_auxiliary or self.writes) and self.type not in ("ask_human", "delegate", "data_to_chart")

    def check_arguments(self, arguments: Json) -> None:
        """Runs before a pause too, so that nobody is asked to approve a call that cannot work."""
        for name in self.schema.get("required", []):
            if name not in arguments:
                raise AgentError(Code.INVALID, f'the argument "{name}" is missing')

    async def call(self, arguments: Json, invocation: Invocation) -> Json:
        raise AgentError(Code.WRONG_STATE, f'tool "{self.name}" is not executed by the database', "Run the agent.")

    def finish(self, reply: Reply, results: list[Result], warnings: list[str]) -> None:
        """May amend the final answer, given the conversation's results."""

    def verified(self, question: str) -> Json | None:
        """The arguments that answer exactly this question, if a person has vouched for them."""
        return None

    # The rest serves `builtin`, which has no language model to write arguments or answers.

    # It proposes something for any question, so the tools that give exact answers go first.
    is_last_resort = False

    def propose(self, questions: list[str]) -> Json | None:
        """Arguments that answer the last question without guessing. An AgentError says why there are none."""
        return None

    def narrate(self, arguments: Json, result: Any) -> str | None:
        """The answer in words, or None when the result holds none. An AgentError says why it holds none."""
        return None

    def suggestions(self) -> list[str]:
        return []


def object_schema(required: list[str], **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required}


def text_argument(arguments: Json, name: str) -> str:
    value = arguments.get(name)
    if not isinstance(value, str) or not value.strip():
        raise AgentError(Code.INVALID, f'the argument "{name}" must be text that is not empty')
    return value
