"""install, uninstall, doctor and key set."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import psycopg
import typer

from ..installer import install as installer
from ..installer import keys, rehearsal, server
from ..installer import uninstall as removal
from ..installer.doctor import Finding, examine
from ..problem import Problem
from . import terminal
from .options import AsJson, Dsn

app = typer.Typer()
key_app = typer.Typer(no_args_is_help=True)
app.add_typer(key_app, name="key", help="Manage models' API keys.")


@app.command()
def install(
    dsn: Dsn = "",
    search_path: Annotated[
        bool, typer.Option("--search-path", help="Append data_agent to the database's search path.")
    ] = False,
    wheels: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Take the wheels from this folder.")
    ] = None,
    primary: Annotated[
        str | None, typer.Option(metavar="DSN", help="On a standby: the primary to copy the journal's login from.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the roles, grants and files; change nothing.")
    ] = False,
) -> None:
    """Deploy or upgrade, through a superuser connection. Safe to repeat."""
    if dry_run:
        with installer.connect(dsn) as connection:
            for heading, lines in rehearsal.plan(connection).items():
                _list(heading, lines)
        return
    installer.install(dsn, terminal.note, wheels, search_path, primary)
    terminal.say("Installed. Let a role use it with: GRANT data_agent_user TO some_role;")


@key_app.command("set")
def set_key(model: str, dsn: Dsn = "") -> None:
    """Store a model's API key, read from a prompt or standard input."""
    with installer.connect(dsn) as connection:
        typed = (
            typer.prompt("Key", hide_input=True, err=True)
            if sys.stdin.isatty()
            else sys.stdin.buffer.read().decode("utf-8-sig")
        )
        keys.set_key(connection, model, typed.strip())
    terminal.say(f"The key of {model} is stored.")


@app.command()
def uninstall(dsn: Dsn = "", yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Remove it from a database, with all its definitions and history."""
    with installer.connect(dsn) as connection:
        server.prepare(connection)
        database = connection.info.dbname
        _list(f'This destroys, in database "{database}"', removal.losses(connection))
        if not yes:
            terminal.note("Type the database's name to go on:", "")
            if sys.stdin.readline().strip() != database:
                raise Problem("not confirmed, so nothing was removed", f'Type "{database}", or pass --yes.')
        removal.uninstall(connection)
    terminal.say("Uninstalled. The plpython3u extension stays; drop it if nothing else needs it.")


@app.command()
def doctor(
    dsn: Dsn = "",
    call_models: Annotated[bool, typer.Option(help="Send each model one tiny request.")] = True,
    as_json: AsJson = False,
) -> None:
    """Check an installation. Exits with 1 if a check fails, and with 2 if it cannot connect."""
    try:
        connection = installer.connect(dsn)
    except psycopg.Error as error:
        findings = [Finding("connection", False, str(error).strip(), "Check that the server is up, and -d.")]
    else:
        with connection:
            findings = list(examine(connection, call_models))
    if as_json:
        print(json.dumps([asdict(finding) for finding in findings], indent=2))
    for finding in () if as_json else findings:
        terminal.say(
            f"{'ok    ' if finding.ok else 'FAILED'} {finding.check}: {finding.detail}", "" if finding.ok else "red"
        )
        if finding.remedy:
            terminal.say(f"       {finding.remedy}")
    raise typer.Exit(2 if findings[0].check == "connection" else int(not all(finding.ok for finding in findings)))


def _list(heading: str, lines: list[str]) -> None:
    terminal.say(f"{heading}:", "bold")
    for line in lines or ["none"]:
        terminal.say(f"  {line}")
