"""JSON from outside, read so that it is always safe to store and to cast to jsonb."""

import re
from decimal import Decimal
from functools import cache
from itertools import accumulate
from typing import Any, TypeVar

import msgspec

from . import limits
from .errors import AgentError, Code, excerpt

Json = dict[str, Any]
Shape = TypeVar("Shape")

# Escaped backslashes and whole surrogate pairs match first, so they stay as they are.
_UNSTORABLE = re.compile(rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\u0000|\\ud[89a-f][0-9a-f]{2})", re.I)
_MAYBE_UNSTORABLE = re.compile(rb"\\u(?:0000|[dD])")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_CHANGE = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))
_LARGEST_EXPONENT = 4000


def exact_number(text: str) -> Decimal:
    if len(text) <= _LARGEST_EXPONENT and len(text.lower().partition("e")[2]) < 10:
        number = Decimal(text)
        if abs(number.adjusted()) <= _LARGEST_EXPONENT:
            return number
    raise ValueError(f"the number {excerpt(text, 30)} is out of range")


_decoder = msgspec.json.Decoder(float_hook=exact_number)
_encoder = msgspec.json.Encoder(decimal_format="number")
encode = _encoder.encode


def dumps(value: object) -> str:
    return _encoder.encode(value).decode()


def loads(trusted: str | bytes) -> Any:
    """For what we wrote ourselves."""
    return _decoder.decode(trusted)


@cache
def _typed_decoder(shape: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(shape, float_hook=exact_number)


def read(trusted: str, shape: type[Shape]) -> Shape:
    """`loads`, into a struct."""
    value: Shape = _typed_decoder(shape).decode(trusted)  # type: ignore[arg-type]
    return value


def check_nesting(data: bytes, what: str, limit: int = limits.NESTING) -> None:
    if data.count(b"[") + data.count(b"{") <= limit:
        return
    # Without escapes, every second piece between quotes lies outside the strings.
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    if len(structure) > 2 * limits.JSON_CONTAINERS:
        message = f"{what} has more than {limits.JSON_CONTAINERS:,} arrays and objects"
        raise AgentError(Code.TOO_LARGE, message, "Make it smaller.")
    brackets = b"".join(structure.split(b'"')[::2])
    if max(accumulate(map(_DEPTH_CHANGE.__getitem__, brackets)), default=0) > limit:
        raise limits.too_deep(what, limit)


def parse(text: str | bytes, what: str, max_bytes: int = limits.REQUEST_BYTES) -> Any:
    """Numbers keep every digit. NUL and half a surrogate pair, which PostgreSQL cannot store, become U+FFFD."""
    data = text.encode() if isinstance(text, str) else text
    limits.check_size(what, len(data), max_bytes)
    check_nesting(data, what)
    if _MAYBE_UNSTORABLE.search(data):
        data = _UNSTORABLE.sub(lambda match: rb"\ufffd" if match[1] else match[0], data)
    try:
        return _decoder.decode(data.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, ValueError) as error:
        raise AgentError(Code.INVALID, f"{what} is not valid JSON: {error}", "Correct it and try again.") from None


def storable(text: str) -> str:
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)
