import socket
import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from psycopg import sql

from data_agent.sandbox import programs as conda
from support import clusters, database
from support.database import Database
from support.model_server import ModelServer

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws on the literals of whichever modules are loaded, which differ from one worker to the next.
assert providers._get_local_constants
providers._get_local_constants = lambda: providers._local_constants
_numbers = count()
DAY = 24 * 60 * 60


def pytest_addoption(parser):
    parser.addoption("--postgres", default="18", help="a major version from conda-forge, or a bin folder")
    parser.addoption("--data", type=Path, help="the folder of public data, for conformance tests")
    parser.addoption("--server-only", action="store_true", help="leave out the tests that start no PostgreSQL")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--server-only"):
        without_server = [item for item in items if "programs" not in item.fixturenames]
        config.hook.pytest_deselected(items=without_server)
        items[:] = [item for item in items if item not in without_server]


@pytest.fixture(scope="session")
def programs(request):
    chosen = request.config.getoption("--postgres")
    return conda.postgres(int(chosen)) if chosen.isdigit() else Path(chosen)


@pytest.fixture(scope="session")
def data(request):
    return request.config.getoption("--data").absolute()


@pytest.fixture(scope="session")
def seed(programs):
    with clusters.seed_cluster(programs) as stopped:
        yield stopped


@pytest.fixture(scope="session")
def cluster(seed):
    """Shared by the tests of one worker. Its database `installed` is the template of theirs."""
    with clusters.copy_of(seed) as started:
        with psycopg.connect(started.url("template1"), autocommit=True) as connection:
            connection.execute("ALTER DATABASE postgres RENAME TO installed")
            connection.execute("ALTER DATABASE installed ALLOW_CONNECTIONS false")
            connection.execute("CREATE DATABASE postgres")
        yield started
        assert "terminated by signal" not in started.log.read_text(errors="replace"), "a backend crashed"


@pytest.fixture(scope="session")
def model_port():
    """Kept for the whole session, because the template of `shop` holds the model's address.

    This socket never listens. It only keeps the system from giving the port to anything else between two tests.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def administer(cluster, statement, *names):
    with psycopg.connect(cluster.url(), autocommit=True) as connection:
        connection.execute(sql.SQL(statement).format(*map(sql.Identifier, names)))


@pytest.fixture(scope="session")
def shop_template(cluster, model_port):
    name = "shop_template"
    administer(cluster, "CREATE DATABASE {} TEMPLATE installed STRATEGY file_copy", name)
    with closing(Database(cluster, name)) as db, ModelServer(port=model_port) as model:
        clusters.open_shop(db, model)
    administer(cluster, "ALTER DATABASE {} ALLOW_CONNECTIONS false", name)
    return name


@pytest.fixture
def new_database(cluster):
    """Makes databases, with the product unless told otherwise, and drops them afterwards."""
    logged = cluster.log.stat().st_size

    with ExitStack() as stack:

        def make(name=None, installed=True, template="installed"):
            db = Database(cluster, name or f"test_{next(_numbers)}")
            source = template if installed else "template1"
            administer(cluster, "CREATE DATABASE {} TEMPLATE {} STRATEGY file_copy", db.name, source)
            stack.callback(administer, cluster, "DROP DATABASE {} WITH (FORCE)", db.name)
            stack.callback(db.close)
            if installed:
                clusters.add_journal_login(db)
            return db

        yield make
    with cluster.log.open(errors="replace") as log:
        log.seek(logged)
        _, _, internal_error = log.read().partition("data_agent: Traceback")
    if internal_error:
        pytest.fail(internal_error[:4000], pytrace=False)


@pytest.fixture
def db(new_database, request):
    """In a test that also takes `shop`, the two are one database."""
    if "shop" in request.fixturenames:
        return new_database(template=request.getfixturevalue("shop_template"))
    return new_database()


@pytest.fixture
def model(model_port):
    with ModelServer(port=model_port) as server:
        yield server


@pytest.fixture
def shop(shop_template, db, model):
    """See `clusters.open_shop`."""
    return db


@pytest.fixture
def private_shop(seed, model):
    """For a test that restarts, crashes or reconfigures its cluster."""
    with clusters.copied_shop(seed, model) as db:
        yield db


@pytest.fixture(scope="session")
def response_schema(request):
    if request.config.getoption("--data"):
        from support.cortex import message_validator

        return message_validator(request.getfixturevalue("data"))
    return None


@pytest.fixture(autouse=True)
def clear_of_midnight():
    """Prompts hold the server's date, and daily limits start again at midnight UTC."""
    now = time.time()
    left = min(-(now + offset) % DAY for offset in (0, time.localtime().tm_gmtoff))
    if left < 90:
        time.sleep(left + 1)


@pytest.fixture(autouse=True)
def responses_conform(response_schema):
    """Under `make conformance`, every response of every test must fit Snowflake's schema."""
    database.responses.clear()
    yield
    for response in database.responses if response_schema else ():
        if "role" in response:
            response_schema.validate(response)
