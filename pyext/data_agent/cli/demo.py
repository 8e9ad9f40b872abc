"""A tour of the sandbox."""

import json
import os
import shlex
import shutil
import sys
from typing import Annotated, Any

import typer

from ..database import Connection, connect, value
from ..installer import keys
from ..problem import Problem
from ..sandbox import sample
from ..sandbox.cluster import DATABASE
from . import terminal

AGENT = "shop.analyst"
QUESTIONS = ("What is the total revenue for 2023?", "What are some types of products?", "What is the returns policy?")
FOLLOW_UP = "And for 2024?"


def demo(
    base_url: Annotated[
        str | None, typer.Option(help="An OpenAI-compatible server. Its key is read from DATA_AGENT_KEY.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="The model's name on that server.")] = None,
) -> None:
    if bool(base_url) != bool(model):
        raise Problem("--base-url and --model go together", "Try --base-url http://localhost:11434/v1 --model qwen3.")
    sandbox = sample.up(terminal.note)
    # One transaction, so that a model that does not answer is not left as the default.
    with connect(sandbox.url(DATABASE)) as connection, connection.transaction():
        if base_url:
            _attach(connection, base_url, model)
        default = value(connection, "SELECT model_name FROM data_agent.dba_ai_agent_models WHERE is_default")
        terminal.say(
            f"\nModel: {default or 'builtin (no language model and no key: it answers what the agent defines)'}"
        )
        started = value(connection, "SELECT now()")

        for role in sample.SELLERS:
            _become(connection, role, "asks. Row security decides what each role's queries see.")
            first = _ask(connection, QUESTIONS[0], thread=None)
            if role == sample.SELLERS[0]:
                _ask(connection, FOLLOW_UP, thread=first["metadata"])
            for question in QUESTIONS[1:]:
                _ask(connection, question, thread=None)
        for role in sample.SELLERS:
            _become(connection, role, "reads user_ai_agent_task_history, and sees only its own runs.")
            _show(connection, "team_name, state, input", "user_ai_agent_task_history", started)
        _become(connection, sample.AUDITOR, "was granted dba_ai_agent_team_history, and sees everyone's.")
        columns = "team_invoker, team_name, state, model_calls, tool_calls"
        _show(connection, columns, "dba_ai_agent_team_history", started)
    _what_next()


def _attach(connection: Connection, base_url: str, model: str | None) -> None:
    spec = json.dumps({"provider": "openai", "base_url": base_url, "model": model, "default": True})
    connection.execute("SELECT data_agent.create_model('demo', %s, replace => true)", [spec])
    if key := os.environ.get("DATA_AGENT_KEY"):
        keys.set_key(connection, "demo", key)


def _become(connection: Connection, role: str, what: str) -> None:
    connection.execute(f"SET ROLE {role}")
    terminal.say(f"\n{role} {what}", "bold")


def _ask(connection: Connection, question: str, thread: dict[str, Any] | None) -> Any:
    request: dict[str, Any] = {"messages": [{"role": "user", "content": [{"type": "text", "text": question}]}]}
    if thread:
        request |= {"thread_id": thread["thread_id"], "parent_message_id": thread["assistant_message_id"]}
    response = value(
        connection, "SELECT data_agent.data_agent_run(%s, %s::text, true)::jsonb", AGENT, json.dumps(request)
    )
    terminal.say(f"\n  {question}" + (" (a follow-up in the same thread)" if thread else ""), "cyan")
    for item in response["content"]:
        if item["type"] == "tool_result" and (sql := item["tool_result"]["content"][0]["json"].get("sql")):
            terminal.say(f"    SQL: {' '.join(sql.split())}", "dim")
        elif item["type"] == "text":
            terminal.say("    " + item["text"].replace("\n", "\n    "))
            for cited in item.get("annotations", []):
                terminal.say(f"    Source: {cited['doc_title']} ({cited['doc_id']})", "dim")
    return response


def _show(connection: Connection, columns: str, view: str, since: object) -> None:
    sql = f"SELECT {columns} FROM data_agent.{view} WHERE start_date >= %s ORDER BY start_date"
    terminal.table(columns.split(", "), connection.execute(sql, [since]))


def _what_next() -> None:
    command = "data-agent" if shutil.which("data-agent") else shlex.quote(sys.argv[0])
    terminal.say("\nThe sandbox is still running.", "bold")
    terminal.say(f"  Open psql:        {command} sandbox psql -U head_office")
    terminal.say(f"  Ask there:        SELECT ask('{AGENT}', '{QUESTIONS[0]}');")
    url = f'-d "$({command} sandbox url -U head_office)"'
    terminal.say(f"  Or converse:      {command} ask {AGENT} {url}")
    terminal.say(f"  Use a real model: {command} demo --base-url http://localhost:11434/v1 --model qwen3")
    terminal.say(f"  Stop it:          {command} sandbox down")
