"""The shop in a database whose encoding is SQL_ASCII, where PostgreSQL knows nothing of characters beyond ASCII."""

from contextlib import closing, contextmanager

from data_agent.installer.install import install
from support import clusters
from support.database import Database


@contextmanager
def shop_in_sql_ascii(cluster, model):
    with closing(Database(cluster, "postgres")) as maintenance:
        maintenance.postgres.do("CREATE DATABASE in_ascii ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
        maintenance.postgres.do("ALTER DATABASE in_ascii SET client_encoding = UTF8")
        try:
            with closing(Database(cluster, "in_ascii")) as db:
                install(db.url)
                yield clusters.open_shop(db, model)
        finally:
            maintenance.postgres.do("DROP DATABASE in_ascii WITH (FORCE)")
