"""A file of questions with gold SQL: JSON Lines, JSON, YAML or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..files import text as files
from ..problem import Problem

# Where it stands in its file, and its fields. A spreadsheet may repeat a heading.
Record = tuple[str, list[tuple[str, Any]]]

_GOLD = re.compile(r"(gold|gold_sql|gold_query|expected_sql|sql|query)(_?\d+)?")
_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "x", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", ""), False),
}
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 30
_SHAPE = "Each question needs the fields `question` and `gold`, which is its SQL. See docs/evaluation.md."


@dataclass
class Question:
    id: str
    question: str
    gold: list[str]
    instructions: str = ""
    db: str = ""
    category: str = ""
    ordered: bool = False
    ties: bool = False

    @property
    def prompt(self) -> str:
        return "\n\n".join(filter(None, [self.question, self.instructions]))


def read(path: Path) -> list[Question]:
    text, label = files.read(path), files.label(path)
    if path.suffix.lower() in (".jsonl", ".ndjson") or (path == files.STDIN and text.lstrip().startswith("{")):
        records = _json_lines(text, label)
    elif path.suffix.lower() in (".json", ".yaml", ".yml"):
        records = _documents(text, label)
    else:
        records = _spreadsheet(text, label)
    found = [_question(number, *record) for number, record in enumerate(records, 1)]
    if not found:
        raise Problem(f"{label} holds no question", _SHAPE)
    return found


def _key(heading: str) -> str:
    return re.sub(r"\W+", "_", heading.lower()).strip("_")


def _record(where: str, document: object) -> Record:
    if not isinstance(document, dict):
        raise Problem(f"{where} is not a mapping of keys to values", _SHAPE)
    return where, [(_key(key), item) for key, item in document.items()]


def _json_lines(text: str, label: str) -> Iterator[Record]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield _record(f"{label}, line {number}", json.loads(line))
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise Problem(f"{label}, line {number}, is not JSON: {cause}", "Put one object on each line.") from None


def _documents(text: str, label: str) -> Iterator[Record]:
    for number, document in enumerate(files.listed(text, label), 1):
        yield _record(f"{label}, question {number}", document)


def _spreadsheet(text: str, label: str) -> Iterator[Record]:
    """The header is the first row that names both needed columns. It also tells the delimiter."""
    csv.field_size_limit(files.MOST_BYTES)
    failure = f"{label} has no row with the headings `question` and `gold`"
    for delimiter in _DELIMITERS:
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for _, row in zip(range(_HEADER_WITHIN_ROWS), rows, strict=False):
            headings = [_key(cell) for cell in row]
            if "question" in headings and any(map(_GOLD.fullmatch, headings)):
                return _rows(rows, headings, label)
    raise Problem(failure, _SHAPE)


def _rows(rows: Any, headings: list[str], label: str) -> Iterator[Record]:
    line = rows.line_num + 1
    for row in rows:
        where, line = f"{label}, line {line}", rows.line_num + 1
        if any(cell.strip() for cell in row[len(headings) :]):
            raise Problem(f"{where} has more cells than there are headings", "Put double quotes around the SQL.")
        if any(cell.strip() for cell in row) and [_key(cell) for cell in row] != headings:
            yield where, list(zip(headings, row, strict=False))


def _question(number: int, where: str, pairs: list[tuple[str, Any]]) -> Question:
    fields = dict(pairs)

    def as_text(key: str, item: object) -> str:
        if isinstance(item, dict | list):
            raise Problem(f"{where}: {key} must be text", _SHAPE)
        if re.search("[\0\ud800-\udfff]", text := "" if item is None else str(item).strip()):
            raise Problem(f"{where}: {key} holds a character that PostgreSQL cannot store", "Remove it.")
        return text

    def truth(key: str) -> bool:
        if (said := as_text(key, fields.get(key))).lower() not in _TRUTH:
            raise Problem(f'{where}: {key} is "{said[:60]}"', "Write true or false.")
        return _TRUTH[said.lower()]

    listed = [item if isinstance(item, list) else [item] for key, item in pairs if _GOLD.fullmatch(key)]
    gold = [sql for items in listed for item in items if (sql := as_text("gold", item))]
    said = {key: as_text(key, fields.get(key)) for key in ("id", "question", "instructions", "db", "category")}
    if not said["question"] or not gold:
        raise Problem(f"{where} has no {'gold SQL' if said['question'] else 'question'}", _SHAPE)
    said["id"] = said["id"] or str(number)
    return Question(**said, gold=gold, ordered=truth("ordered"), ties=truth("ties"))
