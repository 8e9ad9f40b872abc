"""JSON Schema validation that a cancel can stop and that fetches nothing. Imported only when an agent needs it."""

import time
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any

import jsonschema
import msgspec
from jsonschema import Draft202012Validator, ValidationError
from referencing import Registry
from referencing.exceptions import Unresolvable

from .backend import spi
from .errors import AgentError, Code, excerpt
from .jsontext import Json

SECONDS = 2.0
_Keyword = Callable[[Any, Any, Any, Any], Any]
_deadline = 0.0


def _pattern(validator: Any, pattern: str, instance: Any, schema: Json) -> Iterator[ValidationError]:
    # Python's regular expressions can backtrack for hours and ignore a cancel. PostgreSQL's do neither.
    if isinstance(instance, str) and not spi.value("SELECT $1 ~ $2", instance, pattern):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _unique(validator: Any, wanted: bool, instance: Any, schema: Json) -> Iterator[ValidationError]:
    # The library compares every pair of objects.
    if wanted and isinstance(instance, list):
        distinct = {msgspec.json.encode(item, order="sorted") for item in instance}
        if len(distinct) < len(instance):
            yield ValidationError("has repeated items")


def _multiple(validator: Any, factor: int | Decimal, instance: Any, schema: Json) -> Iterator[ValidationError]:
    if validator.is_type(instance, "number") and Fraction(instance) % Fraction(factor):
        yield ValidationError(f"{instance} is not a multiple of {factor}")


def _is_integer(checker: Any, instance: Any) -> bool:
    """Our numbers are exact, and the library knows 3.0 for an integer only as a float."""
    return type(instance) is int or (isinstance(instance, Decimal) and instance == instance.to_integral_value())


def _timed(keyword: _Keyword) -> _Keyword:
    def check(validator: Any, value: Any, instance: Any, schema: Any) -> Any:
        if time.monotonic() > _deadline:
            raise AgentError(Code.TOO_LARGE, f"output_schema took over {SECONDS:g} s to check", "Simplify it.")
        return keyword(validator, value, instance, schema)

    return check


_KEYWORDS: dict[str, _Keyword] = {
    **Draft202012Validator.VALIDATORS,
    "pattern": _pattern,
    "uniqueItems": _unique,
    "multipleOf": _multiple,
}
_Validator = jsonschema.validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {name: _timed(keyword) for name, keyword in _KEYWORDS.items()},
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("integer", _is_integer),
)


def _prepared(schema: Any) -> Any:
    """Without $schema, which would make the library switch to its own validator."""
    if isinstance(schema, dict):
        return {key: _prepared(value) for key, value in schema.items() if key != "$schema"}
    if isinstance(schema, list):
        return [_prepared(item) for item in schema]
    return schema


def _nested(schema: Any) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield schema
    for child in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _nested(child)


def check_schema(schema: Json) -> None:
    try:
        Draft202012Validator.check_schema(schema)
    except (jsonschema.SchemaError, RecursionError) as error:
        cause = excerpt(getattr(error, "message", "it is nested too deeply"))
        raise AgentError(Code.INVALID, f"is not a valid JSON Schema: {cause}", "Use draft 2020-12.") from None
    for part in _nested(schema):
        if "patternProperties" in part:
            raise AgentError(Code.INVALID, "patternProperties is not supported", "Use propertyNames with a pattern.")
        if isinstance(reference := part.get("$ref"), str) and not reference.startswith("#"):
            raise AgentError(Code.INVALID, f"$ref {excerpt(reference)} is outside the schema", "Move it under $defs.")
        if isinstance(part.get("pattern"), str):
            spi.value("SELECT '' ~ $1", part["pattern"])


def mistake(schema: Json, value: Any) -> str | None:
    """What is most wrong with a value, in words for the model."""
    global _deadline
    _deadline = time.monotonic() + SECONDS
    try:
        error = jsonschema.exceptions.best_match(_Validator(_prepared(schema), registry=Registry()).iter_errors(value))
    except (Unresolvable, RecursionError):
        message = "output_schema has a $ref that leads nowhere, or only to itself"
        raise AgentError(Code.INVALID, message, "Correct the agent's output_schema.") from None
    return f"{error.json_path}: {excerpt(error.message, 500)}" if error else None
