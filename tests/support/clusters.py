"""Throwaway clusters.

An install takes seconds in a new cluster, so it is done once, in a seed cluster, and tests get copies of that.
"""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import port_for
import psycopg

from data_agent.installer import leftovers, schema
from data_agent.installer.install import install
from data_agent.sandbox.account import make_private_folder
from data_agent.sandbox.cluster import Cluster
from support.database import Database

ROLES = """
CREATE ROLE alice LOGIN IN ROLE data_agent_user;
CREATE ROLE bob LOGIN IN ROLE data_agent_user;
CREATE ROLE owner LOGIN IN ROLE data_agent_user;
CREATE ROLE admin LOGIN IN ROLE data_agent_admin;
CREATE ROLE auditor LOGIN IN ROLE data_agent_auditor;
CREATE ROLE reader LOGIN IN ROLE pg_read_all_data;
CREATE ROLE stranger LOGIN;
"""
SHOP = """
CREATE SCHEMA shop AUTHORIZATION owner;
GRANT USAGE ON SCHEMA shop TO PUBLIC;
CREATE TABLE shop.orders (id int PRIMARY KEY, seller name NOT NULL, amount numeric(10, 2) NOT NULL);
INSERT INTO shop.orders VALUES (1, 'alice', 10.50), (2, 'alice', 20), (3, 'bob', 400);
ALTER TABLE shop.orders OWNER TO owner, ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON shop.orders USING (seller = current_user);
GRANT SELECT ON shop.orders TO alice, bob;
"""
ANALYST = {
    "tools": [{"tool_spec": {"type": "sql", "name": "sales"}}],
    "tool_resources": {"sales": {"tables": ["shop.*"]}},
}
# Autovacuum would take locks, transaction ids and oids, and change plans, at moments that no test chooses.
STEADY = {"fsync": "off", "autovacuum": "off"}
TOTAL = "SELECT sum(amount) FROM orders"
_MEMORY_DISK = Path("/dev/shm")


def new_folder():
    """In memory where it can be, since writing and deleting a cluster's files keeps a test waiting for seconds.

    A container's /dev/shm is often small, or forbids loading the libraries that `install` puts in a cluster.
    """
    disk = os.statvfs(_MEMORY_DISK) if _MEMORY_DISK.is_dir() else None
    is_usable = disk and not disk.f_flag & os.ST_NOEXEC and disk.f_bavail * disk.f_frsize > 4 * 2**30
    return Path(tempfile.mkdtemp(prefix="data-agent-", dir=_MEMORY_DISK if is_usable else None))


@contextmanager
def new_cluster(programs, create=True, **settings):
    # With fsync on, as in a benchmark, a cluster needs a real disk. /tmp is often in memory, and /var/tmp is not.
    is_durable = create and settings.get("fsync") != "off"
    folder = Path(tempfile.mkdtemp(prefix="data-agent-", dir="/var/tmp")) if is_durable else new_folder()
    cluster = Cluster(programs, folder, port_for.select_random())
    try:
        if create:
            cluster.create()
            cluster.configure(**settings)
            cluster.start()
        yield cluster
    finally:
        cluster.stop("immediate")
        shutil.rmtree(cluster.folder)


def add_roles(cluster):
    with psycopg.connect(cluster.url(), autocommit=True) as connection:
        schema.create_roles(connection)
        connection.execute(ROLES)


@contextmanager
def seed_cluster(programs):
    """A stopped cluster with the test roles, and the product in its database `postgres`."""
    with new_cluster(programs, **STEADY) as cluster:
        add_roles(cluster)
        install(cluster.url())
        cluster.stop()
        yield cluster


@contextmanager
def copy_of(seed, **settings):
    """A running copy, which shares no file with the seed."""
    with new_cluster(seed.programs, create=False) as cluster:
        cluster.make_folder()
        subprocess.run(["cp", "-a", seed.data, cluster.data], check=True)
        cluster.listen()
        cluster.configure(**settings)
        cluster.start()
        yield cluster


def add_journal_login(db):
    """Does the one part of `install` that a copied database still needs.

    `install` would load the runtime into a backend for this, which takes longer than most tests do. The login has no
    password, so a test of pg_hba.conf needs a cluster of its own.
    """
    with psycopg.connect(db.cluster.url(), autocommit=True) as connection:
        (oid,) = connection.execute("SELECT oid FROM pg_database WHERE datname = %s", [db.name]).fetchone()
        role = f"data_agent_journal_{oid}"
        connection.execute(f"CREATE ROLE {role} LOGIN IN ROLE data_agent_journal")
        leftovers.record_folders(connection, role)
    folder = db.cluster.data / f"data_agent/database-{oid}"
    make_private_folder(folder)
    login = folder / "journal.json"
    login.write_text(json.dumps({"role": role, "password": "not asked for"}))
    login.chmod(0o600)
    os.chown(login, folder.stat().st_uid, folder.stat().st_gid)


def open_shop(db, model):
    """The shop, the scripted model as the default, and the agent shop.analyst for alice and bob."""
    db.postgres.do(SHOP)
    db.postgres.create("model", "scripted", {"base_url": model.url, "default": True, "max_retries": 0})
    db.postgres.do("SET ROLE owner")
    db.postgres.create("agent", "shop.analyst", ANALYST)
    for role in ("alice", "bob"):
        db.postgres.grant("agent", "shop.analyst", role)
    db.postgres.do("RESET ROLE")
    return db


@contextmanager
def copied_shop(seed, model, **settings):
    """The shop in a copy of the seed."""
    with copy_of(seed, **settings) as cluster, closing(Database(cluster, "postgres")) as db:
        yield open_shop(db, model)


@contextmanager
def private_shop(programs, model, **settings):
    """The shop in a new cluster that has these settings from its first start."""
    with new_cluster(programs, **settings) as cluster:
        add_roles(cluster)
        db = Database(cluster, "postgres")
        install(db.url)
        try:
            yield open_shop(db, model)
        finally:
            db.close()
