"""Whether a stored definition still fits today's schema, for `doctor`.

It only reads the catalog. `doctor` may be a superuser, and even planning an author's SQL can run the author's code.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from .. import names
from ..backend import spi
from ..backend.caller import Caller
from ..errors import AgentError, Code
from ..search.service import Service
from ..semantic import access
from ..semantic.model import Model as SemanticModel
from ..tools import families, routines
from ..tools.base import Setting
from ..tools.sql import catalog, parsing, references, stored, tables
from ..tools.sql import tool as sql_tool
from ..tools.sql.describing import Column, Table
from ..tools.sql.querying import Verified
from .agent import Agent
from .store import Definition
from .tool import Declared

_STANDING = """
SELECT EXISTS (SELECT FROM pg_roles WHERE oid = $1::oid) AS has_owner, data_agent_internal.role_name($1::oid) AS owner,
       $2 = '' OR to_regnamespace(quote_ident($2)) IS NOT NULL AS has_schema
"""
_REPLACE = "Put it back, or replace the definition."


def _broken(cause: str, remedy: str = _REPLACE) -> AgentError:
    return AgentError(Code.WRONG_STATE, cause, remedy)


def check(caller: Caller, definition: Definition) -> None:
    """Raises for the first thing that is amiss."""
    has_owner, owner, has_schema = spi.query(_STANDING, definition.owner, definition.schema_name)[0].values()
    if not has_owner:
        remedy = f"An administrator can call set_owner, set_enabled or drop_{definition.kind} on it."
        raise _broken(f'its owner "{owner}" was dropped', remedy)
    if not has_schema:
        raise _broken("its schema was dropped or renamed", f"Create it in another, and call drop_{definition.kind}.")
    catalog.refresh()
    if definition.kind == "semantic_model":
        _check_semantic_model(access.load(definition, caller), definition.read(SemanticModel).verified_queries)
    elif definition.kind == "search_service":
        service = Service(caller, definition)
        for name in set(service.checked.attributes) - service.columns.keys():
            raise _broken(f"its attribute {names.display(name)} was dropped or renamed")
    for declared in _own_tools(definition):
        module = families.module_of(declared, declared.resource)
        if module is sql_tool:
            _check_sql_tool(caller, msgspec.convert(declared.resource, sql_tool.Checked))
        elif module.__name__.endswith("tools.function"):
            module.build(declared, Setting(caller, {}, _no_client))


def _no_client(model_id: str) -> Any:
    raise AssertionError("a function tool calls no model")


def _own_tools(definition: Definition) -> list[Declared]:
    if definition.kind == "agent":
        return [each for each in definition.read(Agent).tools if isinstance(each, Declared)]
    return [definition.read(Declared)] if definition.kind == "tool" else []


def _check_functions(functions: list[list[str]]) -> None:
    for schema, name in functions:
        if not routines.named([schema], name):
            raise _broken(f"it lists function {names.display(schema, name)}, which was dropped or renamed")


def _check_semantic_model(model: SemanticModel, verified_queries: list[Verified]) -> None:
    _check_functions(model.functions)
    for table in model.tables.values():
        for column in table.columns.values():
            today = table.today.columns.get(column.base_column or "") if table.today else None
            if today and today.family != column.family:
                message = f"{column.full_name} was of type {column.type}, and is now of type {today.type}"
                raise _broken(message, "Apply the semantic model again, which checks its expressions.")
    bases = {(table.schema, table.base) for table in model.tables.values()}
    _check_queries(verified_queries, sorted(bases), only_with_schema=True)


def _check_sql_tool(caller: Caller, checked: sql_tool.Checked) -> None:
    patterns = tuple(checked.tables)
    tables.require_listed(patterns, tables.matching(patterns))
    _check_functions(checked.rules.functions)
    for each in checked.verified_queries:
        try:
            found = [tables.find(name, caller, patterns, str) for name in parsing.parse(each.sql).relations]
        except AgentError as error:
            if error.code != Code.FORBIDDEN:  # A bare name may be plain to those who can read only one such table.
                continue
            raise _broken(f'in the verified query for "{each.question}", {error.message}') from None
        _check_queries([each], [(table.schema, table.name) for table in found])


def _check_queries(queries: list[Verified], places: list[tuple[str, str]], only_with_schema: bool = False) -> None:
    described = [
        Table(
            number,
            names.quote(*place),
            "r",
            None,
            [Column(names.quote(name), "", None, []) for name in found.columns],
            [],
        )
        for number, (place, found) in enumerate(zip(places, stored.read(places), strict=True))
        if found
    ]
    for each in queries:
        is_logical = only_with_schema and any(len(table.name) == 1 for table in parsing.parse(each.sql).relations)
        for name in () if is_logical else _missing_columns(each.sql, described):
            raise _broken(f'the verified query for "{each.question}" names column {name}, which does not exist')


def _missing_columns(sql: str, known: list[Table]) -> Iterator[str]:
    labels = {node["ResTarget"].get("name") for node in parsing.within(parsing.tree(sql), "ResTarget")}
    labels |= {call.name[-1] for call in parsing.parse(sql).functions}
    for reference in references.columns(sql, known):
        visible = reference.visible
        if reference.qualifier:
            is_certain = bool(visible.get(reference.qualifier))
        else:
            is_certain = bool(visible) and all(visible.values()) and reference.name not in {*labels, *visible}
        if is_certain and not reference.resolved():
            yield names.display(reference.name)
