"""search, and what brings a search service up to date."""

from .. import jsontext, limits
from ..backend import catalog, spi, sql_call
from ..backend.caller import Caller
from ..definitions import blueprint, store
from ..definitions.blueprint import Blueprint
from ..errors import AgentError, Code
from ..models.client import Client
from ..models.definition import Model
from ..search import catching_up, upgrading
from ..search.embedding import Embedder
from ..search.refresh import Embedding
from ..search.service import MOST_RESULTS, Service
from .publishing import entry

# Indexing a row is much quicker than embedding it, so a step of a refresh takes this many rows for each embedding.
ROWS_PER_EMBEDDING = 16


def _embedder(service: Service, loaded: Blueprint) -> Embedder | None:
    return service.embedder(lambda model_id: Client(loaded.model(model_id).read(Model)))


@entry("service_name", "query", "max_results")
def search(caller: Caller, name: str, query: str, max_results: str, filter_text: str | None) -> str:
    if not 1 <= int(max_results) <= MOST_RESULTS:
        raise AgentError(Code.INVALID, f"max_results is {max_results}", f"Pass a number from 1 to {MOST_RESULTS:,}.")
    loaded = blueprint.load(caller, "search_service", name)
    service = Service(caller, loaded.root)
    reader = service.reader(filter_text and jsontext.parse(filter_text, "the filter", limits.SQL_BYTES))
    embedder = _embedder(service, loaded)
    meaning = sql_call.current.run(service.embed(query, embedder)) if embedder else None
    hits = service.search(reader, query, int(max_results), meaning)
    for warning in service.warnings:
        spi.notice(warning)
    return jsontext.dumps(hits)


@entry("name")
def refresh(caller: Caller, name: str, max_passages: str | None, catches_up: str | None) -> list[str | None]:
    most = None if max_passages is None else _positive("max_passages", max_passages, "Pass 1 or more, or NULL for all.")
    service, loaded = _open_to_refresh(caller, name)
    if catches_up != "false":
        catching_up.at_once(service)
    embedded, remaining, error = _embed(service, loaded, most)
    return [str(embedded), str(remaining), error]


@entry("name", "step")
def refresh_in_steps(caller: Caller, name: str, step: str) -> None:
    most = _positive("step", step, "Pass 1 or more.")
    with caller.committing():
        # A commit ends the locks, and the service may then be replaced. So each step opens it again.
        for _ in catching_up.in_steps(lambda: _open_to_refresh(caller, name)[0], most * ROWS_PER_EMBEDDING):
            caller.commit()
        embedded = remaining = most
        while embedded and remaining:
            embedded, remaining, _ = _embed(*_open_to_refresh(caller, name), most)
            caller.commit()


@entry("prefix", "partition")
def index_partition(caller: Caller, prefix: str, partition: str) -> None:
    """For the event trigger that follows ATTACH PARTITION."""
    catching_up.add_partition(caller, prefix, int(partition))


@entry()
def upgrade(caller: Caller, *prefixes: str) -> None:
    """For the installer."""
    caller.require_admin("upgrade search indexes")
    upgrading.upgrade_all(caller, list(prefixes))


def _positive(parameter: str, text: str, hint: str) -> int:
    if int(text) < 1:
        raise AgentError(Code.INVALID, f"{parameter} is {text}", hint)
    return int(text)


def _open_to_refresh(caller: Caller, name: str) -> tuple[Service, Blueprint]:
    loaded = blueprint.load(caller, "search_service", name)
    store.require_owner(caller, loaded.root)
    if caller.is_read_only:
        message = "a search service cannot be refreshed in a read-only transaction"
        raise AgentError(Code.WRONG_STATE, message, "Refresh it on the primary, in a transaction that may write.")
    catalog.forget_if_changed()  # Others may have changed the table since the last step.
    service = Service(caller, loaded.root)
    catching_up.lock(service)
    return service, loaded


def _embed(service: Service, loaded: Blueprint, most: int | None) -> tuple[int, int, str | None]:
    """How many passages were embedded, how many remain, and why if the model failed."""
    if not (embedder := _embedder(service, loaded)):
        return 0, 0, None
    embedding = Embedding(service, embedder)
    embedding.run(most)
    if not embedding.error:
        return embedding.embedded, embedding.remaining, None
    message = f"{embedding.remaining} passages are not embedded: {embedding.error.message}"
    spi.warning(message, "What was embedded is kept. Refresh again to go on.")
    return embedding.embedded, embedding.remaining, embedding.error.message
