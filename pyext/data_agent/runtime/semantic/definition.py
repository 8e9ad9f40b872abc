"""create_semantic_model: checks every table, expression, relationship and verified query against the database."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .. import names
from ..backend.caller import Caller
from ..definitions.draft import Draft
from ..definitions.store import Definition
from ..errors import AgentError, Code, choose_from
from ..jsontext import Json
from ..outputs.typed import Format
from ..shapes import Strict
from ..tools.environment import DEFAULT_SECONDS
from ..tools.sql import results
from ..tools.sql.querying import Resource, Verified, normalised
from . import access, base_tables, checkup, relationships, spec, unsupported
from .base_tables import spec_name
from .metric_resolving import MetricResolver
from .model import Column, Filter, Metric, SemanticModel, SortKey, Table
from .resolving import AlreadyReported

# A table's lists of columns, with the kind of each. An entry of the legacy list `columns` names its own.
_KINDS = {"dimensions": "dimension", "time_dimensions": "time_dimension", "facts": "fact", "measures": "measure"}


def check(document: Json, draft: Draft) -> SemanticModel:
    document = unsupported.without_unsupported(document, draft)
    given = draft.problems.read(document, spec.SemanticModelSpec)
    if _has_gaps(document, given):  # The places of later entries, and so the paths of their mistakes, would be off.
        draft.problems.raise_any()
    if not given.tables:
        draft.problems.add("tables", "needs at least one table")
    return _Builder(given, draft).build()


def examine(caller: Caller, definition: Definition) -> None:
    checkup.check(access.load_without_planning(definition), definition.read(SemanticModel).verified_queries)


def _has_gaps(written: Any, read: Any) -> bool:
    """Whether an entry of some list was too malformed to be read."""
    if isinstance(written, list) and isinstance(read, list):
        return len(written) != len(read) or any(map(_has_gaps, written, read))
    if isinstance(written, dict) and isinstance(read, Strict):
        return any(_has_gaps(value, getattr(read, key, None)) for key, value in written.items())
    return False


def _common_fields(entry: spec.Formula, table: str) -> dict[str, Any]:
    name = spec_name(entry.name)
    return {
        "name": name,
        "table": table,
        "description": entry.description.strip(),
        "synonyms": entry.synonyms,
        "expr": entry.expr.strip() or names.quote(name),
        "private": entry.access_modifier == "private_access",
    }


def _columns(table: spec.Table, path: str) -> Iterator[tuple[spec.Column, str, str]]:
    """Each with its kind and its path."""
    for key in (*_KINDS, "columns"):
        for place, column in enumerate(getattr(table, key)):
            yield column, _KINDS.get(key, column.kind), f"{path}.{key}[{place}]"


class _Builder:
    def __init__(self, given: spec.SemanticModelSpec, draft: Draft) -> None:
        self.given = given
        self.draft = draft
        modules = given.module_custom_instructions
        instructions = [given.custom_instructions, modules.question_categorization, modules.sql_generation]
        self.model = SemanticModel(
            description=given.description.strip(),
            instructions=[text.strip() for text in instructions if text.strip()],
            functions=Resource(functions=given.functions).rules(draft, "").functions,
        )
        self.resolver = MetricResolver(self.model, draft)
        self._taken: set[tuple[str, str, str]] = set()
        self._formatted: list[tuple[Column | Metric, str]] = []

    @contextmanager
    def at(self, path: str) -> Iterator[None]:
        """Records an error as a mistake at this path, and goes on."""
        with suppress(AlreadyReported), self.draft.problems.at(path):
            yield

    def build(self) -> SemanticModel:
        tables: list[tuple[str, spec.Table, Table]] = []
        for place, table in enumerate(self.given.tables):
            with self.at(f"tables[{place}].name"):
                tables.append((f"tables[{place}]", table, self._table(table, f"tables[{place}]")))
        # Keys and relationships need the plain columns, and a column that uses other tables needs the relationships.
        self.resolver.resolve_pending()
        for path, table, built in tables:
            self._keys(table, built, path)
        for place, relationship in enumerate(self.given.relationships):
            with self.at(f"relationships[{place}]"):
                way = relationships.checked(relationship, self.resolver)
                self._reserve("relationship", "", way.name)
                self.model.relationships.append(way)
                relationships.check_types(way, self.resolver)
        self.resolver.has_relationships = True
        for path, table, built in tables:
            self._formulas(table, built, path)
        for place, metric in enumerate(self.given.metrics):
            self._metric(metric, "", f"metrics[{place}]")
        self.resolver.resolve_pending()
        for named, path in self._formatted:
            if not named.unreadable and named.family not in ("whole", "number"):
                self.draft.problems.add(path, f"{named.name} is not a number, so it cannot have a format; remove it")
        self._verified_queries()
        for built in self.model.tables.values():
            built.today = None
        return self.model

    def _reserve(self, what: str, table: str, name: str) -> None:
        if (what, table, name.casefold()) in self._taken:
            raise AgentError(Code.INVALID, f'there is already a {what} "{name}"; rename one')
        self._taken.add((what, table, name.casefold()))

    def _table(self, given: spec.Table, path: str) -> Table:
        name = spec_name(given.name)
        self._reserve("table", "", name)
        table = Table(name=name, schema="", base="", description=given.description.strip(), unreadable=True)
        table.synonyms = given.synonyms
        self.model.tables[name] = table
        with self.at(f"{path}.base_table"):
            base_tables.find(given.base_table, table, self.model.functions, self.draft)
            table.unreadable = False
        for column, kind, column_path in _columns(given, path):
            with self.at(f"{column_path}.name"):
                self._column(column, kind, table, column_path)
        return table

    def _column(self, given: spec.Column, kind: str, table: Table, path: str) -> None:
        column = Column(
            **_common_fields(given, table.name),
            is_fact=kind in ("fact", "measure"),
            is_time=kind == "time_dimension",
            unique=given.unique,
            aggregation=given.default_aggregation or ("sum" if kind == "measure" else None),
            samples=[value for value in given.sample_values if value is not None],
            is_enum=given.is_enum,
        )
        self._reserve("column", table.name, column.name)
        self._format(given.format, column, f"{path}.format")
        table.columns[column.name] = column
        self.resolver.pending[column] = f"{path}.expr"

    def _format(self, given: spec.Format | None, named: Column | Metric, path: str) -> None:
        if given is None:
            return
        style = given.style or ("currency" if given.currency else "number")
        if given.currency and style != "currency":
            self.draft.problems.add(path, f"a {style} has no currency; remove it, or use style: currency")
        elif given.currency and not re.fullmatch("[A-Za-z]{3}", given.currency):
            self.draft.problems.add(f"{path}.currency", "expected a code of three letters, such as EUR or USD")
        named.format = Format(style, given.decimals, given.currency.upper())
        self._formatted.append((named, path))

    def _keys(self, given: spec.Table, table: Table, path: str) -> None:
        keys = {"primary_key": given.primary_key}
        keys |= {f"unique_keys[{place}]": key for place, key in enumerate(given.unique_keys)}
        for label, key in keys.items():
            with self.at(f"{path}.{label}"):
                columns = [self.resolver.dimension(table.name, spec_name(text)) for text in key.columns] if key else []
                table.key = table.key or columns
                if len(columns) == 1:
                    table.columns[columns[0]].unique = True
        table.key = table.key or [column.name for column in table.columns.values() if column.unique][:1]

    def _formulas(self, given: spec.Table, table: Table, path: str) -> None:
        for place, metric in enumerate(given.metrics):
            self._metric(metric, table.name, f"{path}.metrics[{place}]")
        for place, entry in enumerate(given.filters):
            self._filter(entry, table, f"{path}.filters[{place}]")
        for column, _, column_path in _columns(given, path):
            if column.labels:
                self._filter(spec.Formula(name=column.name, synonyms=column.synonyms), table, column_path)

    def _filter(self, given: spec.Formula, table: Table, path: str) -> None:
        with self.at(f"{path}.name"):
            named = Filter(**_common_fields(given, table.name))
            self._reserve("filter", table.name, named.name)
            self.model.filters.append(named)
            self.resolver.pending[named] = f"{path}.expr"

    def _metric(self, given: spec.Metric, table: str, path: str) -> None:
        with self.at(path):
            metric = Metric(**_common_fields(given, table), slot="", unreadable=True)
            self._reserve("metric", table, metric.name)
            self.resolver.add_metric(metric)
            self._format(given.format, metric, f"{path}.format")
            metric.using = [spec_name(text) for text in given.using_relationships]
            known = {way.name for way in self.model.relationships}
            for name in metric.using:
                if name not in known:
                    raise AgentError(Code.INVALID, f'there is no relationship "{name}"; {choose_from(name, known)}')
            metric.last_by = [self._sort_key(each, table) for each in given.non_additive_dimensions]
            metric.unreadable = False
            self.resolver.pending[metric] = f"{path}.expr"

    def _sort_key(self, given: spec.NonAdditive, table: str) -> SortKey:
        name = spec_name(given.dimension)
        owner = spec_name(given.table) if given.table else self.resolver.owner_of(name, table)
        descends = given.sort_direction.startswith("desc")
        # By default NULL is the highest value, in Snowflake as in PostgreSQL.
        nulls_first = given.null_order == "first" if given.null_order else descends
        return SortKey((owner, self.resolver.dimension(owner, name)), descends, nulls_first)

    def _verified_queries(self) -> None:
        for place, given in enumerate(self.given.verified_queries):
            with self.at(f"verified_queries[{place}].question"):
                self._reserve("verified question", "", normalised(given.question))
            with self.at(f"verified_queries[{place}].sql"):
                if not access.names_unreadable(self.model, given.sql):
                    guarded = self.resolver.relations.expanded(given.sql, is_verified=True)
                    with self.draft.caller.reading(DEFAULT_SECONDS):
                        results.columns_of(guarded)
        ordered = sorted(self.given.verified_queries, key=lambda each: not each.use_as_onboarding_question)
        self.model.verified_queries = [Verified(each.question, each.sql) for each in ordered]
