"""Loads the runtime into a backend. The SQL function runs this file by path, before anything is importable."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

# pglast exports the server's own symbol names (palloc, raw_parser), and the other two bundle their own OpenSSL.
# Loaded plainly they bind to the server's copies, and the first parse then crashes the whole cluster.
NATIVE = ("pglast.parser", "pycurl", "psycopg", "msgspec")


def _folder(name: str) -> Path:
    # A backend's working directory is the data directory.
    return Path("data_agent", f"{name}-{sys.version_info.minor}").absolute()


def load(shared: dict[str, Any], runtime: str, wheels: str, numpy: str) -> None:
    libraries = _folder(wheels)
    if not libraries.is_dir():
        raise FileNotFoundError(f"{libraries} is missing")
    if "pglast.parser" in sys.modules and "data_agent.wheels" not in shared:
        raise RuntimeError("another function has imported pglast, in a way that makes its parser crash the server")
    if shared.setdefault("data_agent.wheels", wheels) != wheels:
        raise ImportError("this connection holds the libraries of an earlier installation")
    if previous := shared.pop("data_agent.folder", None):
        _unload(str(_folder(previous)))
    sys.path[:0] = [folder for folder in (str(_folder(runtime)), str(libraries)) if folder not in sys.path]
    # Our NumPy comes after any that the server has, since other PL/Python code may use libraries built for that one.
    if (last := str(_folder(numpy))) not in sys.path:
        sys.path.append(last)
    sys.path_importer_cache.clear()  # importlib.invalidate_caches would import importlib.metadata.

    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        for module in NATIVE:
            importlib.import_module(module)
    finally:
        sys.setdlopenflags(flags)

    importlib.import_module("data_agent.runtime.backend.server").kept = shared  # type: ignore[attr-defined]
    shared["data_agent.gateway"] = importlib.import_module("data_agent.runtime.backend.gateway").serve
    shared["data_agent.call"] = importlib.import_module("data_agent.runtime.entry").call
    shared["data_agent.folder"] = runtime


def _unload(folder: str) -> None:
    sys.path.remove(folder)
    if journal := sys.modules.get("data_agent.runtime.journal.connection"):
        journal.close()
    for name in [name for name in sys.modules if name.partition(".")[0] == "data_agent"]:
        del sys.modules[name]
