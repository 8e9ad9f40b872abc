"""Hot standbys, PgBouncer and pg_cron."""

import shutil
import subprocess
from contextlib import ExitStack

import psycopg
import pytest

from data_agent.sandbox.account import server_account
from support import clusters
from support.clusters import TOTAL
from support.database import Database, Session, answer, cli, eventually, following, in_background, raises, results
from support.model_server import Hold, answers_with, call, query
from support.standbys import catch_up, standby_of


def test_agents_run_on_standbys_and_go_on_after_a_promotion(private_shop, model):
    primary = private_shop
    primary.postgres.do("CREATE FUNCTION bump() RETURNS int RETURN 1")
    primary.postgres.create("tool", "bump", {"function": "bump"})
    primary.postgres.create("agent", "writer", {"tools": ["bump"]})
    with ExitStack() as stack:
        one, two = (stack.enter_context(standby_of(primary)) for _ in range(2))
        two.postgres.do("SELECT pg_wal_replay_pause()")
        eventually(lambda: two.postgres.value("SELECT pg_get_wal_replay_pause_state()") == "paused")
        primary.postgres.do("INSERT INTO shop.orders VALUES (4, 'alice', 1000)")
        catch_up(one, primary)

        model.otherwise = answers_with(TOTAL)
        first = one.alice.run("shop.analyst", "first", thread=True)
        second = two.alice.run("shop.analyst", following(first, "second"))  # It has replayed none of the thread.
        assert [results(each)[0]["result_set"]["data"] for each in (first, second)] == [[["1030.50"]], [["30.50"]]]
        assert model.requests[-1]["messages"][1]["content"] == "first"
        assert primary.alice.states() == ["SUCCEEDED"] * 2
        two.postgres.do("SELECT pg_wal_replay_resume()")

        model.will(hold := Hold())
        running = in_background(one.bob.run, "shop.analyst")
        assert hold.reached.wait(10)
        catch_up(two, primary)
        assert two.bob.states() == primary.bob.states() == ["RUNNING"]
        hold.released.set()
        running.result()

        model.will(call("bump"), "could not")
        assert "read-only standby" in results(one.postgres.run("writer"))[0]["error"]
        assert cli("key", "set", "scripted", "-d", one.url, input="standby-key").returncode == 0

        for standby in (one, two):
            catch_up(standby, primary)
        primary.close()
        primary.cluster.stop()
        with raises("DA003"):
            two.alice.run("shop.analyst")
        one.postgres.do("SELECT pg_promote()")
        two.postgres.do(
            f"ALTER SYSTEM SET primary_conninfo = 'user=postgres host={one.cluster.folder} port={one.cluster.port}'"
        )
        loaded = two.alice.value("SELECT pg_conf_load_time()")
        two.postgres.do("SELECT pg_reload_conf()")
        eventually(lambda: two.alice.value("SELECT pg_conf_load_time()") > loaded)
        third = one.alice.run("shop.analyst", following(second, "third"))
        assert model.headers[-1]["Authorization"] == "Bearer standby-key"
        assert answer(two.alice.run("shop.analyst", following(third, "fourth"))) == "done"
        assert one.alice.states() == ["SUCCEEDED"] * 4


