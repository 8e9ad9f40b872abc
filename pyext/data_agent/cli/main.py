"""The data-agent command."""

import io
import sys

import typer

from . import asking, definitions, demo, draft, evaluating, failures, history, installing, sandbox

app = typer.Typer(
    help="AI data agents that run inside PostgreSQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (demo, installing, definitions, draft, asking, history, evaluating):
    app.add_typer(group.app)
app.add_typer(sandbox.app, name="sandbox")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An answer may hold what the locale cannot.
    try:
        app()
    except failures.EXPECTED as error:
        failures.report(error)
        sys.exit(1)
