"""Whether a reply that calls no tool may stand as the answer."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from .. import jsontext, limits
from ..errors import AgentError, Code, excerpt
from ..journal.rows import Outcome, State, Step
from ..jsontext import Json
from ..models import markup
from ..models.messages import Call, Prompt, Reply, Result, wire_name
from . import transcript
from .run import Run

if TYPE_CHECKING:
    from .task import TaskLoop

MOST_CORRECTIONS = 2
MOST_LISTED = 10
_NOTICE = "\n\nNote: no result in this conversation supports {}."
_HAS_FIGURE = re.compile(r"\d|(?:ele|t)(?:ven|welve)|teen\b|(?:en|ir|or|if|ix|gh|ne)ty\b", re.IGNORECASE)
_FENCED = re.compile(r"```[ \t]*+(?P<language>(?!select|with)\w*+)\s*+(?P<body>.*?)(?P<end>```|\Z)", re.I | re.DOTALL)
_QUERY = re.compile(r"(?:--[^\n]*\n\s*)*+\(?(?:select\b|with\b.{1,200}?\bas\s*\()", re.IGNORECASE | re.DOTALL)
_UNFENCED = re.compile(r"(?:^|: )(?P<body>(?:SELECT|WITH)\b.*?)(?P<end>;|\n\n|\Z)", re.DOTALL | re.MULTILINE)
_ASKS_FOR_SQL = re.compile(
    r"(?<![a-z])(?<!use )(?<!using )(?<!with )(?<!run )sql(?![a-z])|\bhow (?:do|would|can) i (?:query|select)\b"
    r"|\b(?:write|show|give|generate|draft|print|provide|explain|fix)\b[^.?!\n]{0,20}\b(?:query|select statement)\b",
    re.IGNORECASE,
)
_CORRECTION = "Your answer was not accepted"
_BOUNDS = {"minimum", "exclusiveMinimum"}, {"maximum", "exclusiveMaximum"}
_TYPE_SIZE = re.compile(r"(?<=[a-z])\(\d+(?:,\d+)?\)")


def _pasted_query(text: str) -> re.Match[str] | None:
    fenced = (each for each in _FENCED.finditer(text) if _QUERY.match(each["body"]))
    return next(fenced, None) or next((each for each in _UNFENCED.finditer(text) if "FROM" in each["body"]), None)


def take_pasted_query(task: "TaskLoop", reply: Reply) -> bool:
    """Turns a reply that shows a query, where it should have run one, into the call."""
    tools = [tool for tool in task.tools if tool.is_guarded_query]
    if not tools or not (pasted := _pasted_query(reply.text[:20_000])) or task.has_data:
        return False
    sql = pasted["body"].strip().rstrip("; \n")
    replies = (message for message in task.messages if isinstance(message, Reply))
    tried = {_plain(str(call.arguments.get("sql"))) for earlier in replies for call in earlier.calls}
    if _plain(sql) in tried or _ASKS_FOR_SQL.search(task.question[:4000]):
        return False
    tool = next((tool for tool in tools if tool.accepts(sql)), tools[0])
    reply.replace_with_calls("", [Call("", wire_name(tool.name), {"sql": sql})])
    reply.incomplete = None if pasted["end"] else reply.incomplete  # Only the prose after the query was cut off.
    return True


def _plain(sql: str) -> str:
    return "".join(sql.lower().split()).rstrip(";")


def correction(task: "TaskLoop", reply: Reply) -> str | None:
    """Finishes an answer, or says what the model must correct."""
    assignment = task.assignment
    complaint = None
    if owed := task.owed():
        complaint = f"tool_choice requires a call to {' or '.join(map(wire_name, owed))} first"
    elif assignment.tools and not task.tools and markup.has_tagged_call(reply.text):
        complaint = "no tool may be called now, so answer in words"
    elif (schema := assignment.agent.output_schema) is not None:
        complaint = _read_output(reply, schema) or _check_figures(task, reply)
    else:
        results = [message for message in task.messages if isinstance(message, Result)]
        warnings: list[str] = list(task.run.warnings)
        text = reply.text
        for tool in assignment.tools:
            tool.finish(reply, results, warnings)
        if complaint := _check_figures(task, reply):
            reply.text, reply.annotations = text, []
        else:
            task.run.warnings += warnings[len(task.run.warnings) :]
    if not complaint:
        return None
    reply.rejected = True
    if not assignment.client or len(_rejected(task)) >= MOST_CORRECTIONS:
        hint = reply.text if reply.declined else "Use a more capable model, or loosen the demand."
        raise AgentError(Code.INCOMPLETE, f"the model's answer was not accepted: {complaint}", hint)
    return f"{_CORRECTION}: {complaint}. Try again."


def _rejected(task: "TaskLoop") -> list[Reply]:
    replies = (transcript.reply_of(step) for step in task.steps if step.kind == "model")
    return [reply for reply in replies if reply.rejected]


def _read_output(reply: Reply, schema: Json) -> str | None:
    """Sets the reply's output, or says why it has none."""
    from .. import validation

    try:
        output = jsontext.parse(markup.unfenced(reply.text), "it")
    except AgentError as error:
        return f"output_schema demands JSON, but {error.message}"
    if mistake := validation.mistake(schema, output):
        return f"it does not match output_schema at {mistake}"
    reply.text, reply.output = jsontext.dumps(output), output
    return None


