"""PostgreSQL's words for the functions of Snowflake that sqlglot leaves as they are, or gives another meaning."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import UnsupportedError

from . import patterns

_LAST_DAY = "CAST(DATE_TRUNC('month', {0}) + INTERVAL '1 month' - INTERVAL '1 day' AS date)"
_MONTHS_LATER = "(:this + :expression * INTERVAL '1 month')"
# Each :name is an argument of the function. A call with any other argument is left as it is.
_TEMPLATES: dict[type[exp.Expr], str] = {
    exp.Hour: "EXTRACT(HOUR FROM :this)",
    exp.Minute: "EXTRACT(MINUTE FROM :this)",
    exp.Second: "FLOOR(EXTRACT(SECOND FROM :this))",
    exp.Quarter: "EXTRACT(QUARTER FROM :this)",
    exp.DayOfMonth: "EXTRACT(DAY FROM :this)",
    exp.DayOfYear: "EXTRACT(DOY FROM :this)",
    # Under its default settings, Snowflake's weeks are ISO's.
    exp.Week: "EXTRACT(WEEK FROM :this)",
    exp.WeekOfYear: "EXTRACT(WEEK FROM :this)",
    exp.YearOfWeek: "EXTRACT(ISOYEAR FROM :this)",
    exp.YearOfWeekIso: "EXTRACT(ISOYEAR FROM :this)",
    exp.Dayname: "TO_CHAR(:this, 'Dy')",
    exp.Monthname: "TO_CHAR(:this, 'Mon')",
    exp.AddMonths: f"CASE WHEN CAST(:this AS date) = {_LAST_DAY.format(':this')} "
    f"THEN {_LAST_DAY.format(_MONTHS_LATER)} + CAST(CAST(:this AS timestamp) AS time) ELSE {_MONTHS_LATER} END",
    exp.DateFromParts: "CAST(MAKE_DATE(CAST(:year AS int), 1, 1) + (:month - 1) * INTERVAL '1 month' "
    "+ (:day - 1) * INTERVAL '1 day' AS date)",
    exp.Mode: "MODE() WITHIN GROUP (ORDER BY :this)",
    exp.ArgMax: "(ARRAY_AGG(:this ORDER BY :expression DESC) FILTER (WHERE :expression IS NOT NULL))[1]",
    exp.ArgMin: "(ARRAY_AGG(:this ORDER BY :expression) FILTER (WHERE :expression IS NOT NULL))[1]",
    exp.ApproxDistinct: "COUNT(DISTINCT :this)",
    exp.ApproxQuantile: "PERCENTILE_CONT(:quantile) WITHIN GROUP (ORDER BY :this)",
    exp.Contains: "(STRPOS(:this, :expression) > 0)",
    exp.EndsWith: "STARTS_WITH(REVERSE(:this), REVERSE(:expression))",
    exp.EqualNull: "(:this IS NOT DISTINCT FROM :expression)",
    exp.Split: "STRING_TO_ARRAY(:this, :expression)",
    exp.ToBoolean: "CAST(:this AS boolean)",
    exp.Floor: "(FLOOR(:this * POWER(10.0, :decimals)) * POWER(10.0, -:decimals))",
    exp.Ceil: "(CEIL(:this * POWER(10.0, :decimals)) * POWER(10.0, -:decimals))",
}
_DATE_PARTS = {
    "DAYOFWEEK": "DOW",
    "DAYOFWEEKISO": "ISODOW",
    "DAYOFMONTH": "DAY",
    "DAYOFYEAR": "DOY",
    "WEEKISO": "WEEK",
    "YEAROFWEEK": "ISOYEAR",
    "YEAROFWEEKISO": "ISOYEAR",
    "EPOCH_SECOND": "EPOCH",
}
_LENGTHS = {"WEEK": "7 days", "QUARTER": "3 months", "YEAR": "1 year"}
_DATE_FORMATS = {
    **{same: same for same in ("YYYY", "YY", "HH24", "HH12", "DD", "MI", "SS", "AM", "PM", "TZH", "TZM", "FF3", "FF6")},
    "MMMM": "FMMonth",
    "MON": "Mon",
    "MM": "MM",
    "DY": "Dy",
    "HH": "HH24",
}
_DATE_ELEMENT = re.compile(rf'"[^"]*"|{"|".join(_DATE_FORMATS)}|[A-Z]', re.IGNORECASE)
_NUMBER_FORMAT = re.compile("TM|(?<!FF)[09]|(?<!F)X", re.IGNORECASE)
_NO_NUMBER_ELEMENT = re.compile("TM|EE+|F?X|[B_]", re.IGNORECASE)
# Digits are part of a word to PostgreSQL, and have no case. There are too many here for a real number to match.
_IN_WORD = "'9081726354019283746556473829105'"


@cache
def _template(text: str) -> exp.Expr:
    return sqlglot.parse_one(text, read="postgres")


def _written(template: str, **parts: exp.Expr) -> exp.Expr:
    def filled(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Placeholder):
            return node
        part = parts[node.name]
        return exp.paren(part) if isinstance(part, exp.Binary | exp.Unary | exp.Predicate) else part.copy()

    return _template(template).transform(filled)


def _from_template(node: exp.Expr) -> exp.Expr | None:
    template = _TEMPLATES[type(node)]
    arguments = {key: value for key, value in node.args.items() if isinstance(value, exp.Expr)}
    wanted = {placeholder.name for placeholder in _template(template).find_all(exp.Placeholder)}
    is_plain = arguments.keys() == wanted and not node.args.get("safe") and not node.args.get("expressions")
    return _written(template, **arguments) if is_plain else None


def _extract(node: exp.Extract) -> exp.Expr:
    part = node.name.upper()
    part = sqlglot.Dialect.get_or_raise("snowflake").DATE_PART_MAPPING.get(part, part)
    extracted = exp.Extract(this=exp.var(_DATE_PARTS.get(part, part)), expression=node.expression)
    return exp.Floor(this=extracted) if extracted.name in ("SECOND", "EPOCH") else extracted


def _last_day(node: exp.LastDay) -> exp.Expr | None:
    unit = node.text("unit").upper()
    if unit not in _LENGTHS:
        return None
    template = f"CAST(DATE_TRUNC('{unit}', :day) + INTERVAL '{_LENGTHS[unit]}' - INTERVAL '1 day' AS date)"
    return _written(template, day=node.this)


def _to_char(node: exp.ToChar) -> None:
    def translated(element: re.Match[str]) -> str:
        if element[0].startswith('"'):
            return element[0]
        return _DATE_FORMATS.get(element[0].upper(), f'"{element[0]}"')  # Snowflake prints other letters as they are.

    given = node.args.get("format")
    if given is None or not given.is_string:
        return
    if re.search("YY|MM|MON|DD|DY|HH", given.name, re.IGNORECASE):
        node.set("format", exp.Literal.string(_DATE_ELEMENT.sub(translated, given.name)))
    elif _NUMBER_FORMAT.search(unquoted := re.sub(r'"[^"]*"', "", given.name)):
        _format_number(node, given.name, unquoted)


def _format_number(node: exp.ToChar, layout: str, unquoted: str) -> None:
    if other := _NO_NUMBER_ELEMENT.search(unquoted):
        raise UnsupportedError(f"the format element {other[0]} has no translation; use 0, 9, commas and a point")
    value = exp.cast(node.this, "decimal", copy=False)  # A float's half would be rounded to even.
    node.set("this", value * 100 if "%" in unquoted else value)
    # Snowflake shows a 0 before the point, where PostgreSQL shows nothing.
    layout = re.sub(r'("[^"]*")|9(?=[.D])', lambda found: found[1] or "0", layout, flags=re.IGNORECASE)
    node.set("format", exp.Literal.string(layout))


def _parsed_time(node: exp.StrToTime) -> None:
    given = node.args["format"]
    if given.is_string:  # sqlglot has put its own elements into the format, but left HH, which has 12 hours here.
        node.set("format", exp.Literal.string(re.sub("HH", "%H", given.name, flags=re.IGNORECASE)))


def _to_number(node: exp.ToNumber) -> exp.Expr | None:
    if node.args.get("format") or node.args.get("safe"):
        return None
    return exp.cast(node.this, f"decimal({int(node.text('precision') or 38)}, {int(node.text('scale') or 0)})")


def _round(node: exp.Round | exp.Trunc) -> None:
    """PostgreSQL rounds a float's halves to even, and rounds only a numeric to a number of places."""
    if node.args.get("truncate") and node.text("truncate").upper() != "HALF_AWAY_FROM_ZERO":
        raise UnsupportedError("ROUND has no such mode here; leave it out, or compute the value in a view")
    node.set("this", exp.cast(node.this, "decimal", copy=False))


