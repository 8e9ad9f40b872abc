"""Snowflake's regular expressions, and the functions that take one, in PostgreSQL's terms."""

import re

from sqlglot import exp
from sqlglot.errors import UnsupportedError

# An escape, a bracket expression or a dot. Inside the first two, a dot is only a dot.
_ELEMENT = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]?|\.", re.DOTALL)
# The same for PostgreSQL, which takes the longest match and not the first.
_SERVER_ELEMENT = r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\."
_MARK = "<element>"
_WORD_BOUNDARIES = {r"\b": r"\y", r"\B": r"\Y"}


def like(node: exp.RegexpLike) -> None:
    if node.args.get("full_match"):
        node.set("expression", _pattern(node, "flag", r"\A(?:", r")\Z"))
        node.set("full_match", None)


def count(node: exp.RegexpCount) -> None:
    node.set("expression", _pattern(node, "parameters"))


def replace(node: exp.RegexpReplace) -> exp.Expr:
    replacement = node.args["replacement"]
    if replacement.is_string:  # Snowflake writes the whole match as \0.
        replacement = exp.convert(re.sub(r"\\.", lambda each: r"\&" if each[0] == r"\0" else each[0], replacement.name))
    return _call("REGEXP_REPLACE", node, _pattern(node, "modifiers"), replacement, position=1, occurrence=0)


def substring(node: exp.RegexpExtract) -> exp.Expr:
    pattern = _pattern(node, "parameters")
    return _call("REGEXP_SUBSTR", node, pattern, position=1, occurrence=1, parameters="", group=0)


def position(node: exp.RegexpInstr) -> exp.Expr:
    group = 1 if "e" in node.text("parameters") else 0
    pattern = _pattern(node, "parameters")
    return _call("REGEXP_INSTR", node, pattern, position=1, occurrence=1, option=0, parameters="", group=group)


def _call(name: str, node: exp.Expr, *first: exp.Expr, **defaults: int | str) -> exp.Expr:
    rest = (node.args.get(key) or exp.convert(default) for key, default in defaults.items())
    return exp.Anonymous(this=name, expressions=[node.this, *first, *rest])


def _pattern(node: exp.Expr, flags_key: str, before: str = "", after: str = "") -> exp.Expr:
    """The call's flags move into its pattern, since the same letters mean other things to PostgreSQL."""
    given, pattern = node.args.get(flags_key), node.expression
    if given and not given.is_string:
        raise UnsupportedError("a regular expression's parameters are not a plain string; write them as one")
    flags = node.text(flags_key)
    node.set(flags_key, None)
    options = ("i" if flags.rfind("i") > flags.rfind("c") else "") + ("w" if "m" in flags else "")
    before = f"(?{options}){before}" if options else before
    changes = _WORD_BOUNDARIES if "s" in flags else _WORD_BOUNDARIES | {".": r"[^\n]"}
    if not pattern.is_string:
        return exp.paren(exp.Concat(expressions=[exp.convert(before), _changed(pattern, changes), exp.convert(after)]))
    return exp.Literal.string(before + _ELEMENT.sub(lambda each: changes.get(each[0], each[0]), pattern.name) + after)


def _changed(pattern: exp.Expr, changes: dict[str, str]) -> exp.Expr:
    """A computed pattern is changed by the server. It marks each element, so that only whole ones are replaced."""
    marking = map(exp.convert, (_SERVER_ELEMENT, rf"{_MARK}\&", "g"))
    changed = exp.Anonymous(this="REGEXP_REPLACE", expressions=[pattern, *marking])
    for old, new in (changes | {"": ""}).items():
        changed = exp.Anonymous(this="REPLACE", expressions=[changed, exp.convert(_MARK + old), exp.convert(new)])
    return changed
