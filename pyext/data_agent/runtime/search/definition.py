"""A search service: checks its spec, and builds its index."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from msgspec import Struct

from .. import names
from ..backend import catalog, spi
from ..backend.caller import Caller
from ..definitions.draft import Draft, Spec
from ..definitions.store import Definition
from ..errors import AgentError, Code, broken, choose_from, excerpt
from ..jsontext import Json
from ..models.definition import Model
from . import building, catching_up, columns, source, vectors
from .index import Index
from .service import UNLIMITED_SECONDS, Service, ServiceConfig

# The text search configurations in the schemas $1. The first schema comes last, so that its names win in a dict.
_LANGUAGES = """
SELECT c.oid, cfgname FROM pg_ts_config AS c JOIN pg_namespace AS n ON n.oid = cfgnamespace
WHERE nspname::text = ANY ($1) AND has_schema_privilege(n.oid, 'USAGE')
ORDER BY array_position($1, nspname::text COLLATE "default") DESC
"""
# When each trigger of table $1 fires, of those whose names start with $2: A is always, and D is never.
_TRIGGERS = "SELECT ARRAY(SELECT tgenabled::text FROM pg_trigger WHERE tgrelid = $1::oid AND starts_with(tgname, $2))"
_OBJECT_IN_USE = "55006"


class _ServiceSpec(Spec, kw_only=True):
    table: str
    text_columns: list[str]
    id_column: str | None = None
    title_column: str | None = None
    attributes: list[str] = []
    language: str = "english"
    embedding_model: str | None = None
    initialize: Literal["on_create", "on_refresh"] = "on_create"


class _Table(Struct):
    oid: int
    name: str
    is_owned: bool
    hides_rows: bool
    is_plain: bool


def check(document: Json, draft: Draft) -> ServiceConfig:
    problems = draft.problems
    spec = problems.read(document, _ServiceSpec)
    config, table, language = ServiceConfig([], None), None, 0
    with problems.at("table"):
        table = _table(spec.table, draft)
    with problems.at("language"):
        language = _language(spec.language, draft)
    if spec.embedding_model:
        with problems.at("embedding_model"):
            config.embedding_model = _embedding_model(spec.embedding_model, draft)
    if table:
        known = columns.of_table(table.oid)
        for place, text in enumerate(spec.attributes):
            with problems.at(f"attributes[{place}]"):
                config.attributes.append(columns.find(text, known).name)
        indexed = _indexed_columns(spec, known, draft)
        draft.afterwards.append(partial(_build, draft, table, indexed, language, spec.initialize == "on_create"))
    return config


def _table(text: str, draft: Draft) -> _Table:
    schema, name = names.parse(text, draft.caller.database)
    rows = spi.query(spi.statement(__file__, "table"), [schema] if schema else draft.schemas, name)
    if not rows:
        raise AgentError(Code.NOT_FOUND, f"table {excerpt(text)} does not exist", "Write it as schema.table.")
    table = _Table(**rows[0])
    if not table.is_plain:
        hint = "The index follows an ordinary or partitioned table. Copy the text into one."
        raise AgentError(Code.INVALID, f"{table.name} is a view, or a temporary, foreign or inherited table", hint)
    # The index takes in every row that anyone writes from now on, and its triggers make writes slower.
    if not table.is_owned:
        hint = "Ask its owner to create the search service and to grant it to you."
        raise AgentError(Code.FORBIDDEN, f"must be owner of table {table.name}", hint)
    if table.hides_rows:
        message = f"{table.name} forces row security on its owner, so you cannot index all of its rows"
        raise AgentError(Code.FORBIDDEN, message, "Create the service as a superuser, or as an owner with BYPASSRLS.")
    return table


def _language(text: str, draft: Draft) -> int:
    schema, name = names.parse(text, draft.caller.database)
    rows = spi.query(_LANGUAGES, [schema] if schema else ["pg_catalog", *draft.schemas])
    known: dict[str, int] = {row["cfgname"]: row["oid"] for row in rows}
    if name not in known:
        raise AgentError(Code.INVALID, f'"{name}" is not a text search configuration; {choose_from(name, known)}')
    return known[name]


def _embedding_model(text: str, draft: Draft) -> str:
    vectors.extension_schema()
    model = draft.refer("model", text)
    if model.read(Model).provider != "openai":
        hint = "Define a model with provider: openai and the base_url of a server that has /embeddings."
        raise AgentError(Code.INVALID, f"{model} cannot compute embeddings", hint)
    return model.id


def _indexed_columns(spec: _ServiceSpec, known: dict[str, columns.Column], draft: Draft) -> list[str | None]:
    """The id column, the title column or None, and then the text columns."""
    id_column = spec.id_column or next((column.name for column in known.values() if column.is_key), None)
    if not id_column:
        draft.problems.add("id_column", "is required, since the table has no primary key of one column")
    if not spec.text_columns:
        draft.problems.add("text_columns", "needs at least one column")
    given = {"id_column": id_column, "title_column": spec.title_column or None}
    given |= {f"text_columns[{place}]": text for place, text in enumerate(spec.text_columns)}
    indexed: list[str | None] = []
    for path, text in given.items():
        with draft.problems.at(path):
            column = None if text is None else columns.find(text, known)
            if column:
                column.check_indexable(as_id=path == "id_column")
            indexed.append(column.name if column else None)
    return indexed


def _build(
    draft: Draft, table: _Table, indexed: list[str | None], language: int, fills_now: bool, definition: Definition
) -> None:
    """Builds the index, unless one for the same table, columns and language exists and its triggers are all enabled."""
    index = Index(definition.id, UNLIMITED_SECONDS)
    old = source.locate(index.prefix)
    is_same = old and (old.relation, old.columns, old.language) == (table.oid, indexed, language)
    triggers = spi.value(_TRIGGERS, table.oid, f"data_agent_{index.prefix}")
    if is_same and len(triggers) == 3 and "D" not in triggers:
        if set(triggers) != {"A"}:
            _follow_replication(index, table)
        if not definition.read(ServiceConfig).embedding_model:
            vectors.drop(index)
        if building.progress(index):
            # Writers have not been blocked, so they may have left entries that have to be removed.
            _fill(draft.caller, definition, fills_now, catching_up.at_once)
        return
    catching_up.require_fresh_snapshot()
    if draft.replaces:
        dropped(definition)
    index.create()
    _attach(index, names.quote(draft.caller.name), table, indexed, language)
    # Another session may have altered the table since it was checked. CREATE TRIGGER has now locked it against further
    # changes, so it is checked once more.
    found = source.locate(index.prefix)
    if not found or found.relation != table.oid or found.hides_rows:
        raise AgentError(Code.WRONG_STATE, f"{table.name} was altered meanwhile", "Try again.")
    catalog.forget_if_changed()
    index.protect()
    building.record(index, building.Progress(None, 0))
    _fill(draft.caller, definition, fills_now, lambda service: catching_up.build(service, None))


def _fill(caller: Caller, definition: Definition, fills_now: bool, fill: Callable[[Service], object]) -> None:
    if fills_now:
        service = Service(caller, definition)
        catching_up.lock(service)
        fill(service)
    else:
        spi.notice(f"{definition} cannot be searched until it is built. {building.remedy(definition)}")


def _attach(index: Index, role: str, table: _Table, indexed: list[str | None], language: int) -> None:
    """Creates the triggers, as the caller. The caller may use the anchor's function only for this one statement."""
    distinct = [name for name in dict.fromkeys(indexed) if name]
    quoted = [names.quote(name) for name in distinct]
    sql = index.sql(
        spi.statement(__file__, "create_triggers"),
        table=table.name,
        language=language,
        columns=", ".join(quoted),
        old=", ".join(f"old.{name}" for name in quoted),
        new=", ".join(f"new.{name}" for name in quoted),
        places=",".join(str(distinct.index(name) + 1 if name else 0) for name in indexed),
    )
    index.allow_anchor(role, True)
    spi.execute(sql)
    index.allow_anchor(role, False)
    _follow_replication(index, table)


def _follow_replication(index: Index, table: _Table) -> None:
    try:
        spi.execute(index.sql(spi.statement(__file__, "enable_triggers"), table=table.name))
    except AgentError as error:
        if error.code != _OBJECT_IN_USE:  # Unlike CREATE TRIGGER, this is refused while deferred constraints wait.
            raise
        message = f"the search index will not follow logical replication into {table.name}: {error.message}"
        spi.warning(message, "If it should, create the service again with replace => true, in a new transaction.")


def examine(caller: Caller, definition: Definition) -> None:
    """Raises if the table, a column or a trigger that the service needs is gone."""
    service = Service(caller, definition)
    service.require_built()
    for name in set(service.config.attributes) - service.columns.keys():
        raise broken(f"its attribute {names.display(name)} was dropped or renamed")


def dropped(definition: Definition) -> None:
    index = Index(definition.id, UNLIMITED_SECONDS)
    index.drop()
    vectors.drop(index)
