"""Keys and the journal's password: 0600 files in a folder for each database, never in a table."""

import os
import tempfile
from functools import cache
from pathlib import Path

from .. import jsontext
from ..jsontext import Json
from . import spi


@cache
def folder() -> Path:
    # A clone or a restored copy has another oid, so it finds nothing until `install`.
    oid = spi.value("SELECT oid FROM pg_database WHERE datname = current_database()")
    return Path("data_agent", f"database-{oid}").absolute()


@cache
def _path(name: str) -> Path:
    return folder() / name


def read(name: str) -> Json | None:
    try:
        secret: Json = jsontext.loads(_path(name).read_bytes())
    except FileNotFoundError:
        return None
    return secret


def write(name: str, secret: Json) -> None:
    folder().mkdir(mode=0o700, exist_ok=True)
    descriptor, staged = tempfile.mkstemp(dir=folder())
    with os.fdopen(descriptor, "wb") as file:
        file.write(jsontext.encode(secret))
        file.flush()
        os.fsync(descriptor)
    Path(staged).replace(_path(name))