def _add_to_date(node: exp.DateAdd | exp.TimeAdd) -> exp.Expr:
    if node.this.is_string:  # Beside an interval, PostgreSQL would read it as another.
        node.set("this", exp.cast(node.this, "timestamp"))
    return exp.paren(node) if isinstance(node.parent, exp.Sub) else node


def _convert_timezone(node: exp.ConvertTimezone) -> exp.Expr | None:
    """With one zone, the value is in the session's. AT TIME ZONE would take a plain timestamp to be in that one."""
    if node.args.get("source_tz"):
        return None
    return _written("TIMEZONE(:zone, CAST(:at AS timestamptz))", zone=node.args["target_tz"], at=node.args["timestamp"])


def _in_utc(node: exp.Expr) -> exp.Expr | None:
    """These give the time in UTC as a plain timestamp, whatever the session's zone."""
    if isinstance(node, exp.Anonymous):
        is_utc = node.name.upper() == "TO_TIMESTAMP" and len(node.expressions) == 1
    else:
        kind = node.args.get("target_type")
        is_utc = bool(node.args.get("sysdate") or (kind and kind.is_type("timestamp", "timestampntz")))
    return _written("TIMEZONE('UTC', :moment)", moment=node) if is_utc else None


def _bitwise(node: exp.Expr) -> exp.Expr | None:
    """The function becomes an operator, which would bind less tightly than the one around it."""
    return exp.paren(node) if isinstance(node.parent, exp.Binary | exp.Unary) else None


