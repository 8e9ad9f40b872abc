"""SQL's rules for dotted names."""

import re
import string

from .errors import AgentError, Code, excerpt

_PART = re.compile(r'\s*(?:"((?:[^"]|"")++)"|([A-Za-z_\x80-\U0010ffff][\w$\x80-\U0010ffff]*+))\s*(\.|\Z)', re.ASCII)
# PostgreSQL folds only ASCII letters.
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
NAME_BYTES = 63


def fold(unquoted: str) -> str:
    return unquoted.translate(_FOLD)


def split(text: str) -> list[str]:
    parts: list[str] = []
    position = 0
    while len(parts) < 3 and (match := _PART.match(text, position)):
        parts.append(match[1].replace('""', '"') if match[1] else fold(match[2]))
        if len(parts[-1].encode()) > NAME_BYTES:
            raise AgentError(Code.INVALID, f"name {excerpt(text)} is too long", f"Use at most {NAME_BYTES} bytes.")
        if not match[3]:
            return parts
        position = match.end()
    hint = 'Write [database.][schema.]name, with double quotes around a part such as "My Name".'
    raise AgentError(Code.INVALID, f"'{excerpt(text)}' is not a valid name", hint)


def parse(text: str, database: str) -> tuple[str | None, str]:
    """The schema, if one is given, and the name."""
    parts = split(text)
    if len(parts) == 3 and parts[0] != database:
        raise AgentError(
            Code.INVALID,
            f'{text} names database "{parts[0]}", but this is database "{database}"',
            "Leave the database out, or load the file with `data-agent apply --map-database`.",
        )
    return (parts[-2] if len(parts) > 1 else None), parts[-1]


def quote(*parts: str) -> str:
    """For SQL that we run: always quoted."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def display(*parts: str) -> str:
    """For people, and for `split` to read back: quoted only where needed."""
    return ".".join(part if re.fullmatch(r"[a-z_][a-z0-9_$]*", part) else quote(part) for part in parts)
