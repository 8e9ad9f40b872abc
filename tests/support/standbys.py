"""Hot standbys of a test's cluster."""

from contextlib import contextmanager

from support import clusters
from support.database import Database, eventually


@contextmanager
def standby_of(primary):
    with clusters.new_cluster(primary.cluster.programs, create=False) as cluster:
        cluster.make_folder()
        cluster.run("pg_basebackup", "-R", "-c", "fast", "--no-sync", "-D", cluster.data, "-d", primary.url)
        cluster.listen()
        cluster.start()
        db = Database(cluster, primary.name)
        try:
            yield db
        finally:
            db.close()


def catch_up(standby, primary):
    position = primary.postgres.value("SELECT pg_current_wal_lsn()")
    eventually(lambda: standby.postgres.value("SELECT pg_last_wal_replay_lsn() >= %s", position))
