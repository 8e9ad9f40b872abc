"""CREATE SEMANTIC VIEW, from its name on, as the spec of a semantic model."""

import re
from collections.abc import Callable

from ...responses import Json
from ...runtime import names
from ...runtime.errors import choose_from
from . import embedded, extension, references
from .origins import Origins
from .reader import Reader
from .session import Session

_CLAUSES = (
    "TABLES, RELATIONSHIPS, FACTS, DIMENSIONS, METRICS, COMMENT, AI_SQL_GENERATION, AI_QUESTION_CATEGORIZATION, "
    "AI_VERIFIED_QUERIES or a semicolon"
)
_AFTER_AN_EXPRESSION = (
    *("WITH SYNONYMS", "SYNONYMS (", "SYNONYMS = (", "WITH TAG", "TAG (", "WITH CORTEX", "SAMPLE_VALUES", "IS_ENUM"),
    *("COMMENT", "LABELS = (", "NON ADDITIVE", "USING ("),
)
_OPERATORS = (*".+-*/%|=<>:", "AND", "OR", "NOT", "CASE", "WHEN", "THEN", "ELSE", "LIKE", "ILIKE", "BETWEEN", "FROM")
_LEVEL_OF_DETAIL = re.compile(r"\)\s*(?:FIXED|INCLUDE|EXCLUDE)\s+DIMENSIONS\s*\(", re.IGNORECASE)


