"""Turns plain data into typed structs, and collects every mistake with its path instead of stopping at the first."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from decimal import Decimal
from functools import cache
from types import TracebackType
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from .errors import AgentError, Code, choose_from, excerpt

Shape = TypeVar("Shape")
MOST_PROBLEMS = 50

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EXPECTED: dict[type, str] = {
    inspect.StrType: "text",
    inspect.BoolType: "true or false",
    inspect.IntType: "a whole number",
    inspect.FloatType: "a number",
    inspect.DecimalType: "a number",
    inspect.DictType: "a mapping of keys to values",
    inspect.StructType: "a mapping of keys to values",
}
_WRONG: Any = object()
_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)


class Problems:
    """`replacements` holds the remedy for each key that another product has and we do not."""

    def __init__(self, subject: str, replacements: dict[str, str] | None = None, hint: str = "") -> None:
        self.subject = subject
        self.found: list[str] = []
        self._replacements = replacements or {}
        self._code: str = Code.INVALID
        self._hint = hint

    def add(self, path: str, message: str) -> None:
        self.found.append(f"{excerpt(path)}: {message}" if path else message)
        if len(self.found) >= MOST_PROBLEMS:
            self.raise_any()

    def at(self, path: str) -> AbstractContextManager[None, bool]:
        """Records an error raised inside as one more mistake."""
        return _Recorder(self, path)

    def raise_any(self) -> None:
        if len(self.found) == 1:
            raise AgentError(self._code, f"{self.subject}: {self.found[0]}", self._hint or "Correct it and try again.")
        if self.found:
            listed = "\n".join(self.found)
            message = f"{self.subject} has {len(self.found)} mistakes:\n{listed}"
            raise AgentError(Code.INVALID, message, "Correct them and try again.")

    def read(self, value: Any, shape: type[Shape], path: str = "") -> Shape:
        """Raises unless the value as a whole has the shape. A wrong optional field is recorded and left out."""
        result: Shape = self._convert(value, _type_info(shape), path)
        if result is _WRONG:
            self.raise_any()
        return result

    def _convert(self, value: Any, kind: inspect.Type, path: str) -> Any:
        if isinstance(kind, inspect.AnyType) or (type(value) is str and isinstance(kind, inspect.StrType)):
            return value
        if isinstance(kind, inspect.UnionType):
            return None if value is None and kind.includes_none else self._convert(value, _best(value, kind), path)
        if isinstance(kind, inspect.StructType) and isinstance(value, dict):
            return self._struct(value, kind, path)
        if isinstance(kind, inspect.ListType):
            items = value if isinstance(value, list) else [value]  # One item needs no brackets.
            converted = (self._convert(item, kind.item_type, f"{path}[{place}]") for place, item in enumerate(items))
            return [item for item in converted if item is not _WRONG]
        if isinstance(kind, inspect.DictType) and isinstance(value, dict):
            pairs = ((key, self._convert(item, kind.value_type, f"{path}.{key}")) for key, item in value.items())
            return {key: item for key, item in pairs if item is not _WRONG}
        if isinstance(kind, inspect.LiteralType):
            if str(value).lower() in kind.values:
                return str(value).lower()
            remedy = self._replacements.get(str(value).lower()) or choose_from(str(value), map(str, kind.values))
            self.add(path, f'"{excerpt(str(value), 60)}" is not supported; {remedy}')
            return _WRONG
        scalar = _scalar(value, kind)
        if scalar is _WRONG:
            shown = excerpt(msgspec.json.encode(value).decode(), 60)
            self.add(path, f"expected {_EXPECTED[type(kind)]}{_bounds(kind)}, not {shown}")
        return scalar

    def _struct(self, value: dict[str, Any], kind: inspect.StructType, path: str) -> Any:
        prefix = f"{path}." if path else ""
        if kind.forbid_unknown_fields:
            fields = {field.encode_name for field in kind.fields}
            for key in value:
                if key not in fields:
                    self.add(prefix + key, f"unknown key; {self._replacements.get(key) or choose_from(key, fields)}")
        given, whole = {}, True
        for field in kind.fields:
            key = field.encode_name
            if (item := value.get(key)) is None:
                if field.required:
                    whole = False
                    self.add(prefix + key, "is required")
            elif (converted := self._convert(item, field.type, prefix + key)) is not _WRONG:
                given[field.name] = converted
            elif field.required:
                whole = False
        return kind.cls(**given) if whole else _WRONG


class _Recorder(AbstractContextManager[None, bool]):
    def __init__(self, problems: Problems, path: str) -> None:
        self.problems, self.path = problems, path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, AgentError) or len(self.problems.found) >= MOST_PROBLEMS:
            return False
        if not error.message.startswith(self.problems.subject):  # Else `read` has recorded it already.
            self.problems._code, self.problems._hint = error.code, error.hint
            self.problems.add(self.path, error.message)
        return True


def _best(value: Any, union: inspect.UnionType) -> inspect.Type:
    """The member that is a mapping when the value is one, and otherwise the first that is not."""
    members = [member for member in union.types if not isinstance(member, inspect.NoneType)]
    mappings = (inspect.StructType, inspect.DictType)
    return next((each for each in members if isinstance(each, mappings) == isinstance(value, dict)), members[0])


def _scalar(value: Any, kind: inspect.Type) -> Any:
    """Booleans and numbers may come as strings, and text may come as a number."""
    if isinstance(value, dict | list) or value is None:
        return _WRONG
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if isinstance(kind, inspect.StrType):
        return text
    if isinstance(kind, inspect.BoolType):
        return _BOOLEANS.get(text.strip().lower(), _WRONG)
    if not re.fullmatch(r"\s*[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2})?\s*", text, re.ASCII):
        return _WRONG
    number = Decimal(text)
    if isinstance(kind, inspect.DecimalType):
        return number if number >= 0 else _WRONG
    if not isinstance(kind, inspect.IntType | inspect.FloatType):
        return _WRONG
    if (kind.ge is not None and number < Decimal(str(kind.ge))) or (kind.le is not None and number > kind.le):
        return _WRONG
    if isinstance(kind, inspect.FloatType):
        return float(number)
    return int(number) if number == number.to_integral_value() else _WRONG


def _bounds(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.IntType | inspect.FloatType) and kind.ge is not None and kind.le is not None:
        return f" from {kind.ge:,} to {kind.le:,}"
    return " of 0 or more" if isinstance(kind, inspect.DecimalType) else ""


class Strict(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A part of a spec, where an unknown key is a mistake."""