def _check_figures(task: "TaskLoop", reply: Reply) -> str | None:
    """The first time, the complaint. After that, the answer itself names the figures."""
    reply.unsupported = _unsupported(task, reply)[:MOST_LISTED]
    if not reply.unsupported:
        return None
    listed = ", ".join(excerpt(figure, 40) for figure in reply.unsupported)
    what = f"the figure{'s' * (len(reply.unsupported) > 1)} {listed}"
    rejected = _rejected(task)
    complaint = f"no result in this conversation supports {what}"
    if len(rejected) < MOST_CORRECTIONS and not any(earlier.unsupported for earlier in rejected):
        return f"{complaint}. Take each figure from a tool's result, or leave it out"
    if task.assignment.agent.output_schema is not None:  # JSON has no room for the notice.
        hint = "If the model is to judge that number, give it a minimum and a maximum, or an enum, in output_schema."
        raise AgentError(Code.INCOMPLETE, f"the model's answer was not accepted: {complaint}", hint)
    reply.text += _NOTICE.format(what)
    return None


def _unsupported(task: "TaskLoop", reply: Reply) -> list[str]:
    agent, run = task.assignment.agent, task.run
    if not task.assignment.client or not _HAS_FIGURE.search(reply.text):
        return []
    # A figure gains no support from being handed on by an earlier task or turn.
    earlier = [transcript.reply_of(run.steps[each.result_step]) for each in run.tasks if each.result_step is not None]
    replies = [message for message in task.messages if isinstance(message, Reply)]
    doubted = {figure for each in earlier for figure in each.unsupported}
    is_checked = any(tool.reads_data for tool in task.assignment.tools)
    if not is_checked and not doubted:
        return []
    from ..figures import support

    def cleared(text: str) -> str:
        for figure in doubted:
            text = re.sub(rf"(?<![\d.,]){re.escape(figure.rstrip('%'))}(?![.,]?\d)", "", text)
        return text

    succeeded = {each.call_id: each for each in task.messages if isinstance(each, Result) and each.ok}
    results = [_as_read(each) for each in succeeded.values() if each.name != "delegate"]
    # A query's error quotes the model's own SQL. A function's error may state a fact, such as a limit.
    readers = {tool.name for tool in task.assignment.tools if tool.reads_data}
    failed = (each for each in task.messages if isinstance(each, Result) and not each.ok and each.name not in readers)
    prompts = [each for each in task.messages if isinstance(each, Prompt)]
    said = [
        # The limits and periods that the model chose for a query are facts about its result.
        *(jsontext.dumps(call.arguments) for each in replies for call in each.calls if call.id in succeeded),
        *(each.text for each in replies if not (each.calls or each.rejected or each.unsupported)),
        *(cleared(each.text) for each in succeeded.values() if each.name == "delegate"),
        *(each.text for each in failed),
        *(each.text for each in prompts if each.is_note and not each.text.startswith(_CORRECTION)),
        *(cleared(each.text) for each in prompts if not each.is_note),
    ]
    text = (
        reply.text
        if agent.output_schema is None
        else "; ".join(_facts(reply.output, [agent.output_schema], agent.output_schema))
    )
    instructions = [
        "\n".join(agent.instructions),
        _TYPE_SIZE.sub("", task.instructions.replace(run.cast.caller.today, "")),
    ]
    found = support.unsupported(text, results, said, instructions, run.cast.caller.today)
    return found if is_checked else [figure for figure in found if figure in doubted]


def _as_read(result: Result) -> Any:
    """Of a result that was too long, the model read only the start of its text."""
    return result.text if len(result.text) > 2 * limits.MODEL_RESULT_BYTES else result.shown


def _alternatives(schemas: list[Any], root: Json) -> list[Json]:
    """With those that they refer to or are made of."""
    found = [schema for schema in schemas if isinstance(schema, dict)]
    for schema in islice(found, 100):
        target: Any = root if "$ref" in schema else None
        for key in str(schema.get("$ref", "")).split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        parts = [target, *(part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, []))]
        found += (part for part in parts if isinstance(part, dict))
    return found


def _facts(value: Any, schemas: list[Any], root: Json) -> Iterator[str]:
    """The values of a JSON answer, except those on a scale that its schema sets: they are judgements."""
    found = _alternatives(schemas, root)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _facts(item, [schema.get("properties", {}).get(key) for schema in found], root)
    elif isinstance(value, list):
        for item in value:
            yield from _facts(item, [schema.get("items") for schema in found], root)
    elif not any("enum" in schema or all(bound & schema.keys() for bound in _BOUNDS) for schema in found):
        yield str(value)


def _rows(step: Step) -> int | None:
    rows: int | None = jsontext.loads(step.diagnostics or "{}").get("rows")
    return rows


def outcome(run: Run, answer: Reply) -> Outcome:
    if answer.unsupported:
        return Outcome.UNSUPPORTED
    has_data_tools = any(tool.reads_data for each in run.cast.everyone for tool in each.tools)
    calls = (step for step in run.steps if step.kind == "tool" and step.state == State.SUCCEEDED)
    tools = ((run.cast.everyone[run.tasks[step.task_order or 0].member].tool(step.name), step) for step in calls)
    if answer.declined or (has_data_tools and not any(tool and tool.gave_data(_rows(step)) for tool, step in tools)):
        return Outcome.NO_DATA
    return Outcome.ANSWERED