class SemanticView:
    def __init__(self, reader: Reader, session: Session, warn: Callable[[str], None]) -> None:
        self.spec: Json = {}
        self.origins = Origins()
        self._reader = reader
        self._session = session
        self._warn = warn
        self._tables: dict[str, Json] = {}
        self._keys: set[tuple[str, frozenset[str]]] = set()
        self._ignored: set[str] = set()
        self._extension: tuple[Json, int] | None = None
        reader.expect("TABLES")
        self.spec["tables"] = reader.listed(self._table)
        while not reader.at_end:
            self._clause()
        for table in self._tables.values():
            references.prefer_logical_columns(table)
        if self._extension:
            document, line = self._extension
            for key in extension.merge(document, self.spec):
                self._warning(f"{key} in WITH EXTENSION is ignored", line)

    def _warning(self, message: str, line: int) -> None:
        self._warn(f"{self._reader.statement.file}, line {line}: {message}")

    def _ignore(self, clause: str, reason: str, line: int) -> None:
        if clause not in self._ignored:  # Once is enough for a clause that every column may have.
            self._ignored.add(clause)
            self._warning(f"{clause} is ignored; {reason}", line)

    def _clause(self) -> None:
        reader, line = self._reader, self._reader.line
        if reader.accept("RELATIONSHIPS"):
            reader.listed(self._relationship)
        elif section := reader.accept("FACTS", "DIMENSIONS", "METRICS"):
            reader.listed(lambda: self._expression(section.lower()))
        elif reader.accept("AI_VERIFIED_QUERIES"):
            reader.listed(self._verified_query)
        elif module := reader.accept("AI_SQL_GENERATION", "AI_QUESTION_CATEGORIZATION"):
            reader.accept("=")
            self.spec.setdefault("module_custom_instructions", {})[module.lower().removeprefix("ai_")] = reader.string()
        elif reader.accept("WITH EXTENSION"):
            reader.expect("( CA =")
            self._extension = embedded.read_document(reader, "the extension")[0], line
            reader.expect(")")
        elif reader.accept("MAX_STALENESS"):
            reader.expect("=")
            if reader.sees_string():
                reader.string()
            else:
                reader.number()
            self._ignore("MAX_STALENESS", "every answer is computed from the tables as they are", line)
        elif reader.sees("VARIABLES"):
            remedy = "Write each variable's value into the expressions, and remove the clause."
            raise reader.problem("VARIABLES is not supported", remedy)
        elif not (self._comment(self.spec) or self._tags() or reader.accept("COPY GRANTS")):
            raise reader.expected(_CLAUSES)

    def _comment(self, part: Json) -> bool:
        if not self._reader.accept("COMMENT"):
            return False
        self._reader.accept("=")
        part["description"] = self._reader.string()
        return True

    def _tags(self) -> bool:
        line = self._reader.line
        if not self._reader.accept("WITH TAG", "TAG"):
            return False
        self._ignore("TAG", "there are no tags", line)
        self._reader.parenthesized_sql()
        return True

    def _descriptive_clause(self, part: Json) -> bool:
        """Reads one of the clauses that tables, columns and metrics all take, if one comes next."""
        if self._reader.accept("WITH SYNONYMS", "SYNONYMS"):
            self._reader.accept("=")
            part["synonyms"] = self._reader.listed(self._reader.string)
            return True
        return self._comment(part) or self._tags()

    def _name(self) -> str:
        """As a spec writes it."""
        return names.display(self._reader.name())

    def _table(self) -> Json:
        reader, session, line = self._reader, self._session, self._reader.line
        alias = ""
        if reader.sees("AS", 1):
            alias = self._name()
            reader.expect("AS")
        if alias and reader.sees("("):
            base = {"definition": references.in_full(reader.parenthesized_sql(), session.database, session.schema)}
        else:
            parts = zip(("database", "schema", "table"), session.qualified(reader.dotted_name()), strict=True)
            base = {key: names.display(part) for key, part in parts if part}
        table: Json = {"name": alias or base["table"], "base_table": base}
        if self._tables.setdefault(table["name"], table) is not table:
            raise reader.problem(f"there are two tables named {table['name']}", "Give one an alias with AS.", line)
        self.origins.add("tables", None, table, line)
        while self._key(table) or self._descriptive_clause(table):
            pass
        return table

    def _key(self, table: Json) -> bool:
        reader = self._reader
        if words := reader.accept("PRIMARY KEY", "UNIQUE"):
            columns = reader.listed(self._name)
            self._keys.add((table["name"], frozenset(columns)))
            if words == "UNIQUE":
                table.setdefault("unique_keys", []).append({"columns": columns})
            else:
                table["primary_key"] = {"columns": columns}
        elif reader.accept("CONSTRAINT"):
            if not reader.sees("DISTINCT RANGE"):
                reader.name()
            reader.expect("DISTINCT RANGE BETWEEN")
            self._range()  # The relationship that relies on it names the same columns.
        else:
            return False
        return True

    def _range(self) -> Json:
        start = self._name()
        self._reader.expect("AND")
        end = self._name()
        self._reader.expect("EXCLUSIVE")
        return {"start_column": start, "end_column": end}

    def _known_table(self) -> Json:
        line, name = self._reader.line, self._name()
        if name not in self._tables:
            remedy = "Use the alias that TABLES gives it, or add it there."
            raise self._reader.problem(f"TABLES has no {name}; {choose_from(name, self._tables)}", remedy, line)
        return self._tables[name]

    def _relationship(self) -> None:
        reader, line = self._reader, self._reader.line
        relationship: Json = {}
        if reader.sees("AS", 1):
            relationship["name"] = self._name()
            reader.expect("AS")
        left, lefts = self._known_table(), reader.listed(self._name)
        reader.expect("REFERENCES")
        right = self._known_table()
        rights = reader.listed(self._referenced_column) if reader.sees("(") else self._only_key(right, line)
        if len(lefts) != len(rights):
            cause = f"this relationship has {len(lefts)} columns of {left['name']} and {len(rights)} of {right['name']}"
            raise reader.problem(cause, "List the same number on each side.", line)
        pairs = [{"left_column": column, **other} for column, other in zip(lefts, rights, strict=True)]
        relationship |= {"left_table": left["name"], "right_table": right["name"], "relationship_columns": pairs}
        if not any("type" in pair for pair in pairs):
            if (right["name"], frozenset(pair["right_column"] for pair in pairs)) not in self._keys:
                self._warning(
                    f"these columns are not a key of {right['name']}. Many-to-many is not supported, so the "
                    "relationship is read as many-to-one, and a query fails where it would count a row twice",
                    line,
                )
            elif (left["name"], frozenset(lefts)) in self._keys:
                relationship["relationship_type"] = "one_to_one"
        self.spec.setdefault("relationships", []).append(relationship)
        self.origins.add("relationships", None, relationship, line)

    def _referenced_column(self) -> Json:
        if self._reader.accept("BETWEEN"):
            return {"type": "range", "right_range": self._range()}
        if self._reader.accept("ASOF"):
            return {"type": "asof", "right_column": self._name()}
        return {"right_column": self._name()}

    def _only_key(self, table: Json, line: int) -> list[Json]:
        keys = [table["primary_key"]] if "primary_key" in table else table.get("unique_keys", [])
        if len(keys) != 1:
            remedy = f"Name the columns, as in REFERENCES {table['name']} (id), or give the table a PRIMARY KEY."
            raise self._reader.problem(f"{table['name']} has no one key that this could refer to", remedy, line)
        return [{"right_column": column} for column in keys[0]["columns"]]

    def _expression(self, section: str) -> None:
        reader, line = self._reader, self._reader.line
        is_access_word = not reader.sees(".", 1) and not reader.sees("AS", 1)
        access = reader.accept("PRIVATE", "PUBLIC") if is_access_word else None
        table = None
        if reader.sees(".", 1):
            table = self._known_table()
            reader.expect(".")
        part: Json = {"name": self._name()}
        while self._modifier(part):
            pass
        reader.expect("AS")
        part["expr"] = reader.sql(self._expression_is_over)
        if _LEVEL_OF_DETAIL.search(part["expr"]):
            remedy = "Compute it in a query, and use that as a table. For a part of the total, ask for share(m)."
            raise reader.problem("level-of-detail expressions are not supported", remedy, line)
        if table is None and section != "metrics":
            raise reader.problem(f"{part['name']} belongs to no table", f"Write it as table.{part['name']}.", line)
        while self._descriptive_clause(part) or self._modifier(part):
            pass
        if access == "PRIVATE":
            part["access_modifier"] = "private_access"
        (table or self.spec).setdefault(section, []).append(part)
        self.origins.add(section, table, part, line)

    def _expression_is_over(self) -> bool:
        reader = self._reader
        # A column may be named comment, as in: t.is_late AS is_open AND comment = 'late' COMMENT = 'Overdue.'
        return any(map(reader.sees, _AFTER_AN_EXPRESSION)) and not any(reader.sees(word, -1) for word in _OPERATORS)

    def _modifier(self, part: Json) -> bool:
        reader = self._reader
        if reader.accept("LABELS"):
            reader.accept("=")
            part["labels"] = reader.listed(reader.name)
        elif reader.accept("USING"):
            part["using_relationships"] = reader.listed(self._name)
        elif reader.accept("NON ADDITIVE BY"):
            part["non_additive_dimensions"] = reader.listed(self._non_additive_dimension)
        elif reader.accept("SAMPLE_VALUES"):
            reader.accept("=")
            part["sample_values"] = reader.listed(reader.string)
        elif reader.accept("IS_ENUM"):
            part["is_enum"] = True
        elif reader.accept("WITH CORTEX SEARCH SERVICE"):
            self._ignore("WITH CORTEX SEARCH SERVICE", "values are looked up in the table itself", reader.previous_line)
            reader.dotted_name()
            if reader.accept("USING"):
                reader.name()
        else:
            return False
        return True

    def _non_additive_dimension(self) -> Json:
        reader = self._reader
        dimension: Json = {}
        if reader.sees(".", 1):
            dimension["table"] = self._known_table()["name"]
            reader.expect(".")
        dimension["dimension"] = self._name()
        if direction := reader.accept("ASC", "DESC"):
            dimension["sort_direction"] = "ascending" if direction == "ASC" else "descending"
        if nulls := reader.accept("NULLS FIRST", "NULLS LAST"):
            dimension["null_order"] = nulls.split()[1].lower()
        return dimension

    def _verified_query(self) -> None:
        reader, line = self._reader, self._reader.line
        query: Json = {"name": reader.label()}
        reader.expect("AS (")
        while not reader.accept(")"):
            if key := reader.accept("QUESTION", "SQL", "VERIFIED_BY"):
                query[key.lower()] = reader.string()
            elif reader.accept("VERIFIED_AT"):
                query["verified_at"] = reader.number()
            elif reader.accept("ONBOARDING_QUESTION"):
                query["use_as_onboarding_question"] = reader.boolean()
            else:
                raise reader.expected("QUESTION, VERIFIED_AT, ONBOARDING_QUESTION, VERIFIED_BY, SQL or )")
        self.spec.setdefault("verified_queries", []).append(query)
        self.origins.add("verified_queries", None, query, line)
