"""Casts to numbers, as Snowflake computes them."""

from collections.abc import Callable

from sqlglot import exp

_BOOLEANS = (exp.Predicate, exp.Connector, exp.Not, exp.Boolean)
_NUMBERS = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Round, exp.Floor, exp.Ceil, exp.Sum, exp.Avg)
_WHOLE_COLUMNS = ("bool", "int2", "int4", "int8")
_NUMBER_COLUMNS = ("float4", "float8", "numeric")


def keep_rounding(tree: exp.Expr, type_of: Callable[[exp.Column], str]) -> None:
    """PostgreSQL rounds a float's half to even on its way to an integer, and a numeric's away from zero."""
    for cast in list(tree.find_all(exp.Cast)):
        if not cast.to.is_type(*exp.DataType.INTEGER_TYPES):
            continue
        if not cast.to.is_type("bigint"):  # In Snowflake, a SMALLINT or a TINYINT is as large as any integer.
            cast.set("to", exp.DataType.build("int"))
        value = cast.this.unnest()
        column_type = type_of(value) if isinstance(value, exp.Column) else ""
        if isinstance(value, _BOOLEANS) or column_type in _WHOLE_COLUMNS:
            continue
        is_typed = isinstance(value, exp.Cast) and value.to.is_type(*exp.DataType.NUMERIC_TYPES)
        is_number = is_typed or isinstance(value, (*_NUMBERS, exp.Literal)) or column_type in _NUMBER_COLUMNS
        digits = cast.this if is_number else _as_digits(cast.this)
        cast.set("this", exp.Cast(this=digits, to=exp.DataType.build("decimal")))


def _as_digits(value: exp.Expr) -> exp.Expr:
    """For a value of unknown type. It may be a boolean, which has no cast to numeric."""
    text: exp.Expr = exp.Cast(this=value, to=exp.DataType.build("text"))
    for word, digit in (("true", "1"), ("false", "0")):
        text = exp.Replace(this=text, expression=exp.Literal.string(word), replacement=exp.Literal.string(digit))
    return text