def test_a_standby_made_before_install_gets_its_files_and_judges_by_the_deadline(programs, model):
    with clusters.new_cluster(programs, **clusters.STEADY) as cluster:
        clusters.add_roles(cluster)
        primary = Database(cluster, "postgres")
        with standby_of(primary) as standby:
            assert "Install on the primary first" in cli("install", "-d", standby.url).stderr
            assert cli("install", "-d", primary.url).returncode == 0
            clusters.open_shop(primary, model)
            primary.postgres.create("agent", "hasty", {"orchestration": {"budget": {"seconds": 5}}})
            catch_up(standby, primary)
            with raises("55000", "data-agent install"):
                standby.alice.run("shop.analyst")
            assert "--primary" in cli("install", "-d", standby.url).stderr
            assert cli("install", "-d", standby.url, "--primary", primary.url).returncode == 0
            model.will(query(TOTAL), "done", hold := Hold())
            assert answer(standby.alice.run("shop.analyst")) == "done"

            doomed = standby.connect()
            running = in_background(doomed.run, "hasty")
            assert hold.reached.wait(10)
            standby.postgres.do("SELECT pg_terminate_backend(%s)", doomed.pid)
            assert isinstance(running.exception(), psycopg.OperationalError)
            eventually(lambda: standby.postgres.states() == ["FAILED"])
            assert standby.postgres.history("team")[0]["error_code"] == "DA005"
        primary.close()


@pytest.mark.skipif(not shutil.which("pgbouncer", path="/usr/sbin:/usr/bin"), reason="needs pgbouncer")
def test_pgbouncer_in_transaction_mode(shop, model):
    cluster, port = shop.cluster, shop.cluster.port + 1
    config, users = cluster.folder / "pgbouncer.ini", cluster.folder / "users.txt"
    users.write_text('"postgres" ""\n')
    config.write_text(
        f"[databases]\n* = host={cluster.folder} port={cluster.port}\n[pgbouncer]\nlisten_port = {port}\n"
        f"unix_socket_dir = {cluster.folder}\nauth_type = trust\nauth_file = {users}\npool_mode = transaction\n"
        "default_pool_size = 1\nignore_startup_parameters = options\n"
    )
    url = shop.url.replace(f"port={cluster.port}", f"port={port}")
    program = shutil.which("pgbouncer", path="/usr/sbin:/usr/bin")
    with subprocess.Popen([program, "-q", config], user=server_account().pw_uid) as bouncer:
        try:
            eventually((cluster.folder / f".s.PGSQL.{port}").exists)
            assert cli("key", "set", "scripted", "-d", url, input="pooled-key").returncode == 0
            model.otherwise = answers_with(TOTAL)

            def client(role):
                session, totals = Session(url), set()
                session.connection.prepare_threshold = None
                with session.connection:
                    for _ in range(10):
                        with session.connection.transaction():
                            session.do(f"SET LOCAL ROLE {role}")
                            totals.add(results(session.run("shop.analyst", role))[0]["result_set"]["data"][0][0])
                return totals

            clients = [in_background(client, role) for role in ("alice", "bob")]
            assert [each.result() for each in clients] == [{"30.50"}, {"400.00"}]
        finally:
            bouncer.terminate()
    assert len({row["team_instance_id"] for row in shop.admin.history("team", audience="dba")}) == 1
    assert {row["input"] for row in shop.bob.history("task")} == {"bob"}


@pytest.mark.parametrize("background_workers", ["off", "on"])
def test_pg_cron_runs_an_agent_on_a_schedule(cluster, seed, model, background_workers):
    with psycopg.connect(cluster.url()) as connection:
        if not connection.execute("SELECT FROM pg_available_extensions WHERE name = 'pg_cron'").rowcount:
            pytest.skip("needs pg_cron")
    settings = {"shared_preload_libraries": "pg_cron", "cron.use_background_workers": background_workers}
    with clusters.copied_shop(seed, model, listen_addresses="127.0.0.1", **settings) as db:
        model.otherwise = answers_with(TOTAL)
        db.postgres.do("""CREATE EXTENSION pg_cron; GRANT USAGE ON SCHEMA cron TO alice;
                          CREATE TABLE digests (text text); GRANT INSERT ON digests TO alice""")
        job = "INSERT INTO digests SELECT data_agent.ask('shop.analyst', 'Total?')"
        db.alice.do("SELECT cron.schedule('digest', '* * * * *', %s)", job)
        assert eventually(lambda: db.postgres.column("TABLE digests"), 150) == ["done"]
        assert "30.50" in db.alice.history("tool")[0]["output"]
