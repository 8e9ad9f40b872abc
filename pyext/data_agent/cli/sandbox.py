"""sandbox up, url, psql and down."""

import os
import shutil
from typing import Annotated

import typer

from ..problem import Problem
from ..sandbox import sample
from ..sandbox.cluster import Cluster
from . import terminal

app = typer.Typer(no_args_is_help=True, help="A private PostgreSQL with the product and a sample shop.")
User = Annotated[str, typer.Option("--user", "-U", help="The role to connect as.")]


def _running() -> Cluster:
    if not sample.cluster().is_running():
        raise Problem("the sandbox is not running", "Start it with `data-agent sandbox up`.")
    return sample.cluster()


@app.command()
def up() -> None:
    """Start it, downloading PostgreSQL the first time, and print its URL."""
    terminal.say(sample.up(terminal.note).url(sample.DATABASE))


@app.command()
def url(user: User = "postgres") -> None:
    """Print its URL, for -d."""
    terminal.say(_running().url(sample.DATABASE, user))


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def psql(context: typer.Context, user: User = "postgres") -> None:
    """Open psql in it. Other arguments go to psql."""
    program = str(_running().programs / "psql")
    os.execv(program, [program, "-d", sample.cluster().url(sample.DATABASE, user), *context.args])


@app.command()
def down(delete: Annotated[bool, typer.Option("--delete", help="Also delete its data.")] = False) -> None:
    """Stop it. Its data stays for the next `up`."""
    sandbox = sample.cluster()
    sandbox.stop()
    if delete and sandbox.folder.exists():
        shutil.rmtree(sandbox.folder)
    terminal.say("The sandbox is stopped" + (", and its data is deleted." if delete else "."))