def _data_type(node: exp.DataType) -> exp.Expr | None:
    if node.is_type(exp.DataType.Type.FLOAT):  # Snowflake's REAL and FLOAT4 have 64 bits too.
        return exp.DataType.build("double")
    return exp.DataType.build("timestamptz") if node.is_type("timestampltz") else None


def _concat(node: exp.Concat) -> exp.Expr:
    joined = node.expressions[0]
    for place, part in enumerate(node.expressions):
        operand = exp.paren(part, copy=False) if isinstance(part, exp.Binary | exp.Unary | exp.Predicate) else part
        joined = _joined_as_text(exp.DPipe(this=joined, expression=operand)) if place else operand
    return exp.paren(joined, copy=False) if isinstance(node.parent, exp.Binary) else joined


def _joined_as_text(node: exp.DPipe) -> exp.Expr:
    """Snowflake joins two numbers as well. PostgreSQL needs text on one side."""
    if not any(side.is_string or isinstance(side, exp.DPipe) for side in (node.this, node.expression)):
        node.set("this", exp.cast(node.this, "text", copy=False))
    return node


def _listagg(node: exp.Expr) -> exp.Expr | None:
    """With nothing to list, it gives empty text. The call may have a window around it."""
    return None if isinstance(node.parent, exp.Window) else _written("COALESCE(:listed, '')", listed=node)


def _greatest(node: exp.Greatest | exp.Least) -> exp.Expr | None:
    if node.args.get("ignore_nulls"):
        return None
    nulls = exp.Anonymous(this="NUM_NULLS", expressions=[each.copy() for each in (node.this, *node.expressions)])
    return exp.case().when(nulls.eq(0), node.copy())


