"""install and key set."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..installer import install as installer
from ..installer import keys
from . import terminal
from .options import Dsn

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
) -> None:
    """Deploy or upgrade, through a superuser connection. Safe to repeat."""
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
