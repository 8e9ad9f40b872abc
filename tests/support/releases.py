"""Runs the program of an earlier release, from this repository's history."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent


def unpack(commit, folder):
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def old_command(release, *arguments, input=None):
    command = [sys.executable, "-c", "from data_agent.cli.main import main; main()", *arguments]
    subprocess.run(command, cwd=release / "pyext", input=input, text=True, capture_output=True, check=True)
