"""The folders that a server needs, each named by a hash of its content: our runtime, its libraries, and NumPy."""

import ast
import hashlib
import io
import shlex
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from uv import find_uv_bin

from ..problem import Problem
from ..versions import OLDEST_GLIBC

PACKAGE = Path(__file__).parent.parent
LIBRARIES = Path(__file__).with_name("backend.txt")
# NumPy has a folder of its own, because runtime/backend/boot.py puts it elsewhere on Python's path.
NUMPY = Path(__file__).with_name("numpy.txt")
# Folder names are this terse because pg_basebackup fails on a path of more than 99 bytes.
HASH_DIGITS = 7
_UNUSED_FOLDERS = {"bin", "tests", "benchmarks", "sboms", "src", "include", "f2py", "_examples"}


def _files(root: Path) -> list[Path]:
    return sorted(path for path in root.rglob("*") if path.is_file() and "__pycache__" not in path.parts)


def _runtime_files() -> list[Path]:
    return [PACKAGE / "__init__.py", *_files(PACKAGE / "runtime")]


def _zipped(files: list[Path], root: Path) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as packed:
        for path in files:
            packed.write(path, path.relative_to(root))
    return archive.getvalue()


@cache
def runtime_name() -> str:
    """It also changes with the SQL scripts and the libraries, so it identifies the whole release."""
    digest = hashlib.sha256(LIBRARIES.read_bytes() + NUMPY.read_bytes())
    for path in [*_runtime_files(), *_files(PACKAGE / "sql")]:
        digest.update(f"{path.relative_to(PACKAGE).as_posix()}\0{path.stat().st_size}\0".encode() + path.read_bytes())
    return f"r{digest.hexdigest()[:HASH_DIGITS]}"


def wheels_name(lock: Path) -> str:
    return f"w{hashlib.sha256(lock.read_bytes()).hexdigest()[:HASH_DIGITS]}"


def names() -> list[str]:
    """Those of all the folders, as `load` in runtime/backend/boot.py takes them."""
    return [runtime_name(), wheels_name(LIBRARIES), wheels_name(NUMPY)]


def folder(name: str, server: dict[str, Any]) -> str:
    """The folder's name on the server. Each Python version gets its own, because bytecode differs between them."""
    return f"{name}-{server['python'][1]}"


def runtime() -> bytes:
    """The runtime, as a zip file."""
    return _zipped(_runtime_files(), PACKAGE.parent)


@cache
def indexing_source() -> str:
    """The package runtime/indexing as a Python literal: each module's name and source, after those that it imports."""
    sources = {
        path.stem: path.read_text(encoding="utf-8") for path in sorted(PACKAGE.glob("runtime/indexing/[a-z]*.py"))
    }
    imports = {
        name: [
            sibling
            for node in ast.parse(source).body
            if isinstance(node, ast.ImportFrom) and node.level
            for sibling in ([node.module] if node.module else [alias.name for alias in node.names])
        ]
        for name, source in sources.items()
    }
    return ascii([(name, sources[name]) for name in TopologicalSorter(imports).static_order()])


def _download_command(python: str, machine: str, destination: Path) -> str:
    """The command that fills a folder for `install --wheels`.

    It lists plain pins, because pip would evaluate the lock file's markers for its own Python and not the server's.
    `install` checks the hashes later.
    """
    lines = [line for lock in (LIBRARIES, NUMPY) for line in lock.read_text(encoding="utf-8").splitlines()]
    pins = [Requirement(line.rstrip(" \\")) for line in lines if "==" in line]
    server = {"python_full_version": f"{python}.0", "sys_platform": "linux", "implementation_name": "cpython"}
    return shlex.join(
        [
            *(
                "pip",
                "download",
                "--dest",
                str(destination),
                "--no-deps",
                "--only-binary=:all:",
                f"--python-version={python}",
            ),
            *(f"--platform=manylinux{tag}_{machine}" for tag in ("_2_28", "2014")),
            *(f"{pin.name}{pin.specifier}" for pin in pins if not pin.marker or pin.marker.evaluate(server)),
        ]
    )


def wheels(lock: Path, server: dict[str, Any], source: Path | None) -> bytes:
    """The pinned libraries as a zip file, built for the server's Python and not ours."""
    python = ".".join(map(str, server["python"]))
    platform = f"{server['machine']}-manylinux_{OLDEST_GLIBC[0]}_{OLDEST_GLIBC[1]}"
    with tempfile.TemporaryDirectory() as target:
        fetched = subprocess.run(
            [
                *(find_uv_bin(), "pip", "install", "--quiet", "--target", target, "--requirement", str(lock)),
                *("--python", sys.executable, "--python-version", python, "--python-platform", platform),
                *("--only-binary", ":all:", "--require-hashes", "--no-deps", "--link-mode", "copy"),
                *(("--no-index", "--find-links", str(source)) if source else ()),
            ],
            capture_output=True,
            text=True,
            check=False,
        )
        if fetched.returncode:
            raise Problem(
                f"cannot get the libraries for the server's Python {python} on {platform}:\n{fetched.stderr.strip()}",
                "Check this machine's access to its package index. Or pass --wheels with a folder filled by:\n  "
                + _download_command(python, server["machine"], source or Path("wheels")),
            )
        needed = [path for path in _files(Path(target)) if not _UNUSED_FOLDERS & set(path.relative_to(target).parts)]
        return _zipped(needed, Path(target))
