"""draft: a first semantic model from a schema's keys and comments. It reads the catalog, and no rows."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer
from psycopg.rows import dict_row

from ..database import connect
from ..files.writing import yaml_text
from ..problem import Problem
from ..responses import Json
from ..runtime import names
from . import terminal
from .options import Dsn

_LEFT_OUT = ("bytea", "tsvector", "vector")
# Numbers that name something, and dates that only say when a row was last touched.
_LABEL = re.compile(r"(^|_)(id|key|code|no|number|year|quarter|month|day|zip|phone)$")
_HOUSEKEEPING = re.compile(r"(^|_)(updated?|modified|deleted)(_|$)")
# Whole numbers that are ids (fid, userid, but not paid or bid) or flags.
_ID_OR_FLAG = re.compile(r"[^ab]id$|^(is|has)_|(^|_)(active|enabled|disabled|deleted|flag|status|type)$")
_SECRET_NUMBER = re.compile(r"(^|_)(ssn|pin|otp|cvv|cvc|(card|cc|social_security)_(number|num|no)|credit_card)$")
_SECRET_TEXT = re.compile(
    r"passw(or)?d|pass(phrase|code|hash)"
    r"|(^|_)(pwd?|secrets?|tokens?|salt|credentials?|(api|access|private|signing|encryption)_?key)(_|$)"
)


def draft(
    schema: Annotated[str, typer.Argument(help="The schema to describe.")],
    views: Annotated[bool, typer.Option("--views", help="Include views and materialized views.")] = False,
    dsn: Dsn = "",
) -> None:
    with connect(dsn) as connection:
        name = names.split(schema)[-1]
        connection.execute("SET search_path = pg_catalog, pg_temp")
        query = Path(__file__).with_name("draft.sql").read_bytes()
        tables = connection.cursor(row_factory=dict_row).execute(query, [name]).fetchall()
    if not tables:
        remedy = """Check its spelling and your privileges. A name with capitals needs its quotes, as in '"Sales"'."""
        raise Problem(f"schema {names.display(name)} does not exist, or has no table that you may read", remedy)
    # A view has no keys to join by, and its columns compete with those of the tables that it repeats.
    skipped = [table["name"] for table in tables if table["is_view"] and not views]
    if len(skipped) == len(tables):
        raise Problem(f"schema {names.display(name)} has only views that you may read", "Pass --views to draft them.")
    tables = [table for table in tables if views or not table["is_view"]]
    model = _model(name, tables)
    terminal.write(yaml_text([model]))
    joined = {way[side] for way in model.get("relationships", []) for side in ("left_table", "right_table")}
    alone = [table["logical"] for table in tables if table["logical"] not in joined and len(tables) > 1]
    secrets = [names.display(table["name"], column) for table in tables for column in table["secrets"]]
    for what, listed in {
        "Views are left out, unless you pass --views": skipped,
        "Columns that look like secrets are left out": secrets,
        "No foreign key joins these to another table, so add any relationships yourself": alone,
    }.items():
        if listed:
            terminal.note(f"{what}: {', '.join(listed)}.")
    terminal.note("Add the metrics, synonyms and filters that people ask about, then load it with `data-agent apply`.")


def _unused(wanted: str, taken: set[str]) -> str:
    """InvoiceDate becomes invoice_date, which needs no quotes and reads as two words."""
    plain = re.sub(r"\W+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", wanted)).strip("_").lower()
    stem = (plain if plain[:1].isalpha() else f"n{plain}").encode()[: names.NAME_BYTES - 4].decode(errors="ignore")
    name = next(each for n in count(1) if (each := f"{stem}_{n}" if n > 1 else stem) not in taken)
    taken.add(name)
    return name


def _without_blanks(**entry: Any) -> Json:
    return {key: value for key, value in entry.items() if value}


def _is_secret(column: Json) -> bool:
    """A date such as password_changed_at tells nothing, and neither does a count of tokens."""
    name = _unused(column["name"], set())
    is_text = column["category"] not in ("N", "D", "T", "B", "E")
    return bool(_SECRET_NUMBER.search(name) or (is_text and _SECRET_TEXT.search(name)))


def _model(schema: str, tables: list[Json]) -> Json:
    taken: set[str] = set()
    for table in tables:
        table["logical"], own = _unused(table["name"], taken), set[str]()
        columns = [column for column in table["columns"] if column["type"] not in _LEFT_OUT]
        table["secrets"] = [column["name"] for column in columns if _is_secret(column)]
        table["columns"] = [column for column in columns if column["name"] not in table["secrets"]]
        table["names"] = {column["name"]: _unused(column["name"], own) for column in table["columns"]}
        table["keys"] = [key for key in table["keys"] if table["names"].keys() >= set(key["columns"])]
    return _without_blanks(
        name=names.display(schema, "semantic_model"),
        tables=[_table(schema, table) for table in tables],
        relationships=list(_relationships(tables)),
    )


def _table(schema: str, table: Json) -> Json:
    logical, keys = table["names"], table["keys"]
    in_keys = {column for key in keys for column in key["columns"]}
    primary: list[str] = next((key["columns"] for key in keys if key["kind"] == "p"), [])
    unique = [key["columns"] for key in keys if key["kind"] == "u"]
    kinds: dict[str, list[Json]] = {"dimensions": [], "time_dimensions": [], "facts": []}
    for column in table["columns"]:
        name = logical[column["name"]]
        kind = "dimensions"
        if column["type"] in ("date", "timestamp", "timestamptz") and not _HOUSEKEEPING.search(name):
            kind = "time_dimensions"
        elif column["category"] == "N" and column["name"] not in in_keys and not _LABEL.search(name):
            kind = "dimensions" if column["type"].startswith("int") and _ID_OR_FLAG.search(name) else "facts"
        kinds[kind].append(
            _without_blanks(
                name=name,
                expr=column["expr"],
                description=column["comment"],
                unique=[column["name"]] in unique,
                sample_values=column["labels"],
            )
        )
    return _without_blanks(
        name=table["logical"],
        description=table["comment"],
        base_table={"schema": names.display(schema), "table": names.display(table["name"])},
        primary_key=primary and {"columns": [logical[column] for column in primary]},
        **kinds,
        metrics=primary and [{"name": _unused(f"{table['logical']}_count", set()), "expr": "count(*)"}],
    )


def _foreign_keys(table: Json) -> dict[tuple[Any, ...], Json]:
    """Its own, and those that most of its partitions have, unless another partition's points elsewhere."""
    keys, partitions = {}, Counter[tuple[Any, ...]]()
    targets: dict[frozenset[str], set[str]] = {}
    own = set()
    for key in table["keys"]:
        if key["kind"] == "f":
            link = (key["target"], *zip(key["columns"], key["target_columns"], strict=True))
            keys[link] = key
            partitions[link] += key["partitions"]
            targets.setdefault(frozenset(key["columns"]), set()).add(key["target"])
            if key["is_own"]:
                own.add(link)
    return {
        link: key
        for link, key in keys.items()
        if link in own or (2 * partitions[link] > table["partitions"] and len(targets[frozenset(key["columns"])]) == 1)
    }


def _relationships(tables: list[Json]) -> Iterator[Json]:
    by_name = {table["name"]: table for table in tables}
    taken: set[str] = set()
    for table in tables:
        for (target_name, *pairs), key in _foreign_keys(table).items():
            target = by_name.get(target_name)
            if target and target["names"].keys() >= set(key["target_columns"]):
                own = [table["names"][column] for column in key["columns"]]
                yield {
                    "name": _unused("_".join([table["logical"], *own]), taken),
                    "left_table": table["logical"],
                    "right_table": target["logical"],
                    "relationship_columns": [
                        {"left_column": table["names"][ours], "right_column": target["names"][theirs]}
                        for ours, theirs in pairs
                    ],
                }