def _like(node: exp.Like | exp.ILike) -> exp.Expr | None:
    """In Snowflake a backslash is no escape, unless the query says so."""
    pattern = node.expression
    if isinstance(pattern, exp.Any | exp.All):
        patterns = pattern.this.expressions if isinstance(pattern.this, exp.Tuple) else [pattern.this.unnest()]
        if not any(isinstance(each, exp.Query) for each in patterns):
            escaped = [_written(r"REPLACE(:pattern, '\', '\\')", pattern=each) for each in patterns]
            pattern.set("this", exp.paren(exp.Array(expressions=escaped)))
        return None
    if isinstance(node.parent, exp.Escape) or (pattern.is_string and "\\" not in pattern.name):
        return None
    return exp.Escape(this=node.copy(), expression=exp.Literal.string(""))


def _is_positive(number: exp.Expr) -> bool:
    return isinstance(number, exp.Literal) and number.name != "0"  # A minus sign is a node of its own.


def _substring(node: exp.Substring) -> None:
    """Position 0 is 1, and a negative one counts from the end. One outside the text, or a negative size, gives ''."""
    start, length = node.args.get("start"), node.args.get("length")
    if start is not None and not _is_positive(start):
        counted = """CASE WHEN :start > 0 THEN :start WHEN :start = 0 THEN 1
            WHEN :start < -LENGTH(:text) THEN LENGTH(:text) + 1 ELSE LENGTH(:text) + :start + 1 END"""
        node.set("start", _written(counted, start=start, text=node.this))
    if length is not None and not _is_positive(length):
        node.set("length", _written("CASE WHEN :size < 0 THEN 0 ELSE :size END", size=length))


def _split_part(node: exp.SplitPart) -> None:
    if not _is_positive(place := node.args["part_index"]):
        node.set("part_index", _written("CASE WHEN :place = 0 THEN 1 ELSE :place END", place=place))


def _pad(node: exp.Pad) -> None:
    node.set("this", exp.cast(node.this, "text"))  # Snowflake pads a number too, as in LPAD(MONTH(day), 2, '0').


def _initcap(node: exp.Initcap) -> exp.Expr | None:
    default = sqlglot.Dialect.get_or_raise("snowflake").INITCAP_DEFAULT_DELIMITER_CHARS
    if node.text("expression") != default:
        return None
    # An apostrophe starts no word in Snowflake, so something else stands in for it.
    capitalised = exp.Anonymous(
        this="INITCAP", expressions=[_written(f"REPLACE(:text, '''', {_IN_WORD})", text=node.this)]
    )
    return _written(f"REPLACE(:text, {_IN_WORD}, '''')", text=capitalised)


def _window(node: exp.Window) -> exp.Expr | None:
    call = node.this
    if isinstance(call, exp.GroupConcat):
        return _listagg(node)
    if not (isinstance(call, exp.Anonymous) and call.name.upper() == "RATIO_TO_REPORT" and len(call.expressions) == 1):
        return None
    total = node.copy()
    total.set("this", exp.Sum(this=call.expressions[0].copy()))
    total.set("order", None)  # It would make the total a running one.
    return _written("(CAST(:part AS decimal) / NULLIF(:total, 0))", part=call.expressions[0], total=total)


def _json_path(node: exp.JSONExtract) -> exp.Expr | None:
    """payload:a.b::string is the text itself. A cast of PostgreSQL's JSON would keep its quotes."""
    steps = node.expression.expressions[1:] if isinstance(node.expression, exp.JSONPath) else []
    if not steps or not all(isinstance(step.this, str | int) for step in steps):
        return None
    return _inside(node, [exp.Literal.string(step.this) for step in steps])


def _element(node: exp.Bracket | exp.GetExtract) -> exp.Expr:
    """payload['a'] and tags[0]. Elements count from 0, whether the column is JSON or an array here."""
    keys = node.expressions or [node.expression]
    return _inside(node, [exp.Literal.string(key.name) if key.is_int else exp.cast(key, "text") for key in keys])


def _inside(node: exp.Expr, keys: list[exp.Expr]) -> exp.Expr:
    function = "JSONB_EXTRACT_PATH_TEXT" if isinstance(node.parent, exp.Cast) else "JSONB_EXTRACT_PATH"
    is_path = isinstance(node, exp.JSONExtract)  # Then the column may also be text that holds JSON.
    value = exp.cast(node.this, "jsonb") if is_path else exp.Anonymous(this="TO_JSONB", expressions=[node.this])
    return exp.Anonymous(this=function, expressions=[value, *keys])


