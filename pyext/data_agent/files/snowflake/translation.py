"""Translates one expression or query from Snowflake's SQL to PostgreSQL's."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from sqlglot import exp
from sqlglot.dialects.snowflake import Snowflake
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from ...runtime import limits, names
from ...runtime.errors import excerpt
from . import casts, dates, functions, output_names
from .reader import stored_name

# sqlglot would print what we report ourselves.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

# PostgreSQL's reserved words, of which Snowflake allows many as names.
RESERVED = frozenset(
    """all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate collation
    column concurrently constraint create cross current_catalog current_date current_role current_schema current_time
    current_timestamp current_user default deferrable desc distinct do else end except false fetch for foreign freeze
    from full grant group having ilike in initially inner intersect into is isnull join lateral leading left like limit
    localtime localtimestamp natural not notnull null offset on only or order outer overlaps placing primary references
    returning right select session_user similar some symmetric system_user table tablesample then to trailing true
    union unique user using variadic verbose when where window with""".split()  # noqa: SIM905
)
# The translation of these repeats an argument, so its size multiplies each time that one stands inside another.
_REPEATING = frozenset(
    """ADD_MONTHS ARGMAX ARGMIN ARG_MAX ARG_MIN ARRAYAGG ARRAY_AGG ARRAY_APPEND ARRAY_CAT ARRAY_CONCAT ARRAY_CONTAINS
    ARRAY_HAS ARRAY_PREPEND BOOLXOR CEIL CEILING CHARINDEX CONCAT_WS COUNT DATEDIFF DECODE DECODE_CASE DIV0 DIV0NULL
    FLOOR GREATEST INSTR LEAST LEFT LOCATE MAX_BY MIN_BY NULLIFZERO POSITION RATIO_TO_REPORT RIGHT SAFE_DIVIDE
    SPLIT_PART STRPOS STR_POSITION SUBSTR SUBSTRING TIMEDIFF TIMESTAMPDIFF TO_ARRAY VARIANCE VARIANCE_SAMP VAR_SAMP XOR
    ZEROIFNULL""".split()  # noqa: SIM905
)
_MOST_REPEATING = 6
# sqlglot does not know these, but `functions` does.
_OURS = {"RATIO_TO_REPORT", "TO_TIMESTAMP"}
_TOO_DEEP = "it is nested too deeply; split it into several expressions"
_REWRITE = "rewrite it in SQL that both databases have, or compute it in a view"

# The tables that a piece of SQL may read, each with its columns' types. All names are in lower case.
Tables = Mapping[str, Mapping[str, str]]


class Untranslatable(Exception):
    """Its text is the cause and the remedy."""


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except ParseError as error:
        near = error.errors[0]["highlight"] if error.errors else ""
        where = f" near {excerpt(near, 40)}" if near else ""
        raise Untranslatable(f"it cannot be read as Snowflake's SQL{where}; correct it") from None
    except RecursionError:
        raise Untranslatable(_TOO_DEEP) from None
    except SqlglotError as error:
        cause = excerpt(" ".join(str(error).split()).rstrip("."))
        raise Untranslatable(cause if "; " in cause else f"{cause}; {_REWRITE}") from None
    except (ValueError, TypeError, AttributeError, LookupError, AssertionError):  # sqlglot trusts a call's arguments.
        raise Untranslatable(f"a function has arguments that cannot be translated; {_REWRITE}") from None


def parse(sql: str) -> exp.Expr:
    if len(sql) > limits.SQL_BYTES:
        raise Untranslatable(f"it is longer than {limits.SQL_BYTES // limits.KB} KB; move it into a view")
    with _explaining():
        tokens = Snowflake().tokenize(sql)
        _refuse_growth(tokens)
        parser = Snowflake().parser(max_nodes=most_nodes(sql))
        trees = [tree for tree in parser.parse(tokens, sql) if tree and type(tree) is not exp.Semicolon]
        for table in (table for tree in trees for table in tree.find_all(exp.Table)):
            if table.catalog and not table.db:  # db..name is short for db.public.name.
                table.set("db", exp.to_identifier("public"))
    if len(trees) != 1:
        raise Untranslatable(f"it holds {len(trees)} statements or expressions; write one")
    if isinstance(trees[0], exp.Alias):  # sqlglot would take a stray word at the end for an output name.
        raise Untranslatable(f"it cannot be read as Snowflake's SQL near {excerpt(trees[0].alias, 40)}; correct it")
    return trees[0]


def most_nodes(sql: str) -> int:
    """sqlglot tries several readings of some nested forms, such as DATE(DATE(...)), which takes exponential time."""
    return 1000 + 10 * len(sql)


def _refuse_growth(tokens: list[Token]) -> None:
    depths = [0]  # For each open parenthesis, how many repeating calls stand around it.
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.token_type is TokenType.L_PAREN:
            is_repeating = before is not None and before.text.upper() in _REPEATING
            depths.append(depths[-1] + 1 if is_repeating else depths[-1])
            if depths[-1] > _MOST_REPEATING or len(depths) > limits.NESTING:
                raise Untranslatable(_TOO_DEEP)
        elif token.token_type is TokenType.R_PAREN and len(depths) > 1:
            depths.pop()


def stored_identifier(identifier: exp.Expr) -> str:
    return stored_name(identifier.name) if identifier.args.get("quoted") else names.fold(identifier.name)


def _column_types(tree: exp.Expr, tables: Tables) -> Callable[[exp.Column], str]:
    """A name has a type if it has it in every table that has the name, and no subquery gives that to something else."""
    renamed = {alias.alias.lower() for alias in tree.find_all(exp.Alias) if alias.find_ancestor(exp.CTE, exp.Subquery)}

    def type_of(column: exp.Column) -> str:
        name = column.name.lower()
        is_known = not column.table or column.table.lower() in tables or column.parent_select is not None
        types = {table[name] for table in tables.values() if name in table}
        return types.pop() if is_known and name not in renamed and len(types) == 1 else ""

    return type_of


def translate(sql: str, tables: Tables) -> tuple[str, list[str]]:
    """Returns PostgreSQL's text, and the functions that sqlglot does not know.

    Those keep their names, since they may be the author's own.
    """
    tree = parse(sql)
    with _explaining():
        unknown = {call.name.upper() for call in tree.find_all(exp.Anonymous)} - _OURS
        for identifier in tree.find_all(exp.Identifier):
            if identifier.quoted or identifier.name.lower() in RESERVED:
                identifier.set("this", stored_identifier(identifier))
                identifier.set("quoted", True)
        for reference in tree.find_all(exp.Table, exp.Column):  # `databases` has checked that this is safe.
            reference.set("catalog", None)
        output_names.write_out(tree, tables)
        type_of = _column_types(tree, tables)
        tree = dates.keep_dates(tree, lambda column: type_of(column) == "date")
        casts.keep_rounding(tree, type_of)
        for division in list(tree.find_all(exp.Div)):
            if not division.args.get("typed"):  # sqlglot would divide as floats, and lose digits.
                division.set("this", exp.cast(division.this, "decimal", copy=False))
                division.set("typed", True)
        tree = functions.as_snowflake_means(tree)
        return tree.sql(dialect="postgres", unsupported_level=ErrorLevel.RAISE, comments=False), sorted(unknown)
