"""Runs in the server's Python, sent through the connection before anything is installed there."""

import base64
import compileall
import io
import os
import platform
import runpy
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

ROOT = Path("data_agent")  # A backend's working directory is the data directory.
# pg_basebackup writes tar files, and fails on a longer path.
LONGEST_PATH = 99


def describe() -> dict[str, Any]:
    return {
        "python": list(sys.version_info[:2]),
        "machine": platform.machine(),
        "libc": list(platform.libc_ver()) if hasattr(os, "RTLD_DEEPBIND") and sys.platform == "linux" else ["", ""],
        "root": str(ROOT.absolute()),
        "folders": [path.name for path in ROOT.glob("*")],
    }


def unpack(folder: str, archive: str) -> None:
    """Unpacks a base64 zip file under a temporary name, and then renames it.

    So no backend sees half a folder. When two installs race, the second rename fails, and the first folder stays.
    """
    ROOT.mkdir(mode=0o700, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix="pgsql_tmp", dir=ROOT))  # Base backups skip that prefix.
    try:
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))) as files:
            files.extractall(staging)
        compileall.compile_dir(staging, quiet=2)
        for path in staging.rglob("*"):
            length = len(bytes(ROOT / folder / path.relative_to(staging)))
            if path.is_dir():
                length += len("/")
            if length > LONGEST_PATH:
                raise ValueError(f"the path of {path.name} is so long that it would break pg_basebackup")
            descriptor = os.open(path, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
        staging.rename(ROOT / folder)
    except OSError:
        if not (ROOT / folder).is_dir():
            raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def journal(shared: dict[str, Any], folders: list[str], step: str, arguments: list[Any]) -> Any:
    """Calls a function of runtime/journal/setup.py, after loading the runtime. `shared` is PL/Python's GD."""
    if shared.get("data_agent.folder") != (runtime := folders[0]):
        boot = ROOT / f"{runtime}-{sys.version_info.minor}" / "data_agent/runtime/backend/boot.py"
        runpy.run_path(str(boot))["load"](shared, *folders)
    from data_agent.runtime.journal import setup

    return getattr(setup, step)(*arguments)


def remove(folder: str) -> None:
    """With an empty name, it removes all of our folders."""
    if (ROOT / folder).exists():
        shutil.rmtree(ROOT / folder)