def _qualify(node: exp.Select) -> exp.Expr | None:
    """QUALIFY comes before DISTINCT and LIMIT. sqlglot would filter last, so those move to a query around this one."""
    if not node.args.get("qualify") or not any(node.args.get(key) for key in ("distinct", "limit", "offset")):
        return None
    inner, outer = node.copy(), exp.select("*")
    # Rows keep a subquery's order unless DISTINCT follows. Then the order can name only outputs, so it can move too.
    for key in ("distinct", "limit", "offset", *(["order"] if node.args.get("distinct") else [])):
        outer.set(key, inner.args.get(key))
        inner.set(key, None)
    return outer.from_(inner.subquery("qualified"), copy=False)


def _group_by_all(node: exp.Group) -> None:
    if node.args.get("all") and isinstance(node.parent, exp.Select):
        outputs = enumerate(node.parent.selects, 1)
        places = [place for place, output in outputs if not output.find(exp.AggFunc, exp.Window)]
        node.set("all", None)
        node.set("expressions", [exp.Literal.number(place) for place in places] or [exp.Tuple()])


def _refusal(message: str) -> Callable[[exp.Expr], None]:
    def refuse(node: exp.Expr) -> None:
        raise UnsupportedError(message)

    return refuse


_REWRITES: dict[type[exp.Expr], Callable[[Any], exp.Expr | None]] = {
    **dict.fromkeys(_TEMPLATES, _from_template),
    exp.Extract: _extract,
    exp.LastDay: _last_day,
    exp.ToChar: _to_char,
    exp.ToNumber: _to_number,
    exp.Round: _round,
    exp.Trunc: _round,
    exp.DateAdd: _add_to_date,
    exp.TimeAdd: _add_to_date,
    exp.ConvertTimezone: _convert_timezone,
    **dict.fromkeys((exp.CurrentTimestamp, exp.UnixToTime, exp.Anonymous), _in_utc),
    exp.StrToTime: _parsed_time,
    **dict.fromkeys((exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseXor, exp.BitwiseNot), _bitwise),
    **dict.fromkeys((exp.BitwiseLeftShift, exp.BitwiseRightShift), _bitwise),
    exp.RawString: lambda node: exp.Literal.string(node.name),
    exp.DataType: _data_type,
    exp.Concat: _concat,
    exp.DPipe: _joined_as_text,
    exp.GroupConcat: _listagg,
    exp.RegexpLike: patterns.like,
    exp.RegexpCount: patterns.count,
    exp.RegexpReplace: patterns.replace,
    exp.RegexpExtract: patterns.substring,
    exp.RegexpInstr: patterns.position,
    exp.Greatest: _greatest,
    exp.Least: _greatest,
    exp.Like: _like,
    exp.ILike: _like,
    exp.Substring: _substring,
    exp.SplitPart: _split_part,
    exp.Pad: _pad,
    exp.Initcap: _initcap,
    exp.Window: _window,
    exp.JSONExtract: _json_path,
    exp.Bracket: _element,
    exp.GetExtract: _element,
    exp.Select: _qualify,
    exp.Group: _group_by_all,
    exp.Explode: _refusal(
        "FLATTEN has no translation; make a view with jsonb_array_elements or unnest, and use that as a table"
    ),
    exp.SemanticView: _refusal("SEMANTIC_VIEW(...) has no translation; write a SELECT over the logical tables"),
}


def as_snowflake_means(tree: exp.Expr) -> exp.Expr:
    for parent in reversed(list(tree.dfs())):  # From the leaves up, since a replacement copies what is below it.
        for key, argument in list(parent.args.items()):
            # A list is set as a whole, because replacing one item takes as long as that.
            parent.set(key, list(map(_rewritten, argument)) if isinstance(argument, list) else _rewritten(argument))
    rewritten: exp.Expr = _rewritten(tree)
    return rewritten


def _rewritten(node: Any) -> Any:
    """Each rewrite either changes its node, or returns another to take its place."""
    rewrite = _REWRITES.get(type(node))
    replacement = rewrite(node) if rewrite else None
    return node if replacement is None else replacement
