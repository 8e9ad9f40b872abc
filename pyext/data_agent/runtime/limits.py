"""Caps on everything that a backend parses or holds."""

from .errors import AgentError, Code

KB = 1024
MB = 1024 * KB

REQUEST_BYTES = 16 * MB
SPEC_BYTES = MB
SQL_BYTES = 100 * KB
REPLY_BYTES = 8 * MB
NESTING = 64
# In levels of the parse tree's JSON. Each operator or UNION in a chain takes one or two.
SQL_NESTING = 600
# Containers cost far more memory than their text, so they are counted apart from bytes.
JSON_CONTAINERS = 500_000
CALLS_PER_REPLY = 128

RESULT_ROWS = 100_000
RESULT_BYTES = 8 * MB
RUN_BYTES = 64 * MB
CELL_CHARACTERS = 100_000
# What a model reads of one result. The caller still gets all of it.
MODEL_RESULT_BYTES = 24 * KB

# Each request holds a socket, and a backend shares its descriptor limit with the server's own files.
CONCURRENCY = 512


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise AgentError(Code.TOO_LARGE, f"{what} has {size:,} bytes; the limit is {limit:,}", "Make it smaller.")


def too_deep(what: str, limit: int = NESTING) -> AgentError:
    return AgentError(Code.TOO_LARGE, f"{what} is nested more than {limit} levels deep", "Flatten it.")
